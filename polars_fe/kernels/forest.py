"""Walking decision trees."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.kernels.jit import kernel


@kernel
def walk(
    rows: NDArray[np.floating],
    roots: Integers,
    features: Integers,
    thresholds: Floats,
    missing_left: Flags,
    children: Integers,
) -> Integers:
    """The leaf of each tree (first axis) for each row. A node is a split's index, or `~leaf`. Nothing is checked."""
    leaves = np.empty((len(roots), len(rows)), np.int64)
    for tree in range(len(roots)):
        for row in range(len(rows)):
            node = roots[tree]
            while node >= 0:
                value = rows[row, features[node]]
                left = (value <= thresholds[node]) | (np.isnan(value) & missing_left[node])
                node = children[node, 1 - left]
            leaves[tree, row] = ~node
    return leaves
