import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import polars_fe as fe

RNG = np.random.default_rng(0)
HEAVY = pl.DataFrame({"g": RNG.integers(0, 3, 600), "x": RNG.standard_t(2, 600).round(1)}).with_columns(
    pl.col("x") + 10 * pl.col("g")
)
CENTRES = {"mean": np.mean, "median": np.median, "mode": lambda x: stats.mode(x).mode}


def beyond(x, method):
    first, third = np.quantile(x, [0.25, 0.75])
    return {
        "iqr": (x < first - 1.5 * stats.iqr(x)) | (x > third + 1.5 * stats.iqr(x)),
        "sigma": np.abs(stats.zscore(x)) > 3,
        "mad": np.abs(x - np.median(x)) > 3.5 * 1.4826 * stats.median_abs_deviation(x),
        "quantile": (x < np.quantile(x, 0.01)) | (x > np.quantile(x, 0.99)),
        "range": (x < -1) | (x > 21),
    }[method]


@pytest.mark.parametrize("method", ["iqr", "sigma", "mad", "quantile", "range"])
def test_each_group_has_its_own_fences_and_inliers(method):
    options = {"method": method, "by": "g", **({"between": (-1, 21)} if method == "range" else {})}
    x, groups = HEAVY["x"].to_numpy(), [(HEAVY["g"] == group).to_numpy() for group in range(3)]
    outlier = np.empty(len(x), bool)
    for rows in groups:
        outlier[rows] = beyond(x[rows], method)
    assert outlier.any()
    assert HEAVY.fe.outlier_flag("x", **options)["x_outlier"].to_list() == outlier.tolist()
    assert HEAVY.fe.outlier_drop("x", **options).equals(HEAVY.filter(~outlier))
    for value, centre in CENTRES.items():
        expected = x.copy()
        for rows in groups:
            expected[rows & outlier] = centre(x[rows & ~outlier])
        assert_allclose(HEAVY.fe.outlier_replace("x", value=value, **options)["x"], expected)


def test_missing_values_are_not_outliers():
    frame = pl.DataFrame({"x": [1.0, 2, 3, 4, 100, None, math.nan], "empty": [None] * 7})
    assert frame.fe.outlier_drop(["x", "empty"]).equals(frame[[0, 1, 2, 3, 5, 6]])
    assert frame.fe.outlier_replace("x", value=0)["x"].fill_nan(-1).to_list() == [1, 2, 3, 4, 0, None, -1]


def test_without_spread_only_infinities_are_outliers():
    frame = pl.DataFrame({"x": [0.0] * 18 + [5, math.inf]})
    assert frame.fe.outlier_flag("x")["x_outlier"].arg_true().to_list() == [19]


def test_later_steps_do_not_learn_from_dropped_rows():
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 100, None]})
    pipe = fe.Pipeline().outlier_drop("x").impute_mean("x").fit(frame.lazy())
    assert pipe.transform(frame)["x"].to_list() == [1, 2, 3, 4, 100, 2.5]


@pytest.mark.parametrize(
    ("value", "dtype"), [(None, pl.Int8), ("mode", pl.Int8), (0, pl.Int8), (999, pl.Int64), (0.5, pl.Float64)]
)
def test_replacing_widens_only_when_it_must(value, dtype):
    result = pl.DataFrame({"x": [1, 2, 2, 4, 100]}, {"x": pl.Int8}).fe.outlier_replace("x", value=value)["x"]
    assert (result.dtype, result[-1]) == (dtype, 2 if value == "mode" else value)


def test_the_mode_of_large_integers_is_exact():
    large = 2**60 + 1
    frame = pl.DataFrame({"x": [large, large, -1]})
    assert frame.fe.outlier_replace("x", value="mode", method="range", between=(0, None))["x"].to_list() == [large] * 3


def test_a_float32_on_the_fence_is_an_inlier():
    frame = pl.DataFrame({"x": [0, 0.1, 5]}, {"x": pl.Float32})
    assert frame.fe.outlier_replace("x", value="mean", method="range", between=(0, 0.1))["x"][2] == pytest.approx(0.05)
