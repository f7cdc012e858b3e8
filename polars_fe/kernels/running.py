"""Running totals of a long count table, and the edges in it that are worth trying.

Edge `e` lies before row `e`. Its running totals are those of the earlier rows, followed by their size.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers, Marked
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.jit import inlined, kernel

_MOST_MARKS = 1 << 15


class Running:
    """Every `stride`-th edge is a mark, and only the marks are scanned: the other edges are looked up as needed.

    The `centre` is taken from a continuous target, so that a large mean costs no precision. `new_array` gives the
    memory for a table of some rows and columns.
    """

    def __init__(self, totals: Floats | Marked, centre: float | None, new_array: Callable[[int, int], Floats]) -> None:
        self.rows, self.centre, self.stride = len(totals), centre, 1 + len(totals) // _MOST_MARKS
        self._long = None if isinstance(totals, np.ndarray) else totals
        if isinstance(totals, np.ndarray):
            self._known = new_array(self.rows + 1, totals.shape[1] + 1)
            _accumulate(np.ascontiguousarray(totals), centre is not None, centre or 0.0, self._known)
            self._reached = self._known[:-1, -1] * (1 + TOLERANCE)

    @cached_property
    def marks(self) -> Floats:
        if self._long is None:
            return np.ascontiguousarray(self._known[:: self.stride])
        return self.totals_at(np.arange(0, self.rows + 1, self.stride))

    def totals_at(self, edges: Integers) -> Floats:
        return self._known.take(edges, axis=0) if self._long is None else _with_sizes(self._long.before(edges))

    def edges_at(self, least: Floats, most: Floats | None = None) -> Integers:
        """The first edge with each `least` size before it, and then the last edge with no more than each `most`."""
        sizes = least if most is None else np.concatenate([least, most])
        edges = self._reached.searchsorted(sizes) if self._long is None else self._long.edges_at(sizes)
        if most is not None:
            lasts = edges[len(least) :]
            lasts -= (lasts > 0) & (self.totals_at(lasts)[:, -1] > most * (1 + TOLERANCE))
        return edges

    def bends(self, edges: Integers) -> Integers:
        """Between each two of the ascending edges, the mark whose sides differ most in the target, as KS has it."""
        found = edges.copy()
        _find_bends(self.marks, self.stride, found)
        return found[:-1]

    def corners(self, first: int, last: int, sign: int) -> Integers:
        """The marks between two edges where the isotonic fit of the rate steps up (sign 1) or down (-1).

        They are the corners of the convex hull of the running totals. But for limits, monotone bins are cut only there.
        """
        corners, hull = np.array([first, last]) // self.stride, np.empty(len(self.marks), np.int64)
        if corners[0] > corners[1]:
            return hull[:0]
        for step in (32, 1):
            corners = hull[: _find_corners(self.marks, corners, step, sign, hull)].copy()
        return np.asarray(corners * self.stride)


def _with_sizes(counts: Floats) -> Floats:
    running = np.empty((len(counts), 3))
    running[:, 0], running[:, 1], running[:, 2] = counts[:, 0], counts[:, 1], counts[:, 0] + counts[:, 1]
    return running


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
def _find_bends(marks: Floats, stride: int, edges: Integers) -> None:
    """Replace each edge by the bend between it and the next, if there is one."""
    for place in range(len(edges) - 1):
        first, widest = edges[place] // stride, 0.0
        part = marks[first : edges[place + 1] // stride + 1]
        for code in range(1, marks.shape[1] - 1):
            total, size = part[0, code], part[0, -1]
            slope = (part[-1, code] - total) / (part[-1, -1] - size)
            for mark in range(1, len(part) - 1):
                gap = abs(part[mark, code] - total - slope * (part[mark, -1] - size))
                if gap > widest:
                    edges[place], widest = (first + mark) * stride, gap * (1 + 1e-9)


@inlined
def _turns(marks: Floats, first: int, middle: int, last: int, sign: int) -> bool:
    """Whether the rate steps up (sign 1) or down (-1) at the middle one of three marks."""
    a, b, c = np.uint64(first), np.uint64(middle), np.uint64(last)
    before = (marks[b, 1] - marks[a, 1]) * (marks[c, -1] - marks[b, -1])
    after = (marks[c, 1] - marks[b, 1]) * (marks[b, -1] - marks[a, -1])
    return bool(sign * (after - before) > 0)


@kernel
def _find_corners(marks: Floats, rough: Integers, step: int, sign: int, hull: Integers) -> int:
    """The hull of every `step`-th mark. Those inside a `rough` hull are skipped, by a branch that is easy to guess."""
    hull[0], found = rough[0], 1
    for place in range(1, len(rough)):
        start, end = rough[place - 1], rough[place]
        for mark in range(start + 1 + (end - start - 1) % step, end + 1, step):
            if mark == end or _turns(marks, start, mark, end, sign):
                while found > 1 and not _turns(marks, hull[found - 2], hull[found - 1], mark, sign):
                    found -= 1
                hull[found] = mark
                found += 1
    return found
