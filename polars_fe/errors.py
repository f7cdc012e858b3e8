"""The library's one exception, and how its messages learn where they came from."""

import importlib
import warnings
from collections.abc import Iterable, Sequence
from itertools import islice
from types import ModuleType

_POLARS_CONTEXT = "\n\nThis error occurred"
_LEFT_PYTHON: dict[str, tuple[str, str | None, str | None]] = {}
_MOST_REMEMBERED = 1000

# Install commands name these packages: polars_fe is not on PyPI, where its name could be anyone's.
EXTRAS = {
    "models": ["scikit-learn>=1.9", "gplearn>=0.4.3"],
    "onnx": ["onnx>=1.17"],
    "excel": ["xlsxwriter>=3.2"],
    "dask": ["dask[distributed]>=2025.1", "obstore>=0.8"],
    "plot": ["altair>=6", "vl-convert-python>=1.9", "jinja2>=3.1"],
}


class FeatureError(ValueError):
    """Bad data or a bad option. The message names the verb, the column, what was received and the remedy."""

    cause: str | None = None
    """Of several errors with one cause, only the first is shown in full."""

    def __init__(self, problem: str, *, verb: str | None = None, column: str | None = None) -> None:
        # polars may build an error again from its message alone, with the text of the plan added.
        message, rebuilt, _ = problem.partition(_POLARS_CONTEXT)
        if rebuilt:
            problem, verb, column = _LEFT_PYTHON.get(message, (message, verb, column))
        self.problem, self.verb, self.column = problem, verb, column
        super().__init__(self._message())

    def at(self, verb: str | None = None, column: str | None = None) -> "FeatureError":
        """This error, with the verb and column if it has none yet."""
        if self.verb is None:
            self.verb, self.column = verb, column if self.column is None else self.column
            self.args = (self._message(),)
        return self

    def remember(self) -> None:
        """Keep its parts, as it is about to pass through polars."""
        if len(_LEFT_PYTHON) > _MOST_REMEMBERED:
            _LEFT_PYTHON.clear()
        _LEFT_PYTHON[str(self)] = (self.problem, self.verb, self.column)

    def _message(self) -> str:
        place = [self.verb, None if self.column is None else f"column {self.column!r}"]
        return ": ".join(filter(None, [*place, self.problem]))


class error_context:
    """Name the verb and the column in errors raised inside, so that the code there need know neither."""

    def __init__(self, verb: str | None = None, column: str | None = None) -> None:
        self._verb, self._column = verb, column

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, FeatureError):
            error.at(self._verb, self._column)


def warn(verb: str, problem: str) -> None:
    warnings.warn(f"{verb}: {problem}", stacklevel=2)


def raise_all(errors: Sequence[FeatureError], heading: str = "columns need mending") -> None:
    """Raise the one error that there is, or one that lists them all."""
    if not errors:
        return
    count, errors = len(errors), _once_for_each_cause(errors)
    if len(errors) == 1:
        raise errors[0]
    raise FeatureError("\n  ".join([f"{count} {heading}:", *map(str, errors)]))


def _once_for_each_cause(errors: Sequence[FeatureError]) -> list[FeatureError]:
    groups: dict[str | int, list[FeatureError]] = {}
    for place, error in enumerate(errors):
        groups.setdefault(error.cause or place, []).append(error)
    shown = []
    for first, *others in groups.values():
        if others:
            problem = f"{first.problem}. The same goes for {quote(each.column for each in others)}"
            first = FeatureError(problem, verb=first.verb, column=first.column)
        shown.append(first)
    return shown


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
