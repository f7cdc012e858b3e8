"""Noise earns nothing, and a rare signal is kept."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import chi2_contingency

from tests.protocol.test_next_month import counted

BINNERS = ["bin_optimal", "bin_entropy", "bin_chimerge", "bin_ks", "bin_tree", "bin_mdlp"]


@pytest.mark.parametrize("verb", [*BINNERS[:-1], "encode_woe"])
def test_many_levels_make_one_bin_just_where_chi2_finds_noise(verb):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({f"c{i}": rng.integers(0, 30, 3000).astype(str) for i in range(40)})
    frame = frame.with_columns(bad=rng.random(3000) < 0.2 + 0.003 * frame["c0"].cast(int).to_numpy())
    result = getattr(frame.fe, verb)(cs.string(), target="bad")
    for name in frame.columns[:-1]:
        table = frame.group_by(name).agg(pl.sum("bad"), good=(~pl.col("bad")).sum()).drop(name).to_numpy()
        assert (result[name].n_unique() > 1) == (chi2_contingency(table).pvalue < 0.05)
    assert getattr(frame.fe, verb)("c1", target="bad", noise_test=False)["c1"].n_unique() > 1


def test_many_levels_against_a_quantity():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 30, (2, 3000))
    frame = pl.DataFrame({"noise": codes[0].astype(str), "real": codes[1].astype(str), "y": rng.normal(codes[1] / 30)})
    result = frame.fe.bin_optimal(["noise", "real"], target="y")
    assert result["noise"].n_unique() == 1 < result["real"].n_unique()


@pytest.mark.parametrize("method", ["optimal", "quantile"])
@pytest.mark.parametrize("rows", [1, 5, 19, 20])
def test_a_tiny_bin_is_shrunk_in_proportion_to_its_rows(method, rows):
    frame = counted((30, 2500, 175), (60, 2500, 75), (None, rows, rows), (-9, rows, rows))
    shrunk, plain = (frame.fe.bin_table("x", target="bad", method=method, special=[-9], min_count=n) for n in (20, 0))
    assert shrunk["woe"].to_list() == approx((plain["woe"] * pl.Series([1.0, 1.0, rows / 20, rows / 20])).to_list())
    events, others = shrunk["events"], shrunk["count"] - shrunk["events"]
    assert shrunk["iv"][:2].to_list() == approx(((events / events.sum() - others / others.sum()) * shrunk["woe"])[:2])


def test_a_tiny_pool_is_shrunk_but_not_a_bin_that_is_common_in_a_small_table():
    frame = counted(("a", 2500, 175), ("b", 2500, 75), ("c", 4, 4))
    pool, own = (frame.fe.encode_woe("x", target="bad", min_count=n, rare=n / 2000)["x"][-1] for n in (20, 0))
    assert pool == approx(own * 4 / 20)
    small = counted((1, 50, 5), (None, 4, 3))
    assert small.fe.bin_table("x", target="bad")["woe"][-1] == approx(np.log(3 / 8 / (1 / 46)))


@pytest.mark.parametrize("verb", BINNERS)
def test_a_rare_but_decisive_value_gets_a_bin(verb):
    def bins(frame, **options):
        return getattr(frame.fe, verb)("x", target="bad", **options)["x"].n_unique()

    flag = counted((1, 33, 30), (0, 1633, 170))
    assert (bins(flag), bins(flag, min_bin_size=0.05), bins(flag, min_count=34)) == (2, 1, 1)
    assert bins(counted((1, 33, 8), (0, 1633, 170))) == 1
    assert bins(counted((-1, 9600, 960), (1, 200, 10), (2, 200, 120)), special=[-1]) == 3


def test_noise_gets_no_small_bins():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((4000, 200)) < 0.96, 0, rng.integers(1, 30, (4000, 200)))
    frame = pl.DataFrame(values).with_columns(bad=rng.random(4000) < 0.05)
    assert frame.fe.bin_optimal(cs.integer(), target="bad").drop("bad").max_horizontal().max() == 0


@pytest.mark.parametrize("verb", BINNERS[:-1])
def test_an_enum_is_binned_as_its_ranks_when_a_trend_is_named(verb):
    events = [10, 60, 25, 30, 90, 70, 150]
    ranks = counted(*((rank, 500, each) for rank, each in enumerate(events)))
    grades = ranks.with_columns(
        pl.col("x").replace_strict(dict(enumerate("GFEDCBA")), return_dtype=pl.Enum(list("GFEDCBA")))
    )
    for trend in ("ascending", "descending"):
        results = [getattr(each.fe, verb)("x", target="bad", monotonic=trend)["x"] for each in (ranks, grades)]
        assert results[0].equals(results[1])


@given(
    st.floats(1e-3, 1e9), st.lists(st.integers(0, 10**6), min_size=2, max_size=30), st.sampled_from(["left", "right"])
)
def test_a_label_contains_its_values(origin, steps, closed):
    frame = pl.DataFrame({"x": [origin * (1 + step * 1e-11) for step in steps]})
    for x, label in frame.fe.bin_quantile("x", closed=closed, output="label", suffix="_bin").rows():
        low, high = map(float, label[1:-1].split(", "))
        assert low <= x < high if closed == "left" else low < x <= high
