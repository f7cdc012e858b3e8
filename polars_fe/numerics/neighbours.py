"""Exact nearest neighbours over arrays of finite points, on every core."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.threads import parallel_map

if TYPE_CHECKING:
    from polars_fe.kernels.kdtree import Tree
    from polars_fe.kernels.nearest import Manhattan

Metric = Literal["euclidean", "manhattan"]

# A thread's batch holds about this many neighbours, and a subtree of this many leaves is built by one thread.
_BATCH_NEIGHBOURS = 2**15
_SUBTREE_LEAVES = 2**10
# Sums of squares of values under two to this power cannot overflow.
MAX_EXPONENT = 480


class Neighbours(NamedTuple):
    """For each query, its k neighbours, nearest first; at equal distance the smaller row comes first."""

    distances: Floats
    rows: Integers


class NeighbourIndex:
    """An index over an (n, d) array of finite points. Threads may share it."""

    def __init__(self, points: Floats, metric: Metric = "euclidean") -> None:
        self._size, self._dimensions = points.shape
        self._manhattan: Manhattan = True if metric == "manhattan" else None
        # Scaling by a power of two is exact, and keeps the squares of huge or tiny values in range.
        exponent = int(np.frexp(max(points.max(), -points.min()))[1])
        self._shift = min(max(exponent, 0), MAX_EXPONENT) - exponent
        self._tree = _build_tree(points, self._shift)

    def query(self, k: int, points: Floats | None = None) -> Neighbours:
        """The k neighbours of `points`, or else of each indexed point, which is then not its own neighbour."""
        shape = (self._size if points is None else len(points), k)
        result = Neighbours(np.empty(shape), np.empty(shape, np.int64))

        def keep(queries: Integers, batch: Neighbours) -> None:
            result.distances[queries], result.rows[queries] = batch

        self.visit(keep, k, points)
        return result

    def reduce_distances(self, function: Callable[[Floats], Floats], k: int, points: Floats | None = None) -> Floats:
        """One number per query, as `function(self.query(k, points).distances)`, but faster and in bounded memory."""
        result = np.empty(self._size if points is None else len(points))

        def keep(queries: Integers, batch: Neighbours) -> None:
            result[queries] = function(batch.distances)

        self.visit(keep, k, points, with_rows=False)
        return result

    def visit(
        self,
        keep: Callable[[Integers, Neighbours], None],
        k: int,
        points: Floats | None = None,
        *,
        with_rows: bool = True,
    ) -> None:
        """Hand `keep` small batches of query positions with their neighbours, from several threads, in any order."""
        from polars_fe.kernels.kdtree import LEAF
        from polars_fe.kernels.nearest import search

        own = points is None
        # The kernel checks no bounds.
        if not 1 <= k <= self._size - own:
            raise ValueError(f"k must be from 1 to {self._size - own}, got {k}")
        if points is not None and points.shape[1] != self._dimensions:
            raise ValueError(f"points must have {self._dimensions} dimensions, got {points.shape[1]}")
        if points is not None and not len(points):
            return
        # A tree over new points gathers them into blocks that lie close together.
        queries = self._tree if points is None else _build_tree(points, self._shift)
        leaves, with_rows = max(1, _BATCH_NEIGHBOURS // (k * LEAF)), with_rows or k > LEAF

        def search_from(first: int) -> None:
            rows = queries.rows[first : first + leaves].ravel()
            rows = rows[rows >= 0]
            distances, found = np.empty((len(rows), k)), np.empty((len(rows), k if with_rows else 0), np.int64)
            search(self._tree, queries, first, own, self._manhattan, distances, found if with_rows else None)
            keep(rows, Neighbours(_scaled(distances if self._manhattan else np.sqrt(distances), -self._shift), found))

        parallel_map(search_from, range(0, len(queries.rows), leaves))


def _build_tree(points: Floats, shift: int) -> "Tree":
    from polars_fe.kernels.kdtree import LEAF, Tree, fill_nodes, right_child, split_nodes

    if not np.isfinite(points).all():
        raise ValueError("points must be finite")
    size, dimensions = points.shape
    leaves = -(-size // LEAF)
    with np.errstate(over="ignore"):  # A new point too far out to measure is infinitely far.
        columns = _scaled(np.array(points.T, np.float64, order="C"), shift)
    rows = np.arange(leaves * LEAF)
    rows[size:] = -1
    spans = np.empty((2 * leaves - 1, 2), np.int64)
    spans[0] = 0, leaves

    def split(node: int) -> list[int]:
        """Split a small subtree all the way, or a large one once; return the nodes left to split."""
        width = spans[node, 1] - spans[node, 0]
        small = width <= _SUBTREE_LEAVES
        split_nodes(columns, rows[:size], spans, node, 2 * width - 1 if small else 1)
        return [] if small else [node + 1, right_child(spans, node)]

    level = [0]
    while level:
        level = [child for children in parallel_map(split, level) for child in children]

    lows, highs = np.empty((2, len(spans), dimensions))
    blocks = _aligned(leaves * dimensions * LEAF).reshape(leaves, dimensions, LEAF)
    blocks[-1] = np.nan
    tree = Tree(blocks, rows.reshape(leaves, LEAF), spans, lows, highs, np.empty(len(spans), np.int64))
    fill_nodes(columns, tree)
    return tree


def _scaled(values: Floats, shift: int) -> Floats:
    return np.ldexp(values, shift) if shift else values


def _aligned(size: int) -> Floats:
    """An empty array that starts on a cache line, so that no vector read straddles two."""
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]
