from collections import defaultdict

import numpy as np
import pytest

from polars_fe.kernels import counts
from polars_fe.steps.binning import tally
from polars_fe.steps.binning.tally import count_table

ODD_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -1.7e308]


def assert_counts(values, codes, classes, weights):
    expected = defaultdict(lambda: [0.0] * classes)
    for row, value in enumerate(values.tolist()):
        code, weight = 0 if codes is None else codes[row], 1 if weights is None else weights[row]
        if value == value and code >= 0 and weight > 0:
            expected[value][code] += weight
    for array in values, codes, weights:
        if array is not None:
            array.flags.writeable = False

    table = count_table(values, codes, classes, weights)
    assert table.values.tolist() == sorted(expected)
    assert table.weights.tolist() == [expected[value] for value in sorted(expected)]
    assert not np.signbit(table.values[table.values == 0]).any()
    assert table.weights.shape == (len(expected), classes)
    assert table.weights.flags.c_contiguous
    assert table.values.dtype == table.weights.dtype == np.float64


def random_column(rng, rows, levels, classes, weighted):
    odd = rng.random(rows) < 0.2
    values = np.where(odd, rng.choice(ODD_VALUES, rows), rng.integers(-levels, levels, rows) / 10)
    codes = None if classes == 1 else rng.integers(-1, classes, rows, np.int8)
    return values, codes, classes, rng.integers(0, 4, rows) / 4 if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [1, 2, 3, 127])
@pytest.mark.parametrize("levels", [20, 20_000])
def test_equals_counting_row_by_row(levels, classes, weighted):
    assert_counts(*random_column(np.random.default_rng(0), 25_000, levels, classes, weighted))


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize("in_order", [20_000, 25_000])
def test_values_that_begin_in_order(classes, in_order):
    values, *labels = random_column(np.random.default_rng(0), 25_000, 20_000, classes, False)
    values[:in_order].sort()
    assert_counts(values, *labels)


@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [1, 2, 3])
def test_tiny_columns_with_empty_classes(monkeypatch, classes, weighted, hashed):
    if not hashed:
        monkeypatch.setattr(counts, "count_by_hashing", lambda *_: None)
    rng = np.random.default_rng(1)
    for rows in list(range(12)) * 20:
        assert_counts(*random_column(rng, rows, 2, classes, weighted))


@pytest.mark.parametrize("odd", [0.0, -0.0, 5e-324, 0.5, np.inf, -np.inf, 1e9, -270.0, 2.0**31, 1e300])
@pytest.mark.parametrize("classes", [1, 2, 3])
def test_whole_numbers_with_one_value_that_the_sample_misses(monkeypatch, classes, odd):
    monkeypatch.setattr(tally, "_LONG", 0)
    rng = np.random.default_rng(2)
    values = np.where(rng.random(12_001) < 0.1, np.nan, rng.integers(-3, 4, 12_001))
    codes = rng.integers(-1, classes, len(values), np.int8)
    assert counts.count_whole_numbers(values, codes.view(np.uint8), classes) is not None
    values[-2], codes[-2] = odd, 0
    assert_counts(values, codes, classes, None)


@pytest.mark.parametrize("size", [0.0, 1e-310, 1e-300, 1.0, 1e300])
@pytest.mark.parametrize("rows", [1, 63, 64, 65, 1000])
def test_sorted_values_beside_zeros_and_infinities(monkeypatch, rows, size):
    monkeypatch.setattr(counts, "count_by_hashing", lambda *_: None)
    rng = np.random.default_rng(rows)
    odd = rng.choice([np.nan, np.inf, -np.inf, -0.0, 5e-324], rows)
    values = np.where(rng.random(rows) < 0.5, odd, size * rng.normal(size=rows))
    assert_counts(values, rng.integers(-1, 2, rows, np.int8), 2, None)


@pytest.mark.parametrize("extra", [0, 1])
def test_at_the_limit_of_the_hash_table(extra):
    values = np.tile(np.arange(float(counts.MOST_HASHED + extra)), 2)
    assert_counts(values[::-1], (values % 2).astype(np.int8), 2, None)


@pytest.mark.parametrize(("codes", "message"), [([0, 2], "below 2"), ([0], "length")])
def test_codes_that_would_reach_out_of_bounds_are_refused(codes, message):
    with pytest.raises(ValueError, match=message):
        count_table(np.zeros(2), np.array(codes, np.int8), 2, None)
