"""Counting a column's distinct values by class. Adding 0.0 to a value turns -0.0 into 0.0."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.jit import kernel

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]

# Past this many distinct values the hash table leaves the cache, and sorting is faster.
MOST_HASHED = 1 << 13
_SLOT_BITS = 16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _first_slot(value: float) -> int:
    bits = np.float64(value).view(np.uint64)
    # Whole numbers differ only in their high bits, which a product would not spread.
    mixed = (bits ^ (bits >> np.uint64(32))) * _GOLDEN_RATIO
    return int(np.int64(mixed >> np.uint64(64 - _SLOT_BITS)))


@kernel
def count_by_hashing(
    values: Floats, codes: NDArray[np.int8], classes: int, weights: Floats | None
) -> tuple[bool, Floats, Floats]:
    """Whether there were few enough distinct values to finish; those values, unsorted; and their class weights."""
    slots = np.full(1 << _SLOT_BITS, -1, np.int16)
    distinct = np.empty(MOST_HASHED)
    totals = np.zeros((MOST_HASHED, classes))
    found = 0
    for row in range(len(values)):
        value, code = values[row] + 0.0, codes[row]
        weight = 1.0 if weights is None else weights[row]
        if np.isnan(value) or code < 0 or weight == 0:
            continue
        slot = _first_slot(value)
        while slots[slot] >= 0 and distinct[slots[slot]] != value:
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            if found == MOST_HASHED:
                return False, distinct, totals
            slots[slot], distinct[found] = found, value
            found += 1
        totals[slots[slot], code] += weight
    return True, distinct[:found], totals[:found]


@kernel
def split_by_class(values: Floats, codes: NDArray[np.int8], starts: Positions, grouped: Floats) -> Positions:
    """Copy each class's values into `grouped` from its start, and return where each ends."""
    ends = starts.copy()
    for row in range(len(values)):
        value, code = values[row], codes[row]
        if code >= 0:
            # A NaN is written and then overwritten, which is cheaper than a branch that cannot be predicted.
            grouped[ends[code]] = value + 0.0
            ends[code] += not np.isnan(value)
    return ends


@kernel
def merge_classes(grouped: Floats, starts: Positions, ends: Positions, distinct: Floats, totals: Floats) -> int:
    """Merge sorted classes into `distinct` and `totals`, and return the number of rows written."""
    heads = starts.copy()
    found, left = 0, (ends - starts).sum()
    while left:
        least = np.inf
        for code in range(len(heads)):
            if heads[code] < ends[code]:
                least = min(least, grouped[heads[code]])
        for code in range(len(heads)):
            head = heads[code]
            while head < ends[code] and grouped[head] == least:
                head += 1
            totals[found, code] = head - heads[code]
            left -= head - heads[code]
            heads[code] = head
        distinct[found] = least
        found += 1
    return found


@kernel
def merge_two_classes(grouped: Floats, starts: Positions, ends: Positions, distinct: Floats, totals: Floats) -> int:
    """`merge_classes` for a binary target, with both heads in registers. Each class needs a spare place at its end."""
    first, second = starts[0], starts[1]
    # A NaN loses every comparison, so it marks the end of a class.
    grouped[ends[0]] = grouped[ends[1]] = np.nan
    row, last, non_events, events = -1, np.nan, 0, 0
    first_end = ends[0]
    for _ in range((ends - starts).sum()):
        is_event = (first == first_end) | (grouped[second] < grouped[first])
        value = grouped[second] if is_event else grouped[first]
        first += not is_event
        second += is_event
        repeats = value == last
        row += not repeats
        non_events = non_events * repeats + (not is_event)
        events = events * repeats + is_event
        distinct[row], totals[row, 0], totals[row, 1] = value, non_events, events
        last = value
    return row + 1
