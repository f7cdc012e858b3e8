"""Outliers of several columns together: rows that lie far from their nearest neighbours."""

from collections.abc import Sequence
from functools import cached_property
from threading import Lock
from typing import Literal, TypeVar

import polars as pl

from polars_fe.columns.row_finder import RowFinder
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.neighbours import Metric, NeighbourIndex
from polars_fe.numerics.whitening import ScaledSpace
from polars_fe.step.bases.matrix import Results
from polars_fe.step.options import NeighbourCount
from polars_fe.step.protocol import Fitted
from polars_fe.steps.outliers.scores import DistanceScorer, RowScore, score_finite_rows

# Batches arrive on several threads at once, and only one of them should fill each cache.
_INDEXING, _SCORING = Lock(), Lock()


class NeighbourScorer(DistanceScorer):
    """Scores by the `k` nearest of `points`, which are the complete training rows."""

    metric: Metric
    k: int

    def score_own(self) -> Floats:
        """Of each of `points` among the others."""
        raise NotImplementedError

    def score_training(self, points: Floats) -> Floats:
        """Of any batch of placed training rows. All are scored at once, which is faster, and then looked up."""
        with _SCORING:
            finder, scores = self._training_scores
        rows = finder.find(points)
        strangers = rows < 0
        if strangers.any():
            # Earlier arithmetic may round differently on a second scan. The nearest point is still the row itself.
            rows[strangers] = self.index.query(1, points[strangers]).rows[:, 0]
        return scores[rows]

    @property
    def index(self) -> NeighbourIndex:
        with _INDEXING:
            return self._index

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.points, self.metric)

    @cached_property
    def _training_scores(self) -> tuple[RowFinder, Floats]:
        return RowFinder(self.points), self.score_own()


State = TypeVar("State", bound=NeighbourScorer)


class NeighbourScore(RowScore[State]):
    """A score for which a training row is not its own neighbour."""

    k: NeighbourCount = 5
    metric: Literal["euclidean", "manhattan", "mahalanobis"] = "euclidean"
    standardize: bool = True

    def apply_training(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        return [score_finite_rows(batch, fitted.columns, fitted.state, fitted.state.score_training)]

    @property
    def _placed_metric(self) -> Metric:
        return "manhattan" if self.metric == "manhattan" else "euclidean"

    def _space(self, points: Floats, *, keep_ties: bool = False) -> ScaledSpace:
        whiten = self.metric == "mahalanobis"
        return ScaledSpace.learn(points, standardize=self.standardize, whiten=whiten, keep_ties=keep_ties)

    def _check_enough(self, count: int, rows: str, columns: Sequence[str]) -> None:
        if 0 < count <= self.k:
            raise FeatureError(
                f"k={self.k} needs at least {self.k + 1} {rows} with finite values in all of {quote(columns)}; "
                f"got {count}. Lower `k`, or fill the gaps first"
            )


class KnnScorer(NeighbourScorer):
    aggregate: Literal["kth", "mean"]

    def score(self, points: Floats) -> Floats:
        return self.index.reduce_distances(self._aggregate, self.k, points)

    def score_own(self) -> Floats:
        return self.index.reduce_distances(self._aggregate, self.k)

    def _aggregate(self, distances: Floats) -> Floats:
        return distances[:, -1] if self.aggregate == "kth" else distances.mean(axis=1)


class OutlierKnn(NeighbourScore[KnnScorer]):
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

    aggregate: Literal["kth", "mean"] = "kth"
    name: str = "knn_score"

    def learn_points(self, points: Floats, columns: Sequence[str]) -> KnnScorer:
        self._check_enough(len(points), "rows", columns)
        space, metric = self._space(points), self._placed_metric
        return KnnScorer(space=space, points=space.place(points), metric=metric, k=self.k, aggregate=self.aggregate)
