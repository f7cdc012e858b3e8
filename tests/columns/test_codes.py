import numpy as np
import polars as pl
import pytest

from polars_fe.columns import codes
from polars_fe.kernels import tiers
from polars_fe.kernels.codes import most_texts
from polars_fe.summaries.groups import group_rows

ROWS = 3000
ALIKE = ["x" * at + "é" + "x" * (size - at) for size in (9, 10, 11, 14, 30, 31, 63, 120) for at in range(0, size, 3)]
TEXTS = [None, "", "\0", "a", "x" * 12, "x" * 13, "x" * 32, "x" * 33, "x" * 32 + "\0", *ALIKE]


def assert_numbered(column):
    (texts,), values, places = codes.numbered_texts([column]), column.to_list(), {}
    assert texts.codes.tolist() == [places.setdefault(value, len(places)) for value in values]
    assert texts.firsts.tolist() == [values.index(value) for value in places]
    assert texts.sizes().tolist() == [values.count(value) for value in places]


@pytest.mark.parametrize("rows_left", [-1, 10**9], ids=["compiled", "in Python"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(TEXTS[:0:-1])])
def test_texts_are_numbered_as_they_first_occur(dtype, rows_left, monkeypatch):
    monkeypatch.setattr(tiers, "rows_left", rows_left)
    drawn = np.random.default_rng(0).integers(0, len(TEXTS), ROWS)
    whole = pl.Series("^x$", [TEXTS[each] for each in drawn], dtype)
    assert_numbered(whole)
    assert_numbered(pl.concat([pl.Series("^x$", ["a", ""], dtype), whole[7:], whole[:0], whole[3:99]], rechunk=False))


def test_a_null_is_one_value_whatever_text_lies_under_it():
    frame = pl.DataFrame({"x": [f"a rather long text, number {row % 9}" for row in range(ROWS)]}).with_row_index()
    assert_numbered(frame.select(pl.when(pl.col("index") % 4 > 0).then("x")).to_series())


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("extra", [0, 1])
def test_too_many_distinct_texts_are_left_to_polars(dtype, extra):
    count = most_texts(0) + extra
    (texts,) = codes.numbered_texts([pl.Series([f"customer number {row}" for row in range(count)], dtype=dtype)])
    assert texts is None if extra else texts.codes.tolist() == list(range(count))


@pytest.mark.parametrize("levels", [1, 3, 3000])
def test_a_key_that_is_read_in_parts_has_its_levels_in_order(levels, monkeypatch):
    monkeypatch.setattr(codes, "_ROWS_IN_A_PART", 2000)
    drawn = np.random.default_rng(0).integers(0, levels, 6001)
    key = [*(f"{each} is a branch with a long name" if each else None for each in drawn), "", "a"]
    groups, places = group_rows(pl.LazyFrame({"^x$": key}), ["^x$"])
    assert (codes.encoded_in_parts(pl.LazyFrame({"^x$": key}), "^x$") is None) == (levels > 3)
    assert groups.tiers[0].levels.to_list() == [*sorted(set(key) - {None}), *{None} & set(key)]
    assert groups.tiers[0].levels[places].to_list() == key
