"""A quick model that says how well some columns predict rows that it did not learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.threads import parallel_map

MOST_LEVELS = 255

_TREES = 60
_LEAVES = 16
_RATE = 0.3
_ROWS_TO_A_CELL = 20
_MOST_CELLS = 128


class Binned(NamedTuple):
    """A column as the model reads it. Cell 0 is for missing values."""

    cells: NDArray[np.uint8]
    unordered: bool

    @classmethod
    def of_numbers(cls, values: Floats) -> "Binned":
        known = np.sort(values[~np.isnan(values)])
        count = min(max(len(known) // _ROWS_TO_A_CELL, 8), _MOST_CELLS)
        cuts = np.unique(known)
        if len(cuts) > count:
            cuts = np.unique(known[np.arange(count) * len(known) // count])
        return cls(np.where(np.isnan(values), 0, np.searchsorted(cuts, values, "right")).astype(np.uint8), False)

    @classmethod
    def of_levels(cls, codes: Integers) -> "Binned":
        """Levels that are too rare to learn from share cell 0."""
        counts = np.bincount(codes)
        common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        cells = np.zeros(len(counts), np.uint8)
        cells[common] = np.where(counts[common] >= _ROWS_TO_A_CELL, np.arange(1, len(common) + 1), 0)
        return cls(cells[codes], True)


class Trial(NamedTuple):
    """Each row's score and loss come from the model of the other folds."""

    scores: Floats
    losses: Floats
    gains: Floats
    """For each column, in training."""


class QuickModel(NamedTuple):
    y: Floats
    binary: bool
    folds: Integers
    weights: Floats
    """On the scale of the rows that were seen, as the ridge of a leaf is."""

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
