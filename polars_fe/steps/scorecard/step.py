"""The `scorecard` verb."""

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.levels import position
from polars_fe.columns.names import Schema, check_present, col
from polars_fe.columns.target import Event, Labels
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.folds import Folds
from polars_fe.ops.core import FLOAT, Field, Op, named
from polars_fe.runtime.frames import Frame, query
from polars_fe.step.bases import Values
from polars_fe.step.kinds import Following
from polars_fe.step.layout import Output
from polars_fe.step.options import Finite, Positive, Seed, Within
from polars_fe.step.protocol import Context, Fitted
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.stability import Psi
from polars_fe.steps.scorecard.card import Card, Characteristic, estimates_table, total
from polars_fe.steps.scorecard.cross_fit import CrossFit
from polars_fe.steps.scorecard.logistic import Design, Regression, matching_intercept, regress
from polars_fe.steps.scorecard.sources import Source, binned_columns, woe_sources

_REMEDY = 'put a binner with output="woe", or encode_woe, before the scorecard'


class Scorecard(Following[Card]):
    """Turn WOE columns into points, and add each row's `score` (higher is safer) and `probability` of the event.

    Without `columns` it takes every WOE column that the earlier steps leave unchanged. Odds of `base_odds` good to
    one bad score `base_score`, and every `pdo` points double them. The coefficients are at least 0, under a ridge
    penalty of `l2`. `reasons=3` adds `reason_1` to `reason_3`, the columns that cost the row most points.

    The coefficients are fitted on WOE from bins that were cut and counted on the other `folds`, so that noise earns no
    points. `fold_by` and `seed` are as in `encode_target`. `folds=None` is the textbook fit on the published WOE, which
    is also used for under 20 events. Without a `weight` it takes that of its binners.

    The fitted step's `table()` has the points of every bin, and `coefficients()` has the regression.

    >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
    >>> pipe = fe.Pipeline().encode_woe("job", target="bad", min_count=1).scorecard(target="bad", base_odds=1, l2=0)
    >>> pipe.fit_transform(df)["score"].round().to_list()
    [620.0, 620.0, 620.0, 580.0, 580.0, 580.0]
    """

    target: str
    event: Event | None = None
    weight: str | None = None
    base_score: Finite = 600
    base_odds: Positive = 50
    pdo: Positive = 20
    l2: Annotated[float, Within(0, 1e100)] = 1
    reasons: Annotated[int, Within(0, 100)] = 0
    folds: Folds | None = 5
    fold_by: str | None = None
    seed: Seed = 0

    def check(self) -> None:
        if self.folds is None and self.fold_by is not None:
            raise FeatureError("`fold_by` goes with `folds`; give a number of folds, or leave it out")

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        sources = woe_sources(context.earlier)
        weights = sorted({sources[name].step.weight or "" for name in columns if name in sources} - {""})
        if self.weight is not None or not weights:
            return self
        if len(weights) > 1:
            raise FeatureError(f"its binners have the weights {quote(weights)}; choose one with `weight`")
        return self.changed(weight=weights[0])

    def copies_wanted(self, earlier: Sequence[Fitted[Any]]) -> Collection[tuple[int, str]]:
        cutters = [source.cut_by or source for source in binned_columns(earlier).values()] if self.folds else []
        return {(each.place, name) for each in cutters for name in [each.column, *each.step.label_columns]}

    def default_columns(self, schema: Schema, context: Context) -> list[str]:
        sources = woe_sources(context.earlier)
        if not sources:
            raise FeatureError(f"no WOE column reaches it unchanged; {_REMEDY}")
        return [name for name in schema if name in sources]

    def outputs(self, schema: Schema, columns: Sequence[str], state: Card | None) -> list[Output]:
        reasons = [Output(f"reason_{rank + 1}", pl.String()) for rank in range(self.reasons)]
        return [Output("score", pl.Float64()), Output("probability", pl.Float64()), *reasons]

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Card:
        sources = woe_sources(context.earlier)
        self._check_sources(columns, sources)
        check_present(self.fit_only_columns, frame.collect_schema())
        sources = {name: sources[name] for name in columns}
        codes, values, labels = self._read(frame, sources)
        regression, how = self._regress(Design.of(codes, values, labels), frame, sources, context)
        coefficients, std_errors, vifs, separated = regression
        if separated:
            problem = "some bins separate the classes, so their points are arbitrarily large; set `l2` over 0"
            warnings.warn(f"{self.verb}: {problem}", stacklevel=2)
        base = float(self.even_score - self.factor * coefficients[0]) / len(columns)
        parts = {
            name: Characteristic.of(sources[name].bins, base, float(-self.factor * coefficient))
            for name, coefficient in zip(columns, coefficients[1:], strict=True)
        }
        scores = total(part.points(woe)[each] for part, woe, each in zip(parts.values(), values, codes, strict=True))
        estimates = estimates_table(list(columns), coefficients, std_errors, vifs, how)
        return Card(characteristics=parts, estimates=estimates, bands=self._bands(scores, labels))

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Card]) -> Mapping[str, Op]:
        # No binner gives NaN.
        woe = {name: replace(inputs[name], may_be_nan=False).cast(FLOAT) for name in fitted.columns}
        score = named("score", fitted.state.score(woe))
        results = [score, self.probability(score), *fitted.state.reasons(woe, self.reasons)]
        return {output.name: result for output, result in zip(fitted.outputs, results, strict=True)}

    def probability(self, score: Op) -> Op:
        return ((self.even_score - score) / self.factor).logistic()

    def table(self, fitted: Fitted[Card]) -> pl.DataFrame:
        parts = fitted.state.characteristics.items()
        tables = [part.table().select(pl.lit(name).alias("column"), pl.all()) for name, part in parts]
        return pl.concat(tables, how="vertical_relaxed")

    @property
    def factor(self) -> float:
        """Points per unit of log-odds."""
        return self.pdo / math.log(2)

    @property
    def even_score(self) -> float:
        """The score at even odds."""
        return self.base_score - self.factor * math.log(self.base_odds)

    def _check_sources(self, columns: Sequence[str], sources: Mapping[str, Source]) -> None:
        for name in columns:
            if name not in sources:
                choice = f", or choose from {quote(sources)}" if sources else ""
                raise FeatureError(f"is not an unchanged WOE column; {_REMEDY}{choice}", column=name)
            step = sources[name].step
            theirs, ours = (1 if each.event is None else each.event for each in (step, self))
            if step.target == self.target and theirs != ours:
                problem = f"its WOE is for the event {theirs!r}; give the scorecard the same `event`: event={theirs!r}"
                raise FeatureError(problem, column=name)

    def _regress(
        self, published: Design, frame: Frame, sources: Mapping[str, Source], context: Context
    ) -> tuple[Regression, str]:
        """The regression, and how it was made."""
        if self.folds is None:
            return regress(published, self.l2), "in sample"
        cutters = {name: source.cut_by or source for name, source in sources.items()}
        design = CrossFit(self, frame, cutters, context, self.folds, self.fold_by, self.seed).design()
        if design is None:
            return regress(published, self.l2), "in sample: too few events to fold"
        regression = regress(design, self.l2, published.varying())
        regression.coefficients[0] = matching_intercept(published, regression.coefficients)
        return regression, "out of fold"

    def _bands(self, scores: Floats, labels: Labels) -> Bins:
        """The deciles of all rows, with a target or not."""
        x, binner = Values("score", pl.Float64(), scores, None), Psi(weight=self.weight)
        if not labels.complete and (cuts := binner.learn(x, Labels(weights=labels.weights)).cuts):
            binner = binner.changed(cuts={"score": cuts})
        return binner.learn(x, labels)

    def _read(self, frame: Frame, sources: Mapping[str, Source]) -> tuple[list[NDArray[Any]], list[Floats], Labels]:
        """Each column's codes and the WOE of each, from one scan, at a byte a cell unless it has over 256 bins."""
        schema = frame.collect_schema()
        values = {name: np.unique(source.bins.evidence) for name, source in sources.items()}
        places = [
            position(Column.of(name, schema), pl.Series(woe)).cast(pl.UInt8 if len(woe) <= 256 else pl.UInt32)
            for name, woe in values.items()
        ]
        named = [place.alias(name) for name, place in zip(values, places, strict=True)]
        coded = query(frame, frame.lazy().select(*named, *map(col, self.label_columns)))
        return [coded[name].to_numpy() for name in values], list(values.values()), self.read_labels(coded)
