"""How `derive_search` tries formulas: one by one in a quick boosted model, keeping those that help on held-out rows."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.derive.search_candidates import Binned, Feature, shortlist

_TREES = 60
_LEAVES = 16
_RATE = 0.3


_MOST_NUMBERS = 24
_MOST_KEYS = 8
_SHORTLISTED = 30
_TRIED_IN_A_ROUND = 6
_FEW_TREES = 4
_RANKING_TREES = 20
_EACH_Z = 1.0
_ALL_Z = 2.0
"""How many standard errors the fall in loss must be: for each formula, and for all together."""


class Trial(NamedTuple):
    """The result of cross-validating the quick model. Each row's score and loss come from the other folds."""

    scores: Floats
    losses: Floats
    gains: Floats
    """How much each column lowered the loss in training."""


class QuickModel(NamedTuple):
    y: Floats
    binary: bool
    folds: Integers
    weights: Floats
    """Scaled to the number of rows really seen, since the ridge penalty of a leaf is on that scale."""

    def at(self, rows: Integers) -> "QuickModel":
        return self._replace(y=self.y[rows], folds=self.folds[rows], weights=self.weights[rows])

    def tried(self, columns: Sequence[Binned], *, trees: int = _TREES) -> Trial:
        from polars_fe.kernels.boosting import boost

        cells = np.ascontiguousarray(np.stack([each.cells for each in columns], axis=1))
        firsts = np.append(0, np.cumsum(cells.max(axis=0).astype(np.int64) + 1))
        data = cells, firsts, np.array([each.unordered for each in columns]), self.y, self.weights, self.binary
        held = [self.folds == fold for fold in np.unique(self.folds)]

        def without(rows: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
            return boost(*data, np.flatnonzero(~rows), np.flatnonzero(rows), trees, _LEAVES, _RATE)

        trial = Trial(np.empty(len(self.y)), np.empty(len(self.y)), np.zeros(len(columns)))
        for rows, (scores, losses, gains) in zip(held, parallel_map(without, held), strict=True):
            trial.scores[rows], trial.losses[rows] = scores, losses
            trial.gains[:] += gains
        return trial

    def slopes(self, scores: Floats) -> Floats:
        """Each row's residual, and the curvature of its loss, both times its weight."""
        guesses = 1 / (1 + np.exp(-scores)) if self.binary else scores
        curvatures = guesses * (1 - guesses) if self.binary else np.ones(len(scores))
        return np.column_stack([self.y - guesses, curvatures]) * self.weights[:, None]


class LossTest(NamedTuple):
    """Tests whether a fall in the rows' losses is more than chance."""

    entities: Integers
    """A number for each id, or else for each row."""
    weights: Floats
    unseen: Flags
    """The rows that proposals never look at."""

    def z(self, fall: Floats, rows: Flags | slice = slice(None)) -> float:
        """The total fall over its standard error. An entity is one observation, whatever its rows and their weights."""
        fall, weights = fall[rows], self.weights[rows]
        if not len(fall):
            return 0.0
        deviations = np.bincount(self.entities[rows], fall - weights * (fall.sum() / weights.sum()))
        error = np.sqrt(np.sum(deviations**2))
        return float(fall.sum() / error) if error and np.ptp(self.entities[rows]) else 0.0


def search(
    columns: Sequence[Feature],
    keys: Sequence[str],
    model: QuickModel,
    test: LossTest,
    barred: Collection[str],
    n: int,
    report: Callable[[float], None],
) -> list[tuple[Feature, float]]:
    """Up to `n` formulas, each with the share of the loss that it removed. None of them is `barred`."""
    unseen = test.unseen
    features, binned = list(columns), [each.binned() for each in columns]
    first = best = model.tried(binned)
    kept: list[tuple[Feature, float]] = []
    tried = set(barred)
    while len(kept) < n:
        before = len(kept)
        for feature in _proposals(features, binned, keys, model, best, np.flatnonzero(~unseen), tried):
            tried.add(str(feature.term))
            trial = model.tried([*binned, own := feature.binned()])
            fall = best.losses - trial.losses
            if len(kept) < n and test.z(fall) > _EACH_Z and fall[unseen].sum() > 0:
                kept.append((feature, float(fall.sum() / first.losses.sum())))
                features, binned, best = [*features, feature], [*binned, own], trial
                report(len(kept) / n)
        if len(kept) == before:
            break
    fall = first.losses - best.losses
    return kept if test.z(fall) > _ALL_Z and test.z(fall, unseen) > _EACH_Z else []


def _proposals(
    features: Sequence[Feature],
    binned: Sequence[Binned],
    keys: Sequence[str],
    model: QuickModel,
    best: Trial,
    rows: Integers,
    tried: set[str],
) -> list[Feature]:
    """The formulas to try next, best first.

    They are screened against two sets of residuals. A full model's show what it cannot learn, and those of a model of
    few trees show what it learns slowly.
    """
    by_gain = [features[place] for place in np.argsort(-best.gains, kind="stable")]
    numbers = [each for each in by_gain if each.numbers is not None][:_MOST_NUMBERS]
    own_keys = [each for each in by_gain if each.term in keys][:_MOST_KEYS]
    searcher, known = model.at(rows), [each.at(rows) for each in binned]
    listed: dict[str, Feature] = {}
    for scores in (best.scores[rows], searcher.tried(known, trees=_FEW_TREES).scores):
        for feature in shortlist(numbers, own_keys, rows, searcher.slopes(scores), _SHORTLISTED // 2 + len(tried)):
            if str(feature.term) not in tried:
                listed.setdefault(str(feature.term), feature)
    if not listed:
        return []
    new = [feature.binned().at(rows) for feature in listed.values()]
    gains = searcher.tried([*known, *new], trees=_RANKING_TREES).gains[len(known) :]
    ranked = list(listed.values())
    return [ranked[place] for place in np.argsort(-gains, kind="stable")[:_TRIED_IN_A_ROUND] if gains[place] > 0]
