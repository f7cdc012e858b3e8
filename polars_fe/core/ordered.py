"""Ordered verbs: those that read each entity's rows in the order of time."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from polars_fe.core.bases.column import FixedStep
from polars_fe.core.columns import Column, Schema, as_list, check_kinds, col
from polars_fe.core.dtypes import NUMBERS, TEMPORAL
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import collect, frame_of, scratch_name, with_struct
from polars_fe.core.options import Names
from polars_fe.core.step import Output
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

    @classmethod
    def of(cls, frame: pl.DataFrame, by: Sequence[str], time: str | None) -> "Timeline":
        schema, index = frame.schema, scratch_name("row", frame.schema)
        row = pl.col(index).cast(pl.Int64)
        keys = [Column.of(key, schema).value for key in by]
        clock = row if time is None else _ticks(Column.of(time, schema))
        placed = pl.all_horizontal(each.is_not_null() for each in [*keys, clock])
        first = pl.when(placed).then(row).min()
        entity = pl.when(placed).then(first.over(keys) if keys else first).otherwise(row)
        plan = frame.lazy().with_row_index(index).select(row=row, entity=entity, time=clock.fill_null(0))
        arranged = collect(plan.sort("entity", "time", maintain_order=True) if keys or time is not None else plan)
        bounds = np.flatnonzero(np.diff(arranged["entity"].to_numpy(), prepend=-1, append=-1))
        sizes = np.diff(bounds)
        times = np.arange(frame.height) if time is None else arranged["time"].to_numpy()
        return cls(arranged["row"].to_numpy(), np.repeat(bounds[:-1], sizes), np.repeat(bounds[1:], sizes), times)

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

    def written(self, received: Schema, fitted: Fitted[None]) -> list[Output]:
        """The outputs, for a verb whose dtypes follow those that `transform` receives."""
        return fitted.outputs

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(as_list(self.time), schema, NUMBERS | TEMPORAL)

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        schema = frame.collect_schema()
        self.check_schema(schema, fitted.columns)
        outputs = {output.name: output.dtype for output in self.written(schema, fitted)}

        def call(batch: pl.DataFrame) -> pl.DataFrame:
            timeline = Timeline.of(batch, as_list(self.by), self.time)
            results = zip(outputs.items(), self.along(batch[timeline.rows], timeline, fitted.columns), strict=True)
            return frame_of(each.cast(dtype).alias(name) for (name, dtype), each in results)[timeline.places()]

        return with_struct(frame, self.verb, call, {name: col(name) for name in fitted.schema}, outputs, rowwise=False)


def _ticks(time: Column) -> pl.Expr:
    """As Int64 where that is exact, since Float64 cannot tell nanoseconds apart."""
    whole = time.dtype.is_integer() and time.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
    return time.expr.to_physical().cast(pl.Int64) if whole or time.dtype.is_temporal() else time.finite.number
