"""Counting a column's distinct values by class. Adding 0.0 to a value turns -0.0 into 0.0."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel

# Past this many distinct values the hash table leaves the cache, and sorting is faster.
MOST_HASHED = 1 << 13
_SLOT_BITS = 16
_FREE = 0xFFFF
_LEFT_OUT = np.uint64(2**64 - 1)  # The bits of a NaN, so no value has them.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _first_slot(bits: np.uint64) -> np.uint64:
    # Whole numbers differ only in their high bits, which a product would not spread.
    mixed = (bits ^ (bits >> np.uint64(32))) * _GOLDEN_RATIO
    return mixed >> np.uint64(64 - _SLOT_BITS)


@kernel
def count_by_hashing(
    values: Floats, codes: NDArray[np.int8], classes: int, weights: Floats | None
) -> tuple[bool, Floats, Floats]:
    """Whether there were few enough distinct values to finish; those values, unsorted; and their class weights."""
    # Entry 0 takes the rows that are left out, which is cheaper than a branch that cannot be predicted.
    slots = np.full(1 << _SLOT_BITS, _FREE, np.uint16)
    keys = np.empty(MOST_HASHED + 1, np.uint64)
    totals = np.zeros((MOST_HASHED + 1, classes))
    slots[_first_slot(_LEFT_OUT)], keys[0], found = 0, _LEFT_OUT, 1
    for row in range(len(values)):
        value, code = values[row] + 0.0, codes[row]
        weight = 1.0 if weights is None else weights[row]
        left_out = np.isnan(value) | (code < 0) | (not weight > 0)
        key = np.float64(value).view(np.uint64) | (_LEFT_OUT * np.uint64(left_out))
        slot = _first_slot(key)
        while slots[slot] != _FREE and keys[slots[slot]] != key:
            slot = (slot + np.uint64(1)) % np.uint64(1 << _SLOT_BITS)
        if slots[slot] == _FREE:
            if found > MOST_HASHED:
                return False, keys.view(np.float64), totals
            slots[slot], keys[found] = found, key
            found += 1
        totals[slots[slot], np.uint8(max(code, 0))] += weight
    return True, keys[1:found].view(np.float64), totals[1:found]


@kernel
def split_by_class(values: Floats, codes: NDArray[np.int8], classes: int, grouped: Floats) -> Integers:
    """Copy the values into `grouped` class by class, the last class first, and return each class's start and end.

    `grouped` needs one place more than there are values.
    """
    spans = np.empty((classes, 2), np.int64)
    end = 0
    for code in range(classes - 1, -1, -1):
        spans[code, 0] = end
        for row in range(len(values)):
            # An unwanted value is overwritten by the next, which is cheaper than a branch that cannot be predicted.
            value = values[row] + 0.0
            wanted = (codes[row] == code) & (not np.isnan(value))
            grouped[np.uint64(end)] = value
            end += wanted
        spans[code, 1] = end
    return spans


@kernel
def split_two_classes(values: Floats, codes: NDArray[np.int8], non_events: Floats, events: Floats) -> tuple[int, int]:
    """A faster `split_by_class` for a binary target: where the non-events start, and where the events end.

    Non-events fill their array from its far end, and it may be `values` itself. `events` needs one place to spare.
    """
    free, end = len(non_events) - 1, 0
    for row in range(len(values) - 1, -1, -1):
        value, code = values[row] + 0.0, codes[row]
        present = not np.isnan(value)
        non_events[np.uint64(free)] = events[np.uint64(end)] = value
        free -= present & (code == 0)
        end += present & (code == 1)
    return free + 1, end


@kernel
def merge_classes(grouped: Floats, spans: Integers, distinct: Floats, totals: Floats) -> int:
    """Merge sorted classes into `distinct` and `totals`, and return the number of rows written."""
    heads, ends = spans[:, 0].copy(), spans[:, 1]
    found, left = 0, ends[0]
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
def merge_two_classes(non_events: Floats, events: Floats, distinct: Floats, totals: Floats) -> int:
    """A faster `merge_classes` for a binary target. `non_events` may lie at the far end of `distinct`."""
    found, last, non_event_count, event_count = 0, np.nan, 0, 0
    head = 0
    for index in range(len(events) + 1):
        event = events[index] if index < len(events) else np.inf
        is_event = False
        while not is_event:
            value = non_events[np.uint64(head)] if head < len(non_events) else np.nan
            if value <= event:
                head += 1
            elif index < len(events):
                value, is_event = event, True
            else:
                break
            repeats = value == last
            found += not repeats
            non_event_count = non_event_count * repeats + (not is_event)
            event_count = event_count * repeats + is_event
            row = np.uint64(found - 1)
            distinct[row], totals[row, 0], totals[row, 1] = value, non_event_count, event_count
            last = value
    return found


@kernel
def subtract_counts(
    values: Floats, totals: Floats, part_values: Floats, part_totals: Floats, left_values: Floats, left_totals: Floats
) -> int:
    """Write a two-class count table less that of some of its rows, and return the number of values that are left."""
    found, head = 0, 0
    for row in range(len(values)):
        others, events = totals[row, 0], totals[row, 1]
        if head < len(part_values) and part_values[head] == values[row]:
            others, events = _less(others, part_totals[head, 0]), _less(events, part_totals[head, 1])
            head += 1
        left_values[found], left_totals[found, 0], left_totals[found, 1] = values[row], others, events
        found += others + events > 0
    return found


@kernel
def _less(whole: float, part: float) -> float:
    """Weights added in another order may leave a trace of rounding."""
    return whole - part if whole - part > 1e-13 * whole else 0.0


@kernel
def place_among(values: Floats, cuts: Floats, right_closed: bool, places: NDArray[np.int32]) -> None:
    """Write the interval of each value. The search has no branch, since each would be a guess."""
    for row in range(len(values)):
        value, first, width = values[row], 0, len(cuts) + 1
        while width > 1:
            half = width // 2
            cut = cuts[np.uint64(first + half - 1)]
            first += half * ((cut < value) | ((cut == value) & (not right_closed)))
            width -= half
        places[row] = first


@kernel
def count_runs(values: Floats) -> int:
    """At least 1."""
    runs, later = 1, values[1:]
    for row in range(len(later)):
        runs += later[row] != values[row]
    return runs
