"""Exact quantiles of finite values by selection, without a sort."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.lanes import LANES, bits_of, count, ones, store
from polars_fe.kernels.spans import finite, group_at, new_space, over_spans, read, read_lanes
from polars_fe.kernels.tiers import helper, long_helper

DEVIATION = -1.0
"""In place of a share: the median distance from the median."""

_FEW_FOR_A_SAMPLE = 2048
_RUN = 8
"""A sample is read in runs of neighbours, which share a line of the cache."""
_GOLDEN = 0.6180339887498949


@helper
def _select(values: Floats, rank: int) -> None:
    """Reorder the values so that the one at `rank` is where a sort would put it, with the smaller ones before it."""
    low, high, floor, turn = 0, len(values), -np.inf, 0.0
    while high - low > 1:
        part = values[low:high]
        turn = (turn + _GOLDEN) % 1  # No order of the values is slow for long.
        at = int(turn * len(part) / 3)
        a, b, c = part[at], part[at + len(part) // 3], part[at + 2 * len(part) // 3]
        pivot = max(min(a, b), min(max(a, b), c))
        # A pivot that comes again is the least value, and then all its equals are set aside.
        is_least, ahead = pivot == floor, np.uint64(0)
        limit = np.nextafter(pivot, np.inf) if is_least else pivot
        for row in range(len(part)):  # Every value is swapped, which is faster than a branch.
            value = part[row]
            part[row], part[ahead] = part[ahead], value
            ahead += np.uint64(value < limit)
        if rank >= low + int(ahead):
            low, floor = low + int(ahead), pivot
        elif is_least:
            return
        else:
            high = low + int(ahead)


@long_helper
def _between(values: Floats, place: float) -> float:
    """The value at a place in sorted order, and linear between two places."""
    rank = int(np.ceil(place))
    _select(values, rank)
    upper, lower = values[rank], -np.inf
    if rank == place:
        return float(upper)
    for row in range(rank):
        lower = max(lower, values[row])
    return float(upper if lower == upper else lower + (place - (rank - 1)) * (upper - lower))


@over_spans
def quantiles_of_columns(
    columns: Integers, rows: int, spans: Integers, counts: Integers, shares: Floats, found: Floats
) -> None:
    """`counts` are those of the finite values. `found` has a row for each column, and a column for each share."""
    space, kept = new_space(), np.empty(rows + 2)
    runs = int(rows ** (2 / 3)) // _RUN // 2 if rows > _FEW_FOR_A_SAMPLE else 0
    room = np.empty(runs * _RUN + 1)
    for column in columns:
        size = 0
        for run in range(runs):
            row = int((run + run * _GOLDEN % 1) / runs * (rows - _RUN))
            read(spans, column * rows + row, space.ctypes.data, _RUN)
            for lane in range(_RUN):
                room[size] = space[lane]
                size += abs(space[lane]) < np.inf
        sample, median = room[:size], np.nan
        for at in range(len(shares) if counts[column] else 0):
            share = 0.5 if shares[at] == DEVIATION else shares[at]
            if share != 0.5 or np.isnan(median):
                found[column, at] = _bracketed(spans, rows, column, np.nan, sample, share, counts[column], kept)
            if share == 0.5:
                median = found[column, at] = found[column, at] if np.isnan(median) else median
            if shares[at] == DEVIATION and abs(median) < np.inf:  # An overflow stays, to be refused.
                distances = _distances(sample, median)
                found[column, at] = _bracketed(spans, rows, column, median, distances, 0.5, counts[column], kept)


@long_helper
def _bracketed(
    spans: Integers, rows: int, column: int, origin: float, sample: Floats, share: float, size: int, kept: Floats
) -> float:
    """A quantile of so many values, or of their distances from an `origin` that is not NaN.

    A sample brackets it, so that only the values inside are `kept` (Floyd and Rivest, 1975).
    """
    margin, place, space = 3 * np.sqrt(len(sample) * share * (1 - share)) + _RUN / 2, share * (size - 1), new_space()
    first, last = np.floor(share * len(sample) - margin), np.ceil(share * len(sample) + margin)
    low = _between(sample, first) if first >= 0 else -np.inf
    high = _between(sample, last) if last < len(sample) else np.inf
    while True:
        below, to_low, to_high, inside = 0, 0, 0, np.uint64(1)
        for row in range(0, rows, LANES):
            x = finite(read_lanes(spans, rows, column, row, space))
            x = x if np.isnan(origin) else abs(x - origin)
            below, to_low, to_high = below + count(x < low), to_low + count(x <= low), to_high + count(x <= high)
            within = bits_of((x > low) & (x < high))
            store(x, space.ctypes.data)
            while True:
                for _ in range(3):  # So many are mostly enough, and then there is no branch to guess.
                    lane = ones((within & -within) - 1 & 2**LANES - 1)  # That of the lowest bit that is set.
                    kept[inside] = space[lane]
                    inside, within = inside + np.uint64(within != 0), within & (within - 1)
                if not within:
                    break
        if below <= place <= to_high - 1:
            break
        low, high = -np.inf, np.inf  # The sample misled.
    # Half a column may equal an end of the bracket, so one value stands for all those.
    kept[0], kept[inside] = low, high
    bracket = kept[int(to_low == 0) : int(inside) + 1]
    return _between(bracket, min(max(place - max(to_low - 1, 0), 0.0), len(bracket) - 1.0))


@long_helper
def _distances(values: Floats, origin: float) -> Floats:
    distances = np.empty(len(values))
    for row in range(len(values)):
        distances[row] = abs(values[row] - origin)
    return distances


@over_spans
def quantiles_of_groups(
    columns: Integers,
    rows: int,
    spans: Integers,
    places: NDArray[np.uint32],
    counts: Integers,
    ranges: Integers,
    shares: Floats,
    found: Floats,
) -> None:
    """The values are put in the order of their finest groups. A wider group is then a run of those.

    `counts` has a row for each column, with the finite values of each finest group. Each row of `ranges` is a wanted
    group: its number in `found`, its first finest group, and the one after its last. Parts come before their whole.
    """
    space, ordered = new_space(), np.empty(rows + 1)
    starts = np.zeros(counts.shape[1] + 1, np.int64)
    for column in columns:
        for group in range(counts.shape[1]):
            starts[group + 1] = starts[group] + counts[column, group]
        ends = starts.copy()
        for row in range(0, rows, LANES):
            store(read_lanes(spans, rows, column, row, space), space.ctypes.data)
            for lane in range(min(LANES, rows - row)):
                own = group_at(places, row + lane)
                is_finite, end = abs(space[lane]) < np.inf, ends[own]
                ordered[np.uint64(rows + (end - rows) * is_finite)] = space[lane]
                ends[own] = end + is_finite
        for wanted in range(len(ranges)):
            values = ordered[starts[ranges[wanted, 1]] : starts[ranges[wanted, 2]]]
            for at in range(len(shares) if len(values) else 0):
                result = _between(values, (0.5 if shares[at] == DEVIATION else shares[at]) * (len(values) - 1))
                if shares[at] == DEVIATION and abs(result) < np.inf:  # An overflow stays, to be refused.
                    result = _between(_distances(values, result), 0.5 * (len(values) - 1))
                found[column, ranges[wanted, 0], at] = result
