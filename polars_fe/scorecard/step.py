"""The `scorecard` verb, and finding it in a fitted pipeline."""

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema, as_list, check_present
from polars_fe.columns.target import Event, Labels
from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.ops.core import FLOAT, Field, Op, as_op, named
from polars_fe.ops.tables import bucketize
from polars_fe.protocol.options import Count, Finite, Names, Positive, PValue, Seed, Share, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted, changed
from polars_fe.runtime.frames import Frame
from polars_fe.runtime.tasks import Parts
from polars_fe.scorecard.blocks import Block, Outcomes
from polars_fe.scorecard.card import Card, Characteristic, estimates_table, whole_points
from polars_fe.scorecard.cross_fit import OUT_OF_FOLD, card_rows, refits_of
from polars_fe.scorecard.logistic import Blocks, Design, matching_intercept, regress, row_totals
from polars_fe.scorecard.reasons import GivingReasons
from polars_fe.scorecard.sources import Source, woe_sources
from polars_fe.scorecard.stepwise import Direction, Rules, Stepwise
from polars_fe.scorecard.table import BASE
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.stability import Psi
from polars_fe.steps.numerics.folds import Folds
from polars_fe.summaries.values import Values

_REMEDY = 'put a binner with output="woe" (or "mean", for an amount), or encode_woe, before the scorecard'
_OF_EVENTS = ("event", "base_score", "base_odds", "pdo", "prior", "round_points", "higher", "grades")


class Scorecard(GivingReasons, targets=lambda step: frozenset({"continuous" if step.is_for_amount else "binary"})):
    """Turn WOE columns into points, and add each row's `score` and `probability` of the event.

    The coefficients are at least 0. They are fitted on WOE out of fold, so that noise earns no points: every earlier
    step that saw the target is fitted again without each fold.

    The result holds the columns as the pipeline was given them, and then the card's own. `pipe[:"scorecard"]` gives the
    WOE. A row whose declared ids and inputs are all missing gets no score.

    After binners with `output="mean"` it is a card for an amount, such as a loss. It is fitted by least squares, its
    points are in the target's unit, and their sum is the `prediction`. Its reasons are the columns that add most.

    The fitted step's `table()` has the points of every bin, `coefficients()` the regression, and `selection()` each
    choice of a column.

    A value that training never saw gets the points of the `missing` or `unlisted` line, or of the bin with `other`. The
    fit needs about two bytes for each row and column.

    Options:

    - `columns`: The WOE columns of the card. By default it takes every WOE column that the earlier steps leave
      unchanged.
    - `target`: The column of outcomes.
    - `predicts`: An `"event"` or an `"amount"`. By default it is what the binners' `output` is for. For an amount,
      standard errors allow for errors of unequal variance.
    - `weight`: The column that says how many rows each row counts for. By default it is that of the binners.
    - `base_score`: The score at odds of `base_odds`.
    - `base_odds`: The odds, as good rows to one bad row, that score `base_score`.
    - `pdo`: The number of points that double the odds.
    - `l2`: The ridge penalty on the coefficients. With 0, bins that separate the classes perfectly give a warning. For
      an amount it acts on the standardised target.
    - `folds`: The number of folds. None is the textbook fit on the WOE of the final bins, which is also used for under
      20 events. A card for an amount uses it for under 40 rows. Where a refitted selector leaves a column out, that
      fold has a WOE of 0 in it. The counts of a table of counts are shared among the folds.
    - `seed`: The random seed that assigns rows to folds.
    - `prior`: The true event rate, if the rows were sampled by outcome.
    - `select`: Choose among the columns by a `"stepwise"`, `"forward"` or `"backward"` search, and omit the others.
      None keeps them all.
    - `max_pvalue`: With `select`, the greatest p-value that a column's coefficient may have.
    - `max_columns`: With `select`, the greatest number of columns in the card.
    - `max_vif`: With `select`, the greatest variance inflation factor that a column may have.
    - `keep`: With `select`, the columns that always stay.
    - `round_points`: Whether to round points to whole numbers, up or down so that the mean probability stays. No bin
      moves by a whole point, and a column's bins keep their order. The mean is less exact with few bins or a small
      `pdo`.
    - `points`: Whether to add each column's points, as `{column}_points`.
    - `base_apart`: Whether the base points stand by themselves, instead of being shared among the columns.
    - `higher`: What a higher score means: `"safer"`, or `"riskier"`, which reverses the scale.
    - `grades`: `{grade: upper limit of the probability}` adds each row's `grade`. The greatest limit is 1.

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
    folds: Folds | None = 5
    fold_by: Names | None = None
    seed: Seed = 0
    prior: PValue | None = None
    select: Direction | None = None
    max_pvalue: PValue = 0.05
    max_columns: Count | None = None
    max_vif: Annotated[float, Within(1, 1e100)] | None = None
    keep: Names | None = None
    round_points: bool = False
    points: bool = False
    base_apart: bool = False
    higher: Literal["safer", "riskier"] = "safer"
    grades: Mapping[str, Share] | None = None
    predicts: Literal["event", "amount"] | None = None

    def check_options(self) -> None:
        for name in ("max_pvalue", "max_columns", "max_vif", "keep"):
            if self.select is None and getattr(self, name) != getattr(Scorecard, name):
                raise FeatureError(f'`{name}` goes with `select`; add select="stepwise", or leave it out')
        if len(set(as_list(self.keep))) > (self.max_columns or math.inf):
            raise FeatureError(f"`keep` has more columns than `max_columns`, which is {self.max_columns}")
        for name in _OF_EVENTS if self.is_for_amount else ():
            if getattr(self, name) != getattr(Scorecard, name):
                raise FeatureError(f"`{name}` is for a card of events, but this one is for an amount; leave it out")
        if self.grades is not None:
            limits = sorted(self.grades.values())
            if limits[-1:] != [1] or len({0, *limits}) <= len(limits):
                problem = "`grades` must have upper limits of the probability that differ, are over 0 and end at 1"
                raise FeatureError(f"{problem}; got {quote(limits, 30)}")

    @property
    def is_for_amount(self) -> bool:
        return self.predicts == "amount"

    @property
    def total(self) -> str:
        """The name of the sum of the points."""
        return "prediction" if self.is_for_amount else "score"

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        sources = woe_sources(context.earlier)
        own, options = [sources[name] for name in columns if name in sources], dict[str, str]()
        weights = sorted({source.step.weight or "" for source in own} - {""})
        if self.weight is None and len(weights) > 1:
            raise FeatureError(f"its binners have the weights {quote(weights)}; choose one with `weight`")
        if self.weight is None and weights:
            options["weight"] = weights[0]
        if self.predicts is None and own and own[0].bins.means is not None:
            options["predicts"] = "amount"
        return changed(self, **options)

    def copies_wanted(self, earlier: Sequence[Fitted[Any]]) -> Collection[tuple[int, str]]:
        return {(refit.place, name) for refit in refits_of(earlier) for name in refit.copied} if self.folds else ()

    def default_columns(self, schema: Schema, context: Context) -> list[str]:
        sources = woe_sources(context.earlier)
        if not sources:
            raise FeatureError(f"no WOE column reaches it unchanged; {_REMEDY}, and do not freeze it")
        return [name for name in schema if name in sources]

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return self.select is not None

    def outputs(self, schema: Schema, columns: Sequence[str], state: Card | None) -> list[Output]:
        dtype = pl.Int64() if self.round_points else pl.Float64()
        parts = [*(columns if state is None else state.characteristics), *["base"] * self.base_apart]
        points = [Output(f"{name}_points", dtype) for name in parts if self.points]
        rated = [] if self.is_for_amount else [Output("probability", pl.Float64())]
        rated += [Output("grade", pl.Enum(self.master_scale))] if self.grades else []
        return [Output(self.total, dtype), *rated, *self.reason_outputs(), *points]

    def dropped(self, present: Collection[str], columns: Sequence[str], state: Card | None) -> Collection[str]:
        return () if state is None else [name for name in columns if name not in state.characteristics]

    def needed(self, columns: Sequence[str], state: Card) -> list[str]:
        return [name for name, part in state.characteristics.items() if not part.is_flat] or list(state.characteristics)

    def carried(self, state: Card) -> Collection[str] | None:
        return state.carried

    def check_earlier(self, earlier: Sequence[Fitted[Any]], state: Card) -> None:
        """Refuse other bins than those that the card's points were fitted on."""
        sources = woe_sources(earlier)
        for name, part in state.characteristics.items():
            if name in sources and not np.array_equal(sources[name].bins.evidence, part.bins.evidence):
                problem = "has other bins than the scorecard was fitted on"
                raise FeatureError(f"{problem}; add `.scorecard()` to those binners, and fit", column=name)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Card:
        sources = woe_sources(context.earlier)
        self._check_sources(columns, sources)
        self.check_reasons(columns)
        check_present(self.roles.fit_only, frame.collect_schema())
        sources = {name: sources[name] for name in columns}
        outcomes, coded, folded, how = card_rows(self, frame, sources, self.folds, self.seed, context)
        mean, deviation = 0.0, 1.0
        if self.is_for_amount:
            [(mean, deviation)] = context.tasks.results([context.tasks.start(_moments, outcomes)])

        def design_of(block: Block) -> Design:
            return block.design().standardized(mean, deviation) if self.is_for_amount else block.design()

        published = Blocks.of(coded.map(design_of))
        design = published if folded is None else Blocks.of(folded.map(design_of))
        chosen, path = self._selected(design, columns, published.varying())
        names = [columns[place] for place in chosen]
        coefficients, std_errors, vifs = self._regress(design, published, chosen, how)
        intercept = float(self.even_score - self.factor * (mean + deviation * coefficients[0]))
        coefficients[0] = mean + deviation * coefficients[0] - mean * coefficients[1:].sum()
        std_errors[0] = np.nan if self.is_for_amount else std_errors[0]
        parts = {
            name: self._characteristic(name, sources[name], intercept / len(names), float(coefficient), mean)
            for name, coefficient in zip(names, coefficients[1:], strict=True)
        }
        base_points = intercept if self.base_apart else None
        if self.round_points:
            parts, base_points = whole_points(parts, base_points, self._at_prior(published.only(chosen)), self.scale)
        self.warn_of_missing_codes(parts, context)

        def scores_of(block: Block) -> Floats:
            codes, woe = zip(*(block.columns[place] for place in chosen), strict=True)
            return row_totals(codes, [*map(Characteristic.points, parts.values(), woe)], base_points or 0.0)

        def bands_of(scores: list[Floats], outcomes: Outcomes) -> Bins:
            return self.bands(np.concatenate(scores), outcomes.labels)

        [bands] = context.tasks.results([context.tasks.start(bands_of, coded.map(scores_of).held, outcomes)])
        return Card(
            characteristics=parts,
            estimates=estimates_table(names, coefficients, std_errors, vifs, how),
            bands=bands,
            base_points=base_points,
            path=path,
            carried=sorted(context.carried),
        )

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Card]) -> Mapping[str, Op]:
        card, woe = fitted.state, dict.fromkeys(fitted.state.characteristics, as_op(0.0))
        # No binner gives NaN.
        woe |= {name: replace(inputs[name], may_be_nan=False).cast(FLOAT) for name in woe if name in fitted.schema}
        points = card.points(woe)
        score = named(self.total, card.score(points))
        results = [score, *self.rated(score).values(), *self.reason_operations(card, woe)]
        results += points.values() if self.points else ()
        return {each.name: result.cast(each.dtype) for each, result in zip(fitted.outputs, results, strict=True)}

    def calibrated_to(self, card: Card) -> str:
        """In words, what sets the level of its predictions."""
        if card.fit == "given":
            return "nothing: the points were given"
        if card.fit == "recalibrated":
            goal = "another sample" if card.event_rate is None else f"an event rate of {card.event_rate:g}"
            return f"{goal}, after the fit"
        if self.prior is not None:
            return f"a prior event rate of {self.prior:g}"
        return f"the {'mean' if self.is_for_amount else 'event rate'} of training"

    def check_whole(self, points: float) -> None:
        """Refuse points that are given by hand, if the card could not show them."""
        if points != (math.floor(points + 0.5) if self.round_points else points):
            raise FeatureError(f"the card has whole points; got {points}")

    def rated(self, score: Op) -> dict[str, Op]:
        """What follows from the score: the probability, and the grade."""
        if self.is_for_amount:
            return {}
        probability = ((self.even_score - score) / self.factor).logistic()
        if not self.grades:
            return {"probability": probability}
        limits, grades = sorted(self.grades.values()), pl.Series([*self.master_scale, None])
        return {"probability": probability, "grade": bucketize(probability, limits[:-1], grades, "right")}

    @property
    def master_scale(self) -> list[str]:
        """The grades, the safest first."""
        return [grade for grade, _ in sorted((self.grades or {}).items(), key=lambda each: each[1])]

    def learned_table(self, fitted: Fitted[Card]) -> pl.DataFrame:
        parts = fitted.state.characteristics.items()
        tables = [part.table().select(pl.lit(name).alias("column"), pl.all()) for name, part in parts]
        if (base := fitted.state.base_points) is not None:
            tables.append(pl.DataFrame({"column": BASE, "points": int(base) if self.round_points else base}))
        table = pl.concat(tables, how="diagonal_relaxed")
        return table.with_columns(pl.col("overridden").fill_null(False)) if "overridden" in table else table

    @property
    def factor(self) -> float:
        """Points per unit of log-odds, negative on a reversed scale. The points of an amount are the amount."""
        if self.is_for_amount:
            return -1.0
        return self.pdo / math.log(2) * (1 if self.higher == "safer" else -1)

    @property
    def even_score(self) -> float:
        """The score at even odds."""
        return 0.0 if self.is_for_amount else self.base_score - self.factor * math.log(self.base_odds)

    @property
    def scale(self) -> tuple[float, float]:
        return self.even_score, self.factor

    def _at_prior(self, rows: Blocks) -> Parts[Design]:
        """The rows, with weights at which their event rate is the `prior`."""
        if self.prior is None:
            return rows.map(lambda block: block)
        events, others = rows.class_weights()
        factors = self.prior / events, (1 - self.prior) / others
        return rows.map(lambda block: block._replace(weights=block.weights * np.where(block.events, *factors)))

    def _check_sources(self, columns: Sequence[str], sources: Mapping[str, Source]) -> None:
        for name in columns:
            if name not in sources:
                choice = f", or choose from {quote(sources)}" if sources else ""
                raise FeatureError(f"is not an unchanged WOE column; {_REMEDY}{choice}", column=name)
            if (sources[name].bins.means is not None) != self.is_for_amount:
                problem = 'a card for an event takes output="woe", and one for an amount output="mean"'
                raise FeatureError(f"is of the other kind: {problem}; name the card's `columns`", column=name)
            step = sources[name].step
            theirs, ours = (1 if each.event is None else each.event for each in (step, self))
            if step.target == self.target and theirs != ours:
                problem = f"its WOE is for the event {theirs!r}; give the scorecard the same `event`: event={theirs!r}"
                raise FeatureError(problem, column=name)

    def _selected(
        self, design: Blocks, columns: Sequence[str], allowed: Flags
    ) -> tuple[list[int], pl.DataFrame | None]:
        if self.select is None:
            return list(range(len(columns))), None
        for name in set(as_list(self.keep)).difference(columns):
            raise FeatureError(f"is in `keep`, but not among the card's columns {quote(columns)}", column=name)
        rules = Rules(self.max_pvalue, self.max_columns or math.inf, self.max_vif or math.inf, as_list(self.keep))
        search = Stepwise(design, columns, allowed, self.l2, rules)
        search.run(self.select)
        if not search.chosen:
            problem = f"no column predicts the target at max_pvalue={self.max_pvalue}"
            raise FeatureError(f"{problem}; raise it, or use `keep`")
        return sorted(search.chosen), search.table()

    def _regress(self, design: Blocks, published: Blocks, chosen: list[int], how: str) -> tuple[Floats, Floats, Floats]:
        """The coefficients, their standard errors and the VIFs."""
        own = published.only(chosen)
        coefficients, std_errors, vifs, separated = regress(design.only(chosen), self.l2, own.varying())
        if separated:
            problem = "some bins separate the classes, so their points are arbitrarily large; set `l2` over 0"
            warnings.warn(f"{self.verb}: {problem}", stacklevel=2)
        if how == OUT_OF_FOLD:
            coefficients[0] = matching_intercept(own, coefficients)
        if self.prior is not None:
            events, others = own.class_weights()
            coefficients[0] += math.log(self.prior / (1 - self.prior) / (events / others))
        return coefficients, std_errors, vifs

    def _characteristic(
        self, name: str, source: Source, base: float, coefficient: float, mean: float
    ) -> Characteristic:
        slope = -self.factor * coefficient
        part = Characteristic.of(source.bins, (0.0 if self.base_apart else base) - slope * mean, slope)
        return replace(
            part,
            rounded=self.round_points,
            reference=self.reference(name, source.bins),
            from_mean=self.baseline == "mean",
            sign=1 if self.factor > 0 else -1,
            lists_contents=len(source.columns) == 1,
        )

    def bands(self, scores: Floats, labels: Labels) -> Bins:
        """The deciles of the scores of all rows, with a target or not."""
        x, binner = Values(self.total, pl.Float64(), scores, None), Psi(weight=self.weight)
        if not labels.complete and (cuts := binner.learn(x, Labels(weights=labels.weights)).cuts):
            binner = changed(binner, cuts={self.total: cuts})
        return binner.learn(x, labels)


def _moments(outcomes: Outcomes) -> tuple[float, float]:
    """The mean and the standard deviation of the amounts."""
    known = outcomes.labels.at(outcomes.labels.used(outcomes.labels.size))
    mean = float(np.average(known.numbers(), weights=known.weights))
    return mean, math.sqrt(np.average(np.square(known.numbers() - mean), weights=known.weights))


def last_card(chain: Chain) -> tuple[int, Scorecard, Card]:
    """The place, the step and the state of a pipeline's last scorecard."""
    for place, fitted in reversed(list(enumerate(chain.steps))):
        if isinstance(fitted.step, Scorecard) and not fitted.idle:
            check_binners(chain, place)
            return place, fitted.step, fitted.state
    if chain.has_card:
        remedy = "call it on one of `pipe.segments`, and give those to `fe.segmented` to have one pipeline again"
        raise FeatureError(f"is for one card, but this pipeline has one for each segment; {remedy}")
    raise FeatureError("needs a pipeline with a `scorecard`; add one, and fit")


def check_binners(chain: Chain, place: int) -> None:
    """Refuse a card that was sliced from its binners. It still scores, but it cannot be described or changed."""
    sources = woe_sources(chain.steps[:place])
    for name in chain.steps[place].state.characteristics:
        if name not in sources:
            problem = "is on the scorecard, but its binner is not in this pipeline"
            raise FeatureError(f"{problem}; start the slice at that binner, or before it", column=name)
