"""Where a table's times end, whatever placeholders and typing errors lie beyond."""

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import Frame, column_of, query

_FEW = 3
_FEW_SHARE = 0.02
_TIMES_LONGER = 3
_CHANCE = 1e-3
_FAR_DAYS = 20 * 365


def last_time(frame: Frame, name: str) -> pl.Series:
    """The last time in a column, or no value if it has none. Strays, such as 9999-12-31 or 2042 for 2024, are left out.

    A stray comes after an empty stretch that is far longer than any before it, and hardly anything else comes after.
    """
    x = Column.of(name, frame.collect_schema()).finite
    if x.dtype == pl.Null:
        return pl.Series("value")
    # Close times share a group, so that a long table streams.
    group = x.expr
    if x.dtype != pl.Date:
        group = (x.number - pl.lit(column_of(frame, x.number.min()).item(), pl.Float64)).round_sig_figs(5)
    times = frame.lazy().select(group=group, time=x.expr).drop_nulls("time")
    groups = times.group_by("group").agg(first=pl.col("time").min(), last=pl.col("time").max(), rows=pl.len())
    found = query(frame, groups).sort("last")
    firsts, lasts = (column_of(found, Column.of(each, found.schema).number).to_numpy() for each in ("first", "last"))
    rows, end = found["rows"].cast(pl.Float64).to_numpy(), found.height
    while (stray := _first_stray(firsts[:end], lasts[:end], rows[:end], day_in(x.dtype))) is not None:
        end = stray
    return found["last"].head(end).tail(1).alias("value")


def _first_stray(firsts: Floats, lasts: Floats, rows: Floats, day: float | None) -> int | None:
    """Among groups in the order of time. The first quarter sets no standard, as it may hold placeholders too."""
    start = len(rows) // 4
    places = np.arange(start + 1, len(rows))
    if not len(places):
        return None
    with np.errstate(all="ignore"):
        gaps, spans = firsts[places] - lasts[places - 1], lasts[places - 1] - firsts[start]
        longest_before = np.maximum.accumulate(np.append(0, gaps[:-1]))
        # The chance that times at random leave such a gap at their end.
        chance = (spans / (spans + gaps)) ** (places - start - 1)
        unlikely = (gaps > _TIMES_LONGER * longest_before) & (chance < _CHANCE)
        if day is not None:  # However short the table. Dates up to 1970 are the placeholders of the past.
            unlikely |= (gaps > np.maximum(spans, _FAR_DAYS * day)) & (lasts[places - 1] > day)
        rows_before = np.cumsum(rows)[places - 1]
        few_rows = rows.sum() - rows_before <= np.maximum(_FEW, _FEW_SHARE * rows_before * np.minimum(gaps / spans, 1))
    few_times = (len(rows) - places <= _FEW) & (gaps > spans)  # Any number of rows may hold one placeholder.
    strays = places[unlikely & (few_rows | few_times)]
    return int(strays[0]) if len(strays) else None


def day_in(dtype: pl.DataType) -> float | None:
    """One day in the unit of a column of dates or datetimes."""
    if isinstance(dtype, pl.Datetime):
        return 86_400 * {"ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.time_unit]
    return 1 if dtype == pl.Date else None
