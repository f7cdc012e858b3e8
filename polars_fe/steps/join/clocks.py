"""Putting the times of a frame and of another table on one clock, so that no later row can pass for an earlier one."""

import numpy as np
import polars as pl

from polars_fe.columns.checks import in_unit
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import as_written
from polars_fe.columns.timeline import Timeline
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Integers
from polars_fe.runtime.frames import column_of
from polars_fe.steps.window.sweep import Sweep

_FINEST_FIRST = ("ns", "us", "ms")


def common_clock(name: str, own: pl.DataType, other: pl.DataType, *, by_day: bool = False) -> pl.DataType:
    """The dtype in which the frame's time `name` is compared with the table's.

    A row with only a date may be from late in that day, so the frame's times then count as dates too. A frame's date
    is the start of its day, unless `by_day`.
    """
    if pl.Null in (own, other):
        return other if own == pl.Null else own
    if own == pl.Date and isinstance(other, pl.Datetime):
        return pl.Date() if by_day else pl.Datetime(other.time_unit)
    if isinstance(own, pl.Datetime) and other == pl.Date:
        return pl.Date()
    if kind_of(own) != kind_of(other):
        remedy = "convert one of them"
        if isinstance(own, pl.Datetime) and isinstance(other, pl.Datetime):
            remedy = "give both a time zone with `.dt.replace_time_zone`"
        raise FeatureError(f"is {own}, which cannot be compared with {other}; {remedy}", column=name)
    if isinstance(own, pl.Datetime | pl.Duration):
        unit = min(own.time_unit, other.time_unit, key=_FINEST_FIRST.index)  # type: ignore[attr-defined]
        return pl.Datetime(unit, own.time_zone) if isinstance(own, pl.Datetime) else pl.Duration(unit)
    return pl.concat([pl.DataFrame(schema={"t": each}) for each in (own, other)], how="vertical_relaxed").dtypes[0]


def on_clock(times: pl.Series, clock: pl.DataType) -> pl.Series:
    """An instant that is compared with a date has the date of its own time zone."""
    x, zone = Column(times.name, pl.col("t"), times.dtype), getattr(clock, "time_zone", None)
    if x.dtype == pl.Date and zone:
        x = x.cast(pl.Datetime("ms"))
    if x.dtype == pl.Float32 and clock != pl.Float32:
        x = Column(x.name, as_written(x.expr), pl.Float64())
    elif isinstance(x.dtype, pl.Datetime) and x.dtype.time_zone != zone:
        local = x.expr.dt.convert_time_zone(zone) if zone and x.dtype.time_zone else x.expr.dt.replace_time_zone(zone)
        x = Column(x.name, local, pl.Datetime(x.dtype.time_unit, zone))
    return column_of(times.to_frame("t"), in_unit("", x, clock))


def meet(rows: pl.DataFrame, events: pl.DataFrame, clock: pl.DataType, time: str = "time") -> Sweep:
    """Both by `entity` and then time, from one sort. The frame's times are in `time`, and the events' as named."""
    both = pl.concat(
        pl.DataFrame({"entity": each["entity"], "time": on_clock(each[name], clock)})
        for each, name in [(rows, "time"), (events, time)]
    )
    merged = Timeline.of(both, ["entity"], "time", as_typed=True)
    is_event = merged.rows >= rows.height
    events_before = np.zeros(len(is_event) + 1, np.int64)
    np.cumsum(is_event, out=events_before[1:])

    def part(places: Integers, first: int) -> Timeline:
        starts, stops = events_before[merged.starts[places]], events_before[merged.stops[places]]
        return merged._replace(rows=merged.rows[places] - first, starts=starts, stops=stops, times=merged.times[places])

    return Sweep(part(np.flatnonzero(~is_event), 0), part(np.flatnonzero(is_event), rows.height))
