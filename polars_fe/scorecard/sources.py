"""Which columns hold weights of evidence, after some steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polars_fe.protocol.bases.final import carried_by
from polars_fe.protocol.step import Fitted, Step
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.pairs import BinPair


class Source(NamedTuple):
    step: BinningStep | BinPair
    bins: Bins
    place: int
    """That of the step in its pipeline."""
    columns: Sequence[str]
    """Those that the step binned."""


def writes_woe(step: Step[Any]) -> bool:
    return isinstance(step, BinningStep | BinPair) and step.writes_woe


def woe_sources(steps: Sequence[Fitted[Any]]) -> dict[str, Source]:
    """The WOE columns that no later step has overwritten or dropped."""
    sources: dict[str, Source] = {}
    for place, fitted in enumerate(steps):
        if fitted.idle:
            continue
        step = fitted.step
        if carried_by(fitted) is not None:
            sources.clear()
        touched = {name for output in fitted.outputs for name in (output.name, output.replaces) if name is not None}
        for name in touched.union(step.dropped(sources, fitted.columns, fitted.state)) & sources.keys():
            del sources[name]
        if isinstance(step, BinningStep) and step.writes_woe:
            for name, bins in fitted.state.items():
                sources[step.output_name(name)] = Source(step, bins, place, [name])
        elif isinstance(step, BinPair) and step.writes_woe:
            for name, bins in fitted.state.items():
                sources[name] = Source(step, bins, place, fitted.columns)
    return sources
