from decimal import Decimal, localcontext

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.preprocessing import PowerTransformer

import polars_fe as fe
from polars_fe.kernels.power import power_moments

SKEWED = np.random.default_rng(0).gamma(2, 3, 5000)
YEARS = np.array([1990.0, 2000, 2005, 2008, 2009])
METHODS = {"scale_boxcox": "box-cox", "scale_yeojohnson": "yeo-johnson"}


def fit(verb, values, **options):
    frame = pl.DataFrame({"x": values})
    pipe = getattr(fe.Pipeline(), verb)("x", **options).fit(frame)
    return pipe, pipe.steps[0].table()["lambda"][0], pipe.transform(frame)


@pytest.mark.parametrize("power", [-30, -1, 0, 1e-12, 0.5, 20])
def test_the_kernel_gives_the_plain_moments(power):
    logs = np.sort(np.random.default_rng(1).normal(size=50_000))
    anchor = logs[-1 if power > 0 else 0]
    plain = special.exprel(power * (logs - anchor)) * (logs - anchor)
    assert power_moments(logs, float(power), anchor) == pytest.approx((plain.mean(), plain.var()), rel=1e-11)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("verb", "values"),
    [
        ("scale_boxcox", SKEWED),
        ("scale_boxcox", 1 / SKEWED),
        ("scale_boxcox", np.ceil(SKEWED)),
        ("scale_yeojohnson", np.floor(SKEWED)),
        ("scale_yeojohnson", -SKEWED),
        ("scale_yeojohnson", SKEWED - 4),
        ("scale_yeojohnson", -np.floor(SKEWED)),
    ],
)
def test_against_scikit_learn(verb, values, standardize):
    pipe, lambda_, _ = fit(verb, values, standardize=standardize)
    theirs = PowerTransformer(METHODS[verb], standardize=standardize).fit(values[:, None])
    assert lambda_ == pytest.approx(theirs.lambdas_[0], abs=1e-6)
    new = np.concatenate([values, [0.5, 70], [-3, 0] if verb == "scale_yeojohnson" else []])
    result = pipe.transform(pl.DataFrame({"x": new}))
    assert_allclose(result["x"], theirs.transform(new[:, None])[:, 0], rtol=1e-5, atol=1e-5)
    assert_allclose(pipe.inverse_transform(result)["x"], new, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("values", [YEARS, 4000 - YEARS, YEARS + 20_200_000, YEARS * 1e-200, YEARS * 1e200])
def test_lambda_is_the_maximum_in_long_arithmetic(values):
    def likelihood(lambda_):
        with localcontext(prec=60, Emax=10**12, Emin=-(10**12)):
            power, logs = Decimal(lambda_), [Decimal(value).ln() for value in values]
            curved = [(power * log).exp() / power for log in logs]
            variance = sum((each - sum(curved) / 5) ** 2 for each in curved) / 5
            return (power - 1) * sum(logs) - 5 * variance.ln() / 2

    _, lambda_, _ = fit("scale_boxcox", values)
    assert likelihood(lambda_) > max(likelihood(lambda_ * 0.999), likelihood(lambda_ * 1.001))


@pytest.mark.parametrize("verb", METHODS)
@pytest.mark.parametrize("values", [YEARS, 4000 - YEARS, YEARS + 1.6e9, np.append(np.repeat(YEARS, 2000), 1)])
def test_years_stay_finite_and_apart(verb, values):
    pipe, _, result = fit(verb, values)
    assert result["x"].n_unique() == len(set(values))
    assert (result["x"].mean(), result["x"].std(ddof=0)) == pytest.approx((0, 1), abs=1e-5)
    assert_allclose(pipe.inverse_transform(result)["x"][:-1], values[:-1], rtol=1e-9)


def test_years_with_a_negative_code():
    _, _, result = fit("scale_yeojohnson", np.append(np.repeat(YEARS, 2000), -1))
    assert (result["x"].n_unique(), result["x"].std(ddof=0)) == pytest.approx((6, 1))


@pytest.mark.parametrize("values", [YEARS, 4000 - YEARS])
def test_a_raw_transform_that_would_lose_the_values_is_refused(values):
    with pytest.raises(fe.FeatureError, match="standardize=True"):
        fit("scale_boxcox", values, standardize=False)


@pytest.mark.parametrize("verb", METHODS)
def test_a_constant_is_only_centred(verb):
    pipe, lambda_, result = fit(verb, [0.3] * 7)
    assert (lambda_, result["x"].to_list()) == (1, [0] * 7)
    assert pipe.inverse_transform(result)["x"].to_list() == [0.3] * 7


def test_shift():
    pipe, _, result = fit("scale_boxcox", SKEWED - 5, shift=5)
    assert_allclose(result["x"], fit("scale_boxcox", SKEWED)[2]["x"], atol=1e-6)
    assert_allclose(pipe.inverse_transform(result)["x"], SKEWED - 5, atol=1e-9)


@pytest.mark.parametrize("power", [-2, 0, 0.5, 1, 2, 3])
@pytest.mark.parametrize("verb", METHODS)
def test_a_given_power_agrees_with_scipy(verb, power):
    from scipy import stats

    values, oracle = (SKEWED, stats.boxcox) if verb == "scale_boxcox" else (SKEWED - 5, stats.yeojohnson)
    raw = oracle(values, lmbda=power)
    for standardize, expected in [(False, raw), (True, stats.zscore(raw))]:
        pipe, lambda_, result = fit(verb, values, power=power, standardize=standardize)
        assert lambda_ == power
        assert_allclose(result["x"], expected, rtol=1e-9, atol=1e-11)
        assert_allclose(pipe.inverse_transform(result)["x"], values, rtol=1e-7)


@pytest.mark.parametrize("verb", METHODS)
def test_an_extreme_power_is_standardized_or_refused(verb):
    for power in (-1000, 1000):
        assert fit(verb, YEARS, power=power)[2]["x"].std(ddof=0) == pytest.approx(1)
        with pytest.raises(fe.FeatureError, match="overflow or merge"):
            fit(verb, YEARS, power=power, standardize=False)


def test_a_given_power_holds_for_a_constant():
    assert fit("scale_boxcox", [9.0, 9.0], power=0.5, standardize=False)[2]["x"].to_list() == pytest.approx([4, 4])
