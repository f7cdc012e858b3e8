"""Numbering the groups of rows: by short texts, and by pairs of small codes."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Integers, Words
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


def new_text_table() -> tuple[NDArray[np.uint16], Words]:
    """A hash table. Its slots hold a text's number, counted from 1, and the second array that text's view."""
    return np.zeros(2**_SLOT_BITS, np.uint16), np.empty(2 * MOST_TEXTS + 2, np.uint64)


@kernel_when_needed
def number_texts(
    views: Words,
    valid: Flags,
    start: int,
    slots: NDArray[np.uint16],
    seen: Words,
    count: int,
    firsts: Integers,
    out: Codes,
) -> int:
    """Number the texts of the rows from `start` on as they first occur. Give the new `count`, or 0 if it cannot.

    A view is two words, which hold a text of up to 12 bytes. `firsts` gets the row where each text first occurs.
    """
    one, own = np.uint64(1), out[start:]
    for row in range(len(views)):
        low, high = views[row, 0], views[row, 1]
        if len(valid):
            kept = np.uint64(0) - np.uint64(valid[row])  # All bits or none, so that there is no branch to guess.
            low, high = low & kept | _NULL & ~kept, high & kept
        slot = ((low * _GOLDEN ^ high) * _GOLDEN) >> np.uint64(64 - _SLOT_BITS)
        number = np.uint64(slots[slot])
        while (seen[number + number] != low) | (seen[number + number + one] != high) | (number == 0):
            if number:
                slot = (slot + one) & np.uint64(2**_SLOT_BITS - 1)
            elif count == MOST_TEXTS or low & np.uint64(2**32 - 1) > 12:
                return 0
            else:
                firsts[count], count = start + row, count + 1
                slots[slot], seen[2 * count], seen[2 * count + 1] = count, low, high
            number = np.uint64(slots[slot])
        own[row] = number - one
    return count
