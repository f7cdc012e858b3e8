import math

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

FRAME = pl.DataFrame({"a": [1.0, math.nan, None, 4.0], "b": ["p", "q", None, None], "c": [1, 20, 30, None]})


@pytest.mark.parametrize(("how", "left"), [("any", [1]), ("all", [1, 20, None])])
def test_rows_are_dropped_in_training_only(how, left):
    pipe = fe.Pipeline().drop_missing_rows(["a", "b"], how=how)
    assert pipe.fit_transform(FRAME)["c"].to_list() == left
    assert pipe.transform(FRAME).equals(FRAME)


@pytest.mark.parametrize("frame", [FRAME, FRAME.lazy()])
def test_later_steps_learn_from_the_remaining_rows(frame):
    pipe = fe.Pipeline().drop_missing_rows("a").impute_mean("c").fit(frame)
    assert pipe.transform(FRAME)["c"].to_list() == [1, 20, 30, 1]


def test_a_share_at_the_threshold_stays():
    assert FRAME.fe.drop_missing_columns(cs.all(), threshold=0.25).columns == ["c"]
    assert FRAME.fe.drop_missing_columns(cs.all(), threshold=0.5).columns == FRAME.columns
    assert FRAME.clear().fe.drop_missing_columns(cs.all()).columns == FRAME.columns


def test_flags_take_the_place_of_sparse_columns():
    pipe = fe.Pipeline().drop_missing_columns(cs.all(), threshold=0.3, flag=True).fit(FRAME)
    assert pipe.transform(FRAME.drop("c")).to_dict(as_series=False) == {
        "a_missing": [False, True, True, False],
        "b_missing": [False, False, True, True],
    }
    assert pipe.steps[0].table().rows() == [("a", 0.5, True), ("b", 0.5, True), ("c", 0.25, False)]
