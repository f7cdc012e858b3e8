"""Plain values as Python source. Dates and decimals go through polars, so that the source needs no import."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import EllipsisType

import polars as pl

from polars_fe.errors import FeatureError


def text_code(text: str) -> str:
    """In double quotes, unless it has one."""
    code = str.__repr__(text)  # Not the `repr` of a subclass, which could be any code.
    return code if '"' in text else f'"{code[1:-1]}"'


def scalar_code(value: object) -> str:
    match value:
        case None | bool():
            return repr(value)
        case EllipsisType():
            return "..."
        case str():
            return text_code(value)
        case int():
            return int.__repr__(value)
        case float():
            return float.__repr__(value) if math.isfinite(value) else f'float("{float(value)}")'
        case date() | time() | timedelta() | Decimal():
            return f"pl.select({_in_polars(value)}).item()"
    problem = f"an object of type {type(value).__name__} cannot be written as code"
    raise FeatureError(f"{problem}; write the other steps, as in pipe[:2].to_code(), and this one by hand")


def dtype_code(dtype: pl.DataType) -> str:
    name = f"pl.{dtype.base_type().__name__}"
    match dtype:
        case pl.Datetime():
            return f"{name}({', '.join(map(text_code, filter(None, [dtype.time_unit, dtype.time_zone])))})"
        case pl.Duration():
            return f"{name}({text_code(dtype.time_unit)})"
        case pl.Decimal():
            return f"{name}({dtype.precision}, {dtype.scale})"
        case pl.Enum():
            return f"{name}([{', '.join(map(text_code, dtype.categories))}])"
        case pl.List():
            return f"{name}({dtype_code(dtype.inner)})"  # type: ignore[arg-type]
    return name


def _in_polars(value: date | time | timedelta | Decimal) -> str:
    match value:
        case datetime() if value.tzinfo is not None:
            # From UTC, because a local time may come twice.
            code = _in_polars(value.astimezone(UTC).replace(tzinfo=None))
            zone = getattr(value.tzinfo, "key", None)
            in_utc = f'{code.removesuffix(")")}, time_zone="UTC")'
            return in_utc if zone in (None, "UTC") else f"{in_utc}.dt.convert_time_zone({text_code(str(zone))})"
        case datetime():
            return f"pl.datetime({value.year}, {value.month}, {value.day}, {_clock(value.time())})"
        case date():
            return f"pl.date({value.year}, {value.month}, {value.day})"
        case time():
            return f"pl.time({_clock(value)})"
        case timedelta():
            parts = {"days": value.days, "seconds": value.seconds, "microseconds": value.microseconds}
            return f"pl.duration({', '.join(f'{unit}={size}' for unit, size in parts.items() if size) or 'days=0'})"
    return f'pl.lit("{value:f}").cast(pl.Decimal(38, {max(-int(value.as_tuple().exponent), 0)}))'


def _clock(value: time) -> str:
    rest = [value.second, value.microsecond] if value.second or value.microsecond else []
    return ", ".join(map(str, [value.hour, value.minute, *rest]))
