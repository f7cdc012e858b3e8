"""Checks of the values in a column."""

import math

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.errors import FeatureError, quote
from polars_fe.runtime.callbacks import raise_where
from polars_fe.runtime.frames import GLANCE, Frame, query, schema_in

_FIRST_ROWS = 16


def in_unit(verb: str, x: Column, dtype: pl.DataType) -> pl.Expr:
    """`x` as `dtype`, refusing the times that its unit cannot hold."""
    if x.dtype == dtype or not x.dtype.is_temporal():
        return x.cast(dtype).expr

    def error(values: pl.Series) -> FeatureError:
        problem = f"has {quote(values.cast(pl.Int64) if x.dtype == pl.Duration else values.cast(pl.String))}"
        remedy = "give all frames one time unit that can, or make such values missing"
        return FeatureError(f"{problem}, which {dtype} cannot hold; {remedy}", column=x.name)

    converted = x.expr.cast(dtype, strict=False)
    return pl.when(raise_where(verb, x.expr, converted.is_null() & ~x.missing, error)).then(converted)


def empty_columns(frame: Frame, names: list[str]) -> set[str]:
    """Those in which every value is missing."""
    schema = schema_in(frame)
    if isinstance(frame, pl.DataFrame):
        names = [name for name in names if not _begins_with_a_value(frame.get_column(name))]
    for rows in (frame.head(GLANCE), frame) if names else ():
        if names:
            missing = (Column.of(name, schema).missing.all().alias(str(place)) for place, name in enumerate(names))
            all_missing = query(rows, rows.lazy().select(missing)).row(0)
            names = [name for name, is_empty in zip(names, all_missing, strict=True) if is_empty]
    return set(names)


def _begins_with_a_value(values: pl.Series) -> bool:
    """A look without a query, which clears most columns."""
    if not values.dtype.is_float():
        return values.null_count() < values.len()
    for row in range(min(values.len(), _FIRST_ROWS)):
        if (value := values[row]) is not None and not math.isnan(value):
            return True
    return False
