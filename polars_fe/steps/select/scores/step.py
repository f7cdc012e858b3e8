"""Scoring every candidate by one method, a few columns at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT, kind_of
from polars_fe.columns.names import Schema, col
from polars_fe.columns.target import Event, Labels, read_labels
from polars_fe.columns.weights import refuse_weight
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops.tables import Closed
from polars_fe.protocol.options import Count, CountFromZero, NonNegative, PValue, Share
from polars_fe.protocol.step import Context
from polars_fe.steps.binning.settings import Code, Codes, MergeTarget
from polars_fe.steps.binning.supervised import LIMITS_PER_COLUMN, BinSize, Digits, Shape
from polars_fe.steps.select.base import Selection, Selector
from polars_fe.steps.select.scores.counts import IvBinner, iv
from polars_fe.steps.select.scores.information import mutual_info
from polars_fe.steps.select.scores.methods import ANY, METHODS, Method, MethodName, of_function
from polars_fe.steps.select.scores.pairs import Score
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import ColumnValues, Values

_IV_OPTIONS = (
    *("max_bins", "min_bin_size", "monotonic", "rare", "min_count", "noise_test"),
    *("min_events", "max_pvalue", "round_cuts"),
    *("special", "cuts", "merge", "closed"),
)


class ScoreFeatures(Selector, accepts=NUMBERS_AND_FLAGS | TEXT, per_column=LIMITS_PER_COLUMN):
    """Ranks its columns. A verb supplies `keeps`; the report of this name keeps them all.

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

    def keeps(self, rank: int, merit: float, score: Score, candidates: int) -> bool:
        """`merit` is the score that ranks: the absolute value of a signed one."""
        return True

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
        if target is None or self.event is not None or not method.target_as_number:
            return read(frame, kinds=method.targets)
        if not frame.schema[target].is_numeric():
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
        method, scores = self.scorer, found
        merits = {name: abs(score.value) if method.signed else score.value for name, score in scores.items()}
        # Scores that differ only by rounding are tied, so that row order cannot part them.
        names = sorted(columns, key=lambda name: (-float(f"{merits[name]:.12g}"), name))
        figures = {"p_value": pl.Series([scores[name].p_value for name in names], dtype=pl.Float64)}
        if method.has_dof:
            figures["dof"] = pl.Series([scores[name].dof for name in names], dtype=pl.Int64)
        return Selection.of(
            names,
            [scores[name].value for name in names],
            [self._keeps(name, rank, merits[name], scores) for rank, name in enumerate(names, 1)],
            ranks=range(1, len(names) + 1),
            **figures,
        )

    def _keeps(self, name: str, rank: int, merit: float, scores: Mapping[str, Score]) -> bool:
        with error_context(column=name):
            return self.keeps(rank, merit, scores[name], len(scores))

    @property
    def _binner(self) -> IvBinner:
        options = {name: getattr(self, name) for name in _IV_OPTIONS}
        return IvBinner(target=self.target or "", weight=self.weight, **options)
