"""Fitting several steps on each column while it is loaded. A step's output is held only until the next has read it."""

import threading
from collections import ChainMap
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.engine.passes import outputs_of, summaries_of
from polars_fe.errors import FeatureError, error_context
from polars_fe.protocol.call import Bound
from polars_fe.protocol.outputs import Output
from polars_fe.runtime.frames import Frame, frame_of, height, interruptible
from polars_fe.runtime.memory import bytes_of, column_batches, empty_pool, fits, reusing_arrays
from polars_fe.runtime.store import read_or_map
from polars_fe.summaries.aggregates import Aggregates
from polars_fe.summaries.base import Beside, Finite, Found, Rows
from polars_fe.summaries.baselines import Baseline
from polars_fe.summaries.groups import places_column
from polars_fe.summaries.survey import Questions

_ROWS_AT_ONCE = 2**20


class _Turn(NamedTuple):
    """What one step of the pass does with each batch of columns."""

    member: Bound
    outputs: list[Output]
    """Those that a later step of the pass learns from."""
    last_read: set[str]
    """The columns that no later step reads as they are now."""


class Learned(NamedTuple):
    """What the summaries of one pass have found."""

    found: list[dict[str, Any]]
    """For each step before the first that failed."""
    error: FeatureError | None
    beside: Beside | None = None
    """For a frame in memory: its keys as they were encoded."""
    baselines: dict[str, Baseline] | None = None
    finite: Sequence[Finite] = ()
    """For each step, those of its columns that hold no NaN and no infinity."""


class ColumnPass:
    """One read of the rows, a few columns at a time, that serves several steps.

    For `impute_mean("x").bin_optimal("x")` it loads `x`, finds its mean, fills it, and finds the bins of the result.
    """

    def __init__(self, members: Sequence[Bound], questions: Questions) -> None:
        self._questions = questions
        self._turns: list[_Turn] = []
        wanted: dict[str, None] = {}
        for member in reversed(members):
            outputs = [output for output in outputs_of(member) if output.name in wanted] if wanted else []
            for output in outputs:
                del wanted[output.name]
            read = [*(member.summary.columns if member.summary else ()), *(each.source or "" for each in outputs)]
            self._turns.insert(0, _Turn(member, outputs, {name for name in read if name not in wanted}))
            wanted |= dict.fromkeys(read)
        in_order: list[str] = []
        for member in members:
            in_order += [*member.columns, *(member.summary.columns if member.summary else ())]
        self.columns = [name for name in dict.fromkeys(in_order) if name in wanted]
        """Those that are loaded."""
        self.beside = list(dict.fromkeys(name for each in summaries_of(members) for name in each.beside))

    @reusing_arrays()
    def learn(self, frame: Frame, columns: Sequence[str]) -> Learned:
        """From some of `columns`."""
        in_memory = isinstance(frame, pl.DataFrame)
        batches = [list(columns)] if in_memory and len(self._turns) == 1 else column_batches(frame, columns)
        run, beside, baselines = _Run(self._turns), Beside(frame), dict[str, Baseline]()
        if not in_memory:
            self._encode_keys(beside)
        *earlier, last = range(len(self._turns))
        # A kernel on one long column leaves cores idle, so the last step works while the next columns are prepared.
        overlaps = (
            len(batches) > 1 and len(batches[0]) < pl.thread_pool_size() and fits(bytes_of(pl.Float64(), height(frame)))
        )
        with ThreadPoolExecutor(1) if overlaps else nullcontext() as thread:
            working: list[Future[None]] = []
            for batch in batches:
                if not run.found:
                    break
                rows = Rows(read_or_map(frame, batch), beside)
                baselines |= self._questions.answered(rows.frame, batch)
                for place in interruptible(earlier):
                    run.take_turn(place, rows)
                while working:
                    working.pop().result()
                if thread is not None:
                    run.report(last)
                    working.append(thread.submit(run.take_turn, last, rows))
                else:
                    run.take_turn(last, rows)
            for each in working:
                each.result()
        if len(batches) > 1 and not in_memory:
            empty_pool()
        return Learned(run.found, run.error, beside if in_memory else None, baselines, run.finite)

    def _encode_keys(self, beside: Beside) -> None:
        """Number the groups before a column is loaded, since that takes as much memory as a column."""
        for summary in summaries_of([turn.member for turn in self._turns]):
            if isinstance(summary, Aggregates) and summary.keys and summary.columns:
                beside.grouped(*summary.keys)
                return


class _Run:
    """What the steps have found so far. As in a fit step by step, the error is that of the earliest."""

    def __init__(self, turns: Sequence[_Turn]) -> None:
        self.found: list[dict[str, Any]] = [{} for _ in turns]
        self.finite: list[Finite] = [{} for _ in turns]
        self.error: FeatureError | None = None
        self._turns, self._lock = turns, threading.Lock()
        self._done, self._total = 0, sum(len(each.columns) for each in summaries_of([turn.member for turn in turns]))

    def take_turn(self, place: int, rows: Rows) -> None:
        rows.done, rows.finite = partial(self.report, place), self.finite[place]
        try:
            for found in self.found[place : place + 1]:
                with error_context(self._turns[place].member.step.verb):
                    found.update(_take_turn(self._turns[place], rows))
        except FeatureError as error:
            with self._lock:
                if place < len(self.found):
                    self.found, self.error = self.found[:place], error

    def report(self, place: int, columns: int = 0) -> None:
        self._done += columns
        self._turns[place].member.context.report(len(self._turns) * self._done / self._total - place)


def joined(parts: Sequence[Learned]) -> Learned:
    """What was learned of all the columns."""
    shortest = min(parts, key=lambda part: len(part.found))
    found = [dict(ChainMap(*own)) for own in zip(*(part.found for part in parts), strict=False)]
    return shortest._replace(found=found, baselines=dict(ChainMap(*(part.baselines or {} for part in parts))))


def _take_turn(turn: _Turn, rows: Rows) -> Found:
    summary, loaded = turn.member.summary, set(rows.frame.columns)
    outputs = [output for output in turn.outputs if output.source in loaded]
    sources = list(dict.fromkeys(output.source or "" for output in outputs))
    columns = [name for name in summary.columns if name in loaded] if summary else []
    rows.spare = turn.last_read - set(sources)
    found = summary.of(rows, columns) if summary and columns else {}
    rows.spare = turn.last_read
    made = _outputs(turn.member._replace(columns=sources), found, rows, outputs) if outputs else []
    kept = [rows.frame.get_column(name) for name in rows.frame.columns if name not in turn.last_read]
    rows.frame = frame_of([*kept, *made])
    return found


def _outputs(member: Bound, found: Found, rows: Rows, outputs: Sequence[Output]) -> list[pl.Series]:
    """Long columns from files go a slice at a time, so that each part of an input can go as its output is made."""
    inputs = [rows.take(name) for name in member.columns]
    schema, hidden = {each.name: each.dtype for each in inputs}, []
    if keys := member.step.roles.keys:
        hidden = [places_column(keys)]
        inputs.append(rows.beside.grouped(*keys).places.alias(hidden[0]))
    member = member._replace(context=replace(member.context, warn=lambda problem: None))  # Its own fit will warn.
    fitted, dtypes = replace(member.finished(found), schema=schema), {each.name: each.dtype for each in inputs}

    def plan_for(part: pl.DataFrame | None) -> Plan:
        plan = Plan(dtypes, hidden, part)
        plan.finite = rows.finite
        fitted.extend(plan, training=True)
        return plan

    is_long = isinstance(rows.beside.frame, pl.LazyFrame) and inputs[0].len() > _ROWS_AT_ONCE
    is_sliced = is_long and (member.step.traits.columns_alike or plan_for(None).is_row_wise())
    slices = list(frame_of(inputs).iter_slices(_ROWS_AT_ONCE)) if is_sliced else [frame_of(inputs)]
    inputs.clear()
    names = [output.name for output in outputs]
    made = [plan_for(slices.pop(0)).result(names, streaming=True) for _ in range(len(slices))]
    return (pl.concat(made) if is_sliced else made[0]).get_columns()
