import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from polars_fe.columns.column import Column
from polars_fe.columns.levels import by_spelling, plain_word, position


def places(values, levels):
    frame = pl.Series("x", values).to_frame()
    return (
        frame.lazy().select(position(Column.of("x", frame.schema), pl.Series(levels))).collect().to_series().to_list()
    )


@pytest.mark.parametrize(
    ("values", "levels", "expected"),
    [
        ([1.0, 1.5, math.nan, None], [1, 2, None], [0, None, 2, 2]),
        ([2**53 + 1, 2**53], [2.0**53], [None, 0]),
        ([2**53 + 1], [2**53, 2**53 + 1], [1]),
        ([Decimal("1.00"), Decimal("1.10")], [1, 2], [0, None]),
        ([-0.0], [0.0], [0]),
        (["null", None, ""], ["", "null"], [1, None, 0]),
        ([True, False], [True], [0, None]),
    ],
)
def test_levels_match_by_exact_value(values, levels, expected):
    assert places(values, levels) == expected


@pytest.mark.parametrize("count", [3, 40, 600])
@pytest.mark.parametrize("signs", ["aAkK .|*(-\t\n", "aAkK\u212asß ａ\u00a0|"])
def test_unseen_text_matches_the_one_level_that_is_spelled_alike(count, signs):
    rng = np.random.default_rng(0)
    values = ["".join(rng.choice(list(signs), rng.integers(0, 5))) for _ in range(2_000)]
    levels = list(dict.fromkeys(values))[:count]
    values += [" " + level.upper().replace("K", "\u212a") for level in levels]
    place_of, alike = {level: place for place, level in enumerate(levels)}, by_spelling(levels)
    expected = [place_of.get(value if value in place_of else alike.get(plain_word(value))) for value in values]
    assert places(values, levels) == expected


@pytest.mark.parametrize("spacing", [1, 1000])
def test_many_levels_match_as_a_dict_does(spacing):
    levels = [(7 * i) % 30_011 * spacing for i in range(20_000)]
    values = [*range(-5 * spacing, 30_020 * spacing, spacing), -(2**63), 2**63 - 1, None]
    assert places(values, levels) == list(map({level: i for i, level in enumerate(levels)}.get, values))


@pytest.mark.parametrize("dtype", [pl.String, pl.Float32, pl.Decimal(20, 2), pl.Date, pl.Duration, pl.Int128])
def test_many_levels_of_any_dtype(dtype):
    values = (pl.Series(range(30_000)) * 70).cast(dtype).extend_constant(None, 1)
    assert places(values, values[:-1].gather_every(2)) == [*(None if i % 2 else i // 2 for i in range(30_000)), None]


def test_both_zeros_are_one_of_many_levels():
    assert places([-0.0, 0.0, 0.5, math.nan], [*map(float, range(20_000)), None]) == [0, 0, None, 20_000]


def test_a_level_listed_twice_is_found_at_its_first_place():
    assert places(["7", "x"], [*map(str, range(20_000)), "7", "x"]) == [7, 20_001]


def test_equal_hashes_do_not_make_values_equal(monkeypatch):
    # With seed 0 all levels collide. With any other, a level collides only with values that are no level.
    monkeypatch.setattr(pl.Series, "hash", lambda values, seed: values.cast(pl.Float64).cast(pl.UInt64) * min(seed, 1))
    assert places(["7", "7.5", "19999"], list(map(str, range(20_000)))) == [7, None, 19_999]
