"""Outliers of several columns together: rows that lie far from their nearest neighbours."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from typing import Literal

import numpy as np
import polars as pl

from polars_fe.core.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.core.columns import Schema
from polars_fe.core.dtypes import float_dtype
from polars_fe.core.errors import FeatureError, quote
from polars_fe.core.fitted import Fitted
from polars_fe.core.neighbours import Metric, NeighbourIndex, RowFinder
from polars_fe.core.options import Count
from polars_fe.core.records import Record
from polars_fe.core.step import Output
from polars_fe.core.target import Labels
from polars_fe.core.whitening import Space
from polars_fe.kernels.arrays import Floats, Integers

# Batches arrive on several threads at once, and only one of them should fill each cache.
_INDEXING, _SCORING = Lock(), Lock()


class Neighbourhood(Record):
    """The complete training rows, placed in the space where distances are measured."""

    space: Space
    points: Floats
    metric: Metric
    k: int
    aggregate: Literal["kth", "mean"]

    def score(self, points: Floats | None) -> Floats:
        """Of placed points, or else of each training row among the others."""
        with _INDEXING:
            index = self._index
        return index.reduce_distances(self._aggregate, self.k, points)

    def score_training(self, points: Floats) -> Floats:
        """Of any batch of placed training rows. All are scored at once, which is faster, and then looked up."""
        with _SCORING:
            finder, all_scores = self._training_scores
        rows = finder.find(points)
        scores, strangers = all_scores[rows], rows < 0
        if strangers.any():
            # Earlier arithmetic may round differently on a second scan. The nearest point is still the row itself.
            scores[strangers] = self._index.reduce_distances(self._aggregate, self.k + 1, points[strangers])
        return scores

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.points, self.metric)

    @cached_property
    def _training_scores(self) -> tuple[RowFinder, Floats]:
        return RowFinder(self.points), self.score(None)

    def _aggregate(self, distances: Floats) -> Floats:
        return distances[:, -1] if self.aggregate == "kth" else distances[:, -self.k :].mean(axis=1)


class OutlierKnn(MatrixStep[Neighbourhood]):
    """Add a column, `name`, with each row's distance to its `k` nearest training rows. Higher is more unusual.

    The search is exact. `aggregate` takes the distance to the k-th neighbour, or the mean over all `k`.
    `standardize` first divides each column by its population standard deviation. `"mahalanobis"` uses the sample
    covariance, so it needs no standardizing; constant and dependent columns are allowed.

    On frames and in `fit_transform` a row is not its own neighbour, though its duplicates are. A row with a missing or
    infinite value scores null and is nobody's neighbour. A saved pipeline holds these columns of the training rows.
    As an expression, use a struct: `pl.struct("a", "b").fe.outlier_knn()`.

    >>> frame = pl.DataFrame({"x": [0, 1, 3, 10, None]})
    >>> frame.fe.outlier_knn("x", k=1, standardize=False)["knn_score"].to_list()
    [1.0, 1.0, 2.0, 7.0, None]
    """

    k: Count = 5
    aggregate: Literal["kth", "mean"] = "kth"
    metric: Literal["euclidean", "manhattan", "mahalanobis"] = "euclidean"
    standardize: bool = True
    name: str = "knn_score"

    def outputs(self, schema: Schema, columns: Sequence[str], state: Neighbourhood | None) -> list[Output]:
        return [Output(self.name, float_dtype(*(schema[name] for name in columns)))]

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> Neighbourhood:
        points, _ = _finite_rows(as_matrix(frame, columns))
        if 0 < len(points) <= self.k:
            raise FeatureError(
                f"k={self.k} needs at least {self.k + 1} rows with finite values in all of {quote(columns)}; "
                f"got {len(points)}. Lower `k`, or fill the gaps first"
            )
        space = Space.learn(points, standardize=self.standardize, whiten=self.metric == "mahalanobis")
        metric: Metric = "manhattan" if self.metric == "manhattan" else "euclidean"
        return Neighbourhood(space=space, points=space.place(points), metric=metric, k=self.k, aggregate=self.aggregate)

    def apply(self, batch: pl.DataFrame, fitted: Fitted[Neighbourhood]) -> Results:
        return [_score_finite_rows(batch, fitted, fitted.state.score)]

    def apply_training(self, batch: pl.DataFrame, fitted: Fitted[Neighbourhood]) -> Results:
        return [_score_finite_rows(batch, fitted, fitted.state.score_training)]

    def table(self, fitted: Fitted[Neighbourhood]) -> pl.DataFrame:
        space = fitted.state.space
        return pl.DataFrame({"column": fitted.columns, "center": space.centre, "scale": space.scale})


def _score_finite_rows(batch: pl.DataFrame, fitted: Fitted[Neighbourhood], score: Callable[[Floats], Floats]) -> Floats:
    scores = np.full(batch.height, np.nan)
    if len(fitted.state.points):
        points, where = _finite_rows(as_matrix(batch, fitted.columns))
        scores[where] = score(fitted.state.space.place(points))
    return scores


def _finite_rows(matrix: Floats) -> tuple[Floats, Integers | slice]:
    """The rows without a missing or infinite value, and where they are."""
    finite = np.isfinite(matrix)
    where = slice(None) if finite.all() else np.flatnonzero(finite.all(axis=1))
    return matrix[where], where
