"""Going through a pipeline's calls before any is fitted, so that the first selector knows every label."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from polars_fe.columns.names import Schema, as_list, is_selector
from polars_fe.engine.labels import LabelGraph, Link
from polars_fe.errors import FeatureError
from polars_fe.step.call import Call
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.kinds import planned_outputs
from polars_fe.step.protocol import Context
from polars_fe.step.roles import Role


def rehearse(calls: Sequence[Call], declared: DeclaredColumns, schema: Schema) -> list[tuple[Call, Context]]:
    """Each call with its `labels` and those `carried`. The leaks that show already are refused."""
    named = {*declared.names, *(name for call in calls for name in [*call.step.label_columns, *call.step.made_labels])}
    known, links = dict(schema), []
    for call in calls:
        links.append(_link(call, known, named))
        for output in links[-1].outputs:
            known.setdefault(output.name, pl.Float64() if output.dtype == pl.Null else output.dtype)
    graph = LabelGraph(links, as_list(declared.target), as_list(declared.weight))
    graph.check()

    labels, contexts = graph.labels_before(), []
    carried = set(named)
    for place in reversed(range(len(calls))):
        context = Context(labels=labels[place] | named, carried=carried, in_pipeline=True)
        if links[place].by_selector:  # A selector that makes the target must see its sources.
            context = replace(context, labels=(labels[place] - graph.target_sources(place)) | named)
        contexts.append(context)
        carried = carried | graph.target_sources(place)
    return list(zip(calls, reversed(contexts), strict=True))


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
