"""`transform_one` against `transform`, on values as callers really send them."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.contract.harness import TABLE
from tests.export.runtimes import Records, assert_agrees
from tests.export.test_queries import ODD

TRAIN = TABLE.select("a", "n", "c", "flag", "t", "y", narrow=pl.col("b").cast(pl.Float32))
CARD = (
    fe.Pipeline(target="y")
    .impute_median(["a", "t"], by="c")
    .derive({"late": "t > date '2020-04-01'", "ratio": "a / n"})
    .bin_optimal(["a", "n", "c", "flag", "late", "ratio", "narrow"], output="woe")
    .scorecard(reasons=3)
    .fit(TRAIN)
)
RECORD = TRAIN.drop("y").drop_nulls().row(0, named=True)
VALUES = [
    *(None, math.nan, math.inf, 3, 3.0, 3.5, 0.1, 1 / 3, True, 0, 2**70, np.float32(2.5), np.int8(3), np.bool_(True)),
    *("low", " LOW", np.str_("low"), "", "3", Decimal("2.5"), date(2020, 5, 1), datetime(2020, 5, 1), [1], b"x"),
]


def outcome(call):
    try:
        return {name: None if value != value else value for name, value in call().items()}
    except fe.FeatureError as error:
        return str(error)


@pytest.mark.parametrize("name", RECORD)
def test_any_value_gives_what_a_frame_of_it_gives(name):
    for value in VALUES:
        record = {**RECORD, name: value}
        found = outcome(lambda record=record: CARD.transform_one(record))
        expected = outcome(lambda record=record: CARD.transform(pl.DataFrame([record])).row(0, named=True))
        assert found == expected, value
        assert list(found) == list(expected)


def test_keys_come_in_the_fitted_order_and_others_pass_through():
    note = object()
    result = CARD.transform_one(MappingProxyType({"note": note, **dict(reversed(RECORD.items())), "y": 1}))
    assert list(result) == [*CARD.transform(TRAIN).columns, "note"]
    assert result["note"] is note


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({name: value for name, value in RECORD.items() if name != "n"}, "'n'"),
        ({}, "'a'"),
        ({**RECORD, "score": 1}, "'score'.*overwritten"),
        ({**RECORD, "a": "a lot"}, "'a'.*'a lot'"),
        ({**RECORD, "a": 10**50}, "'a'"),
        ({**RECORD, 1: 2}, "needs a dict"),
        ([RECORD], "needs a dict"),
    ],
)
def test_a_wrong_record_is_an_error(record, message):
    with pytest.raises(fe.FeatureError, match=message):
        CARD.transform_one(record)


def test_a_label_is_made_only_from_a_record_that_has_its_source():
    pipe = fe.Pipeline(target="bad").derive({"bad": "n > 3"}).encode_woe("c").fit(TRAIN["n", "c"])
    assert list(pipe.transform_one({"c": "low"})) == ["c"]
    assert pipe.transform_one({"c": "low", "n": 4})["bad"] is True


def test_a_refused_value_raises_as_in_transform():
    pipe = fe.Pipeline().encode_onehot("c", unseen="error").fit(TRAIN)
    with pytest.raises(fe.FeatureError, match="encode_onehot: column 'c': has the unseen 'new'"):
        pipe.transform_one({"c": "new"})


def test_names_and_levels_are_never_code():
    names = [*ODD, "{0}", "__import__('os')", "record", ""]
    frame = pl.DataFrame(dict.fromkeys(names, names))
    assert_agrees(Records(), fe.Pipeline().encode_ordinal(names[1:]).encode_onehot(names[0]).fit(frame), frame)


def test_money_stays_exact():
    bills = pl.DataFrame({"a": [Decimal("0.10"), Decimal("1.15"), None], "due": Decimal("0.30")})
    pipe = (
        fe.Pipeline().impute_mode("a").derive({"even": "a + 0.2 = due", "sum": "a + due"}).set_missing("due", values=1)
    )
    assert_agrees(Records(), pipe.fit(bills), bills, exact=True)


def test_threads_share_a_pipeline_that_can_still_be_pickled(tmp_path):
    CARD.save(tmp_path / "card.json")
    card, records = fe.Pipeline.load(tmp_path / "card.json"), TRAIN.to_dicts()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(card.transform_one, records)) == card.transform(TRAIN).to_dicts()
    assert pickle.loads(pickle.dumps(card)).transform_one(RECORD) == card.transform_one(RECORD)


def test_a_second_fit_is_seen():
    pipe = fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1.0]}))
    assert pipe.transform_one({"x": None}) == {"x": 1.0}
    assert pipe.fit(pl.DataFrame({"x": [2.0]})).transform_one({"x": None}) == {"x": 2.0}


def test_a_decimal_nan_is_missing():
    with_nan, with_none = (CARD.transform_one({**RECORD, "a": gap}) for gap in (Decimal("NaN"), None))
    assert with_nan["a"].is_nan() and with_nan | {"a": None} == with_none
