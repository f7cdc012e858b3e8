"""Kinds of column: dtypes of one kind are interchangeable once a step is fitted."""

from typing import Literal

import numpy as np
import polars as pl

Kind = Literal["number", "text", "boolean", "date", "datetime", "zoned datetime", "time", "duration", "null", "other"]

# A column of dtype Null is all missing, and so suits every verb.
NUMBERS: frozenset[Kind] = frozenset({"number", "null"})
NUMBERS_AND_FLAGS: frozenset[Kind] = NUMBERS | {"boolean"}
TEXT: frozenset[Kind] = frozenset({"text", "null"})
DATES: frozenset[Kind] = frozenset({"date", "datetime", "zoned datetime", "null"})
TEMPORAL: frozenset[Kind] = DATES | {"time", "duration"}
SCALARS: frozenset[Kind] = NUMBERS_AND_FLAGS | TEXT | TEMPORAL
ANYTHING: frozenset[Kind] = SCALARS | {"other"}

_KINDS: dict[type, Kind] = {
    pl.String: "text",
    pl.Categorical: "text",
    pl.Enum: "text",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "datetime",
    pl.Time: "time",
    pl.Duration: "duration",
    pl.Null: "null",
}


def kind_of(dtype: pl.DataType) -> Kind:
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "zoned datetime"
    return "number" if dtype.is_numeric() else _KINDS.get(dtype.base_type(), "other")


def float_dtype(*dtypes: pl.DataType) -> pl.DataType:
    """The dtype of arithmetic on such columns: Float32 stays Float32, and the rest become Float64."""
    return pl.Float32() if all(dtype.base_type() is pl.Float32 for dtype in dtypes) else pl.Float64()


def widened_for(dtype: pl.DataType, values: pl.Series) -> pl.DataType:
    """`dtype`, widened if it cannot hold `values`, which are of its kind."""
    if dtype == pl.Null:
        return values.dtype
    if dtype.is_float() and values.dtype.is_float():  # Without a query, for binners on worker threads.
        overflows = np.isinf(values.cast(dtype).to_numpy()) & np.isfinite(values.to_numpy())
        return pl.Float64() if overflows.any() else dtype
    values = values.drop_nulls()
    if isinstance(dtype, pl.Enum):
        return pl.Enum(pl.concat([dtype.categories, values.cast(pl.String)]).unique(maintain_order=True))
    if kind_of(dtype) == "text":
        return dtype
    wider = [pl.Int128()] if dtype in (pl.UInt64, pl.UInt128) else [pl.Int64(), pl.Int128()]
    for candidate in [dtype, *(wider if dtype.is_integer() else [])]:
        if values.cast(candidate, strict=False).cast(values.dtype, strict=False).equals(values):
            return candidate
    if isinstance(dtype, pl.Datetime) and isinstance(values.dtype, pl.Datetime):
        return pl.Datetime(values.dtype.time_unit, dtype.time_zone)
    return pl.Float64() if dtype.is_numeric() else values.dtype
