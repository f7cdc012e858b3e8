from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy

from polars_fe.steps.binning import search
from polars_fe.steps.binning.evidence import woe_and_iv
from polars_fe.steps.binning.limits import Limits
from polars_fe.steps.binning.supervised import BinEntropy, BinOptimal
from polars_fe.steps.binning.tables import CountTable
from polars_fe.steps.binning.tally import Tally
from tests.kernels.tables import NO_LIMIT, bins_of, random_table
from tests.steps.binning.loans import fit, loans, ordinary

TRENDS = [None, "ascending", "descending", "auto", "peak", "valley"]
CASES = [
    *((BinOptimal, kind, trend) for kind in ("binary", "continuous") for trend in TRENDS),
    *((BinEntropy, "binary", trend) for trend in TRENDS[:4]),
    (BinEntropy, "classes", None),
]


def split(verb, kind, table, whole, limits):
    step, tally = verb(target="y"), Tally("x", kind, CountTable(np.arange(len(table)), table), whole[None] * 0, whole)
    return (step.split_either_way if limits.trend == "auto" else step.split)(tally, limits).tolist()


def allowed(bins, kind, limits):
    sizes = [each[0] if kind == "continuous" else sum(each) for each in bins]
    rates = [Fraction(each[1], size) for each, size in zip(bins, sizes, strict=True)]
    moves = "".join("u" if b > a else "d" if b < a else "=" for a, b in pairwise(rates))
    left_over = {
        None: "",
        "ascending": moves.strip("u"),
        "descending": moves.strip("d"),
        "auto": moves.strip("u") and moves.strip("d"),
        "peak": moves.lstrip("u").rstrip("d"),
        "valley": moves.lstrip("d").rstrip("u"),
    }[limits.trend]
    return len(bins) == 1 or (not left_over and len(bins) <= limits.max_bins and min(sizes) >= limits.min_size)


def worth(verb, kind, bins, whole):
    bins = np.array(bins, float)
    if verb is BinEntropy:
        return -bins.sum(axis=1) @ entropy(bins, axis=1)
    return (bins[:, 1] ** 2 / bins[:, 0]).sum() if kind == "continuous" else woe_and_iv(bins, whole)[1].sum()


def random_cases(kind, trend, count):
    rng = np.random.default_rng(TRENDS.index(trend))
    for _ in range(count):
        table = random_table(rng, classes=4 if kind == "classes" else 2, most_rows=8)
        size = table.sum()
        if kind == "continuous":
            table = np.column_stack([table.sum(axis=1), table[:, 1] - table[:, 0]])
        if len(table) > 1:
            min_size = float(np.ceil(rng.choice([0, 0, 0.05, 0.15, 0.3, 1.2]) * size))
            whole = table.sum(axis=0) + rng.integers(1, 9, table.shape[1])
            yield table, whole, Limits(int(rng.choice([1, 2, 3, 4, NO_LIMIT])), min_size, trend)


@pytest.mark.parametrize(("verb", "kind", "trend"), CASES)
def test_equals_brute_force_with_the_fewest_bins(verb, kind, trend):
    for table, whole, limits in random_cases(kind, trend, 120):
        every = [bins_of(table, cuts) for n in range(len(table)) for cuts in combinations(range(1, len(table)), n)]
        scored = [(worth(verb, kind, bins, whole), bins) for bins in every if allowed(bins, kind, limits)]
        best = [bins for score, bins in scored if score > max(scored)[0] - 1e-9]
        found = bins_of(table, split(verb, kind, table, whole, limits))
        assert found in best, (table, limits)
        assert len(found) == len(best[0]), (table, limits)


@pytest.mark.parametrize(("verb", "kind", "trend"), [case for case in CASES if case[:2] != (BinOptimal, "binary")])
def test_ties_survive_rounding(verb, kind, trend):
    for table, whole, limits in random_cases(kind, trend, 120):
        scaled = split(verb, kind, table * 0.1, whole * 0.1, limits._replace(min_size=limits.min_size * 0.1))
        assert scaled == split(verb, kind, table, whole, limits)


@pytest.mark.parametrize(("verb", "kind", "trend"), CASES)
def test_a_long_table_keeps_its_limits_and_comes_close_to_exact(verb, kind, trend, monkeypatch):
    rng, x = np.random.default_rng(1), np.linspace(-2, 2, 500)
    signal = {"descending": -x, "peak": 1 - x**2, "valley": x**2 - 2}.get(trend, x)
    events = rng.binomial(8, 1 / (1 + np.exp(1 - signal / 2)))
    others = {"binary": [8 - events, events], "continuous": [x * 0 + 8, events], "classes": [8 - events, events, x > 1]}
    table = np.column_stack(others[kind]).astype(float)
    whole, limits = table.sum(axis=0), Limits(10, 200, trend)
    found = bins_of(table, split(verb, kind, table, whole, limits))
    monkeypatch.setattr(search, "EXACT_VALUES", len(table))
    exact = bins_of(table, split(verb, kind, table, whole, limits))
    none, ours, best = (worth(verb, kind, bins, whole) for bins in ([whole], found, exact))
    assert allowed(found, kind, limits)
    assert 0.995 <= (ours - none) / (best - none) <= 1 + 1e-9


@pytest.mark.parametrize("verb", ["bin_optimal", "bin_entropy"])
def test_a_step_among_many_values_is_found_exactly(verb):
    frame = pl.DataFrame({"x": np.arange(200_000)}).with_columns(y=pl.col("x") >= 123_457)
    assert fit(frame, verb, "x", target="y").cuts == {"x": [123_456.5]}


def test_with_no_limits_a_long_table_has_at_most_256_bins():
    frame = pl.DataFrame({"x": np.arange(3000.0)}).with_columns(y="x")
    assert 200 < ordinary(fit(frame, "bin_optimal", "x", target="y", max_bins=None, min_bin_size=0)).height <= 256


def test_a_continuous_target_may_have_any_offset_or_scale():
    frame = loans().with_columns(y=pl.col("y") + pl.col("w") / 4)
    moved = [frame.with_columns(y=y) for y in (pl.col("y") + 1e8, pl.col("y") * 1e-9)]
    expected = fit(frame, "bin_optimal", ["x", "job"], target="y").cuts
    assert len(expected["x"]) > 3
    assert [fit(each, "bin_optimal", ["x", "job"], target="y").cuts for each in moved] == [expected] * 2


def test_trends_are_given_by_column():
    frame = loans()
    step = fit(frame, "bin_optimal", ["x", "job"], target="y", special=[-9], monotonic={"job": "descending"})
    rates = ordinary(step).partition_by("column", as_dict=True)
    assert rates["x",]["event_rate"].is_sorted()
    assert rates["job",]["event_rate"].is_sorted(descending=True)
    assert min(map(len, rates.values())) > 2
