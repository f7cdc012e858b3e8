"""Best-first splitting: of all the bins so far, the one of highest priority is cut in two."""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers, Marked
from polars_fe.kernels.constraints import NO_BIN, Pair
from polars_fe.kernels.gains import contenders
from polars_fe.kernels.jit import kernel


class Bin(NamedTuple):
    """A bin that may be cut. Its neighbours `before` and `after` are given only where there is a trend to keep."""

    rows: Floats
    whole: Floats
    before: Pair
    after: Pair


def split_best_first(
    totals: Floats | Marked,
    best_cut: Callable[[Bin], tuple[int, float]],
    criterion: int,
    *,
    max_bins: int,
    min_size: float,
    trend: int,
    max_depth: float = math.inf,
    ceiling: Callable[[Floats], float] = lambda whole: math.inf,
) -> Integers:
    """The rows of a table at which a new bin starts. Of bins with equal priority, the leftmost is cut first.

    `best_cut` gives the row at which to cut a bin (0 for none) and the priority of doing so. A bin is not searched
    while the `ceiling` on its priority, given its totals, is under the priority of another.

    In a long table, the rows of a bin are first joined wherever no cut can be the best by `criterion`.
    """
    starting_at: dict[int, Pair] = {}
    ending_at: dict[int, Pair] = {}
    waiting: list[tuple[float, int, int, int, Floats]] = []
    searched: dict[tuple[int, int, Pair, Pair], tuple[int, float]] = {}

    def add(start: int, end: int, depth: int) -> None:
        if isinstance(totals, np.ndarray):
            # Summed afresh, as a difference of weights could leave a trace of a class that the bin lacks.
            whole = column_totals(totals[start:end])
        else:
            whole = np.diff(totals.before(np.array([start, end])), axis=0)[0]
        if trend:
            starting_at[start] = ending_at[end] = (whole[0], whole[1])
        if depth < max_depth and end - start > 1:
            heapq.heappush(waiting, (_rank(ceiling(whole)), start, end, depth, whole))

    def search(start: int, end: int, whole: Floats, before: Pair, after: Pair) -> tuple[int, float]:
        if isinstance(totals, np.ndarray):
            return best_cut(Bin(totals[start:end], whole, before, after))
        edges = contenders(totals, start, end, criterion, float(min_size), trend, before, after)
        offset, priority = best_cut(Bin(np.diff(totals.before(edges), axis=0), whole, before, after))
        return int(edges[offset]) - start, priority

    add(0, len(totals), 0)
    cuts: list[int] = []
    while waiting and len(cuts) + 1 < max_bins:
        rank, start, end, depth, whole = heapq.heappop(waiting)
        neighbours = ending_at.get(start, NO_BIN), starting_at.get(end, NO_BIN)
        key = (start, end, *neighbours)
        if key not in searched:
            searched[key] = search(start, end, whole, *neighbours)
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
