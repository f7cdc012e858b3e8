"""Measuring a pipeline on the frame given to the report."""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import col, scratch_name
from polars_fe.engine.scoring import transform
from polars_fe.evaluation.bands import Calibration, calibration, gains
from polars_fe.evaluation.grouping import By
from polars_fe.evaluation.ranking import Higher, evaluate
from polars_fe.monitoring.disclosure import spaced, wide_cutoffs
from polars_fe.monitoring.monitor import fitted_weight, validate
from polars_fe.plot.counting import ChartGroups
from polars_fe.plot.report.model import CardStep, Model
from polars_fe.protocol.step import changed
from polars_fe.runtime.frames import Frame, collect
from polars_fe.scorecard.samples import through_card

MAX_GROUPS = 60


class Performance(NamedTuple):
    overall: pl.DataFrame
    """One row: that of `evaluate`, with the `event_rate` and the mean `probability`."""
    by_group: pl.DataFrame | None
    deciles: pl.DataFrame
    curve: pl.DataFrame
    """The gains of up to a hundred bands."""
    calibration: Calibration
    calibrated: pl.DataFrame
    """The table of `calibration`."""
    cutoffs: pl.DataFrame


class Sample(NamedTuple):
    groups: ChartGroups
    """The groups that have enough rows to be shown."""
    rows: int
    weight: str | None
    performance: Performance | str
    """Or why there is none."""
    counts: pl.DataFrame | None
    """The table of `monitor`, if the pipeline has bins."""
    psi: pl.DataFrame | None
    """`name, psi` and, with `by`, the PSI of each group under its number. The score comes first."""
    by_period: pl.DataFrame | None
    """`counts` for each `group`, if the groups are periods."""
    reasons: pl.DataFrame | None
    """Each `reason`, with the share of rows that get it `first`, and `anywhere`."""


def measure(model: Model, frame: Frame, by: By, period: By, history: Frame | None) -> Sample:
    groups = ChartGroups.of(frame, by if period is None else period, most=MAX_GROUPS)
    schema, rows = groups.plan.collect_schema(), int(groups.table["rows"].sum())
    groups = groups._replace(table=groups.table.filter(pl.col("rows") >= model.min_count))
    are_periods = period is not None or any(schema[key].is_temporal() for key in groups.keys)
    reasons = _reasons(model, model.card, frame, history) if model.card and model.card.options.reasons else None
    performance = _performance(model, model.card, groups, history) if model.card else ""
    weight = fitted_weight(model.chain)
    if weight not in transform(model.chain, frame, history).collect_schema().names() + frame.collect_schema().names():
        weight = None
    if rows < model.min_count or not any(each.used for each in model.binned):
        return Sample(groups, rows, weight, performance, None, None, None, reasons)
    counts, grouped = validate(model.chain, {"": frame}, None, None, None, history, model.min_count), None
    psi = pl.DataFrame({"name": [*(["score"] if model.card else []), *(each.name for each in model.binned)]})
    parts = {"psi": counts}
    if groups.title:
        grouped = validate(model.chain, {"": groups.plan}, groups.keys, None, None, history, model.min_count)
        grouped = groups.named(grouped)
        parts |= {str(place): grouped.filter(group=group) for place, group in enumerate(groups.table["group"])}
    for name, part in parts.items():
        sums = part.group_by(name="column").agg(pl.sum("psi").alias(name))
        psi = psi.join(sums, on="name", maintain_order="left")
    return Sample(groups, rows, weight, performance, counts, psi, grouped if are_periods else None, reasons)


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


def _performance(model: Model, card: CardStep, groups: ChartGroups, history: Frame | None) -> Performance | str:
    options = card.options
    plan = through_card(model.chain, groups.plan, history, groups.keys)
    # The target is read as the card read it: after the steps before it.
    schema = plan.collect_schema()
    if options.target not in schema:
        return f"The sample has no column {options.target!r}, so performance is not measured."
    weight = options.weight if options.weight in schema else None
    outcome, size = scratch_name("outcome", schema), scratch_name("weight", schema)
    target = Column.of(options.target, schema).value
    copies = {outcome: target, size: col(weight).cast(pl.Float64) if weight else pl.lit(1.0)}
    plan = plan.select("score", "probability", *groups.keys, **copies).drop_nulls([outcome, "score"])
    scored = collect(plan, streaming=True).filter(pl.col(size).ne_missing(0))
    if 0 < scored.height < model.min_count:
        return f"The sample has under {model.min_count} outcomes, so performance is not measured."
    if scored[outcome].n_unique() < 2:
        return f"The sample does not hold both outcomes of {options.target!r}, so performance is not measured."
    # Under their own names again, for the sake of errors.
    scored = scored.with_columns(pl.col(outcome).alias(options.target))
    scored = scored.with_columns(pl.col(size).alias(weight)) if weight else scored
    predicted = ((pl.col("probability") * pl.col(size)).sum() / pl.col(size).sum()).fill_nan(None).alias("probability")
    event_rate = (pl.col("events") / pl.col("count")).fill_nan(None).alias("event_rate")

    chances = pl.col("probability") * (1 - pl.col("probability"))
    rate_error = ((chances * pl.col(size) ** 2).sum().sqrt() / pl.col(size).sum()).alias("rate_error")
    labelled: dict[str, Any] = {"target": options.target, "event": options.event, "weight": weight}
    ranking = {**labelled, "higher": options.higher}

    def ranked(by: list[str] | None) -> pl.DataFrame:
        return evaluate(scored, "score", by=by, **ranking).with_columns(event_rate)

    by_group = None
    if groups.title:
        means = scored.group_by(groups.keys).having(pl.len() >= model.min_count).agg(predicted, rate_error)
        by_group = groups.named(ranked(groups.keys).join(means, on=groups.keys, nulls_equal=True))

    def banded(report: Callable[..., pl.DataFrame], score: str, way: Higher, **given: Any) -> pl.DataFrame:
        """The table of `report`, with small bands joined to their neighbours."""
        table = report(scored, score, **given)
        edges = spaced(table["lower" if way == "safer" else "upper"], scored[score], way, model.min_count)
        return table if len(edges) == table.height else report(scored, score, edges=edges[:-1], **given)

    labels = changed(options, weight=weight).read_labels(scored)
    return Performance(
        ranked(None).hstack(scored.select(predicted)),
        by_group,
        banded(gains, "score", options.higher, bins=10, **ranking),
        banded(gains, "score", options.higher, bins=100, **ranking),
        Calibration.of((options.even_score - scored["score"].to_numpy()) / options.factor, labels),
        banded(calibration, "probability", "riskier", **labelled),
        wide_cutoffs(scored, scored["score"], model.min_count, **ranking),
    )
