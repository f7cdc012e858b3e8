"""The parts of dates, and which of them still mean the same in later rows."""

import polars as pl

from polars_fe.columns.dtypes import kind_of

DAYS_OF_CYCLE = {"month": 365, "day": 30, "weekday": 7, "hour": 1}
GENERATION = 20 * 365
"""Dates that are spread over more days are those of births or buildings, and later rows mostly fall among them."""

_MICROSECONDS_OF_DAY = 86_400e6
_PART = r"(?:[QH][1-4]|[1-4]Q|FY|W\d\d?|(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*)"
_PERIOD = rf"(?i)^(?:{_PART}\W?)?((?:19|20)\d\d)(?:\W?{_PART}|(?:0[1-9]|1[0-2])(?:[0-3]\d)?)?(?:\.0)?$"
_DAYS_OF_THIS_CENTURY = 30 * 365, 70 * 365
"""From 1970 to 2000 and to 2040."""


def parts_of(dtype: pl.DataType) -> list[str]:
    """The parts of a date or a time that come round again."""
    if dtype == pl.Time:
        return ["hour", "minute"]
    if dtype == pl.Datetime:
        return ["month", "day", "weekday", "hour"]
    return ["month", "day", "weekday"] if dtype == pl.Date else []


def days_of(dates: pl.Series) -> pl.Series:
    """The days since 1970."""
    return dates.dt.epoch("us") / _MICROSECONDS_OF_DAY


def extent(days: pl.Series) -> tuple[float, float]:
    """The first and the last day, but for stray ones such as those of 1900 or 9999."""
    return days.quantile(0.02) or 0.0, days.quantile(0.98) or 0.0


def are_periods(values: pl.Series) -> bool:
    """Whether these numbers or levels are recent years, quarters, months or days, such as 2019, Q3 2019 or 201907.

    So are the seconds or milliseconds since 1970 of recent times.
    """
    if kind_of(values.dtype) not in ("number", "text"):
        return False
    for ticks_of_day in (86_400, 86_400_000) if values.dtype.is_numeric() else ():
        first, last = (end / ticks_of_day for end in extent(values.cast(pl.Float64)))
        if _DAYS_OF_THIS_CENTURY[0] < first and last < _DAYS_OF_THIS_CENTURY[1]:
            return last - first < GENERATION
    for rows in (values.drop_nulls().head(100), values.drop_nulls()):  # The first rows clear most columns.
        years = rows.cast(pl.String).str.extract(_PERIOD).cast(pl.Int32)
        if years.has_nulls() or years.is_empty():
            return False
    first, last = extent(years * 365)
    return last - first < GENERATION
