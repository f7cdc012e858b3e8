"""Prediction of one variable from others by the rows that share its leaves in a random forest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.records import Record
from polars_fe.steps.impute.variables import ModelVariable, Observed, blocks, choose
from polars_fe.steps.numerics.draws import Keys, branch, uniform
from polars_fe.steps.numerics.estimators import sklearn
from polars_fe.steps.numerics.forest import Forest

_LEAST_LEAF = 5
_DONORS = 8


class Growth(NamedTuple):
    trees: int
    max_leaves: int
    tree_rows: int | None
    proximity: bool


class ForestModel(Record):
    forest: Forest
    ranks: list[Floats | None]
    """By input: the number that stands for each code, so that levels need one feature rather than one each."""
    proximity: bool
    """Whether a leaf counts by its size, rather than once."""
    sizes: Integers
    contents: NDArray[np.number]
    """By leaf: the sum of its standardized values, or its count of each class; for draws, a sample of its values."""

    def predict(
        self, inputs: Sequence[ModelVariable], target: ModelVariable, rows: Floats, keys: Keys | None
    ) -> Floats:
        """The best value for each row or, with `keys`, a draw."""
        leaves = self.forest.leaves(_features(inputs, self.ranks, rows))
        sizes = self.sizes[leaves]
        weights = (sizes if self.proximity else np.ones_like(sizes)).astype(np.float64)
        if keys is not None:
            leaf = leaves[choose(weights.T, keys), np.arange(len(rows))]
            donor = uniform(branch(keys, 0)) * _DONORS
            return self.contents[leaf, donor.astype(np.int64)].astype(np.float64)
        totals = np.zeros((len(rows), self.contents.shape[1]))
        for leaf, share in zip(leaves, weights / sizes, strict=True):
            totals += self.contents[leaf] * share[:, None]
        if target.is_number:
            return np.asarray(target.typical + target.scale * totals[:, 0] / weights.sum(axis=0))
        return np.asarray(totals[:, : target.common].argmax(axis=1), np.float64)


def fit_forest(observed: Observed, growth: Growth, rng: np.random.Generator, *, draw: bool) -> ForestModel:
    """Grow the forest and fill its leaves. For draws it takes a bootstrap sample, to vary as the data might have."""
    inputs, target, rows, values, _ = observed
    if draw:
        sample = rng.integers(len(rows), size=len(rows))
        rows, values = rows[sample], values[sample]
    labels = target.standardized(values) if target.is_number else values
    ranks = [
        None if variable.is_number else _rank_levels(variable, codes, target, labels)
        for variable, codes in zip(inputs, rows.T, strict=True)
    ]
    features = _features(inputs, ranks, rows)
    forest = _grow(features, labels, target, growth, rng)
    sizes = np.zeros(forest.leaf_count, np.int64)
    width = _DONORS if draw else 1 if target.is_number else target.classes
    contents = np.zeros((forest.leaf_count, width), np.float64 if target.is_number else np.int64)
    for block in blocks(len(rows)):
        leaves = forest.leaves(features[block]).ravel()
        each = np.tile((values if draw else labels)[block], growth.trees)
        if draw:
            _add_donors(contents, sizes, leaves, each, rng)
        elif target.is_number:
            np.add.at(contents[:, 0], leaves, each)
        else:
            np.add.at(contents.ravel(), leaves * width + each.astype(np.int64), 1)
        sizes += np.bincount(leaves, minlength=len(sizes))
    return ForestModel(forest=forest, ranks=ranks, proximity=growth.proximity, sizes=sizes, contents=contents)


def _grow(
    features: NDArray[np.float32], labels: Floats, target: ModelVariable, growth: Growth, rng: np.random.Generator
) -> Forest:
    ensemble = sklearn("ensemble")
    model = (ensemble.RandomForestRegressor if target.is_number else ensemble.RandomForestClassifier)(
        n_estimators=growth.trees,
        max_leaf_nodes=growth.max_leaves,
        max_samples=min(growth.tree_rows or len(labels), len(labels)),
        min_samples_leaf=_LEAST_LEAF,
        random_state=int(rng.integers(2**32)),
        n_jobs=pl.thread_pool_size(),
    )
    return Forest.of(model.fit(features, labels))


def _add_donors(
    donors: NDArray[np.generic], sizes: Integers, leaves: Integers, values: Floats, rng: np.random.Generator
) -> None:
    """Keep each donor a uniform draw from its leaf, which had `sizes` rows before these."""
    counts = np.bincount(leaves, minlength=len(sizes))
    leaf, place = np.nonzero(rng.random(donors.shape) * (sizes + counts)[:, None] < counts[:, None])
    members = np.argsort(leaves, kind="stable")
    donors[leaf, place] = values[members[(np.cumsum(counts) - counts)[leaf] + rng.integers(counts[leaf])]]


def _rank_levels(variable: ModelVariable, codes: Floats, target: ModelVariable, labels: Floats) -> Floats:
    """Order levels by their mean, or along the main axis of their class shares (Coppersmith et al., 1999)."""
    known = ~np.isnan(codes)
    levels, labels = codes[known].astype(np.int64), labels[known]
    counts = np.bincount(levels, minlength=variable.classes)
    met = np.flatnonzero(counts)
    ranks = np.full(variable.classes, np.nan)
    if not len(met):
        return ranks
    if target.is_number:
        scores = np.bincount(levels, labels)[met] / counts[met]
    else:
        table = np.zeros((variable.classes, target.classes))
        np.add.at(table, (levels, labels.astype(np.int64)), 1)
        shares = table[met] / counts[met, None] - table.sum(axis=0) / len(levels)
        scores = shares @ np.linalg.svd(shares * np.sqrt(counts[met, None]), full_matrices=False)[2][0]
    ranks[met[np.argsort(scores, kind="stable")]] = np.arange(len(met))
    return ranks


def _features(inputs: Sequence[ModelVariable], ranks: Sequence[Floats | None], rows: Floats) -> NDArray[np.float32]:
    features = np.full(rows.shape, np.nan, np.float32)
    for index, (variable, rank, values) in enumerate(zip(inputs, ranks, rows.T, strict=True)):
        if rank is None:
            features[:, index] = variable.standardized(values)
        else:
            known = ~np.isnan(values)
            features[known, index] = rank[values[known].astype(np.int64)]
    return features
