"""Building a KD-tree whose leaves are full blocks of points.

Nodes are numbered in preorder, so the nodes of a subtree are consecutive and a left child follows its parent.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.jit import kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Points per leaf. A constant, so that loops over a leaf compile to straight vector code.
LEAF = 64


class Tree(NamedTuple):
    blocks: Floats  # (leaves, dimensions, LEAF); the last leaf is padded with NaN
    rows: Integers  # (leaves, LEAF): the row each point came from; padding is -1
    spans: Integers  # (nodes, 2): the first leaf of a node, and the leaf after its last
    lows: Floats  # (nodes, dimensions): the bounding box
    highs: Floats
    first_rows: Integers  # (nodes,): the smallest row in a node


@kernel
def right_child(spans: Integers, node: int) -> int:
    return int(node + 2 * ((spans[node, 1] - spans[node, 0]) // 2))


@kernel
def node_spans(leaves: int) -> Integers:
    spans = np.zeros((2 * leaves - 1, 2), np.int64)
    spans[0, 1] = leaves
    for node in range(len(spans)):
        first, end = spans[node, 0], spans[node, 1]
        if end - first > 1:
            middle, right = (first + end) // 2, right_child(spans, node)
            spans[node + 1, 0], spans[node + 1, 1] = first, middle
            spans[right, 0], spans[right, 1] = middle, end
    return spans


@kernel
def split_nodes(columns: Floats, rows: Integers, spans: Integers) -> None:
    """Reorder the points of each given node in turn, so that its left child gets the lower ones.

    Equal values keep their row order, which lets a search skip all but the first rows of a pile of duplicates.
    """
    size = (spans[0, 1] - spans[0, 0]) * LEAF
    spare, spare_rows, places = np.empty(size), np.empty(size, np.int64), np.empty(size, np.uint64)
    for node in range(len(spans)):
        first, end = spans[node, 0], spans[node, 1]
        if end - first == 1:
            continue
        start, stop = first * LEAF, min(end * LEAF, len(rows))
        keys = columns[_most_spread(columns, start, stop), start:stop]
        _assign_places(keys, (end - first) // 2 * LEAF, spare, places)
        _move(rows[start:stop], places, spare_rows)
        for dimension in range(len(columns)):
            _move(columns[dimension, start:stop], places, spare)


@kernel
def _most_spread(columns: Floats, start: int, stop: int) -> int:
    """The dimension of greatest variance; the range would let a few outliers choose."""
    best, greatest = 0, 0.0
    for dimension in range(len(columns)):
        values = columns[dimension, start:stop]
        total = squares = 0.0
        for i in range(len(values)):
            offset = values[i] - values[0]
            total += offset
            squares += offset * offset
        spread = squares - total / len(values) * total
        if spread > greatest:
            best, greatest = dimension, spread
    return best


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
