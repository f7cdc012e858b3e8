"""Checking options against their annotations, so that a verb states each rule once, in its signature."""

import difflib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError, quote
from polars_fe.records import Record


@dataclass(frozen=True)
class Within:
    """The range of a numeric option: `Annotated[int, Within(2, 100)]`."""

    low: float = -math.inf
    high: float = math.inf
    strict: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low < value < self.high if self.strict else self.low <= value <= self.high

    def __str__(self) -> str:
        words = ("over", "under") if self.strict else ("at least", "at most")
        limits = zip(words, (self.low, self.high), strict=True)
        return (
            " and ".join(
                f"{word} {limit:{',' if isinstance(limit, int) else 'g'}}"
                for word, limit in limits
                if math.isfinite(limit)
            )
            or "finite"
        )


LONGEST_RANGE = 100_000

Count = Annotated[int, Within(1, 10**12)]
"""A number that costs no time or memory in itself, such as a limit on rows. Any other has a range of its own."""
CountFromZero = Annotated[int, Within(0, 10**12)]
TreeCount = Annotated[int, Within(1, 10_000)]
Rounds = Annotated[int, Within(1, 1000)]
NeighbourCount = Annotated[int, Within(1, 100_000)]
Seed = Annotated[int, Within(0, 2**32 - 1)]
Share = Annotated[float, Within(0, 1)]
PValue = Annotated[float, Within(0, 1, strict=True)]
Finite = Annotated[float, Within(strict=True)]
Positive = Annotated[float, Within(0, strict=True)]
NonNegative = Annotated[float, Within(0)]
Names = str | Sequence[str]
SqlDialect = Literal["duckdb", "sqlite", "postgres", "bigquery", "databricks", "snowflake", "spark", "trino"]

_NOUNS = {NoneType: "None", bool: "True or False", int: "a whole number", float: "a number", str: "text"}


class NotSaved(Record):
    """What a loaded step holds in place of a Python object."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, not saved>"


def lost_options(step: Any) -> list[str]:
    """The options of a step whose objects were left behind by `save`."""
    return [name for name in step.object_options if isinstance(getattr(step, name), NotSaved)]


def checked(owner: Any, name: str, value: object) -> Any:
    """A private, plain copy of the value of an option of a class or function, if its annotation allows it.

    Where the annotation asks for a list, one value becomes a list of one.
    """
    hint = hints_of(owner).get(name, Any)
    value = _plain(name, value)
    _check_holdable(name, value)
    if _fits(value, hint):
        return value
    if _fits(in_lists := _in_lists(value, hint), hint):
        return in_lists
    raise FeatureError(f"`{name}` must be {_describe(hint)}; got {quote([value])}")


def allows(owner: Any, name: str, value: object) -> bool:
    """Whether the annotation of an option allows this value."""
    return _fits(value, hints_of(owner).get(name, Any))


def bound(function: Callable[..., Any], *arguments: Any, **options: Any) -> inspect.BoundArguments:
    """The arguments of a call, unless an option is unknown or a required one is absent."""
    signature = _signature(function)
    for name in options:
        if name not in signature.parameters and all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
            close = difflib.get_close_matches(name, signature.parameters, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"it takes {quote(signature.parameters, 20) or 'none'}"
            raise FeatureError(f"has no option `{name}`; {hint}")
    try:
        return signature.bind(*arguments, **options)
    except TypeError as error:
        raise FeatureError(str(error)) from None


def check_ascending(name: str, pair: tuple[float, float]) -> None:
    """Refuse a (low, high) option given the wrong way round."""
    if not pair[0] < pair[1]:
        raise FeatureError(f"`{name}` must be (low, high) with low under high; got {pair!r}")


def listed(numbers: int | Sequence[int]) -> list[int]:
    """Of an option that takes one number or several."""
    return [numbers] if isinstance(numbers, int) else list(numbers)


def check_listed(option: str, values: Sequence[object]) -> None:
    """Refuse a list option that is empty or repeats itself."""
    if not values or len(set(values)) < len(values):
        raise FeatureError(f"`{option}` must list at least one value, and each only once; got [{quote(values)}]")


_signature = cache(inspect.signature)


@cache
def hints_of(owner: Any) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


def _plain(name: str, value: object) -> Any:
    match value:
        case np.generic():
            return value.item()
        case np.ndarray():
            return value.tolist()
        case range() if value[LONGEST_RANGE:]:
            raise FeatureError(f"`{name}` may be a range of at most {LONGEST_RANGE:,} numbers; got {value!r}")
        case list() if hasattr(value, "written_out"):  # It holds more than it shows, as fitted cuts do.
            return _plain(name, value.written_out())
        case pl.Series() | range() | list():
            return [_plain(name, item) for item in value]
        case tuple():
            return tuple(_plain(name, item) for item in value)
        case Mapping():
            return {_plain(name, key): _plain(name, item) for key, item in value.items()}
    return value


def _check_holdable(name: str, value: object) -> None:
    """Refuse the numbers that Python has but polars lacks, on which it would panic or overflow."""
    if isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            _check_holdable(name, item)
    elif isinstance(value, int) and not -(2**127) <= value < 2**127:
        raise FeatureError(f"`{name}` has an integer of over 128 bits; give it as a float")
    elif isinstance(value, Decimal) and not (value.is_finite() and _digits(value) <= 38):
        raise FeatureError(f"`{name}` has {quote([value])}, but a Decimal has at most 38 digits; give it as a float")


def _digits(value: Decimal) -> int:
    return max(value.adjusted() + 1, 0) + max(-int(value.as_tuple().exponent), 0)


def _in_lists(value: Any, hint: Any) -> Any:
    """`value` in a list, or each value of a dict in one, if that is what `hint` asks for."""
    origin, parts = get_origin(hint), get_args(hint)
    if _fits(value, hint) or isinstance(value, list | tuple):
        return value
    if origin in (Union, UnionType, Annotated):
        forms = [_in_lists(value, part) for part in parts[: 1 if origin is Annotated else None]]
        return next((form for form in forms if _fits(form, hint)), value)
    if origin is Mapping and isinstance(value, dict):
        return {key: _in_lists(item, parts[1]) for key, item in value.items()}
    return [value] if origin is Sequence and value is not None and not isinstance(value, dict) else value


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Annotated:
        return _fits(value, parts[0]) and all(value in each for each in _ranges(parts))
    if origin is Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(k, parts[0]) and _fits(v, parts[1]) for k, v in value.items())
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(item, parts[0]) for item in value)
    if origin is tuple:
        return isinstance(value, list | tuple) and len(value) == len(parts) and all(map(_fits, value, parts))
    if hint in (int, float):
        return isinstance(value, int | hint) and not isinstance(value, bool) and value == value
    return isinstance(value, origin or hint)


def _ranges(annotations: Sequence[Any]) -> list[Within]:
    return [each for each in annotations if isinstance(each, Within)]


def _describe(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, parts))
    if origin is Annotated:
        return _describe(parts[0]) + "".join(f" ({each})" for each in _ranges(parts))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin is Mapping:
        return "a dict" if parts[1] is Any else f"a dict (each value {_describe(parts[1])})"
    if origin is Sequence:
        return "a list" if parts[0] is Any else f"a list (each {_describe(parts[0])})"
    if origin is tuple:
        return f"a pair (each {_describe(parts[0])})"
    return _NOUNS.get(hint) or f"a {(origin or hint).__name__}"
