"""Which columns hold weights of evidence, after some steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polars_fe.step.protocol import Fitted
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.derive.leaves import DeriveLeaves

_PAIRED = (
    "pairs a column that was already binned by the target, so its folds would see their own labels; "
    "put `bin_pair` before that binner"
)
_GROWN = (
    "comes from trees that were grown on these labels, so the card would be too confident; "
    "grow them on other rows, as in `leaves.fit(other_rows).frozen() + card`"
)


class Source(NamedTuple):
    step: BinningStep | BinPair
    bins: Bins
    place: int
    """That of the step in its pipeline."""
    columns: Sequence[str]
    """Those that the step binned."""
    cut_by: "Source | None" = None
    """An earlier binner that cut that column by the same target. Its cuts are what must be fitted again by folds."""
    reads_labels: str | None = None
    """If its input was cut by the labels in a way that folds cannot repeat: the problem and its remedy."""


def woe_sources(steps: Sequence[Fitted[Any]]) -> dict[str, Source]:
    """The WOE columns that no later step has overwritten or dropped."""
    return {name: source for name, source in binned_columns(steps).items() if source.step.writes_woe}


def binned_columns(steps: Sequence[Fitted[Any]]) -> dict[str, Source]:
    binned: dict[str, Source] = {}
    grown: set[str] = set()
    for place, fitted in enumerate(steps):
        if fitted.idle:
            continue
        step, made = fitted.step, {}
        if isinstance(step, BinningStep):
            for name, bins in fitted.state.items():
                made[step.output_name(name)] = Source(
                    step, bins, place, [name], _cut_by(binned.get(name), step), _GROWN if name in grown else None
                )
        elif isinstance(step, BinPair):
            earlier = [binned[name] for name in fitted.columns if name in binned]
            is_cut = any(each.step.writes_woe or _cut_by(each, step) for each in earlier)
            reads_labels = _PAIRED if is_cut else _GROWN if grown.intersection(fitted.columns) else None
            made = {
                name: Source(step, bins, place, fitted.columns, None, reads_labels)
                for name, bins in fitted.state.items()
            }
        touched = {name for output in fitted.outputs for name in (output.name, output.replaces) if name is not None}
        for name in touched.union(step.dropped(fitted.columns, fitted.state)) & binned.keys():
            del binned[name]
        binned |= made
        if isinstance(step, DeriveLeaves):
            grown |= {each.name for each in fitted.outputs}
        elif grown:
            grown |= {each.name for each in fitted.outputs if grown & fitted.sources([each])}
    return binned


def _cut_by(earlier: Source | None, step: BinningStep | BinPair) -> Source | None:
    if earlier is None or earlier.cut_by is not None:
        return earlier and earlier.cut_by
    alike = (earlier.step.target, earlier.step.event) == (step.target, step.event)
    supervised = isinstance(earlier.step, BinPair) or earlier.step.supervised
    return earlier if alike and supervised and earlier.bins.kind == "binary" else None
