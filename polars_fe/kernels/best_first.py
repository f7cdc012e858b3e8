"""Best-first splitting: of all the bins so far, the one of highest priority is cut in two."""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import follows_trend
from polars_fe.kernels.jit import kernel

Pair = tuple[float, float]  # Non-events and events, or a weight and a weighted sum.

_NO_BIN = (0.0, 0.0)


class Bin(NamedTuple):
    """A bin that may be cut. Its neighbours `before` and `after` are given only where there is a trend to keep."""

    rows: Floats
    whole: Floats
    before: Pair
    after: Pair


def split_best_first(
    totals: Floats,
    best_cut: Callable[[Bin], tuple[int, float]],
    *,
    max_bins: int,
    trend: int,
    max_depth: float = math.inf,
    ceiling: Callable[[Floats], float] = lambda whole: math.inf,
) -> Integers:
    """The rows of a table at which a new bin starts. Of bins with equal priority, the leftmost is cut first.

    `best_cut` gives the row at which to cut a bin (0 for none) and the priority of doing so. A bin is not searched
    while the `ceiling` on its priority, given its totals, is under the priority of another.
    """
    starting_at: dict[int, Pair] = {}
    ending_at: dict[int, Pair] = {}
    waiting: list[tuple[float, int, int, int, Floats]] = []
    searched: dict[tuple[int, int, Pair, Pair], tuple[int, float]] = {}

    def add(start: int, end: int, depth: int) -> None:
        # Summed afresh, as a difference could leave a trace of a class that the bin lacks.
        whole = column_totals(totals[start:end])
        if trend:
            starting_at[start] = ending_at[end] = (whole[0], whole[1])
        if depth < max_depth and end - start > 1:
            heapq.heappush(waiting, (_rank(ceiling(whole)), start, end, depth, whole))

    add(0, len(totals), 0)
    cuts: list[int] = []
    while waiting and len(cuts) + 1 < max_bins:
        rank, start, end, depth, whole = heapq.heappop(waiting)
        neighbours = ending_at.get(start, _NO_BIN), starting_at.get(end, _NO_BIN)
        key = (start, end, *neighbours)
        if key not in searched:
            searched[key] = best_cut(Bin(totals[start:end], whole, *neighbours))
        offset, priority = searched[key]
        # Cutting its neighbours only narrows what the trend allows a bin, so a priority can fall but never rise.
        if offset and _rank(priority) > rank:
            heapq.heappush(waiting, (_rank(priority), start, end, depth, whole))
        elif offset:
            cuts.append(start + offset)
            add(start, start + offset, depth + 1)
            add(start + offset, end, depth + 1)
    return np.array(sorted(cuts), np.int64)


def _rank(priority: float) -> float:
    """Least for the highest priority, and rounded so that equal priorities tie."""
    return -float(f"{priority:.11g}")


@kernel
def column_totals(rows: Floats) -> Floats:
    totals = np.empty(rows.shape[1])
    for first in range(0, len(totals), 2):  # Two sums at once take no longer than one.
        second = min(first + 1, len(totals) - 1)
        one = other = 0.0
        for row in range(len(rows)):
            one += rows[row, first]
            other += rows[row, second]
        totals[first], totals[second] = one, other
    return totals


@kernel
def fits_trend(trend: int, before: Pair, left: Pair, right: Pair, after: Pair) -> bool:
    """Whether the two halves of a bin keep the trend, with each other and with its neighbours."""
    return (
        follows_trend(trend, left, right)
        and (before == _NO_BIN or follows_trend(trend, before, left))
        and (after == _NO_BIN or follows_trend(trend, right, after))
    )
