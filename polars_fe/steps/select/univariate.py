"""Scoring each column on its own, and keeping the best."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT, kind_of
from polars_fe.columns.names import Schema, col
from polars_fe.columns.target import Event, Labels, read_labels
from polars_fe.columns.weights import refuse_weight
from polars_fe.errors import FeatureError, quote
from polars_fe.ops.tables import Closed
from polars_fe.protocol.options import Count, CountFromZero, Finite, NonNegative, PValue, Share
from polars_fe.protocol.step import Context
from polars_fe.steps.binning.settings import Code, Codes, MergeTarget
from polars_fe.steps.binning.supervised import LIMITS_PER_COLUMN, BinSize, Digits, Shape
from polars_fe.steps.select.base import Selection, Selector, check_threshold, threshold_value
from polars_fe.steps.select.scores.base import Score
from polars_fe.steps.select.scores.correlation import TOO_LARGE
from polars_fe.steps.select.scores.counts import IvBinner, iv
from polars_fe.steps.select.scores.information import mutual_info
from polars_fe.steps.select.scores.methods import ANY, METHODS, Method, MethodName, of_function
from polars_fe.summaries.aggregates import VARIANCE, Aggregates, stacked
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import ColumnValues, Values

_IV_OPTIONS = (
    *("max_bins", "min_bin_size", "monotonic", "rare", "min_count", "noise_test"),
    *("min_events", "max_pvalue", "round_cuts"),
    *("special", "cuts", "merge", "closed"),
)


class ScoreFeatures(Selector, accepts=NUMBERS_AND_FLAGS | TEXT, per_column=LIMITS_PER_COLUMN):
    """Ranks its columns by one method. A verb says which it `keeps`; the report `score_features` keeps them all.

    Options:

    - `target`: The column to score against. Only `method="variance"` needs none.
    - `method`: The score: a method of `score_features`, which describes them and their limits, or a scikit-learn score
      function, where higher is better.
    - `weight`: The column that says how many rows each row counts for. A p-value goes by the rows really seen, unless
      they are a table of counts. `"mic"`, and `"mutual_info"` of a quantity, refuse a weight.
    - `max_bins`: For `"iv"`, the greatest number of bins.
    - `min_bin_size`: For `"iv"`, the least share of all rows in a bin.
    - `min_events`: For `"iv"`, the least number of events in a bin.
    - `max_pvalue`: For `"iv"`, the p-value at which each bin must differ from the next.
    - `round_cuts`: For `"iv"`, the number of significant digits that a cut may have.
    - `monotonic`: For `"iv"`, the trend that the event rate must follow over the bins.
    - `rare`: For `"iv"`, the share of the rows under which levels are pooled.
    - `min_count`: For `"iv"`, the number of rows under which levels are pooled.
    - `noise_test`: For `"iv"`, whether over ten levels that differ only by chance get one bin.
    - `special`: For `"iv"`, the codes that each get a bin of their own.
    - `cuts`: For `"iv"`, the cuts of the columns that you bin by hand.
    - `merge`: For `"iv"`, the ordinary bins that special codes or missing rows join.
    - `closed`: For `"iv"`, the side of a bin that includes its cut.
    """

    target: str | None = None
    method: MethodName | Callable[..., Any] = "f"
    event: Event | None = None
    weight: str | None = None
    max_bins: Count | Mapping[str, Count | None] | None = IvBinner.max_bins
    min_bin_size: BinSize | Mapping[str, BinSize] = IvBinner.min_bin_size
    min_events: NonNegative | Mapping[str, NonNegative] = IvBinner.min_events
    max_pvalue: PValue | Mapping[str, PValue | None] | None = None
    round_cuts: Digits | Mapping[str, Digits | None] | None = None
    monotonic: Shape | Mapping[str, Shape | None] | None = IvBinner.monotonic
    rare: Share = IvBinner.rare
    min_count: CountFromZero = IvBinner.min_count
    noise_test: bool = IvBinner.noise_test
    special: Sequence[Code] | Mapping[str, Codes] | None = None
    cuts: Mapping[str, Sequence[Any]] | None = None
    merge: Mapping[str, Mapping[Code | None, MergeTarget]] | None = None
    closed: Closed = IvBinner.closed

    object_options = ("method",)

    def keeps(self, names: Sequence[str], scores: Sequence[Score]) -> list[bool]:
        """For each column, best first, whether it stays."""
        return [True] * len(names)

    @property
    def scorer(self) -> Method:
        if self.method == "iv":
            return METHODS["iv"]._replace(score=partial(iv, binner=self._binner))
        if self.method == "mutual_info":
            return METHODS["mutual_info"]._replace(score=partial(mutual_info, weight=self.weight))
        return METHODS[self.method] if isinstance(self.method, str) else of_function(self.method)

    def check_options(self) -> None:
        if self.target is None and self.method != "variance":
            raise FeatureError("every method but 'variance' needs a target; name it with `target`")
        for name in _IV_OPTIONS:
            if self.method != "iv" and getattr(self, name) != getattr(type(self), name):
                raise FeatureError(f"`{name}` goes with method='iv' only; got {quote([self.method])}. Leave it out")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if not self.scorer.takes_weight:
            named = isinstance(self.method, str)
            refuse_weight(self.weight, repr(self.method) if named else "a score function without `sample_weight`")
        if self.method == "iv":
            self._binner.check_schema(schema, columns)
        texts = [name for name in columns if kind_of(schema[name]) == "text"]
        if texts and not self.scorer.takes_text:
            others = quote(name for name, method in METHODS.items() if method.takes_text)
            problem = f"is text, which {quote([self.method])} cannot score"
            raise FeatureError(f"{problem}; encode it, leave it out or use one of {others}", column=texts[0])

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        method, target = self.scorer, self.target
        read = partial(read_labels, target=target, event=self.event, weight=self.weight)
        as_number = method.target_as_number and self.event is None
        if target is None or not (as_number and frame.schema[target].is_numeric()):
            return read(frame, kinds=method.targets)
        labels = read(frame.with_columns(col(target).cast(pl.Float64)), kinds=ANY)
        if labels.classes is None or labels.codes is None:
            return labels
        values = np.append(labels.classes.to_numpy(), np.nan)[labels.codes]
        return Labels("continuous", values=values, weights=labels.weights)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        method, by_bins = self.scorer, self.method == "iv"
        kinds = ("text", "boolean") if by_bins else ("text",)

        def score(x: Values, labels: Labels) -> Score:
            if method.max_rows is not None and len(x.array) > method.max_rows:
                problem = f"{self.method!r} takes at most {method.max_rows:,} rows; got {len(x.array):,}"
                raise FeatureError(f"{problem}. Fit on a sample, or use 'mutual_info' or 'distance_correlation'")
            return method.of(x, labels)

        return ColumnValues(self, columns, score, lambda _, dtype: kind_of(dtype) in kinds, from_counts=by_bins)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Selection:
        method = self.scorer

        def order(name: str) -> tuple[float, str]:
            # Scores that differ only by rounding are tied, so that row order cannot part them.
            return -float(f"{method.merit(found[name]):.12g}"), name

        names = sorted(columns, key=order)
        scores: list[Score] = [found[name] for name in names]
        figures = {"p_value": pl.Series([score.p_value for score in scores], dtype=pl.Float64)}
        if method.has_dof:
            figures["dof"] = pl.Series([score.dof for score in scores], dtype=pl.Int64)
        values, ranks = [score.value for score in scores], range(1, len(names) + 1)
        return Selection.of(names, values, self.keeps(names, scores), ranks=ranks, **figures)

    @property
    def _binner(self) -> IvBinner:
        options = {name: getattr(self, name) for name in _IV_OPTIONS}
        return IvBinner(target=self.target or "", weight=self.weight, **options)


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

    def keeps(self, names: Sequence[str], scores: Sequence[Score]) -> list[bool]:
        if self.threshold is not None:
            method = self.scorer
            return [method.merit(score) > self.threshold for score in scores]
        if self.alpha is None:
            count = self.k or _count_of_share(self.share or 0, len(names))
            return [place < count for place in range(len(names))]
        kept = []
        for name, score in zip(names, scores, strict=True):
            if score.p_value is None:
                remedy = "use `k`, `share` or `threshold` instead of `alpha`"
                raise FeatureError(f"gets no p-value from this method; {remedy}", column=name)
            kept.append(score.p_value < self.alpha)
        return kept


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
        wanted = {"variance": VARIANCE}
        return Aggregates(columns, [], wanted, as_numbers=True, weight=self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Selection:
        scores = stacked([found[name] for name in columns])["variance"].fill_null(0).to_list()
        for name in (name for name, score in zip(columns, scores, strict=True) if not math.isfinite(score)):
            raise FeatureError(TOO_LARGE, column=name)
        threshold = threshold_value(self.threshold, scores)
        kept = [score > threshold for score in scores]
        return Selection.of(columns, scores, kept, threshold=pl.Series([threshold] * len(scores)))
