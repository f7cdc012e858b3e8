"""Decision trees on one column: bins are cut where that leaves their target purest."""

import math

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers, Marked
from polars_fe.kernels.best_first import Bin, column_totals, split_best_first
from polars_fe.kernels.constraints import TOLERANCE, Pair, exceeds, fits_trend
from polars_fe.kernels.gains import ENTROPY, GAIN_RATIO, GINI, gain_of_cut
from polars_fe.kernels.jit import kernel

_CRITERIA = {"entropy": ENTROPY, "gini": GINI, "gain_ratio": GAIN_RATIO, "squared_error": -1}

# Means of one and the same number, summed over millions of rows, can differ by this much.
_MEAN_TOLERANCE = 1e-10


def grow_tree(
    totals: Floats | Marked, criterion: str, max_depth: float, max_bins: int, min_size: float, trend: int
) -> Integers:
    """The rows at which a new bin starts, the cut of greatest gain being made first.

    The columns of `totals` are classes or, for the criterion "squared_error", the weight and the weighted sum.
    """

    def best_cut(part: Bin) -> tuple[int, float]:
        if criterion == "squared_error":
            return _best_mean_cut(*part, float(min_size), trend)
        return _best_class_cut(*part, float(min_size), trend, _CRITERIA[criterion])

    return split_best_first(
        totals, best_cut, _CRITERIA[criterion], max_bins=max_bins, min_size=min_size, trend=trend, max_depth=max_depth
    )


def mdlp(weights: Floats | Marked, max_bins: int, min_size: float, trend: int) -> Integers:
    """The cuts of an entropy tree that stops by Fayyad and Irani's rule (1993)."""

    def best_cut(part: Bin) -> tuple[int, float]:
        offset, gain = _best_class_cut(*part, float(min_size), trend, ENTROPY)
        return (offset, gain) if offset and gain > _description_length(part, offset) else (0, 0.0)

    return split_best_first(weights, best_cut, ENTROPY, max_bins=max_bins, min_size=min_size, trend=trend)


def _description_length(part: Bin, offset: int) -> float:
    """What it costs, in nats, to state a cut and the classes on each side of it."""

    def class_code(counts: Floats) -> float:
        shares = counts[counts > 0] / counts.sum()
        return float(-len(shares) * (shares * np.log(shares)).sum())

    place = math.log(max(part.whole.sum() - 1, 1))
    subsets = math.log(3 ** int(np.count_nonzero(part.whole)) - 2)
    halves = sum(class_code(column_totals(half)) for half in (part.rows[:offset], part.rows[offset:]))
    return place + subsets + halves - class_code(part.whole)


@kernel
def _best_class_cut(
    weights: Floats, whole: Floats, before: Pair, after: Pair, min_size: float, trend: int, criterion: int
) -> tuple[int, float]:
    """The allowed cut of greatest gain, the leftmost on ties, and that gain times the bin's size."""
    size = whole.sum()
    shares, rounding = whole / size, TOLERANCE * size
    left, left_size = np.zeros(len(whole)), 0.0
    best, best_gain = 0, 0.0
    for row in range(len(weights) - 1):
        for code in range(len(whole)):
            left[code] += weights[row, code]
            left_size += weights[row, code]
        right_size = size - left_size
        if right_size <= 0 or exceeds(min_size, min(left_size, right_size)):
            continue
        if trend and not fits_trend(trend, before, (left[0], left[1]), (whole[0] - left[0], whole[1] - left[1]), after):
            continue
        gain = gain_of_cut(left, left_size, whole, shares, size, criterion)
        if gain > best_gain + rounding:
            best, best_gain = row + 1, gain
    return best, best_gain


@kernel
def _best_mean_cut(
    totals: Floats, whole: Floats, before: Pair, after: Pair, min_size: float, trend: int
) -> tuple[int, float]:
    """The allowed cut that removes most squared error, the leftmost on ties, and how much it removes."""
    size, mean = whole[0], whole[1] / whole[0]
    # Sums are taken about the mean, so that a large offset in the target costs no precision.
    excess = 0.0
    for row in range(len(totals)):
        excess += totals[row, 1] - mean * totals[row, 0]
    left_size = left_excess = best_gain = 0.0
    best = 0
    for row in range(len(totals) - 1):
        left_size += totals[row, 0]
        left_excess += totals[row, 1] - mean * totals[row, 0]
        right_size, right_excess = size - left_size, excess - left_excess
        if right_size <= 0 or exceeds(min_size, min(left_size, right_size)):
            continue
        step = right_excess / right_size - left_excess / left_size
        gain = step * step * left_size * (right_size / size)
        if exceeds(gain, best_gain) and abs(step) > _MEAN_TOLERANCE * abs(mean):
            left = (left_size, mean * left_size + left_excess)
            right = (right_size, mean * right_size + right_excess)
            if fits_trend(trend, before, left, right, after):
                best, best_gain = row + 1, gain
    return best, best_gain
