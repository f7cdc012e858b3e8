"""Counting a column's distinct values by class. Adding 0.0 to a value turns -0.0 into 0.0."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Bytes, Floats, Integers
from polars_fe.kernels.jit import kernel

# Past this many distinct values the hash table leaves the cache, and sorting is faster.
MOST_HASHED = 1 << 13
_BLOCK = 512
_SLOT_BITS = 16
_LEFT_OUT = np.uint64(2**64 - 1)  # The bits of a NaN, so no value has them.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def count_by_hashing(
    values: Floats, codes: Bytes, classes: int, weights: Floats | None
) -> tuple[Floats, Floats] | None:
    """The distinct values, unsorted, and their weight in each class. None if there are too many."""
    most = min(len(values), MOST_HASHED)
    slots, keys, totals = (
        np.zeros(1 << _SLOT_BITS, np.uint16),
        np.empty(most + 2, np.uint64),
        np.zeros((most + 2, classes)),
    )
    found = _count_by_hashing(values, codes, weights, slots, keys, totals)
    if found < 0:
        return None
    counted = np.flatnonzero(keys[1:found] != _LEFT_OUT) + 1
    return keys.view(np.float64)[counted], totals[counted]


@kernel
def _count_by_hashing(
    values: Floats,
    codes: Bytes,
    weights: Floats | None,
    slots: NDArray[np.uint16],
    keys: NDArray[np.uint64],
    totals: Floats,
) -> int:
    """Returns where the entries end, or -1 if they did not fit. They start at 1, since a slot of 0 is free."""
    found, classes = 1, np.uint8(totals.shape[1])
    for row in range(len(values)):
        value, code = values[row] + 0.0, codes[row]
        weight = 1.0 if weights is None else weights[row]
        # One entry takes the rows that are left out, which is cheaper than a branch that cannot be predicted.
        is_kept = (value == value) & (code < classes) & (weight > 0)
        key = np.float64(value).view(np.uint64) | (np.uint64(is_kept) - np.uint64(1))
        # Whole numbers differ only in their high bits, which a product would not spread.
        slot = np.uint16((key ^ (key >> np.uint64(32))) * _GOLDEN_RATIO >> np.uint64(64 - _SLOT_BITS))
        while slots[slot] and keys[slots[slot]] != key:
            slot = np.uint16(slot + 1)
        if not slots[slot]:
            if found == len(keys):
                return -1
            slots[slot], keys[found] = found, key
            found += 1
        totals[slots[slot], np.uint8(code * is_kept)] += weight
    return found


@kernel
def place_among(values: Floats, folds: Bytes, bounds: Floats, slots: Integers, places: NDArray[np.integer]) -> None:
    """Write the slot of each value: its fold's `slots` at the number of its fold's `bounds` that are not above it.

    Each row of `bounds` ascends, and has NaN at its end up to a length that is a power of two.
    """
    width, all_bounds, all_slots = np.uint64(bounds.shape[1]), bounds.ravel(), slots.ravel()
    found = np.empty(_BLOCK, np.uint64)
    # Each step of the search is taken for a whole block, so that no row waits for another or for a branch.
    for start in range(0, len(values), _BLOCK):
        own_values, own_folds, own_places = values[start:], folds[start:], places[start:]
        rows, step = range(min(_BLOCK, len(own_values))), width >> np.uint64(1)
        for row in rows:
            found[row] = own_folds[row] * width
        while step:
            for row in rows:
                found[row] += step * np.uint64(all_bounds[found[row] + step - np.uint64(1)] <= own_values[row])
            step >>= np.uint64(1)
        for row in rows:
            own_places[row] = all_slots[found[row]]


@kernel
def look_up_levels(levels: Floats, folds: Bytes, slots: NDArray[np.integer], places: NDArray[np.integer]) -> None:
    """Write the slot of each row's level and fold. The last row of `slots` is for a missing level."""
    missing = float(len(slots) - 1)
    for row in range(len(levels)):
        places[row] = slots[np.int64(levels[row] if levels[row] < missing else missing), folds[row]]
