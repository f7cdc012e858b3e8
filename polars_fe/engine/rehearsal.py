"""Going through a pipeline's calls before any is fitted, so that the first selector knows every label."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_fe.columns.names import Schema, is_selector
from polars_fe.engine.around import Around, graph_of, tells_of_labels
from polars_fe.engine.labels import Link
from polars_fe.engine.passes import Stops
from polars_fe.errors import FeatureError
from polars_fe.step.call import Call
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.kinds import planned_outputs
from polars_fe.step.protocol import Context
from polars_fe.step.roles import Delay, Role


class Rehearsal(NamedTuple):
    stops: Stops
    """Each call with its `labels` and those `carried`."""
    declared: DeclaredColumns
    around: Around[Link]


def rehearse(
    own: Sequence[Call],
    declared: DeclaredColumns,
    schema: Schema,
    around: Around[Call | Link],
    frozen: Sequence[Link] = (),
) -> Rehearsal:
    """The leaks that show already are refused."""
    start, stop = len(around.before), len(around.before) + len(own)
    named, cut, linked = _linked(own, declared, schema, around)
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
    stops, delays = [], _delays([*frozen, *links])[len(frozen) + start :]
    for call, context, known in zip(own, contexts[::-1][start:stop], delays, strict=False):
        # A step that can go by time does so, if its target has one.
        for delay in known.get(call.step.target_column or "", [])[:1]:
            call = call if call.step.named(Role.TIME) else call.under(DeclaredColumns(time=delay.time))
        stops.append((call, replace(context, delays=known)))
    return Rehearsal(stops, declared, cut)


def _delays(links: Sequence[Link]) -> list[dict[str, list[Delay]]]:
    """As each step begins, the columns that are known only after their row's time."""
    found: list[dict[str, list[Delay]]] = [{}]
    for step, columns, outputs, *_ in links:
        before, after = found[-1], dict(found[-1])
        for output in outputs if before else ():
            if delays := [delay for name in step.sources(output, columns) for delay in before.get(name, [])]:
                after[output.name] = list(dict.fromkeys(delays))
        if step.delay is not None:
            after |= {name: [step.delay] for name in step.made_labels}
        found.append(after)
    return found


def needs_around(own: Sequence[Call], declared: DeclaredColumns, around: Around[Call | Link]) -> bool:
    """`Chain.needs_around`, before the fit. A selector's new columns are not known yet, so one may be the target."""
    named, cut, links = _linked(own, declared, {}, around)
    for link in [*cut.before, *cut.after] if named - set(declared.identifiers) else ():
        if link.by_selector and (getattr(link.step, "name", None) or getattr(link.step, "suffix", None)):
            return True
    return tells_of_labels(cut, links, declared)


def _linked(
    own: Sequence[Call], declared: DeclaredColumns, schema: Schema, around: Around[Call | Link]
) -> tuple[set[str], Around[Link], list[Link]]:
    """The columns that have a role, and the links of the steps that were cut off and of the others."""
    calls, start, stop = [*around.before, *own, *around.after], len(around.before), len(around.before) + len(own)
    named = {*declared.names, *(name for call in calls for name in [*call.step.label_columns, *call.step.made_labels])}
    known, links = dict(schema), []
    for call in calls:
        links.append(call if isinstance(call, Link) else _link(call, known, named))
        for output in links[-1].outputs:
            known.setdefault(output.name, pl.Float64() if output.dtype == pl.Null else output.dtype)
    return named, Around(links[:start], links[stop:]), links[start:stop]


def _link(call: Call, schema: Schema, labels: set[str]) -> Link:
    """What a step will read and write, as far as that is known. Its errors are left for its fit to raise."""
    by_selector = is_selector(call.columns)
    with suppress(FeatureError):
        step, columns = call.resolve(schema, labels)
        if columns or (call.columns is None and step.input_columns([])):
            # An earlier step may make a column whose name depends on the data.
            own = {name: schema.get(name, pl.Float64()) for name in step.input_columns(columns)}
            # What a selector finds for `using` may be too much, as it may for `columns`.
            found = [option for option, choice in call.step.choices(Role.INPUT).items() if is_selector(choice)]
            step = step.changed(**{option: [] for option in found})
            return Link(step, columns, planned_outputs(step, own, columns), step.passed(columns, None), by_selector)
    return Link(call.step, [], [], [], by_selector)
