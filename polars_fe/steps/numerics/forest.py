"""The trees of a scikit-learn or LightGBM model as plain arrays, which find leaves without that library."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.ops.core import FLOAT, Op, as_op, case, named
from polars_fe.ops.simpler import check_size
from polars_fe.records import Record
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.points import row_slices

_BLOCK = 2048  # Rows that stay in the processor's cache while every tree reads them.

_LIGHTGBM_INFINITY = 1e300  # What its dump has in place of an infinite threshold.
_NO_CATEGORIES = "cannot read a tree that splits on categories; encode those columns, and declare none to the model"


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
        """Copy the trees of a fitted model."""
        trees, float32 = _read_trees(model)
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

        def fill(part: slice) -> None:
            with np.errstate(over="ignore"):
                block = np.array(rows[part], dtype, order="C")
            leaves[:, part] = walk(block, self.roots, self.features, self.thresholds, self.missing_left, self.children)

        parallel_map(fill, row_slices(len(rows), _BLOCK))
        return leaves

    def operations(self, columns: Sequence[Op]) -> list[Op]:
        """`leaves`, with a `case` for each split."""
        check_size(len(self.features))
        row = [named("input", (x.cast(FLOAT).cast(pl.Float32()) if self.float32 else x).number) for x in columns]
        order, reached = self.roots.tolist(), dict[int, Op]()
        for node in order:
            order += self.children[node].tolist() if node >= 0 else []
        for node in reversed(order):  # Without recursion, as a tree may be deep.
            if node < 0:
                reached[node] = as_op(~node, pl.Int32())
                continue
            x, cut = row[self.features[node]], float(self.thresholds[node])
            left, right = (reached[child] for child in self.children[node])
            reached[node] = (
                case([(x > cut, right)], left) if self.missing_left[node] else case([(x <= cut, left)], right)
            )
        return [named("leaf", reached[root]) for root in self.roots]


class _Tree(NamedTuple):
    """One tree, with an entry for each node, the root first. The entries of a leaf mean nothing, but for `inner`."""

    inner: Flags
    features: Integers
    thresholds: Floats
    missing_left: Flags
    left: Integers
    right: Integers


def _read_trees(model: Any) -> tuple[list[_Tree], bool]:
    """The trees, and whether the model rounds values to Float32 before it compares them."""
    if hasattr(model, "booster_"):
        dump = model.booster_.dump_model()
        return [_of_lightgbm(each["tree_structure"], each["num_leaves"]) for each in dump["tree_info"]], False
    if hasattr(model, "_predictors"):  # The histogram boosters have no public way to their trees.
        if model.is_categorical_ is not None:
            raise FeatureError(_NO_CATEGORIES)
        return [_of_histograms(each.nodes) for by_class in model._predictors for each in by_class], False
    members = getattr(model, "estimators_", [model])
    members = members.ravel() if isinstance(members, np.ndarray) else members
    # Bagging gives each tree its own choice of features.
    if hasattr(model, "estimators_features_") or not all(hasattr(member, "tree_") for member in members):
        kinds = "decision tree, random forest, extra trees, gradient boosting (plain or histogram) or LightGBM model"
        raise FeatureError(f"needs a fitted {kinds}; got {model!r}")
    return [_of_decision_tree(member.tree_) for member in members], True


def _of_decision_tree(tree: Any) -> _Tree:
    left, right = tree.children_left, tree.children_right
    return _Tree(left >= 0, tree.feature, tree.threshold, tree.missing_go_to_left != 0, left, right)


def _of_histograms(nodes: Any) -> _Tree:
    inner, missing_left = nodes["is_leaf"] == 0, nodes["missing_go_to_left"] != 0
    return _Tree(inner, nodes["feature_idx"], nodes["num_threshold"], missing_left, nodes["left"], nodes["right"])


def _of_lightgbm(root: dict[str, Any], leaves: int) -> _Tree:
    """The splits come first, and then the leaves in LightGBM's own order."""
    splits, size = leaves - 1, 2 * leaves - 1
    features, left, right = np.zeros((3, size), np.int64)
    thresholds, missing_left = np.zeros(size), np.zeros(size, np.bool_)

    def place(node: dict[str, Any]) -> int:
        return int(node["split_index"] if "split_index" in node else splits + node["leaf_index"])

    pending = [root]
    while pending:
        node = pending.pop()
        if "split_index" not in node:
            continue
        if node["decision_type"] != "<=":
            raise FeatureError(_NO_CATEGORIES)
        if node["missing_type"] == "Zero":
            raise FeatureError("cannot read trees grown with `zero_as_missing`; use `set_missing` first instead")
        at, threshold = place(node), node["threshold"]
        features[at], left[at], right[at] = node["split_feature"], place(node["left_child"]), place(node["right_child"])
        thresholds[at] = np.inf if threshold >= _LIGHTGBM_INFINITY else threshold
        # Where the fit saw no gap, LightGBM reads one as 0.
        missing_left[at] = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        pending += [node["left_child"], node["right_child"]]
    return _Tree(np.arange(size) < splits, features, thresholds, missing_left, left, right)
