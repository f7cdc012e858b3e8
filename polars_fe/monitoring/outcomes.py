"""What a card predicts beside what happened: by grade, and for a card of an amount."""

from collections.abc import Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.names import check_kinds
from polars_fe.columns.target import is_event
from polars_fe.engine.chain import Chain
from polars_fe.errors import error_context
from polars_fe.runtime.frames import Frame, collect
from polars_fe.scorecard.samples import through_card
from polars_fe.scorecard.step import last_card


def scored_rows(chain: Chain, frame: Frame, history: Frame | None, keys: Sequence[str] = ()) -> pl.DataFrame:
    """The `keys`, `predicted`, `observed`, `weight` and `band` of the rows that count.

    The band is the row's grade, or else the training decile of its prediction. An event is observed as 1.
    """
    _, step, card = last_card(chain)
    plan = through_card(chain, frame, history, keys)
    schema = plan.collect_schema()
    has_target = step.target in schema
    check_kinds([step.target] * (has_target and step.is_for_amount), schema, NUMBERS_AND_FLAGS)
    deciles = pl.Series(card.bands.labels, dtype=pl.Enum(card.bands.labels))
    plan = plan.select(
        *keys,
        predicted="prediction" if step.is_for_amount else "probability",
        observed=Column.of(step.target, schema).finite.expr if has_target else pl.lit(None),
        weight=Column.of(step.weight, schema).number if step.weight and step.weight in schema else pl.lit(1.0),
        band="grade" if step.grades else card.bands.map(Column.of(card.total, schema), deciles),
    )
    rows = collect(plan.drop_nulls("predicted").filter(pl.col("weight") > 0), streaming=True)
    with error_context(column=step.target):
        observed = is_event(rows["observed"], step.event) if has_target and not step.is_for_amount else rows["observed"]
    return rows.with_columns(observed=observed.cast(pl.Float64))


def agreement(rows: pl.DataFrame, keys: Sequence[str], min_count: int) -> pl.DataFrame:
    """For each group of `scored_rows`: its `count` and `share`, the two means, and the errors of the prediction.

    Those are the `rmse`, the `mae` and `r2`, of the rows with an outcome. A figure of under `min_count` rows is null.
    """
    weight, observed = pl.col("weight"), pl.col("observed")
    known, error = pl.when(observed.is_not_null()).then(weight), pl.col("predicted") - observed

    def mean(values: pl.Expr) -> pl.Expr:
        return pl.when(observed.count() >= max(min_count, 1)).then((values * known).sum() / known.sum())

    count, variance = pl.when(pl.len() >= min_count).then(weight.sum()), mean((observed - mean(observed)) ** 2)
    figures = {
        "count": count,
        "share": count / rows["weight"].sum(),
        "predicted": mean(pl.col("predicted")),
        "observed": mean(observed),
        "rmse": mean(error**2).sqrt(),
        "mae": mean(error.abs()),
        "r2": pl.when(variance > 0).then(1 - mean(error**2) / variance),
    }
    return rows.group_by(keys).agg(**figures).sort(keys) if keys else rows.select(**figures)


def grade_lines(chain: Chain, frame: Frame, history: Frame | None, min_count: int) -> pl.DataFrame:
    """Each `grade` of the master scale with its `limit`, `count`, `share`, `predicted` rate and `event_rate`."""
    step = last_card(chain)[1]
    scale = pl.DataFrame({"grade": step.master_scale, "limit": sorted(map(float, (step.grades or {}).values()))})
    found = agreement(scored_rows(chain, frame, history), ["band"], min_count)
    found = found.select("count", "share", "predicted", event_rate="observed", grade=pl.col("band").cast(pl.String))
    lines = scale.join(found, on="grade", how="left", maintain_order="left")
    is_held = pl.col("grade").is_in(found["grade"].to_list())
    return lines.with_columns(pl.when(is_held).then(pl.col("count", "share")).otherwise(0.0))
