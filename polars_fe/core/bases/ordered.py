"""Ordered verbs: those that read each entity's rows in the order of time."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from polars_fe.core.bases.column import FixedStep
from polars_fe.core.columns import Column, Schema, as_list, check_kinds, col
from polars_fe.core.dtypes import NUMBERS, TEMPORAL
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import collect, frame_of, read, scratch_name, with_struct
from polars_fe.core.layout import schema_of
from polars_fe.core.options import Names
from polars_fe.core.step import Output
from polars_fe.core.threads import parallel_map
from polars_fe.kernels.arrays import Floats, Integers

_LONG = 20_000
"""The rows of an entity from which polars sorts it faster than the kernel does."""


class Timeline(NamedTuple):
    """Rows arranged by entity, then time, then input order. Each array has an entry per arranged row.

    A row with a missing key, or a time that is missing or infinite, is an entity of its own, and so has no history.
    """

    rows: Integers
    """Its place in the input."""
    starts: Integers
    """Its entity's first row."""
    stops: Integers
    """One past its entity's last row."""
    times: Integers | Floats
    """Dates and times count their own unit, and a missing one is 0. Without a time column, the arranged position."""
    dtype: pl.DataType
    """That of the time column."""

    @classmethod
    def of(cls, frame: pl.DataFrame, by: Sequence[str], time: str | None) -> "Timeline":
        from polars_fe.kernels.timeline import group_rows

        schema, index = frame.schema, scratch_name("row", frame.schema)
        row = pl.col(index).cast(pl.Int64)
        clock = row if time is None else _ticks(Column.of(time, schema))
        # Numbers under the height are for entities, and those from it on for the rows that belong to none.
        entity = pl.when(clock.is_not_null()).then(_entities(frame, by, row)).fill_null(row + frame.height)
        coded = collect(frame.lazy().with_row_index(index).select(entity=entity, time=clock.fill_null(0)))
        rows, bounds = group_rows(coded["entity"].to_numpy(writable=True))
        times = np.arange(frame.height) if time is None else coded["time"].to_numpy()[rows]
        if time is not None:
            _sort_by_time(rows, times, bounds)
        starts, stops = (np.repeat(each, np.diff(bounds)) for each in (bounds[:-1], bounds[1:]))
        return cls(rows, starts, stops, times, pl.Int64() if time is None else schema[time])

    def places(self) -> Integers:
        """For each input row, where it was arranged."""
        places = np.empty_like(self.rows)
        places[self.rows] = np.arange(len(places))
        return places


class OrderedStep(FixedStep):
    """The verb supplies `outputs` and `along`. It learns nothing, and holds the columns that it reads in memory."""

    by: Names | None = None
    time: str | None = None

    ordered: ClassVar[bool] = True

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        """A Series per output. Both they and the input columns, `arranged`, are in the timeline's order."""
        raise NotImplementedError

    @property
    def reads_own_row(self) -> bool:
        """If not, rows that come with a history may lack `columns`."""
        return True

    def written(self, received: Schema, fitted: Fitted[None]) -> list[Output]:
        """The outputs, for a verb whose dtypes follow those that `transform` receives."""
        return fitted.outputs

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(as_list(self.time), schema, NUMBERS | TEMPORAL)

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        schema = frame.collect_schema()
        self.check_schema(schema, fitted.columns)
        outputs = schema_of(self.written(schema, fitted))

        def call(batch: pl.DataFrame) -> pl.DataFrame:
            timeline = Timeline.of(batch, as_list(self.by), self.time)
            arranged = read(batch, fitted.columns)[timeline.rows]
            results = zip(outputs.items(), self.along(arranged, timeline, fitted.columns), strict=True)
            return frame_of(each.cast(dtype).alias(name) for (name, dtype), each in results)[timeline.places()]

        return with_struct(frame, self.verb, call, {name: col(name) for name in fitted.schema}, outputs, rowwise=False)


def _entities(frame: pl.DataFrame, by: Sequence[str], row: pl.Expr) -> pl.Expr:
    """A number under the frame's height for each combination of keys, or null where a key is missing."""
    if not by:
        return pl.lit(0, pl.Int64)
    keys = [Column.of(key, frame.schema).value for key in by]
    if len(by) == 1 and frame.schema[by[0]].is_integer():
        least, most = collect(frame.lazy().select(least=keys[0].min(), most=keys[0].max())).row(0)
        if least is not None and most - least < frame.height and max(-least, most) < 2**63:
            return keys[0].cast(pl.Int64) - int(least)  # Ids that are close together need no hashing.
    return pl.when(pl.all_horizontal(key.is_not_null() for key in keys)).then(row.min().over(keys))


def _sort_by_time(rows: Integers, times: Integers | Floats, bounds: Integers) -> None:
    """Within each entity, in place."""
    from polars_fe.kernels.timeline import sort_entities

    sizes = np.diff(bounds)
    short = np.array_split(np.flatnonzero((sizes > 1) & (sizes < _LONG)), pl.thread_pool_size())
    parallel_map(lambda entities: sort_entities(rows, times, bounds, entities), short)
    for entity in np.flatnonzero(sizes >= _LONG):
        own = slice(bounds[entity], bounds[entity + 1])
        done = collect(pl.LazyFrame({"row": rows[own], "time": times[own]}).sort("time", maintain_order=True))
        rows[own], times[own] = done["row"].to_numpy(), done["time"].to_numpy()


def _ticks(time: Column) -> pl.Expr:
    """As Int64 where that is exact, since Float64 cannot tell nanoseconds apart."""
    whole = time.dtype.is_integer() and time.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
    return time.expr.to_physical().cast(pl.Int64) if whole or time.dtype.is_temporal() else time.finite.number
