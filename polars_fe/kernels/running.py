"""Running totals of a long count table, and the edges in it that are worth trying.

Edge `e` lies before row `e`. Its running totals are those of the earlier rows, followed by their size.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers, Marked
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.jit import kernel

_MOST_MARKS = 1 << 15


class Running:
    """Every `stride`-th edge is a mark, and only the marks are scanned: the other edges are looked up as needed.

    The `centre` is taken from a continuous target, so that a large mean costs no precision. `new_array` gives the
    memory for a table of some rows and columns.
    """

    def __init__(self, totals: Floats | Marked, centre: float | None, new_array: Callable[[int, int], Floats]) -> None:
        self.rows, self.centre, self.stride = len(totals), centre, 1 + len(totals) // _MOST_MARKS
        self._long = None if isinstance(totals, np.ndarray) else totals
        # Known are the running totals of every edge or, in a long table, those of that table's own marks.
        if isinstance(totals, np.ndarray):
            self._known = new_array(self.rows + 1, totals.shape[1] + 1)
            _accumulate(np.ascontiguousarray(totals), centre is not None, centre or 0.0, self._known)
        else:
            self._known = _with_sizes(totals.totals_at_marks)
        self._reached = self._known[:-1, -1] * (1 + TOLERANCE)

    @cached_property
    def marks(self) -> Floats:
        if self._long is None:
            return np.ascontiguousarray(self._known[:: self.stride])
        return self.totals_at(np.arange(0, self.rows + 1, self.stride))

    def totals_at(self, edges: Integers) -> Floats:
        return self._known.take(edges, axis=0) if self._long is None else _with_sizes(self._long.before(edges))

    def edges_at(self, sizes: Floats, *, upward: bool = True) -> Integers:
        """The first edge that has at least each size before it or, if not `upward`, the last that has at most that."""
        edges = self._reached.searchsorted(sizes)
        if self._long is not None:
            near = self._long.edges_in(np.maximum(edges - 1, 0))
            edges = near[(self.totals_at(near[:-1])[:, -1] * (1 + TOLERANCE)).searchsorted(sizes)]
        if upward:
            return edges
        return np.maximum(edges - (self.totals_at(edges)[:, -1] > sizes * (1 + TOLERANCE)), 0)

    def bends(self, edges: Integers) -> Integers:
        """Between each two of the ascending edges, the mark whose sides differ most in the target, as KS has it."""
        found = np.full(len(edges) - 1, -1)
        _find_bends(self.marks, edges // self.stride, found)
        return np.where(found < 0, edges[:-1], found * self.stride)

    def corners(self, first: int, last: int, sign: int) -> Integers:
        """The marks between two edges where the isotonic fit of the rate steps up (sign 1) or down (-1).

        They are the corners of the convex hull of the running totals. But for limits, monotone bins are cut only there.
        """
        hull = np.empty(len(self.marks), np.int64)
        return hull[: _find_corners(self.marks, first // self.stride, last // self.stride, sign, hull)] * self.stride


def _with_sizes(counts: Floats) -> Floats:
    return np.column_stack([counts, counts[:, 0] + counts[:, 1]])


@kernel
def _accumulate(totals: Floats, continuous: bool, centre: float, running: Floats) -> None:
    """Adding in row order leaves exactly 0 of a class that a bin lacks."""
    classes = totals.shape[1]
    for code in range(classes):
        total, offset = 0.0, centre if code == 1 else 0.0
        for edge in range(len(running)):
            running[edge, code] = total
            if code == 0:
                running[edge, classes] = total
            elif not continuous:
                running[edge, classes] += total
            if edge < len(totals):
                total += totals[edge, code] - offset * totals[edge, 0]


@kernel
def _find_bends(marks: Floats, ends: Integers, found: Integers) -> None:
    for place in range(len(found)):
        first, last, widest = ends[place], ends[place + 1], 0.0
        for code in range(1, marks.shape[1] - 1):
            slope = (marks[last, code] - marks[first, code]) / (marks[last, -1] - marks[first, -1])
            for mark in range(first + 1, last):
                gap = abs(marks[mark, code] - marks[first, code] - slope * (marks[mark, -1] - marks[first, -1]))
                if gap > widest * (1 + 1e-9):
                    found[place], widest = mark, gap


@kernel
def _find_corners(marks: Floats, first: int, last: int, sign: int, hull: Integers) -> int:
    found = 0
    for mark in range(first, last + 1):
        while found > 1:
            a, b = hull[found - 2], hull[found - 1]
            before = (marks[b, 1] - marks[a, 1]) * (marks[mark, -1] - marks[b, -1])
            after = (marks[mark, 1] - marks[b, 1]) * (marks[b, -1] - marks[a, -1])
            if sign * (after - before) > 0:
                break
            found -= 1
        hull[found] = mark
        found += 1
    return found
