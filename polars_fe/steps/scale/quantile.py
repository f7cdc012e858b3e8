"""Mapping a column onto a distribution by rank."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import float_dtype
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import as_counts, rows_at
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import FLOAT, Field, Op, apply, as_op
from polars_fe.ops.simpler import TAIL
from polars_fe.ops.tables import interpolate
from polars_fe.protocol.bases.kernel import KernelStep
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.callbacks import map_columns
from polars_fe.summaries.values import Values

_QUANTILES = 1000


class ScaleQuantile(KernelStep[Floats]):
    """Replace each value by the share of the column that lies below it.

    Shares are interpolated between 1000 exact quantiles. Tied values get the middle of their shares, except that the
    least and greatest, and anything beyond, get 0 and 1 (±5.2 as z-scores). A constant column becomes 0.

    Options:

    - `distribution`: `"uniform"` gives the share itself, and `"normal"` gives its z-score.

    >>> pl.DataFrame({"x": [1, 10, 100, 1000, 10000]}).fe.scale_quantile("x")["x"].to_list()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """

    distribution: Literal["uniform", "normal"] = "uniform"
    weight: str | None = None

    def learn(self, x: Values, labels: Labels) -> Floats:
        if labels.weights is not None:
            finite, weights = x.finite_ascending(labels.weights)
            return _quantiles(finite, as_counts(weights))
        finite = x.without_rounding_error().array[np.isfinite(x.array)]
        finite.sort()
        return _quantiles(finite, None)

    def operate(self, x: Field, learned: Floats) -> Op:
        if not len(learned) or learned[0] == learned[-1]:
            return as_op(0.0 if len(learned) else None, FLOAT).only_if(~x.missing)
        share = interpolate(x, learned, _shares(learned))
        return share if self.distribution == "uniform" else apply("normal_score", FLOAT, share)

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Mapping[str, Floats]]) -> pl.LazyFrame:
        def invert(y: Column) -> pl.Expr:
            def call(batch: pl.DataFrame) -> pl.Series:
                scores, quantiles = batch["y"].to_numpy(), fitted.state[y.name]
                result = self._values(scores, quantiles) if len(quantiles) else np.nan
                return pl.Series(np.where(np.isnan(scores), np.nan, result), nan_to_null=True)

            return map_columns(self.verb, call, {"y": y.number}, FLOAT, rowwise=True).cast(float_dtype(y.dtype))

        return self.unwrite(frame, fitted, invert)

    def summary(self, learned: Floats) -> pl.DataFrame:
        return pl.DataFrame({"share": _shares(learned), "quantile": learned})

    def _values(self, scores: Floats, quantiles: Floats) -> Floats:
        if self.distribution == "normal":
            from scipy.special import ndtr

            shares = ndtr(scores)
            scores = np.where(np.minimum(shares, 1 - shares) < 1.001 * TAIL, shares.round(), shares)
        return np.interp(scores, _shares(quantiles), quantiles)


def _quantiles(finite: Floats, counts: Floats | None) -> Floats:
    """Evenly spaced quantiles of ascending values, each of which fills its count of ranks."""
    if len(finite) and finite[-1] / 2 - finite[0] / 2 > np.finfo(np.float64).max / 2:
        raise FeatureError("holds values so far apart that their range overflows Float64; rescale it")
    # Whole-number arithmetic, so that a quantile that falls on a value is exactly that value.
    total = len(finite) if counts is None else counts.sum().round()
    count = int(min(_QUANTILES, total))
    steps = max(count - 1, 1)
    below, remainder = np.divmod(np.arange(count) * (total - 1), steps)
    ranks = np.array([below, below + (remainder > 0)])
    low, high = finite[ranks if counts is None else rows_at(counts, ranks)]
    return np.asarray(low + (high - low) * (remainder / steps))


def _shares(quantiles: Floats) -> Floats:
    return np.linspace(0, 1, len(quantiles))
