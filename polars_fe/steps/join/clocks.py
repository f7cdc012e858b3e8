"""Putting the times of a frame and of another table on one clock, so that no later row can pass for an earlier one."""

import numpy as np
import polars as pl

from polars_fe.columns.checks import in_unit
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import as_written
from polars_fe.columns.timeline import Timeline, by_entity_and_time, ticks_of
from polars_fe.errors import FeatureError
from polars_fe.runtime.frames import column_of
from polars_fe.steps.window.statistics import Sweep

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
    """The times in the dtype `clock`. An instant that is compared with a date has the date of its own time zone."""
    x, zone = Column(times.name, pl.col("t"), times.dtype), getattr(clock, "time_zone", None)
    if x.dtype == pl.Float32 and clock != pl.Float32:
        x = Column(x.name, as_written(x.expr), pl.Float64())
    elif isinstance(x.dtype, pl.Datetime) and x.dtype.time_zone != zone:
        local = x.expr.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        local = x.expr.dt.convert_time_zone(zone) if zone and x.dtype.time_zone else local
        x = Column(x.name, local, pl.Datetime(x.dtype.time_unit, zone))
    return column_of(times.to_frame("t"), in_unit("", x, clock))


def sweep_to(rows: pl.DataFrame, last: pl.Series, clock: pl.DataType) -> Sweep:
    """A sweep whose only event is a table's `last` time, if it has one, and which every row sees."""
    one_entity = pl.lit(0, pl.UInt32).alias("entity")
    return sweep_of(rows.with_columns(one_entity), last.to_frame("time").drop_nulls().with_columns(one_entity), clock)


def sweep_of(rows: pl.DataFrame, events: pl.DataFrame, clock: pl.DataType, time: str = "time") -> Sweep:
    """The rows and the events, arranged by `entity` and time on one clock. `time` is the events' column."""
    both = pl.concat([on_clock(rows["time"], clock), on_clock(events[time], clock)]).to_frame("time")
    counted, scale = ticks_of(both, "time", as_typed=True)
    ticks = column_of(both, counted)
    own, others = ticks[: rows.height], ticks[rows.height :]
    entities = events["entity"].to_numpy().astype(np.int64)
    places, times, _ = by_entity_and_time(entities, others.to_numpy(writable=True))
    # A row without an entity or a time comes last, where there are no events.
    askers = rows["entity"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    known = (askers >= 0) & own.is_not_null().to_numpy()
    last = max(askers[known].max(initial=0), entities.max(initial=0)) + 1
    askers[~known] = last
    asking = Timeline.of_codes(askers, own.fill_null(0).to_numpy(writable=True), clock, scale)
    bounds = np.append(0, np.cumsum(np.bincount(entities, minlength=last + 1)))
    arranged = askers[asking.rows]
    return Sweep(asking._replace(starts=bounds[arranged], stops=bounds[arranged + 1]), places, times)
