"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000), on distinct rows weighted by their copies."""

from collections.abc import Callable, Sequence

import numpy as np

from polars_fe.columns.names import Schema
from polars_fe.columns.weights import refuse_weight
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.options import NeighbourCount, check_listed, listed
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.neighbours import NeighbourIndex, Neighbours
from polars_fe.steps.numerics.ordering import row_order
from polars_fe.steps.numerics.probing import ADVICE, Goal, recall
from polars_fe.steps.outliers.neighbours import NeighbourScore, NeighbourScorer

_BATCH = 2**12
_GOAL = Goal(recall, 0.98)
# Rows so close that their distances round to zero would otherwise have infinite density.
_LEAST_REACH = 1e-290


class LofScorer(NeighbourScorer):
    """`points` are the distinct rows in ascending order, and the arrays have an entry for each."""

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
        scores = np.empty(len(points))

        def keep(queries: Integers, near: Neighbours) -> None:
            factors = []
            for k, radii, densities in zip(self.ks, self.radii, self.densities, strict=True):
                distances, rows = _nearest(near, k)
                weights = self.counts[rows]
                factors.append(_mean(np.maximum(distances, radii[rows]), weights) * _mean(densities[rows], weights))
            scores[queries] = np.max(factors, axis=0)

        self.index.visit(keep, self.k, points)
        return scores

    def score_own(self) -> Floats:
        return self.factors


class OutlierLof(NeighbourScore[LofScorer], sorts_columns=True):
    """Add a column with each row's local outlier factor: its neighbours' density over its own.

    About 1 is ordinary, and higher is more unusual. Where no row repeats this is scikit-learn's value. Neighbours are
    the `k` nearest distinct rows, the smallest row winning a tie. Averages weigh each by its number of copies, and
    count a row's own copies at its k-distance, so a pile of duplicates and the rows beside it score near 1.

    Missing values and what is saved are as in `outlier_knn`. After an approximate search, the table's `agreement` is
    the share of true neighbours found, and a factor may be too low or too high.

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
            index, probing = self.learn_probing(NeighbourIndex(points, metric, advice=ADVICE), max(ks), _GOAL)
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
        def of_batch(start: int) -> Floats:
            rows = slice(start, start + _BATCH)
            return _mean(of_neighbours(rows), counts.take(near.rows[rows]), own[rows], counts[rows] - 1)

        return np.concatenate(parallel_map(of_batch, range(0, len(counts), _BATCH)))

    radii = near.distances[:, -1].clip(_LEAST_REACH)
    densities = 1 / average(lambda rows: np.maximum(near.distances[rows], radii.take(near.rows[rows])), radii)
    return radii, densities, average(lambda rows: densities.take(near.rows[rows]), densities) / densities


def _mean(values: Floats, weights: Floats, own: Floats | float = 0.0, copies: Floats | float = 0.0) -> Floats:
    """Each row's weighted mean, with `copies` of its `own` value."""
    return np.asarray((np.einsum("ij,ij->i", values, weights) + own * copies) / (weights.sum(axis=1) + copies))
