"""The training rows as they reach the next step: a source that is run once, and the fitted steps after it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, Self, TypeVar

import polars as pl
import polars.selectors as cs

from polars_fe.columns.checks import empty_columns
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema, as_list, col, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.final_result import GivenColumns, final_results
from polars_fe.engine.passes import PlannedCalls, columns_in_use, needs_one_scan
from polars_fe.protocol.bases.final import FinalStep, carried_by
from polars_fe.protocol.call import Bound
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Fitted, Step
from polars_fe.runtime.frames import Frame, height, interruptible, read, schema_in
from polars_fe.runtime.memory import bytes_of, fits
from polars_fe.runtime.store import Store, is_plain, once, spill
from polars_fe.summaries.base import Finite, Summary
from polars_fe.summaries.baselines import Baseline
from polars_fe.summaries.groups import places_column
from polars_fe.summaries.survey import Questions, Survey

Result = TypeVar("Result")

_MOST_REPEATED = 16
"""So many steps may be run again for each read of a LazyFrame."""


class Training:
    """The rows of a fit on this machine; Dask has a subclass.

    `wanted` are the columns that will be read once every step is fitted.
    """

    def __init__(self, source: Frame, calls: PlannedCalls, wanted: Collection[str] = ()) -> None:
        self.source, self.calls, self.steps = source, calls, list[Fitted[Any]]()
        self._frame, self._wanted = source, wanted
        self._store: Store | None = None
        self._read_once = False
        self._copies: dict[tuple[int, str], str] = {}
        self._askers = [call.step for call, _ in calls if isinstance(call.step, FinalStep)]
        self._plan, self._planned, self._repeated = Plan(schema_in(source), rows=source), 0, 0
        # Only `result` needs the output of the last step.
        applied = calls if isinstance(source, pl.DataFrame) else calls[:-1]
        self._given = GivenColumns(self._plan, sum(isinstance(call.step, FinalStep) for call, _ in applied))
        self.declared = DeclaredColumns()
        self._costly: set[str] = set()
        """The columns that a costly step has had a part in since the rows were last kept."""
        self._reordered = False
        self.places: dict[int, pl.Series] = {}
        """For rows in memory: by the place of a step, the number of each row's group, as its fit found that."""
        self.finite: dict[int, Finite] = {}
        """Likewise, the columns in which its fit saw no NaN and no infinity."""
        self.questions, self.answers = Questions({}), dict[str, Baseline]()
        """What a pipeline wants to know of the source's columns, and the baselines that passes have found."""
        self._survey: Survey | None = None
        """For a source that is run once, and so must be surveyed as it goes by."""
        self._unread: Iterator[pl.DataFrame] | None = None

    @property
    def plan(self) -> Plan:
        """With every step so far. They are added only now, because a fit never needs the output of its last."""
        while self._planned < len(self.steps):
            self._extend(self.steps[self._planned], self._planned)
            self._planned += 1
        return self._plan

    def copies(self, step: Step[Any]) -> dict[tuple[int, str], str]:
        wanted = step.copies_wanted(self.steps) if self.plan.hidden and isinstance(step, FinalStep) else ()
        return {key: self._copies[key] for key in wanted if key in self._copies}

    def empty_at_first(self) -> set[str]:
        """The columns in use that have no value."""
        names = self._in_use(self.calls, schema_in(self.source))
        if names:
            self._open()
        return set() if self._read_once or not names else self.run(partial(empty_columns, names=names), names)

    def questions_for_pass(self) -> Questions:
        """The first pass loads the source's own columns, which need then not be read from their files again."""
        in_files = isinstance(self.source, pl.LazyFrame) and self._survey is None
        return self.questions if in_files and not self.steps else Questions({})

    def baselines(self, names: Sequence[str]) -> dict[str, Baseline]:
        """Of these columns of the source, once every step is fitted."""
        if any(name in self.questions.readings for name in names):
            self._open()
        if self._survey is not None:
            for _ in interruptible(self._unread or ()):  # If no step has read the rows.
                pass
            self.answers |= self._survey.baselines()
        elif unanswered := [name for name in names if name not in self.answers]:
            answered = partial(self.questions.answered, finite=self.finite.get(0))
            for part in self.of_source_columns(answered, unanswered):
                self.answers |= part
        return {name: self.answers[name] for name in names if name in self.answers}

    def prefers_rows(self, summaries: Sequence[Summary[Any]]) -> bool:
        """Whether to read by parts that merge, rather than by whole columns."""
        self._open()
        if self._read_once or not summaries[0].by_column:
            return True
        if isinstance(self._frame, pl.DataFrame) or not all(each.streams for each in summaries):
            return False
        rows, schema = height(self.source), self.plan.schema
        return not all(
            fits(bytes_of(schema.get(name, pl.Float64()), rows)) for each in summaries for name in each.columns
        )

    def run(self, job: Callable[[Frame], Result], names: Sequence[str]) -> Result:
        """`job` of all the rows of these columns."""
        return job(self.rows(names))

    def own_fit(self, member: Bound) -> Fitted[Any]:
        """A step that `fits_itself`."""
        return self.run(member.fitted_on, member.fit_columns)

    def of_source(self, job: Callable[[Frame], Result]) -> Result:
        """`job` of the rows before any step."""
        return job(self.source)

    def of_source_columns(self, job: Callable[[Frame, Sequence[str]], Result], columns: Sequence[str]) -> list[Result]:
        """`job` of the rows before any step and some of the columns, for each share of them."""
        return [job(self.source, columns)]

    def by_columns(
        self, job: Callable[[Frame, Sequence[str]], Result], columns: Sequence[str], beside: Sequence[str]
    ) -> list[Result]:
        """`job` of the rows and some of the columns, for each share of them."""
        return [job(self.rows([*columns, *beside]), columns)]

    def by_rows(
        self, job: Callable[[Frame], Result], merge: Callable[[Sequence[Result]], Result], names: Sequence[str]
    ) -> Result:
        """`job` of each share of the rows, merged."""
        return job(self.rows(names))

    def rows(self, names: Sequence[str]) -> Frame:
        """These columns. Each read gives their rows in the same order."""
        self._open()
        names, plan = list(dict.fromkeys(names)), self.plan
        costly = self._reordered or not self._costly.isdisjoint(names) or self._repeated > _MOST_REPEATED
        if isinstance(self._frame, pl.DataFrame):
            rest = self.calls[len(self.steps) :]
            if len(rest) == 1 and isinstance(rest[0][0].step, FinalStep) and not costly:
                return plan.apply(self._frame, names)  # It may do with its copies, and then its columns are never made.
            if not all(map(plan.is_untouched, names)):
                self._keep_all()
            return read(self._frame, names)
        if costly and not self._read_once:
            self._keep_some(names)
        return self.plan.apply(self._frame, names)

    def result(self) -> pl.DataFrame:
        """All the columns, for a source in memory."""
        return self.plan.result(streaming=True)

    def with_nulls(self, names: Collection[str]) -> Self:
        """These rows, as if those columns had the dtype Null."""
        other = copy(self)
        other._plan = self.plan.reading(dict.fromkeys(names, pl.lit(None)))
        return other

    def _open(self) -> None:
        """Run the source, unless it can be read again at no cost."""
        if self._store is not None:
            return
        self._store, source = Store(), self.source
        if isinstance(source, pl.DataFrame) or is_plain(source):
            return
        schema = source.collect_schema()
        names = self._in_use(self.calls, schema) or schema.names()[:1]
        survey = self._survey = Survey(self.questions)

        def surveyed(batch: pl.DataFrame) -> pl.DataFrame:
            survey.add(batch)
            return batch.select(cs.by_name(names))

        wanted = list(dict.fromkeys([*names, *self.questions.readings]))
        held, rest = self._store.begin(source.select(cs.by_name(wanted)), surveyed)
        self._unread = rest
        if rest is None:
            kept = pl.concat(held).lazy()
        else:
            one_scan = not (self._wanted or self._parses_text(schema)) and needs_one_scan(self.calls, schema)
            self._read_once = one_scan and not empty_columns(pl.concat(held), names)
            kept = once(held, rest) if self._read_once else spill(once(held, rest))
        self.source = self._frame = _padded(kept, schema)

    def _parses_text(self, schema: Schema) -> bool:
        """If so its baselines need the rows again, once the parser is fitted."""
        texts = [name for name in self._in_use(self.calls, schema) if kind_of(schema[name]) == "text"]
        return any(call.step.traits.parses for call, _ in self.calls) and any(map(self.questions.readings.get, texts))

    def _extend(self, fitted: Fitted[Any], place: int) -> None:
        plan, step = self._plan, fitted.step
        if fitted.idle:
            return
        if self._askers and (self._copies or step.traits.learns_from_target):
            for name in [*step.roles.inputs(fitted.columns), *step.roles.fit_only]:
                self._copies[place, name] = copy_name = scratch_name(f"step{place}_{name}_", plan.schema)
                plan.hide(copy_name, plan.column(name).expr)
                if name in self._costly:
                    self._costly.add(copy_name)
        self._given.save_from(plan, fitted)
        if (places := self.places.pop(place, None)) is not None:
            plan.hide(places_column(step.roles.keys), places, places.dtype)
        plan.finite = self.finite.get(place, ())
        fitted.extend(plan, training=True)
        if places is not None:
            plan.hidden.pop()
        if self._given.pending and carried_by(fitted) is not None:
            self._given.restore(plan, final_results(self.steps, self.declared)[place])
        reads_costly = not self._costly.isdisjoint(step.roles.inputs(fitted.columns)) if self._costly else False
        if step.traits.costly or step.traits.ordered or step.traits.cross_fits or reads_costly:
            self._costly.update(output.name for output in fitted.outputs)
        self._reordered |= step.traits.drops_rows and reads_costly
        self._repeated += 1

    def _still_wanted(self) -> list[str]:
        """The hidden columns that a later step may ask for."""
        keys = {key for step in self._askers for key in step.copies_wanted(self.steps)}
        return [*(name for key, name in self._copies.items() if key in keys), *self._given.copies.values()]

    def _keep_all(self) -> None:
        hidden = self._still_wanted()
        self._start_from(self._plan.result([*self._plan.schema, *hidden], streaming=True), hidden)

    def _keep_some(self, needed: Sequence[str]) -> None:
        """Those that will be read again. Where rows still match, only the costly ones, so that no others are held."""
        assert self._store is not None
        plan, hidden = self._plan, self._still_wanted()
        schema = {name: plan.column(name).dtype for name in [*plan.schema, *hidden]}
        used = {*needed, *hidden, *self._in_use(self.calls[len(self.steps) :], plan.schema)}
        if self._reordered or self._repeated > _MOST_REPEATED:
            frame = self._store.keep(plan.apply(self._frame, [name for name in schema if name in used]))
        else:
            frame = self._store.keep(plan.apply(self._frame, [name for name in schema if name in used & self._costly]))
            if others := [name for name in schema if name in used - self._costly]:
                frame = pl.concat([plan.apply(self._frame, others), frame], how="horizontal")
        self._start_from(_padded(frame, schema), hidden)

    def _start_from(self, frame: Frame, hidden: Sequence[str]) -> None:
        self._frame, self._plan = frame, Plan(schema_in(frame), hidden, frame)
        self._costly, self._reordered, self._repeated = set(), False, 0

    def _in_use(self, calls: PlannedCalls, schema: Schema) -> list[str]:
        used = {*columns_in_use(calls, schema), *self._wanted}
        used.update(as_list(self.declared.ids) if self._given.pending else ())
        return [name for name in schema if name in used]


def _padded(frame: pl.LazyFrame, schema: Schema) -> pl.LazyFrame:
    """With nulls for the columns that nothing will read."""
    present = frame.collect_schema()
    return frame.select(col(name) if name in present else pl.lit(None, schema[name]).alias(name) for name in schema)
