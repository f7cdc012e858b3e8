"""The mean target of each level, cross-fitted on the training rows."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.levels import position
from polars_fe.columns.names import check_present, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.columns.target import Event, Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.folds import Folds, deal_folds
from polars_fe.ops.core import Field, Op
from polars_fe.ops.tables import look_up
from polars_fe.records import Record
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.threads import parallel_map
from polars_fe.step.bases.kernel import KernelStep
from polars_fe.step.options import Seed, Within
from polars_fe.step.protocol import Fitted
from polars_fe.steps.encode.levels import as_text, with_missing
from polars_fe.summaries.values import Values

_FOLDS_AT_ONCE = 5  # Bounds the memory, as each holds a mean for every level.


class TargetMeans(Record):
    """What one column's levels stand for. Missing is the last level, whether or not a row had it."""

    present: pl.Series
    counts: Floats
    means: Floats
    prior: float

    @property
    def levels(self) -> pl.Series:
        return with_missing(self.present)


class EncodeTarget(KernelStep[TargetMeans]):
    """Replace each level with (its sum of `target` + smoothing × prior) / (its count + smoothing), as Float64.

    The prior is the mean over all levels, and is what an unseen level gets. Missing is a level of its own. The target
    is binary (`event` names the event) or continuous; for more classes, encode a Boolean target for each, with a
    `suffix`. With `weight`, sums and counts are weighted.

    In `fit_transform`, on frames and in expressions the rows are split into `folds` by a hash of their position and
    `seed`, and a row's sum, count and prior come from the other folds, so its own label never reaches its feature.
    `fold_by` names a column, such as a customer id, whose rows stay in one fold. `transform` uses all the fitted rows.

    >>> train = pl.DataFrame({"job": list("aaab"), "bad": [1, 1, 0, 0]})
    >>> pipe = fe.Pipeline().encode_target("job", target="bad", smoothing=1).fit(train)
    >>> pipe.transform(pl.DataFrame({"job": ["a", "b", "new"]}))["job"].to_list()
    [0.625, 0.25, 0.5]
    """

    target: str
    event: Event | None = None
    weight: str | None = None
    smoothing: Annotated[float, Within(0, 1e15)] = 20
    folds: Folds = 5
    fold_by: str | None = None
    seed: Seed = 0

    accepts = SCALARS
    cross_fits = True
    learns_from_counts = True
    matches_values = True
    targets = frozenset({"binary", "continuous"})

    def as_levels(self, dtype: pl.DataType) -> bool:
        return True

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Float64()

    def learn(self, x: Values, labels: Labels) -> TargetMeans:
        assert x.levels is not None
        codes = np.fmin(x.array, x.levels.len()).astype(np.intp)  # NaN takes the last place.
        sums, counts = (np.bincount(codes, each, x.levels.len() + 1) for each in _amounts_and_weights(labels))
        means, prior = self._smooth(sums, counts)
        return TargetMeans(present=x.levels, counts=counts.astype(np.float64), means=means, prior=prior)

    def operate(self, x: Field, learned: TargetMeans) -> Op:
        return look_up(x, learned.levels, pl.Series(np.append(learned.means, learned.prior)))

    def summary(self, learned: TargetMeans) -> pl.DataFrame:
        rows = pl.DataFrame({"level": as_text(learned.levels), "count": learned.counts, "value": learned.means})
        return rows.filter(pl.col("count") > 0).with_columns(prior=learned.prior)

    def build_training(self, plan: Plan, fitted: Fitted[Mapping[str, TargetMeans]]) -> Mapping[str, pl.Expr]:
        check_present(self.fit_only_columns, plan.schema)
        roles = {name: plan.column(name).expr for name in self.fit_only_columns}
        code = scratch_name("code", roles)

        # Labels are read again beside the values, as a second scan may order the rows differently. Each column has
        # its own call, so a query that needs one of them does not compute the others.
        def cross_fitted(x: Column) -> pl.Expr:
            levels = fitted.state[x.name].levels
            inputs = {code: position(x, levels).fill_null(levels.len()), **roles}
            return map_columns(
                self.verb, lambda rows: self._cross_fit(rows[code], rows), inputs, pl.Float64(), rowwise=False
            )

        return self.write(plan, fitted, cross_fitted)

    def _cross_fit(self, places: pl.Series, rows: pl.DataFrame) -> pl.Series:
        from polars_fe.kernels.target_means import fill_folds, totals_outside

        amounts, weights = _amounts_and_weights(self.read_labels(rows))
        codes, folds = places.to_numpy(writable=True), deal_folds(rows, self.folds, self.fold_by, self.seed)
        levels, result = int(codes.max()) + 1, np.zeros(rows.height)

        def means_outside(fold: int) -> Floats:
            sums, counts = totals_outside(codes, amounts, weights, folds, fold, levels).T
            if not counts.any():
                remedy = "fit on more rows" if self.fold_by is None else "give `fold_by` a column with more values"
                problem = f"every row with a target is in one fold, which has no other to learn from; {remedy}"
                raise FeatureError(problem, column=self.fold_by or self.target)
            return self._smooth(sums, counts)[0]

        for first in range(0, self.folds, _FOLDS_AT_ONCE):
            wave = range(first, min(first + _FOLDS_AT_ONCE, self.folds))
            fill_folds(result, np.array(parallel_map(means_outside, wave)), codes, folds, first)
        return pl.Series(result)

    def _smooth(self, sums: NDArray[np.number], counts: NDArray[np.number]) -> tuple[Floats, float]:
        """Each level's mean, and the prior."""
        prior = float(sums.sum() / counts.sum())
        means = np.full(len(sums), prior)
        np.divide(sums + self.smoothing * prior, counts + self.smoothing, out=means, where=counts > 0)
        return means, prior


def _amounts_and_weights(labels: Labels) -> tuple[Floats, Floats]:
    """Each row's weight × target, and its weight; both are 0 where the row is ignored."""
    if labels.codes is None:
        used = ~np.isnan(labels.numbers())
        amounts = np.where(used, labels.numbers(), 0.0)
    else:
        used, amounts = labels.codes >= 0, (labels.codes == 1).astype(np.float64)
    if labels.weights is None:
        return amounts, used.astype(np.float64)
    return amounts * labels.weights, used * labels.weights
