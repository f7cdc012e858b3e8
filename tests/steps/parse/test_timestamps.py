import random
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

import polars_fe as fe
from tests.steps.parse.test_numbers import WIDE


def parse(values, **options):
    return pl.DataFrame({"t": values}).fe.parse_timestamps("t", **options)["t"]


def test_mixed_units_agree_with_datetime():
    rng = random.Random(0)
    seconds = [rng.randrange(315_532_800, 4_133_980_800) for _ in range(300)]
    counts = [each * 1000 ** rng.randrange(4) for each in seconds]
    expected = [datetime.fromtimestamp(each, UTC) for each in seconds]
    for spell in (int, str, " {:,} ".format, "{}.0".format, lambda count: str(count).translate(WIDE)):
        assert parse([spell(count) for count in counts]).to_list() == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_given_unit_agrees_with_pandas(unit):
    counts = [-86_401, 1, 1_563_580_801]
    expected = pd.to_datetime(counts, unit=unit).as_unit("ns").asi8.tolist()
    assert parse(counts, unit=unit).dt.epoch("ns").to_list() == expected


def test_fractions_are_kept():
    expected = datetime(2019, 7, 20, 0, 0, 0, 250_000, UTC)
    assert parse([1563580800.25]).item() == parse(["1563580800.25"]).item() == expected


def test_datetimes_keep_their_instant():
    moment = datetime(2019, 7, 20, 1, tzinfo=UTC)
    assert parse(pl.Series([moment]).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ms")).item() == moment


def test_codes_are_missing():
    assert parse(["0", "0.0", " ffff", "", None]).null_count() == 5
    assert parse(pl.Series([-1, 2**64 - 1], dtype=pl.Int128), invalid=["-1", 2**64 - 1]).null_count() == 2


@pytest.mark.parametrize("value", [20190720, "86400", 10**10, "1.56358E+12", "soon", float("inf"), "9" * 30])
def test_other_values_are_refused(value):
    with pytest.raises(fe.FeatureError, match=r"parse_timestamps.*'t'.*unit"):
        parse([value])
    assert parse([value], strict=False).item() is None
