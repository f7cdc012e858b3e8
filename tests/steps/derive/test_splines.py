import math

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import SplineTransformer

import polars_fe as fe


@pytest.mark.parametrize(("knots", "degree"), [(5, 3), (2, 1), (3, 2), (9, 5)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_it_agrees_with_scikit_learn_inside_the_range_and_beyond(knots, degree, offset):
    rng = np.random.default_rng(0)
    train, new = rng.lognormal(size=(200, 1)) + offset, rng.normal(2, 8, size=(300, 1)) + offset
    expected = SplineTransformer(knots, degree, knots="quantile").fit(train).transform(new)
    pipe = fe.Pipeline().derive_splines("x", knots=knots, degree=degree).fit(pl.DataFrame(train, ["x"]))
    np.testing.assert_allclose(pipe.transform(pl.DataFrame(new, ["x"])).drop("x").to_numpy(), expected, atol=1e-9)


def test_tied_knots_count_once_and_only_a_missing_value_gives_nulls():
    pipe = fe.Pipeline().derive_splines(["x", "same"]).fit(pl.DataFrame({"x": [0] * 6 + [1, 2, 3, 4], "same": 1}))
    assert pipe.steps[0].table().rows() == [("x", 0), ("x", 1.75), ("x", 4), ("same", 1)]
    result = pipe.transform(pl.DataFrame({"x": [4, math.inf, None, math.nan], "same": 1}, strict=False))
    curves = result.drop("x", "same")
    assert curves.row(0) == curves.row(1) and sum(curves.row(0)) == pytest.approx(1)
    assert curves.row(2) == curves.row(3) == (None,) * 5
