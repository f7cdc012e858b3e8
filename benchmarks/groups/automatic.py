"""`fe.auto` on a raw table of numbers, levels, text and dates."""

from datetime import datetime

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.data import NUMERIC, Table, loans
from benchmarks.jobs import Call, Faster, Job


def mixed(rows: int) -> pl.DataFrame:
    """Ten numbers; 8, 50 and 10,000 levels; job titles; and an amount and a time that were saved as text."""
    rng = np.random.default_rng(0)
    words = [
        ["senior", "junior", "chief", "acting"],
        ["tax", "sales", "road", "fire", "data"],
        ["clerk", "lead", "aide"],
    ]
    job = pl.concat_str(
        [*(pl.Series(each).gather(rng.integers(0, len(each), rows)) for each in words), "region"], separator=" "
    )
    moment = pl.lit(datetime(2020, 1, 1)) + pl.duration(minutes=pl.Series(rng.integers(0, 10**6, rows)))
    frame = loans(rows).with_columns(
        job=job, amount=pl.col("x13").cast(pl.String), applied=moment.dt.to_string("%F %T")
    )
    return frame.drop(NUMERIC[10:])


def ours(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.auto(frame, target="bad").fit_transform(frame)


def skrub_vectorizer(table: Table) -> Call:
    from joblib.externals.loky import get_reusable_executor
    from skrub import TableVectorizer

    frame = table.polars().drop("bad")

    def compute() -> pl.DataFrame:
        features = TableVectorizer(n_jobs=2).fit_transform(frame)
        get_reusable_executor().shutdown()  # Its idle workers would hold this process for five minutes.
        return features

    return compute


JOBS = [
    Job(
        "`fe.auto`, fit and transform, {rows} mixed rows",
        Table(mixed, 1_000_000),
        ours,
        {"skrub": skrub_vectorizer},
        [Faster(5)],
    )
]
