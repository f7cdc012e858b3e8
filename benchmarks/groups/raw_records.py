"""One record through a card that reads raw text, beside the same card on clean numbers."""

from datetime import date

import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.groups.calls import many_times
from benchmarks.jobs import Call, Job, Within

CLEAN = NUMERIC[:8]


def raw_loans(table: Table) -> pl.DataFrame:
    born, amount = (pl.col(name).rank().cast(pl.Int64) for name in NUMERIC[8:10])
    return table.polars().select(
        *CLEAN,
        "bad",
        born=(pl.lit(date(1950, 1, 1)) + pl.duration(days=born)).dt.to_string("%d/%m/%Y"),
        amount=pl.format("${},{}", amount // 1000 + 1, (amount % 1000).cast(pl.String).str.zfill(3)),
        applied=date(2024, 6, 1),
    )


def reading() -> fe.Pipeline:
    parsed = fe.Pipeline(target="bad").parse_dates("born").parse_numbers("amount")
    return parsed.derive_elapsed("born", until="applied", unit="years").drop(["born", "applied"])


def scoring(start: fe.Pipeline, rows: pl.DataFrame) -> Call:
    card = start.bin_optimal(cs.all(), output="woe").scorecard().fit(rows)
    assert len(card.inputs) >= len(CLEAN) + 2
    record = rows.drop("bad").drop_nulls().row(0, named=True)
    return many_times(lambda: card.transform_one(record))


def from_text(table: Table) -> Call:
    return scoring(reading(), raw_loans(table))


def from_numbers(table: Table) -> Call:
    return scoring(fe.Pipeline(target="bad"), reading().fit_transform(raw_loans(table)))


JOBS = [
    Job(
        "`transform_one` through a card of 10 columns that parses a date and an amount, and takes an age",
        LOANS.with_rows(20_000),
        from_text,
        {"the same card on clean numbers": from_numbers},
        [Within(3)],
    )
]
