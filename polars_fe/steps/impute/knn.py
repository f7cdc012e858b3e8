"""Fills from the training rows that are most alike. A row that has the value to give is called a donor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, NUMBERS_AND_FLAGS, TEXT, float_dtype, kind_of, widened_for
from polars_fe.columns.levels import levels_of, pick, position
from polars_fe.columns.names import Columns, Schema, check_kinds
from polars_fe.columns.plan import Plan
from polars_fe.columns.row_finder import RowFinder
from polars_fe.columns.weights import as_counts, weighted_part, weights_at
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.matrix import as_matrix
from polars_fe.protocol.options import NeighbourCount
from polars_fe.protocol.step import Context, Fitted
from polars_fe.protocol.traits import Reach
from polars_fe.records import Record
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import Frame, column_of, read
from polars_fe.steps.numerics.cells import homes_in_tree
from polars_fe.steps.numerics.neighbours import MAX_EXPONENT, NeighbourIndex, built_once
from polars_fe.steps.numerics.points import ScaledSpace
from polars_fe.steps.numerics.probing import ADVICE, RECALL_GOAL, Probing, Searching, as_learned, with_probing

_BATCH = 2**10
# A search by cells lists so many more than k points, to see whether the ties with the k-th have ended.
_SPARE = 4
# A query that ties with this many points is remembered, or every batch of rows would read them all again.
_MANY_TIES = 2**8
_MOST_REMEMBERED = 2**16

_MAX_LEVELS = 100


class DonorIndex(NeighbourIndex):
    """Standardized points with a value each. With `classes`, the values are codes under that number.

    With `counts`, each point stands for so many donors, at least 1.
    """

    takes_gaps = True

    def __init__(self, points: Floats, values: Floats, k: int, classes: int = 0, counts: Floats | None = None) -> None:
        # Donors at one point (and of one class) are merged, or every query near a pile would visit all of it.
        firsts = RowFinder(np.column_stack([points, values]) if classes else points).firsts
        counts = np.ones(len(values)) if counts is None else counts
        copies = np.bincount(firsts, counts).astype(np.float64)
        kept = np.flatnonzero(copies)
        # Offsets from the first value keep the mean of equal values exact.
        offsets = np.bincount(firsts, (values - values[firsts]) / (copies[firsts] / counts))
        super().__init__(points[kept], advice=ADVICE)
        self._values, self._copies = values[kept] + offsets[kept], copies[kept]
        self._k, self._classes = min(k, int(np.floor(self._copies).sum())), classes
        self.listed = min(k + _SPARE, self.size)
        """How many points a search by cells lists."""

    def estimate(self, points: Floats) -> Floats:
        """For each point, the mean of its neighbours' values or their vote, weighted by inverse Euclidean distance.

        A NaN coordinate is left out of the distance. Points as near as the k-th count too, and those at distance zero
        count alone.
        """
        if self._k < 1 or points.shape[1] != self._dimensions:  # The kernel checks no bounds.
            raise ValueError("k must be positive, and points must have as many dimensions as the donors")
        originals = RowFinder(points).firsts
        firsts = np.flatnonzero(originals == np.arange(len(points)))
        estimates = np.full(len(points), np.nan)
        remembered: dict[bytes, float] = built_once(self._parts, ("remembered", self._probes), dict)
        if remembered:
            estimates[firsts] = [remembered.get(point.tobytes(), np.nan) for point in points[firsts]]
            firsts = firsts[np.isnan(estimates[firsts])]
        estimates[firsts], neighbours = self._search(points[firsts])
        for row in firsts[neighbours >= self._k + _MANY_TIES]:
            if len(remembered) < _MOST_REMEMBERED:
                remembered[points[row].tobytes()] = estimates[row]
        return estimates[originals]

    def _search(self, points: Floats) -> tuple[Floats, Integers]:
        """Each point's estimate, and the number of neighbours that made it."""
        from polars_fe.kernels.estimate import estimate

        limit = np.ldexp(1.0, MAX_EXPONENT - max(self._shift, 0))
        queries = np.ldexp(points.clip(-limit, limit), self._shift)
        estimates, neighbours = np.empty(len(queries)), np.empty(len(queries), np.int64)

        if not len(queries):
            return estimates, neighbours
        tree, cells = self._tree, None if self._tree_is_quicker(self.listed, queries) else self._cells(self.listed)
        leaves = None if cells is None else built_once(self._parts, "leaves", lambda: homes_in_tree(tree, 1))

        def search(batch: Integers) -> None:
            shortlists = np.full((len(batch), 1), -1)
            if cells is not None and leaves is not None:
                squares, rows = cells.nearest(queries[batch], self.listed, probes=self._probes)
                shortlists = np.where(self._within_kth(squares, rows), leaves[rows], -1)
            estimates[batch], neighbours[batch] = estimate(
                tree, self._values, self._copies, self._classes, self._k, queries[batch], shortlists
            )

        if cells is None:
            # Points in one cell of a grid go together, and find their leaves in the cache.
            self._in_batches(search, np.split(np.lexsort(points.round().T), range(_BATCH, len(points), _BATCH)))
        else:
            self._in_batches(search, self._batches(self.listed, cells.homes_of(queries)))
        return estimates, neighbours

    def _within_kth(self, squares: Floats, rows: Integers) -> Flags:
        """Which of the listed points are as near as the k-th. None is, where more such may follow the list."""
        from polars_fe.kernels.estimate import TIE

        kth = (np.cumsum(np.floor(self._copies[rows]), axis=1) < self._k).sum(axis=1, keepdims=True)
        near = squares <= np.take_along_axis(squares, kth, axis=1) * TIE
        return np.asarray(near & ~near[:, -1:])


class KnnInput(Record):
    """How one column of `using` becomes coordinates: a standardized number, or an indicator per level of text."""

    name: str
    measure: ScaledSpace | pl.Series
    has_gaps: bool
    """Whether a last coordinate marks the donors that lack the value."""

    @classmethod
    def learn(cls, frame: pl.DataFrame, name: str, weights: Floats | None) -> "KnnInput | None":
        """Learn the scale or the levels of a column. Returns None if it has no value."""
        if kind_of(frame.schema[name]) == "text":
            levels = levels_of(frame, name).drop_nulls()
            if levels.len() > _MAX_LEVELS:
                problem = f"has {levels.len()} levels, but text in `using` may have {_MAX_LEVELS}"
                raise FeatureError(f"{problem}; pool them with `encode_rare`, or leave it out", column=name)
            return cls(name=name, measure=levels, has_gaps=frame[name].has_nulls()) if levels.len() else None
        values = as_matrix(frame, [name])
        known = np.isfinite(values[:, 0])
        finite = values[known]
        space = ScaledSpace.learn(finite, weights_at(weights, known), standardize=True)
        return cls(name=name, measure=space, has_gaps=len(finite) < len(values)) if len(finite) else None

    def place(self, frame: pl.DataFrame, *, donors: bool) -> Floats:
        """The coordinates of the rows. A gap is NaN, which the search leaves out.

        With `donors`, a gap lies at the mean, and one standard deviation away on an axis of its own.
        """
        if isinstance(self.measure, ScaledSpace):
            values = as_matrix(frame, [self.name])
            points = self.measure.place(values)
        else:
            values = _codes(frame, self.name, self.measure)[:, None]
            points = (values == np.arange(self.measure.len())).astype(np.float64)
        gaps = ~np.isfinite(values)
        if self.has_gaps:
            return np.where(gaps, [0.0] * points.shape[1] + [1.0] if donors else np.nan, np.hstack([points, gaps]))
        return np.where(gaps, np.nan, points)


class Donors(Record):
    """The training rows that have a value in one column."""

    using: list[KnnInput]
    points: Floats
    values: Floats
    levels: pl.Series | None
    """What `values` are codes of, unless they are numbers."""
    probing: Probing | None = None
    counts: Floats | None = None
    """After a fit with weights: how many neighbours each donor counts for."""

    def __post_init__(self) -> None:
        """The kernel checks no index, and these arrays may come from a file."""
        if self.points.ndim != 2 or self.values.shape != self.points.shape[:1]:
            raise ValueError("donors need a value per point")
        if self.counts is not None and not (self.counts.shape == self.values.shape and (self.counts >= 1).all()):
            raise ValueError("donors need a count of at least 1 per point")
        if self.levels is not None and not ((self.values >= 0) & (self.values < self.levels.len())).all():
            raise ValueError("a donor has a level that does not exist")

    def estimate(self, frame: pl.DataFrame, k: int) -> Floats:
        if not (frame.height and len(self.values)):
            return np.full(frame.height, np.nan)
        index = built_once(vars(self), f"_index_{k}", lambda: as_learned(self.exact_index(k), self.probing))
        return index.estimate(_place(frame, self.using, donors=False))

    def exact_index(self, k: int) -> DonorIndex:
        classes = 0 if self.levels is None else self.levels.len()
        return DonorIndex(self.points, self.values, k, classes, self.counts)


class ImputeKnn(
    Searching,
    ColumnStep[dict[str, Donors]],
    accepts=NUMBERS_AND_FLAGS | TEXT,
    moves_values=True,
    fills=True,
    costly=True,
    reach=Reach.NEARBY,
):
    """Fill missing values from the nearest training rows that have a value.

    Numbers get the mean weighted by inverse distance. Text and Booleans get a vote weighted likewise, the smallest
    value winning a tie. Rows as near as the k-th all count, and exact matches count alone.

    Numbers in `using` are standardized, and text (up to 100 levels) is one-hot. `using` may have gaps: a column that
    the row lacks is left out of its distances, and one that a neighbour lacks counts as the distance to be expected. A
    saved pipeline holds these columns of the training rows.

    After an approximate search, the table's `agreement` is the share of true neighbours found.

    Options:

    - `using`: The columns in which the distance between rows is measured. A column is never used to fill itself.
    - `k`: The number of neighbours.
    - `weight`: The column that says how many rows each row counts for, both among the `k` and in the mean or vote.

    >>> frame = pl.DataFrame({"age": [20, 30, 40, 70], "pay": [10, None, 30, 90]})
    >>> frame.fe.impute_knn("pay", using="age", k=2)["pay"].round(6).to_list()
    [10.0, 20.0, 30.0, 90.0]
    """

    using: Columns
    k: NeighbourCount = 5
    weight: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(self.roles.inputs(columns), schema, self.traits.accepts)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return float_dtype(dtype) if kind_of(dtype) in NUMBERS else dtype

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> dict[str, Donors]:
        rows = read(frame, [*self.roles.inputs(columns), *self.roles.labels])
        rows, weights = weighted_part(rows, self.read_labels(rows).weights)
        using = [each for name in self.roles.inputs([]) if (each := KnnInput.learn(rows, name, weights))]
        return {name: self._learn(rows, weights, name, using) for name in columns}

    def _learn(self, frame: pl.DataFrame, weights: Floats | None, name: str, using: list[KnnInput]) -> Donors:
        using = [each for each in using if each.name != name]
        levels = None if kind_of(frame.schema[name]) in NUMBERS else levels_of(frame, name).drop_nulls()
        values = as_matrix(frame, [name])[:, 0] if levels is None else _codes(frame, name, levels)
        known = np.isfinite(values)
        points = _place(frame, using, donors=True)[known]
        counts = None if weights is None else as_counts(weights[known])
        donors = Donors(using=using, points=points, values=values[known], levels=levels, counts=counts)
        if self.search == "exact" or not known.any():
            return donors
        # The rows to be filled have gaps of their own, which call for more probes.
        queries = None if known.all() else _place(frame[np.flatnonzero(~known)], using, donors=False)
        index = donors.exact_index(self.k)
        _, probing = self.learn_probing(index, min(self.k, index.size - 1), RECALL_GOAL, queries)
        return replace(donors, probing=probing)

    def build(self, plan: Plan, fitted: Fitted[dict[str, Donors]]) -> Mapping[str, pl.Expr]:
        def fill(x: Column) -> pl.Expr:
            donors = fitted.state[x.name]
            estimates = plan.keep(self._estimates(plan, x, donors))
            if donors.levels is None:
                return x.cast(pl.Float64()).filled(estimates).cast(float_dtype(fitted.schema[x.name]))
            x = x.cast(widened_for(x.dtype, donors.levels))
            return x.filled(pick(donors.levels.cast(x.dtype), estimates.cast(pl.UInt32)))

        return self.write(plan, fitted, fill)

    def learned_table(self, fitted: Fitted[dict[str, Donors]]) -> pl.DataFrame:
        donors = [fitted.state[name] for name in fitted.columns]
        table = pl.DataFrame({"column": fitted.columns, "donors": [len(each.values) for each in donors]})
        return table if self.search == "exact" else with_probing(table, [each.probing for each in donors])

    def _estimates(self, plan: Plan, x: Column, donors: Donors) -> pl.Expr:
        """The estimate for each gap of `x`, and null in the other rows."""

        def estimate(batch: pl.DataFrame) -> pl.Series:
            missing, estimates = batch[x.name], np.full(batch.height, np.nan)
            estimates[missing.to_numpy()] = donors.estimate(batch[np.flatnonzero(missing.to_numpy())], self.k)
            return pl.Series(estimates, nan_to_null=True)

        inputs = {x.name: x.missing, **{each.name: plan.column(each.name).expr for each in donors.using}}
        return map_columns(self.verb, estimate, inputs, pl.Float64(), rowwise=True)


def _place(frame: pl.DataFrame, using: list[KnnInput], *, donors: bool) -> Floats:
    """The rows as points. If `using` is empty, all rows lie at one point."""
    return np.hstack([each.place(frame, donors=donors) for each in using] or [np.zeros((frame.height, 1))])


def _codes(frame: pl.DataFrame, name: str, levels: pl.Series) -> Floats:
    """Each value's position among the levels; NaN where it is missing or unseen."""
    codes = position(Column.of(name, frame.schema), levels).cast(pl.Float64)
    return column_of(frame, codes).to_numpy()
