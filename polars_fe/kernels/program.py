"""Running a short program of arithmetic on columns. It goes block by block, so no partial result leaves the cache.

A register holds a block of floats. NaN is missing, and a flag is 0 or 1.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at, fetch_early
from polars_fe.kernels.spans import BLOCK, FLOAT32, FLOAT64, copy, groups_of, over_spans, read_block
from polars_fe.kernels.tiers import helper

ADD, SUBTRACT, MULTIPLY, DIVIDE, ABS, FILL, CLIP, LESS, EQUAL, OR, CHOOSE, PICK, CONSTANT = range(13)
"""An instruction is one of these and three registers. Register 0 is the column, and each instruction writes the next.

`PICK` and `CONSTANT` name a table in place of a register. It has a value for each column and group.
"""
FLAGS = -1
"""The kind of a Boolean result."""


@over_spans
def run_program(
    columns: Integers,
    rows: int,
    spans: Integers,
    program: Integers,
    tables: Floats,
    places: NDArray[np.uint32],
    kind: int,
    addresses: Integers,
    nulls: Integers,
) -> None:
    """Write the last register of each column at its two `addresses`, as Arrow's bits and values. Count its `nulls`."""
    space = np.zeros((len(program) + 1) * (BLOCK + 8))  # The first register is the space of `read_block`.
    for column in columns:
        bits, values = addresses[column, 0], addresses[column, 1]
        for row in range(0, rows, BLOCK):
            size = len(read_block(spans, rows, column, row, space))
            for at in range(len(program)):
                code, a, b, c = program[at, 0], program[at, 1], program[at, 2], program[at, 3]
                out = _register(space, at + 1)
                if code == PICK:
                    table = array_at(
                        tables.ctypes.data + 8 * (a * tables.shape[1] + column) * tables.shape[2],
                        tables.shape[2],
                        np.float64,
                    )
                    groups = groups_of(places, row)
                    for lane in range(size):
                        out[lane] = table[groups[lane]]
                elif code != CONSTANT:
                    _compute(code, _register(space, a), _register(space, b), _register(space, c), out)
                elif row == 0:
                    for lane in range(size):
                        out[lane] = tables[a, column, 0]
            result, words = _register(space, len(program)), (size + 63) // 64
            if kind == FLOAT64:
                copy(result[:size], array_at(values + 8 * row, size, np.float64))
                for line in range(0, 8 * BLOCK, 64):
                    fetch_early(values + 8 * (row + 2 * BLOCK) + line)
            elif kind == FLOAT32:
                copy(result[:size], array_at(values + 4 * row, size, np.float32))
            else:
                _mark_from(result, 1.0, array_at(values + row // 8, words, np.int64))
            missing = 0
            for lane in range(size):
                missing += result[lane] != result[lane]
            nulls[column] += missing
            valid = array_at(bits + row // 8, words, np.int64)
            if missing:
                _mark_from(result, -np.inf, valid)
            else:
                for word in range(words):
                    valid[word] = -1


@helper
def _register(space: Floats, number: int) -> Floats:
    return array_at(space.ctypes.data + 8 * (BLOCK + 8) * number, BLOCK, np.float64)


@helper
def _mark_from(values: Floats, least: float, words: Integers) -> None:
    """A bit for each value: whether it is at least so large."""
    for word in range(len(words)):
        bits, part = np.int64(0), values[64 * word :]
        for lane in range(64):
            bits |= np.int64(part[lane] >= least) << lane
        words[word] = bits


@helper
def _compute(code: int, a: Floats, b: Floats, c: Floats, out: Floats) -> None:
    lanes = range(len(out))
    if code == ADD:
        for lane in lanes:
            out[lane] = a[lane] + b[lane]
    elif code == SUBTRACT:
        for lane in lanes:
            out[lane] = a[lane] - b[lane]
    elif code == MULTIPLY:
        for lane in lanes:
            out[lane] = a[lane] * b[lane]
    elif code == DIVIDE:
        for lane in lanes:
            out[lane] = a[lane] / (b[lane] if b[lane] != 0 else np.nan)
    elif code == ABS:
        for lane in lanes:
            out[lane] = abs(a[lane])
    elif code == FILL:
        for lane in lanes:
            x, other = a[lane], b[lane]
            out[lane] = x if x == x else other
    elif code == CLIP:
        for lane in lanes:
            x, low, high = a[lane], b[lane], c[lane]
            out[lane] = low if x < low else high if x > high else x
    elif code == LESS:
        for lane in lanes:
            out[lane] = 1.0 if a[lane] < b[lane] else 0.0 if a[lane] >= b[lane] else np.nan
    elif code == EQUAL:
        for lane in lanes:
            x, y = a[lane], b[lane]
            out[lane] = 1.0 if x == y else 0.0 if (x < y) | (x > y) else np.nan
    elif code == OR:
        for lane in lanes:
            x, y = a[lane], b[lane]
            out[lane] = 1.0 if (x == 1) | (y == 1) else x + y
    else:
        for lane in lanes:
            chosen, other = b[lane], c[lane]
            out[lane] = chosen if a[lane] == 1 else other
