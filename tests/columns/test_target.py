import math

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.columns.target import read_labels


def labels(values, event=None, kinds=("binary", "classes", "continuous")):
    return read_labels(pl.DataFrame({"y": values}), target="y", event=event, weight=None, kinds=kinds)


@pytest.mark.parametrize(
    ("values", "event", "kind", "codes"),
    [
        ([True, False, None], None, "binary", [1, 0, -1]),
        ([1.0, 0.0, math.nan], None, "binary", [1, 0, -1]),
        (["bad", "good"], "bad", "binary", [1, 0]),
        ([1, 0], 0, "binary", [0, 1]),
        ([2, 1], None, "classes", [1, 0]),
        (["b", "c", "a"], None, "classes", [1, 2, 0]),
    ],
)
def test_kinds_of_target(values, event, kind, codes):
    read = labels(values, event)
    assert (read.kind, read.codes.tolist()) == (kind, codes)


def test_a_float_with_three_values_is_continuous():
    assert labels([0.0, 1.0, 2.0]).kind == "continuous"


@pytest.mark.parametrize(
    ("values", "event", "message"),
    [
        ([1, 1, None], None, "only the value 1"),
        (["bad", "good"], None, "event="),
        (["bad", "good"], "late", "'late'"),
        (list(range(200)), None, "compare it with a threshold"),
        ([0.1, 0.2, 0.3], None, "continuous"),
    ],
)
def test_an_unusable_target_names_the_remedy(values, event, message):
    with pytest.raises(fe.FeatureError, match=f"'y'.*{message}"):
        labels(values, event, kinds={"binary"})


def test_a_small_table_of_prices_is_not_taken_for_classes():
    prices = list(range(100_000, 185_000, 1000))
    with pytest.raises(fe.FeatureError, match=r"85 whole numbers in 85 rows.*Float64"):
        labels(prices)
    assert labels([str(price) for price in prices]).kind == labels(prices * 5).kind == "classes"


def test_the_advice_does_not_choose_the_event():
    with pytest.raises(fe.FeatureError, match="event='bad' or event='good'"):
        labels(["bad", "good"], kinds={"binary"})


def test_a_target_of_floats_without_a_value_is_named():
    frame = pl.DataFrame({"x": [1, 2], "y": [None, float("nan")]})
    with pytest.raises(fe.FeatureError, match="'y': the target has no value"):
        frame.fe.encode_target("x", target="y")
