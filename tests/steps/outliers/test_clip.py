import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_fe as fe

X = np.random.default_rng(0).standard_t(2, 500)
Q1, Q3 = np.percentile(X, [25, 75])
SIDES = np.array([-1, 1])


@pytest.mark.parametrize(
    ("options", "fences"),
    [
        ({}, (Q1 - 1.5 * stats.iqr(X), Q3 + 1.5 * stats.iqr(X))),
        ({"method": "sigma"}, X.mean() + SIDES * 3 * X.std()),
        ({"method": "mad"}, np.median(X) + SIDES * 3.5 * 1.4826 * stats.median_abs_deviation(X)),
        ({"method": "quantile"}, np.percentile(X, [1, 99])),
        ({"method": "range", "between": (None, 2)}, (None, 2)),
    ],
)
def test_fences_equal_numpy(options, fences):
    np.testing.assert_allclose(pl.DataFrame({"x": X}).fe.outlier_clip("x", **options)["x"], X.clip(*fences))


@pytest.mark.parametrize("method", ["iqr", "mad", "quantile"])
def test_with_no_spread_only_infinities_move(method):
    pipe = fe.Pipeline().outlier_clip("x", method=method).fit(pl.DataFrame({"x": [0] * 500 + [3]}))
    assert pipe.transform(pl.DataFrame({"x": [-5.0, 9, math.inf, -math.inf]}))["x"].to_list() == [-5, 9, 3, 0]


@pytest.mark.parametrize(
    "options",
    [{"between": (0, 1)}, {"method": "range"}, {"method": "range", "between": (1, 0)}, {"quantiles": (0.1, 0.9)}],
)
def test_options_of_another_method_are_not_ignored(options):
    with pytest.raises(fe.FeatureError, match="outlier_clip"):
        fe.Pipeline().outlier_clip("x", **options)
