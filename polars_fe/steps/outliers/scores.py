"""Outlier scores of several columns together: the distance from the mean, from a cluster, or from a regression."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Columns, Schema, check_kinds
from polars_fe.columns.rounding import flatten_columns
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import as_counts, rows_at, weights_at
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import Field, Op, as_op, extreme
from polars_fe.ops.models import by_halves, finite_number
from polars_fe.ops.simpler import check_size
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.protocol.options import Seed, Share, Within, check_listed, listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.numerics.draws import sample_of, splitmix64, uniform
from polars_fe.steps.numerics.points import ScaledSpace, canonical_order, complete_rows, finite_rows

_KMEANS_SAMPLE = 50_000
_KMEANS_STARTS = 4
_KMEANS_ROUNDS = 100
# k-means has settled once a round removes less than this share of the squared error.
_SETTLED = 1e-4

ClusterCount = Annotated[int, Within(1, 10_000)]

# A regression whose error is under so many standard deviations is exact, and its residuals are rounding noise.
_LEAST_ERROR = 1e-10


class DistanceScorer(Record):
    space: ScaledSpace
    points: Floats
    """What distances are measured to, placed in `space`. There are none if no training row was complete."""

    def score(self, points: Floats) -> Floats:
        """The score of each point, which is already placed in `space`."""
        raise NotImplementedError


State = TypeVar("State", bound=DistanceScorer)


class RowScore(MatrixStep[State]):
    """A verb that adds one score for each row. A row with a missing or infinite value is not fitted, and scores null.

    Options:

    - `name`: The name of the new column.
    """

    name: str
    weight: str | None = None

    def learn_points(self, points: Floats, weights: Floats | None, columns: Sequence[str]) -> State:
        """Learn the scorer from the complete rows, whose weights are all over 0."""
        raise NotImplementedError

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        return [Output(self.name, float_dtype(*(schema[name] for name in columns)))]

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> State:
        points, weights = complete_rows(frame, columns, labels.weights)
        return self.learn_points(flatten_columns(points, [frame[name].dtype for name in columns]), weights, columns)

    def apply(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        return [score_finite_rows(batch, fitted.columns, fitted.state, fitted.state.score)]

    def learned_table(self, fitted: Fitted[State]) -> pl.DataFrame:
        space = fitted.state.space
        return pl.DataFrame({"column": fitted.columns, "center": space.centre, "scale": space.scale})


def score_finite_rows(
    batch: pl.DataFrame, columns: Sequence[str], scorer: DistanceScorer, score: Callable[[Floats], Floats]
) -> Floats:
    scores = np.full(batch.height, np.nan)
    if len(scorer.points):
        points, where = finite_rows(as_matrix(batch, columns))
        scores[where] = score(scorer.space.place(points))
    return scores


class CentreScorer(DistanceScorer):
    """Scores a point by the distance to its nearest centre. With several clusterings, the greatest distance counts."""

    splits: Sequence[int] = ()
    """Where the centres of each further clustering begin among `points`."""

    def score(self, points: Floats) -> Floats:
        farthest, columns = np.zeros(len(points)), np.ascontiguousarray(points.T)
        for centres in np.split(self.points, self.splits):
            nearest = np.full(len(points), np.inf)
            for centre in centres:
                np.minimum(nearest, _sum_of_squares(columns, centre), out=nearest)
            np.maximum(farthest, nearest, out=farthest)
        return np.asarray(np.sqrt(farthest))


def _sum_of_squares(columns: Iterable[Any], centre: Floats) -> Any:
    """Of arrays or operations. It adds from the left, so that any batch and any runtime gives the same bits."""
    with np.errstate(over="ignore"):
        return sum((x - each) ** 2 for x, each in zip(columns, centre.tolist(), strict=True))


class CentreScore(RowScore[CentreScorer]):
    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[CentreScorer]) -> Mapping[str, Op]:
        """polars keeps to `apply`, as an expression for each term would be far slower."""
        scorer, (output,) = fitted.state, fitted.outputs
        if not len(scorer.points):
            return {output.name: as_op(None, output.dtype)}
        check_size(scorer.points.size if scorer.space.whitening is None else scorer.space.whitening.size)
        point = scorer.space.operations([inputs[name] for name in fitted.columns])
        clusterings = np.split(scorer.points, scorer.splits)
        nearest = [extreme("least", [_sum_of_squares(point, centre) for centre in each]) for each in clusterings]
        return {output.name: extreme("greatest", nearest).sqrt().cast(output.dtype)}


class OutlierMahalanobis(CentreScore):
    """Add a column with each row's Mahalanobis distance from the mean, by the sample covariance.

    It finds rows that break the correlations, though each value is ordinary. For normal data its square is about χ²
    with a degree of freedom per column. Constant and dependent columns are allowed. A row with a missing or infinite
    value scores null.

    >>> pl.DataFrame({"x": [1, 3, 5, None]}).fe.outlier_mahalanobis("x")["mahalanobis_score"].round(6).to_list()
    [1.0, 0.0, 1.0, None]
    """

    name: str = "mahalanobis_score"

    def learn_points(self, points: Floats, weights: Floats | None, columns: Sequence[str]) -> CentreScorer:
        return CentreScorer(
            space=ScaledSpace.learn(points, weights, standardize=True, whiten=True), points=np.zeros_like(points[:1])
        )


class OutlierCluster(CentreScore, sorts_columns=True):
    """Add a column with each row's distance from the centre of the nearest large cluster.

    Only large clusters count, so outliers cannot hide in a cluster of their own. A row with a missing or infinite value
    scores null. k-means picks its starting centres on at most 50,000 rows, and then runs on all.

    Options:

    - `clusters`: The greatest number of clusters that k-means finds. With a list, the score is the greatest of their
      distances.
    - `share`: The large clusters are the largest ones that together hold this share of the rows.
    - `standardize`: Whether to divide each column by its population standard deviation first.

    >>> frame = pl.DataFrame({"x": [0, 2] * 5 + [20, 22] * 5 + [100]})
    >>> frame.fe.outlier_cluster("x", clusters=3, standardize=False)["cluster_score"].tail(3).to_list()
    [1.0, 1.0, 79.0]
    """

    clusters: ClusterCount | Sequence[ClusterCount] = 8
    share: Share = 0.9
    standardize: bool = True
    seed: Seed = 0
    name: str = "cluster_score"

    def check_options(self) -> None:
        check_listed("clusters", listed(self.clusters))

    def learn_points(self, points: Floats, weights: Floats | None, columns: Sequence[str]) -> CentreScorer:
        order = canonical_order(points, weights)
        points, weights = points.take(order, axis=0), weights_at(weights, order)
        space = ScaledSpace.learn(points, weights, standardize=self.standardize)
        if not len(points):
            return CentreScorer(space=space, points=points)
        points = space.place(points)
        # Assignment expands squares, which would lose all precision far from the origin.
        origin = points[len(points) // 2].copy()
        points -= origin
        counts = None if weights is None else as_counts(weights)
        found = [self._large_centres(points, counts, clusters) for clusters in listed(self.clusters)]
        splits = np.cumsum([len(centres) for centres in found])[:-1].tolist()
        return CentreScorer(space=space, points=np.concatenate(found) + origin, splits=splits)

    def _large_centres(self, points: Floats, counts: Floats | None, clusters: int) -> Floats:
        centres = _kmeans(points, counts, clusters, self.seed)
        sizes = np.bincount(_assign(points, counts, centres)[0], counts, len(centres))
        descending = np.sort(sizes)[::-1]
        totals = descending.cumsum()
        return np.asarray(centres[sizes >= descending[np.searchsorted(totals / totals[-1], self.share)]])


def _kmeans(points: Floats, counts: Floats | None, clusters: int, seed: int) -> Floats:
    """The centres of least squared error, over a few starts. Many rows start from the centres of a sample."""
    total = len(points) if counts is None else counts.sum()
    if len(points) > _KMEANS_SAMPLE:
        if counts is None:
            rows = sample_of(len(points), _KMEANS_SAMPLE, seed)
        else:
            rows = rows_at(counts, uniform(splitmix64(_KMEANS_SAMPLE, seed)) * total)
        return _lloyd(points, counts, _kmeans(points[np.sort(rows)], None, clusters, seed))[0]
    draws = (splitmix64(_KMEANS_STARTS * min(clusters, int(total)), seed) >> np.uint64(11)) / 2**53
    runs = (_lloyd(points, counts, _first_centres(points, counts, each)) for each in draws.reshape(_KMEANS_STARTS, -1))
    return min(runs, key=lambda run: run[1])[0]


def _first_centres(points: Floats, counts: Floats | None, draws: Floats) -> Floats:
    """k-means++: each centre is drawn in proportion to the squared distance from those before it."""
    counts = np.ones(len(points)) if counts is None else counts
    rows, nearest = [int(rows_at(counts, draws[:1] * counts.sum())[0])], np.full(len(points), np.inf)
    for draw in draws[1:]:
        totals = (counts * np.minimum(nearest, _squared_distances(points, points[rows[-1]]), out=nearest)).cumsum()
        if not totals[-1]:
            break
        rows.append(int(np.searchsorted(totals[:-1], draw * totals[-1], side="right")))
    return points[rows]


def _lloyd(points: Floats, counts: Floats | None, centres: Floats) -> tuple[Floats, float]:
    """Improve the centres by Lloyd's rounds. Returns them, and their squared error."""
    error, weighted = np.inf, points.T if counts is None else points.T * counts
    for _ in range(_KMEANS_ROUNDS):
        previous, (members, error) = error, _assign(points, counts, centres)
        sizes = np.bincount(members, counts)
        sums = np.column_stack([np.bincount(members, column) for column in weighted])
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
        if error >= previous * (1 - _SETTLED):
            break
    return centres, error


def _assign(points: Floats, counts: Floats | None, centres: Floats) -> tuple[Integers, float]:
    """Each point's nearest centre, and the squared error of all points."""
    from scipy.cluster.vq import vq

    members, distances = vq(points, centres, check_finite=False)
    squares = np.square(distances)
    return members.astype(np.int64), float((squares if counts is None else squares * counts).sum())


def _squared_distances(points: Floats, centre: Floats) -> Floats:
    offsets = points - centre
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))


class ResidualModel(Record):
    """A regression of the first of `columns` on the rest, all standardized."""

    columns: list[str]
    count: int
    space: ScaledSpace
    weights: Floats
    """A standardized row times these weights is its residual."""
    error: float

    @classmethod
    def learn(cls, frame: pl.DataFrame, columns: list[str], row_weights: Floats | None) -> "ResidualModel":
        points, row_weights = complete_rows(frame, columns, row_weights)
        if 0 < len(points) <= len(columns):
            raise FeatureError(
                f"needs at least {len(columns) + 1} rows with finite values in all of {quote(columns)}; "
                f"got {len(points)}. Use fewer columns, or fill the gaps first",
                column=columns[0],
            )
        space = ScaledSpace.learn(points, row_weights, standardize=True)
        points, rows = space.place(points), float(len(points))
        if row_weights is not None:
            counts = as_counts(row_weights)
            points, rows = points * np.sqrt(counts)[:, None], counts.sum()
        slopes, _, rank, _ = np.linalg.lstsq(points[:, 1:], points[:, 0], rcond=_LEAST_ERROR)
        weights = np.append(1.0, -slopes)
        error = float(np.sqrt(np.square(points @ weights).sum() / max(rows - rank - 1, 1)))
        return cls(columns=columns, count=len(points), space=space, weights=weights, error=error)

    def score(self, numbers: Mapping[str, Op]) -> Op:
        parts = zip(
            self.columns, self.space.centre.tolist(), self.space.scale.tolist(), self.weights.tolist(), strict=True
        )
        residual = by_halves([(numbers[name] - centre) * (weight / scale) for name, centre, scale, weight in parts])
        return abs(residual) / (self.error if self.error > _LEAST_ERROR else 1) if self.count else as_op(None)


class OutlierResidual(ColumnStep[list[ResidualModel]], accepts=NUMBERS_AND_FLAGS, costly=True):
    """Add `{column}_residual`: how far each value is from a least-squares regression on other columns.

    The distance is absolute, in residual standard errors, so over 3 is unusual. After an exact fit it is in standard
    deviations of the column instead. A row with a missing or infinite value on either side scores null.

    Options:

    - `using`: The numeric columns to predict from. A column is never used to predict itself.
    - `suffix`: The ending of the new column's name. With None the result replaces the column.

    >>> frame = pl.DataFrame({"age": [20, 30, 40, 50, 60], "pay": [20, 30, 90, 50, 60]})
    >>> frame.fe.outlier_residual("pay", using="age")["pay_residual"].round(2).to_list()
    [0.39, 0.39, 1.55, 0.39, 0.39]
    """

    using: Columns
    suffix: str | None = "_residual"
    weight: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(self.roles.inputs(columns), schema, NUMBERS_AND_FLAGS)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> list[ResidualModel]:
        frame = read(frame, [*self.roles.inputs(columns), *self.roles.fit_only])
        weights = self.read_labels(frame).weights
        return [ResidualModel.learn(frame, self.roles.inputs([column]), weights) for column in columns]

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[list[ResidualModel]]) -> Mapping[str, Op]:
        models = dict(zip(fitted.columns, fitted.state, strict=True))
        numbers = {name: finite_number(inputs[name]) for name in fitted.schema}
        return self.each(inputs, fitted, lambda x: models[x.name].score(numbers))

    def learned_table(self, fitted: Fitted[list[ResidualModel]]) -> pl.DataFrame:
        rows = []
        for model in fitted.state:
            column, unit = model.columns[0], model.space.scale[0]
            for name, weight, scale in zip(model.columns[1:], model.weights[1:], model.space.scale[1:], strict=True):
                rows.append((column, name, -weight * unit / scale, model.error * unit))
        schema = {"column": pl.String, "using": pl.String, "coefficient": pl.Float64, "residual_error": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")
