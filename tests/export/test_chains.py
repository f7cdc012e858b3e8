"""Chains of verbs in every runtime: random ones, and those in which a last bit could move a row."""

import math
import random
from functools import cache

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.export.runtimes import assert_agrees, assert_pmml_agrees

NUMBERS = ["count", "amount", "narrow"]
CURVES = {
    "standard": lambda pipe, x: pipe.scale_standard(x),
    "minmax": lambda pipe, x: pipe.scale_minmax(x, between=(-1, 2)),
    "by group": lambda pipe, x: pipe.scale_robust(x, by="job"),
    "twice": lambda pipe, x: pipe.scale_standard(x).scale_standard(x),
    "log": lambda pipe, x: pipe.scale_log(x, shift=0, base=10),
    "log1p": lambda pipe, x: pipe.scale_log(x),
    "boxcox": lambda pipe, x: pipe.scale_boxcox(x),
    "yeojohnson": lambda pipe, x: pipe.scale_standard(x).scale_yeojohnson(x),
    "logistic": lambda pipe, x: pipe.scale_standard(x).scale_logistic(x),
    "quantile": lambda pipe, x: pipe.scale_quantile(x),
    "normal": lambda pipe, x: pipe.scale_quantile(x, distribution="normal"),
    "filled": lambda pipe, x: pipe.scale_log(x).impute_median(x).outlier_clip(x).scale_minmax(x),
    "log by group": lambda pipe, x: pipe.scale_log(x).scale_standard(x, by="job"),
    "boxcox, quantile": lambda pipe, x: pipe.scale_boxcox(x).scale_quantile(x).scale_robust(x, by="job"),
    "formula": lambda pipe, x: pipe.derive({x: f'1 - ln("{x}") / ln(10)'}),
}
TESTS = {
    "quantiles": lambda pipe, x: pipe.bin_quantile(x),
    "right-closed": lambda pipe, x: pipe.bin_quantile(x, closed="right"),
    "round cuts": lambda pipe, x: pipe.bin_custom(x, cuts=[-2, -1, 0, 0.5, 1, 2, 3]),
    "levels": lambda pipe, x: pipe.encode_ordinal(x),
    "fences": lambda pipe, x: pipe.outlier_flag(x, method="quantile", quantiles=(0.2, 0.8), by="job", suffix=None),
    "comparison": lambda pipe, x: pipe.derive({x: f'"{x}" >= 1 or "{x}" = 0.5 or "{x}" <= -2'}),
}
OTHERS = [
    lambda pipe, x: pipe.impute_group_mean(x, by=["job", "flag"]),
    lambda pipe, x: pipe.impute_mode([x, "job"]),
    lambda pipe, x: pipe.impute_constant(x, value=2),
    lambda pipe, x: pipe.outlier_clip(x, by="flag"),
    lambda pipe, x: pipe.outlier_replace(x, value="median"),
    lambda pipe, x: pipe.set_missing(x, values=[3], between=(-5, 900)),
    lambda pipe, x: pipe.map_values("job", mapping={"b": "a", None: "none"}),
    lambda pipe, x: pipe.encode_rare("job", rare=0.1),
    lambda pipe, x: pipe.encode_frequency(x),
    lambda pipe, x: pipe.group_deviation(x, by="job"),
    lambda pipe, x: pipe.derive({x: f'coalesce("{x}" / (amount - 10), "{x}" * "{x}", 0)'}),
    lambda pipe, x: pipe.derive({x: f'case when flag and "{x}" - amount > 0 then -"{x}" else greatest("{x}", 1) end'}),
]


@cache
def table(seed, rows=400):
    rng = np.random.default_rng(seed)

    def gappy(values):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(rows) < 0.05), None)

    count = rng.poisson(3, rows) + 1
    return pl.DataFrame(
        {
            "count": gappy(np.where(rng.random(rows) < 0.1, rng.choice([10, 100, 1000], rows), count)),
            "amount": gappy(rng.choice(np.exp(rng.normal(2, 1, 30)), rows)),
            "narrow": gappy((rng.integers(1, 40, rows) / 10).astype(np.float32)),
            "job": gappy(rng.choice(["a", "b", "it's", "d"], rows, p=[0.5, 0.3, 0.15, 0.05])),
            "flag": gappy(rng.random(rows) < 0.4),
            "bad": rng.random(rows) < count / 10,
        }
    )


def awkward(frame):
    odd = [math.nan, math.inf, -math.inf, 0.0, -1.0, -0.5, 1e-12, 1e9]
    rows = frame.head(8).with_columns(
        amount=pl.Series(odd),
        narrow=pl.Series(odd[::-1], dtype=pl.Float32),
        count=pl.Series([0, -1, None, 10**6, 1, 2, -7, None]),
        job=pl.Series(["new", None, "a", "b", "new", None, "d", "it's"]),
    )
    return pl.concat([frame.head(120), rows])


@cache
def drawn(seed):
    """A random chain that fits."""
    draw = random.Random(seed)
    while True:
        pipe = fe.Pipeline(target="bad")
        for _ in range(draw.randint(2, 4)):
            pipe = draw.choice([*CURVES.values(), *OTHERS, *OTHERS])(pipe, draw.choice(NUMBERS))
        pipe = draw.choice(list(TESTS.values()))(pipe, draw.choice(NUMBERS))
        pipe = pipe.bin_optimal([*NUMBERS, "job", "flag"], output="woe", suffix="_woe", monotonic=None)
        try:
            return pipe.scorecard(reasons=2, folds=None).fit(table(seed))
        except fe.FeatureError:  # Such as the logarithm of a number that is now negative.
            continue


@pytest.mark.parametrize("seed", range(30))
def test_random_chains(runtime, seed):
    assert_agrees(runtime, drawn(seed), awkward(table(seed)), lenient=True)


@pytest.mark.parametrize("seed", range(30))
def test_random_chains_in_pmml(seed):
    assert_pmml_agrees(drawn(seed), awkward(table(seed)))


def after(curve):
    """Each test of each number after this curve."""
    pipe = fe.Pipeline(target="bad")
    for x in NUMBERS:
        copies = [f"{x} {test}" for test in TESTS]
        pipe = CURVES[curve](pipe, x).derive(dict.fromkeys(copies, f'"{x}"'))
        for test, copy in zip(TESTS.values(), copies, strict=True):
            pipe = test(pipe, copy)
    return pipe.drop(NUMBERS)


@cache
def fitted_after(curve):
    return after(curve).fit(table(1))


@pytest.mark.parametrize("curve", CURVES)
def test_a_last_bit_moves_no_training_row(runtime, curve):
    assert_agrees(runtime, fitted_after(curve), table(1), exact=True)


@pytest.mark.parametrize("curve", CURVES)
def test_a_last_bit_moves_no_training_row_in_pmml(curve):
    pipe = after(curve).encode_woe(pl.selectors.contains(" "), min_count=0, rare=0, noise_test=False)
    assert_pmml_agrees(pipe.scorecard(folds=None, l2=50).fit(table(1)), table(1))


def test_a_thousand_in_base_ten_stays_below_three(runtime):
    """polars' logarithm of it is 2.9999999999999996, so neither bit nor tolerance may decide."""
    frame = pl.DataFrame({"x": [999.0, 1000.0, 1001.0]})
    pipe = fe.Pipeline().scale_log("x", shift=0, base=10).bin_custom("x", cuts=[3]).fit(frame)
    assert pipe.transform(frame)["x"].to_list() == [0, 0, 1]
    assert_agrees(runtime, pipe, frame)


def test_components_are_encoded_alike(runtime):
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 2, (200, 9)) * 1.0)
    pipe = fe.Pipeline().reduce_pca(frame.columns).encode_ordinal(["pca_1", "pca_2"]).bin_quantile("pca_3")
    assert_agrees(runtime, pipe.fit(frame), frame)


@pytest.mark.parametrize("curve", ["log", "boxcox", "yeojohnson"])
def test_quantiles_after_a_curve_keep_their_ties(runtime, curve):
    assert_agrees(runtime, CURVES[curve](fe.Pipeline(), "count").scale_quantile("count").fit(table(1)), table(1))


def test_a_cut_beside_a_tie_of_components_stays_on_its_side(runtime):
    frame = pl.DataFrame({"x": np.random.default_rng(0).integers(1, 30, 1000) * 1.0, "w": np.arange(1000) % 3 * 1.0})
    pipe = fe.Pipeline().reduce_pca(["x", "w"]).scale_quantile(["pca_1", "pca_2"]).bin_quantile(["pca_1", "pca_2"])
    assert_agrees(runtime, pipe.fit(frame), frame)


@pytest.mark.parametrize(
    "formula",
    ["floor(ln(x) / ln(10))", "ceil(-ln(x) / ln(2))", "floor(exp(ln(x)) / 10)", "try_cast(ln(x) / ln(10) as int)"],
)
def test_a_last_bit_changes_no_whole_number(runtime, formula):
    frame = pl.DataFrame({"x": [*map(float, range(-1, 200)), 1e3, 0.01, 0.1, None]})
    assert_agrees(runtime, fe.Pipeline().derive({"z": formula}).fit(frame), frame, exact=True)


def test_a_constant_in_a_formula_has_no_tolerance(runtime):
    frame = pl.DataFrame({"x": [0.0, 0.0], "w": [1 - 1e-13, 1.0]})
    pipe = fe.Pipeline().derive({"z": "exp(x) * w >= 1"}).fit(frame)
    assert pipe.transform(frame)["z"].to_list() == [False, True]
    assert_agrees(runtime, pipe, frame)
