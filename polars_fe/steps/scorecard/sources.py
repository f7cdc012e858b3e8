"""Which columns hold weights of evidence, after some steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polars_fe.core.fitted import Fitted
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.clean.columns import Keep
from polars_fe.steps.select.base import Selector


class Source(NamedTuple):
    step: BinningStep
    bins: Bins


def woe_sources(steps: Sequence[Fitted[Any]]) -> dict[str, Source]:
    """The WOE columns that no later step has overwritten or dropped."""
    sources: dict[str, Source] = {}
    for fitted in (each for each in steps if not each.idle):
        step = fitted.step
        # The outputs of a selector, or of `keep`, are the columns that it lets through.
        written = [] if isinstance(step, Selector | Keep) else fitted.outputs
        touched = {name for output in written for name in (output.name, output.replaces) if name is not None}
        for name in touched.union(step.dropped(fitted.columns, fitted.state)) & sources.keys():
            del sources[name]
        if isinstance(step, BinningStep) and getattr(step, "output", "woe") == "woe":
            sources |= {step.output_name(name): Source(step, bins) for name, bins in fitted.state.items()}
    return sources
