"""Nearest neighbours over arrays of finite points, on every core."""

from collections.abc import Callable, Sequence
from copy import copy
from threading import RLock
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, cast

import numpy as np

from polars_fe.columns.row_finder import RowFinder
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime import progress
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.cells import (
    CellIndex,
    build_tree,
    homes_in_tree,
    index_of_centres,
    kmeans_centres,
    scaled,
)
from polars_fe.steps.numerics.draws import sample_of
from polars_fe.steps.numerics.points import canonical_order

if TYPE_CHECKING:
    from polars_fe.kernels.kdtree import Tree
    from polars_fe.kernels.nearest import Manhattan

Metric = Literal["euclidean", "manhattan"]
Part = TypeVar("Part")

# Sums of squares of values under two to this power cannot overflow.
MAX_EXPONENT = 480
# A thread's batch holds about this many neighbours. One in cells compares so many pairs at most, so that it ends soon.
_BATCH_NEIGHBOURS = 2**18
_BATCH_PAIRS = 2**31
_LEAST_BATCH = 64
# The tree always serves so few dimensions, points or pairs.
_FEW_DIMENSIONS, _FEW_POINTS, _FEW_PAIRS = 6, 2**12, 2**24
_LEAVES_A_CELL = 16
_TRIAL_QUERIES = 32
# In the time that a search by cells takes to read one point.
_COST_IN_TREE, _COST_OF_A_BOX, _COST_OF_A_NEIGHBOUR = 4, 64, 1500

_BUILDING = RLock()


def built_once(cache: dict[Any, Any], name: object, build: Callable[[], Part]) -> Part:
    """`cache[name]`, which the first caller builds. Batches arrive on several threads at once, so the others wait."""
    if name not in cache:
        with _BUILDING:
            if name not in cache:
                cache[name] = build()
    return cast(Part, cache[name])


class Neighbours(NamedTuple):
    """For each query, its k neighbours, nearest first; at equal distance the smaller row comes first."""

    distances: Floats
    rows: Integers


Keeper = Callable[[Integers, Neighbours], None]


class NeighbourIndex:
    """An exact index over an (n, d) array of finite points. Threads may share it.

    It searches a KD-tree, or cells of points where the tree would prune little. Both give the same bits.
    """

    takes_gaps = False
    """Whether queries may have NaN coordinates."""

    def __init__(self, points: Floats, metric: Metric = "euclidean", *, advice: str = "") -> None:
        """The progress bar shows `advice` when an exact search is going to be long."""
        self.size, self._dimensions = points.shape
        self._manhattan: Manhattan = True if metric == "manhattan" else None
        largest = np.abs([points.max(), points.min()]).max()
        if not np.isfinite(largest):
            raise ValueError("points must be finite")
        # Scaling by a power of two is exact, and keeps the squares of huge or tiny values in range.
        exponent = int(np.frexp(largest)[1])
        self._shift = min(max(exponent, 0), MAX_EXPONENT) - exponent
        self._given = np.ascontiguousarray(points, np.float64)
        self._centres: Floats | None = None
        self._probes: int | None = None
        self._advice = advice
        self._parts: dict[object, Any] = {}

    def learn_centres(self, seed: int) -> Floats:
        """The centres of k-means cells, for `probing`."""
        distinct = np.flatnonzero(self.finder.firsts == np.arange(self.size))
        distinct = distinct[canonical_order(self._given[distinct], None)]
        return kmeans_centres(self._points, distinct, self._manhattan, seed)

    def sample(self, count: int, seed: int) -> Integers:
        """The rows of up to so many points, which are the same points in whatever order they were given."""
        return canonical_order(self._given, None)[sample_of(self.size, count, seed)]

    def probing(self, centres: Floats, probes: int | None) -> Self:
        """This index, searching only the `probes` cells whose centres are nearest a query. With None it is exact."""
        if centres.shape[1:] != (self._dimensions,) or not (centres.size and np.isfinite(centres).all()):
            raise ValueError("centres must be finite points")  # The kernel checks no bounds.
        other = copy(self)
        other._centres, other._probes, other._advice = centres, probes, ""
        other._parts = self._parts if centres is self._centres else {"finder": self.finder}
        return other

    def exact(self) -> Self:
        return self if self._centres is None else self.probing(self._centres, None)

    @property
    def finder(self) -> RowFinder:
        return built_once(self._parts, "finder", lambda: RowFinder(self._given))

    def query(self, k: int, points: Floats | None = None, *, rows: Integers | None = None) -> Neighbours:
        """The k neighbours of `points`, or else of the indexed points, each of which is then not its own neighbour.

        With `rows`, of those indexed points alone.
        """
        shape = (self._count(points, rows), k)
        result = Neighbours(np.empty(shape), np.empty(shape, np.int64))

        def keep(queries: Integers, batch: Neighbours) -> None:
            result.distances[queries], result.rows[queries] = batch

        self._visit(keep, k, points, rows, with_rows=True)
        return result

    def summarize(
        self,
        function: Callable[[Neighbours], Floats],
        k: int,
        points: Floats | None = None,
        *,
        rows: Integers | None = None,
        with_rows: bool = True,
    ) -> Floats:
        """One number per query, as `function(self.query(k, points))`, but faster and in bounded memory.

        A function that reads only the distances is faster still with `with_rows=False`.
        """
        result = np.empty(self._count(points, rows))
        self._visit(lambda queries, near: result.put(queries, function(near)), k, points, rows, with_rows)
        return result

    def _visit(self, keep: Keeper, k: int, points: Floats | None, rows: Integers | None, with_rows: bool) -> None:
        """Hand `keep` small batches of query positions with their neighbours, from several threads, in any order."""
        own = points is None
        # The kernels check no bounds.
        if not 1 <= k <= self.size - own:
            raise ValueError(f"k must be from 1 to {self.size - own}, got {k}")
        if points is not None and points.shape[1] != self._dimensions:
            raise ValueError(f"points must have {self._dimensions} dimensions, got {points.shape[1]}")
        if points is not None and not self.takes_gaps and not np.isfinite(points).all():
            raise ValueError("points must be finite")
        if not self._count(points, rows):
            return

        def found(queries: Integers, distances: Floats, neighbours: Integers) -> None:
            distances = distances if self._manhattan else np.sqrt(distances)
            keep(queries, Neighbours(scaled(distances, -self._shift), neighbours))

        queries = self._points if points is None else scaled(np.ascontiguousarray(points, np.float64), self._shift)
        if rows is None and not self.takes_gaps and self._tree_is_quicker(k, queries):
            self._search_tree(found, k, None if own else queries, with_rows=with_rows)
            return
        cells, queries = self._cells(k), queries if rows is None else queries[rows]

        def search(batch: Integers) -> None:
            own_rows = None if not own else batch if rows is None else rows[batch]
            found(batch, *cells.nearest(queries[batch], k, own_rows, self._probes))

        self._in_batches(search, self._batches(k, self._homes if own and rows is None else cells.homes_of(queries)))

    def _search_tree(
        self, found: Callable[[Integers, Floats, Integers], None], k: int, points: Floats | None, *, with_rows: bool
    ) -> None:
        from polars_fe.kernels.kdtree import LEAF
        from polars_fe.kernels.nearest import search

        # A tree over new points gathers them into blocks that lie close together.
        tree, queries = self._tree, self._tree if points is None else build_tree(points)
        order, with_rows = queries.rows.ravel()[: self._count(points, None)], with_rows or k > LEAF
        length = LEAF * max(1, min(_BATCH_NEIGHBOURS // 8 // k, _BATCH_PAIRS // self.size) // LEAF)

        def search_from(places: range) -> None:
            shape = len(places), k if with_rows else 0
            distances, rows = np.empty((len(places), k)), np.empty(shape, np.int64)
            first = places.start // LEAF
            search(tree, queries, first, points is None, self._manhattan, distances, rows if with_rows else None)
            found(order[places.start : places.stop], distances, rows)

        self._in_batches(search_from, [range(at, min(at + length, len(order))) for at in range(0, len(order), length)])

    def _batches(self, k: int, homes: Integers) -> list[Integers]:
        """The queries' positions in batches. Those that start in one cell go together, as they read the same cells."""
        length = _BATCH_NEIGHBOURS // k if self._probes else min(_BATCH_NEIGHBOURS // k, _BATCH_PAIRS // self.size)
        length = max(_LEAST_BATCH, min(length, len(homes) // _LEAST_BATCH))
        return np.split(np.argsort(homes), range(length, len(homes), length))

    def _in_batches(self, search: Callable[[Any], None], batches: Sequence[Any]) -> None:
        with progress.task(self, "searching", sum(map(len, batches)), self._advice) as advance:

            def search_and_count(batch: Any) -> None:
                search(batch)
                advance(len(batch))

            parallel_map(search_and_count, batches)

    def _tree_is_quicker(self, k: int, queries: Floats) -> bool:
        """Whether the tree beats the cells, judged by the points that each would read for a few queries."""
        from polars_fe.kernels.cells import boxes_within
        from polars_fe.kernels.kdtree import LEAF

        if self._centres is not None:
            return False
        if self._dimensions <= _FEW_DIMENSIONS or self.size < _FEW_POINTS or self.size * len(queries) < _FEW_PAIRS:
            return True
        tree, index = self._tree, self._cells(k)
        is_leaf = tree.spans[:, 1] - tree.spans[:, 0] == 1
        trial = np.ascontiguousarray(queries[:: -(-len(queries) // _TRIAL_QUERIES)])
        in_tree = in_cells = 0
        for query, bound in zip(trial, index.nearest(trial, min(k + 1, self.size))[0][:, -1], strict=True):
            in_tree += LEAF * boxes_within(tree.lows, tree.highs, query, bound, self._manhattan)[is_leaf].sum()
            opened = boxes_within(index.cells.lows, index.cells.highs, query, bound, self._manhattan)
            in_cells += index.sizes[opened].sum() + _COST_OF_A_BOX * len(opened) + _COST_OF_A_NEIGHBOUR * k
        return bool(in_tree * _COST_IN_TREE < in_cells)

    @property
    def _points(self) -> Floats:
        return built_once(self._parts, "points", lambda: scaled(self._given, self._shift))

    @property
    def _tree(self) -> "Tree":
        return built_once(self._parts, "tree", lambda: build_tree(self._given, self._shift))

    @property
    def _homes(self) -> Integers:
        """The cell of each point."""

        def find() -> Integers:
            if self._centres is None:
                return homes_in_tree(self._tree, _LEAVES_A_CELL)
            return index_of_centres(self._centres, self._manhattan).nearest_rows(self._points)

        return built_once(self._parts, "homes", find)

    def _cells(self, k: int) -> CellIndex:
        def build() -> CellIndex:
            from polars_fe.kernels.row_hash import copy_numbers

            # No later copy of a point is anyone's neighbour, and every query near a pile would read all of it.
            rows = np.flatnonzero(copy_numbers(self.finder.firsts) <= k)
            homes = self._homes[rows]
            if self._centres is None:  # A cell may have held nothing but such copies.
                homes = np.cumsum(np.bincount(homes) > 0)[homes] - 1
            return CellIndex(self._points, rows, homes, self._manhattan, gaps=self.takes_gaps, centres=self._centres)

        return built_once(self._parts, ("cells", k), build)

    def _count(self, points: Floats | None, rows: Integers | None) -> int:
        return len(rows) if rows is not None else self.size if points is None else len(points)
