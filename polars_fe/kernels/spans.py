"""Reading columns where polars keeps them, a block at a time, so that one call of a kernel can take many.

Columns of one length count as one long column. Its `spans` have a row for each chunk of memory.
A kernel over spans starts with the numbers of its columns, their length, and the spans.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers, array_at
from polars_fe.kernels.tiers import helper, kernel_when_needed, long_helper

Function = TypeVar("Function", bound=Callable[..., Any])

START, LENGTH, KIND, VALUES, BITS, OFFSET = range(6)
"""`VALUES` and `BITS` are the addresses of Arrow's two buffers, and `OFFSET` is where the chunk begins in both.

A value whose bit is 0 is null. Without nulls, `BITS` may be 0.
"""
FLOAT64, FLOAT32, INT64, INT32 = range(4)

BLOCK = 256
"""So many values stay in the processor's first cache."""


def over_spans(function: Function) -> Function:
    return kernel_when_needed(function, work=lambda columns, rows, *_: len(columns) * rows)


@helper
def read_block(spans: Integers, rows: int, column: int, row: int, space: Floats) -> Floats:
    """As many values of a column from `row` on as `space` holds, with NaN for null."""
    block = space[: min(len(space), rows - row)]
    read(spans, column * rows + row, block)
    return block


@long_helper
def read(spans: Integers, position: int, out: Floats) -> None:
    span, beyond = 0, len(spans)
    while beyond - span > 1:
        middle = (span + beyond) // 2
        span, beyond = (middle, beyond) if spans[middle, START] <= position else (span, middle)
    skipped, done = position - spans[span, START], 0
    while done < len(out):
        count = min(spans[span, LENGTH] - skipped, len(out) - done)
        first, kind, address = spans[span, OFFSET] + skipped, spans[span, KIND], spans[span, VALUES]
        part = out[done : done + count]
        if kind == FLOAT64:
            copy(array_at(address + 8 * first, count, np.float64), part)
        elif kind == FLOAT32:
            copy(array_at(address + 4 * first, count, np.float32), part)
        elif kind == INT64:
            copy(array_at(address + 8 * first, count, np.int64), part)
        else:
            copy(array_at(address + 4 * first, count, np.int32), part)
        if spans[span, BITS]:
            _mark_nulls(spans[span, BITS], first, part)
        span, skipped, done = span + 1, 0, done + count


@helper
def copy(values: Any, out: Any) -> None:
    """numba's own `out[:] = values` is several times slower."""
    for row in range(len(values)):
        out[row] = values[row]


@helper
def _mark_nulls(address: int, first: int, values: Floats) -> None:
    own_bits, done = array_at(values.ctypes.data, len(values), np.int64), 0
    while done < len(values):
        byte, skipped = (first + done) >> 3, (first + done) & 7
        if skipped == 0 and done + 64 <= len(values):
            word, part = array_at(address + byte, 1, np.int64)[0], own_bits[done:]
            for lane in range(64):
                part[lane] |= ((word >> lane) & 1) - 1  # All ones are a NaN. A store of only those would be slower.
            done += 64
        else:
            own_bits[done] |= ((np.int64(array_at(address + byte, 1, np.uint8)[0]) >> skipped) & 1) - 1
            done += 1


@over_spans
def read_all(columns: Integers, rows: int, spans: Integers, out: Floats) -> None:
    for column in columns:
        for row in range(0, rows, BLOCK):
            read_block(spans, rows, column, row, out[column * rows + row :][:BLOCK])
