"""Going through a pipeline's calls before any is fitted, so that the first selector knows every label."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_fe.columns.names import Schema, is_selector
from polars_fe.engine.labels import CutOff, Link, graph_of, tells_of_labels
from polars_fe.engine.passes import PlannedCalls
from polars_fe.errors import FeatureError
from polars_fe.protocol.call import Call
from polars_fe.protocol.roles import DeclaredColumns, Role, choices
from polars_fe.protocol.step import Context, changed, planned_outputs, sources_of
from polars_fe.protocol.traits import Delay


class DryRun(NamedTuple):
    calls: PlannedCalls
    """Each call with its `labels` and those `carried`."""
    declared: DeclaredColumns
    cut_off: CutOff[Link]


def dry_run_of(
    own: Sequence[Call],
    declared: DeclaredColumns,
    schema: Schema,
    cut_off: CutOff[Call | Link],
    frozen: Sequence[Link] = (),
) -> DryRun:
    """Find the labels that each of the calls in `own` must skip, and refuse any leak that the schema already shows.

    `cut_off` are the steps that a slice has left out, and `frozen` those that run before the calls.
    """
    start, stop = len(cut_off.before), len(cut_off.before) + len(own)
    named, cut, linked = _linked(own, declared, schema, cut_off)
    graph, links = graph_of(cut, linked, declared), [*cut.before, *linked, *cut.after]
    graph.check(stop)

    labels, contexts = graph.labels_before(), []
    carried = set(named)
    for place in reversed(range(len(links))):
        context = Context(labels=labels[place] | named, carried=carried, in_pipeline=True)
        if links[place].by_selector:  # A selector that makes the target must see its sources.
            context = replace(context, labels=(labels[place] - graph.target_sources(place)) | named)
        contexts.append(context)
        carried = carried | graph.target_sources(place)
    calls, delays = [], _delays([*frozen, *links])[len(frozen) + start :]
    for call, context, known in zip(own, contexts[::-1][start:stop], delays, strict=False):
        # A step that can go by time does so, if its target has one.
        for delay in known.get(call.step.roles.target or "", [])[:1]:
            call = call if call.step.roles.named(Role.TIME) else call.under(DeclaredColumns(time=delay.time))
        calls.append((call, replace(context, delays=known)))
    return DryRun(calls, declared, cut)


def _delays(links: Sequence[Link]) -> list[dict[str, list[Delay]]]:
    """As each step begins, the columns that are known only after their row's time."""
    found: list[dict[str, list[Delay]]] = [{}]
    for step, columns, outputs, *_ in links:
        before, after = found[-1], dict(found[-1])
        for output in outputs if before else ():
            if delays := [delay for name in sources_of(step, output, columns) for delay in before.get(name, [])]:
                after[output.name] = list(dict.fromkeys(delays))
        if step.traits.delay is not None:
            after |= {name: [step.traits.delay] for name in step.traits.made_labels}
        found.append(after)
    return found


def needs_cut_off(own: Sequence[Call], declared: DeclaredColumns, cut_off: CutOff[Call | Link]) -> bool:
    """Whether an unfitted slice needs the steps that it has left out, to know which columns are labels.

    The new columns of a selector are not known yet, so any of them may be the target.
    """
    named, cut, links = _linked(own, declared, {}, cut_off)
    for link in [*cut.before, *cut.after] if named - set(declared.identifiers) else ():
        if link.by_selector and (getattr(link.step, "name", None) or getattr(link.step, "suffix", None)):
            return True
    return tells_of_labels(cut, links, declared)


def _linked(
    own: Sequence[Call], declared: DeclaredColumns, schema: Schema, cut_off: CutOff[Call | Link]
) -> tuple[set[str], CutOff[Link], list[Link]]:
    """The columns that have a role, and the links of the steps that were cut off and of the others."""
    calls, start, stop = [*cut_off.before, *own, *cut_off.after], len(cut_off.before), len(cut_off.before) + len(own)
    named, known, links = set(declared.names), dict(schema), []
    for call in calls:
        named.update(call.step.roles.labels, call.step.traits.made_labels)
    for call in calls:
        links.append(call if isinstance(call, Link) else _link(call, known, named))
        for output in links[-1].outputs:
            known.setdefault(output.name, pl.Float64() if output.dtype == pl.Null else output.dtype)
    return named, CutOff(links[:start], links[stop:]), links[start:stop]


def _link(call: Call, schema: Schema, labels: set[str]) -> Link:
    """What a step will read and write, as far as that is known. Its errors are left for its fit to raise."""
    by_selector = is_selector(call.columns)
    with suppress(FeatureError):
        step, columns = call.resolve(schema, labels)
        if columns or (call.columns is None and step.roles.inputs([])):
            # An earlier step may make a column whose name depends on the data.
            own = {name: schema.get(name, pl.Float64()) for name in step.roles.inputs(columns)}
            # What a selector finds for `using` may be too much, as it may for `columns`.
            found = [option for option, choice in choices(call.step, Role.INPUT).items() if is_selector(choice)]
            step = changed(step, **{option: [] for option in found})
            passed = columns if step.traits.selects else ()
            return Link(step, columns, planned_outputs(step, own, columns), passed, by_selector)
    return Link(call.step, [], [], [], by_selector)
