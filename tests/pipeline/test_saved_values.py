"""What a baseline keeps of single rows."""

import json
import re

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_fe as fe
from polars_fe.summaries.baselines import round_range

RNG = np.random.default_rng(0)
PEOPLE = pl.DataFrame({"phone": 7_700_900_123 + np.arange(3000), "pay": RNG.lognormal(10, 1, 3000), "one": 61_234_567})


@pytest.mark.parametrize(
    "pipe", [fe.Pipeline(), fe.Pipeline().keep(cs.all()), fe.Pipeline().clean_names(cs.all())], ids=range(3)
)
def test_no_value_of_an_unread_column_and_no_extreme_is_saved(pipe, tmp_path):
    pipe = pipe.scale_standard("pay").fit(PEOPLE)
    pipe.save(tmp_path / "pipe.json")
    baselines = json.dumps(json.loads((tmp_path / "pipe.json").read_text())["baselines"])
    numbers = np.array([float(each) for each in re.findall(r"[0-9]+\.?[0-9]*", baselines)])
    for value in (*PEOPLE["phone"][::50], 61_234_567, PEOPLE["pay"].min(), PEOPLE["pay"].max()):
        assert np.abs(numbers - value).min() > 1
    assert pipe.check(PEOPLE)["out_of_range", "psi"].rows() == [(0, 0)] * 3


@given(st.lists(st.floats(allow_nan=False), min_size=3, max_size=3), st.booleans())
def test_a_rounded_range_holds_every_value(values, coarse):
    low, middle, high = sorted(values)
    ends = round_range(low, high, middle, coarse=coarse)
    assert ends[0] <= low and high <= ends[1]
