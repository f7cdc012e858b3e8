"""Measuring a pipeline or a score on a frame given to the report."""

from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import as_list, col
from polars_fe.columns.target import read_labels
from polars_fe.engine.scoring import transform
from polars_fe.evaluation.bands import Calibration, calibration, gains
from polars_fe.evaluation.grouping import By
from polars_fe.evaluation.ranking import evaluate
from polars_fe.monitoring.disclosure import wide_bands, wide_cutoffs
from polars_fe.monitoring.monitor import fitted_weight, validate
from polars_fe.monitoring.outcomes import agreement, grade_lines, scored_rows
from polars_fe.plot.counting import ChartGroups
from polars_fe.plot.report.limits import SLOPES
from polars_fe.plot.report.model import CardStep, Model, Score
from polars_fe.runtime.frames import Frame, collect, frame_of
from polars_fe.scorecard.samples import through_card

MAX_GROUPS = 60


class Performance(NamedTuple):
    overall: pl.DataFrame
    """One row of `_ranked`."""
    deciles: pl.DataFrame
    curve: pl.DataFrame
    """The gains of up to a hundred bands."""
    cutoffs: pl.DataFrame
    calibrated: pl.DataFrame | None
    """The table of `calibration`, if the score has a probability."""
    slope_error: float | None
    """That of the calibration slope, if the slope is outside its limits."""


class Amounts(NamedTuple):
    """Tables of `agreement`."""

    overall: pl.DataFrame
    bands: pl.DataFrame


class Split(NamedTuple):
    """A sample's segments, or its periods."""

    title: str
    table: pl.DataFrame
    """The `group` and `rows` of those with enough rows, and any figures of `_ranked`."""
    left_out: int
    """The number of the others."""
    counts: pl.DataFrame | None
    """The table of `monitor` for each `group`."""


class Sample(NamedTuple):
    rows: int
    unscored: int
    weight: str | None
    performance: Performance | str
    """Or why there is none."""
    counts: pl.DataFrame | None
    """The table of `monitor`, if there are bins."""
    segments: Split | None
    periods: Split | None
    reasons: pl.DataFrame | None
    """Each `reason`, with the share of rows that get it `first`, and `anywhere`."""
    grades: pl.DataFrame | None
    amounts: Amounts | None

    @property
    def splits(self) -> list[Split]:
        return [each for each in (self.segments, self.periods) if each is not None]


def psi_of(model: Model, counts: pl.DataFrame) -> pl.DataFrame:
    """The `psi` of each `name` in a table of `monitor`, and of each `group` if it has any. The score comes first."""
    names = [*as_list(model.total), *(each.name for each in model.binned)]
    sums = counts.group_by("^group$", name="column", maintain_order=True).agg(pl.sum("psi"))
    return pl.DataFrame({"name": names}).join(sums, on="name", maintain_order="left_right")


def splits_of(frame: Frame, by: By, period: By) -> tuple[ChartGroups, ChartGroups | None]:
    """The segments, which may be one without a title, and any periods. A date in `by` makes periods."""
    segments = ChartGroups.of(frame, by, most=MAX_GROUPS)
    if period is not None:
        return segments, ChartGroups.of(frame, period, most=MAX_GROUPS, option="period")
    if any(segments.table.schema[key].is_temporal() for key in segments.keys):
        return ChartGroups.of(frame, None, most=1), segments
    return segments, None


def measure(
    model: Model, frame: Frame, segments: ChartGroups, periods: ChartGroups | None, history: Frame | None
) -> Sample:
    rows, weight = int(segments.table["rows"].sum()), fitted_weight(model.chain)
    if model.score is not None and model.card is None:
        weight, has_bins = model.score.weight, bool(model.steps)
    else:
        present = [*transform(model.chain, frame, history).collect_schema(), *frame.collect_schema()]
        weight, has_bins = weight if weight in present else None, any(each.used for each in model.binned)

    is_for_amount = model.card is not None and model.card.options.is_for_amount

    def counted(plan: Frame, keys: list[str] | None) -> pl.DataFrame | None:
        if rows < model.min_count or not has_bins:
            return None
        return validate(model.chain, {"": plan}, keys, None, None, history, model.min_count)

    def split(groups: ChartGroups | None) -> Split | None:
        if groups is None or not groups.title:
            return None
        large = groups._replace(table=groups.table.filter(pl.col("rows") >= model.min_count))
        table = large.table
        scored = _scored(model, model.score, groups.plan, groups.keys, history) if model.score else ""
        if model.score and not isinstance(scored, str):
            ranked = _ranked(model.score, scored, groups.keys).filter(pl.col("known") >= model.min_count)
            table = table.join(ranked, groups.keys, "left", nulls_equal=True, maintain_order="left")
        if is_for_amount:
            errors = agreement(
                scored_rows(model.chain, groups.plan, history, groups.keys), groups.keys, model.min_count
            )
            table = table.join(errors, groups.keys, "left", nulls_equal=True, maintain_order="left")
        counts = counted(groups.plan, groups.keys)
        counts = None if counts is None else large.named(counts)
        return Split(groups.title, table.drop(groups.keys), groups.table.height - table.height, counts)

    performance: Performance | str = ""
    unscored = 0
    if model.score is not None:
        plan = through_card(model.chain, frame, history) if model.card else frame.lazy()
        gaps = Column.of(model.score.name, plan.collect_schema()).missing.sum()
        unscored = collect(plan.select(gaps), streaming=True).item()
        scored = _scored(model, model.score, frame, [], history)
        performance = scored if isinstance(scored, str) else _performance(model.score, scored, model.min_count)
    reasons = _reasons(model, model.card, frame, history) if model.card and model.card.options.reasons else None
    grades = amounts = None
    if model.card and model.card.options.grades:
        grades = grade_lines(model.chain, frame, history, model.min_count)
    if is_for_amount:
        predicted = scored_rows(model.chain, frame, history)
        amounts = Amounts(*(agreement(predicted, keys, model.min_count) for keys in ([], ["band"])))
    parts = counted(frame, None), split(segments), split(periods)
    return Sample(rows, unscored, weight, performance, *parts, reasons, grades, amounts)


def _reasons(model: Model, card: CardStep, frame: Frame, history: Frame | None) -> pl.DataFrame:
    names = [f"reason_{rank + 1}" for rank in range(card.options.reasons)]
    plan = through_card(model.chain, frame, history)
    size = col(weight).sum() if (weight := card.options.weight or "") in plan.collect_schema() else pl.len()
    counts = collect(plan.group_by(names).agg(size=size, rows=pl.len()), streaming=True)
    counts = counts.with_columns(pl.col("size") / pl.sum("size"))
    given = counts.unpivot(names, index=["size", "rows"], value_name="reason").drop_nulls("reason")

    def share(where: pl.Expr) -> pl.Expr:
        rows = pl.col("rows").filter(where).sum()
        return pl.when((rows == 0) | (rows >= model.min_count)).then(pl.col("size").filter(where).sum())

    is_first = pl.col("variable") == names[0]
    shares = given.group_by("reason").agg(first=share(is_first), anywhere=share(pl.col("rows") > 0))
    return shares.drop_nulls("anywhere").sort("anywhere", "reason", descending=[True, False])


def _scored(model: Model, score: Score, frame: Frame, keys: list[str], history: Frame | None) -> pl.DataFrame | str:
    """The `score`, `outcome`, `keys`, and any `probability` and `weight` of the rows that count; or why none do."""
    plan = through_card(model.chain, frame, history, keys) if model.card else frame.lazy()
    # The target is read as the card read it: after the steps before it.
    schema = plan.collect_schema()
    if score.target not in schema:
        return f"The sample has no column {score.target!r}, so performance is not measured."
    weight = score.weight if score.weight in schema else None
    numbers = {"score": score.name, "probability": score.probability, "weight": weight}
    copies = {copy: Column.of(name, schema).value.cast(pl.Float64) for copy, name in numbers.items() if name}
    plan = plan.select(*keys, **copies, outcome=Column.of(score.target, schema).value).drop_nulls(["outcome", "score"])
    rows = collect(plan.filter(pl.col("weight").ne_missing(0)) if weight else plan, streaming=True)
    if 0 < rows.height < model.min_count:
        return f"The sample has under {model.min_count} outcomes, so performance is not measured."
    if rows.is_empty() or (rows["outcome"] == rows["outcome"][:1]).all():
        return f"The sample does not hold both outcomes of {score.target!r}, so performance is not measured."
    # Under their own names, for the sake of errors.
    named = frame_of([rows["outcome"].alias(score.target), *([rows["weight"].alias(weight)] if weight else [])])
    labels = read_labels(named, target=score.target, event=score.event, weight=weight, kinds={"binary"})
    return rows.with_columns(outcome=pl.Series(labels.codes) == 1)


def _labels(scored: pl.DataFrame) -> dict[str, Any]:
    return {"target": "outcome", "weight": "weight" if "weight" in scored else None}


def _ranked(score: Score, scored: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The table of `evaluate`, with the `event_rate`, the number of rows `known`, and a bound on the `auc_error`.

    With probabilities it has their mean, `probability`, and the `rate_error` if they are right. The errors count rows,
    not weights.
    """
    weight, chance = pl.col("weight") if "weight" in scored else pl.lit(1.0), pl.col("probability")
    total = weight.sum() if "weight" in scored else pl.len()
    sums = {"known": pl.len(), "rarer": pl.min_horizontal(pl.sum("outcome"), pl.len() - pl.sum("outcome"))}
    if score.probability:
        sums["probability"] = (chance * weight).sum() / total
        sums["rate_error"] = (chance * (1 - chance) * weight**2).sum().sqrt() / total
    table = evaluate(scored, "score", higher=score.higher, by=keys or None, **_labels(scored))
    if keys:
        table = table.join(scored.group_by(keys).agg(**sums), keys, nulls_equal=True)
    else:
        table = table.hstack(scored.select(**sums))
    # Birnbaum and Klose (1957).
    auc_error = (pl.col("auc") * (1 - pl.col("auc")) / pl.col("rarer")).sqrt()
    return table.with_columns(event_rate=pl.col("events") / pl.col("count"), auc_error=auc_error)


def _performance(score: Score, scored: pl.DataFrame, min_count: int) -> Performance:
    from scipy.special import logit

    # The tables look up each row's score, which is several times as fast in order.
    scored, labels = scored.sort("score"), _labels(scored)
    deciles, curve = (
        wide_bands(gains, scored, "score", score.higher, min_count, bins=bins, higher=score.higher, **labels)
        for bins in (10, 100)
    )
    cutoffs = wide_cutoffs(scored, scored["score"], min_count, higher=score.higher, **labels)
    calibrated = error = None
    if score.probability:
        calibrated = wide_bands(calibration, scored, "probability", "riskier", min_count, **labels)
        slope = calibrated["slope"][0]
        if slope is not None and not SLOPES[0] <= slope <= SLOPES[1]:
            log_odds = logit(scored["probability"].to_numpy().clip(1e-15, 1 - 1e-15))
            error = Calibration.of(log_odds, read_labels(scored, event=None, kinds={"binary"}, **labels)).slope_error
    return Performance(_ranked(score, scored, []), deciles, curve, cutoffs, calibrated, error)
