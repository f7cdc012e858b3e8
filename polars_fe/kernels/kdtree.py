"""Building a KD-tree whose leaves are full blocks of points.

Nodes are numbered in preorder, so the nodes of a subtree are consecutive and a left child follows its parent.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel

# Points per leaf: one for each bit of an integer, and a constant so that loops compile to straight vector code.
LEAF = 64
# A child has at least a sixteenth of its parent's leaves, so no tree that fits in memory is deeper.
MAX_DEPTH = 512


class Tree(NamedTuple):
    blocks: Floats  # (leaves, dimensions, LEAF); the last leaf is padded with NaN
    rows: Integers  # (leaves, LEAF): the row each point came from; padding is -1
    spans: Integers  # (nodes, 2): the first leaf of a node, and the leaf after its last
    lows: Floats  # (nodes, dimensions): the bounding box
    highs: Floats
    first_rows: Integers  # (nodes,): the smallest row in a node


@kernel
def right_child(spans: Integers, node: int) -> int:
    return int(node + 2 * (spans[node + 1, 1] - spans[node + 1, 0]))


@kernel
def split_nodes(columns: Floats, rows: Integers, spans: Integers, root: int, count: int) -> None:
    """Split `count` nodes from `root` on: give each left child the lower points, and both children their spans.

    Equal values keep their row order, which lets a search skip all but the first rows of a pile of duplicates.
    """
    size = (spans[root, 1] - spans[root, 0]) * LEAF
    spare, spare_rows, places = np.empty(size), np.empty(size, np.int64), np.empty(size, np.uint64)
    for node in range(root, root + count):
        first, end = spans[node, 0], spans[node, 1]
        if end - first == 1:
            continue
        start, stop = first * LEAF, min(end * LEAF, len(rows))
        widest, mean = _most_spread(columns, start, stop)
        keys = columns[widest, start:stop]
        middle = first + _left_leaves(keys, mean, end - first)
        spans[node + 1, 0], spans[node + 1, 1] = first, middle
        right = right_child(spans, node)
        spans[right, 0], spans[right, 1] = middle, end
        _assign_places(keys, (middle - first) * LEAF, spare, places)
        _move(rows[start:stop], places, spare_rows)
        for dimension in range(len(columns)):
            _move(columns[dimension, start:stop], places, spare)


@kernel
def _most_spread(columns: Floats, start: int, stop: int) -> tuple[int, float]:
    """The dimension of greatest variance, and its mean. The range would let a few outliers choose."""
    best, mean, greatest = 0, np.nan, 0.0
    for dimension in range(len(columns)):
        values = columns[dimension, start:stop]
        total = squares = 0.0
        for i in range(len(values)):
            offset = values[i] - values[0]
            total += offset
            squares += offset * offset
        spread = squares - total / len(values) * total
        if spread > greatest:
            best, mean, greatest = dimension, values[0] + total / len(values), spread
    return best, mean


@kernel
def _left_leaves(keys: Floats, mean: float, leaves: int) -> int:
    """Split near the mean: the median would cut through clusters and runs of equal values."""
    if np.isnan(mean):
        return leaves // 2
    below = 0
    for i in range(len(keys)):
        below += keys[i] < mean
    least = (leaves + 15) // 16
    return min(max((below + LEAF // 2) // LEAF, least), leaves - least)


@kernel
def _assign_places(keys: Floats, left_size: int, spare: Floats, places: NDArray[np.uint64]) -> None:
    """Where each key goes in a stable partition with the `left_size` smallest first."""
    for i in range(len(keys)):
        spare[i] = keys[i]
    pivot, smaller = _select(spare[: len(keys)], left_size)
    ties_to_left = left_size - smaller
    left, right = 0, left_size
    for i in range(len(keys)):
        tied = int(keys[i] == pivot)
        goes_left = int(keys[i] < pivot) | (tied & int(ties_to_left > 0))
        places[i] = right + goes_left * (left - right)
        ties_to_left -= tied
        left += goes_left
        right += 1 - goes_left


@kernel
def _select(values: Floats, rank: int) -> tuple[float, int]:
    """The value at `rank` in sorted order, and how many are smaller. Shuffles `values`."""
    start, stop, draw = 0, len(values), 1
    while True:
        draw = draw * 48271 % 2147483647  # Scattered pivots keep sorted input linear.
        pivot = values[start + draw % (stop - start)]
        below = start + _bring_forward(values[start:stop], pivot, np.bool_(False))
        if rank < below:
            stop = below
            continue
        start = below + _bring_forward(values[below:stop], pivot, np.bool_(True))
        if rank < start:
            return pivot, below


@kernel
def _bring_forward(values: Floats, pivot: float, or_equal: np.bool_) -> int:
    """Move the values under the pivot to the front, without a branch to mispredict, and count them."""
    count = 0
    for i in range(len(values)):
        value = values[i]
        values[i] = values[count]
        values[count] = value
        count += not value > pivot if or_equal else value < pivot
    return count


@kernel
def _move(values: Floats | Integers, places: NDArray[np.uint64], spare: Floats | Integers) -> None:
    for i in range(len(values)):
        spare[places[i]] = values[i]
    for i in range(len(values)):
        values[i] = spare[i]


@kernel
def fill_nodes(columns: Floats, tree: Tree) -> None:
    """Copy the ordered points into the leaves, and work out every node's box and first row from the bottom up."""
    blocks, rows, spans, lows, highs, first_rows = tree
    for node in range(len(spans) - 1, -1, -1):
        leaf = spans[node, 0]
        if spans[node, 1] - leaf > 1:
            left, right = node + 1, right_child(spans, node)
            first_rows[node] = min(first_rows[left], first_rows[right])
            for dimension in range(len(columns)):
                lows[node, dimension] = min(lows[left, dimension], lows[right, dimension])
                highs[node, dimension] = max(highs[left, dimension], highs[right, dimension])
            continue
        first_rows[node] = rows[leaf, 0]
        for dimension in range(len(columns)):
            values = columns[dimension, leaf * LEAF : (leaf + 1) * LEAF]
            low = high = values[0]
            for i in range(len(values)):
                blocks[leaf, dimension, i] = values[i]
                low, high = min(low, values[i]), max(high, values[i])
            lows[node, dimension], highs[node, dimension] = low, high
