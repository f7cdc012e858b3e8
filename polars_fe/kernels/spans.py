"""Reading columns where polars keeps them, a block at a time, so that one call of a kernel can take many.

Columns of one length count as one long column. Its `spans` have a row for each chunk of memory.
A kernel over spans starts with the numbers of its columns, their length, and the spans.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at, fetch_early
from polars_fe.kernels.tiers import helper, kernel_when_needed, long_helper

Function = TypeVar("Function", bound=Callable[..., Any])

START, LENGTH, KIND, VALUES, BITS, OFFSET = range(6)
"""`VALUES` and `BITS` are the addresses of Arrow's two buffers, and `OFFSET` is where the chunk begins in both.

A value whose bit is 0 is null. Without nulls, `BITS` may be 0.
"""
FLOAT64, FLOAT32, INT64, INT32 = range(4)

BLOCK = 128
"""So few values are worked on in less time than the next ones take to arrive from memory."""
_AHEAD = 2048


def over_spans(function: Function) -> Function:
    return kernel_when_needed(function, work=lambda columns, rows, *_: len(columns) * rows)


@helper
def new_space() -> Floats:
    """For `read_block`: a block, and then the number of the span that was last read."""
    return np.zeros(BLOCK + 1)


@helper
def read_block(spans: Integers, rows: int, column: int, row: int, space: Floats) -> Floats:
    """The block of a column from `row` on, with NaN for null. Only a column's last block is short."""
    size, span = min(BLOCK, rows - row), np.uint64(space[BLOCK])
    skipped = column * rows + row - spans[span, START]
    if size == BLOCK and 0 <= skipped <= spans[span, LENGTH] - BLOCK - 8 and spans[span, KIND] == FLOAT64:
        first = spans[span, OFFSET] + skipped
        for at in range(0, BLOCK, 64):
            address, word = spans[span, VALUES] + 8 * (first + at), _word(spans[span, BITS], first + at)
            for line in range(0, 512, 64):
                fetch_early(address + _AHEAD + line)
            _copy_valid(address, word, space.ctypes.data + 8 * at)
    else:
        space[BLOCK] = read(spans, column * rows + row, space.ctypes.data, size)
    return array_at(space.ctypes.data, size, np.float64)  # A slice would count references, which is slow.


@helper
def groups_of(places: NDArray[np.uint32], row: int) -> NDArray[np.uint32]:
    """`places[row:]`"""
    return array_at(places.ctypes.data + 4 * row, len(places) - row, np.uint32)


@helper
def _word(bits: int, first: int) -> Any:
    """The 64 bits from `first` on. It reads nine bytes."""
    if not bits:
        return -1
    address, shift = bits + (first >> 3), np.uint64(first & 7)
    low, high = array_at(address, 1, np.uint64)[0], np.uint64(array_at(address + 8, 1, np.uint8)[0])
    return np.uint64(low >> shift | high << (np.uint64(63) - shift) << np.uint64(1)).view(np.int64)


@helper
def _copy_valid(source: int, word: int, target: int) -> None:
    values, out = array_at(source, 64, np.int64), array_at(target, 64, np.int64)
    for lane in range(64):
        out[lane] = values[lane] | (((word >> lane) & 1) - 1)  # All ones are a NaN.


@long_helper
def read(spans: Integers, position: int, target: int, size: int) -> int:
    """Write any values of the long column at the address `target`, and give the number of their last span."""
    span, beyond = 0, len(spans)
    while beyond - span > 1:
        middle = (span + beyond) // 2
        span, beyond = (middle, beyond) if spans[middle, START] <= position else (span, middle)
    skipped = position - spans[span, START]
    while size:
        count, first = min(spans[span, LENGTH] - skipped, size), spans[span, OFFSET] + skipped
        kind, address, bits = spans[span, KIND], spans[span, VALUES], spans[span, BITS]
        out, unmarked = array_at(target, count, np.float64), array_at(target, count, np.int64)
        if kind == FLOAT64:
            copy(array_at(address + 8 * first, count, np.float64), out)
        elif kind == FLOAT32:
            copy(array_at(address + 4 * first, count, np.float32), out)
        elif kind == INT64:
            copy(array_at(address + 8 * first, count, np.int64), out)
        else:
            copy(array_at(address + 4 * first, count, np.int32), out)
        for at in range(0, count if bits else 0, 64):
            if skipped + at + 72 <= spans[span, LENGTH]:
                word = _word(bits, first + at)
            else:
                word = 0
                for bit in range(first + at, first + min(at + 64, count)):
                    word |= np.int64((array_at(bits + (bit >> 3), 1, np.uint8)[0] >> (bit & 7)) & 1) << (
                        bit - first - at
                    )
            part = unmarked[at : at + 64]
            for lane in range(len(part)):
                part[lane] |= ((word >> lane) & 1) - 1
        span, skipped, target, size = span + 1, 0, target + 8 * count, size - count
    return span - 1


@helper
def copy(values: Any, out: Any) -> None:
    """numba's own `out[:] = values` is several times slower."""
    for row in range(len(values)):
        out[row] = values[row]


@over_spans
def read_all(columns: Integers, rows: int, spans: Integers, out: Floats) -> None:
    for column in columns:
        for start in range(column * rows, (column + 1) * rows, 2**11):
            read(spans, start, out.ctypes.data + 8 * start, min(2**11, (column + 1) * rows - start))
