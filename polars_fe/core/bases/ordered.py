"""Ordered verbs: those that read each entity's rows in the order of time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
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
        schema, index = frame.schema, scratch_name("row", frame.schema)
        row = pl.col(index).cast(pl.Int64)
        clock = row if time is None else _ticks(Column.of(time, schema))
        entity = pl.when(clock.is_not_null()).then(_entities(frame, by, row))
        coded = collect(frame.lazy().with_row_index(index).select(entity=entity.fill_null(-1), time=clock.fill_null(0)))
        rows, times, bounds = _arrange(coded["entity"].to_numpy(writable=True), coded["time"].to_numpy(writable=True))
        starts, stops = (np.repeat(each, np.diff(bounds)) for each in (bounds[:-1], bounds[1:]))
        if time is None:
            return cls(rows, starts, stops, np.arange(frame.height), pl.Int64())
        return cls(rows, starts, stops, times, schema[time])

    def arrange(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame if self._is_input_order() else frame[self.rows]

    def restore(self, arranged: pl.DataFrame) -> pl.DataFrame:
        """The rows back in the input's order."""
        if self._is_input_order():
            return arranged
        places = np.empty_like(self.rows)
        places[self.rows] = np.arange(len(places))
        return arranged[places]

    def _is_input_order(self) -> bool:
        return bool((self.rows[:-1] < self.rows[1:]).all())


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
            arranged = timeline.arrange(read(batch, fitted.columns))
            results = zip(outputs.items(), self.along(arranged, timeline, fitted.columns), strict=True)
            return timeline.restore(frame_of(each.cast(dtype).alias(name) for (name, dtype), each in results))

        return with_struct(frame, self.verb, call, {name: col(name) for name in fitted.schema}, outputs, rowwise=False)


def _entities(frame: pl.DataFrame, by: Sequence[str], row: pl.Expr) -> pl.Expr:
    """A number from 0, under the frame's height, for each combination of keys, or null where a key is missing."""
    if not by:
        return pl.lit(0, pl.Int64)
    keys = [Column.of(key, frame.schema).value for key in by]
    if len(by) == 1 and frame.schema[by[0]].is_integer():
        least, most = collect(frame.lazy().select(least=keys[0].min(), most=keys[0].max())).row(0)
        if least is not None and most - least < frame.height and max(-least, most) < 2**63:
            return keys[0].cast(pl.Int64) - int(least)  # Ids that are close together need no hashing.
    return pl.when(pl.all_horizontal(key.is_not_null() for key in keys)).then(row.min().over(keys))


def _arrange(entities: Integers, times: Integers | Floats) -> tuple[Integers, Integers | Floats, Integers]:
    """The rows by entity and time, their times, and the bounds between entities. Each -1 is an entity of its own."""
    from polars_fe.kernels.timeline import group_rows, sort_entities

    if times.dtype == np.float64:
        rows, keys, bounds = _arrange(entities, _flip_negatives((times + 0.0).view(np.int64)))
        return rows, _flip_negatives(keys.view(np.int64)).view(np.float64), bounds
    alone = np.flatnonzero(entities < 0)
    entities[alone] = np.arange(len(alone)) + entities.max(initial=0) + 1
    sizes = np.bincount(entities)
    free = np.cumsum(sizes) - sizes
    bounds = np.append(free[sizes > 0], len(entities))
    rows, moved = np.empty((2, len(entities)), np.int64)
    group_rows(entities, times.view(np.int64), free, rows, moved)

    def sort(edges: tuple[int, int]) -> None:
        own = bounds[edges[0] : edges[1] + 1]
        sort_entities(rows, moved, own, np.empty((2, np.diff(own).max(initial=0)), np.int64))

    shares = np.searchsorted(bounds, np.linspace(0, len(rows), pl.thread_pool_size() + 1))
    parallel_map(sort, list(pairwise(np.unique(shares))))
    return rows, moved, bounds


def _flip_negatives(bits: Integers) -> Integers:
    """Makes the bits of floats sort as their values do, and undoes that."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _ticks(time: Column) -> pl.Expr:
    """As Int64 where that is exact, since Float64 cannot tell nanoseconds apart."""
    whole = time.dtype.is_integer() and time.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
    return time.expr.to_physical().cast(pl.Int64) if whole or time.dtype.is_temporal() else time.finite.number
