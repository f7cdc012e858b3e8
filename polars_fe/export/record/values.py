"""What a compiled function calls: readers of a record's values, and the functions that Python lacks."""

import math
import sys
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import by_spelling, plain_word
from polars_fe.ops.simpler import FLOAT32_LIMIT, TAIL

_TYPES = {"text": str, "boolean": bool, "date": date}
_NANOSECOND_YEARS = range(1678, 2262)
_NANOSECOND_DAYS = 106_751


class Unusual(Exception):
    """Sends a record through a frame instead: it has a value of another type than at fit, or one that is an error."""


class Levels(dict[Any, Any]):
    """A value for each level, another spelling of one, or anything else."""

    otherwise: Any

    def __missing__(self, key: Any) -> Any:
        if key != key:
            return self[None]
        level = self._spellings.get(plain_word(key)) if type(key) is str else None
        return self.otherwise if level is None else self[level]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return by_spelling(level for level in self if isinstance(level, str))


def plain_type(dtype: pl.DataType) -> type | None:
    """The type of the values that need no `reader`."""
    return float if dtype == pl.Float64 else _TYPES.get(kind_of(dtype))


def reader(dtype: pl.DataType) -> Callable[[Any], Any]:
    """Gives a value as a program holds that dtype, or raises `Unusual`."""
    missing, convert = math.nan if dtype.is_float() else None, _converter(dtype)

    def read(value: Any) -> Any:
        if value is None:
            return missing
        value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
        return missing if type(value) is float and value != value else convert(value)

    return read


def _converter(dtype: pl.DataType) -> Callable[[Any], Any]:
    if dtype.is_float():
        return _as_float32 if dtype == pl.Float32 else _as_float
    return _as_integer if dtype.is_integer() else partial(_unchanged, dtype)


def _as_float(value: Any) -> float:
    if type(value) is float or (type(value) is int and abs(value) <= 2**53):
        return float(value)
    raise Unusual


def _as_float32(value: Any) -> float:
    """A number that is a Float32, or is written as one."""
    narrow = to_float32(_as_float(value))
    if narrow == value or float(str(np.float32(narrow))) == value:
        return narrow
    raise Unusual


def _as_integer(value: Any) -> int:
    if (type(value) is int and abs(value) < 2**63) or (type(value) is float and abs(value) <= 2**53 and not value % 1):
        return int(value)
    raise Unusual


def _unchanged(dtype: pl.DataType, value: Any) -> Any:
    if type(value) is plain_type(dtype):
        return value
    if type(value) is Decimal and isinstance(dtype, pl.Decimal) and value.is_finite():
        if value.adjusted() + dtype.scale < 15 and round(value, dtype.scale) == value:  # A float then holds it exactly.
            return value
    elif type(value) is datetime and isinstance(dtype, pl.Datetime) and bool(value.tzinfo) == bool(dtype.time_zone):
        if value.year in _NANOSECOND_YEARS and not (dtype.time_unit == "ms" and value.microsecond % 1000):
            return value.astimezone(ZoneInfo(dtype.time_zone)) if dtype.time_zone else value
    elif type(value) is timedelta and isinstance(dtype, pl.Duration):
        if abs(value.days) < _NANOSECOND_DAYS and not (dtype.time_unit == "ms" and value.microseconds % 1000):
            return value
    elif type(value) is list and dtype in (pl.List, pl.Array):
        if all(item is None or type(item) is str for item in value):
            return value
    elif type(value) is time and dtype == pl.Time:
        return value
    raise Unusual


def days_of_civil(year: float, month: float, day: float) -> float:
    try:
        return date(int(year), int(month), int(day)).toordinal() - 719163.0
    except ValueError:  # There is no such day, or a part is NaN.
        return math.nan


def moment_maker(dtype: pl.DataType) -> Callable[[float, float], Any]:
    def naive(days: float, clock: float) -> datetime:
        return datetime(1970, 1, 1) + timedelta(days, microseconds=clock)

    if zone := getattr(dtype, "time_zone", None):
        return lambda days, clock: naive(days, clock).replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
    return (lambda days, clock: naive(days, clock).time()) if dtype == pl.Time else naive


def to_float32(number: float) -> float:
    return float(np.float32(number)) if abs(number) < FLOAT32_LIMIT else number * math.inf


def power(base: float, exponent: float) -> float:
    if base != base or exponent != exponent or (-math.inf < base < 0 and math.isfinite(exponent) and exponent % 1):
        return math.nan
    if base == 0 and exponent < 0:
        raise Unusual
    return math.pow(base, exponent)


def expm1(number: float) -> float:
    half = max(number, -80.0) / 2
    return math.inf if half > 700 else 2 * math.sinh(half) * math.exp(half)


def normal_score(share: float) -> float:
    from scipy.special import ndtri

    return float(ndtri(min(max(share, TAIL), 1 - TAIL)))


GLOBALS = {
    **{
        name: getattr(math, name)
        for name in ("nan", "inf", "sqrt", "log", "log1p", "exp", "floor", "ceil", "sin", "cos", "tan")
    },
    "UTC": UTC,
    "crc32": zlib.crc32,
    "date_of": date.fromordinal,
    "days_of_civil": days_of_civil,
    **{each.__name__: each for each in (Unusual, power, expm1, normal_score, to_float32, bisect_left, bisect_right)},
    "LARGEST_LOG": math.log(sys.float_info.max),
}
