"""A forest or boosted ensemble as plain arrays, which find leaves without the library that grew them."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.records import Record
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.trees import read_trees

_BLOCK = 2048  # Rows that stay in the processor's cache while every tree reads them.


class Forest(Record):
    """The splits of all trees, end to end. A node is the index of a split, or `~leaf`.

    Leaves are numbered from 0 through the whole forest: tree by tree, and within a tree in the model's own order.
    """

    width: int
    """How many features a row has."""
    roots: Integers
    features: Integers
    thresholds: Floats
    missing_left: Flags
    children: Integers
    """The left and the right node of each split."""
    float32: bool = True
    """Whether values are rounded to Float32 before they are compared, as in scikit-learn's plain trees."""

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a fitted model of a kind that `read_trees` knows."""
        trees, float32 = read_trees(model)
        roots, parts, splits, leaves = [], [], 0, 0
        for tree in trees:
            inner = tree.inner
            nodes = np.where(inner, splits + np.cumsum(inner) - 1, ~(leaves + np.cumsum(~inner) - 1))
            children = nodes[np.column_stack([tree.left[inner], tree.right[inner]])]
            roots.append(nodes[0])
            parts.append((tree.features[inner], tree.thresholds[inner], tree.missing_left[inner], children))
            splits, leaves = splits + inner.sum(), leaves + (~inner).sum()
        features, thresholds, missing_left, children = map(np.concatenate, zip(*parts, strict=True))
        return cls(
            width=int(model.n_features_in_),
            roots=np.array(roots, np.int64),
            features=features.astype(np.int64),
            thresholds=thresholds,
            missing_left=missing_left,
            children=children.astype(np.int64),
            float32=float32,
        )

    def __post_init__(self) -> None:
        """The kernel checks no index, and these arrays may come from a file."""
        splits = len(self.features)
        expected = [
            (self.roots, np.int64, (len(self.roots),)),
            (self.features, np.int64, (splits,)),
            (self.thresholds, np.float64, (splits,)),
            (self.missing_left, np.bool_, (splits,)),
            (self.children, np.int64, (splits, 2)),
        ]
        if any(array.dtype != dtype or array.shape != shape for array, dtype, shape in expected):
            raise ValueError("a forest's arrays do not match")
        if ((self.features < 0) | (self.features >= self.width)).any():
            raise ValueError("a forest splits on a feature that it lacks")
        nodes = np.sort(np.concatenate([self.roots, self.children.ravel()]))
        # With one way into each node, no walk from a root can loop.
        if not np.array_equal(nodes, np.arange(-self.leaf_count, splits)):
            raise ValueError("a forest's nodes do not form trees")

    @property
    def leaf_count(self) -> int:
        return len(self.features) + len(self.roots)

    def leaves(self, rows: NDArray[np.floating]) -> Integers:
        """The leaf of each tree (first axis) for each row."""
        from polars_fe.kernels.forest import walk

        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise FeatureError(f"the forest reads {self.width} features, but got rows of shape {rows.shape}")
        leaves = np.empty((len(self.roots), len(rows)), np.int64)
        dtype: type[np.floating] = np.float32 if self.float32 else np.float64

        def fill(start: int) -> None:
            with np.errstate(over="ignore"):
                block = np.array(rows[start : start + _BLOCK], dtype, order="C")
            found = walk(block, self.roots, self.features, self.thresholds, self.missing_left, self.children)
            leaves[:, start : start + _BLOCK] = found

        parallel_map(fill, range(0, len(rows), _BLOCK))
        return leaves
