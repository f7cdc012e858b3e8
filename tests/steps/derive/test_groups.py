import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_fe as fe

IN_PANDAS = {
    **{name: name for name in ("mean", "median", "min", "max", "sum", "std", "var", "skew", "count")},
    "mode": lambda x: x.mode().min(),
    "cv": lambda x: x.std() / x.mean(),
    "kurtosis": lambda x: x.kurt(),
    "q25": lambda x: x.quantile(0.25),
    "q75": lambda x: x.quantile(0.75),
    "range": lambda x: x.max() - x.min(),
    "iqr": lambda x: x.quantile(0.75) - x.quantile(0.25),
    "mean_deviation": lambda x: (x - x.mean()).abs().mean(),
    "n_unique": "nunique",
    "frequency": lambda x: x.map(x.value_counts(dropna=False)),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = pl.Series(rng.integers(100, 108, 300), dtype=pl.Int8).scatter(rng.integers(0, 300, 30), None)
    return pl.DataFrame({"x": x, "g": rng.geometric(0.15, 300), "h": rng.choice(["a", "b"], 300)})


@pytest.mark.parametrize("stat", IN_PANDAS)
def test_statistics_agree_with_pandas(frame, stat):
    result = frame.fe.group_stats("x", by=["g", "h"], stats=[stat], fallback=False)[f"x_{stat}_by_g_h"]
    expected = frame.to_pandas().groupby(["g", "h"])["x"].transform(IN_PANDAS[stat])
    assert_allclose(result, expected, atol=1e-9)


def test_unseen_groups_borrow_all_but_totals():
    train = pl.DataFrame({"g": ["a", "a", "a", None], "h": [1, 1, 2, 1], "x": [1, 1, 7, 11]})
    new = pl.DataFrame({"g": ["a", "a", "a", "z", None], "h": [1, 1, 3, 1, 1], "x": [1, 99, 1, 1, 11]})
    pipe = fe.Pipeline().group_stats("x", by=["g", "h"], stats=["mean", "sum", "count", "n_unique", "frequency"])
    assert pipe.fit(train).transform(new).drop("g", "h", "x").rows() == [
        (1, 2, 2, 1, 2),
        (1, 2, 2, 1, 0),
        (3, 0, 0, 0, 0),
        (5, 0, 0, 0, 0),
        (11, 11, 1, 1, 1),
    ]
    deviation = fe.Pipeline().group_deviation("x", by=["g", "h"]).fit(train)
    assert deviation.transform(new)["x"].to_list() == [0, 98, -2, -4, 0]


def test_infinities_are_counted_but_not_averaged():
    frame = pl.DataFrame({"g": 1, "x": [1.0, 3, math.inf, math.nan]})
    assert frame.fe.group_stats("x", by="g", stats=["mean", "count", "n_unique"]).row(0)[2:] == (2, 3, 3)


def test_the_size_of_a_group_and_its_first_date():
    frame = pl.DataFrame({"g": ["a", "a", "b"], "t": [date(2020, 1, day) for day in (3, 2, 9)]})
    result = (
        frame.lazy()
        .fe.group_stats("g", by="g", stats=["count", "frequency"])
        .fe.group_stats("t", by="g", stats=["min"])
    )
    assert result.collect().row(0)[2:] == (2, 2, date(2020, 1, 2))


def test_more_groups_than_are_learned_at_once():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=300_000), "g": rng.integers(0, 160_000, 300_000) * 3})
    frame = frame.with_columns(h=pl.Series(rng.integers(0, 2, 300_000)))
    for stat in ("median", "mean"):
        result = frame.fe.group_stats("x", by=["g", "h"], stats=[stat])[f"x_{stat}_by_g_h"]
        assert_allclose(result, frame.to_pandas().groupby(["g", "h"])["x"].transform(stat))
        pipe = fe.Pipeline().group_stats("x", by=["g", "h"], stats=[stat]).fit(frame)
        wider = pipe.transform(frame.with_columns(h=2))[f"x_{stat}_by_g_h"]
        assert_allclose(wider, frame.to_pandas().groupby("g")["x"].transform(stat), atol=1e-12)
