"""Records to JSON values and back, exactly. What JSON lacks is an object whose `$` names its type."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import EllipsisType
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.records import RECORDS, Record, contents, tag_of
from polars_fe.runtime.frames import frame_of

_READABLE_ARRAY = 128
"""A longer array is saved as bytes."""
_ARRAYS = ((Floats, "float64"), (Integers, "int64"), (Flags, "bool"))
_DTYPE_ARGUMENTS: dict[str, Callable[[Any], list[Any]]] = {
    "Array": lambda dtype: [dtype.inner, dtype.size],
    "Datetime": lambda dtype: [dtype.time_unit, dtype.time_zone],
    "Decimal": lambda dtype: [dtype.precision, dtype.scale],
    "Duration": lambda dtype: [dtype.time_unit],
    "Enum": lambda dtype: [dtype.categories.to_list()],
    "List": lambda dtype: [dtype.inner],
    "Map": lambda dtype: [dtype.key, dtype.value],
    "Struct": lambda dtype: [dict(dtype.to_schema())],
}


def encode(value: object) -> Any:
    """`value` as plain JSON values. A class that cannot be saved may give its own message, as `why_not_saved`."""
    match value:
        case np.generic():
            return encode(value.item())
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else _tagged("float", repr(value))
        case EllipsisType():
            return {"$": "..."}
        case list():
            return [encode(item) for item in value]
        case Record():
            return {"$": tag_of(type(value)), **{name: encode(item) for name, item in contents(value).items()}}
        case tuple() if type(value) is tuple:
            return _tagged("tuple", list(value))
        case Mapping() if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item) for key, item in value.items()}
        case Mapping():
            return _tagged("dict", [list(pair) for pair in value.items()])
        case datetime():
            return _tagged("datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)])
        case date() | time():
            return _tagged(type(value).__name__, value.isoformat())
        case timedelta():
            return _tagged("timedelta", [value.days, value.seconds, value.microseconds])
        case Decimal():
            return _tagged("decimal", str(value))
        case pl.DataType():
            name = type(value).__name__
            return _tagged("dtype", [name, *(_DTYPE_ARGUMENTS[name](value) if name in _DTYPE_ARGUMENTS else [])])
        case np.ndarray() if value.dtype.kind in "biuf":
            return {"$": "array", "dtype": value.dtype.name, "shape": list(value.shape), **_elements(value.ravel())}
        case pl.Series():
            # Python's own dates and times would drop nanoseconds.
            values = (value.alias("").to_physical() if value.dtype.is_temporal() else value).to_list()
            return {"$": "series", "name": value.name, "dtype": encode(value.dtype), "values": encode(values)}
        case pl.DataFrame():
            return _tagged("frame", value.get_columns())
        case pl.Expr():
            raise FeatureError("a polars expression cannot be saved; give it as SQL text or column names")
    problem = f"a value of type {type(value).__name__} cannot be saved; keep to plain data and fe.Record"
    raise FeatureError(getattr(value, "why_not_saved", problem))


def decode(value: Any, upgrade: Callable[[str, dict[str, Any]], dict[str, Any]] | None = None) -> Any:
    """What `encode` was given. `upgrade` takes the tag and the fields of a record, and gives its fields today."""
    if isinstance(value, list):
        return [decode(item, upgrade) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    parts = {name: decode(item, upgrade) for name, item in value.items() if name != "$"}
    if "$" not in value:
        return parts
    tag = value["$"]
    if tag in _BUILDERS:
        return _BUILDERS[tag](**parts)
    cls = class_of(tag)
    parts = parts if upgrade is None else upgrade(tag, parts)
    _check_arrays(cls, parts)
    return cls(**parts)


def class_of(tag: str) -> type[Record]:
    if tag not in RECORDS:
        raise FeatureError(f"the file holds a {tag!r}; import the module that defines it, or upgrade polars_fe")
    return RECORDS[tag]


def _check_arrays(cls: type[Record], parts: dict[str, Any]) -> None:
    """Kernels trust the dtypes that a record declares."""
    for entry in fields(cls):  # type: ignore[arg-type]
        dtype = next((dtype for hint, dtype in _ARRAYS if entry.type == hint), None)
        if dtype and getattr(parts.get(entry.name), "dtype", None) != dtype:
            raise TypeError(f"{cls.__name__}.{entry.name} must be an array of {dtype}")


def _tagged(tag: str, value: object) -> dict[str, Any]:
    return {"$": tag, "value": encode(value)}


def _elements(array: Any) -> dict[str, Any]:
    if len(array) <= _READABLE_ARRAY:
        return {"values": encode(array.tolist())}
    return {"base64": b64encode(array.astype(array.dtype.newbyteorder("<"), copy=False)).decode()}


def _array(dtype: str, shape: list[int], values: list[Any] | None = None, base64: str | None = None) -> Any:
    kind = np.dtype(dtype)
    if kind.kind not in "biuf":
        raise TypeError(f"{dtype!r} is not a dtype of numbers")
    if base64 is None:
        flat = np.array(values, kind)
    else:
        flat = np.frombuffer(b64decode(base64, validate=True), kind.newbyteorder("<"))
    if any(length < 0 for length in shape) or math.prod(shape) != flat.size:
        raise ValueError(f"an array of shape {shape} cannot have {flat.size} elements")
    return flat.astype(kind).reshape(shape)


def _dtype(value: list[Any]) -> pl.DataType:
    base = getattr(pl.datatypes, value[0])
    if not issubclass(base, pl.DataType):
        raise TypeError(f"{value[0]!r} is not a dtype")
    dtype: pl.DataType = base(*value[1:])
    return dtype


def _series(name: str, dtype: pl.DataType, values: list[Any]) -> pl.Series:
    return pl.Series(name, values, pl.Int64).cast(dtype) if dtype.is_temporal() else pl.Series(name, values, dtype)


def _datetime(value: list[Any]) -> datetime:
    moment = datetime.fromisoformat(value[0])
    return moment.astimezone(ZoneInfo(value[1])) if value[1] else moment


_BUILDERS: dict[str, Callable[..., Any]] = {
    "...": lambda: ...,
    "array": _array,
    "date": lambda value: date.fromisoformat(value),
    "datetime": _datetime,
    "decimal": lambda value: Decimal(value),
    "dict": lambda value: dict(value),
    "dtype": _dtype,
    "float": lambda value: float(value),
    "frame": lambda value: frame_of(value),
    "series": _series,
    "time": lambda value: time.fromisoformat(value),
    "timedelta": lambda value: timedelta(*value),
    "tuple": lambda value: tuple(value),
}
