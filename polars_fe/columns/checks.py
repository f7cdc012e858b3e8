"""Checks of the values in a column."""

import math

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.errors import FeatureError, quote
from polars_fe.runtime.callbacks import raise_where
from polars_fe.runtime.frames import GLANCE, Frame, query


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
    schema = frame.collect_schema()
    if isinstance(frame, pl.DataFrame) and frame.height:
        names = [name for name in names if (first := frame[name][:1]).has_nulls() or _is_nan(first)]
    for rows in (frame.head(GLANCE), frame):
        if names:
            missing = (Column.of(name, schema).missing.all().alias(str(place)) for place, name in enumerate(names))
            all_missing = query(rows, rows.lazy().select(missing)).row(0)
            names = [name for name, is_empty in zip(names, all_missing, strict=True) if is_empty]
    return set(names)


def _is_nan(first: pl.Series) -> bool:
    return first.dtype.is_float() and math.isnan(first.item())
