"""What the report speaks of: the parts of a fitted pipeline, or a score alone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from polars_fe.columns.target import Event
from polars_fe.engine.chain import Chain
from polars_fe.evaluation.ranking import Higher
from polars_fe.monitoring.disclosure import min_count_of, renaming, without_rare_labels
from polars_fe.monitoring.monitor import names_of_bins
from polars_fe.plot.report.limits import Limits
from polars_fe.plot.steps import information_value
from polars_fe.protocol.step import Fitted
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import Scorecard, check_binners
from polars_fe.segments.state import with_inner
from polars_fe.steps.binning.bins import Bins, BinsByColumn


class Binned(NamedTuple):
    """A column that a step has binned."""

    step: int
    column: str
    name: str
    """The column, with its step if it was binned before."""
    bins: Bins
    iv: float | None
    on_card: bool
    used: bool
    """Whether anything made from it reaches the pipeline's result."""


class CardStep(NamedTuple):
    step: int
    options: Scorecard
    state: Card


class Score(NamedTuple):
    """The columns of a score and of its outcomes."""

    name: str
    probability: str | None
    higher: Higher
    target: str
    event: Event | None
    weight: str | None

    @classmethod
    def of(cls, card: Scorecard) -> "Score":
        return cls("score", "probability", card.higher, card.target, card.event, card.weight)


class Model(NamedTuple):
    chain: Chain
    card: CardStep | None
    """The last scorecard that the result uses."""
    binned: list[Binned]
    """Those on the card first, then those used, each by information value."""
    min_count: int
    """The page shows no level or figure of fewer rows."""
    renamed: Callable[[str], str]
    """Takes rare levels out of the names of columns."""
    score: Score | None
    """That of a card for an event. For a score alone, `chain` holds nothing but its bands in any `first_period`."""
    limits: Limits
    first_period: str | None = None
    """The reference of a score alone."""

    @classmethod
    def of(cls, chain: Chain, limits: Limits) -> "Model":
        chain = without_rare_labels(chain)
        steps, stages, names = chain.steps, chain.whole.stages, names_of_bins(chain)
        card, score, on_card, binned = None, None, set(), []
        for place, fitted in enumerate(steps):
            if isinstance(fitted.step, Scorecard) and stages[place].live:
                card = CardStep(place, fitted.step, fitted.state)
        if card:
            check_binners(chain, card.step)
            step = card.options
            score = None if step.is_for_amount else Score.of(step)
            sources = woe_sources(steps[: card.step])
            on_card = {id(sources[name].bins) for name in card.state.characteristics}
        for place, (fitted, stage) in enumerate(zip(steps, stages, strict=True)):
            if isinstance(fitted.state, BinsByColumn):
                used = fitted.state.made_from(stage.in_use.columns) if stage.live else ()
                for column, bins in fitted.state.items():
                    name, iv = names[place, column], information_value(bins)
                    binned.append(Binned(place, column, name, bins, iv, id(bins) in on_card, column in used))
        binned.sort(key=lambda each: (not each.on_card, not each.used, -(each.iv or 0)))
        return cls(chain, card, binned, min_count_of(chain), renaming(*with_inner(chain)), score, limits)

    @property
    def reference(self) -> str:
        """The rows that PSI and a fall of the AUC are measured from."""
        return "training" if self.first_period is None else f"the first period ({self.first_period})"

    @property
    def total(self) -> str | None:
        """The name of the score, or of the prediction of an amount."""
        return self.score.name if self.score else self.card.state.total if self.card else None

    @property
    def is_score_alone(self) -> bool:
        return self.score is not None and self.card is None

    @property
    def steps(self) -> Sequence[Fitted[Any]]:
        return self.chain.steps

    @property
    def training(self) -> Bins | None:
        """Bins that count the training rows, unless those are too few to speak of."""
        bins = self.card.state.bands if self.card else self.binned[0].bins if self.binned else None
        if bins is None or (bins.counts if bins.rows is None else bins.rows).sum() < self.min_count:
            return None
        return bins
