from datetime import date, timedelta

import numpy as np
import polars as pl

import polars_fe as fe

FEATURES = ["debt", "age", "job"]


def make_loans(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    debt, age = rng.normal(size=(2, rows))
    job = rng.choice(["fixed", "free", "none"], rows)
    return pl.DataFrame(
        {
            "debt": pl.Series(debt + 0.3 * age).scatter(np.arange(0, rows, 15), None),
            "age": age,
            "job": job,
            "day": [date(2024, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 91, rows)],
            "w": rng.integers(0, 4, rows),
            "bad": (debt - age + (job == "none") + rng.logistic(size=rows) > 1.5).astype(np.int8),
        }
    )


def binned(columns=FEATURES, **options):
    return fe.Pipeline().bin_ks(columns, **{"target": "bad", "max_bins": 5, "output": "woe", **options})
