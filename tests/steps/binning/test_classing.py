"""Limits on events, p-values and digits; dates, codes and pairs."""

from datetime import date, timedelta
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import chi2_contingency

import polars_fe as fe

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 6000))
ROWS = pl.DataFrame({"a": A, "b": B, "x": np.exp(A) * 137, "n": (A + 1).clip(0).astype(int)})
ROWS = ROWS.with_columns(bad=pl.Series(RNG.random(6000) < 1 / (1 + np.exp(2 - A))))
CROSSED = ROWS.with_columns(bad=pl.Series(RNG.random(6000) < np.where((A > 0) == (B > 0), 0.3, 0.1)))


def apart(pair, p_value):
    return np.all(np.sum(pair, axis=0)) and chi2_contingency(pair, correction=False)[1] <= p_value


@pytest.mark.parametrize("method", ["optimal", "chimerge", "ks", "tree", "mdlp", "entropy"])
def test_the_limits_hold_together(method):
    limits = {"min_events": 60, "max_pvalue": 0.001, "round_cuts": 2, "monotonic": "ascending", "max_bins": {"x": 5}}
    table = ROWS.fe.bin_table("x", target="bad", method=method, **limits).filter(pl.col("bin") >= 0)
    assert 2 < table.height <= 5 and table["events"].min() >= 60 and table["event_rate"].is_sorted()
    assert all(float(f"{cut:.2g}") == cut for cut in table["lower"][1:])
    assert all(
        apart(pair, 0.001) for pair in pairwise(table.select("events", pl.col("count") - pl.col("events")).rows())
    )


@pytest.mark.parametrize("seed", range(8))
def test_optimal_bins_under_the_limits_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 8, 600)
    bad = rng.random(600) < rng.uniform(0.1, 0.6, 8)[x]
    best, counts = 0.0, np.array([[np.sum((x == value) & (bad == each)) for each in (0, 1)] for value in range(8)])
    for cuts in (each for size in (1, 2, 3) for each in combinations(range(1, 8), size)):
        totals = np.add.reduceat(counts, [0, *cuts])
        if totals[:, 1].min() >= 25 and all(apart(pair, 0.05) for pair in pairwise(totals)):
            others, events = (totals / totals.sum(axis=0)).T
            best = max(best, (events - others) @ np.log(events / others))
    limits = {"min_events": 25, "max_pvalue": 0.05, "monotonic": None, "max_bins": 4, "min_bin_size": 0}
    assert pl.DataFrame({"x": x, "bad": bad}).fe.bin_table("x", target="bad", **limits)["iv"].sum() == pytest.approx(
        best
    )


def test_whole_numbers_codes_and_named_special_codes():
    assert ROWS.fe.bin_table("n", target="bad", max_bins=3)["label"].to_list() == ["0", "1", "2+", "missing"]
    coded = ROWS.with_columns(pl.col("n").replace({0: 7}))
    assert 7 in fe.Pipeline().bin_optimal("n", target="bad", categorical="n").fit(coded).steps[0].cuts["n"][0]
    table = ROWS.fe.bin_table("n", target="bad", special={"n": {"many": [3, 4]}})
    assert table.filter(label="many")["count"].item() == ROWS["n"].is_in([3, 4]).sum()


def test_missing_may_join_the_worst_bin():
    pipe = fe.Pipeline().bin_optimal("a", target="bad", merge={"a": {None: "worst"}}, output="woe").fit(ROWS)
    assert pipe.transform_one({"a": None})["a"] == pipe.steps[0].table()["woe"].max()


def test_a_valley_is_noted():
    bent = ROWS.with_columns(bad=pl.Series(np.random.default_rng(1).random(6000) < 0.05 + 0.4 * (abs(A) > 1)))
    assert "valley" in bent.fe.bin_table("a", target="bad")["note"][0]
    assert "note" not in ROWS.fe.bin_table("a", target="bad")


@pytest.mark.parametrize("start", [date(2020, 1, 1), timedelta(0)])
def test_times_are_binned_as_their_numbers(start, tmp_path):
    days = ROWS.with_columns(t=(pl.col("a") * 100).cast(pl.Int64))
    times = days.with_columns(t=pl.Series([start + timedelta(each) for each in days["t"]]))
    fe.Pipeline().bin_optimal("t", target="bad").fit(times).save(tmp_path / "bins.json")
    pipe = fe.Pipeline.load(tmp_path / "bins.json")
    assert pipe.transform(times)["t"].equals(days.fe.bin_optimal("t", target="bad")["t"])
    assert all(isinstance(cut, type(start)) for cut in pipe.steps[0].cuts["t"])


def test_a_pair_has_the_best_rectangles():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 3, (2, 60_000))
    bad = rng.random(60_000) < rng.uniform(0.05, 0.6, (3, 3))[a, b]
    shares = np.stack([np.histogram2d(a[bad == each], b[bad == each], 3)[0] / np.sum(bad == each) for each in (0, 1)])

    @cache
    def best(top, bottom, left, right, bins):
        others, events = shares[:, top:bottom, left:right].sum(axis=(1, 2))
        found = [(events - others) * np.log(events / others)]
        for some in range(1, bins):
            found += [
                best(top, at, left, right, some) + best(at, bottom, left, right, bins - some)
                for at in range(top + 1, bottom)
            ]
            found += [
                best(top, bottom, left, at, some) + best(top, bottom, at, right, bins - some)
                for at in range(left + 1, right)
            ]
        return max(found)

    pipe = fe.Pipeline().bin_pair(["a", "b"], target="bad", max_bins=4).fit(pl.DataFrame({"a": a, "b": b, "bad": bad}))
    assert pipe.steps[0].table()["iv"].sum() == pytest.approx(best(0, 3, 0, 3, 4))


def test_a_pair_feeds_a_card_and_is_monitored():
    frame = CROSSED.with_columns(
        pl.when(pl.col("n") != 3).then(pl.col("a", "b")), pl.when(pl.col("x") > 30).then("b").alias("c")
    )
    pipe = fe.Pipeline(target="bad").bin_pair(["a", "c"]).bin_optimal("a", output="woe").scorecard().fit(frame)
    assert pipe.transform(frame).fe.evaluate("score", target="bad", higher="safer")["auc"].item() > 0.62
    assert_frame_equal(
        pipe.monitor(frame).filter(column="a_x_c")["label", "count"], pipe.steps[0].table()["label", "count"]
    )
    assert pipe.steps[0].plot().to_dict()["layer"][0]["mark"]["type"] == "rect"


def test_a_pair_of_noise_earns_no_points():
    frame = ROWS.with_columns(c=pl.col("b").reverse())
    pipe = fe.Pipeline(target="bad").bin_pair(["b", "c"]).bin_optimal("a", output="woe").scorecard().fit(frame)
    points = pipe.steps[-1].table().filter(column="b_x_c")["points"]
    assert points.max() - points.min() < 3
