from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency
from sklearn.datasets import load_iris

from polars_fe.kernels.chimerge import chimerge
from polars_fe.steps.binning.tally import count_table
from tests.kernels.tables import NO_LIMIT, bins_of, keeps_trend, random_table


@cache
def pearson(left, right):
    total = sum(left) + sum(right)
    cells = [
        (seen, Fraction(sum(row) * (a + b), total))
        for row in (left, right)
        for seen, a, b in zip(row, left, right, strict=True)
    ]
    return sum((seen - expected) ** 2 / expected for seen, expected in cells if expected)


def naive_chimerge(table, threshold, min_bins, max_bins, min_size, trend):
    bins = [tuple(row) for row in table.astype(int).tolist()]
    cuts = list(range(1, len(bins)))
    for eligible in (
        lambda a, b: pearson(a, b) < threshold and len(bins) > min_bins,
        lambda a, b: not keeps_trend([a, b], trend),
        lambda a, b: sum(a) < min_size and sum(b) < min_size,
        lambda a, b: sum(a) < min_size or sum(b) < min_size,
        lambda a, b: len(bins) > max_bins,
    ):
        while pairs := [(pearson(*bins[i : i + 2]), i) for i in range(len(cuts)) if eligible(*bins[i : i + 2])]:
            _, i = min(pairs)
            bins[i : i + 2] = [tuple(a + b for a, b in zip(*bins[i : i + 2], strict=True))]
            del cuts[i]
    return cuts


def random_options(rng, table):
    return {
        "threshold": rng.choice([-1.0, 0.0, 0.4549, 1.6424, 3.8415]),
        "min_bins": int(rng.choice([1, 1, 3, 12])),
        "max_bins": int(rng.choice([1, 3, 10, NO_LIMIT, NO_LIMIT])),
        "min_size": float(np.ceil(rng.choice([0, 0, 0.03, 0.1, 0.3, 2]) * table.sum())),
        "trend": int(rng.choice([-1, 0, 0, 1])) if table.shape[1] == 2 else 0,
    }


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_equals_the_definition_in_exact_arithmetic(classes):
    rng = np.random.default_rng(classes)
    for _ in range(400):
        table = random_table(rng, classes)
        options = random_options(rng, table)
        assert chimerge(table, **options).tolist() == naive_chimerge(table, **options), (table.tolist(), options)


def test_equals_the_definition_on_a_long_table():
    table = np.random.default_rng(0).integers(1, 6, (600, 2)).astype(float)
    assert chimerge(table, 2.7, 1, 12, 30.0, 0).tolist() == naive_chimerge(table, 2.7, 1, 12, 30.0, 0)


@pytest.mark.parametrize("scale", [0.1, 1 / 3, 1_000_003.0])
def test_ties_survive_rounding(scale):
    rng = np.random.default_rng(1)
    for _ in range(300):
        table = random_table(rng, rng.choice([2, 3]))
        options = random_options(rng, table)
        scaled = options | {name: options[name] * scale for name in ("threshold", "min_size")}
        assert chimerge(table * scale, **scaled).tolist() == chimerge(table, **options).tolist()


def test_constraints_hold_together():
    rng = np.random.default_rng(2)
    for _ in range(200):
        table = random_table(rng, most_rows=2000)
        options = random_options(rng, table)
        bins = bins_of(table, chimerge(table, **options))
        assert len(bins) <= options["max_bins"]
        assert len(bins) == 1 or min(map(sum, bins)) >= options["min_size"]
        assert keeps_trend(bins, options["trend"])


@pytest.mark.parametrize("classes", [2, 4])
def test_a_pair_merges_just_under_scipys_statistic(classes):
    for pair in np.random.default_rng(3).integers(1, 10_000, (30, 2, classes)).astype(float):
        statistic = chi2_contingency(pair, correction=False).statistic
        assert chimerge(pair, statistic * (1 - 1e-9), 1, NO_LIMIT, 0.0, 0).tolist() == [1]
        assert chimerge(pair, statistic * (1 + 1e-9), 1, NO_LIMIT, 0.0, 0).tolist() == []


@pytest.mark.parametrize(
    ("column", "expected"), list(enumerate([[5.45, 5.75, 7.05], [2.95, 3.35], [2.45, 4.75, 5.15], [0.8, 1.75]]))
)
def test_iris_cuts_are_those_of_r_chim(column, expected):
    measures, species = load_iris(return_X_y=True)
    values, weights = count_table(measures[:, column], species.astype(np.int8), 3, None)
    starts = chimerge(weights, chi2.ppf(0.95, 2), 1, NO_LIMIT, 0.0, 0)
    assert (values[starts - 1] + values[starts]) / 2 == pytest.approx(expected)


@pytest.mark.parametrize("rows", [0, 1])
def test_a_table_too_short_to_cut(rows):
    cuts = chimerge(np.ones((rows, 2)), 3.84, 1, 10, 1.0, 1)
    assert (cuts.dtype, len(cuts)) == (np.int64, 0)


def test_the_table_is_left_as_it_was():
    table = np.arange(1.0, 41).reshape(20, 2)
    chimerge(table, 3.84, 1, 3, 5.0, 1)
    assert table.ravel().tolist() == list(range(1, 41))
