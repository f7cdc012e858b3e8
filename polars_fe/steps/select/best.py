"""Keeping the columns that score best, each on its own."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, quote
from polars_fe.step.options import Count, Finite, NonNegative, Share
from polars_fe.step.protocol import Context
from polars_fe.steps.select.base import Selection, Selector
from polars_fe.steps.select.scores.methods import METHODS
from polars_fe.steps.select.scores.pairs import Score
from polars_fe.steps.select.scores.step import ScoreFeatures
from polars_fe.steps.select.thresholds import as_number, check_threshold
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import ColumnValues


class SelectBest(ScoreFeatures):
    """Keep the columns that score best against `target`. On a LazyFrame it fits when called.

    Give one of `k` (so many, or all if there are fewer), `share` (of the candidates, and at least one),
    `threshold` (a score strictly over it) and `alpha` (a p-value strictly under it, not corrected for the number of
    columns). Correlations count by their absolute value, and ties go to the first name. A `share` under 1 of n
    candidates keeps share * (n - 1), rounded up, as scikit-learn's `SelectPercentile` does.

    `method` is one of those of `score_features`, which describes them and their limits: `"mutual_info"` is exact or
    the 3-nearest-neighbour estimate, and `"mic"` is ApproxMaxMI on at most 20,000 rows. `weight` is for the χ² methods,
    `"gain_ratio"` and `"iv"`. The options from `max_bins` to `closed` are those of `bin_optimal`, for `"iv"`.
    `method` may also be a scikit-learn score function,
    where higher is better. It is called on one column at a time, without that column's missing and infinite values,
    and is not saved with a pipeline.

    >>> df = pl.DataFrame({"noise": [1, 2, 2, 1], "signal": [1, 2, 8, 9], "bad": [0, 0, 1, 1]})
    >>> df.fe.select_best(["noise", "signal"], target="bad", method="f", k=1).columns
    ['signal', 'bad']
    """

    k: Count | None = None
    share: Share | None = None
    threshold: Finite | None = None
    alpha: Share | None = None

    def check(self) -> None:
        super().check()
        given = [name for name in ("k", "share", "threshold", "alpha") if getattr(self, name) is not None]
        if len(given) != 1:
            raise FeatureError(f"give one of `k`, `share`, `threshold` and `alpha`; got {quote(given) or 'none'}")
        if self.share == 0:
            raise FeatureError("`share` must be over 0; got 0")
        if self.alpha is not None and not self.scorer.has_p_value:
            tests = quote((name for name, method in METHODS.items() if method.has_p_value), len(METHODS))
            raise FeatureError(f"`alpha` needs a p-value, which {self.method!r} lacks; use `k`, or one of {tests}")

    def keeps(self, rank: int, merit: float, score: Score, candidates: int) -> bool:
        if self.threshold is not None:
            return merit > self.threshold
        if self.alpha is None:
            return rank <= (self.k or _count_of_share(self.share or 0, candidates))
        if score.p_value is None:
            raise FeatureError("gets no p-value from this method; use `k`, `share` or `threshold` instead of `alpha`")
        return score.p_value < self.alpha


def _count_of_share(share: float, candidates: int) -> int:
    """How many distinct scores lie over their quantile at 1 - `share`."""
    return candidates if share == 1 else max(math.ceil(round(share * (candidates - 1), 9)), 1)


class SelectVariance(Selector):
    """Keep the columns whose variance is strictly over `threshold`. On a LazyFrame it fits when called.

    It is the population variance of the finite values, as in scikit-learn, so it depends on the unit. By default
    only constant and all-missing columns go. `threshold` may also be `"mean"` or `"median"`, of the candidates'
    variances, or a multiple such as `"0.1*mean"`. The table shows it as a number.

    >>> pl.DataFrame({"flat": [0.1, 0.1, None], "varied": [1, 2, 4]}).fe.select_variance(cs.all()).columns
    ['varied']
    """

    threshold: NonNegative | str = 0

    def check(self) -> None:
        check_threshold(self.threshold)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return ColumnValues(self, columns, METHODS["variance"].of, lambda *_: False)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Selection:
        scores = [found[name].value for name in columns]
        threshold = as_number(self.threshold, scores)
        kept = [score > threshold for score in scores]
        return Selection.of(columns, scores, kept, threshold=pl.Series([threshold] * len(scores)))
