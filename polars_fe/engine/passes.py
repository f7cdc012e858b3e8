"""The planner: which steps can be fitted from one read of the rows."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from polars_fe.columns.names import Schema, is_selector
from polars_fe.errors import FeatureError
from polars_fe.protocol.call import Bound, Call
from polars_fe.protocol.outputs import Output, layout
from polars_fe.protocol.roles import Role, choices
from polars_fe.protocol.step import Context, has_own_fit, planned_outputs, sources_of
from polars_fe.runtime.frames import Frame
from polars_fe.runtime.memory import budget
from polars_fe.runtime.store import is_plain
from polars_fe.summaries.aggregates import Aggregates
from polars_fe.summaries.base import Summary

PlannedCalls = Sequence[tuple[Call, Context]]
"""The calls of a pipeline that are yet to be fitted, each with what it may know of the others."""

_BY_POSITION = re.compile(r"\b(by_index|nth|first|last)\(")


def next_pass(calls: Iterable[tuple[Call, Context]], schema: Schema, empty: Collection[str] = ()) -> list[Bound]:
    """The first step, and those after it that work column by column and so can be fitted while each is loaded."""
    members: list[Bound] = []
    written: set[str] = set()
    for call, context in calls:
        if members and has_own_fit(call.step):
            break
        try:
            member = call.prepared(schema, context)
        except FeatureError:
            if not members:
                raise
            break  # The steps before it may have an error of their own.
        reads_empty = any(name in empty for name in member.step.roles.inputs(member.columns))
        if members and (reads_empty or not _can_join(member, written)):
            break
        members.append(member)
        if reads_empty or members[0].summary is None or not _can_be_followed(member):
            break
        outputs = outputs_of(member)
        try:
            schema = layout(schema, outputs, ())
        except FeatureError:
            break  # Its fit will raise this.
        written.update(output.name for output in outputs)
    return members


def independent(members: Sequence[Bound]) -> list[Bound]:
    """The first steps of a pass, of which none learns from the output of another."""
    written: set[str] = set()
    for place, member in enumerate(members):
        if member.summary is not None and not written.isdisjoint(member.summary.columns):
            return list(members[:place])
        if place + 1 < len(members):
            written.update(output.name for output in outputs_of(member))
    return list(members)


def outputs_of(member: Bound) -> list[Output]:
    return [] if member.idle else planned_outputs(member.step, member.schema, member.columns)


def summaries_of(members: Sequence[Bound]) -> list[Summary[Any]]:
    return [member.summary for member in members if member.summary is not None]


def forecast(calls: PlannedCalls, schema: Schema) -> Iterator[list[Bound] | None]:
    """The passes, as far as a schema tells. None stands for one step whose columns only the fit will find."""
    while calls:
        try:
            members = next_pass(calls, schema)
            last = members[-1]
            schema = layout(
                last.schema, outputs_of(last), () if last.idle else last.step.dropped(last.schema, last.columns, None)
            )
        except FeatureError:
            members = []
        yield members or None
        calls = calls[len(members) or 1 :]


def needs_one_scan(calls: PlannedCalls, schema: Schema) -> bool:
    """Whether the whole fit can be done as the rows stream past, once."""
    scans = 0
    for members in forecast(calls, schema):
        if members is None or members[0].fits_itself or len(independent(members)) < len(members):
            return False
        summaries = summaries_of(members)
        # A later selector may find other columns than the forecast did.
        if not all(summary.streams for summary in summaries) or (scans and members[0].idle):
            return False
        scans += bool(summaries)
    return scans <= 1


def columns_in_use(calls: PlannedCalls, schema: Schema) -> list[str]:
    """Those of `schema` that these steps may read."""
    used: set[str] = set()
    for place, (call, _) in enumerate(calls, 1):
        if call.step.traits.reads_whole_rows and place < len(
            calls
        ):  # A fit never computes the outputs of its last step.
            return list(schema)
        choice = [call.columns, *choices(call.step, Role.INPUT).values(), *choices(call.step, Role.KEY).values()]
        # A choice by position moves as columns come and go.
        if any(is_selector(each) and _BY_POSITION.search(repr(each)) for each in choice):
            return list(schema)
        try:
            step, columns = call.resolve(schema)
        except FeatureError:
            return list(schema)
        used.update(step.roles.inputs(columns), step.roles.named(*Role), call.step.roles.named(*Role))
    return [name for name in schema if name in used]


def _can_join(member: Bound, written: Collection[str]) -> bool:
    summary = member.summary
    if summary is None:
        return _can_be_followed(member)
    return summary.by_column and not any(name in written for name in summary.beside)


def _can_be_followed(member: Bound) -> bool:
    """Whether its outputs for a column follow from that column and its keys alone, and are known before the fit."""
    if member.idle:
        return True
    traits, roles = member.step.traits, member.step.roles
    if not traits.by_column or traits.ordered or traits.cross_fits or traits.drops_rows:
        return False
    # While a column is loaded, its keys are there only as the numbers of their groups.
    if roles.beside and not (roles.beside == roles.keys and isinstance(member.summary, Aggregates)):
        return False
    return not member.step.fits_when_called(member.schema, member.columns)


def explain(calls: PlannedCalls, frame: Frame) -> str:
    schema = frame.collect_schema()
    lines = [f"source: {_source(calls, frame)}"]
    origins = {name: {name} for name in schema}
    place = count = 0
    for members in forecast(calls, schema):
        verbs = [call.step.verb for call, _ in calls[place : place + (len(members) if members else 1)]]
        steps = ", ".join(verbs)
        place += len(verbs)
        read: set[str] = set()
        for member in members or ():
            read.update(name for each in _reads(member) for name in origins.get(each, ()))
            made = {each.name: sources_of(member.step, each, member.columns) for each in outputs_of(member)}
            origins |= {name: {root for each in own for root in origins.get(each, ())} for name, own in made.items()}
        if members and not (members[0].fits_itself or summaries_of(members)):
            lines.append(f"no pass: {steps}")
            continue
        count += 1
        columns = _listed(name for name in schema if name in read) if members else "columns that the fit will choose"
        lines += [f"pass {count}: {steps}", f"  reads {columns}"]
    return "\n".join(part for line in lines for part in textwrap.wrap(line, 100, subsequent_indent="    "))


def _source(calls: PlannedCalls, frame: Frame) -> str:
    if isinstance(frame, pl.DataFrame):
        return "in memory"
    if is_plain(frame):
        return "read in place, a few columns at a time"
    if needs_one_scan(calls, frame.collect_schema()):
        return "run once, and streamed"
    kept = _listed(columns_in_use(calls, frame.collect_schema()))
    return f"run once; kept in memory or, over {budget() / 2**21:,g} MB, in a temporary file: {kept}"


def _reads(member: Bound) -> list[str]:
    if member.fits_itself:
        return [*member.step.roles.inputs(member.columns), *member.step.roles.fit_only]
    return [*member.summary.columns, *member.summary.beside] if member.summary else []


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
