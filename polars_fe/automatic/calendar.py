"""The parts of dates, and which of them still mean the same in later rows."""

import polars as pl

from polars_fe.columns.dtypes import kind_of

DAYS_OF_CYCLE = {"month": 365, "day": 30, "weekday": 7, "hour": 1}
GENERATION = 20 * 365
"""Dates that are spread over more days are those of births or buildings, and later rows mostly fall among them."""

_MICROSECONDS_OF_DAY = 86_400e6
_PERIOD = r"^((?:19|20)\d\d)(?:\W?[QqHh][1-4]|(?:0[1-9]|1[0-2])(?:[0-3]\d)?)?(?:\.0)?$"


def parts_of(dtype: pl.DataType) -> list[str]:
    """Those that come round again."""
    if dtype == pl.Time:
        return ["hour", "minute"]
    if dtype == pl.Datetime:
        return ["month", "day", "weekday", "hour"]
    return ["month", "day", "weekday"] if dtype == pl.Date else []


def days_of(dates: pl.Series) -> pl.Series:
    """Since 1970."""
    return dates.dt.epoch("us") / _MICROSECONDS_OF_DAY


def extent(days: pl.Series) -> tuple[float, float]:
    """The first and the last day, but for stray ones such as those of 1900 or 9999."""
    return days.quantile(0.02) or 0.0, days.quantile(0.98) or 0.0


def are_periods(values: pl.Series) -> bool:
    """Whether these numbers or levels are recent years, quarters, months or days, such as 2019, 2019Q3 or 201907."""
    if kind_of(values.dtype) not in ("number", "text"):
        return False
    for rows in (values.drop_nulls().head(100), values.drop_nulls()):  # The first rows clear most columns.
        years = rows.cast(pl.String).str.extract(_PERIOD).cast(pl.Int32)
        if years.has_nulls() or years.is_empty():
            return False
    first, last = extent(years * 365)
    return last - first < GENERATION
