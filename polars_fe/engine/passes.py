"""The planner: which steps can be fitted from one read of the rows."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from polars_fe.columns.names import Schema, is_selector
from polars_fe.errors import FeatureError
from polars_fe.records import is_ours
from polars_fe.step import kinds
from polars_fe.step.call import Bound, Call
from polars_fe.step.layout import Output, layout
from polars_fe.step.protocol import Context
from polars_fe.step.roles import Role
from polars_fe.summaries.base import Summary

Stops = Sequence[tuple[Call, Context]]
"""Steps that are yet to be fitted."""

_BY_POSITION = re.compile(r"\b(by_index|nth|first|last)\(")


def next_pass(stops: Iterable[tuple[Call, Context]], schema: Schema, empty: Collection[str] = ()) -> list[Bound]:
    """The first step, and those after it that work column by column and so can be fitted while each is loaded."""
    members: list[Bound] = []
    written: set[str] = set()
    for call, context in stops:
        if members and call.step.overrides("fit"):
            break
        try:
            member = call.prepared(schema, context)
        except FeatureError:
            if not members:
                raise
            break  # The steps before it may have an error of their own.
        reads_empty = any(name in empty for name in member.step.input_columns(member.columns))
        if members and (reads_empty or not _can_join(member, written)):
            break
        members.append(member)
        if reads_empty or members[0].summary is None or not _can_be_followed(member):
            break
        outputs = planned_outputs(member)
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
            written.update(output.name for output in planned_outputs(member))
    return list(members)


def planned_outputs(member: Bound) -> list[Output]:
    return [] if member.idle else kinds.planned_outputs(member.step, member.schema, member.columns)


def summaries_of(members: Sequence[Bound]) -> list[Summary[Any]]:
    return [member.summary for member in members if member.summary is not None]


def forecast(stops: Stops, schema: Schema) -> Iterator[list[Bound] | None]:
    """The passes, as far as a schema tells. None stands for one step whose columns only the fit will find."""
    while stops:
        try:
            members = next_pass(stops, schema)
            last = members[-1]
            schema = layout(
                last.schema, planned_outputs(last), () if last.idle else last.step.dropped(last.columns, None)
            )
        except FeatureError:
            members = []
        yield members or None
        stops = stops[len(members) or 1 :]


def needs_one_scan(stops: Stops, schema: Schema) -> bool:
    """Whether the whole fit can be done as the rows stream past, once."""
    scans = 0
    for members in forecast(stops, schema):
        if members is None or members[0].fits_itself or len(independent(members)) < len(members):
            return False
        summaries = summaries_of(members)
        # A later selector may find other columns than the forecast did.
        if not all(summary.streams for summary in summaries) or (scans and members[0].idle):
            return False
        scans += bool(summaries)
    return scans <= 1


def columns_in_use(stops: Stops, schema: Schema) -> list[str]:
    """Those of `schema` that these steps may read."""
    used: set[str] = set()
    for place, (call, _) in enumerate(stops, 1):
        if call.step.reads_whole_rows and place < len(stops):  # A fit never computes the outputs of its last step.
            return list(schema)
        choices = [call.columns, *call.step.choices(Role.INPUT).values()]
        # A user's step may read any column, and a choice by position moves as columns come and go.
        if not is_ours(type(call.step)) or any(
            is_selector(each) and _BY_POSITION.search(repr(each)) for each in choices
        ):
            return list(schema)
        try:
            step, columns = call.resolve(schema)
        except FeatureError:
            return list(schema)
        used.update(step.input_columns(columns), call.step.named(*Role))
    return [name for name in schema if name in used]


def _can_join(member: Bound, written: Collection[str]) -> bool:
    summary = member.summary
    if summary is None:
        return _can_be_followed(member)
    return summary.by_column and not any(name in written for name in summary.beside)


def _can_be_followed(member: Bound) -> bool:
    """Whether its outputs for a column follow from that column and its keys alone, and are known before the fit."""
    step = member.step
    if member.idle:
        return True
    apart = step.by_column and is_ours(type(step)) and not (step.ordered or step.cross_fits or step.drops_rows)
    return apart and not step.fits_when_called(member.schema, member.columns)
