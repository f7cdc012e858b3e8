"""The encoders that need no target."""

from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import polars_fe as fe

VALUES = [f"v{each}" for each in np.random.default_rng(0).zipf(1.5, 200) % 13]
TRAIN, NEW = pl.DataFrame({"c": VALUES}), pl.DataFrame({"c": [*VALUES[:30], "new"]})
GRADES = pl.DataFrame({"c": ["high", "low", None]}, schema={"c": pl.Enum(["low", "mid", "high"])})


def test_ordinal_and_onehot_agree_with_scikit_learn():
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1).fit(TRAIN)
    assert (fe.Pipeline().encode_ordinal("c").fit(TRAIN).transform(NEW).to_numpy() == ordinal.transform(NEW)).all()
    onehot = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(TRAIN)
    result = fe.Pipeline().encode_onehot("c").fit(TRAIN).transform(NEW)
    assert result.columns == list(onehot.get_feature_names_out())
    assert (result.to_numpy() == onehot.transform(NEW)).all()


def test_an_enum_keeps_its_declared_codes_and_comes_back():
    pipe = fe.Pipeline().encode_ordinal("c")
    assert pipe.fit_transform(GRADES)["c"].to_list() == [2, 0, None]
    restored = pipe.inverse_transform(pl.DataFrame({"c": [1, -1, 3, None]}))["c"]
    assert (restored.to_list(), restored.dtype) == (["mid", None, None, None], GRADES.schema["c"])


@pytest.mark.parametrize(("order", "problem"), [(["v1", "v1"], "repeats 'v1'"), ([1, 2], "give a text value")])
def test_a_bad_order_is_refused_at_the_call(order, problem):
    with pytest.raises(fe.FeatureError, match=f"encode_ordinal.*'c'.*{problem}"):
        TRAIN.lazy().fe.encode_ordinal("c", order=order)


def test_onehot_takes_the_columns_place_and_frees_the_name_for_missing():
    frame = pl.DataFrame({"c_null_": 0, "c": ["null", None], "last": 0})
    result = frame.fe.encode_onehot("c")
    assert result.columns == ["c_null_", "c_null", "c_null__", "last"]
    assert result.rows() == [(0, 1, 0, 0), (0, 0, 1, 0)]
    assert frame.fe.encode_onehot("c", suffix="_is").columns == [*frame.columns, "c_is_null", "c_is_null_"]


@pytest.mark.parametrize(
    ("levels", "names"), [(None, ["c_low", "c_mid", "c_high", "c_null"]), (["high", "low"], ["c_high", "c_low"])]
)
def test_declared_levels_read_no_data(levels, names):
    source = pl.defer(lambda: pytest.fail("was read"), schema=GRADES.schema)
    assert source.fe.encode_onehot("c", levels=levels).collect_schema().names() == names


def test_an_unseen_level_can_be_an_error():
    pipe = fe.Pipeline().encode_onehot("c", unseen="error").fit(TRAIN)
    assert pipe.transform(TRAIN).equals(TRAIN.fe.encode_onehot("c"))
    with pytest.raises(fe.FeatureError, match=r"encode_onehot.*'c'.*'new'"):
        pipe.transform(NEW)


def test_the_width_limit_counts_every_column():
    frame = pl.DataFrame({"a": range(3000), "b": range(3000)})
    with pytest.raises(fe.FeatureError, match=r"encode_onehot.*6,000 columns.*max_columns=5000"):
        frame.fe.encode_onehot(["a", "b"])
    assert frame.head(4).fe.encode_onehot(["a", "b"], drop_first=True, max_columns=6).width == 6


@pytest.mark.parametrize(("values", "names"), [([-0.0, 1.5], ["c_0.0", "c_1.5"]), ([timedelta(1)], ["c_P1D"])])
def test_names_of_levels_that_are_not_text(values, names):
    assert pl.DataFrame({"c": values}).fe.encode_onehot("c").columns == names


def test_bits_spell_the_code():
    pipe = fe.Pipeline().encode_binary("c").fit(pl.DataFrame({"c": [30, 10, None, 20]}))
    bits = pipe.transform(pl.DataFrame({"c": [10, 20, 30, None, 99]})).to_numpy()
    assert (bits @ [1, 2, 4]).tolist() == [1, 2, 3, 4, 0]


def test_frequency_equals_direct_counts():
    counts, pipe = Counter(VALUES), fe.Pipeline().encode_frequency("c", normalize=False).fit(TRAIN)
    assert pipe.transform(NEW)["c"].to_list() == [counts[each] for each in NEW["c"]]


@pytest.mark.parametrize(("other", "expected"), [("other", ["1", "2", "other", "other"]), (-1, [1, 2, -1, -1])])
def test_a_level_exactly_at_the_threshold_is_kept(other, expected):
    train = pl.DataFrame({"c": [1] * 86 + [2] * 7 + [3] * 6 + [None]}, schema={"c": pl.UInt8})
    pipe = fe.Pipeline().encode_rare("c", rare=0.07, other=other).fit(train)
    assert pipe.transform(pl.DataFrame({"c": [1, 2, 3, 4, None]}))["c"].to_list() == [*expected, None]
    assert pipe.steps[0].table()["pooled"].to_list() == [False, False, True, False]
