"""Statistics of the rows from `lows` up to `highs`, within each row's entity. NaN is a missing value.

Nothing is ever subtracted from a running total, so no value outside a window can touch even its last bit. A window is
two parts that meet at a pivot: totals back from the pivot are kept for every row, and one total runs on from it. When
the window leaves the pivot behind, the pivot moves to the window's end. Each row is thus read about twice.
"""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

SUM, MIN, MAX = range(3)

Moments = tuple[float, float, float]
"""Count, mean and sum of squared deviations."""


@inlined
def _needs_pivot(low: int, high: int, first: int, pivot: int, reach: int) -> bool:
    """Whether the totals from `first` to `reach` cannot give this window. Month ends can make a window step back."""
    return not first <= low < pivot or high < reach


@inlined
def _combine(total: float, value: float, operation: int) -> float:
    if np.isnan(value):
        return total
    return total + value if operation == SUM else min(total, value) if operation == MIN else max(total, value)


@kernel
def reduce_windows(values: Floats, lows: Integers, highs: Integers, operation: int) -> Floats:
    """The sum, least or greatest value; 0, inf or -inf where there is none."""
    neutral = 0.0 if operation == SUM else np.inf if operation == MIN else -np.inf
    backward, result = np.empty(len(values) + 1), np.empty(len(values))
    first = pivot = reach = 0
    forward = neutral
    for row in range(len(values)):
        low, high = lows[row], highs[row]
        if _needs_pivot(low, high, first, pivot, reach):
            first, pivot, reach = low, high, high
            backward[high - low] = forward = neutral
            for at in range(high - low - 1, -1, -1):
                backward[at] = _combine(backward[at + 1], values[low + at], operation)
        for at in range(reach, high):
            forward = _combine(forward, values[at], operation)
        reach = high
        result[row] = _combine(backward[low - first], forward, operation)
    return result


@inlined
def _pool(one: Moments, other: Moments) -> Moments:
    if one[0] == 0 or other[0] == 0:
        return one if one[0] else other
    count, step = one[0] + other[0], other[1] - one[1]
    share = other[0] / count
    return count, one[1] + step * share, one[2] + other[2] + step * step * one[0] * share


@inlined
def _with_value(total: Moments, value: float) -> Moments:
    return total if np.isnan(value) else _pool(total, (1.0, value, 0.0))


@kernel
def window_deviations(values: Floats, lows: Integers, highs: Integers) -> Floats:
    """The sample standard deviation."""
    (counts, means, squares), result = np.empty((3, len(values) + 1)), np.empty(len(values))
    first = pivot = reach = 0
    forward = (0.0, 0.0, 0.0)
    for row in range(len(values)):
        low, high = lows[row], highs[row]
        if _needs_pivot(low, high, first, pivot, reach):
            first, pivot, reach = low, high, high
            total = forward = (0.0, 0.0, 0.0)
            counts[0] = 0
            for at in range(high - low - 1, -1, -1):
                counts[at], means[at], squares[at] = total = _with_value(total, values[low + at])
        for at in range(reach, high):
            forward = _with_value(forward, values[at])
        reach, at = high, low - first
        count, _, spread = _pool((counts[at], means[at], squares[at]), forward)
        result[row] = np.sqrt(spread / (count - 1)) if count > 1 else np.nan
    return result


@kernel
def _tally(tree: Integers, rank: int, change: int) -> int:
    """Count a rank in or out of a Fenwick tree, and give the change in its total. Rank 0 is a missing value."""
    if rank == 0:
        return 0
    while rank < len(tree):
        tree[rank] += change
        rank += rank & -rank
    return change


@kernel
def _select(tree: Integers, below: int) -> int:
    """The rank, less one, that has `below` counted ranks under it."""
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
def window_quantiles(values: Floats, stops: Integers, lows: Integers, highs: Integers, share: float) -> Floats:
    """The linear quantile, from a tally of the ranks that are in the window as it slides."""
    result, ranks = np.full(len(values), np.nan), np.zeros(len(values), np.int64)
    start = 0
    while start < len(values):
        known = start + np.flatnonzero(~np.isnan(values[start : stops[start]]))
        order = known[np.argsort(values[known], kind="mergesort")]
        for rank, row in enumerate(order):
            ranks[row] = rank + 1
        tree, count, low, high = np.zeros(len(order) + 1, np.int64), 0, start, start
        for row in range(start, stops[start]):
            for at in range(min(high, highs[row]), max(high, highs[row])):
                count += _tally(tree, ranks[at], 1 if high < highs[row] else -1)
            for at in range(min(low, lows[row]), max(low, lows[row])):
                count += _tally(tree, ranks[at], -1 if low < lows[row] else 1)
            low, high = lows[row], highs[row]
            if count:
                below = int(share * (count - 1))
                part = share * (count - 1) - below
                result[row] = values[order[_select(tree, below)]]
                if part:
                    result[row] += part * (values[order[_select(tree, below + 1)]] - result[row])
        start = stops[start]
    return result


@kernel
def decayed_means(values: Floats, times: Integers | Floats, starts: Integers, half_life: float) -> Floats:
    """The mean of each entity's values up to and with each row, whose weights halve with every `half_life` of age."""
    result = np.empty(len(values))
    mean, weight, last = np.nan, 0.0, 0
    for row, value in enumerate(values):
        if row == starts[row]:
            mean, weight = np.nan, 0.0
        if not np.isnan(value):
            kept = weight * 0.5 ** ((times[row] - times[last]) / half_life) if weight else 0.0
            weight, last = kept + 1, row
            mean = mean * (kept / weight) + value / weight if kept and mean != value else value
        result[row] = mean
    return result
