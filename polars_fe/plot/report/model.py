"""The parts of a fitted pipeline that the report speaks of."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from polars_fe.engine.chain import Chain
from polars_fe.monitoring.disclosure import min_count_of, renaming, without_rare_labels
from polars_fe.monitoring.monitor import names_of_bins
from polars_fe.plot.steps import information_value
from polars_fe.protocol.step import Fitted
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import Scorecard, check_binners
from polars_fe.steps.binning.bins import Bins, BinsByColumn


class Binned(NamedTuple):
    step: int
    column: str
    name: str
    """The column, with its step if it was binned before."""
    bins: Bins
    iv: float | None
    on_card: bool
    used: bool
    """Whether anything made from it reaches the pipeline's result."""


class Scoring(NamedTuple):
    step: int
    options: Scorecard
    state: Card


class Model(NamedTuple):
    chain: Chain
    card: Scoring | None
    """The last scorecard that the result uses."""
    binned: list[Binned]
    """Those on the card first, then those used, each by information value."""
    min_count: int
    """The page shows no level or figure of fewer rows."""
    renamed: Callable[[str], str]
    """Takes rare levels out of the names of columns."""

    @classmethod
    def of(cls, chain: Chain) -> "Model":
        chain = without_rare_labels(chain)
        steps, stages, names = chain.steps, chain.whole.stages, names_of_bins(chain)
        cards = [
            Scoring(place, each.step, each.state)
            for place, each in enumerate(steps)
            if isinstance(each.step, Scorecard) and stages[place].live
        ]
        card, on_card = cards[-1] if cards else None, set()
        if card:
            check_binners(chain, card.step)
            sources = woe_sources(steps[: card.step])
            on_card = {id(sources[name].bins) for name in card.state.characteristics}
        found = [
            (place, column, bins)
            for place, each in enumerate(steps)
            if isinstance(each.state, BinsByColumn)
            for column, bins in each.state.items()
        ]
        binned = [
            Binned(
                place,
                column,
                names[place, column],
                bins,
                information_value(bins),
                id(bins) in on_card,
                bool(stages[place].live) and column in steps[place].state.made_from(stages[place].fitted.columns),
            )
            for place, column, bins in found
        ]
        binned.sort(key=lambda each: (not each.on_card, not each.used, -(each.iv or 0)))
        return cls(chain, card, binned, min_count_of(chain), renaming(chain))

    @property
    def steps(self) -> Sequence[Fitted[Any]]:
        return self.chain.steps

    @property
    def training(self) -> Bins | None:
        """Bins that count the training rows, unless those are too few to speak of."""
        bins = self.card.state.bands if self.card else self.binned[0].bins if self.binned else None
        return (
            None if bins is None or (bins.counts if bins.rows is None else bins.rows).sum() < self.min_count else bins
        )
