from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import ks_2samp

from polars_fe.kernels.ks import best_ks
from polars_fe.steps.binning.tally import count_table
from tests.kernels.tables import NO_LIMIT, bins_of, keeps_trend, random_table


def ks_at(table, cut):
    (a, b), (c, d) = bins_of(table, [cut])
    return abs(Fraction(a, a + c) - Fraction(b, b + d)) if a + c and b + d else 0


def naive_ks(table, max_bins, min_size, trend):
    cuts = []
    while len(cuts) + 1 < max_bins:
        choices = []
        for start, end in pairwise([0, *cuts, len(table)]):
            for cut in range(start + 1, end):
                bins = bins_of(table, sorted([*cuts, cut]))
                ks = ks_at(table[start:end], cut - start)
                if ks > 0 and min(map(sum, bins)) >= min_size and keeps_trend(bins, trend):
                    choices.append((-table[start:end].sum(), start, -ks, cut))
        if not choices:
            break
        cuts = sorted([*cuts, min(choices)[-1]])
    return cuts


def random_cases(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        table = random_table(rng, most_rows=30)
        min_size = float(np.ceil(rng.choice([0, 0, 0.03, 0.1, 0.3, 2]) * table.sum()))
        yield table, int(rng.choice([1, 2, 4, 7, NO_LIMIT])), min_size, int(rng.choice([-1, 0, 1]))


def test_equals_the_definition_in_exact_arithmetic():
    for case in random_cases(0, 600):
        assert best_ks(*case).tolist() == naive_ks(*case), case


@pytest.mark.parametrize("scale", [0.1, 1 / 3, 100_000_007.0])
def test_ties_survive_rounding(scale):
    for table, max_bins, min_size, trend in random_cases(1, 600):
        expected = best_ks(table, max_bins, min_size, trend)
        assert best_ks(table * scale, max_bins, min_size * scale, trend).tolist() == expected.tolist()


@pytest.mark.parametrize("shift", [-0.5, 0.1, 1.0])
def test_the_first_cut_is_at_scipys_statistic(shift):
    rng = np.random.default_rng(2)
    events = rng.random(20_000) < 0.2
    column = rng.normal(size=len(events)) + shift * events
    values, weights = count_table(column, events.astype(np.int8), 2, None)
    (cut,) = best_ks(weights, 2, 0.0, 0)
    expected = ks_2samp(column[events], column[~events], method="asymp")
    assert float(ks_at(weights, cut)) == pytest.approx(expected.statistic)
    assert values[cut - 1] == expected.statistic_location


@pytest.mark.parametrize("rows", [[], [[1, 1]], [[3, 0], [2, 0]], [[1, 2], [2, 4]]])
def test_a_table_with_nothing_to_separate(rows):
    cuts = best_ks(np.array(rows, float).reshape(-1, 2), 10, 0.0, 0)
    assert (cuts.dtype, len(cuts)) == (np.int64, 0)
