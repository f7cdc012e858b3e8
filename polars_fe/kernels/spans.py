"""Reading columns where polars keeps them, so that one call of a kernel can take many.

Columns of one length count as one long column. Its `spans` have a row for each chunk of memory.
A kernel over spans starts with the numbers of its columns, their length, and the spans.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at, fetch_early
from polars_fe.kernels.lanes import LANES, Lanes, load, mask_of, store, where
from polars_fe.kernels.tiers import helper, kernel_when_needed, long_helper

Function = TypeVar("Function", bound=Callable[..., Any])

START, LENGTH, KIND, VALUES, BITS, OFFSET = range(6)
"""`VALUES` and `BITS` are the addresses of Arrow's two buffers, and `OFFSET` is where the chunk begins in both.

A value whose bit is 0 is null. Without nulls, `BITS` may be 0.
"""
FLOAT64, INT64, FLOAT32, INT32 = range(4)

_AHEAD = 2048


def over_spans(function: Function) -> Function:
    return kernel_when_needed(function, work=lambda columns, rows, *_: len(columns) * rows)


@kernel_when_needed
def spans_of(chunks: Integers, kind: int) -> Integers:
    """From the address of each chunk's `ArrowArray`, as Arrow's C data interface lays that out."""
    spans, start = np.empty((len(chunks), 6), np.int64), 0
    for at in range(len(chunks)):
        length, _, offset, _, _, buffers = array_at(chunks[at], 6, np.int64)
        spans[at, BITS], spans[at, VALUES] = array_at(buffers, 2, np.int64)
        spans[at, START], spans[at, LENGTH], spans[at, KIND], spans[at, OFFSET] = start, length, kind, offset
        start += length
    return spans


@long_helper
def new_space() -> Floats:
    """For `read_lanes`: room for its values, and then the number of the span that was last read."""
    return np.zeros(LANES + 1)


@helper
def read_lanes(spans: Integers, rows: int, column: int, row: int, space: Floats) -> Lanes:
    """The values of a column from `row` on, with NaN for null and past its end."""
    span = np.uint64(space[LANES])
    skipped = column * rows + row - spans[span, START]
    if not 0 <= skipped <= spans[span, LENGTH] - 64:  # The quick way below loads 64 validity bits.
        for lane in range(LANES):
            space[lane] = np.nan
        space[LANES] = read(spans, column * rows + row, space.ctypes.data, min(LANES, rows - row))
        return load(space.ctypes.data)
    kind, first, bits = spans[span, KIND], spans[span, OFFSET] + skipped, spans[span, BITS]
    address = spans[span, VALUES] + (8 if kind <= INT64 else 4) * first
    for line in range(0, 8 * LANES, 64):
        fetch_early(address + _AHEAD + line)
    if kind == FLOAT64:
        values = load(address)
    elif kind == INT64:
        values = load(address, np.int64)
    elif kind == FLOAT32:
        values = load(address, np.float32)
    else:
        values = load(address, np.int32)
    valid = array_at(bits + (first >> 3), 1, np.int64)[0] >> (first & 7) if bits else -1
    return where(mask_of(valid), values, np.nan)


@helper
def finite(values: Lanes) -> Lanes:
    """With NaN for an infinity."""
    return where(abs(values) < np.inf, values, np.nan)


@helper
def group_at(places: NDArray[np.uint32], row: int) -> np.uint64:
    """Unsigned numbers spare a test for a negative index."""
    return np.uint64(places[np.uint64(row)])


@long_helper
def read(spans: Integers, position: int, target: int, size: int) -> int:
    """Write a few values of the long column at the address `target`, and give the number of their last span."""
    span, beyond, out = 0, len(spans), array_at(target, size, np.float64)
    while beyond - span > 1:
        middle = (span + beyond) // 2
        span, beyond = (middle, beyond) if spans[middle, START] <= position else (span, middle)
    for lane in range(size):
        while position + lane >= spans[span, START] + spans[span, LENGTH]:
            span += 1
        kind, address, bits = spans[span, KIND], spans[span, VALUES], spans[span, BITS]
        at = spans[span, OFFSET] + position + lane - spans[span, START]
        if bits and not array_at(bits + (at >> 3), 1, np.uint8)[0] >> (at & 7) & 1:
            out[lane] = np.nan
        elif kind == FLOAT64:
            out[lane] = array_at(address + 8 * at, 1, np.float64)[0]
        elif kind == INT64:
            out[lane] = array_at(address + 8 * at, 1, np.int64)[0]
        elif kind == FLOAT32:
            out[lane] = array_at(address + 4 * at, 1, np.float32)[0]
        else:
            out[lane] = array_at(address + 4 * at, 1, np.int32)[0]
    return span


@over_spans
def scatter_all(columns: Integers, rows: int, spans: Integers, places: Integers, outs: Integers) -> None:
    """Write each row's value at its place in an array, whose address is the column's among `outs`."""
    space = new_space()
    for column in columns:
        out = array_at(outs[column], rows, np.float64)
        for row in range(0, rows, LANES):
            store(read_lanes(spans, rows, column, row, space), space.ctypes.data)
            for lane in range(min(LANES, rows - row)):
                fetch_early(outs[column] + 8 * places[np.uint64(min(row + lane + LANES, rows - 1))])
                out[np.uint64(places[np.uint64(row + lane)])] = space[lane]
