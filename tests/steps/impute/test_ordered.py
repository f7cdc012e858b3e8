import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BarycentricInterpolator

import polars_fe as fe


def panel(times):
    rng, rows = np.random.default_rng(0), len(times)
    values = np.where(rng.random(rows) < 0.4, np.nan, rng.normal(size=rows))
    return pl.DataFrame({"id": rng.integers(0, 30, rows), "t": times, "x": values})


TIED = panel(np.random.default_rng(1).integers(0, 8, 400))
DISTINCT = panel(np.random.default_rng(1).permutation(400))


@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize(("verb", "theirs"), [("impute_forward", "ffill"), ("impute_backward", "bfill")])
def test_carrying_against_pandas(verb, theirs, limit):
    groups = TIED.to_pandas().sort_values("t", kind="stable").groupby("id")["x"]
    result = getattr(TIED.fe, verb)("x", by="id", time="t", limit=limit)
    assert_allclose(result["x"], getattr(groups, theirs)(limit=limit).sort_index())


@pytest.mark.parametrize("time", [None, "t"])
def test_a_line_against_pandas(time):
    result = DISTINCT.with_columns(line=pl.col("x").fe.impute_interpolate(by="id", time=time))
    for part in (result.sort("t") if time else result).partition_by("id"):
        series = part.to_pandas().set_index("t")["x"]
        assert_allclose(part["line"], series.interpolate("index" if time else "linear", limit_area="inside"))


@pytest.mark.parametrize("degree", [2, 3, 6])
def test_a_polynomial_against_scipy(degree):
    result = DISTINCT.fe.impute_interpolate("x", by="id", time="t", degree=degree, suffix="_new")
    filled = result.filter(pl.col("x").is_nan(), pl.col("x_new").is_not_null())
    assert filled.height > 80
    for entity, now, _, value in filled.rows():
        known = dict(DISTINCT.filter(pl.col("x").is_not_nan(), id=entity)["t", "x"].rows())
        beside = [max(t for t in known if t < now), min(t for t in known if t > now)]
        others = sorted(known.keys() - beside, key=lambda t: (abs(t - now), t))
        points = [*beside, *others][: degree + 1]
        assert value == pytest.approx(float(BarycentricInterpolator(points, [known[t] for t in points])(now)))


def test_equal_times_are_one_point():
    frame = pl.DataFrame({"t": [0, 1, 1, 2, 3, 3, 3], "x": [0, 50, 1, None, 9, None, 70]})
    assert frame.fe.impute_interpolate("x", time="t", degree=2)["x"].to_list() == pytest.approx([0, 50, 1, 4, 9, 9, 70])


def test_nanoseconds_are_told_apart_and_infinity_is_no_point():
    times = (pl.Series([0, 1, 2, 4]) + 1_700_000_000 * 10**9).cast(pl.Datetime("ns"))
    frame = pl.DataFrame({"t": times, "x": [0, None, math.inf, 8]}, strict=False)
    assert frame.fe.impute_interpolate("x", time="t")["x"].to_list() == [0, 2, math.inf, 8]


def test_rows_without_a_key_or_time_have_no_history():
    frame = pl.DataFrame(
        {"id": ["a", "a", None, None, "a", "a"], "t": [None, 1, 1, 2, None, 2], "x": [7, 1, 5, None, None, None]}
    )
    assert frame.fe.impute_forward("x", by="id", time="t")["x"].to_list() == [7, 1, 5, None, None, 1]


def test_text_is_no_time():
    with pytest.raises(fe.FeatureError, match=r"impute_forward.*'t'.*String"):
        pl.LazyFrame({"t": ["10/1", "9/1"], "x": [1, None]}).fe.impute_forward("x", time="t")
