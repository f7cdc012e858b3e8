"""Measuring a pipeline on the frame given to the report."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import col, scratch_name
from polars_fe.engine import scoring as engine
from polars_fe.engine.scoring import transform
from polars_fe.engine.watching import fitted_weight
from polars_fe.plot.counting import ChartGroups
from polars_fe.plot.report.model import Model, Scoring
from polars_fe.reports.calibration import Calibration
from polars_fe.reports.evaluation import evaluate, gains
from polars_fe.reports.grouping import By
from polars_fe.reports.monitoring import monitor
from polars_fe.runtime.frames import Frame, collect

MAX_GROUPS = 60


class Performance(NamedTuple):
    overall: pl.DataFrame
    """One row: that of `evaluate`, with the `event_rate` and the mean `probability`."""
    by_group: pl.DataFrame | None
    deciles: pl.DataFrame
    curve: pl.DataFrame
    """The gains of a hundred bands."""
    calibration: Calibration


class Sample(NamedTuple):
    groups: ChartGroups
    weight: str | None
    performance: Performance | str
    """Or why there is none."""
    counts: pl.DataFrame | None
    """The table of `monitor`, if the pipeline has bins."""
    psi: pl.DataFrame | None
    """`name, psi` and, with `by`, the PSI of each group under its number. The score comes first."""

    @property
    def rows(self) -> int:
        return int(self.groups.table["rows"].sum())


def measure(model: Model, frame: Frame, by: By, history: Frame | None) -> Sample:
    groups = ChartGroups.of(frame, by, most=MAX_GROUPS)
    performance = _performance(model, model.card, groups, history) if model.card else ""
    weight = fitted_weight(model.chain)
    weight = (
        weight
        if weight in transform(model.chain, frame, history).collect_schema().names() + frame.collect_schema().names()
        else None
    )
    if not any(each.used for each in model.binned):
        return Sample(groups, weight, performance, None, None)
    counts = monitor(model.chain, frame, history=history)
    psi = pl.DataFrame({"name": [*(["score"] if model.card else []), *(each.name for each in model.binned)]})
    parts = {"psi": counts}
    if groups.title:
        grouped = groups.named(monitor(model.chain, groups.plan, by=groups.keys, history=history))
        parts |= {str(place): grouped.filter(group=group) for place, group in enumerate(groups.table["group"])}
    for name, part in parts.items():
        sums = part.group_by(name="column").agg(pl.sum("psi").alias(name))
        psi = psi.join(sums, on="name", maintain_order="left")
    return Sample(groups, weight, performance, counts, psi)


def _performance(model: Model, card: Scoring, groups: ChartGroups, history: Frame | None) -> Performance | str:
    options = card.options
    scoring = engine.Scoring(
        replace(model.chain, steps=model.steps[: card.step + 1]), groups.plan, history, groups.keys
    )
    plan = scoring.add_all().apply(scoring.source, [*scoring.plan.schema, *groups.keys])
    # The target is read as the card read it: after the steps before it.
    schema = plan.collect_schema()
    if options.target not in schema:
        return f"The sample has no column {options.target!r}, so performance is not measured."
    weight = options.weight if options.weight in schema else None
    outcome, size = scratch_name("outcome", schema), scratch_name("weight", schema)
    target = Column.of(options.target, schema).value
    copies = {outcome: target, size: col(weight).cast(pl.Float64) if weight else pl.lit(1.0)}
    scored = collect(
        plan.select("score", "probability", *groups.keys, **copies).drop_nulls([outcome, "score"]), streaming=True
    )
    if scored.filter(pl.col(size).ne_missing(0))[outcome].n_unique() < 2:
        return f"The sample does not hold both outcomes of {options.target!r}, so performance is not measured."
    # Under their own names again, for the sake of errors.
    scored = scored.with_columns(
        pl.col(outcome).alias(options.target), *([pl.col(size).alias(weight)] if weight else [])
    )
    predicted = ((pl.col("probability") * pl.col(size)).sum() / pl.col(size).sum()).fill_nan(None).alias("probability")
    event_rate = (pl.col("events") / pl.col("count")).fill_nan(None).alias("event_rate")

    def ranked(by: list[str] | None) -> pl.DataFrame:
        figures = evaluate(
            scored, "score", target=options.target, higher="safer", event=options.event, weight=weight, by=by
        )
        return figures.with_columns(event_rate)

    def bands(count: int) -> pl.DataFrame:
        return gains(
            scored, "score", target=options.target, higher="safer", event=options.event, weight=weight, bins=count
        )

    by_group = None
    if groups.title:
        means = scored.group_by(groups.keys).agg(predicted)
        by_group = groups.named(ranked(groups.keys).join(means, on=groups.keys, nulls_equal=True))
    labels = options.changed(weight=weight).read_labels(scored)
    calibration = Calibration.of((options.even_score - scored["score"].to_numpy()) / options.factor, labels)
    return Performance(ranked(None).hstack(scored.select(predicted)), by_group, bands(10), bands(100), calibration)
