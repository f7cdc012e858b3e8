"""The two structures behind a search for neighbours: a KD-tree, and points grouped in cells."""

import math
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.draws import sample_of
from polars_fe.steps.numerics.points import row_slices

if TYPE_CHECKING:
    from polars_fe.kernels.kdtree import Tree
    from polars_fe.kernels.nearest import Manhattan

# A subtree of this many leaves is built by one thread.
_SUBTREE_LEAVES = 2**10
_CACHE_LINE = 64

Number = TypeVar("Number", bound=np.generic)

_BATCH = 2**12
_CELLS_A_BATCH = 64
_LEAVES_OF_CENTRES = 8
_CELLS_SQUARED_A_POINT = 3
_LEAST_CELL = 250
_SAMPLED_A_CELL = 32
_KMEANS_ROUNDS = 6


def build_tree(points: Floats, shift: int = 0) -> "Tree":
    """Build a KD-tree of the points times 2 ** `shift`, on every core."""
    from polars_fe.kernels.kdtree import LEAF, Tree, fill_nodes, right_child, split_nodes

    size, dimensions = points.shape
    leaves = -(-size // LEAF)
    columns = scaled(np.array(points.T, np.float64, order="C"), shift)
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
    blocks = _aligned((leaves, dimensions, LEAF), np.float64)
    blocks[-1] = np.nan
    tree = Tree(blocks, rows.reshape(leaves, LEAF), spans, lows, highs, np.empty(len(spans), np.int64))
    fill_nodes(columns, tree)
    return tree


def scaled(values: Floats, shift: int) -> Floats:
    """The values times 2 ** `shift`, which rounds nothing."""
    with np.errstate(over="ignore"):  # A new point too far out to measure is infinitely far.
        return np.ldexp(values, shift) if shift else values


def _aligned(shape: tuple[int, ...], dtype: type[Number]) -> NDArray[Number]:
    """An empty array that starts on a cache line, so that no vector read straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class CellIndex:
    """An index of some `rows` of the points, each in its cell of `homes`. With `gaps`, queries may hold NaN.

    A query starts in the cell whose centre is nearest. Without `centres`, a cell's centre is the mean of its points.
    """

    def __init__(
        self,
        points: Floats,
        rows: Integers,
        homes: Integers,
        manhattan: "Manhattan",
        *,
        gaps: bool,
        centres: Floats | None = None,
    ) -> None:
        from polars_fe.kernels.cells import Cells, fill_cells, place_rows
        from polars_fe.kernels.simd import BLOCK

        self._points, self._manhattan = points, manhattan
        self.sizes = np.bincount(homes, minlength=0 if centres is None else len(centres))
        count, dimensions = len(self.sizes), points.shape[1]
        starts = np.concatenate([[0], np.cumsum(-(-self.sizes // BLOCK))])
        planes = dimensions if manhattan else 2 * dimensions if gaps else dimensions + 1
        origins, lows, highs = np.empty((3, count, dimensions))
        blocks = _aligned((starts[-1], planes, BLOCK), np.float32)
        self.cells = Cells(blocks, place_rows(rows, homes, starts), starts, origins, np.empty(count), lows, highs)
        parallel_map(
            lambda first: fill_cells(self.cells, points, first, min(first + _CELLS_A_BATCH, count)),
            range(0, count, _CELLS_A_BATCH),
        )
        centres = origins if centres is None else centres
        self._centres = None if count == 1 else index_of_centres(centres, manhattan, gaps=gaps)

    def nearest(
        self, queries: Floats, k: int, own: Integers | None = None, probes: int | None = None
    ) -> tuple[Floats, Integers]:
        """Each query's least distances and their rows, in its `probes` nearest cells or else in all. On one thread.

        Euclidean distances are left squared. A query's row in `own` is not its neighbour.
        """
        from polars_fe.kernels.cells import search_cells

        everywhere = probes is None or probes >= len(self.sizes)
        if self._centres is None:
            first = np.zeros((len(queries), 1), np.int64)
        else:
            _, first = self._centres.nearest(queries, 1 if everywhere else probes or 1)
        own = np.full(len(queries), -1) if own is None else own
        best, found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        search_cells(self.cells, self._points, queries, own, first, everywhere, self._manhattan, best, found)
        return best, found

    def homes_of(self, queries: Floats) -> Integers:
        """The cell that each query starts in."""
        return np.zeros(len(queries), np.int64) if self._centres is None else self._centres.nearest_rows(queries)

    def nearest_rows(self, queries: Floats) -> Integers:
        """The row of the point that is nearest to each query. On every core."""
        batches = row_slices(len(queries), _BATCH)
        return np.concatenate(parallel_map(lambda rows: self.nearest(queries[rows], 1)[1][:, 0], batches))


def homes_in_tree(tree: "Tree", most_leaves: int) -> Integers:
    """Each point's cell, where the cells are the largest subtrees with at most so many leaves."""
    from polars_fe.kernels.kdtree import LEAF

    ends = tree.spans[tree.spans[:, 1] - tree.spans[:, 0] <= most_leaves, 1]
    # Nodes are in preorder, so one that reaches no further than those before it lies within one of them.
    ends = np.unique(np.maximum.accumulate(ends))
    cells = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0) * LEAF)
    rows = tree.rows.ravel()
    homes = np.empty(rows.max() + 1, np.int64)
    homes[rows[: len(homes)]] = cells[: len(homes)]
    return homes


def index_of_centres(centres: Floats, manhattan: "Manhattan", *, gaps: bool = False) -> CellIndex:
    homes = homes_in_tree(build_tree(centres), _LEAVES_OF_CENTRES)
    return CellIndex(centres, np.arange(len(centres)), homes, manhattan, gaps=gaps)


def kmeans_centres(points: Floats, rows: Integers, manhattan: "Manhattan", seed: int) -> Floats:
    """Centres for cells of about equal size, from a few of Lloyd's rounds on a sample of these rows."""
    # Finding a query's cells then takes about as long as reading them.
    count = max(1, min(math.isqrt(_CELLS_SQUARED_A_POINT * len(rows)), len(rows) // _LEAST_CELL))
    sample = points[rows[sample_of(len(rows), count * _SAMPLED_A_CELL, seed)]]
    centres = sample[:count]
    for _ in range(_KMEANS_ROUNDS):
        homes = index_of_centres(centres, manhattan).nearest_rows(sample)
        sizes = np.bincount(homes)
        sums = np.column_stack([np.bincount(homes, column) for column in sample.T])
        centres = np.ascontiguousarray(sums[sizes > 0] / sizes[sizes > 0, None])
    # Cells that are numbered alike lie close together, so a batch of queries shares its probes.
    return centres[build_tree(centres).rows.ravel()[: len(centres)]]
