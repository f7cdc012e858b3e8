"""Outlier scores from a row's nearest neighbours: the distance to them, and the local outlier factor."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from typing import Literal, Self, TypeVar

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.columns.row_finder import RowFinder
from polars_fe.columns.weights import as_counts, refuse_weight
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.bases.matrix import Results
from polars_fe.protocol.options import CountFromZero, NeighbourCount, check_listed, listed
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.neighbours import Metric, NeighbourIndex, Neighbours, built_once
from polars_fe.steps.numerics.points import ScaledSpace, row_order, row_slices
from polars_fe.steps.numerics.probing import ADVICE, RECALL_GOAL, Goal, Probing, Searching, as_learned, with_probing
from polars_fe.steps.outliers.scores import DistanceScorer, RowScore, score_finite_rows

# Batches arrive on several threads at once, and only one of them should score the training rows.
_SCORING = Lock()
_LEAST_SPEARMAN = 0.995
_ROUNDING = 1e-9

_BATCH = 2**12
# Rows so close that their distances round to zero would otherwise have infinite density.
_LEAST_REACH = 1e-290


class NeighbourScorer(DistanceScorer):
    """Scores by the `k` nearest of `points`, which are the complete training rows."""

    metric: Metric
    k: int
    probing: Probing | None = None

    def score_own(self) -> Floats:
        """The score of each of `points`, which is not its own neighbour."""
        raise NotImplementedError

    def score_training(self, points: Floats) -> Floats:
        """The scores of a batch of training rows. All rows are scored once, which is faster, and then looked up."""
        with _SCORING:
            scores = self._training_scores
        rows = self.index.finder.find(points)
        strangers = rows < 0
        if strangers.any():
            # Earlier arithmetic may round differently on a second scan. The nearest point is still the row itself.
            rows[strangers] = self.index.exact().query(1, points[strangers]).rows[:, 0]
        return scores[rows]

    def with_index(self, index: NeighbourIndex | None) -> Self:
        """Keep the index that the fit has built."""
        if index is not None:
            vars(self)["_index"] = index
        return self

    @property
    def index(self) -> NeighbourIndex:
        def build() -> NeighbourIndex:
            return as_learned(NeighbourIndex(self.points, self.metric, advice=ADVICE), self.probing)

        return built_once(vars(self), "_index", build)

    @cached_property
    def _training_scores(self) -> Floats:
        return self.score_own()


State = TypeVar("State", bound=NeighbourScorer)


class NeighbourScore(Searching, RowScore[State]):
    """A score for which a training row is not its own neighbour.

    Options:

    - `metric`: The distance: `"euclidean"`, `"manhattan"` or `"mahalanobis"`. The last uses the sample covariance, so
      it needs no standardizing, and it allows constant and dependent columns.
    - `standardize`: Whether to divide each column by its population standard deviation first.
    """

    metric: Literal["euclidean", "manhattan", "mahalanobis"] = "euclidean"
    standardize: bool = True

    def apply_training(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        return [score_finite_rows(batch, fitted.columns, fitted.state, fitted.state.score_training)]

    def learned_table(self, fitted: Fitted[State]) -> pl.DataFrame:
        table = super().learned_table(fitted)
        return table if self.search == "exact" else with_probing(table, [fitted.state.probing] * table.height)

    @property
    def _placed_metric(self) -> Metric:
        return "manhattan" if self.metric == "manhattan" else "euclidean"

    def _space(self, points: Floats, weights: Floats | None = None, *, keep_ties: bool = False) -> ScaledSpace:
        whiten = self.metric == "mahalanobis"
        return ScaledSpace.learn(points, weights, standardize=self.standardize, whiten=whiten, keep_ties=keep_ties)

    def _check_enough(self, k: int, count: int, rows: str, columns: Sequence[str]) -> None:
        if 0 < count <= k:
            raise FeatureError(
                f"k={k} needs at least {k + 1} {rows} with finite values in all of {quote(columns)}; "
                f"got {count}. Lower `k`, or fill the gaps first"
            )


def _aggregated(distances: Floats, aggregate: str) -> Floats:
    return distances[:, -1] if aggregate == "kth" else distances.mean(axis=1)


class KnnScorer(NeighbourScorer):
    aggregate: Literal["kth", "mean"]
    exact_top: int = 0
    counts: Floats | None = None
    """After a fit with weights: how many neighbours each point counts for, at least 1."""

    def score(self, points: Floats) -> Floats:
        return self._scores(self.index, points)

    def score_training(self, points: Floats) -> Floats:
        scores = super().score_training(points)
        if self.counts is not None:
            # A row of weight 0 is not among the points, and scores as a new row does.
            strangers = np.flatnonzero(self.index.finder.find(points) < 0)
            nearest = self.points[self.index.exact().query(1, points[strangers]).rows[:, 0]]
            new = strangers[~np.isclose(points[strangers], nearest).all(axis=1)]
            scores[new] = self.score(points[new])
        return scores

    def score_own(self) -> Floats:
        scores = self._scores(self.index)
        if self.probing is not None and self.probing.probes < len(self.probing.centres):
            self._make_top_exact(scores)
        return scores

    def _scores(self, index: NeighbourIndex, points: Floats | None = None, rows: Integers | None = None) -> Floats:
        """The scores of the queries, which are given as for `NeighbourIndex.query`."""
        return index.summarize(self._from_neighbours, self.k, points, rows=rows, with_rows=self.counts is not None)

    def _from_neighbours(self, near: Neighbours) -> Floats:
        if self.counts is None:
            return _aggregated(near.distances, self.aggregate)
        # How many of the k places each neighbour fills.
        places = np.diff(self.counts[near.rows].cumsum(axis=1).clip(max=self.k), axis=1, prepend=0)
        distances = np.where(places > _ROUNDING, near.distances, 0)
        if self.aggregate == "kth":
            return np.asarray(distances.max(axis=1))
        return np.asarray((distances * places).sum(axis=1) / self.k)

    def _make_top_exact(self, scores: Floats) -> None:
        """Score the highest rows again by an exact search, until the `exact_top` highest are all exact.

        An exact score is never higher, so no other row can then belong among them. Of equal rows only the first is
        scored again, as the others are looked up by it.
        """
        distinct = np.flatnonzero(self.index.finder.firsts == np.arange(len(scores)))
        ranked = distinct[np.argsort(-scores[distinct], kind="stable")]
        mended, count = 0, self.exact_top
        while count and mended < len(ranked):
            rows = ranked[mended : mended + count]
            scores[rows] = self._scores(self.index.exact(), rows=rows)
            mended += len(rows)
            # The last of the top so far. Of equal scores, the earlier row counts as the higher.
            exact = ranked[:mended]
            last = exact[np.lexsort([exact, -scores[exact]])][: self.exact_top][-1]
            rest = ranked[mended : 2 * mended]
            count = int(np.sum((scores[rest] > scores[last]) | ((scores[rest] == scores[last]) & (rest < last))))


class OutlierKnn(NeighbourScore[KnnScorer]):
    """Add a column with each row's distance to its nearest training rows, so that higher is more unusual.

    By default an approximate search reads enough cells for a Spearman correlation of 0.995 with the exact scores on a
    sample, which the table shows as `agreement`. An approximate score is never too low.

    On frames and in `fit_transform` a row is not its own neighbour, though its duplicates are. A row with a missing or
    infinite value scores null and is nobody's neighbour. A saved pipeline holds these columns of the training rows.
    As an expression, use a struct: `pl.struct("a", "b").fe.outlier_knn()`. The fit needs more than `k` complete rows,
    and about twice the memory of its columns.

    Options:

    - `k`: The number of neighbours.
    - `aggregate`: `"kth"` takes the distance to the k-th neighbour, and `"mean"` the mean distance to all `k`.
    - `exact_top`: After an approximate search, this many of the highest scores are exact, and are the true highest. It
      holds on frames and in `fit_transform`.
    - `weight`: The column that says how many of the `k` neighbours each row counts for. A row's own weight is never
      part of its score.

    >>> frame = pl.DataFrame({"x": [0, 1, 3, 10, None]})
    >>> frame.fe.outlier_knn("x", k=1, standardize=False)["knn_score"].to_list()
    [1.0, 1.0, 2.0, 7.0, None]
    """

    k: NeighbourCount = 5
    aggregate: Literal["kth", "mean"] = "kth"
    exact_top: CountFromZero = 1000
    name: str = "knn_score"

    def learn_points(self, points: Floats, weights: Floats | None, columns: Sequence[str]) -> KnnScorer:
        self._check_enough(self.k, len(points), "rows", columns)
        space, metric = self._space(points, weights), self._placed_metric
        points, index, probing = space.place_over(points), None, None
        if len(points):
            goal = Goal(self._agreement, _LEAST_SPEARMAN)
            index, probing = self.learn_probing(NeighbourIndex(points, metric, advice=ADVICE), self.k, goal)
        return KnnScorer(
            space=space,
            points=points,
            metric=metric,
            k=self.k,
            probing=probing,
            aggregate=self.aggregate,
            exact_top=self.exact_top,
            counts=None if weights is None else _evened(as_counts(weights), points),
        ).with_index(index)

    def _agreement(self, distances: Floats, exact: Floats) -> float:
        return _rank_correlation(_aggregated(distances, self.aggregate), _aggregated(exact, self.aggregate))


def _evened(counts: Floats, points: Floats) -> Floats:
    """Equal points get the mean of their counts, so that they score alike."""
    firsts = RowFinder(points).firsts
    return np.asarray(np.bincount(firsts, counts)[firsts] / np.bincount(firsts)[firsts])


class LofScorer(NeighbourScorer):
    """The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000), on distinct rows weighted by their copies.

    `points` are the distinct rows in ascending order, and the arrays have an entry for each.
    """

    ks: list[int]
    """`k` is the greatest of them."""
    counts: Floats
    radii: Floats
    """The distance to the k-th neighbour. This and `densities` have a row for each of `ks`."""
    densities: Floats
    factors: Floats

    def score(self, points: Floats) -> Floats:
        if len(self.points) == 1:
            return np.where((points == self.points).all(axis=1), 1.0, np.inf)
        return self.index.summarize(self._from_neighbours, self.k, points)

    def _from_neighbours(self, near: Neighbours) -> Floats:
        factors = []
        for k, radii, densities in zip(self.ks, self.radii, self.densities, strict=True):
            distances, rows = _nearest(near, k)
            weights = self.counts[rows]
            factors.append(_mean(np.maximum(distances, radii[rows]), weights) * _mean(densities[rows], weights))
        return np.asarray(np.max(factors, axis=0))

    def score_own(self) -> Floats:
        return self.factors


class OutlierLof(NeighbourScore[LofScorer], sorts_columns=True):
    """Add a column with each row's local outlier factor: its neighbours' density over its own.

    About 1 is ordinary, and higher is more unusual. Where no row repeats this is scikit-learn's value. Neighbours are
    the `k` nearest distinct rows, the smallest row winning a tie. Averages weigh each by its number of copies, and
    count a row's own copies at its k-distance, so a pile of duplicates and the rows beside it score near 1.

    Missing values and what is saved are as in `outlier_knn`. After an approximate search, the table's `agreement` is
    the share of true neighbours found, and a factor may be too low or too high. The fit needs more than `k` distinct
    rows, and 16 × `k` bytes a row more than `outlier_knn`. If all training rows are equal, that row scores 1 and any
    other infinity.

    Options:

    - `k`: The number of neighbours. With a list, the score is the greatest of their factors, from one search.
    - `weight`: The factor has no weighted form, so a weight is refused. Where a pipeline declares one, give None.

    >>> frame = pl.DataFrame({"x": [0, 1, 2, 3, 10]})
    >>> frame.fe.outlier_lof("x", k=2)["lof_score"].round(2).to_list()
    [1.0, 1.0, 1.0, 1.0, 5.0]
    """

    k: NeighbourCount | Sequence[NeighbourCount] = 20
    name: str = "lof_score"

    def check_options(self) -> None:
        super().check_options()
        check_listed("k", listed(self.k))

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        refuse_weight(self.weight, "the local outlier factor")

    def learn_points(self, points: Floats, weights: Floats | None, columns: Sequence[str]) -> LofScorer:
        points, ks = points.take(row_order(points), axis=0), listed(self.k)
        space, metric = self._space(points, keep_ties=True), self._placed_metric
        points, counts = _distinct(space.place_over(points))
        index = probing = None
        radii, densities, factors = np.ones((3, len(ks), len(points)))
        if len(points) > 1:
            self._check_enough(max(ks), len(points), "distinct rows", columns)
            index, probing = self.learn_probing(NeighbourIndex(points, metric, advice=ADVICE), max(ks), RECALL_GOAL)
            near = index.query(max(ks))
            for place, k in enumerate(ks):
                radii[place], densities[place], factors[place] = _measure(_nearest(near, k), counts)
        return LofScorer(
            space=space,
            points=points,
            metric=metric,
            k=max(ks),
            probing=probing,
            ks=ks,
            counts=counts,
            radii=radii,
            densities=densities,
            factors=factors.max(axis=0),
        ).with_index(index)


def _nearest(near: Neighbours, k: int) -> Neighbours:
    return Neighbours(near.distances[:, :k], near.rows[:, :k])


def _distinct(ordered: Floats) -> tuple[Floats, Floats]:
    """The distinct rows of a sorted array, and how often each occurs."""
    first = np.ones(len(ordered), bool)
    first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return ordered[first], np.diff(np.flatnonzero(first), append=len(ordered)).astype(np.float64)


def _measure(near: Neighbours, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """The radius, density and factor of each distinct row."""

    def average(of_neighbours: Callable[[slice], Floats], own: Floats) -> Floats:
        def of_batch(rows: slice) -> Floats:
            return _mean(of_neighbours(rows), counts.take(near.rows[rows]), own[rows], counts[rows] - 1)

        return np.concatenate(parallel_map(of_batch, row_slices(len(counts), _BATCH)))

    radii = near.distances[:, -1].clip(_LEAST_REACH)
    densities = 1 / average(lambda rows: np.maximum(near.distances[rows], radii.take(near.rows[rows])), radii)
    return radii, densities, average(lambda rows: densities.take(near.rows[rows]), densities) / densities


def _mean(values: Floats, weights: Floats, own: Floats | float = 0.0, copies: Floats | float = 0.0) -> Floats:
    """Each row's weighted mean, with `copies` of its `own` value."""
    return np.asarray((np.einsum("ij,ij->i", values, weights) + own * copies) / (weights.sum(axis=1) + copies))


def _rank_correlation(scores: Floats, exact: Floats) -> float:
    """Spearman's correlation. Where either side has no ranks, it is the share of equal scores."""
    from scipy.stats import rankdata

    if (scores == scores[0]).all() or (exact == exact[0]).all() or (scores == exact).all():
        return float((scores == exact).mean())
    return float(np.corrcoef(rankdata(scores), rankdata(exact))[0, 1])
