"""Counting a column in ordered cells, without a sort.

With its sign folded, a float's bits are a key that rises with its value. The range of the keys is cut into equal
stretches, and each stretch into as many equal cells as suit the rows that a sample finds in it.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Bytes, Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

NO_CELL = 0xFFFF
_STRETCH_BITS = 12
_BLOCK, _MOST_RUNS = 512, 24
_GATHER = np.uint64(0x0102040810204080)
Cells = NDArray[np.uint16]


class CellMap(NamedTuple):
    """A key's cell is `(key - low >> shift) + first`, with the shift and the first of its stretch."""

    low: int
    high: int
    """Keys outside these two go to the outer cells."""
    stretch_shift: int
    shifts: NDArray[np.uint64]
    firsts: NDArray[np.uint64]

    @classmethod
    def of(cls, sample: Floats, cells: int) -> "CellMap":
        """A map to about so many cells. The sample only sets their widths."""
        keys = cast(Any, _key).py_func((sample[~np.isnan(sample)] + 0.0).view(np.int64))
        low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
        shift = max((high - low).bit_length() - _STRETCH_BITS, 0)
        stretches = np.arange((high - low >> shift) + 1, dtype=np.uint64)
        found = np.bincount(((keys - low).view(np.uint64) >> shift).astype(np.int64), minlength=len(stretches))
        bits = np.log2(np.maximum(found * (cells / max(len(keys), 1)), 1)).round().clip(max=shift).astype(np.uint64)
        return cls(low, high, shift, shift - bits, (1 << bits).cumsum() - (stretches + 1 << bits))


@inlined
def _key(bits: np.int64) -> np.int64:
    return bits ^ (bits >> 63) & (2**63 - 1)


@kernel
def count_cells(values: Floats, codes: Bytes, cell_map: CellMap, cells: Cells, counts: NDArray[np.uint32]) -> None:
    """Write each row's cell, and count it in its class. A row without a value or a class is in `NO_CELL`."""
    low, high, stretch_shift, shifts, firsts = cell_map
    classes, all_counts = np.uint8(counts.shape[1]), counts.ravel()
    offsets, counters = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint32)
    # Apart, the first and the third loop run on vectors, and so have no branch to guess.
    for start in range(0, len(values), _BLOCK):
        own_values, own_codes, own_cells = values[start : start + _BLOCK], codes[start:], cells[start:]
        rows = range(len(own_values))
        for row in rows:
            key = _key(np.float64(own_values[row] + 0.0).view(np.int64))
            offsets[row] = min(max(int(key), low), high) - low
        for row in rows:
            stretch = offsets[row] >> np.uint64(stretch_shift)
            own_cells[row] = (offsets[row] >> shifts[stretch]) + firsts[stretch]
        for row in rows:
            left_out = np.uint16(0 if (own_values[row] == own_values[row]) & (own_codes[row] < classes) else NO_CELL)
            own_cells[row] |= left_out
            counters[row] = own_cells[row] * classes + (own_codes[row] & ~left_out)
        for row in rows:
            all_counts[counters[row]] += 1


def runs_around(cells: Integers | Cells) -> Cells:
    """A few runs that cover these cells, each as its first cell and the distance to its last."""
    cells = np.unique(cells).astype(np.uint16)
    gaps = np.diff(cells)
    breaks = np.sort(np.argsort(gaps)[::-1][: min(_MOST_RUNS - 1, np.count_nonzero(gaps > 1))])
    firsts, lasts = np.append(cells[:1], cells[breaks + 1]), np.append(cells[breaks], cells[-1:])
    return np.column_stack([firsts, lasts - firsts])


@kernel
def rows_in(cells: Cells, wanted: Bytes, runs: Cells, rows: Integers) -> None:
    """Write the rows whose cell is wanted, and so in one of the `runs`. `rows` needs one place to spare."""
    found, near = np.uint64(0), np.zeros(_BLOCK, np.uint8)
    words = near.view(np.uint64)
    for start in range(0, len(cells), _BLOCK):
        own = cells[start : start + _BLOCK]
        for row in range(_BLOCK):
            near[row] = 0
        for run in range(len(runs)):  # Comparing with each runs on vectors, which looking a cell up does not.
            first, length = runs[run, 0], runs[run, 1]
            for row in range(len(own)):
                near[row] |= np.uint8(np.uint16(own[row] - first) <= length)
        for first in range(0, _BLOCK, 64):
            bits = np.uint64(0)
            for word in range(8):  # The product gathers the lowest bits of eight bytes in its highest.
                bits |= (words[first // 8 + word] * _GATHER >> np.uint64(56)) << np.uint64(8 * word)
            while bits:
                row = np.uint64(first) + trailing_zeros(bits)
                rows[found] = start + np.int64(row)
                found, bits = found + wanted[own[row]], bits & (bits - np.uint64(1))
