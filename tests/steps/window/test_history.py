"""`transform(new, history=old)`."""

from datetime import datetime

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

KEYS = {"by": "g", "time": "t"}


def loans(rows=200):
    rng = np.random.default_rng(0)
    x = pl.Series(rng.normal(size=rows)).scatter(np.arange(0, rows, 4), None)
    columns = {"g": rng.choice(list("abc"), rows), "t": rng.permutation(rows), "x": x, "age": rng.normal(size=rows)}
    return pl.DataFrame({**columns, "bad": rng.integers(0, 2, rows)})


ALL = loans()
LATE = ALL["t"] >= 180
OLD, NEW = ALL.filter(~LATE), ALL.filter(LATE)


def chain():
    pipe = fe.Pipeline().scale_standard(["x", "age"]).impute_forward("x", **KEYS).keep(["g", "t", "x", "age"])
    return pipe.window_lag("x", **KEYS).window_decay("x_lag_1_by_g", half_life=9, **KEYS).drop("g").fit(OLD)


@pytest.mark.parametrize("history", [OLD, OLD.lazy(), OLD.select("x", "t", "g", other=1, x_lag_1_by_g=0)])
def test_new_rows_get_what_they_would_in_the_whole_table(history):
    pipe = chain()
    expected = pipe.transform(ALL).filter(LATE)
    assert_frame_equal(pipe.transform(NEW, history=history), expected)
    assert_frame_equal(pipe.transform(NEW.lazy(), history=history).head(3).collect(), expected.head(3))


def test_empty_frames():
    pipe = chain()
    alone = pipe.transform(pl.concat([OLD.with_columns(g=pl.lit("nobody")), NEW]))[OLD.height :]
    for no_past in (OLD.clear(), pl.DataFrame()):
        assert_frame_equal(pipe.transform(NEW, history=no_past), alone)
    assert_frame_equal(pipe.transform(NEW.clear(), history=OLD), alone.clear())


@pytest.mark.parametrize("label", [[], [pl.lit(None).alias("bad")], [pl.lit(None, pl.String).alias("bad")]])
def test_past_outcomes_feed_a_supervised_step_without_new_labels(label, tmp_path):
    pipe = fe.Pipeline().window_stats("bad", windows=[60], stats=["sum"], gap=20, **KEYS)
    pipe = pipe.bin_quantile("bad_sum_60_by_g", bins=3, target="bad", output="woe", suffix="_woe").fit(OLD)
    pipe.save(tmp_path / "pipe.json")
    new = NEW.drop("bad").with_columns(label)
    result = fe.Pipeline.load(tmp_path / "pipe.json").transform(new, history=OLD)
    assert result.columns == [*(name for name in OLD.columns if name in new), "bad_sum_60_by_g", "bad_sum_60_by_g_woe"]
    assert_frame_equal(result[new.columns], new)
    assert_frame_equal(result[:, -2:], pipe.transform(ALL).filter(LATE)[:, -2:])
    sums = [OLD.filter(pl.col("t").is_between(t - 80, t - 21), g=g)["bad"].sum() for g, t in new["g", "t"].rows()]
    assert result["bad_sum_60_by_g"].to_list() == sums


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["b"])])
def test_dtypes_are_interchangeable_and_new_rows_keep_theirs(text):
    old = pl.DataFrame({"g": ["a", "b"], "t": [1.5, 1.5], "x": [1.5, 2.5]}).cast({"g": pl.Enum(["b", "a"])})
    new = pl.DataFrame({"g": ["b"], "t": [2], "x": [7]}, schema={"g": text, "t": pl.UInt8, "x": pl.Int8})
    result = fe.Pipeline().window_lag("x", **KEYS).fit(new).transform(new, history=old)
    assert_frame_equal(result, new.with_columns(x_lag_1_by_g=2.5))


def test_times_of_other_units_and_zones_are_not_rounded():
    new = pl.DataFrame({"t": [datetime(2024, 1, 1)], "x": [1]}).cast({"t": pl.Datetime("ms", "UTC")})
    old = new.with_columns(pl.col("t").dt.cast_time_unit("ns").dt.offset_by("-5ns").dt.convert_time_zone("Asia/Tokyo"))
    pipe = fe.Pipeline().window_since("x", time="t").fit(new)
    assert_frame_equal(pipe.transform(new, history=old), new.with_columns(x_since=5 / 86_400e9), abs_tol=0)


def test_a_fill_takes_a_level_that_only_the_history_has():
    old, new = pl.DataFrame({"c": ["a"]}), pl.DataFrame({"c": [None, "b"]}, schema={"c": pl.Enum(["b"])})
    assert fe.Pipeline().impute_forward("c").fit(old).transform(new, history=old)["c"].to_list() == ["a", "b"]


def test_what_would_silently_lose_the_past_is_refused():
    pipe = fe.Pipeline().impute_mean("x").window_diff("x", **KEYS).fit(OLD)
    for name in ("g", "t", "x"):
        with pytest.raises(fe.FeatureError, match=f"'{name}'.*not in `history`"):
            pipe.transform(NEW, history=OLD.drop(name))
    current = fe.Pipeline().window_diff("x", include_current=True, **KEYS).fit(OLD)
    for name in ("g", "t", "x"):
        with pytest.raises(fe.FeatureError, match=f"'{name}'.*not in the frame"):
            current.transform(NEW.drop(name), history=OLD)
    with pytest.raises(fe.FeatureError, match=r"'x'.*String"):
        current.transform(NEW, history=OLD.cast({"x": pl.String}))
    with pytest.raises(fe.FeatureError, match="polars DataFrame"):
        current.transform(NEW, history=OLD.to_dict())


WINDOWS = [
    ("window_stats", {"windows": [5, 30]}),
    ("window_lag", {"lags": [2]}),
    ("window_diff", {}),
    ("window_pct_change", {"period": 3}),
    ("window_decay", {"half_life": 9}),
    ("window_since", {}),
]


@pytest.mark.parametrize(("verb", "options"), WINDOWS)
def test_later_rows_need_their_history(verb, options, tmp_path):
    getattr(fe.Pipeline(time="t"), verb)("x", by="g", **options).bin_width(cs.ends_with("_g")).fit(OLD).save(
        tmp_path / "pipe.json"
    )
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")
    for refused in (pipe.transform, pipe.monitor, lambda new: pipe.transform(new.lazy()).collect()):
        with pytest.raises(fe.FeatureError, match=r"ends at 179.*history="):
            refused(NEW)
    assert_frame_equal(pipe.transform(NEW, history=OLD), pipe.transform(ALL).filter(LATE))
    assert pipe.monitor(NEW, history=OLD)["count"].sum() == NEW.height * len(pipe.steps[1].columns)


def test_a_window_that_ends_after_training_needs_no_history():
    pipe = fe.Pipeline().window_stats("x", time="t", windows=[5], gap=2, stats="count").fit(OLD)
    assert pipe.transform(NEW.filter(pl.col("t") == 187))["x_count_5"].item() == 0
    with pytest.raises(fe.FeatureError, match="history="):
        pipe.transform(NEW.filter(pl.col("t") == 186))


@pytest.mark.parametrize("gap", [0, 6, 25])
@pytest.mark.parametrize("last", [180, 184, 199])
@pytest.mark.parametrize(("verb", "options"), WINDOWS)
def test_absent_outcomes_are_refused_just_where_they_would_count(verb, options, last, gap):
    pipe = getattr(fe.Pipeline(target="late").derive({"late": "x + 9"}), verb)("late", gap=gap, **KEYS, **options)
    old, new = (each.with_columns(pl.col("x").fill_null(0)) for each in (OLD, NEW.filter(pl.col("t") <= last)))
    pipe.fit(old)
    known, unknown = (pipe.transform(each, history=old)[pipe.features] for each in (new, new.with_columns(x=None)))
    if known.equals(unknown):
        assert_frame_equal(pipe.transform(new.drop("x"), history=old)[pipe.features], known)
    else:
        with pytest.raises(fe.FeatureError, match="'late': is absent from the new rows"):
            pipe.transform(new.drop("x"), history=old)
