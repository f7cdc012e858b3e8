"""A verb's help: its class's docstring, with every option described.

A class describes options in its docstring, in a list under `Options:`. A verb takes each description from the nearest
class that has one, and otherwise from `COMMON`.
"""

import inspect
import re
from collections.abc import Iterable
from typing import NamedTuple

COMMON = {
    "columns": "The columns to work on: a name, a list of names or a selector.",
    "suffix": "Keep the column, and add the result beside it as `{column}{suffix}`. By default the result replaces it.",
    "target": "The column of outcomes to learn from. A pipeline may declare it once for all its steps.",
    "event": "The value of a two-valued target that counts as the event. By default it is 1, or True.",
    "weight": "The column that says how many rows each row counts for in the fit.",
    "by": "The column or columns whose groups each get their own statistics.",
    "min_count": (
        "A group with fewer values than this at fit uses a wider group. The keys of `by` are dropped from the\n"
        "  right, down to the whole column."
    ),
    "fallback": (
        "Whether small and unseen groups use a wider group. If False, a small group uses its own values, and the\n"
        "  statistics of an unseen group are null."
    ),
    "fold_by": (
        "The column or columns, such as a customer id, whose rows stay together in one fold. By default they are the\n"
        "  `ids` that the pipeline declares."
    ),
    "seed": "The random seed. The same seed and the same rows give the same result.",
    "max_columns": "The greatest number of columns that the step may add. More are an error.",
}
"""The options that mean the same in several families of verbs."""

HEADING = "Options:"


class Docstring(NamedTuple):
    prose: str
    options: dict[str, str]
    """Each description keeps its line breaks."""
    example: str

    @classmethod
    def read(cls, text: str | None) -> "Docstring":
        before, prompt, example = inspect.cleandoc(text or "").partition(">>>")
        prose, _, listing = before.partition(f"\n{HEADING}\n")
        options = re.findall(r"^- `(\w+)`: (.+(?:\n  .+)*)", listing, re.MULTILINE)
        return cls(prose.strip(), dict(options), prompt + example)

    def __str__(self) -> str:
        listing = "\n".join(f"- `{name}`: {text}" for name, text in self.options.items())
        parts = [self.prose, listing and f"{HEADING}\n\n{listing}", self.example]
        return "\n\n".join(part for part in parts if part)


def verb_help(step: type, parameters: Iterable[str]) -> str:
    """A parameter without a description is left out, as most are under `python -OO`."""
    described = dict(COMMON)
    for cls in reversed(step.__mro__):
        if HEADING in (cls.__doc__ or ""):
            described |= Docstring.read(cls.__doc__).options
    options = {name: described[name] for name in parameters if name in described}
    return str(Docstring.read(step.__doc__)._replace(options=options))
