"""Rolling statistics per entity on unsorted rows. Every contender gives its rows back in the input's order."""

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.data import Table
from benchmarks.jobs import Call, Faster, Job, Within

WINDOW = "30d"
STATS = ("sum", "mean", "max")


def payments(rows: int, seed: int = 0) -> pl.DataFrame:
    """A year of payments in random order, fifty to a customer on average."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            # Ids are spread out, as real ones are, so that they must be hashed.
            "customer": rng.integers(0, max(rows // 50, 1), rows) * 7919,
            "time": pl.Series(1_700_000_000 * 10**6 + rng.integers(0, 365 * 86_400 * 10**6, rows)).cast(pl.Datetime),
            "amount": np.exp(4 + rng.normal(size=rows)).round(2),
        }
    )


def ours(table: Table) -> Call:
    frame = table.polars()
    return lambda: (
        fe.on(frame)
        .window_stats("amount", time="time", by="customer", windows=[WINDOW], stats=STATS)
        .drop(frame.columns)
    )


def rolling() -> list[pl.Expr]:
    methods = {stat: getattr(pl.col("amount"), f"rolling_{stat}_by") for stat in STATS}
    return [method("time", WINDOW, closed="left").over("customer").alias(stat) for stat, method in methods.items()]


def polars_over(table: Table) -> Call:
    frame = table.polars().lazy()
    return lambda: frame.select(rolling()).with_columns(pl.col("sum").fill_null(0)).collect()


def polars_sorted(table: Table) -> Call:
    frame = table.polars().lazy()
    plan = frame.with_row_index().sort("customer", "time").select("index", *rolling()).sort("index")
    return lambda: plan.drop("index").with_columns(pl.col("sum").fill_null(0)).collect()


def polars_grouped(table: Table) -> Call:
    frame = table.polars()

    def compute() -> pl.DataFrame:
        arranged = frame.with_row_index().sort("customer", "time")
        windows = arranged.rolling("time", period=WINDOW, closed="left", group_by="customer")
        result = windows.agg(getattr(pl.col("amount"), stat)().alias(stat) for stat in STATS)
        return result.select(STATS)[arranged["index"].arg_sort()]

    return compute


def pandas_rolling(table: Table) -> Call:
    import pandas as pd

    frame = pd.read_parquet(table.path())

    def compute() -> pd.DataFrame:
        arranged = frame.sort_values(["customer", "time"])
        windows = arranged.set_index("time").groupby("customer")["amount"].rolling(WINDOW, closed="left")
        result = pd.DataFrame({stat: getattr(windows, stat)().to_numpy() for stat in STATS}, index=arranged.index)
        return result.fillna({"sum": 0}).sort_index()

    return compute


JOBS = [
    Job(
        "`window_stats`, {rows} unsorted rows, 50 to an entity, 3 statistics",
        Table(payments, 5_000_000),
        ours,
        {
            "hand-written polars, over": polars_over,
            "hand-written polars, sorted first": polars_sorted,
            "hand-written polars, rolling groups": polars_grouped,
            "pandas": pandas_rolling,
        },
        [Within(1.5, "hand-written"), Faster(1, "pandas")],
        same_answer=True,
    )
]
