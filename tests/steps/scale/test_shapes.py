import math

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.preprocessing import QuantileTransformer, normalize

import polars_fe as fe

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_decimal_at_every_power_of_ten(dtype):
    frame = pl.DataFrame({str(k): [float(f"1e{k}"), 0] for k in range(-30, 31)}).cast(dtype)
    assert frame.fe.scale_decimal(cs.all()).row(0) == pytest.approx([0.1] * 61)
    assert frame.select((cs.all() * -0.999).fe.scale_decimal()).row(0) == pytest.approx([-0.999] * 61)


def test_decimal_leaves_zeros_alone():
    assert fe.Pipeline().scale_decimal("x").fit(pl.DataFrame({"x": [0, 0]})).steps[0].table()["scale"][0] == 1


def test_logistic_and_its_inverse():
    frame = pl.DataFrame({"x": [-700.0, -3, 0, 5]})
    pipe = fe.Pipeline().scale_logistic("x").fit(frame)
    assert_allclose(pipe.transform(frame)["x"], special.expit(frame["x"].to_numpy()))
    assert pipe.inverse_transform(pl.DataFrame({"x": [-1, 0, 1, 2]}))["x"].to_list() == [
        None,
        -math.inf,
        math.inf,
        None,
    ]


def test_log_keeps_tiny_values():
    frame = pl.DataFrame({"x": [1e-20, -0.5, 3, 1e300]})
    pipe = fe.Pipeline().scale_log("x", base=10).fit(frame)
    assert_allclose(pipe.transform(frame)["x"], np.log1p(frame["x"].to_numpy()) / np.log(10))
    assert_allclose(pipe.inverse_transform(pipe.transform(frame))["x"], frame["x"])


@pytest.mark.parametrize("verb", ["scale_log", "scale_boxcox"])
def test_outside_the_domain_is_an_error_at_fit_and_null_later(verb):
    frame = pl.DataFrame({"x": [0, -2, 5]})
    plan = getattr(frame.lazy().fe, verb)("x", shift=0)
    for run in (plan.collect, lambda: frame.select(getattr(pl.col("x").fe, verb)(shift=0))):
        with pytest.raises(fe.FeatureError, match=f"{verb}.*'x'.*-2.*shift"):
            run()
    pipe = getattr(fe.Pipeline(), verb)("x", shift=0).fit(pl.DataFrame({"x": [1, 2, 9]}))
    assert pipe.transform(frame)["x"].is_null().to_list() == [True, True, False]


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize("values", [RNG.gamma(2, size=5000), RNG.normal(size=50), RNG.poisson(3, 5000) * 1.0])
def test_quantile_against_scikit_learn(values, distribution):
    theirs = QuantileTransformer(n_quantiles=min(1000, len(values)), output_distribution=distribution, subsample=None)
    theirs.fit(values[:, None])
    # Ours are linear quantiles, as scikit-learn's were before 1.10.
    theirs.quantiles_ = np.percentile(values[:, None], theirs.references_ * 100, axis=0)
    frame, new = pl.DataFrame({"x": values}), np.append(values, [-50, 0.7, 50])
    pipe = fe.Pipeline().scale_quantile("x", distribution=distribution).fit(frame)
    assert_allclose(pipe.transform(pl.DataFrame({"x": new}))["x"], theirs.transform(new[:, None])[:, 0], atol=1e-7)
    assert_allclose(pipe.inverse_transform(pipe.transform(frame))["x"], values, atol=1e-9)


@pytest.mark.parametrize("size", [1, 1e200, 1e-200])
@pytest.mark.parametrize("norm", ["l1", "l2", "max", 3])
def test_rows(norm, size):
    matrix = np.random.default_rng(1).normal(size=(20, 4))
    expected = matrix / np.linalg.norm(matrix, 3, axis=1)[:, None] if norm == 3 else normalize(matrix, norm)
    assert_allclose(pl.DataFrame(matrix * size).fe.scale_rows(cs.all(), norm=norm).to_numpy(), expected)


def test_rows_with_gaps_and_infinities():
    frame = pl.DataFrame({"a": [math.nan, math.inf, None, math.inf], "b": [-2, 2, None, 0]})
    assert frame.fe.scale_rows(cs.all()).rows() == [(None, -1), (math.inf, 1), (None, None), (math.inf, 0)]


def test_a_row_gets_the_same_share_in_a_short_and_in_a_long_batch():
    values = np.random.default_rng(0).normal(size=30_000).round(2)
    pipe = fe.Pipeline().scale_quantile("x").fit(pl.DataFrame({"x": values[:2_000]}))
    frame = pl.DataFrame({"x": [None, np.inf, -np.inf, *values]})
    assert pipe.transform(frame).head(300).equals(pipe.transform(frame.head(300)))


@pytest.mark.parametrize(("norm", "share"), [("l1", 0.5), ("l2", 0.5**0.5), ("max", 1), (3, 0.5 ** (1 / 3))])
def test_a_row_whose_norm_overflows_is_scaled_all_the_same(norm, share):
    frame = pl.DataFrame({"a": [1.7e308, 1], "b": [-1.7e308, -1], "c": [math.inf, 0]})
    assert_allclose(frame.fe.scale_rows(cs.all(), norm=norm), [[share, -share, math.inf], [share, -share, 0]])
