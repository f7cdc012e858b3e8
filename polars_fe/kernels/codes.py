"""Numbering the groups of rows: by short texts, and by pairs of small codes."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Integers
from polars_fe.kernels.tiers import kernel_when_needed

Codes = NDArray[np.uint32]

MOST_TEXTS = 2**14
_SLOT_BITS = 16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NULL = np.uint64(2**64 - 2**32)
"""The view of no text: its length is 0, and yet it has bytes."""


@kernel_when_needed
def mark_pairs(firsts: Codes, seconds: Codes, seen: Flags) -> None:
    for row in range(len(firsts)):
        seen[firsts[row], seconds[row]] = True


@kernel_when_needed
def number_pairs(firsts: Codes, seconds: Codes, numbers: Codes, out: Codes) -> None:
    for row in range(len(firsts)):
        out[row] = numbers[firsts[row], seconds[row]]


@kernel_when_needed
def number_texts(views: NDArray[np.uint64], valid: NDArray[np.uint8], firsts: Integers, out: Codes) -> int:
    """Number the texts as they first occur, and give how many there are, or 0 if they are too many or too long.

    A view is two words, which hold a text of up to 12 bytes. `firsts` gets the row where each text first occurs.
    """
    slots, seen, count = np.zeros(2**_SLOT_BITS, np.uint16), np.empty((len(firsts) + 1, 2), np.uint64), 0
    for row in range(len(views)):
        low, high = views[row, 0], views[row, 1]
        if len(valid) and not valid[row]:
            low, high = _NULL, _NULL
        slot = ((low * _GOLDEN ^ high) * _GOLDEN) >> np.uint64(64 - _SLOT_BITS)
        while slots[slot] and (seen[slots[slot], 0] != low or seen[slots[slot], 1] != high):
            slot = (slot + np.uint64(1)) & np.uint64(2**_SLOT_BITS - 1)
        if not slots[slot]:
            if count == len(firsts) or low & np.uint64(2**32 - 1) > 12:
                return 0
            firsts[count], count = row, count + 1
            slots[slot], seen[count, 0], seen[count, 1] = count, low, high
        out[row] = slots[slot] - 1
    return count
