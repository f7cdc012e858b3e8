"""What a fit will read, for people."""

import textwrap
from collections.abc import Iterable

import polars as pl

from polars_fe.engine.passes import Stops, columns_in_use, forecast, needs_one_scan, planned_outputs, summaries_of
from polars_fe.runtime.frames import Frame
from polars_fe.runtime.memory import budget
from polars_fe.runtime.store import is_plain
from polars_fe.step.call import Bound


def explain(stops: Stops, frame: Frame) -> str:
    schema = frame.collect_schema()
    lines = [f"source: {_source(stops, frame)}"]
    origins = {name: {name} for name in schema}
    place = count = 0
    for members in forecast(stops, schema):
        verbs = [call.step.verb for call, _ in stops[place : place + (len(members) if members else 1)]]
        steps = ", ".join(verbs)
        place += len(verbs)
        read: set[str] = set()
        for member in members or ():
            read.update(name for each in _reads(member) for name in origins.get(each, ()))
            made = {each.name: member.step.sources(each, member.columns) for each in planned_outputs(member)}
            origins |= {name: {root for each in own for root in origins.get(each, ())} for name, own in made.items()}
        if members and not (members[0].fits_itself or summaries_of(members)):
            lines.append(f"no pass: {steps}")
            continue
        count += 1
        columns = _listed(name for name in schema if name in read) if members else "columns that the fit will choose"
        lines += [f"pass {count}: {steps}", f"  reads {columns}"]
    return "\n".join(part for line in lines for part in textwrap.wrap(line, 100, subsequent_indent="    "))


def _source(stops: Stops, frame: Frame) -> str:
    if isinstance(frame, pl.DataFrame):
        return "in memory"
    if is_plain(frame):
        return "read in place, a few columns at a time"
    if needs_one_scan(stops, frame.collect_schema()):
        return "run once, and streamed"
    kept = _listed(columns_in_use(stops, frame.collect_schema()))
    return f"run once; kept in memory or, over {budget() / 2**21:,g} MB, in a temporary file: {kept}"


def _reads(member: Bound) -> list[str]:
    if member.fits_itself:
        return [*member.step.input_columns(member.columns), *member.step.fit_only_columns]
    return [*member.summary.columns, *member.summary.beside] if member.summary else []


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
