"""Values that users type into options, made fit to meet a column."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal

import polars as pl

from polars_fe.columns.dtypes import kind_of, widened_for
from polars_fe.errors import FeatureError, quote

Scalar = bool | int | float | str | date | time | timedelta | Decimal


def as_series(option: str, values: Sequence[Scalar], dtype: pl.DataType) -> pl.Series:
    """The values of an option, which must be of the same kind as the column. Floats take a Float32's precision."""
    for value in {type(value): value for value in values}.values():
        if dtype != pl.Null and kind_of(pl.Series([value]).dtype) != kind_of(dtype):
            raise FeatureError(f"is {dtype}, but `{option}` has {quote([value])}; give a {kind_of(dtype)} value")
    if not values:
        return pl.Series(option, [], pl.String if kind_of(dtype) == "text" else dtype)
    series = pl.Series(option, values, strict=False)
    return series.cast(widened_for(dtype, series)) if dtype.is_float() and series.dtype.is_float() else series


def literal(value: pl.Series) -> pl.Expr:
    """The one value of a Series, in its dtype. polars would move no filter past `pl.lit(value).first()`."""
    if value.dtype.is_temporal():  # Python's own dates and times would drop nanoseconds.
        return literal(value.alias("").to_physical()).cast(value.dtype)
    return pl.lit(value.item(), value.dtype)
