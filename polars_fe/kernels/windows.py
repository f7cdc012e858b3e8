"""Statistics of the rows from `lows` up to `highs`, within each row's entity. NaN is a missing value.

Nothing is ever subtracted from a running total. A window is put together from blocks of 1, 2, 4, ... rows that lie
wholly inside it and are aligned to its entity's start, so no value outside it can touch even the last bit.
"""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel

SUM, MIN, MAX = range(3)

Moments = tuple[float, float, float]
"""Count, mean and sum of squared deviations."""


@kernel
def _block_size(offset: int, most: int) -> int:
    """The largest aligned block that starts `offset` rows into an entity and has at most `most` rows."""
    size = 1
    while not offset & size and 2 * size <= most:
        size *= 2
    return size


@kernel
def _slot(first: int, size: int) -> int:
    """Where a block is kept: rows take the even slots, and a block lies midway between its halves."""
    return 2 * first + size - 1


@kernel
def _combine(left: float, right: float, operation: int) -> float:
    return left + right if operation == SUM else min(left, right) if operation == MIN else max(left, right)


@kernel
def reduce_windows(values: Floats, starts: Integers, lows: Integers, highs: Integers, operation: int) -> Floats:
    """The sum, least or greatest value; 0, inf or -inf where there is none."""
    neutral = 0.0 if operation == SUM else np.inf if operation == MIN else -np.inf
    blocks, result = np.empty(2 * len(values)), np.empty(len(values))
    for row, value in enumerate(values):
        start, size = starts[row], 1
        block = neutral if np.isnan(value) else value
        blocks[_slot(row - start, 1)] = block
        while (row - start) & size:
            first = row - start + 1 - 2 * size
            block = _combine(blocks[_slot(first, size)], block, operation)
            size *= 2
            blocks[_slot(first, size)] = block
        total, at, stop = neutral, lows[row] - start, highs[row] - start
        while at < stop:
            size = _block_size(at, stop - at)
            total = _combine(total, blocks[_slot(at, size)], operation)
            at += size
        result[row] = total
    return result


@kernel
def _pool(blocks: Floats, slot: int, other: Moments) -> Moments:
    count, mean, squares = blocks[slot, 0], blocks[slot, 1], blocks[slot, 2]
    if count == 0:
        return other
    if other[0] == 0:
        return count, mean, squares
    total, step = count + other[0], other[1] - mean
    share = other[0] / total
    return total, mean + step * share, squares + other[2] + step * step * count * share


@kernel
def window_deviations(values: Floats, starts: Integers, lows: Integers, highs: Integers) -> Floats:
    """The sample standard deviation."""
    blocks, result = np.empty((2 * len(values), 3)), np.empty(len(values))
    for row, value in enumerate(values):
        start, size = starts[row], 1
        block = (0.0, 0.0, 0.0) if np.isnan(value) else (1.0, value, 0.0)
        while True:
            first = row - start + 1 - size
            slot = _slot(first, size)
            blocks[slot, 0], blocks[slot, 1], blocks[slot, 2] = block
            if not first & size:
                break
            block = _pool(blocks, _slot(first - size, size), block)
            size *= 2
        total, at, stop = (0.0, 0.0, 0.0), lows[row] - start, highs[row] - start
        while at < stop:
            size = _block_size(at, stop - at)
            total = _pool(blocks, _slot(at, size), total)
            at += size
        result[row] = np.sqrt(total[2] / (total[0] - 1)) if total[0] > 1 else np.nan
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
    at, step = 0, _block_size(0, len(tree))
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
