"""Ordered verbs: those that read each entity's rows in the order of time."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, TEMPORAL, kind_of
from polars_fe.columns.last_time import last_time
from polars_fe.columns.levels import levels_of, pick, plain_spelling, position
from polars_fe.columns.names import Schema, as_list, check_kinds, col
from polars_fe.columns.plan import Plan
from polars_fe.columns.timeline import Timeline
from polars_fe.errors import FeatureError, raise_all
from polars_fe.kernels.arrays import Flags
from polars_fe.protocol.options import Names
from polars_fe.protocol.outputs import Output, schema_of
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, column_of, frame_of, read
from polars_fe.summaries.base import EachColumn, Found, Summary


class Past(Record):
    """What an ordered step in a pipeline keeps of its training rows."""

    last: pl.Series | None
    """Their last time, for a step that needs a history to go on from there."""
    loose_keys: list[str]
    """The text keys in which no two values differed only by spelling. There, spellings of one value are one entity."""
    rows: int = 0
    """How many had a time up to `last`."""
    span: float = 0.0
    """The time that they cover, in the unit of `last`: twice that from their median on, which no stray can stretch."""
    counts_once: bool = False
    """Whether the declared ids tell that a row of a history is also a new row."""


Seen = Past | None


class OrderedStep(Step[Seen], ordered=True, by_column=True, fits_apart=True):
    """A step that reads each entity's rows in the order of time, as a lag does. Supply two methods:

    - `outputs(schema, columns, state)` lists an `fe.Output` for each new column.
    - `along(arranged, timeline, columns)` returns a Series for each output. `arranged` holds the step's columns, sorted
      by entity and time, and the results are in that order too. For each of those rows, `timeline.starts` is the place
      of its entity's first row, `timeline.stops` is one past the last, and `timeline.times` is its time as a number.

    The step keeps no rows, and holds the columns that it reads in memory. It cannot be exported.

    Options:

    - `by`: The column or columns that identify an entity, such as a customer. A row reads only the rows of its own
      entity.
    - `time`: The column of numbers, dates or times that orders the rows, which need not be sorted. If it is optional
      and not given, rows are read in the order of the frame.

    >>> class SinceFirst(fe.OrderedStep):
    ...     def outputs(self, schema, columns, state):
    ...         return [fe.Output(f"{name}_change", pl.Float64(), source=name) for name in columns]
    ...
    ...     def along(self, arranged, timeline, columns):
    ...         return [arranged[name] - arranged[name].gather(timeline.starts) for name in columns]
    >>> debts = pl.DataFrame({"id": [1, 2, 1], "month": [2, 1, 1], "debt": [70, 10, 50]})
    >>> fe.Pipeline().add(SinceFirst(by="id", time="month"), "debt").fit_transform(debts)["debt_change"].to_list()
    [20.0, 0.0, 0.0]
    """

    by: Names | None = None
    time: str | None = None

    measures_lengths: ClassVar[bool] = False
    """Whether it compares times with lengths of time."""

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        """A Series per output. Both they and the input columns, `arranged`, are in the timeline's order."""
        raise NotImplementedError

    def in_input_order(self, rows: pl.DataFrame, timeline: Timeline) -> Iterable[pl.Series]:
        """`along`, with the columns and the results in the input's order.

        Override it in place of `along` if the columns need not be arranged.
        """
        return timeline.restore(list(self.along(timeline.arrange(rows), timeline, rows.columns)))

    def written(self, received: Schema, fitted: Fitted[Seen]) -> list[Output]:
        """The outputs, for a verb whose dtypes follow those that `transform` receives."""
        return fitted.outputs

    def check_has_past(self, rows: pl.DataFrame, past: Past) -> None:
        """Refuse rows that come without a history, if they need one."""

    def sees(self, timeline: Timeline, marked: Flags) -> Flags:
        """For each arranged row, whether its outputs read one of the `marked` rows. For a verb of earlier rows only."""
        raise NotImplementedError

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(as_list(self.time), schema, NUMBERS | TEMPORAL)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        def look(rows: pl.DataFrame, name: str) -> Past | bool:
            return _past_of(rows, name) if name == self.time else spelled_once(rows, name)

        names = [key for key in as_list(self.by) if kind_of(schema[key]) == "text"]
        names += as_list(self.time) if self.measures_lengths else []
        return EachColumn(names, look) if names and context.in_pipeline else None

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Seen:
        if not context.in_pipeline:
            return None
        past: Past = found[self.time] if self.time and self.time in found else Past(last=None, loose_keys=[])
        return replace(past, loose_keys=[key for key in as_list(self.by) if found.get(key) is True], counts_once=True)

    def build(self, plan: Plan, fitted: Fitted[Seen]) -> Mapping[str, pl.Expr]:
        def arrange(rows: pl.DataFrame) -> Timeline:
            if fitted.state is not None and fitted.state.last is not None:
                self.check_has_past(rows, fitted.state)
            return self.timeline(rows)

        return self._apply(plan, fitted, arrange)

    def build_after(
        self, plan: Plan, fitted: Fitted[Seen], *, is_new: str, absent: Collection[str]
    ) -> Mapping[str, pl.Expr]:
        """`build` for a history and the new rows after it, which did not have the `absent` columns."""

        def arrange(rows: pl.DataFrame) -> Timeline:
            timeline = self.timeline(_with_keys_of_history(rows, as_list(self.by), is_new))
            new = rows[is_new].to_numpy()[timeline.rows]
            if absent and (self.sees(timeline, new) & new).any():
                problem = "is absent from the new rows, but some of them are in the windows of others"
                remedy = "add it, with nulls where it is not known yet, or set `gap` to the time that it takes to know"
                raise_all([FeatureError(f"{problem}; {remedy}", column=name) for name in absent])
            return timeline

        return self._apply(plan, fitted, arrange, is_new)

    def timeline(self, rows: pl.DataFrame) -> Timeline:
        return Timeline.of(rows, as_list(self.by), self.time, as_typed=self.measures_lengths)

    def _apply(
        self, plan: Plan, fitted: Fitted[Seen], arrange: Callable[[pl.DataFrame], Timeline], *extra: str
    ) -> Mapping[str, pl.Expr]:
        schema = plan.schema
        self.check_schema(schema, fitted.columns)
        outputs = schema_of(self.written(schema, fitted))

        def call(rows: pl.DataFrame) -> pl.DataFrame:
            timeline = arrange(_with_plain_keys(rows, fitted.state.loose_keys if fitted.state else []))
            results = zip(outputs.items(), self.in_input_order(read(rows, fitted.columns), timeline), strict=True)
            return frame_of(each.cast(dtype).alias(name) for (name, dtype), each in results)

        inputs = {name: plan.column(name).expr for name in [*fitted.schema, *extra]}
        return plan.call(self.verb, call, inputs, outputs, rowwise=False)


def _past_of(rows: pl.DataFrame, time: str) -> Past:
    last = last_time(rows, time)
    if last.is_empty():
        return Past(last=None, loose_keys=[])
    times = column_of(rows, Column.of(time, rows.schema).finite.number)
    end = float(column_of(last.to_frame(), Column.of("value", {"value": last.dtype}).number).item())
    ages = end - times.filter(times <= end).to_numpy()
    return Past(last=last, loose_keys=[], rows=len(ages), span=2 * float(np.median(ages)))


def spelled_once(frame: Frame, key: str) -> bool:
    distinct = column_of(frame, col(key).unique().cast(pl.String)).to_frame()
    return bool(column_of(distinct, plain_spelling(pl.col("value"))).n_unique() == distinct.height)


def _with_plain_keys(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    for key in keys:
        if key in rows.schema and kind_of(rows.schema[key]) == "text" and not spelled_once(rows, key):
            rows = rows.with_columns(column_of(rows, plain_spelling(col(key).cast(pl.String))).alias(key))
    return rows


def _with_keys_of_history(rows: pl.DataFrame, keys: Sequence[str], is_new: str) -> pl.DataFrame:
    """A new row's key takes the spelling that it has in the history."""
    for key in (key for key in keys if kind_of(rows.schema[key]) == "text"):
        x, known = Column.of(key, rows.schema), levels_of(rows.filter(~pl.col(is_new)), key).drop_nulls()
        if known.len():
            spelled = pl.coalesce(pick(known, position(x, known)), x.expr.cast(pl.String))
            rows = rows.with_columns(column_of(rows, spelled).alias(key))
    return rows
