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
    could_win = _could_win(totals, criterion, min_size, trend, before, after)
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
def _less(totals: Floats, non_events_at: int, events_at: int, other: int) -> Pair:
    return abs(totals[non_events_at, 0] - totals[other, 0]), abs(totals[events_at, 1] - totals[other, 1])


@kernel
def _could_win(totals: Floats, criterion: int, min_size: float, trend: int, before: Pair, after: Pair) -> Flags:
    """For each two marks of a bin, whether an allowed cut at or between them could be the best. `totals` is theirs."""
    last = len(totals) - 1
    whole, could = _less(totals, last, last, 0), np.zeros(last, np.bool_)
    if whole[0] == 0 or whole[1] == 0:
        return could
    gains, best = np.empty(last + 1), 0.0
    for mark in range(last + 1):
        left, right = _less(totals, mark, mark, 0), _less(totals, mark, mark, last)
        gains[mark] = _gain(left, whole, criterion)
        if not exceeds(min_size, min(sum(left), sum(right))) and fits_trend(trend, before, left, right, after):
            best = max(best, gains[mark])
    to_reach = best - _MARGIN * sum(whole)
    for mark in range(last):
        if exceeds(min_size, min(sum(_less(totals, mark + 1, mark + 1, 0)), sum(_less(totals, mark, mark, last)))):
            continue
        # These two corners give the left half its lowest and its highest event rate.
        low, high = _less(totals, mark + 1, mark, 0), _less(totals, mark, mark + 1, 0)
        left = low if trend > 0 else high
        other = high if trend > 0 else low
        right, other_right = (whole[0] - left[0], whole[1] - left[1]), (whole[0] - other[0], whole[1] - other[1])
        if trend and (
            follows_trend(-trend, left, right)
            or follows_trend(-trend, before, other)
            or follows_trend(-trend, other_right, after)
        ):
            continue
        could[mark] = (
            max(gains[mark], gains[mark + 1]) >= to_reach
            or _gain(low, whole, criterion) >= to_reach
            or _gain(high, whole, criterion) >= to_reach
        )
    return could
