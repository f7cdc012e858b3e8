"""Dates and durations, which are binned as the numbers that polars stores."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import DATES, Kind
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats

TIMES: frozenset[Kind] = DATES | {"duration"}

_TICKS_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_ROUND_SECONDS = (86_400, 3600, 60, 1, 1e-3, 1e-6)


def is_time_for(value: object, dtype: pl.DataType) -> bool:
    if dtype == pl.Duration:
        return isinstance(value, timedelta)
    return isinstance(value, date) and not (dtype == pl.Date and isinstance(value, datetime))


def as_numbers(times: Sequence[Any], dtype: pl.DataType) -> list[float]:
    """A date beside datetimes is its midnight, and a time without a zone is in the column's."""
    if wrong := [each for each in times if not is_time_for(each, dtype)]:
        raise FeatureError(f"is {dtype}, so its cuts and special codes must be too; got {quote(wrong)}")
    zone, numbers = getattr(dtype, "time_zone", None), []
    for each in times:
        one = pl.Series([each])
        if zone and getattr(each, "tzinfo", None) is None:
            one = one.cast(pl.Datetime()).dt.replace_time_zone(zone)
        numbers.append(float(one.cast(dtype).to_physical().item()))
    return numbers


def as_times(numbers: Sequence[float], dtype: pl.DataType) -> list[Any]:
    whole = pl.Series([int(each) for each in numbers], dtype=pl.Int64)
    return whole.cast(dtype).to_list()


def roundest(cuts: Floats, values: Floats, dtype: pl.DataType, closed: str) -> list[float]:
    """Cuts that part the ascending `values` as these do, each on a whole day if it can be, or else hour and so on."""
    ticks = _TICKS_A_SECOND.get(getattr(dtype, "time_unit", ""))
    units = [1.0] if ticks is None else [max(seconds * ticks, 1.0) for seconds in _ROUND_SECONDS]
    found = []
    for cut in cuts:
        place = np.searchsorted(values, cut, side="left" if closed == "left" else "right")
        below, above = values[place - 1], values[place]
        tries = [rounder(cut / unit) * unit for unit in units for rounder in (np.ceil, np.floor)]
        fitting = (each for each in tries if (below < each <= above if closed == "left" else below <= each < above))
        found.append(float(next(fitting, tries[-2])))
    return sorted(set(found))


def time_text(time: Any) -> str:
    text = str(time)
    return text.removesuffix(", 0:00:00") if isinstance(time, timedelta) else text.removesuffix(" 00:00:00")
