"""Quantiles, modes and distinct values of windows, from a tally of the ranks that are in a window as it slides."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

DISTINCT, MODE = -1.0, -2.0


@inlined
def _tally(tree: Integers, held: Integers, leaders: Integers, rank: int, change: int) -> None:
    """Count a rank in or out of a Fenwick tree. Rank 0 is a missing value.

    `held` has each rank's own count. The first entries of the two are the numbers of values and of distinct ones.
    `leaders`, unless it is empty, is a knockout among the ranks. Place 1 has the commonest, or the least such.
    """
    if rank == 0:
        return
    tree[0] += change
    held[0] += int(held[rank] + change > 0) - int(held[rank] > 0)
    held[rank] += change
    if len(leaders):
        at = len(held) - 2 + rank
        leaders[at] = rank
        while at > 1:
            one, other = leaders[at], leaders[at ^ 1]
            wins = other == 0 or held[one] > held[other] or (held[one] == held[other] and one < other)
            at //= 2
            leaders[at] = one if wins else other
        return
    while rank < len(tree):
        tree[rank] += change
        rank += rank & -rank


@kernel
def _select(tree: Integers, below: int) -> int:
    """The rank, less one, that has `below` counted values under it."""
    at, step = 0, 1
    while 2 * step < len(tree):
        step *= 2
    while step:
        if at + step < len(tree) and tree[at + step] <= below:
            at += step
            below -= tree[at]
        step //= 2
    return at


@kernel
def _rank(values: Floats, ranks: Integers) -> Floats:
    """Write ranks from 1, which equal values share, and give the value of each."""
    known = np.flatnonzero(~np.isnan(values))
    distinct, count = np.empty(len(known)), 0
    for row in known[np.argsort(values[known], kind="mergesort")]:
        if count == 0 or values[row] != distinct[count - 1]:
            distinct[count] = values[row]
            count += 1
        ranks[row] = count
    return distinct[:count]


@kernel
def tally_windows(
    values: Floats,
    starts: Integers,
    stops: Integers,
    lows: Integers,
    highs: Integers,
    arrivals: Integers,
    arrived: Integers,
    share: float,
) -> Floats:
    """The linear quantile at `share`, the `MODE`, or how many are `DISTINCT`. `arrived` is empty if no row is late."""
    result, ranks = np.full(len(lows), np.nan), np.zeros(len(values), np.int64)
    seen = np.zeros(len(values), np.int64) if len(arrived) else ranks
    distinct, tree, held = np.empty(0), np.zeros(1, np.int64), np.zeros(1, np.int64)
    leaders = np.zeros(0, np.int64)
    low = high = taken = 0
    for window in range(len(lows)):
        start, stop = starts[window], stops[window]
        if window == 0 or start != starts[window - 1] or stop != stops[window - 1]:
            distinct = _rank(values[start:stop], ranks[start:stop])
            tree, held = np.zeros(len(distinct) + 1, np.int64), np.zeros(len(distinct) + 1, np.int64)
            leaders = np.zeros(2 * len(distinct) if share == MODE else 0, np.int64)
            low = high = taken = start
        if len(arrived):
            for row in arrivals[taken : arrived[window]]:
                seen[row] = ranks[row]
                if low <= row < high:
                    _tally(tree, held, leaders, seen[row], 1)
            taken = arrived[window]
        # Rows come in before any go out, so that no count is ever negative.
        for row in range(high, highs[window]):
            _tally(tree, held, leaders, seen[row], 1)
        for row in range(lows[window], low):
            _tally(tree, held, leaders, seen[row], 1)
        for row in range(highs[window], high):
            _tally(tree, held, leaders, seen[row], -1)
        for row in range(low, lows[window]):
            _tally(tree, held, leaders, seen[row], -1)
        low, high = lows[window], highs[window]
        if share == DISTINCT:
            result[window] = held[0]
        elif tree[0] and share == MODE:
            result[window] = distinct[leaders[1] - 1]
        elif tree[0]:
            below = int(share * (tree[0] - 1))
            part = share * (tree[0] - 1) - below
            result[window] = distinct[_select(tree, below)]
            if part:
                result[window] += part * (distinct[_select(tree, below + 1)] - result[window])
    return result
