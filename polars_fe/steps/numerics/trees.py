"""Reading the trees of fitted models from scikit-learn and LightGBM into one form."""

from typing import Any, NamedTuple

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers

_LIGHTGBM_INFINITY = 1e300  # What its dump has in place of an infinite threshold.
_NO_CATEGORIES = "cannot read a tree that splits on categories; encode those columns, and declare none to the model"


class Tree(NamedTuple):
    """An entry for each node, the root first. Only those of `inner` nodes mean anything."""

    inner: Flags
    features: Integers
    thresholds: Floats
    missing_left: Flags
    left: Integers
    right: Integers


def read_trees(model: Any) -> tuple[list[Tree], bool]:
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


def _of_decision_tree(tree: Any) -> Tree:
    left, right = tree.children_left, tree.children_right
    return Tree(left >= 0, tree.feature, tree.threshold, tree.missing_go_to_left != 0, left, right)


def _of_histograms(nodes: Any) -> Tree:
    inner, missing_left = nodes["is_leaf"] == 0, nodes["missing_go_to_left"] != 0
    return Tree(inner, nodes["feature_idx"], nodes["num_threshold"], missing_left, nodes["left"], nodes["right"])


def _of_lightgbm(root: dict[str, Any], leaves: int) -> Tree:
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
    return Tree(np.arange(size) < splits, features, thresholds, missing_left, left, right)
