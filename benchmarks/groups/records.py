"""One record through the chain and a card with three reasons. Each timing is of 10,000 records."""

from bisect import bisect_right
from functools import partial
from typing import Any

import polars as pl

import polars_fe as fe
from benchmarks.data import KEYS, LOANS, NUMERIC, Table
from benchmarks.groups.plans import pipeline
from benchmarks.jobs import Call, Job, Within

RECORDS = 10_000
REASONS = 3


def card_and_records(table: Table) -> tuple[fe.Pipeline, list[dict[str, Any]]]:
    frame = table.polars([*NUMERIC, *KEYS, "bad"])
    return pipeline().scorecard(target="bad", reasons=REASONS).fit(frame), frame.drop("bad").head(RECORDS).to_dicts()


def ours(table: Table) -> Call:
    card, records = card_and_records(table)
    return lambda: [card.transform_one(record)["score"] for record in records]


def by_hand(table: Table) -> Call:
    """It checks nothing, knows only the groups that the fit saw, and gives just the score and the reasons."""
    card, records = card_and_records(table)
    fills, fences, _, points = (step.table() for step in card.steps)
    columns = []
    for name in NUMERIC:
        own = pl.col("column") == name
        means = {(row["region"], row["product"]): row["fill"] for row in fills.filter(own).to_dicts()}
        by_bin = points.filter(own, pl.col("bin") >= 0)["points"].to_list()
        low, high = fences.filter(own)["lower", "upper"].row(0)
        columns.append((name, means, low, high, card.steps[2].cuts[name], by_bin, max(by_bin)))

    def score(record: dict[str, Any]) -> dict[str, Any]:
        group, total, costs = (record["region"], record["product"]), 0.0, []
        for name, means, low, high, cuts, by_bin, best in columns:
            value = record[name]
            if value is None:
                value = means[group]
            earned = by_bin[bisect_right(cuts, low if value < low else high if value > high else value)]
            total += earned
            costs.append((earned - best, name))
        return {"score": total, "reasons": [name for cost, name in sorted(costs)[:REASONS] if cost < 0]}

    return lambda: [score(record)["score"] for record in records]


def with_levels(levels: int, table: Table) -> Call:
    """The card also reads a target-encoded column. A smoke run has fewer levels."""
    frame = table.polars([*NUMERIC, *KEYS, "bad"])
    frame = frame.with_columns(shop=(pl.int_range(pl.len()) % levels).shuffle(0).cast(pl.String))
    encoded = pipeline().encode_target("shop", target="bad").bin_quantile("shop", target="bad", output="woe")
    card = encoded.scorecard(target="bad", reasons=REASONS, folds=None).fit(frame)
    records = frame.drop("bad").head(RECORDS).to_dicts()
    return lambda: [card.transform_one(record)["score"] for record in records]


JOBS = [
    Job(
        "`transform_one` of 10,000 records: group fill, clip, WOE bins and a card of 20 columns",
        LOANS.with_rows(1_000_000),
        ours,
        {"a hand-written loop": by_hand},
        [Within(3)],
        same_answer=True,
    ),
    Job(
        "the same with {rows} target-encoded levels",
        LOANS.with_rows(1_000_000),
        partial(with_levels, 1_000_000),
        {"with 100 levels": partial(with_levels, 100)},
        [Within(1.5)],
    ),
]
