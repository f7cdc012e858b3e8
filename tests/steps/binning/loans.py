"""Data and checks that the binning tests share."""

import numpy as np
import polars as pl

import polars_fe as fe


def loans(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    x, job = rng.normal(size=rows).round(2), rng.integers(0, 6, rows)
    bad = rng.random(rows) < 1 / (1 + np.exp(1 - x - job / 4))
    x[rng.random(rows) < 0.05] = -9
    x[rng.random(rows) < 0.05] = np.nan
    jobs = [f"rare{row}" if row % 40 == 0 else None if row % 41 == 0 else "abcdef"[job[row]] for row in range(rows)]
    return pl.DataFrame({"x": x, "job": jobs, "y": bad.astype(int), "w": rng.integers(0, 4, rows)})


def fit(frame, verb, columns, **options):
    return getattr(fe.Pipeline(), verb)(columns, **options).fit(frame).steps[0]


def ordinary(step):
    return step.table().filter(pl.col("bin") >= 0)


def assert_table_counts_the_output(step, frame, column):
    key = "label" if step.step.output == "label" else "bin"
    seen = step.transform(frame).drop_nulls("y").group_by(column).agg(pl.len(), pl.sum("y"))
    table = step.table().filter(pl.col("count") > 0).group_by(key).agg(pl.sum("count", "events"))
    assert set(seen.rows()) == set(table.rows())
