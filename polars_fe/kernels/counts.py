"""Counting a column of few distinct values by class, and finding the slot of each row."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Bytes, Floats, Integers
from polars_fe.kernels.jit import kernel

# Past this many distinct values the hash table leaves the cache, and sorting is faster.
MOST_HASHED = 1 << 13
_MOST_COUNTERS, _SAMPLE = 1 << 20, 1000
_COPIES = 4
"""Rows take turns among so many counters, so that those of a common value do not wait for each other."""
_BLOCK = 512
_SLOT_BITS = 16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def count_whole_numbers(values: Floats, codes: Bytes, classes: int) -> tuple[Floats, Floats] | None:
    """As `count_by_hashing`, for a long column of whole numbers that lie close together. None for any other."""
    sample = values[:: len(values) // _SAMPLE + 1]
    sample = sample[~np.isnan(sample)]
    if not len(sample) or not (abs(sample) < 2**31).all() or (sample != np.floor(sample)).any():
        return None
    margin = 4 * int(np.ptp(sample)) + 256  # The sample has missed the tails.
    low, size = int(sample.min()) - margin, int(np.ptp(sample)) + 2 * margin
    if size * (classes + 1) * _COPIES > min(len(values), _MOST_COUNTERS):
        return None
    copies = np.zeros((size + 1, classes + 1, _COPIES), np.int64)
    if not _count_whole_numbers(values, codes, float(low), copies):
        return None
    totals = np.einsum("vck->vc", copies[:-1, :-1])
    kept = np.flatnonzero(np.einsum("vc->v", totals))
    return (kept + low).astype(np.float64), totals[kept].astype(np.float64)


@kernel
def _count_whole_numbers(values: Floats, codes: Bytes, low: float, totals: Integers) -> bool:
    """Whether each value had a row in `totals`. The last row and the last column take what is left out."""
    beyond, width, no_class = float(len(totals) - 1), np.int32(totals.shape[1]), np.uint8(totals.shape[1] - 1)
    counters, all_totals = np.empty(_BLOCK, np.uint32), totals.ravel()
    for start in range(0, len(values), _BLOCK):
        own_values, own_codes, misfits = values[start : start + _BLOCK], codes[start:], 0
        for row in range(len(own_values)):  # Apart from the counting, this runs on vectors.
            value = own_values[row]
            fits = (value >= low) & (value < low + beyond) & (value == np.floor(value))
            misfits += (value == value) ^ fits
            counter = np.int32(value - low if fits else beyond) * width + min(own_codes[row], no_class)
            counters[row] = counter * _COPIES + row % _COPIES
        if misfits:
            return False
        for row in range(len(own_values)):
            all_totals[counters[row]] += 1
    return True


def count_by_hashing(
    values: Floats, codes: Bytes, classes: int, weights: Floats | None
) -> tuple[Floats, Floats] | None:
    """The distinct values, ascending, and their weight in each class. None if there are too many.

    Rows with a NaN, with a code of no class, or without weight are left out.
    """
    distinct = np.empty(min(len(values), MOST_HASHED) + 1)
    distinct[0] = -0.0  # A free slot leads to entry 0, and no value is kept as -0.0.
    slots, totals = np.zeros(1 << _SLOT_BITS, np.uint16), np.zeros((len(distinct), classes + 1))
    found = _count_by_hashing(values, codes, weights, slots, distinct.view(np.uint64), totals)
    if found < 0:
        return None
    # Rows that are left out were counted too, which is cheaper than a branch that cannot be predicted.
    distinct, totals = distinct[:found], totals[:found, :-1]
    kept = np.flatnonzero((np.einsum("vc->v", totals) > 0) & ~np.isnan(distinct))
    kept = kept[distinct[kept].argsort()]
    return distinct[kept], totals.take(kept, axis=0)


@kernel
def _count_by_hashing(
    values: Floats,
    codes: Bytes,
    weights: Floats | None,
    slots: NDArray[np.uint16],
    keys: NDArray[np.uint64],
    totals: Floats,
) -> int:
    """Returns the number of entries, or -1 if they did not fit."""
    found, no_class = 1, np.uint8(totals.shape[1] - 1)
    for row in range(len(values)):
        key = np.float64(values[row] + 0.0).view(np.uint64)  # Adding 0.0 turns -0.0 into 0.0.
        # Whole numbers differ only in their high bits, which a product would not spread.
        slot = np.uint16((key ^ (key >> np.uint64(32))) * _GOLDEN_RATIO >> np.uint64(64 - _SLOT_BITS))
        entry = slots[slot]
        if keys[entry] != key:
            while slots[slot] and keys[slots[slot]] != key:
                slot = np.uint16(slot + 1)
            if not slots[slot]:
                if found == len(keys):
                    return -1
                slots[slot], keys[found] = found, key
                found += 1
            entry = slots[slot]
        totals[entry, codes[row] if codes[row] < no_class else no_class] += 1.0 if weights is None else weights[row]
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
