"""What the columns that a step's options name are for."""

from collections.abc import Iterator
from dataclasses import fields
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from polars_fe.step.options import allows, hints_of


class Role(Enum):
    """Marks an option that names columns: `exposure: Annotated[str, fe.Role.WEIGHT]`.

    The options `target`, `weight`, `by`, `time`, `using` and `fold_by` have their roles unmarked, if they hold names.
    """

    TARGET = auto()
    """The outcome. Only the fit reads it."""
    WEIGHT = auto()
    """How many rows a row stands for. Only the fit reads it."""
    KEY = auto()
    """The row's group."""
    TIME = auto()
    """The order of the rows."""
    INPUT = auto()
    """Further columns that the outputs are made from."""
    FOLD = auto()
    """Keeps rows together in cross-fitting. Only the fit reads it."""


class Reach(Enum):
    """The rows whose values make a row's output."""

    OWN = auto()
    EARLIER = auto()
    """Only those of strictly earlier times."""
    OWN_AND_EARLIER = auto()
    NEARBY = auto()
    """Its own and some others, later ones too: its group, or its neighbours."""


class Delay(NamedTuple):
    """When a label is known: once these lengths of time have passed, one after the other, since its row's `time`."""

    time: str
    lengths: tuple[str | float, ...]
    is_open_ended: bool = False
    """Whether it may be known later still."""


_BY_NAME = {
    "target": Role.TARGET,
    "weight": Role.WEIGHT,
    "by": Role.KEY,
    "time": Role.TIME,
    "using": Role.INPUT,
    "fold_by": Role.FOLD,
}


def options_with(cls: Any, role: Role) -> tuple[str, ...]:
    """The options of a step's class that have this role."""
    return _options_with(cls, role)


@cache
def _options_with(cls: Any, role: Role) -> tuple[str, ...]:
    found = []
    for option in fields(cls):
        marked = next(_marks(hints_of(cls)[option.name]), None)
        holds_names = allows(cls, option.name, "a name") or allows(cls, option.name, ["a name"])
        if (marked or (holds_names and _BY_NAME.get(option.name))) is role:
            found.append(option.name)
    return tuple(found)


def _marks(hint: Any) -> Iterator[Role]:
    for part in get_args(hint):
        if isinstance(part, Role) and get_origin(hint) is Annotated:
            yield part
        else:
            yield from _marks(part)
