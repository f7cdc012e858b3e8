"""Which columns hold weights of evidence, after some steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polars_fe.protocol.bases.final import carried_by
from polars_fe.protocol.step import Fitted, Step
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.pairs import BinPair


class Source(NamedTuple):
    """Where a WOE column comes from."""

    step: BinningStep | BinPair
    place: int
    """The step's place in its pipeline."""
    columns: Sequence[str]
    """The one or two columns that the step binned."""
    state: BinsByColumn
    key: str
    """The name of the bins in the step's `state`."""

    @property
    def bins(self) -> Bins:
        return self.state[self.key]


def writes_woe(step: Step[Any]) -> bool:
    """Or the means of a continuous target, which stand in for the WOE on a card for an amount."""
    if isinstance(step, BinningStep):
        return step.writes_woe or step.writes_means
    return isinstance(step, BinPair) and step.writes_woe


def is_joint(step: Step[Any]) -> bool:
    """Whether it is a binner whose bins of one column depend on its other columns."""
    return isinstance(step, BinningStep) and not step.traits.by_column


def woe_sources(steps: Sequence[Fitted[Any]]) -> dict[str, Source]:
    """The WOE columns that no later step has overwritten or dropped."""
    sources: dict[str, Source] = {}
    for place, fitted in enumerate(steps):
        if carried_by(fitted) is not None:
            sources.clear()
        touched = {name for output in fitted.outputs for name in (output.name, output.replaces) if name is not None}
        for name in touched.union(fitted.removed(sources)) & sources.keys():
            del sources[name]
        step = fitted.step
        for key in fitted.state if writes_woe(step) and not fitted.idle else ():
            if isinstance(step, BinningStep):
                sources[step.output_name(key)] = Source(step, place, [key], fitted.state, key)
            elif isinstance(step, BinPair):
                sources[key] = Source(step, place, fitted.columns, fitted.state, key)
    return sources
