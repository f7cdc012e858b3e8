"""Exact quantiles of finite values by selection, without a sort."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.spans import BLOCK, groups_of, new_space, over_spans, read, read_block
from polars_fe.kernels.tiers import helper, long_helper

DEVIATION = -1.0
"""In place of a share: the median distance from the median."""

_FEW_FOR_A_SAMPLE = 2048
_RUN = 8
"""A sample is read in runs of neighbours, which share a line of the cache."""
_GOLDEN = 0.6180339887498949
_LARGEST = float(np.finfo(np.float64).max)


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
    """A sample brackets each quantile, so that only the values inside are kept (Floyd and Rivest, 1975).

    It sets the `counts` of the finite values. `found` has a row for each column, and a column for each share.
    """
    space, kept = new_space(), np.empty(rows + 2)
    runs = int(rows ** (2 / 3)) // _RUN // 2 if rows > _FEW_FOR_A_SAMPLE else 0
    sample = np.empty(runs * _RUN + 1)
    for column in columns:
        size = 0
        for run in range(runs):
            row = int((run + run * _GOLDEN % 1) / runs * (rows - _RUN))
            read(spans, column * rows + row, space.ctypes.data, _RUN)
            for value in space[:_RUN]:
                sample[size] = value
                size += abs(value) < np.inf
        for at, share in enumerate(shares):
            margin = 3 * np.sqrt(size * share * (1 - share)) + _RUN / 2
            first, last = np.floor(share * size - margin), np.ceil(share * size + margin)
            low = _between(sample[:size], first) if first >= 0 else -_LARGEST
            high = _between(sample[:size], last) if last < size else _LARGEST
            while True:
                count, below, to_low, to_high, inside = 0, 0, 0, 0, np.uint64(1)
                for row in range(0, rows, BLOCK):
                    block = read_block(spans, rows, column, row, space)
                    for lane in range(len(block)):
                        value = block[lane] if abs(block[lane]) < np.inf else np.nan
                        count, below = count + (value == value), below + (value < low)
                        to_low, to_high = to_low + (value <= low), to_high + (value <= high)
                    for lane in range(len(block) if low < high else 0):
                        kept[inside] = block[lane]
                        inside += np.uint64((low < block[lane]) & (block[lane] < high))
                counts[column], place = count, share * (count - 1)
                if not count or below <= place <= to_high - 1:
                    break
                low, high = -_LARGEST, _LARGEST  # The sample misled.
            if count:
                # Half a column may equal an end of the bracket, so one value stands for all those.
                kept[0], kept[inside] = low, high
                bracket = kept[int(to_low == 0) : int(inside) + 1]
                found[column, at] = _between(bracket, min(max(place - max(to_low - 1, 0), 0.0), len(bracket) - 1.0))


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
        for row in range(0, rows, BLOCK):
            block, groups = read_block(spans, rows, column, row, space), groups_of(places, row)
            for lane in range(len(block)):
                is_finite, end = abs(block[lane]) < np.inf, ends[groups[lane]]
                ordered[np.uint64(rows + (end - rows) * is_finite)] = block[lane]
                ends[groups[lane]] = end + is_finite
        for wanted in range(len(ranges)):
            values = ordered[starts[ranges[wanted, 1]] : starts[ranges[wanted, 2]]]
            for at in range(len(shares) if len(values) else 0):
                result = _between(values, (0.5 if shares[at] == DEVIATION else shares[at]) * (len(values) - 1))
                if shares[at] == DEVIATION and abs(result) < np.inf:  # An overflow stays, to be refused.
                    distances = np.empty(len(values))
                    for lane in range(len(values)):
                        distances[lane] = abs(values[lane] - result)
                    result = _between(distances, 0.5 * (len(values) - 1))
                found[column, ranges[wanted, 0], at] = result
