"""The library's one exception, and how its messages learn where they came from."""

import importlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from types import ModuleType

_POLARS_CONTEXT = "\n\nThis error occurred"

# Install commands name these packages: polars_fe is not on PyPI, where its name could be anyone's.
EXTRAS = {
    "models": ["scikit-learn>=1.9", "gplearn>=0.4.3"],
    "sql": ["sqlglot>=30.41"],
    "dask": ["dask[distributed]>=2025.1"],
    "plot": ["altair>=6", "vl-convert-python>=1.9", "jinja2>=3.1"],
}


class FeatureError(ValueError):
    """Bad data or a bad option. The message names the verb, the column, what was received and the remedy."""

    def __init__(self, problem: str, *, verb: str | None = None, column: str | None = None) -> None:
        # polars builds an error again from its message, with the text of the plan added.
        problem = problem.partition(_POLARS_CONTEXT)[0]
        place = [verb, None if column is None else f"column {column!r}"]
        super().__init__(": ".join(filter(None, [*place, problem])))
        self.problem, self.verb, self.column = problem, verb, column

    def at(self, verb: str) -> "FeatureError":
        """The same error, in the name of a verb."""
        return FeatureError(self.problem, verb=verb, column=self.column)


@contextmanager
def blame(verb: str | None = None, column: str | None = None) -> Iterator[None]:
    """Name the verb and the column in errors raised inside, so that the code there need know neither."""
    try:
        yield
    except FeatureError as error:
        if error.verb is None:
            problem = error.problem
            # An error raised in a plan comes back rebuilt from its finished message.
            finished = re.match(r"([a-z_]+): (.*)", problem, re.DOTALL)
            named, problem = finished.groups() if finished else (verb, problem)
            culprit = column if error.column is None and not finished else error.column
            FeatureError.__init__(error, problem, verb=named, column=culprit)
        raise


def raise_all(errors: Sequence[FeatureError]) -> None:
    """Raise the one error that there is, or one that lists them all."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise FeatureError("\n  ".join([f"{len(errors)} columns need mending:", *map(str, errors)]))


def quote(values: Iterable[object], most: int = 5) -> str:
    """The first few values, for a message."""
    shown = [text if len(text) <= 60 else f"{text[:57]}..." for text in map(repr, islice(values, most + 1))]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def optional(module: str, *, extra: str) -> ModuleType:
    """Import a module that comes with an extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        packages = " ".join(f'"{package}"' for package in EXTRAS[extra])
        raise FeatureError(f"needs {module}, from the extra polars_fe[{extra}]; run: pip install {packages}") from error
