import json
import math
import os
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.storage.codec import decode, encode
from tests.contract.harness import TABLE

MOMENT = datetime(2020, 3, 1, 2, 3, 4, 5, tzinfo=ZoneInfo("Asia/Shanghai"))
SCALARS = [
    0.1 + 0.2,
    -math.inf,
    2**70,
    "年",
    True,
    MOMENT,
    date(1, 1, 1),
    time(1, 2),
    timedelta(-1, 2, 3),
    Decimal("1.10"),
]


def round_trip(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "pipe.json"
    fe.Pipeline().scale_standard("a").fit(TABLE).save(path)
    return path


@pytest.mark.parametrize("value", [*SCALARS, (1, None), {"$": 1}, {None: "best", -9: 0}])
def test_values_come_back_exactly(value):
    assert repr(round_trip(value)) == repr(value)


def test_frames_and_arrays_come_back_exactly():
    frame = pl.DataFrame({str(i): [value, None] for i, value in enumerate(SCALARS)}).with_columns(
        nanos=pl.lit(1_700_000_000_123_456_789).cast(pl.Datetime("ns")),
        narrow=pl.lit(0.1, pl.Float32),
        enum=pl.lit("a", pl.Enum(["b", "a"])),
        nested=pl.concat_list(1, 2),
        nothing=None,
    )
    assert_frame_equal(round_trip(frame), frame, check_exact=True)
    array = np.array([[0.1, np.nan], [np.inf, 5e-324]])
    np.testing.assert_array_equal(round_trip(array), array, strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"min_count": 20', '"min_count": 21'),
        lambda text: text.replace('"format_version": 3', '"format_version": 0'),
        lambda text: text.replace('"format_version": 3', '"format_version": 1'),
        lambda text: text.replace('"target": null', '"target": "y"'),
    ],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(fe.FeatureError, match=r"load.*pipe\.json.*damaged"):
        fe.Pipeline.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"format_version": 99}))
    with pytest.raises(fe.FeatureError, match=r"99.*upgrade"):
        fe.Pipeline.load(saved)


def test_a_reindented_file_still_loads(saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=2), newline="\r\n", encoding="utf-8-sig")
    assert fe.Pipeline.load(saved).steps[0].columns == ["a"]


@pytest.mark.parametrize(
    "value", [{"$": "os.system", "command": "true"}, {"$": "dtype", "value": ["parse_into_dtype"]}]
)
def test_only_known_classes_are_built(value):
    with pytest.raises((fe.FeatureError, TypeError)):
        decode(value)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fe.Pipeline().scale_minmax("b").fit(TABLE).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])
