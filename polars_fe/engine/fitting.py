"""The loop that fits a pipeline's steps, each on the output of those before it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from polars_fe.columns.checks import empty_columns
from polars_fe.columns.names import absence_errors
from polars_fe.engine.chain import Chain
from polars_fe.engine.rehearsal import rehearse
from polars_fe.engine.watching import with_baselines
from polars_fe.errors import error_context, raise_all
from polars_fe.runtime.frames import Frame
from polars_fe.step.call import Call
from polars_fe.step.cluster import Cluster
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.protocol import Fitted


def fit_chain(
    calls: Sequence[Call],
    declared: DeclaredColumns,
    source: Frame,
    *,
    report: Callable[[int, float], None] = lambda place, share: None,
    cluster_after: Callable[[Sequence[Fitted[Any]]], Cluster | None] = lambda steps: None,
) -> tuple[Chain, Frame]:
    """The fitted chain, and the input of its last step. `report` is told which share of which step is done."""
    schema = source.collect_schema()
    contexts = rehearse(calls, declared, schema)
    frame, empty = source, empty_columns(source, list(schema))
    steps: list[Fitted[Any]] = []
    received: dict[int, Frame] = {}
    for place, (call, context) in enumerate(zip(calls, contexts, strict=True)):
        report(place, 0)
        if steps:
            frame = steps[-1].transform_training(frame)  # type: ignore[type-var]
            empty = _still_empty(frame, steps[-1], empty)
        context = replace(
            context,
            earlier=tuple(steps),
            received=received,
            empty=empty,
            report=partial(report, place),
            cluster=cluster_after(tuple(steps)),
        )
        steps.append(call.fit(frame, context))
        if steps[-1].step.refitted_later and any(later.step.refits_earlier for later in calls[place + 1 :]):
            received[place] = frame
    chain = Chain(steps=tuple(steps), columns=list(schema), declared=declared)
    with error_context("fit"):
        made = {output.name: output.dtype for fitted in steps for output in fitted.outputs}
        raise_all(absence_errors(declared.names, {**schema, **made}))
    chain.label_graph().check()
    return with_baselines(chain, source), frame


def _still_empty(frame: Frame, fitted: Fitted[Any], empty: Collection[str]) -> set[str]:
    """The empty columns after a step, given those before it."""
    if not empty:
        return set()
    written = {output.name for output in fitted.outputs}
    suspects = [output.name for output in fitted.outputs if not fitted.sources([output]).isdisjoint(empty)]
    return (set(empty) - written).intersection(frame.collect_schema()) | empty_columns(frame, suspects)
