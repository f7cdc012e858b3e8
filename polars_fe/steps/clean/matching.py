"""Comparing a column with values that a user typed, in the column's own dtype."""

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import Kind, kind_of
from polars_fe.columns.levels import exactly
from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.ops.core import Constant, Op, as_op, case
from polars_fe.ops.tables import look_up


def listed_values(given: Scalar | Sequence[Scalar | None] | None) -> list[Any]:
    """An option of one value or several as a list, without None."""
    return [value for value in (given if isinstance(given, list | tuple) else [given]) if value is not None]


def kinds_by_type(values: Sequence[Scalar]) -> dict[type, Kind]:
    examples = {type(value): value for value in values}
    return {cls: kind_of(pl.Series([value]).dtype) for cls, value in examples.items()}


def matched(x: Op, option: str, values: Sequence[Scalar], results: pl.Series) -> Op:
    """The result for the first of `values` that `x` matches. The last two are for a missing `x`, and for any other."""
    known = held(option, values, x.dtype).drop_nulls().unique("value", keep="first", maintain_order=True)
    found = look_up(x, known["value"], results[known["index"].extend_constant(len(values) + 1, 1)])
    if_missing, otherwise = results[-2:].to_list()
    return found if if_missing == otherwise else case([(x.missing, Constant.of(results[-2:-1]))], found)


def beyond(x: Op, limit: Any, *, upper: bool) -> Op:
    """Whether `x` is over an upper or under a lower limit."""
    typed = as_series("between", [limit], x.dtype)
    if x.dtype.is_float():
        typed = typed.cast(x.dtype)
    elif isinstance(x.dtype, pl.Datetime) and x.dtype.time_zone:
        typed = typed.dt.convert_time_zone(x.dtype.time_zone)
    elif x.dtype.is_numeric():
        typed = held("between", [_on_grid(limit, x.dtype, upper=upper)], x.dtype)["value"]
        if typed.has_nulls():  # The limit is outside the dtype's range, so all values lie on one side of it.
            return as_op((limit < 0) == upper)
    edge = Constant.of(typed)
    return x > edge if upper else x < edge


def _on_grid(limit: float | Decimal, dtype: pl.DataType, *, upper: bool) -> Scalar:
    """The nearest number within the limit that has no more decimals than `dtype`."""
    if math.isinf(limit):
        return limit
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    steps = (math.floor if upper else math.ceil)(Fraction(str(limit)) * 10**scale)
    if abs(steps) >= 10**38:
        return float(limit)
    return Decimal(f"{steps}e-{scale}") if scale else steps


def held(option: str, values: Sequence[Scalar], dtype: pl.DataType) -> pl.DataFrame:
    """The `index` of each value, and the `value` as `dtype`, or null if that cannot hold it."""
    common = pl.String() if kind_of(dtype) == "text" else dtype
    parts = [pl.DataFrame(schema={"index": pl.UInt32(), "value": common})]
    # One type at a time: a float in the list would round the large integers beside it.
    places: dict[type, list[int]] = defaultdict(list)
    for index, value in enumerate(values):
        places[type(value)].append(index)
    for cls, indices in places.items():
        alike = [values[index] for index in indices]
        as_series(option, alike[:1], dtype)
        typed = pl.Series(alike, dtype=pl.Int128 if cls is int else None)
        part = pl.DataFrame({"index": pl.Series(indices, dtype=pl.UInt32), "value": typed})
        parts.append(part.with_columns(value=_converted(Column.of("value", part.schema), common)))
    return pl.concat(parts)


def _converted(x: Column, dtype: pl.DataType) -> pl.Expr:
    if dtype != pl.Float32:
        return exactly(x, dtype)
    rounded = x.expr.cast(dtype)
    return pl.when(rounded.is_finite() == x.number.is_finite()).then(rounded)
