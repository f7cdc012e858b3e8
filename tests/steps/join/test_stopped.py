"""An event table that ends before the rows' windows begin."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import polars_fe as fe

RNG = np.random.default_rng(0)
DAYS = [date(2022, 1, 1) + timedelta(int(day)) for day in RNG.integers(0, 200, 6000)]
EVENTS = pl.DataFrame({"k": RNG.integers(0, 100, 6000), "day": DAYS, "x": 1.0})
TABLES = {"e": EVENTS}
ROWS = pl.DataFrame({"k": range(100), "day": date(2022, 6, 1)})
LATER = ROWS.with_columns(day=date(2022, 10, 1))
START, KEYS = fe.Pipeline(time="day"), {"table": "e", "by": "k"}
SUMS = START.join_stats("x", **KEYS, windows=["all", "30d"], stats=["sum", "mean"])


def problems(table):
    return dict(table.drop_nulls("problem")["column", "problem"].rows())


@pytest.mark.parametrize("pipe", [SUMS, START.join_latest("x", **KEYS, max_age="30d", gap="5d")], ids=["sum", "latest"])
def test_it_is_refused(pipe, tmp_path):
    pipe.fit(ROWS, tables=TABLES).save(tmp_path / "pipe.json")
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")
    with_stray = pl.concat([EVENTS, EVENTS[:1].with_columns(day=date(9999, 12, 31))])
    for rows, table in [(LATER, EVENTS), (pl.concat([LATER, ROWS]), EVENTS.lazy()), (LATER[:12], with_stray)]:
        with pytest.raises(fe.FeatureError, match=r"'e' stops at 2022-07-19.*30d"):
            pipe.transform(rows, tables={"e": table})


def test_what_chance_explains_is_scored():
    pipe = SUMS.fit(ROWS, tables=TABLES)
    goes_on = pl.concat([EVENTS, EVENTS.with_columns(pl.col("k") + 100, pl.col("day") + timedelta(90))])
    for rows, table in [(LATER[:3], EVENTS), (pl.concat([LATER[:1]] * 50), EVENTS), (LATER, goes_on)]:
        assert pipe.transform(rows, tables={"e": table})["e_x_sum_30d"].sum() == 0
    rare = {"e": EVENTS[:30]}
    assert SUMS.fit(ROWS, tables=rare).transform(LATER, tables=rare)["e_x_sum_30d"].sum() == 0


def test_a_window_that_is_dropped_is_no_reason():
    pipe = SUMS.keep("e_x_sum_all").fit(ROWS, tables=TABLES)
    assert pipe.transform(LATER, tables=TABLES)["e_x_sum_all"].sum() == EVENTS.height


def test_a_silence_that_training_met_is_told_and_then_accepted():
    with pytest.warns(UserWarning, match="'e' stops at 2022-07-19"):
        SUMS.fit_transform(pl.concat([ROWS, LATER]), tables=TABLES)
    assert SUMS.transform(LATER, tables=TABLES).height == 100


def test_check_takes_tables():
    pipe = fe.Pipeline(time="day").derive({"k": "raw - 1"}).join_stats("x", **KEYS, windows=["30d", "all"], stats="sum")
    rows, later = (each.select("day", raw=pl.col("k") + 1) for each in (ROWS, LATER))
    pipe.fit(rows, tables=TABLES)
    assert pipe.check(rows)["column"].to_list() == ["day", "raw"]
    fine = pipe.check(rows, tables=TABLES)
    assert fine["column"].to_list()[2:] == ["e.k", "e.day", "e.x", "e_x_sum_30d", "e_x_sum_all"] and not problems(fine)
    half = pipe.check(rows, tables={"e": EVENTS.filter(pl.col("k") < 50)})
    assert half["missing_then", "missing_now"].row(-1) == (0, 0.5)
    late = pipe.check(rows, tables={"e": EVENTS.filter(pl.col("day") < date(2022, 5, 4))})
    assert problems(late) == {"e_x_sum_30d": "fewer matches"}
    assert problems(pipe.check(later, tables=TABLES)) == {"e_x_sum_30d": "stopped"}
    assert problems(pipe.check(rows, tables={"e": EVENTS.clear()})) == dict.fromkeys(fine["column"][-2:], "empty")
    assert problems(pipe.check(rows, tables={"e": EVENTS.drop("x")})) == {"e.x": "absent", "e": "refused"}
    assert problems(pipe.check(rows.drop("raw"), tables=TABLES)) == {"raw": "absent", "e": "refused"}


def test_other_clocks_and_rows_without_a_time():
    def zoned(frame, zone):
        return frame.with_columns(pl.col("day").cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone))

    tables = {"e": zoned(EVENTS, "UTC")}
    pipe = SUMS.fit(zoned(ROWS, "Asia/Tokyo"), tables=tables)
    with pytest.raises(fe.FeatureError, match="stops at 2022-07-19"):
        pipe.transform(zoned(LATER, "Asia/Tokyo"), tables=tables)
    for blank in ("day", "k"):
        rows = zoned(LATER, "Asia/Tokyo").with_columns(pl.lit(None).alias(blank))
        assert pipe.transform(rows, tables=tables)["e_x_sum_30d"].sum() == 0
