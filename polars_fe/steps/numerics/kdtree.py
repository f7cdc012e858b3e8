"""Building a KD-tree on every core."""

import math
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.threads import parallel_map

if TYPE_CHECKING:
    from polars_fe.kernels.kdtree import Tree

# A subtree of this many leaves is built by one thread.
_SUBTREE_LEAVES = 2**10
_CACHE_LINE = 64

Number = TypeVar("Number", bound=np.generic)


def build_tree(points: Floats, shift: int = 0) -> "Tree":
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
    blocks = aligned((leaves, dimensions, LEAF), np.float64)
    blocks[-1] = np.nan
    tree = Tree(blocks, rows.reshape(leaves, LEAF), spans, lows, highs, np.empty(len(spans), np.int64))
    fill_nodes(columns, tree)
    return tree


def scaled(values: Floats, shift: int) -> Floats:
    with np.errstate(over="ignore"):  # A new point too far out to measure is infinitely far.
        return np.ldexp(values, shift) if shift else values


def aligned(shape: tuple[int, ...], dtype: type[Number]) -> NDArray[Number]:
    """An empty array that starts on a cache line, so that no vector read straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
