"""For the runtimes that hold every value but text in a double."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.errors import quote
from polars_fe.ops.core import Cast
from polars_fe.ops.simpler import NoForm

_EPOCH = datetime(1970, 1, 1)


def is_text(dtype: pl.DataType) -> bool:
    return kind_of(dtype) == "text"


def as_double(value: Any) -> float:
    """A date counts days since 1970, a datetime microseconds since then, and a duration microseconds."""
    if isinstance(value, datetime) and value.tzinfo is None:
        return float((value - _EPOCH) // timedelta(microseconds=1))
    if isinstance(value, timedelta):
        return float(value // timedelta(microseconds=1))
    if type(value) is date:
        return float((value - _EPOCH.date()).days)
    if isinstance(value, Decimal) or (isinstance(value, int | float) and float(value) == value):
        return float(value)
    raise NoForm(f"the value {quote([value])}")


def changes_nothing(cast: Cast) -> bool:
    """Whether the operand, as it is held, is already the result."""
    source, target = cast.operands[0].dtype, cast.dtype
    if target == pl.Float32 or (target.is_integer() and not (source.is_integer() or source == pl.Boolean)):
        return False
    return kind_of(source) == kind_of(target) or (source == pl.Boolean and target.is_numeric())
