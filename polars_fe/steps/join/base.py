"""What the join verbs share: their options, reading the other table, and going through it by ranges of keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import NUMBERS, SCALARS, TEMPORAL, kind_of
from polars_fe.columns.names import Schema, as_list, check_kinds
from polars_fe.columns.plan import Apply, Plan
from polars_fe.errors import FeatureError
from polars_fe.ops.core import UNKNOWN, Field, Joined, JoinOutput, Op
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.options import Names, check_listed
from polars_fe.protocol.outputs import Output, schema_of
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.callbacks import leaving_python
from polars_fe.runtime.frames import Frame, collect, frame_of, interruptible, no_rows, read, stream
from polars_fe.runtime.store import Store, batch_rows, is_plain
from polars_fe.runtime.unstable import explained, is_row_wise, source
from polars_fe.steps.join.tables import (
    Condition,
    TableColumns,
    by_ranges,
    check_comparable,
    common_clock,
    has_key,
    loose_keys,
    match,
)
from polars_fe.steps.window.spans import Length, Span
from polars_fe.summaries.base import Found, Rows, Summary

_MOST_SCHEMAS = 16


class OtherTable(Record):
    """What a join keeps: none of the table's rows."""

    schema: dict[str, pl.DataType]
    """The dtypes of the table's columns that it reads."""
    coverage: dict[str, float]
    """For each output, the share of the training rows for which the table gave it a value."""
    loose_keys: list[str] | None
    """The keys in which all spellings of a value are one entity, by the training rows. None outside a pipeline."""
    entities: int = 0
    """How many different keys its training rows had. With 0, no table is refused for having stopped."""
    stopped: str | None = None
    """How the table had stopped before the training rows, if it had."""


class JoinStep(TableStep[OtherTable], accepts=SCALARS, costly=True):
    """A verb that adds columns from another table's rows, the events. It supplies `reading`, `written` and `along`.

    Options:

    - `by`: The key column or columns, which rows of the two tables must share. On a frame a key may be an expression,
      which is computed in the other table too, unless `table_by` is given. It is not computed there if that table has a
      column of its `alias`.
    - `time`: The column with each row's time, t. Without it, every row of the other table with the same keys counts.
    - `table_by`: The other table's key columns, if their names differ from `by`.
    - `table_time`: The other table's time column, if its name differs from `time`.
    - `known_at`: The other table's column that says when each of its rows became known. A row counts only once that
      time too is before t.
    - `gap`: A length of time, such as "30d", that moves the window back, for data that is known late.
    """

    by: Names
    time: str | None = None
    table_by: Names | None = None
    table_time: str | None = None
    known_at: str | None = None
    gap: Length | None = None

    needs_time: ClassVar[tuple[str, ...]] = ()
    """The verb's own options that mean nothing without `time`."""

    def reading(self) -> TableColumns:
        """The columns that it reads of the other table."""
        raise NotImplementedError

    def written(self, at_fit: Schema, received: Schema) -> list[Output]:
        """The outputs, from the dtypes that the table had at fit and has now."""
        raise NotImplementedError

    def along(self, rows: pl.DataFrame, events: pl.DataFrame, at_fit: Schema) -> Iterable[pl.Series]:
        """A Series per output, for some `rows` and the events of their entities. Both have `entity` and `time`."""
        raise NotImplementedError

    def spans(self) -> list[Span]:
        """The lengths of time in the verb's own options."""
        return []

    def clock(self, own: pl.DataType, other: pl.DataType) -> pl.DataType:
        return common_clock(self.time or "", own, other)

    def prepared(self, rows: pl.DataFrame, asking: pl.DataFrame, table: pl.LazyFrame) -> pl.DataFrame:
        """`asking`, the entity and time of each row, with whatever `along` must know of the whole table."""
        return asking

    def covered(self, rows: pl.DataFrame, state: OtherTable) -> pl.DataFrame:
        """For each output, whether the table gives each row a value."""
        return frame_of(each.alias("").is_not_null().alias(each.name) for each in self.joined(rows, state))

    def entities_in(self, rows: pl.DataFrame) -> int:
        return frame_of(rows[name].alias(str(place)) for place, name in enumerate(as_list(self.by))).n_unique()

    def stop_in(self, rows: pl.DataFrame, found: pl.DataFrame, state: OtherTable) -> str | None:
        """The problem, if the table stops too early for these rows. `found` has some of their outputs."""
        return None

    def check_options(self) -> None:
        check_listed("by", as_list(self.by))
        if len(as_list(self.table_by or self.by)) != len(as_list(self.by)):
            raise FeatureError(f"`table_by` must name a column for each of `by`; got {self.table_by!r} for {self.by!r}")
        for option in ("table_time", "known_at", "gap", *self.needs_time):
            if self.time is None and getattr(self, option) is not None:
                raise FeatureError(f"`{option}` needs `time`, the column that says when each row is asked about")
        self.table_columns()  # These refuse a `where` or a length that cannot be read.
        self._lengths()

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        table = self._schema()
        for name, other in zip(as_list(self.by), self.reading().keys, strict=True):
            check_comparable(name, schema[name], other, table[other])
        if self.time is not None:
            check_kinds([self.time], schema, NUMBERS | TEMPORAL)
            times = as_list(self.reading().time) + as_list(self.known_at)
            check_kinds(times, table, NUMBERS | TEMPORAL)
            clocks = [self.clock(schema[self.time], table[name]) for name in times]
            for span in self._lengths():
                span.check(clocks[0])
        self.reading().plan(self, pl.LazyFrame(schema=table), table)

    def table_columns(self) -> list[str]:
        return self.reading().columns()

    def read_with(self, values: Sequence[str], conditions: Sequence[Condition]) -> TableColumns:
        time = None if self.time is None else self.table_time or self.time
        return TableColumns(as_list(self.table_by or self.by), time, self.known_at, values, conditions)

    def outputs(self, schema: Schema, columns: Sequence[str], state: OtherTable | None) -> list[Output]:
        table = self._schema() if state is None else state.schema
        return self.written(table, table)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        return _Coverage(self, self._schema()) if context.in_pipeline else None

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> OtherTable:
        state = next(iter(found.values()), OtherTable(schema=self._schema(), coverage={}, loose_keys=None))
        if state.coverage and not any(state.coverage.values()):
            remedy = "check that the keys and times of both tables agree"
            context.warn(f"{self.table!r} gave no training row a value; {remedy}")
        elif state.stopped:
            context.warn(state.stopped)
        return state

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[OtherTable]) -> Mapping[str, Op]:
        asked = tuple(inputs[name] for name in [*as_list(self.by), *as_list(self.time)])
        joined = Joined(dtype=UNKNOWN, operands=asked, table=str(self.table), compute=_OneRow(self, fitted))
        outputs = enumerate(fitted.outputs)
        return {each.name: JoinOutput(dtype=each.dtype, operands=(joined,), place=place) for place, each in outputs}

    def build(self, plan: Plan, fitted: Fitted[OtherTable]) -> Mapping[str, pl.Expr]:
        return plan.through(partial(self._with_outputs, fitted=fitted), [output.name for output in fitted.outputs])

    def _with_outputs(self, frame: pl.LazyFrame, fitted: Fitted[OtherTable]) -> pl.LazyFrame:
        """The frame with the outputs. It is a polars source node, since only such a node may stream another table."""
        if not fitted.outputs:
            return frame
        at_fit, inputs = fitted.state.schema, self.roles.inputs([])
        table = self.reading().plan(self, self.other_rows().lazy(), at_fit)
        made = schema_of(self.written(at_fit, self.reading().received(table)))

        def produce(columns: list[str], _: int | None) -> Iterator[pl.DataFrame]:
            with leaving_python(self.verb):
                wanted = [name for name in columns if name in made]
                passed = list(dict.fromkeys([*(name for name in columns if name not in made), *inputs]))
                rows, found, start = frame.select(cs.by_name(passed)), None, 0
                if wanted:
                    rows = rows if is_plain(rows) else Store().keep(rows)
                    asked = read(rows, inputs)
                    found = self.narrowed(outputs=wanted).joined(asked, fitted.state)
                    if problem := self.stop_in(asked, found.select(cs.by_name(wanted)), fitted.state):
                        raise FeatureError(f"{problem}; give the table up to the time of the rows, for all its keys")
                for batch in stream(rows, batch_rows(len(columns))):
                    own = [] if found is None else [found[name].slice(start, batch.height) for name in wanted]
                    start += batch.height
                    yield batch.hstack(own).select(cs.by_name(columns))

        return source(produce, {**frame.collect_schema(), **made}, explained(self.verb, frame.explain(optimized=False)))

    def joined(self, rows: pl.DataFrame, state: OtherTable) -> pl.DataFrame:
        """The outputs for these keys and times."""
        reading, other, at_fit = self.reading(), self.other_rows().lazy(), state.schema
        table = reading.plan(self, other, at_fit)
        outputs = self.written(at_fit, reading.received(table))
        if not outputs:
            return pl.DataFrame()
        if not is_plain(other):
            table = Store().keep(table)
        loose = loose_keys(rows, as_list(self.by)) if state.loose_keys is None else state.loose_keys
        matches = match(rows, as_list(self.by), loose, table, reading.key_names)
        times = rows[self.time] if self.time is not None else pl.repeat(1, rows.height, dtype=pl.Int64, eager=True)
        asking = self.prepared(rows, pl.DataFrame({"entity": matches.of_rows, "time": times}), table)
        parts: list[list[pl.Series]] = [[] for _ in outputs]
        places, done = np.empty(rows.height, np.int64), 0
        for own, events in interruptible(by_ranges(asking, table, matches, reading.key_names)):
            for part, output, values in zip(parts, outputs, self.along(own, events, at_fit), strict=True):
                part.append(values.alias("").cast(output.dtype))
            places[own["row"].to_numpy()] = np.arange(done, done := done + own.height)
        results, in_order = [], (places[:-1] < places[1:]).all()
        for output in outputs:
            values = pl.concat(parts.pop(0), rechunk=True)  # So that the parts are freed before the next.
            results.append((values if in_order else values.gather(places)).alias(output.name))
        return frame_of(results)

    def learned_table(self, fitted: Fitted[OtherTable]) -> pl.DataFrame:
        rows = [(output.name, fitted.state.coverage.get(output.name)) for output in fitted.outputs]
        return pl.DataFrame(rows, schema={"column": pl.String, "coverage": pl.Float64}, orient="row")

    @property
    def gap_span(self) -> Span:
        return Span.of("gap", self.gap or 0, may_be_zero=True)

    def _lengths(self) -> list[Span]:
        return [self.gap_span, *self.spans()]

    def _schema(self) -> dict[str, pl.DataType]:
        return self.reading().schema_in(self.other_rows().collect_schema())


class _OneRow:
    """A join for one record, which filters the table by its keys. It gives None where it needs all of `match`."""

    def __init__(self, step: JoinStep, fitted: Fitted[OtherTable]) -> None:
        self._step, self._fitted, self._reading = step, fitted, step.reading()
        self._by = as_list(step.by)
        self._has_text = any(kind_of(fitted.schema[name]) == "text" for name in self._by)
        self._plan_for = lru_cache(_MOST_SCHEMAS)(self._plan)

    def __call__(self, table: Frame | None, *values: Any) -> list[Any] | None:
        step, state = self._step, self._fitted.state
        if table is None or state.loose_keys is None or any(value is None or value != value for value in values):
            return None
        if (plan := self._plan_for(tuple(table.collect_schema().items()))) is None:
            return None
        keys = zip(self._reading.key_names, self._by, values, strict=False)
        tests = [has_key(key, value, is_loose=name in state.loose_keys) for key, name, value in keys]
        events = collect(plan(table.lazy()).filter(*tests), streaming=isinstance(table, pl.LazyFrame))
        if self._has_text and events.is_empty() and collect(table.head(1)).height:  # It may be spelled otherwise.
            return None
        dtype = None if step.time is None else self._fitted.schema[step.time]
        needs_dtype = dtype is not None and (dtype.is_temporal() or dtype == pl.Float32)
        time = pl.Series("time", values[len(self._by) :] or [1], dtype if needs_dtype else None)
        row = frame_of([pl.Series("entity", [0], pl.UInt32), time])
        results = zip(self._fitted.outputs, step.along(row, events, state.schema), strict=True)
        return [(each if each.dtype == output.dtype else each.cast(output.dtype)).item() for output, each in results]

    def _plan(self, columns: tuple[tuple[str, pl.DataType], ...]) -> Apply | None:
        """What makes events of a table with these columns, if its keys are plain and its outputs as at fit."""
        step, reading, at_fit, schema = self._step, self._reading, self._fitted.state.schema, dict(columns)
        try:
            renamed = reading.compiled(step, schema, at_fit)
        except FeatureError:
            return None
        table = renamed(no_rows(schema))
        if schema_of(step.written(at_fit, reading.received(table))) != schema_of(self._fitted.outputs):
            return None
        for name, key in zip(self._by, reading.key_names, strict=True):
            own, other = self._fitted.schema[name], table.collect_schema()[key]
            if not ((own.is_integer() and other.is_integer()) or kind_of(own) == kind_of(other) in ("text", "date")):
                return None
        is_timed = [pl.col(name).is_not_null() for name in ("time", "known") if name in table.collect_schema()]
        entity = pl.lit(0, pl.UInt32).alias("entity")
        return lambda rows: renamed(rows).with_columns(entity).filter(*is_timed)


class _Coverage(Summary[None]):
    """Finds the state of a join, by joining the training rows."""

    def __init__(self, step: JoinStep, table: dict[str, pl.DataType]) -> None:
        super().__init__(step.roles.keys[:1], step.roles.keys)
        self._step, self._table = step, table

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        keys = read(rows.beside.frame, self.beside)
        state = OtherTable(schema=self._table, coverage={}, loose_keys=loose_keys(keys, as_list(self._step.by)))
        covered = self._step.covered(keys, state)
        state = replace(state, coverage=shares_of(covered), entities=self._step.entities_in(keys))
        # If training met such a silence too, the next one is no surprise.
        stopped = self._step.stop_in(keys, covered, state)
        return dict.fromkeys(columns, replace(state, entities=0, stopped=stopped) if stopped else state)


def with_keys_in_table(options: Mapping[str, Any], keys: Mapping[str, pl.Expr]) -> Mapping[str, Any]:
    """A join's options, with each computed key added to the other table too, unless that has its own keys."""
    table = options.get("table")
    if options.get("table_by") is not None or not isinstance(table, pl.DataFrame | pl.LazyFrame):
        return options
    schema = table.collect_schema()
    for name, key in keys.items():
        # A key such as a rank would mean something else in each table.
        if name not in schema and set(key.meta.root_names()) <= set(schema) and is_row_wise(key, schema):
            table = table.with_columns(key.alias(name))
    return {**options, "table": table}


def shares_of(covered: pl.DataFrame) -> dict[str, float]:
    """For each column of flags, the share that are True."""
    return {each.name: float(each.alias("").sum()) / max(covered.height, 1) for each in covered}
