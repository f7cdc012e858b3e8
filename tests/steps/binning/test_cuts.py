"""Where each method cuts."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

from tests.steps.binning.loans import assert_table_counts_the_output, fit, loans, ordinary

METHODS = {
    "bin_width": {"bins": 30},
    "bin_quantile": {"bins": 5},
    "bin_chimerge": {"confidence": None, "max_bins": None, "min_bin_size": 0},
    "bin_ks": {"min_bin_size": 0},
    "bin_tree": {"min_bin_size": 0},
    "bin_mdlp": {"min_bin_size": 0},
    "bin_kmeans": {"bins": 4},
    "bin_mixture": {"bins": 3},
    "bin_optimal": {"min_bin_size": 0, "monotonic": None},
    "bin_entropy": {"min_bin_size": 0},
}
ONE = np.float32(1)
AWKWARD = {
    pl.Float64: st.floats() | st.sampled_from([0.1, -0.0, 5e-324, 1.0, math.nextafter(1, 2), math.nextafter(1, 0)]),
    pl.Float32: st.floats(width=32) | st.sampled_from([0.1, 1.0, *(float(np.nextafter(ONE, k * ONE)) for k in (0, 2))]),
    pl.Int64: st.integers(-3, 3) | st.integers(2**63 - 3000, 2**63 - 1) | st.integers(2**53 - 3, 2**53 + 3),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("verb", METHODS)
@settings(max_examples=50)
@given(data=st.data())
def test_awkward_numbers_are_counted_as_they_are_transformed(verb, data):
    dtype = data.draw(st.sampled_from(list(AWKWARD)))
    values = data.draw(st.lists(AWKWARD[dtype] | st.none(), min_size=2, max_size=25))
    y = [0, 1, *(data.draw(st.sampled_from([0, 1, None])) for _ in values[2:])]
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype), "y": y})
    options = {
        "target": "y",
        "closed": data.draw(st.sampled_from(["left", "right"])),
        "special": data.draw(st.sampled_from([None, [0.1, 1]])),
        "output": data.draw(st.sampled_from(["index", "label"])),
    }
    step = fit(frame, verb, "x", **options, **METHODS[verb])
    assert_table_counts_the_output(step, frame, "x")
    assert step.table()["label"].is_unique().all()
    assert_frame_equal(fit(frame, "bin_custom", "x", cuts=step.cuts, **options).table(), step.table())
    if verb != "bin_width" and step.cuts["x"]:
        assert ordinary(step)["count"].min() > 0


@pytest.mark.parametrize("bins", [2, 7, 1000])
def test_quantiles_and_widths_agree_with_pandas(bins):
    x = np.random.default_rng(bins).lognormal(size=3001)
    frame = pl.DataFrame({"x": x})
    for verb, reference in ("bin_quantile", pd.qcut), ("bin_width", pd.cut):
        step = fit(frame, verb, "x", bins=bins, closed="right")
        assert step.cuts["x"] == approx(reference(x, bins, retbins=True)[1][1:-1])
        assert (step.transform(frame)["x"].to_numpy() == np.searchsorted(step.cuts["x"], x)).all()


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("pile", [0, 3, 9])
def test_a_pile_gets_a_bin_of_its_own(closed, pile):
    frame = pl.DataFrame({"x": [*range(10), *[pile] * 30]})
    binned = frame.fe.bin_quantile("x", bins=4, closed=closed, suffix="_bin")
    assert set(binned.filter(pl.col("x_bin") == binned["x_bin"][-1])["x"]) == {pile}


def test_cuts_carry_no_rounding_noise():
    for dtype in pl.Float64, pl.Float32:
        frame = pl.DataFrame({"x": pl.Series([-0.1, 0.4, math.inf], dtype=dtype)})
        assert fit(frame, "bin_width", "x", bins=5).cuts["x"] == approx([0, 0.1, 0.2, 0.3], abs=1e-7)
    assert fit(pl.DataFrame({"x": [-0.1, 0.4]}), "bin_width", "x", bins=5).cuts["x"] == [0, 0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("verb", "columns"),
    [
        ("bin_width", "x"),
        ("bin_quantile", "x"),
        ("bin_chimerge", ["x", "job"]),
        ("bin_ks", ["x", "job"]),
        ("bin_tree", ["x", "job"]),
        ("bin_mdlp", ["x", "job"]),
        ("bin_kmeans", "x"),
        ("bin_mixture", "x"),
        ("bin_optimal", ["x", "job"]),
        ("bin_entropy", ["x", "job"]),
        ("encode_woe", "job"),
    ],
)
def test_weights_equal_repeated_rows(verb, columns):
    frame = loans()
    repeated = frame[np.repeat(np.arange(frame.height), frame["w"])]
    weighted = fit(frame, verb, columns, target="y", weight="w")
    assert_frame_equal(weighted.table(), fit(repeated, verb, columns, target="y").table(), check_dtypes=False)


def test_quantiles_take_weights_that_sum_to_one():
    frame = loans().with_columns(pl.int_range(pl.len()).alias("x"), w=1 / 2000)
    assert fit(frame, "bin_quantile", "x", weight="w").cuts["x"] == approx(
        np.quantile(frame["x"], np.arange(1, 10) / 10)
    )


@pytest.mark.parametrize("verb", ["bin_chimerge", "bin_ks", "bin_tree", "bin_mdlp", "bin_optimal", "bin_entropy"])
@pytest.mark.parametrize("column", ["x", "job"])
@pytest.mark.parametrize("monotonic", ["ascending", "descending", "auto"])
def test_count_size_and_trend_hold_together(verb, column, monotonic):
    for seed in range(4):
        frame = loans(seed=seed).with_columns(pl.col("x") * (-1) ** seed)
        options = {"max_bins": 4, "min_bin_size": 0.15, "monotonic": monotonic, "special": {"x": [-9, 9]}}
        table = ordinary(fit(frame, verb, ["x", "job"], target="y", **options)).filter(column=column)
        signs = {np.sign(high - low) for low, high in pairwise(table["event_rate"])}
        natural = 1 if column == "job" else (-1) ** seed
        wanted = {"ascending": 1, "descending": -1, "auto": natural}[monotonic]
        assert signs == {wanted} or (not signs and wanted != natural)
        assert table.height <= 4
        assert table["count"].min() >= 0.15 * frame.height


def test_size_is_a_share_of_all_rows():
    frame = pl.DataFrame({"x": [1, 2] * 10 + [None] * 40 + [-1] * 40, "y": [0, 1] * 50})
    cuts = [fit(frame, "bin_ks", "x", target="y", special=[-1], min_bin_size=size).cuts["x"] for size in (0.1, 0.11)]
    assert cuts == [[1.5], []]


def test_rows_without_a_target_teach_nothing():
    frame = loans()
    extra = pl.concat([frame, loans(seed=1).with_columns(y=pl.lit(None, pl.Int64))])
    for verb in "bin_quantile", "bin_chimerge":
        assert_frame_equal(fit(extra, verb, "x", target="y").table(), fit(frame, verb, "x", target="y").table())


def test_levels_with_like_classes_are_merged():
    frame = pl.DataFrame({"c": list("abcdef") * 30, "y": list("xyzxyz") * 30})
    assert sorted(fit(frame, "bin_chimerge", "c", target="y").cuts["c"]) == [["a", "d"], ["b", "e"], ["c", "f"]]


def test_a_given_range_is_cut_whatever_the_data():
    frame = pl.DataFrame({"x": [-5.0, 0.1, 0.3, 0.65, 7], "flat": 0.5, "free": [0, 1, 2, 3, 10]})
    step = fit(frame, "bin_width", frame.columns, bins=10, between={"x": (0, 1), "flat": (0, 1)})
    assert step.cuts["x"] == step.cuts["flat"] == [tenths / 10 for tenths in range(1, 10)]
    assert step.cuts["free"] == list(range(1, 10))
    assert step.transform(frame)["x"].to_list() == [0, 1, 3, 6, 9]
    narrow = frame.select(pl.col("x").cast(pl.Float32).fe.bin_width(bins=10, between=(0, 1)))
    assert narrow["x"].to_list() == [0, 1, 3, 6, 9]
    with pytest.raises(ValueError, match=r"`between` must be \(low, high\)"):
        fit(frame, "bin_width", "x", between={"x": (1, 0)})


def test_chimerge_merges_what_is_under_a_given_chi_square():
    from scipy.stats import chi2, chi2_contingency

    table = [[30, 10], [22, 18]]
    frame = pl.DataFrame([(x, y, n) for (x, y), n in np.ndenumerate(table)], schema=["x", "y", "n"], orient="row")
    statistic = chi2_contingency(table, correction=False).statistic
    for threshold, cuts in [(0, [0.5]), (statistic - 0.01, [0.5]), (statistic + 0.01, [])]:
        assert fit(frame, "bin_chimerge", "x", target="y", weight="n", threshold=threshold).cuts["x"] == cuts
    same = [{"threshold": chi2.ppf(0.999, 1)}, {"confidence": 0.999}]
    first, second = (fit(loans(), "bin_chimerge", "x", target="y", **each).cuts for each in same)
    assert first == second
    with pytest.raises(ValueError, match="give only one"):
        fit(frame, "bin_chimerge", "x", target="y", threshold=3, confidence=0.9)
