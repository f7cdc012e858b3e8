import math
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

BIG = 2**60


def apply(verb, data, dtype=None, **options):
    return getattr(pl.DataFrame({"x": pl.Series(data, dtype=dtype)}).fe, verb)("x", **options)["x"]


NOON, NIGHT = datetime(2020, 1, 1, 12, tzinfo=UTC), datetime(2020, 1, 1, 23, tzinfo=UTC)
CENTS = [Decimal("0.10"), Decimal("0.11")]


@pytest.mark.parametrize(
    ("data", "dtype", "rule", "kept"),
    [
        ([BIG, BIG + 1, 1], None, {"values": [BIG + 1, 1.5]}, [1, 0, 1]),
        ([2**64 - 1, 1], pl.UInt64, {"values": [-1, 2**64 - 1]}, [0, 1]),
        ([1, 255], pl.UInt8, {"values": -1}, [1, 1]),
        ([0.1, 99999999, math.inf], pl.Float32, {"values": [0.1, 99999999, 1e300]}, [0, 0, 1]),
        ([math.inf, math.nan, -0.0, 1.0], None, {"values": [math.inf, 0]}, [0, 0, 0, 1]),
        (CENTS, None, {"values": [0.1, 0.111]}, [0, 1]),
        (["m", "Ann"], pl.Enum(["m", "Ann"]), {"allowed": ["m", "f", None]}, [1, 0]),
        (["m"], None, {"allowed": []}, [0]),
        (["123", "1234", "123\n", "x"], pl.Categorical, {"pattern": r"\d{3}|y"}, [1, 0, 0, 0]),
        ([BIG, BIG + 1], None, {"between": (0.5, BIG)}, [1, 0]),
        ([0, 1, 2, 3], pl.UInt8, {"between": (0.5, 2.5)}, [0, 1, 1, 0]),
        ([0, 255], pl.UInt8, {"between": (-5, math.inf)}, [1, 1]),
        ([0, 255], pl.UInt8, {"between": (300, 1e300)}, [0, 0]),
        ([0.1, 0.2], pl.Float32, {"between": (None, 0.1)}, [1, 0]),
        (CENTS, None, {"between": (0.1, 0.109)}, [1, 0]),
        ([date(1900, 1, 1), date(2000, 1, 1)], None, {"between": (date(1950, 1, 1), None)}, [0, 1]),
        ([NOON, NIGHT], pl.Datetime("ns", "Asia/Tokyo"), {"between": (None, NOON)}, [1, 0]),
        ([NOON, NIGHT], pl.Datetime("ms", "Asia/Tokyo"), {"values": [NOON]}, [0, 1]),
    ],
)
def test_set_missing_compares_exactly(data, dtype, rule, kept):
    before, after = pl.Series(data, dtype=dtype), apply("set_missing", data, dtype, **rule)
    assert after.dtype == before.dtype
    assert after.to_list() == [value if keep else None for value, keep in zip(before, kept, strict=True)]


def test_each_column_takes_the_sentinels_of_its_kind():
    frame = pl.DataFrame({"n": [-999, 1], "s": ["-999", "N/A"]})
    assert frame.fe.set_missing(cs.all(), values=[-999, "N/A"]).rows() == [(None, "-999"), (1, None)]


@pytest.mark.parametrize(
    ("data", "dtype", "options", "expected", "result"),
    [
        ([BIG, BIG + 1, 1], None, {"mapping": {BIG + 1: 0, 1.5: 7}}, [BIG, 0, 1], pl.Int64),
        ([1, 2], pl.Int8, {"mapping": {1: 5}}, [5, 2], pl.Int8),
        ([1, 2], pl.Int8, {"mapping": {9: 500}}, [1, 2], pl.Int64),
        ([1, 2], None, {"mapping": {1: 0.5, 2: 3}}, [0.5, 3], pl.Float64),
        ([1, 2], None, {"mapping": {}}, [1, 2], pl.Int64),
        ([0.1, math.nan], pl.Float32, {"mapping": {0.1: 1, None: 2}}, [1, 2], pl.Float32),
        (["a", "b", None], None, {"mapping": {"a": 1}, "default": 0}, [1, 0, None], pl.Int64),
        (["a", "b"], pl.Categorical, {"mapping": {"a": "z"}, "default": None}, ["z", None], pl.Categorical),
        (["y", "n", None], None, {"mapping": {"y": True, "n": False}}, [True, False, None], pl.Boolean),
        (["a", "b"], None, {"mapping": {"a": "b", "b": "a"}}, ["b", "a"], pl.String),
        (["lo", "hi"], pl.Enum(["lo", "hi"]), {"mapping": {"lo": "z"}}, ["z", "hi"], pl.Enum(["z", "hi"])),
    ],
)
def test_map_values(data, dtype, options, expected, result):
    mapped = apply("map_values", data, dtype, **options)
    assert (mapped.to_list(), mapped.dtype) == (expected, result)


def test_a_value_that_cannot_stay_is_an_error():
    with pytest.raises(fe.FeatureError, match=r"map_values.*'x'.*'b'.*default"):
        apply("map_values", ["a", "b"], mapping={"a": 1})


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("set_missing", {}, "needs a rule"),
        ("set_missing", {"values": ["1"]}, "'x'.*give a number"),
        ("set_missing", {"between": (2, 1)}, "low, high"),
        ("set_missing", {"between": (date.min, None)}, "'x'.*give a number"),
        ("set_missing", {"pattern": "("}, "regular expression"),
        ("set_missing", {"pattern": "1"}, "'x'.*must be text"),
        ("map_values", {"mapping": {"1": 2}}, "'x'.*give a number"),
        ("map_values", {"mapping": {1: 2}, "default": "other"}, "one kind"),
        ("round_values", {"digits": 1, "significant": 1}, "not both"),
    ],
)
def test_faults_are_named_at_the_call(verb, options, message):
    with pytest.raises(fe.FeatureError, match=f"{verb}.*{message}"):
        getattr(pl.LazyFrame({"x": [1]}).fe, verb)("x", **options)


@pytest.mark.parametrize("places", [1, 2, 5])
def test_rounding_agrees_with_python(places):
    rng = np.random.default_rng(0)
    data = [*(rng.normal(size=500) * 10.0 ** rng.integers(-8, 9, 500)).tolist(), 0.0, 1000.0, math.inf]
    halves = [(each + 0.5) * 10**places for each in range(-200, 200)]
    assert apply("round_values", halves, digits=-places).to_list() == [round(x, -places) for x in halves]
    for digits in (places, -places):
        assert apply("round_values", data, digits=digits).to_list() == [round(x, digits) for x in data]
    assert apply("round_values", data, significant=places).to_list() == [float(f"{x:.{places}g}") for x in data]
    for x in data[:40]:
        assert apply("round_values", [x], significant=places).item() == float(f"{x:.{places}g}")
        assert apply("round_values", [x], digits=places).item() == round(x, places)


def test_rounding_huge_values_and_decimals():
    assert apply("round_values", [0.125, -255.0], significant=2).to_list() == [0.12, -260]
    assert apply("round_values", [1e308, 2.5], digits=5).to_list() == [1e308, 2.5]
    assert apply("round_values", [Decimal("1.015"), Decimal("1.025")], digits=2).to_list() == [1.02, 1.02]
