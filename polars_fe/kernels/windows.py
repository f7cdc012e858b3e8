"""Statistics of windows, each the rows from one of `lows` up to its `highs`. NaN is a missing value.

Nothing is ever subtracted from a running total, so no value outside a window can touch even its last bit. A window is
two parts that meet at a pivot: totals back from the pivot are kept for every row, and one total runs on from it. When
the window leaves the pivot behind, the pivot moves to the window's end. Each row is thus read about twice.

Rows may become known late. Then `arrivals` has the rows in that order, and a window sees the first `arrived` of them.
"""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

SUM, MIN, MAX, STD, SKEW, KURTOSIS, SLOPE = range(7)

Moments = tuple[float, float, float, float, float]
"""The count, the mean, and the sums of the second, third and fourth powers of deviations.

For a slope they are the count, mean and squares of the times, the mean of the values, and the sum of products.
For a sum or an extreme, the second is the result.
"""
_NOTHING = (0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def _needs_pivot(low: int, high: int, first: int, pivot: int, reach: int) -> bool:
    """Whether the totals from `first` to `reach` cannot give this window. Month ends can make a window step back."""
    return not first <= low < pivot or high < reach


@inlined
def _neutral(operation: int) -> float:
    return 0.0 if operation == SUM else np.inf if operation == MIN else -np.inf


@inlined
def _combine(total: float, value: float, operation: int) -> float:
    """A comparison with NaN is false, so a missing value needs no branch."""
    if operation == SUM:
        return total + (0.0 if np.isnan(value) else value)
    if operation == MIN:
        return value if value < total else total
    return value if value > total else total


@kernel
def reduce_windows(values: Floats, lows: Integers, highs: Integers, operation: int) -> Floats:
    """The sum, least or greatest value; 0, inf or -inf where there is none."""
    neutral = _neutral(operation)
    backward, result = np.empty(len(values) + 1), np.empty(len(lows))
    first = pivot = reach = 0
    forward = neutral
    for window in range(len(lows)):
        low, high = lows[window], highs[window]
        if _needs_pivot(low, high, first, pivot, reach):
            first, pivot, reach = low, high, high
            backward[high - low] = total = forward = neutral
            # numba tests a signed index for counting from the end.
            for at in range(high - low - 1, -1, -1):
                backward[np.uint64(at)] = total = _combine(total, values[np.uint64(low + at)], operation)
        for at in range(reach, high):
            forward = _combine(forward, values[np.uint64(at)], operation)
        reach = high
        result[window] = _combine(backward[low - first], forward, operation)
    return result


@inlined
def _of_row(values: Floats, days: Floats, row: int, operation: int) -> Moments:
    if np.isnan(values[row]):
        return _NOTHING
    if operation == SLOPE:
        return 1.0, days[row], 0.0, values[row], 0.0
    return 1.0, values[row], 0.0, 0.0, 0.0


@inlined
def _pool(one: Moments, other: Moments, operation: int) -> Moments:
    if one[0] == 0 or other[0] == 0:
        return one if one[0] else other
    count = one[0] + other[0]
    if operation < STD:
        return count, _combine(one[1], other[1], operation), 0.0, 0.0, 0.0
    step, share, rest = other[1] - one[1], other[0] / count, one[0] / count
    between = step * step * one[0] * share
    mean, squares = one[1] + step * share, one[2] + other[2] + between
    if operation == STD:
        return count, mean, squares, 0.0, 0.0
    if operation == SLOPE:
        rise = other[3] - one[3]
        return count, mean, squares, one[3] + rise * share, one[4] + other[4] + step * rise * one[0] * share
    cubes = one[3] + other[3] + between * step * (rest - share) + 3 * step * (rest * other[2] - share * one[2])
    fourths = one[4] + other[4] + between * step * step * (rest * rest - rest * share + share * share)
    fourths += 6 * step * step * (rest * rest * other[2] + share * share * one[2])
    return count, mean, squares, cubes, fourths + 4 * step * (rest * other[3] - share * one[3])


@inlined
def _finish(total: Moments, operation: int) -> float:
    """Spread and shape are corrected for the size of the sample, as in pandas."""
    count, mean, squares, third, fourth = total
    if operation < STD:
        return mean if count else _neutral(operation)
    if operation == SLOPE:
        return fourth / squares if squares else np.nan
    if count < 2 + operation - STD:
        return np.nan
    variance = squares / (count - 1)
    if operation == STD:
        return float(np.sqrt(variance))
    if operation == SKEW:
        return float(count * third / ((count - 1) * (count - 2) * variance**1.5))
    return (count * (count + 1) * fourth / ((count - 1) * variance**2) - 3 * (count - 1) ** 2) / (
        (count - 2) * (count - 3)
    )


@inlined
def _load(totals: Floats, at: int) -> Moments:
    return totals[at, 0], totals[at, 1], totals[at, 2], totals[at, 3], totals[at, 4]


@inlined
def _store(totals: Floats, at: int, total: Moments) -> None:
    totals[at, 0], totals[at, 1], totals[at, 2], totals[at, 3], totals[at, 4] = total


@kernel
def window_moments(values: Floats, days: Floats, lows: Integers, highs: Integers, operation: int) -> Floats:
    """The standard deviation, skew, excess kurtosis, or the slope against `days`."""
    backward, result = np.empty((len(values) + 1, 5)), np.empty(len(lows))
    first = pivot = reach = 0
    forward = _NOTHING
    for window in range(len(lows)):
        low, high = lows[window], highs[window]
        if _needs_pivot(low, high, first, pivot, reach):
            first, pivot, reach = low, high, high
            total = forward = _NOTHING
            _store(backward, 0, total)
            for at in range(high - low - 1, -1, -1):
                total = _pool(total, _of_row(values, days, low + at, operation), operation)
                _store(backward, at, total)
        for at in range(reach, high):
            forward = _pool(forward, _of_row(values, days, at, operation), operation)
        reach = high
        result[window] = _finish(_pool(_load(backward, low - first), forward, operation), operation)
    return result


@kernel
def late_windows(
    values: Floats,
    days: Floats,
    starts: Integers,
    stops: Integers,
    lows: Integers,
    highs: Integers,
    arrivals: Integers,
    arrived: Integers,
    operation: int,
) -> Floats:
    """Any of the operations, where a window has holes. Each entity has a binary tree of the totals known so far."""
    result, tree = np.empty(len(lows)), np.empty((0, 5))
    start = leaves = taken = 0
    for window in range(len(lows)):
        if window == 0 or starts[window] != start or stops[window] != stops[window - 1]:
            start = taken = starts[window]
            leaves = 1
            while leaves < stops[window] - start:
                leaves *= 2
            tree = np.zeros((2 * leaves, 5))
        for row in arrivals[taken : arrived[window]]:
            node = leaves + row - start
            _store(tree, node, _of_row(values, days, row, operation))
            while node > 1:
                node //= 2
                _store(tree, node, _pool(_load(tree, 2 * node), _load(tree, 2 * node + 1), operation))
        taken = arrived[window]
        left, right = leaves + lows[window] - start, leaves + highs[window] - start
        before = after = _NOTHING
        while left < right:
            if left % 2:
                before = _pool(before, _load(tree, left), operation)
            if right % 2:
                after = _pool(_load(tree, right - 1), after, operation)
            left, right = (left + 1) // 2, right // 2
        result[window] = _finish(_pool(before, after, operation), operation)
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


@kernel
def write_changes(
    values: Floats, rows: Integers, bases: Integers, starts: Integers, is_relative: bool, changes: Floats
) -> None:
    """Write the value at each of `rows` less that at its base. It is NaN where either is absent, or it is infinite."""
    for at in range(len(rows)):
        row = np.uint64(max(rows[at], 0))
        base = values[np.uint64(max(bases[row], 0))]
        change = (values[row] - base) / base if is_relative else values[row] - base
        changes[at] = change if (rows[at] >= starts[at]) & (bases[row] >= 0) & (abs(change) < np.inf) else np.nan
