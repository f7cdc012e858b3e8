"""Keeping the columns that score best, each on its own."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.options import Count, Finite, NonNegative, Share
from polars_fe.protocol.step import Context
from polars_fe.steps.select.base import Selection, Selector
from polars_fe.steps.select.scores.methods import METHODS
from polars_fe.steps.select.scores.pairs import Score
from polars_fe.steps.select.scores.step import ScoreFeatures
from polars_fe.steps.select.thresholds import as_number, check_threshold
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import ColumnValues


class SelectBest(ScoreFeatures):
    """Keep the columns that score best against the target.

    Give exactly one of `k`, `share`, `threshold` and `alpha`. Correlations count by their absolute value, and ties go
    to the first name. On a LazyFrame it fits when called.

    `"mutual_info"` is exact or the 3-nearest-neighbour estimate, and `"mic"` is ApproxMaxMI on at most 20,000 rows. The
    options for `"iv"` take the same values as in `bin_optimal`. A score function of your own is called on one column at
    a time, without that column's missing and infinite values, and is not saved with a pipeline.

    Options:

    - `k`: Keep this many columns, or all if there are fewer.
    - `share`: Keep this share of the columns, and at least one. A share under 1 of n columns keeps share * (n - 1),
      rounded up, as scikit-learn's `SelectPercentile` does.
    - `threshold`: Keep the columns whose score is strictly over this.
    - `alpha`: Keep the columns whose p-value is strictly under this. It is not corrected for the number of columns.

    >>> df = pl.DataFrame({"noise": [1, 2, 2, 1], "signal": [1, 2, 8, 9], "bad": [0, 0, 1, 1]})
    >>> df.fe.select_best(["noise", "signal"], target="bad", method="f", k=1).columns
    ['signal', 'bad']
    """

    k: Count | None = None
    share: Share | None = None
    threshold: Finite | None = None
    alpha: Share | None = None

    def check_options(self) -> None:
        super().check_options()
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
    """Keep the columns whose variance is strictly over a threshold.

    It is the population variance of the finite values, as in scikit-learn, so it depends on the unit. By default only
    constant and all-missing columns are dropped. On a LazyFrame it fits when called.

    Options:

    - `threshold`: A number, the `"mean"` or `"median"` of the columns' variances, or a multiple such as `"0.1*mean"`.
      The table shows it as a number.

    >>> pl.DataFrame({"flat": [0.1, 0.1, None], "varied": [1, 2, 4]}).fe.select_variance(cs.all()).columns
    ['varied']
    """

    threshold: NonNegative | str = 0
    weight: str | None = None

    def check_options(self) -> None:
        check_threshold(self.threshold)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return ColumnValues(self, columns, METHODS["variance"].of, lambda *_: False)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Selection:
        scores = [found[name].value for name in columns]
        threshold = as_number(self.threshold, scores)
        kept = [score > threshold for score in scores]
        return Selection.of(columns, scores, kept, threshold=pl.Series([threshold] * len(scores)))
