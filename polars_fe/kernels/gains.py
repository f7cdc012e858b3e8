"""What a cut gains, and which cuts of a long table could gain most.

Every gain here falls towards the cuts that leave both halves alike: it is a quasi-convex function of the left half's
counts. Between two marks those counts stay inside a rectangle, so no cut there gains more than the best corner.
"""

import math

import numpy as np

from polars_fe.kernels.arrays import Flags, Floats, Integers, Marked
from polars_fe.kernels.constraints import TOLERANCE, Pair, exceeds, fits_trend, follows_trend
from polars_fe.kernels.jit import inlined, kernel

ENTROPY, GINI, GAIN_RATIO, KS = range(4)

_STEPS = (256, 32, 4, 1)
"""Long runs of blocks are ruled out first, and then single ones."""
_MARGIN = 1000 * TOLERANCE
"""Cuts that are this close to the best are kept too, so that near ties are settled as in a scan of every row."""


@inlined
def _divergence(observed: float, expected: float) -> float:
    return observed * math.log(observed / expected) if observed > 0 else 0.0


@inlined
def gain_of_cut(
    left: Floats | Pair, left_size: float, whole: Floats | Pair, shares: Floats | Pair, size: float, criterion: int
) -> float:
    """A tree's gain from cutting `left` off a bin, times the bin's `size`. `shares` are those of the bin's classes."""
    gain, right_size = 0.0, size - left_size
    for code in range(len(whole)):
        if criterion == GINI:
            gain += (left[code] - shares[code] * left_size) ** 2 * (size / left_size / right_size)
        else:
            gain += _divergence(left[code], shares[code] * left_size)
            gain += _divergence(whole[code] - left[code], shares[code] * right_size)
    if criterion == GAIN_RATIO and gain > TOLERANCE * size:
        gain *= -size / (_divergence(left_size, size) + _divergence(right_size, size))
    return gain


def contenders(
    table: Marked, start: int, end: int, criterion: int, min_size: float, trend: int, before: Pair, after: Pair
) -> Integers:
    """The edges of a bin of two classes: its own two and, between them, all that could be its best allowed cut."""
    first, last = table.marks.searchsorted(start, side="right"), table.marks.searchsorted(end)
    at_start, at_end = table.before(np.array([start, end]))
    totals = np.vstack([at_start, table.totals_at_marks[first:last], at_end])
    could_win = np.ones(len(totals) - 1, bool)
    for step in _STEPS:
        _rule_out(totals, step, criterion, min_size, trend, before, after, could_win)
    edges = table.edges_in(np.flatnonzero(could_win) + first - 1)
    return np.concatenate([[start], edges[(start < edges) & (edges < end)], [end]])


@kernel
def _gain(left: Pair, whole: Pair, criterion: int) -> float:
    size, left_size = whole[0] + whole[1], left[0] + left[1]
    if criterion == KS:
        return size * abs(left[1] * whole[0] - left[0] * whole[1]) / (whole[0] * whole[1])
    if not 0 < left_size < size:
        return 0.0
    return gain_of_cut(left, left_size, whole, (whole[0] / size, whole[1] / size), size, criterion)


@inlined
def _between(totals: Floats, first: int, last: int) -> Pair:
    return totals[last, 0] - totals[first, 0], totals[last, 1] - totals[first, 1]


@kernel
def _rule_out(
    totals: Floats, step: int, criterion: int, min_size: float, trend: int, before: Pair, after: Pair, could_win: Flags
) -> None:
    """Clear `could_win` for each run of `step` blocks in which no allowed cut can be the best of the bin.

    `totals` are those before the bin's start, before each mark in it, and before its end.
    """
    last = len(totals) - 1
    whole, best = _between(totals, 0, last), 0.0
    for mark in range(0, last, step):
        left, right = _between(totals, 0, mark), _between(totals, mark, last)
        is_tried = could_win[mark] and not exceeds(min_size, min(sum(left), sum(right)))
        if is_tried and fits_trend(trend, before, left, right, after):
            best = max(best, _gain(left, whole, criterion))
    to_reach = best - _MARGIN * sum(whole)
    for mark in range(0, last, step):
        if not could_win[mark]:
            continue
        end = min(mark + step, last)
        least, most = _between(totals, 0, mark), _between(totals, 0, end)
        # The other two corners give the left half its lowest and its highest event rate.
        low, high = (most[0], least[1]), (least[0], most[1])
        is_allowed = min(whole) > 0 and not (
            exceeds(min_size, min(sum(most), sum(whole) - sum(least)))
            or _breaks_trend(trend, whole, before, after, low if trend > 0 else high, high if trend > 0 else low)
        )
        reaches = False
        for corner in (low, high, least, most):
            reaches = reaches or (is_allowed and _gain(corner, whole, criterion) >= to_reach)
        if not reaches:
            could_win[mark:end] = False


@kernel
def _breaks_trend(trend: int, whole: Pair, before: Pair, after: Pair, widest: Pair, narrowest: Pair) -> bool:
    """Whether even the left half that suits a comparison best goes against the trend.

    `widest` makes the greatest step from the left half to the right, and `narrowest` the greatest to their neighbours.
    """
    return trend != 0 and (
        follows_trend(-trend, widest, (whole[0] - widest[0], whole[1] - widest[1]))
        or follows_trend(-trend, before, narrowest)
        or follows_trend(-trend, (whole[0] - narrowest[0], whole[1] - narrowest[1]), after)
    )
