"""Running a short program of arithmetic on columns. It goes block by block, so no partial result leaves the cache.

A register holds a block of floats. NaN is missing, and a flag is 0 or 1.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at, fetch_early
from polars_fe.kernels.lanes import LANES, Lanes, bits_of, load, spread, store, where
from polars_fe.kernels.spans import FLOAT32, FLOAT64, group_at, new_space, over_spans, read_lanes
from polars_fe.kernels.tiers import helper

ADD, SUBTRACT, MULTIPLY, DIVIDE, ABS, FILL, CLIP, LESS, EQUAL, OR, CHOOSE, PICK, CONSTANT = range(13)
"""An instruction is one of these and three registers. Register 0 is the column, and each instruction writes the next.

`PICK` and `CONSTANT` name a table in place of a register. It has a value for each column and group.
"""
FLAGS = -1
"""The kind of a Boolean result."""
_BLOCK = 4 * LANES
"""So few values are worked on in less time than the next ones take to arrive from memory."""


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
) -> None:
    """Write the last register of each column at its two `addresses`, as Arrow's bits and values, in whole lanes."""
    space, registers = new_space(), np.zeros((len(program) + 2) * _BLOCK)
    first = (registers.ctypes.data + 63) // 64 * 64  # So that no vector lies in two lines of the cache.
    for column in columns:
        bits, values = addresses[0, column], addresses[1, column]
        for row in range(0, rows, _BLOCK):
            size = min(_BLOCK, rows - row)
            for lane in range(0, size, LANES):
                store(read_lanes(spans, rows, column, row + lane, space), first + 8 * lane)
            out = first
            for at in range(len(program)):
                code, a, b, c = program[at, 0], program[at, 1], program[at, 2], program[at, 3]
                out += 8 * _BLOCK
                if code == PICK:
                    picked = array_at(out, size, np.float64)
                    start = tables.ctypes.data + 8 * (a * tables.shape[1] + column) * tables.shape[2]
                    table = array_at(start, tables.shape[2], np.float64)
                    for lane in range(size):
                        picked[lane] = table[group_at(places, row + lane)]
                elif code != CONSTANT:
                    for lane in range(0, _BLOCK, LANES):
                        x, y, z = _lanes(first, a, lane), _lanes(first, b, lane), _lanes(first, c, lane)
                        store(_computed(code, x, y, z), out + 8 * lane)
                elif row == 0:
                    for lane in range(0, _BLOCK, LANES):
                        store(spread(tables[a, column, 0]), out + 8 * lane)
            for lane in range(0, size, LANES):
                result, place = load(out + 8 * lane), row + lane
                if kind == FLOAT64:
                    store(result, values + 8 * place)
                    for line in range(0, 8 * LANES, 64):
                        fetch_early(values + 8 * (place + 2 * _BLOCK) + line)
                elif kind == FLOAT32:
                    store(result, values + 4 * place, np.float32)
                else:
                    array_at(values + place // 8, 1, np.uint32)[0] = bits_of(result == 1.0)
                array_at(bits + place // 8, 1, np.uint32)[0] = bits_of(result == result)
    registers[0] = 0  # This keeps them alive: numba would free them, as the loops use only their address.


@helper
def _lanes(first: int, register: int, lane: int) -> Lanes:
    return load(first + 8 * (register * _BLOCK + lane))


@helper
def _computed(code: int, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if code == ADD:
        return a + b
    if code == SUBTRACT:
        return a - b
    if code == MULTIPLY:
        return a * b
    if code == DIVIDE:
        return a / where(b == 0.0, np.nan, b)
    if code == ABS:
        return abs(a)
    if code == FILL:
        return where(a == a, a, b)
    if code == CLIP:
        return where(a < b, b, where(a > c, c, a))
    if code == LESS:
        return where(a < b, 1.0, where(a >= b, 0.0, np.nan))
    if code == EQUAL:
        return where(a == b, 1.0, where((a < b) | (a > b), 0.0, np.nan))
    if code == OR:
        return where((a == 1.0) | (b == 1.0), 1.0, a + b)
    return where(a == 1.0, b, c)
