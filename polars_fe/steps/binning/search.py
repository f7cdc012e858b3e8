"""Finding the best partition of a tally: over every edge of a short one, and coarse to fine in a long one."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from polars_fe.kernels import partition
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.running import Running
from polars_fe.runtime.memory import large_array
from polars_fe.steps.binning.limits import Limits
from polars_fe.steps.binning.tables import CountTable
from polars_fe.steps.binning.tally import Tally

EXACT_VALUES = 256

_CELLS = 48
_ROUGH_CELLS = 20
_LEAST_IV, _BEYOND_CHANCE = 0.02, 25
_ZOOM = 3
_OFFSETS = np.array([-1, -2 / 3, -1 / 3, 1 / 3, 2 / 3, 1])
_SHAPES = {
    None: (partition.FREE, 1),
    "ascending": (partition.RISING, 1),
    "descending": (partition.RISING, -1),
    "peak": (partition.PEAK, 1),
    "valley": (partition.PEAK, -1),
}


class Solution(NamedTuple):
    starts: Integers
    gain: float
    trend: str | None


class Search:
    """The search in one tally. An edge is the number of a row, at which a bin may start."""

    def __init__(self, tally: Tally, limits: Limits, *, by_entropy: bool = False) -> None:
        self.whole, self.limits, self.rows = tally.whole, limits, tally.table.height
        self.objective = partition.ENTROPY if by_entropy else partition.INFORMATION_VALUE
        centre, self.variance = None, -1.0
        if tally.kind == "continuous":
            self.objective = partition.SQUARED_ERROR
            centre, self.variance = float(tally.whole[1] / tally.whole[0]), tally.variance
        self.running = Running(
            tally.totals if isinstance(tally.table, CountTable) else tally.table, centre, large_array
        )
        self.size = float(self.running.totals_at(np.array([self.rows]))[0, -1])
        self.room = int(min(self.rows, self.size / limits.min_size + 1e-6)) if limits.min_size else self.rows

    def best(self, trends: Sequence[str | None]) -> Integers:
        """The rows at which a new bin starts, under the best of `trends`; on a tie, the first."""
        if self.rows <= EXACT_VALUES:
            tries = self._solve(np.arange(self.rows + 1), trends)
        else:
            tries = self._solve(self._coarse_edges(), trends)
            promising = max(0.0, *(found.gain for found in tries)) / 2
            tries = [self._refine(found) if found.gain >= promising else found for found in tries]
        top = max(found.gain for found in tries)
        return next(found.starts for found in tries if found.gain >= top - TOLERANCE * abs(top))

    def rough_gains(self, trends: Sequence[str | None]) -> list[float]:
        """The gain of each trend, on a few cells of equal size."""
        grid = self.running.edges_at(self.size * np.arange(1, _ROUGH_CELLS) / _ROUGH_CELLS)
        edges = np.arange(self.rows + 1) if self.rows <= _ROUGH_CELLS else self._edges(grid)
        return [found.gain for found in self._solve(edges, trends)]

    def _solve(self, edges: Integers, trends: Sequence[str | None]) -> list[Solution]:
        """The best partition for each trend, if bins may start only at these edges."""
        totals, limits, min_size = self.running.totals_at(edges), self.limits, float(self.limits.min_size)
        gains, rates = partition.score_bins(totals, self.whole, self.objective, min_size, limits.min_events)
        apart = partition.Apart(limits.min_chi_square, totals, len(self.whole), self.variance)
        step, rounding = self._resolution(gains, rates)
        max_bins = limits.max_bins if limits.max_bins < min(self.room, len(edges) - 1) else 0
        tries = []
        for trend in trends:
            shape, sign = _SHAPES[trend]
            solve = partial(partition.best_partition, gains, sign * rates, shape, max_bins, step, rounding)
            # The search is quicker without the limit on χ², and its result often meets that anyway.
            chosen, gain = solve(None)
            if apart.least and not partition.are_apart(apart, np.concatenate([[0], chosen, [len(edges) - 1]])):
                chosen, gain = solve(apart)
            tries.append(Solution(edges[chosen], gain, trend))
        return tries

    def _resolution(self, gains: Floats, rates: Floats) -> tuple[float, float]:
        """The differences in rate and in gain that are only rounding."""
        if self.running.centre is None:
            return TOLERANCE, TOLERANCE
        step = TOLERANCE * float(np.abs(rates).max() + abs(self.running.centre) / 100)
        return step, TOLERANCE * max(float(gains.max()), 0.0) + step * step

    def _coarse_edges(self) -> Integers:
        """Cells of equal size, the sharpest bend in each, the smallest allowed outer bins, and isotonic steps."""
        cells = max(_CELLS, min(2 * min(self.limits.max_bins, self.room), EXACT_VALUES // 2 - 4))
        sizes = self.size * np.arange(1, cells) / cells
        grid = self._edges(self.running.edges_at(sizes))
        first, last = tight = self._near(np.array([0, self.rows]))
        steps = [_thinned(self.running.corners(first, last, sign), _CELLS) for sign in (1, -1)]
        edges = self._edges(grid, self.running.bends(grid), tight, self._near(tight), *steps)
        return self._edges(_thinned(edges[1:-1], EXACT_VALUES - 1))

    def _refine(self, found: Solution) -> Solution:
        """Solve again on ever closer edges around the cuts. The cuts stay among them, so the gain never falls."""
        reach = 1.5 * self.size / _CELLS
        while True:
            kept = np.array([0, *found.starts.tolist(), self.rows])
            extra = np.concatenate([self._near(kept, reach * _OFFSETS), self.running.bends(kept), found.starts - 1])
            extra = _thinned(extra, EXACT_VALUES + 1 - len(kept))
            (found,) = self._solve(self._edges(kept, extra), [found.trend])
            if reach <= _ZOOM * self.size / self.rows:
                return found
            reach /= _ZOOM

    def _near(self, edges: Integers, offsets: Floats = _OFFSETS[:0]) -> Integers:
        """The edges at these `offsets` in size from the inner ones, and those of the smallest bins beside each."""
        sizes, least = self.running.totals_at(edges)[:, -1], self.limits.min_size
        reached = np.concatenate([(sizes[1:-1, None] + offsets).ravel(), sizes[edges < self.rows] + least])
        return self.running.edges_at(reached, sizes[edges > 0] - least)

    def _edges(self, *parts: Integers) -> Integers:
        return np.array(sorted({0, self.rows, *np.concatenate(parts).tolist()}))


def much_better_shape(tally: Tally, limits: Limits) -> str | None:
    """A peak or valley that gains half as much again as the monotone trend, and more than chance could give it."""
    is_binary, search = tally.kind == "binary", Search(tally, limits)
    *monotone, peak, valley = search.rough_gains(["ascending", "descending", "peak", "valley"])
    more = max(peak, valley) - max(monotone)
    # Times this, a gain is about a χ².
    evidence = tally.whole.prod() / tally.size if is_binary else search.size / (tally.variance or np.inf)
    is_much = more > max(max(monotone) / 2, _LEAST_IV if is_binary else 0)
    if is_much and more * evidence / tally.inflation > _BEYOND_CHANCE:
        return "peak" if peak > valley else "valley"
    return None


def _thinned(edges: Integers, most: int) -> Integers:
    return edges if len(edges) <= most else edges[np.linspace(0, len(edges) - 1, most).astype(np.int64)]
