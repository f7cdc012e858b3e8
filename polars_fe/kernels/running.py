"""Running totals of a long count table, and the edges in it that are worth trying.

Edge `e` lies before row `e`. Its running totals are those of the earlier rows, followed by their size.
"""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import exceeds
from polars_fe.kernels.jit import kernel

_MOST_MARKS = 1 << 15


class Running(NamedTuple):
    """Only every `stride`-th edge is kept, as a mark: writing them all would take longer than the search."""

    totals: Floats
    continuous: bool
    centre: float
    """Taken from a continuous target, so that a large mean costs no precision."""
    stride: int
    marks: Floats

    @classmethod
    def of(cls, totals: Floats, centre: float | None) -> "Running":
        stride = 1 + len(totals) // _MOST_MARKS
        marks = np.zeros((len(totals) // stride + 1, totals.shape[1] + 1))
        running = cls(np.ascontiguousarray(totals), centre is not None, centre or 0.0, stride, marks)
        _fill_marks(running)
        return running


@kernel
def _advance(running: Running, mark: int, edge: int, out: Floats, place: int) -> None:
    """Write the totals at an edge past a mark. Adding in row order leaves exactly 0 of a class that a bin lacks."""
    totals, marks = running.totals, running.marks
    rows = range(mark * running.stride, edge)
    first, second = marks[mark, 0], marks[mark, 1]
    for row in rows:
        first += totals[row, 0]
        second += totals[row, 1] - running.centre * totals[row, 0]
    size = first if running.continuous else first + second
    for code in range(2, totals.shape[1]):
        weight = marks[mark, code]
        for row in rows:
            weight += totals[row, code]
        out[place, code] = weight
        size += weight
    out[place, 0], out[place, 1], out[place, -1] = first, second, size


@kernel
def _fill_marks(running: Running) -> None:
    for mark in range(1, len(running.marks)):
        _advance(running, mark - 1, mark * running.stride, running.marks, mark)


@kernel
def totals_at(running: Running, edges: Integers) -> Floats:
    out = np.empty((len(edges), running.marks.shape[1]))
    for place in range(len(edges)):
        _advance(running, edges[place] // running.stride, edges[place], out, place)
    return out


@kernel
def edges_at(running: Running, sizes: Floats, upward: bool) -> Integers:
    """The first edge that has at least each size before it or, if not `upward`, the last that has at most that."""
    totals, marks = running.totals, running.marks
    edges = np.empty(len(sizes), np.int64)
    for place, wanted in enumerate(sizes):
        low, high = 0, len(marks)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if exceeds(wanted, marks[middle, -1]) else (low, middle)
        edge, size = low * running.stride, marks[low, -1]
        while edge < len(totals) and exceeds(wanted, size):
            for code in range(1 if running.continuous else totals.shape[1]):
                size += totals[edge, code]
            edge += 1
        edges[place] = edge - 1 if not upward and edge > 0 and exceeds(size, wanted) else edge
    return edges


@kernel
def bends(running: Running, edges: Integers) -> Integers:
    """Between each two of the ascending edges, the mark whose sides differ most in the target, as KS measures it."""
    marks, stride = running.marks, running.stride
    found = edges[:-1].copy()
    for place in range(len(found)):
        first, last, widest = edges[place] // stride, edges[place + 1] // stride, 0.0
        for code in range(1, marks.shape[1] - 1):
            slope = (marks[last, code] - marks[first, code]) / (marks[last, -1] - marks[first, -1])
            for mark in range(first + 1, last):
                gap = abs(marks[mark, code] - marks[first, code] - slope * (marks[mark, -1] - marks[first, -1]))
                if gap > widest * (1 + 1e-9):
                    found[place], widest = mark * stride, gap
    return found


@kernel
def corners(running: Running, first: int, last: int, sign: int) -> Integers:
    """The marks between two edges where the isotonic fit of the rate steps up (sign 1) or down (-1).

    They are the corners of the convex hull of the running totals. But for limits, monotone bins are cut nowhere else.
    """
    marks, stride = running.marks, running.stride
    hull, found = np.empty(len(marks), np.int64), 0
    for mark in range(first // stride, last // stride + 1):
        while found > 1:
            a, b = hull[found - 2], hull[found - 1]
            before = (marks[b, 1] - marks[a, 1]) * (marks[mark, -1] - marks[b, -1])
            after = (marks[mark, 1] - marks[b, 1]) * (marks[b, -1] - marks[a, -1])
            if sign * (after - before) > 0:
                break
            found -= 1
        hull[found] = mark
        found += 1
    return hull[:found] * stride
