"""Dropping the columns that repeat what others say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema
from polars_fe.columns.target import Event
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.protocol.options import Positive, Share
from polars_fe.protocol.step import Context
from polars_fe.runtime.frames import Frame
from polars_fe.steps.numerics.pairwise import Correlation, correlate
from polars_fe.steps.select.base import Selection, Selector
from polars_fe.steps.select.scores.methods import MethodName
from polars_fe.steps.select.univariate import ScoreFeatures
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.moments import CoMoments

_ROUNDING = 1e-9
# Any two rows lie on a line, so a few shared rows are no evidence.
_LEAST_SHARED = 10
# A column with less than this share of its variance unexplained is a linear function of others.
_DEPENDENT = 1e-11
# Removing a column with a greater VIF from the inverse would leave the rest with too few digits.
_INVERT_AGAIN = 1e4


class SelectUncorrelated(Selector):
    """Keep a set of columns of which no two are strongly correlated.

    Columns are taken in turn, and each stays unless it is too close to one that did. A pair is not judged if it shares
    under 10 rows, and those are under half of either column's values. On a LazyFrame it fits when called.

    The table gives each column's `closest` among those kept before it, and their absolute `correlation`.

    Options:

    - `threshold`: The greatest absolute correlation that two kept columns may have.
    - `method`: `"pearson"`, `"spearman"` or `"kendall"`, with the limits that `correlations` describes.
    - `target`: A column of outcomes. The columns that score best against it are taken first; without it they go by
      name.
    - `score`: The method of `score_features` that ranks the columns. `"f"` suits every kind of target, and `"variance"`
      needs none.

    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4], "b": [1, 2, 3, 5], "y": [1.0, 2.0, 3.0, 6.0]})
    >>> frame.fe.select_uncorrelated(["a", "b"], target="y").columns
    ['b', 'y']
    """

    threshold: Share = 0.9
    method: Correlation = "pearson"
    target: str | None = None
    score: MethodName = "f"
    event: Event | None = None
    weight: str | None = None

    def check_options(self) -> None:
        if self.target is None and (self.event is not None or self.score not in ("f", "variance")):
            raise FeatureError("`score` and `event` need a target; name it with `target`")

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        if self.target is not None:
            frame = frame.filter(~Column.of(self.target, frame.collect_schema()).missing)
        names, scores = list(columns), None
        if self.target is not None or self.score == "variance":
            scorer = ScoreFeatures(target=self.target, method=self.score, event=self.event, weight=self.weight)
            scorer.check_schema(frame.collect_schema(), columns)
            ranking = scorer.fit(frame, columns, context).ranking
            names, scores = ranking["column"].to_list(), ranking["score"].to_list()
        correlation, shared = correlate(frame, names, self.method, self.weight)
        enough = np.minimum(_LEAST_SHARED, np.maximum.outer(shared.diagonal(), shared.diagonal()) / 2)
        strength = np.where(shared >= enough, np.abs(correlation), 0)
        kept, closest = np.zeros(len(names), bool), np.zeros(len(names), np.int64)
        greatest = np.zeros(len(names))
        for place in range(len(names)):
            closest[place] = (strength[place] * kept).argmax()
            greatest[place] = strength[place, closest[place]] * kept[closest[place]]
            kept[place] = greatest[place] <= self.threshold + _ROUNDING
        rivals = [names[other] if size else None for other, size in zip(closest, greatest, strict=True)]
        return Selection.of(
            names,
            scores or greatest,
            kept,
            ranks=range(1, len(names) + 1),
            closest=pl.Series(rivals, dtype=pl.String),
            correlation=pl.Series(greatest),
        )


class SelectVif(Selector):
    """Drop the column of greatest variance inflation until all are within `threshold`.

    A column's VIF is 1 / (1 - R²) of its regression on the others and an intercept. Of equals, the last name goes.
    The table's `score` is the final VIF, or the one that a column was dropped at; a constant scores 0 and stays.
    It learns from the rows without missing or infinite values, and is refused if they are under half of all.
    On a LazyFrame it fits when called.

    Options:

    - `threshold`: The greatest VIF that a kept column may have, at least 1.

    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4], "b": [1, 0, 0, 1], "total": [2, 2, 3, 5]})
    >>> frame.fe.select_vif(cs.all()).columns
    ['a', 'b']
    """

    threshold: Positive = 10
    weight: str | None = None

    def check_options(self) -> None:
        if self.threshold < 1:
            raise FeatureError(f"`threshold` must be at least 1, the least that a VIF can be; got {self.threshold}")

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return CoMoments(columns, weight=self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Selection:
        (moments,) = found["by_class"]
        correlation, constant = moments.correlation, moments.deviation == 0
        live = _independent(correlation)
        scores = np.where(constant, 0, np.inf)
        dropped = np.flatnonzero(~live & ~constant)[::-1].tolist()
        inverse = _inverse(correlation, live)
        while live.any():
            scores[live] = inverse.diagonal()[live]
            worst = np.flatnonzero(live & (scores >= scores[live].max() * (1 - _ROUNDING)))[-1]
            if scores[worst] <= self.threshold * (1 + _ROUNDING):
                break
            live[worst] = False
            dropped.append(worst)
            if scores[worst] > _INVERT_AGAIN:
                inverse = _inverse(correlation, live)
            else:
                inverse -= np.outer(inverse[worst], inverse[worst] / scores[worst])
        kept = live | constant
        order = [*sorted(np.flatnonzero(kept), key=lambda place: round(float(scores[place]), 9)), *dropped[::-1]]
        return Selection.of(columns, scores, kept, ranks=np.argsort(order) + 1)


def _independent(correlation: Floats) -> Flags:
    """The columns that are no linear function of earlier ones: those with a pivot in the Cholesky factor."""
    factor = np.zeros_like(correlation)
    for place in range(len(factor)):
        rest = correlation[place:, place] - factor[place:, :place] @ factor[place, :place]
        if rest[0] > _DEPENDENT:
            factor[place:, place] = rest / np.sqrt(rest[0])
    return factor.diagonal() > 0


def _inverse(correlation: Floats, live: Flags) -> Floats:
    """The inverse of the live columns' correlation matrix, with zeros for the others. Its diagonal has the VIFs."""
    inverse, among = np.zeros_like(correlation), np.ix_(live, live)
    strengths, directions = np.linalg.eigh(correlation[among])
    inverse[among] = directions / strengths.clip(np.finfo(float).eps) @ directions.T
    return inverse
