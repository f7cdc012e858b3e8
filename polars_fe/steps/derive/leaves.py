"""The leaves of decision trees as features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.columns.target import Event, Labels
from polars_fe.columns.weights import by_effective_size
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op
from polars_fe.ops.tables import position
from polars_fe.protocol.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Names, Seed, TreeCount, Within, lost_options
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Fitted
from polars_fe.steps.numerics.estimators import (
    Examples,
    check_model,
    check_weight,
    draws,
    fit_copy,
    leaf_size,
    seeded,
    sklearn,
)
from polars_fe.steps.numerics.forest import Forest

_LEAST_LEAF = 20
_LEARNING_RATE = 0.3  # At the usual 0.1, neighbouring trees repeat each other's splits.


class DeriveLeaves(
    MatrixStep[Forest], Widening[Forest], targets=frozenset({"classes", "continuous"}), sorts_columns=True
):
    """Add the leaf that a row reaches in each tree of a model, so that a linear model can use interactions.

    The built-in models take missing values. So that leaves do not memorize their rows' labels, a leaf holds at least 20
    rows (more where events are rare), and a split must gain more than noise would; a tree that finds none has one leaf.
    Your own estimator is copied and grown as it is, so its leaves do memorize labels: fit it on other rows than the
    model that reads them. Values are compared as the model does: as Float32, except in histogram boosters and LightGBM.

    Leaves count from 0 in each tree. Nodes count from 0 at the root, and a node's left side comes before its right
    side. The table has the rule of each leaf or node. On a LazyFrame it fits when called.

    Options:

    - `model`: `"boosting"` or `"forest"`. It may also be a scikit-learn tree, forest or gradient boosting (plain or
      histogram), or a LightGBM estimator. Splits on declared categories, and LightGBM's `zero_as_missing`, are refused.
    - `output`: `"index"` adds Int32 `{name}_{tree}`, and `"onehot"` adds UInt8 `{name}_{tree}_{leaf}`. `"path"` adds
      UInt8 `{name}_{tree}_{node}`, which is 1 for every node on the row's way from the root to its leaf.
    - `trees`: The number of trees in a built-in model. Boosting grows so many per class if there are over two classes.
    - `max_depth`: The greatest depth of a tree in a built-in model.
    - `name`: The text that the new columns' names begin with.
    - `fold_by`: The column or columns, such as a customer id, whose rows are not separate evidence for a split, and
      stay on one side when a model stops early. By default they are the `ids` that the pipeline declares.

    >>> frame = pl.DataFrame({"x": range(100), "y": [0] * 50 + [1] * 50})
    >>> frame.fe.derive_leaves("x", target="y", trees=1)["leaf_0"].gather([0, 49, 50, 99]).to_list()
    [0, 0, 1, 1]
    """

    object_options = ("model",)

    target: str
    model: Any = "boosting"
    output: Literal["index", "onehot", "path"] = "index"
    trees: TreeCount = 10
    max_depth: Annotated[int, Within(1, 1000)] = 3
    name: str = "leaf"
    event: Event | None = None
    weight: str | None = None
    fold_by: Names | None = None
    seed: Seed = 0

    def check_options(self) -> None:
        check_model(self, ("boosting", "forest"), ("trees", "max_depth"))
        self.check_width(getattr(self.model, "n_estimators", None) or self.trees, "grow fewer trees")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if not isinstance(self.model, str) and not lost_options(self):
            check_weight(self.model, self.weight)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> Forest:
        examples = Examples.of(frame, columns, labels, self.seed, ids=self.roles.named(Role.FOLD))
        with examples.explaining():
            if not isinstance(self.model, str):
                # Histogram boosters fail on an empty column. No tree splits on a constant either.
                x = np.where(np.isnan(examples.x).all(axis=0), 0, examples.x)
                forest = Forest.of(fit_copy(seeded(self.model, self.seed), examples._replace(x=x)))
            else:
                forest = self._boost(examples) if self.model == "boosting" else self._bag(examples)
        trees, leaves = len(forest.roots), forest.leaf_count
        widths = {"index": trees, "onehot": leaves, "path": 2 * leaves - trees}
        self.check_width(widths[self.output], "grow fewer or smaller trees")
        return forest

    def outputs(self, schema: Schema, columns: Sequence[str], state: Forest | None) -> list[Output]:
        trees = list(enumerate([] if state is None else _leaves_by_tree(state)))
        if self.output == "index":
            return [Output(f"{self.name}_{tree}", pl.Int32(), is_code=True) for tree, _ in trees]
        outputs = []
        for tree, leaves in trees:
            count = len(leaves) if self.output == "onehot" else 2 * len(leaves) - 1
            outputs += [Output(f"{self.name}_{tree}_{number}", pl.UInt8()) for number in range(count)]
        return outputs

    def apply(self, batch: pl.DataFrame, fitted: Fitted[Forest]) -> Results:
        forest = fitted.state
        trees = zip(forest.leaves(as_matrix(batch, fitted.columns)), _leaves_by_tree(forest), strict=True)
        if self.output == "index":
            return [reached - own.start for reached, own in trees]
        if self.output == "onehot":
            return [(reached == leaf).view(np.uint8) for reached, own in trees for leaf in own]
        flags = []
        for tree, (reached, own) in enumerate(trees):
            for node in _nodes(forest, tree, fitted.columns):
                is_below = np.zeros(len(own), np.uint8)
                is_below[np.array(node.leaves) - own.start] = 1
                flags.append(is_below[reached - own.start])
        return flags

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Forest]) -> Mapping[str, Op]:
        """polars keeps to `apply`, which follows one path of each tree where an expression would compute all."""
        forest, results = fitted.state, []
        for tree, (reached, own) in enumerate(
            zip(forest.operations([inputs[name] for name in fitted.columns]), _leaves_by_tree(forest), strict=True)
        ):
            if self.output == "index":
                results.append(reached - own.start)
            elif self.output == "onehot":
                results += [reached.eq(leaf) for leaf in own]
            else:
                nodes = _nodes(forest, tree, fitted.columns)
                results += [~position(reached, pl.Series(node.leaves, dtype=pl.Int32)).missing for node in nodes]
        return {output.name: each.cast(output.dtype) for output, each in zip(fitted.outputs, results, strict=True)}

    def learned_table(self, fitted: Fitted[Forest]) -> pl.DataFrame:
        rows = []
        for tree in range(len(fitted.state.roots)):
            nodes = _nodes(fitted.state, tree, fitted.columns)
            if self.output != "path":
                nodes = sorted(node for node in nodes if len(node.leaves) == 1)
            rows += [(tree, number, node.rule) for number, node in enumerate(nodes)]
        part = "node" if self.output == "path" else "leaf"
        return pl.DataFrame(rows, schema={"tree": pl.Int32, part: pl.Int32, "rule": pl.String}, orient="row")

    def _boost(self, examples: Examples) -> Forest:
        ensemble = sklearn("ensemble")
        kind = ensemble.GradientBoostingClassifier if examples.classes else ensemble.GradientBoostingRegressor
        chance = max(_variances(examples)) / _evidence(examples)
        model = kind(learning_rate=_LEARNING_RATE, **self._growth(examples, chance))
        # Boosting takes no missing values, so they stand below all others, where every split sends them left.
        lowest = np.fmin.reduce(examples.x, axis=0, initial=0)
        filled = np.where(np.isnan(examples.x), 2 * lowest - 1, examples.x)
        forest = Forest.of(fit_copy(model, examples._replace(x=filled)))
        return replace(forest, missing_left=np.ones_like(forest.missing_left))

    def _bag(self, examples: Examples) -> Forest:
        ensemble = sklearn("ensemble")
        kind = ensemble.RandomForestClassifier if examples.classes else ensemble.RandomForestRegressor
        if examples.classes and examples.weights is not None and examples.inflation != 1:
            # A few heavy rows, drawn or not, would make a leaf look pure by luck.
            codes = np.unique(examples.y, return_inverse=True)[1]
            examples = examples._replace(weights=by_effective_size(codes, examples.weights), inflation=1.0)
        # Drawing rows with replacement adds to what noise can gain: as much again, without weights or ids.
        chance = sum(_variances(examples)) * (1 / _evidence(examples) + 1 / draws(examples))
        drawn = None if examples.weights is None else draws(examples)
        model = kind(n_jobs=pl.thread_pool_size(), max_samples=drawn, **self._growth(examples, chance))
        return Forest.of(fit_copy(model, examples))

    def _growth(self, examples: Examples, chance: float) -> dict[str, Any]:
        """The options that limit a model's trees. A split of pure noise gains `chance` times a chi2 variable."""
        # Chi2 holds only where a leaf expects five events; a smaller one looks pure by luck.
        least = 5 / max(_variances(examples)) if examples.classes else _LEAST_LEAF
        return {
            "n_estimators": self.trees,
            "max_depth": self.max_depth,
            **leaf_size(examples, math.ceil(least * (examples.seen / _evidence(examples)))),
            # The greatest of m such chi2 is near 2 ln m.
            "min_impurity_decrease": chance * 2 * math.log(1000 * len(examples.columns)),
            "random_state": self.seed,
        }


def _residuals(examples: Examples) -> Iterator[Floats]:
    """The deviations from the mean of a continuous target, or of each class's 0/1 indicator."""
    outcomes = (examples.y == each for each in np.unique(examples.y)) if examples.classes else [examples.y]
    for outcome in outcomes:
        yield outcome - np.average(outcome, weights=examples.weights)


def _variances(examples: Examples) -> list[float]:
    return [float(np.average(each**2, weights=examples.weights)) for each in _residuals(examples)]


def _evidence(examples: Examples) -> float:
    """How many separate rows the examples are worth. The rows of an id count for less, the more their targets agree."""
    if not examples.shares_ids:
        return examples.seen
    together = apart = 0.0
    for residuals in _residuals(examples):
        terms = residuals if examples.weights is None else residuals * examples.weights
        together += np.sum(np.bincount(examples.entities, terms) ** 2)
        apart += np.sum(terms**2)
    return examples.seen * (apart / together if together > apart else 1)


def _leaves_by_tree(forest: Forest) -> list[range]:
    # Each tree has one leaf more than it has splits, and its root is its first node.
    firsts = [~root if root < 0 else root + tree for tree, root in enumerate(forest.roots.tolist())]
    return [range(*bounds) for bounds in pairwise([*firsts, forest.leaf_count])]


class _Node(NamedTuple):
    leaves: list[int]
    """The leaves below the node."""
    conditions: list[str]

    @property
    def rule(self) -> str:
        return " and ".join(self.conditions) or "all rows"


def _nodes(forest: Forest, tree: int, columns: Sequence[str]) -> list[_Node]:
    """The nodes of a tree: each node first, then those on its left, then those on its right."""
    nodes = []
    pending = [(forest.roots[tree], [_Node([], [])])]
    while pending:
        at, path = pending.pop()
        nodes.append(path[-1])
        if at < 0:
            for node in path:
                node.leaves.append(int(~at))
            continue
        for side, sign in ((1, ">"), (0, "<=")):
            condition = f"{columns[forest.features[at]]} {sign} {forest.thresholds[at]:.8g}"
            if forest.missing_left[at] == (side == 0):
                condition = f"({condition} or missing)"
            pending.append((forest.children[at, side], [*path, _Node([], [*path[-1].conditions, condition])]))
    return nodes
