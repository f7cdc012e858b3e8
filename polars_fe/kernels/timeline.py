"""Arranging rows by entity and time, and finding times among them.

Large arrays come from the caller: numpy asks for huge pages, which are far quicker to fill than numba's.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.kernels.jit import kernel

_ONE = np.uint64(1)
_MOST_RANKED = 80
_MOST_DIGIT_BITS = 11


@kernel
def is_arranged(entities: Integers, times: Integers) -> bool:
    """Whether the rows are by entity, and then by time."""
    row = 1
    while row < len(entities) and (entities[row - 1], times[row - 1]) <= (entities[row], times[row]):
        row += 1
    return row >= len(entities)


@kernel
def group_rows(entities: Integers, times: Integers, free: Integers, rows: Integers, moved: Integers) -> None:
    """Write the rows and their times by entity, each in input order. An entity's run begins at its entry of `free`."""
    for row, entity in enumerate(entities):
        rows[free[entity]], moved[free[entity]] = row, times[row]
        free[entity] += 1


@kernel
def sort_entities(rows: Integers, times: Integers, bounds: Integers, spare: Integers) -> None:
    """Sort the rows and times between each two `bounds` by time, in place. Equal times keep their order.

    `spare` has two lines as long as the longest entity.
    """
    for entity in range(len(bounds) - 1):
        start, stop = np.uint64(bounds[entity]), np.uint64(bounds[entity + 1])  # numba tests a signed index.
        ascending = True
        for at in range(start + _ONE, stop):
            ascending &= times[at - _ONE] <= times[at]
        if ascending:
            continue
        if stop - start > _MOST_RANKED:
            _radix_sort(rows[start:stop], times[start:stop], spare)
            continue
        # Each row counts those that go before it. That has no branch, and so is quicker than an insertion sort.
        for at in range(start, stop):
            time, rank = times[at], 0
            for other in range(start, stop):
                rank += (times[other] < time) | ((times[other] == time) & (other < at))
            spare[0, rank], spare[1, rank] = rows[at], time
        for at in range(start, stop):
            rows[at], times[at] = spare[0, at - start], spare[1, at - start]


@kernel
def _radix_sort(rows: Integers, times: Integers, spare: Integers) -> None:
    """By the digits of the time since the first, lowest digit first. A few years of dates take one pass."""
    first, last = times[0], times[0]
    for time in times:
        first, last = min(first, time), max(last, time)
    bits = min(int(np.log2(len(times))) + 1, _MOST_DIGIT_BITS)
    free, mask = np.empty(2**bits + 1, np.int64), 2**bits - 1
    for shift in range(0, 64, bits):
        if not _digits(last, first, shift):
            break
        free[:] = 0
        for time in times:
            free[(_digits(time, first, shift) & mask) + 1] += 1
        for digit in range(mask):
            free[digit + 1] += free[digit]
        for at, time in enumerate(times):
            digit = _digits(time, first, shift) & mask
            spare[0, free[digit]], spare[1, free[digit]] = rows[at], time
            free[digit] += 1
        for at in range(len(times)):
            rows[at], times[at] = spare[0, at], spare[1, at]


@kernel
def _digits(time: int, first: int, shift: int) -> int:
    """The time since `first`, without its lowest bits. Only an unsigned difference cannot overflow."""
    return int(np.int64((np.uint64(time) - np.uint64(first)) >> np.uint64(shift)))


@kernel
def carry(known: Flags, entities: Integers, limit: int, backward: bool, sources: NDArray[np.uint32]) -> None:
    """Write for each row the nearest known row before it (or after) in its entity within `limit`, or else itself.

    Entities may interleave, and a row of the entity -1 is alone.
    """
    lasts, ages = np.empty(entities.max() + 2, np.uint32), np.full(entities.max() + 2, limit)
    for step in range(len(known)):
        row = np.uint64(len(known) - 1 - step if backward else step)
        entity = np.uint64(entities[row] + 1)
        stays = np.int64(known[row]) - 1  # All bits or none, so that there is no branch to guess.
        last, age = lasts[entity] & stays | np.int64(row) & ~stays, (ages[entity] + 1) & stays
        lasts[entity], ages[entity] = last, age
        sources[row] = last if (age <= limit) & (entity > 0) else np.int64(row)


@kernel
def locate(
    times: Integers | Floats, starts: Integers, stops: Integers, targets: Integers | Floats, inclusive: bool
) -> Integers:
    """For each target time, one past the last row before it (or at it), among the rows from its start to its stop.

    The search walks on from the last answer, either way: calendar arithmetic steps back at the ends of months.
    """
    found = np.empty(len(targets), np.int64)
    at = 0
    for place, target in enumerate(targets):
        at = max(at, starts[place])
        while at < stops[place] and (times[at] <= target if inclusive else times[at] < target):
            at += 1
        while at > starts[place] and (times[at - 1] > target if inclusive else times[at - 1] >= target):
            at -= 1
        found[place] = at
    return found
