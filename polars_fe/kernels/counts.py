"""Counting a column's distinct values by class. Adding 0.0 to a value turns -0.0 into 0.0."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Bytes, Floats, Integers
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
def count_by_hashing(values: Floats, codes: Bytes, classes: int, weights: Floats | None) -> tuple[bool, Floats, Floats]:
    """Whether there were few enough distinct values to finish; those values, unsorted; and their class weights."""
    # Entry 0 takes the rows that are left out, which is cheaper than a branch that cannot be predicted.
    slots = np.full(1 << _SLOT_BITS, _FREE, np.uint16)
    keys = np.empty(MOST_HASHED + 1, np.uint64)
    totals = np.zeros((MOST_HASHED + 1, classes))
    slots[_first_slot(_LEFT_OUT)], keys[0], found = 0, _LEFT_OUT, 1
    for row in range(len(values)):
        value, code = values[row] + 0.0, codes[row]
        weight = 1.0 if weights is None else weights[row]
        left_out = np.isnan(value) | (code >= classes) | (not weight > 0)
        key = np.float64(value).view(np.uint64) | (_LEFT_OUT * np.uint64(left_out))
        slot = _first_slot(key)
        while slots[slot] != _FREE and keys[slots[slot]] != key:
            slot = (slot + np.uint64(1)) % np.uint64(1 << _SLOT_BITS)
        if slots[slot] == _FREE:
            if found > MOST_HASHED:
                return False, keys.view(np.float64), totals
            slots[slot], keys[found] = found, key
            found += 1
        totals[slots[slot], min(code, np.uint8(classes - 1))] += weight
    return True, keys[1:found].view(np.float64), totals[1:found]


@kernel
def place_among(
    values: Floats, folds: Bytes, cuts: Floats, special: Floats, slots: Integers, places: NDArray[np.integer]
) -> None:
    """Write the slot of each value among the cuts of its row's fold.

    `cuts` has a row for each fold, padded with NaN to a power of two less one. A value on a cut goes above it.
    `slots` has each fold's first slot, then those of the `special` codes, and last that of a missing value.
    """
    for row in range(len(values)):
        value, fold = values[row], folds[row]
        place, step = np.uint64(0), np.uint64(cuts.shape[1] + 1) >> np.uint64(1)
        while step:  # The search has no branch, since each would be a guess.
            place += step * np.uint64(cuts[fold, place + step - np.uint64(1)] <= value)
            step >>= np.uint64(1)
        # A NaN is below every cut.
        kind = (len(special) + 1) * np.isnan(value)
        slot = slots[fold, np.uint64(kind)] + np.int64(place)
        for code in range(len(special)):
            slot = slots[fold, code + 1] if value == special[code] else slot
        places[row] = slot


@kernel
def look_up_levels(levels: Floats, folds: Bytes, slots: NDArray[np.integer], places: NDArray[np.integer]) -> None:
    """Write the slot of each row's level and fold. The last row of `slots` is for a missing level."""
    missing = float(len(slots) - 1)
    for row in range(len(levels)):
        places[row] = slots[np.int64(levels[row] if levels[row] < missing else missing), folds[row]]
