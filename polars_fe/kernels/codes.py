"""Numbering the groups of rows: by texts, and by pairs of small codes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Integers, Words, array_at
from polars_fe.kernels.tiers import helper, kernel_when_needed

Codes = NDArray[np.uint32]

_SHORT, _LONGEST = 12, 128
_LOW_HALF = np.uint64(2**32 - 1)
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
def count_codes(codes: Codes, sizes: Integers) -> None:
    for row in range(len(codes)):
        sizes[codes[row]] += 1


class TextTable(NamedTuple):
    """The distinct texts so far, numbered from 1 as they first occur."""

    slots: Codes
    """A hash table of their numbers."""
    keys: Words
    """Two words for each: a short text's view, or the start of a long text's view and a hash of its bytes."""
    addresses: Integers
    """Where the bytes of each long one are."""
    firsts: Integers
    """The row where each first occurs, from place 0."""

    @classmethod
    def for_rows(cls, rows: int) -> "TextTable":
        most = most_texts(rows)
        addresses, firsts = np.empty(most + 1, np.int64), np.empty(most, np.int64)
        return cls(np.zeros(4 * most, np.uint32), np.empty(2 * most + 2, np.uint64), addresses, firsts)


def most_texts(rows: int) -> int:
    """A power of two. A column with more distinct values is left to polars, and little time is lost in finding out."""
    return 1 << min(max(rows.bit_length() - 3, 14), 18)


@kernel_when_needed
def number_texts(
    views: Words,
    valid: Flags,
    buffers: Integers | None,
    start: int,
    table: TextTable,
    count: int,
    out: Codes,
) -> int:
    """Number the texts of the rows from `start` on. Give the new `count` of the table, or 0 if it cannot.

    A view is two words, which hold a text of up to 12 bytes. A longer one lies in one of the `buffers`, by address.
    """
    one, own, (slots, keys, addresses, firsts) = np.uint64(1), out[start:], table
    last_slot = np.uint64(len(slots) - 1)
    for row in range(len(views)):
        low, high = views[row, 0], views[row, 1]
        if len(valid):
            kept = np.uint64(0) - np.uint64(valid[row])  # All bits or none, so that there is no branch to guess.
            low, high = low & kept | _NULL & ~kept, high & kept
        size, address = int(np.int64(low & _LOW_HALF)), 0
        if buffers is not None and size > _SHORT:
            address = int(buffers[high & _LOW_HALF] + np.int64(high >> np.uint64(32)))
            high = _hash_of(address, size)
        slot = ((low * _GOLDEN ^ high) * _GOLDEN) >> np.uint64(44) & last_slot
        number = np.uint64(slots[slot])
        while (keys[number + number] != low) | (keys[number + number + one] != high) | (number == 0) or (
            buffers is not None and size > _SHORT and _differ(address, addresses[number], size)
        ):
            if number:
                slot = (slot + one) & last_slot
            elif count == len(firsts) or size > _LONGEST:
                return 0
            else:
                firsts[count], count = start + row, count + 1
                slots[slot], keys[2 * count], keys[2 * count + 1], addresses[count] = count, low, high, address
            number = np.uint64(slots[slot])
        own[row] = number - one
    return count


@helper
def _word(address: int, size: int, at: int) -> np.uint64:
    """The last word of a text overlaps the one before it."""
    return np.uint64(array_at(address + min(at, size - 8), 1, np.uint64)[0])


@helper
def _hash_of(address: int, size: int) -> np.uint64:
    found, at = np.uint64(0), 0
    while at < size:  # Most texts take one turn, so the branch is easy to guess.
        for step in range(0, 32, 8):
            found = (found ^ found >> np.uint64(29) ^ _word(address, size, at + step)) * _GOLDEN
        at += 32
    return found


@helper
def _differ(address: int, other: int, size: int) -> bool:
    bits, at = np.uint64(0), 0
    while at < size:
        for step in range(0, 32, 8):
            bits |= _word(address, size, at + step) ^ _word(other, size, at + step)
        at += 32
    return bool(bits)


@kernel_when_needed
def number_categories(stored: Codes, numbers: Codes, firsts: Integers, out: Codes) -> int:
    """`number_texts` for the numbers that categories are `stored` as. `numbers` has a 0 for each."""
    count = 0
    for row in range(len(stored)):
        if not numbers[stored[row]]:
            if count == len(firsts):
                return 0
            firsts[count], count = row, count + 1
            numbers[stored[row]] = count
        out[row] = numbers[stored[row]] - 1
    return count
