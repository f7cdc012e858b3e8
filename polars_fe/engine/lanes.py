"""Fitting several steps on each column while it is loaded. A step's output is held only until the next has read it."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.engine.passes import planned_outputs, summaries_of
from polars_fe.errors import FeatureError, error_context
from polars_fe.runtime.frames import Frame, collect, frame_of, interruptible, read
from polars_fe.runtime.memory import column_batches
from polars_fe.step.call import Bound
from polars_fe.step.layout import Output
from polars_fe.summaries.base import Beside, Found, Rows
from polars_fe.summaries.groups import places_column

_ROWS_AT_ONCE = 2**21


class _Turn(NamedTuple):
    member: Bound
    outputs: list[Output]
    """Those that a later step of the pass learns from."""
    last_read: set[str]
    """The columns that no later step reads as they are now."""


class Learned(NamedTuple):
    found: list[dict[str, Any]]
    """For each step before the first that failed."""
    error: FeatureError | None


class Lanes:
    def __init__(self, members: Sequence[Bound]) -> None:
        self._turns: list[_Turn] = []
        wanted: dict[str, None] = {}
        for member in reversed(members):
            outputs = [output for output in planned_outputs(member) if output.name in wanted] if wanted else []
            for output in outputs:
                del wanted[output.name]
            read = [*(member.summary.columns if member.summary else ()), *(each.source or "" for each in outputs)]
            self._turns.insert(0, _Turn(member, outputs, {name for name in read if name not in wanted}))
            wanted |= dict.fromkeys(read)
        in_order = (
            name
            for member in members
            for name in [*member.columns, *(member.summary.columns if member.summary else ())]
        )
        self.columns = [name for name in dict.fromkeys(in_order) if name in wanted]
        """Those that are loaded."""
        self.beside = list(dict.fromkeys(name for each in summaries_of(members) for name in each.beside))

    def learn(self, frame: Frame, columns: Sequence[str]) -> Learned:
        """From some of `columns`. As in a fit step by step, the error is that of the earliest step."""
        beside, error = Beside(frame), None
        found: list[dict[str, Any]] = [{} for _ in self._turns]
        shared = isinstance(frame, pl.DataFrame) and len(self._turns) == 1
        done, total = 0, sum(len(each.columns) for each in summaries_of([turn.member for turn in self._turns]))

        def count(place: int) -> None:
            nonlocal done
            done += 1
            self._turns[place].member.context.report(len(self._turns) * done / total - place)

        for batch in [list(columns)] if shared else column_batches(frame, columns):
            rows = Rows(read(frame, batch), beside)
            for place in interruptible(range(len(found))):
                rows.done = partial(count, place)
                try:
                    with error_context(self._turns[place].member.step.verb):
                        found[place] |= _take_turn(self._turns[place], rows)
                except FeatureError as raised:
                    found, error = found[:place], raised
                    break
            if not found:
                break
        return Learned(found, error)


def joined(parts: Sequence[Learned]) -> Learned:
    """What was learned of all the columns."""
    shortest = min(parts, key=lambda part: len(part.found))
    found = [dict(ChainMap(*own)) for own in zip(*(part.found for part in parts), strict=False)]
    return Learned(found, shortest.error)


def _take_turn(turn: _Turn, rows: Rows) -> Found:
    summary, loaded = turn.member.summary, set(rows.frame.columns)
    outputs = [output for output in turn.outputs if output.source in loaded]
    sources = list(dict.fromkeys(output.source or "" for output in outputs))
    columns = [name for name in summary.columns if name in loaded] if summary else []
    rows.spare = turn.last_read - set(sources)
    found = summary.of(rows, columns) if summary and columns else {}
    rows.spare = turn.last_read
    made = _outputs(turn.member._replace(columns=sources), found, rows, outputs) if outputs else []
    rows.frame = frame_of([*(each for each in rows.frame if each.name not in turn.last_read), *made])
    return found


def _outputs(member: Bound, found: Found, rows: Rows, outputs: Sequence[Output]) -> list[pl.Series]:
    """A slice at a time, so that each part of an input can go as its output is made."""
    inputs = [rows.take(name) for name in member.columns]
    schema, hidden = {each.name: each.dtype for each in inputs}, []
    if keys := member.step.key_columns:
        hidden = [places_column(keys)]
        inputs.append(rows.beside.grouped(*keys).places.alias(hidden[0]))
    plan = Plan({each.name: each.dtype for each in inputs}, hidden)
    replace(member.finished(found), schema=schema).extend(plan, training=True)
    apply = plan.compiled(output.name for output in outputs)
    starts = range(0, inputs[0].len() or 1, _ROWS_AT_ONCE)
    slices = [frame_of(each.slice(start, _ROWS_AT_ONCE) for each in inputs) for start in starts]
    inputs.clear()
    made = [collect(apply(slices.pop(0).lazy()), streaming=True) for _ in starts]
    return pl.concat(made).get_columns()
