import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe


@pytest.fixture(scope="session")
def loans():
    rng = np.random.default_rng(0)
    debt, job = rng.normal(size=6000), rng.choice(["clerk", "nurse", "pilot"], 6000)
    return pl.DataFrame(
        {
            "debt": np.where(rng.random(6000) < 0.1, np.nan, debt),
            "age": rng.integers(18, 80, 6000),
            "job": job,
            "month": rng.choice(["jan", "feb"], 6000),
            "bad": (debt + (job == "clerk") + rng.normal(size=6000) > 1.5).astype(int),
        }
    )


@pytest.fixture(scope="session")
def card(loans):
    binned = fe.Pipeline().bin_optimal(cs.exclude("month"), target="bad", max_bins=4, output="woe")
    return binned.scorecard(target="bad").fit(loans[:3000])
