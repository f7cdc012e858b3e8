"""Operations that read what a fit has learned from a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.levels import blank_is_missing
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import FLOAT, Case, Constant, Fail, Field, Op

Closed = Literal["left", "right"]


class Table(Op):
    """Its one operand chooses among `values`."""

    values: pl.Series

    @cached_property
    def is_bounded(self) -> bool:
        return not (self.dtype.is_float() and np.isinf(self.values.to_numpy()).any())

    @cached_property
    def is_never_zero(self) -> bool:
        return self.dtype.is_numeric() and 0 not in self.values.to_numpy()


class Pick(Table):
    """The operand is a place among the values."""


class Entries(NamedTuple):
    by_level: dict[Any, Any]
    if_missing: Any
    otherwise: Any


class Lookup(Table):
    """A value for each of `levels`, and then one for all others. Values match levels as in `levels.position`."""

    levels: pl.Series
    gives_places: bool = False
    """Whether the values are 0, 1, 2 and so on, and then null."""

    def entries(self) -> Entries:
        """As Python values. Text that is no level may still be another spelling of one."""
        levels = self.levels.alias("")
        if self.operands[0].dtype == pl.Float32 and not levels.dtype.is_integer():
            levels = levels.cast(pl.Float32)
        *values, otherwise = self.values.to_list()
        by_level: dict[Any, Any] = {}
        for level, value in zip(levels.to_list(), values, strict=True):
            by_level.setdefault(level, value)
        if_missing = by_level.pop(None, otherwise)
        if blank_is_missing(levels) and by_level:
            by_level[""] = if_missing
        return Entries(by_level, if_missing, otherwise)


class Bucketize(Table):
    """A value for each interval between `cuts`, then for each `special` number, and then for a missing one."""

    cuts: Sequence[Any]
    closed: Closed = "left"
    special: Sequence[Any] = ()

    def entries(self) -> tuple[list[Any], dict[float, Any], Any]:
        """Those three parts, as Python values."""
        values, ordinary = self.values.to_list(), len(self.cuts) + 1
        return values[:ordinary], dict(zip(self.special, values[ordinary:-1], strict=True)), values[-1]


class Interpolate(Op):
    """Linear between ascending `knots`, and flat beyond. Where knots are equal it is the middle of their `values`."""

    knots: Floats
    values: Floats


def pick(values: pl.Series, place: Op) -> Op:
    return Pick(dtype=values.dtype, operands=(place,), values=values.alias(""))


def look_up(x: Op, levels: pl.Series, values: pl.Series) -> Op:
    """The value of the level that `x` equals. `values` has one for each of `levels`, and then one for all others.

    >>> class Risk(fe.StatelessStep, accepts={"text"}):
    ...     def operate(self, x):
    ...         return fe.look_up(x, pl.Series(["A", "B"]), pl.Series([0.1, 0.2, 0.9]))
    >>> fe.Pipeline().add(Risk(), "grade").fit_transform(pl.DataFrame({"grade": ["B", "Z"]}))["grade"].to_list()
    [0.2, 0.9]
    """
    return Lookup(dtype=values.dtype, operands=(x,), levels=levels, values=values.alias(""))


def position(x: Op, levels: pl.Series) -> Op:
    """Where each value is among `levels`, or missing."""
    places = pl.Series(np.arange(levels.len(), dtype=np.uint32)).extend_constant(None, 1)
    return Lookup(dtype=places.dtype, operands=(x,), levels=levels, values=places, gives_places=True)


def bucketize(
    x: Op, cuts: Sequence[float], values: pl.Series, closed: Closed = "left", special: Sequence[float] = ()
) -> Op:
    """The value of the interval that holds `x`, which is a float, or else a date or duration as the `cuts` are.

    `values` has one for each interval, then one for each `special` number, and then one for a missing `x`. The cuts
    ascend, and `closed` says which end of an interval belongs to it.

    >>> class AgeBand(fe.StatelessStep):
    ...     def operate(self, x):
    ...         return fe.bucketize(x.number, [30, 60], pl.Series([1, 2, 3, 0]))
    >>> fe.Pipeline().add(AgeBand(), "age").fit_transform(pl.DataFrame({"age": [29, 30, None]}))["age"].to_list()
    [1.0, 2.0, 0.0]
    """
    return Bucketize(
        dtype=values.dtype, operands=(x,), values=values.alias(""), cuts=cuts, closed=closed, special=special
    )


def interpolate(x: Op, knots: Floats, values: Floats) -> Op:
    """The line through `values` at the ascending `knots`, read at `x`. It is flat beyond them. Both are float arrays.

    >>> import numpy as np
    >>> class Ramp(fe.StatelessStep):
    ...     def operate(self, x):
    ...         return fe.interpolate(x, np.array([0.0, 10.0]), np.array([0.0, 1.0]))
    >>> fe.Pipeline().add(Ramp(), "x").fit_transform(pl.DataFrame({"x": [5, 20]}))["x"].to_list()
    [0.5, 1.0]
    """
    return Interpolate(dtype=FLOAT, operands=(x.number,), knots=knots, values=values)


def each_value(x: Op, function: Callable[[Any], Any]) -> Op:
    """`function(x)`, for plain arithmetic on Float64. Of a table it is another table, which a reader can check."""
    match x:
        case Field(operands=(source,)) if isinstance(source, Table | Fail | Case | Field):
            return each_value(source, function)
        case Table() if x.dtype == FLOAT:
            return replace(x, values=pl.Series(function(x.values.to_numpy()), nan_to_null=True))
        case Constant() if x.dtype == FLOAT:
            return x if x.item is None else replace(x, item=function(x.item))
        case Fail(operands=(result, *rest)):
            return replace(x, operands=(each_value(result, function), *rest))
        case Case(operands=parts):
            is_result = [place % 2 or place == len(parts) - 1 for place in range(len(parts))]
            mapped = (
                each_value(part, function) if wanted else part for part, wanted in zip(parts, is_result, strict=True)
            )
            return replace(x, operands=tuple(mapped))
    computed: Op = function(x)
    return computed
