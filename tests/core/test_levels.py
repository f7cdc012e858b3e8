import math
from decimal import Decimal

import polars as pl
import pytest

from polars_fe.core.columns import Column
from polars_fe.core.levels import position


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


@pytest.mark.parametrize("spacing", [1, 1000])
def test_many_levels_match_as_a_dict_does(spacing):
    levels = [(7 * i) % 30_011 * spacing for i in range(20_000)]
    values = [*range(-5 * spacing, 30_020 * spacing, spacing), -(2**63), 2**63 - 1, None]
    assert places(values, levels) == list(map({level: i for i, level in enumerate(levels)}.get, values))
