"""Finding rows by their exact contents, in an open-addressing hash table."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Integers
from polars_fe.kernels.jit import kernel


@kernel
def probe(rows: NDArray[np.uint64], slots: Integers, wanted: NDArray[np.uint64], insert: bool) -> Integers:
    """The first of `rows` that equals each row of `wanted`, or -1.

    `slots` has a power of two of entries, more than there are rows. Start it at -1, and fill it by one call with
    `insert` and `rows` as `wanted`.
    """
    found = np.empty(len(wanted), np.int64)
    mask = len(slots) - 1
    # Hashing everything first lets the processor overlap the cache misses of the second loop.
    for row in range(len(wanted)):
        code = np.uint64(0)
        for column in range(wanted.shape[1]):
            code = _mix(_mix(code ^ wanted[row, column]))
        found[row] = np.int64(code) & mask
    for row in range(len(wanted)):
        slot = found[row]
        while slots[slot] >= 0 and _differ(rows, slots[slot], wanted, row):
            slot = (slot + 1) & mask
        if insert and slots[slot] < 0:
            slots[slot] = row
        found[row] = slots[slot]
    return found


@kernel
def _mix(code: np.uint64) -> np.uint64:
    code *= np.uint64(0x9E3779B97F4A7C15)
    return code ^ (code >> np.uint64(32))


@kernel
def _differ(rows: NDArray[np.uint64], row: int, others: NDArray[np.uint64], other: int) -> bool:
    different = False
    for column in range(rows.shape[1]):
        different |= rows[row, column] != others[other, column]
    return different


@kernel
def copy_numbers(firsts: Integers) -> Integers:
    """How many equal rows come before each row, from the first that equals it."""
    numbers, seen = np.empty(len(firsts), np.int64), np.zeros(len(firsts), np.int64)
    for row in range(len(firsts)):
        numbers[row] = seen[firsts[row]]
        seen[firsts[row]] += 1
    return numbers
