"""Checking a new file against the baselines of a fit, and reading it with the fitted dtypes."""

import math
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.summaries.baselines import hashes_of, holds, sketch_of
from polars_fe.summaries.survey import Questions
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, each_of
from tests.engine.test_chains import watched
from tests.formats.test_frozen import FOLDERS


def by_column(table):
    return {row["column"]: row for row in table.to_dicts()}


def saved(pipe, folder):
    pipe.save(folder / "pipe.json")
    return (folder / "pipe.json").read_text("utf-8")


def long_table(rows=300_000):
    """Sorted, with a period of 16 rows, and with rare levels and extremes that a sample would miss."""
    rng, index = np.random.default_rng(0), np.arange(rows)
    frame = pl.DataFrame({"trend": index, "month": index % 16, "x": rng.standard_t(2, rows)})
    shop = "shop" + pl.Series((rng.zipf(1.3, rows) - 1) % 20_000).cast(pl.String)
    return frame.with_columns(pl.col("x").replace(frame["x"][7], math.nan), shop=shop, id=pl.format("u{}", "trend"))


@each_of(CASES)
def test_the_training_rows_pass_and_come_back_from_csv(case):
    pipe = case.pipeline().fit(case.table, progress=False)
    table = pipe.check(case.table)
    assert set(pipe.inputs) <= set(table["column"])
    assert table["problem"].null_count() == table.height
    assert table["missing_then"].equals(table["missing_now"])
    assert (table.select("unseen", "out_of_range", "psi").fill_null(0).to_numpy() == 0).all()
    read = pl.read_csv(case.table.write_csv().encode(), schema_overrides=pipe.schema)
    assert_close(pipe.transform(read), pipe.transform(case.table), check_dtypes=False)


def test_figures_agree_with_counting_by_hand(tmp_path):
    train = pl.DataFrame({"job": ["a"] * 6 + ["b"] * 3 + [None], "age": [20.0] * 5 + [40.0] * 4 + [math.nan]})
    new = pl.DataFrame({"job": ["A ", "b", "c", "d", "d", None, " ", "a"], "age": [10, 20, 20, 40, 41, 99, None, 20]})
    saved(fe.Pipeline().encode_ordinal("job").fit(train), tmp_path)
    job, age = fe.Pipeline.load(tmp_path / "pipe.json").check(new).to_dicts()
    assert (job["missing_then"], job["missing_now"], job["unseen"], job["examples"]) == (0.1, 0.25, 0.375, ["d", "c"])
    assert (age["dtype_then"], age["dtype_now"], age["missing_then"]) == ("Float64", "Int64", 0.1)
    assert (age["out_of_range"], age["unseen"], age["problem"]) == (0.375, None, None)
    shares = [(0.5, 4 / 8), (0.4, 3 / 8), (0.1, 1 / 8)]
    assert age["psi"] == pytest.approx(sum((now - then) * math.log(now / then) for then, now in shares))


def test_psi_agrees_with_the_report():
    rng = np.random.default_rng(1)
    old, new = (
        pl.DataFrame({"x": rng.normal(shift, size=50_000), "c": rng.binomial(2, 0.4 + shift / 3, 50_000).astype(str)})
        for shift in (0, 0.5)
    )
    expected = new.fe.psi(cs.all(), reference=old)["psi"].to_list()
    assert fe.Pipeline().fit(old).check(new)["psi"].to_list() == pytest.approx(expected, rel=0.1)


def test_what_transform_passes_over_in_silence():
    train = TABLE.with_columns(shop=pl.format("s{}", "n"), code=pl.col("h") * 10, postcode=pl.lit("02134"))
    pipe = fe.Pipeline(target="y", ids="t").encode_target(["shop", "code"]).drop("z").fit(train)
    new = train.with_columns(pl.col("code") + 0.5, a=None, postcode=2134).drop("b", "y")
    new = new.with_columns(shop=pl.format("x-{}", "shop"), g=pl.col("g").str.to_uppercase())
    pipe.transform(new)
    found = by_column(pipe.check(new))
    assert not {"y", "t", "z"} & found.keys()
    problems = {name: row["problem"] for name, row in found.items() if row["problem"]}
    respelled = dict.fromkeys(["shop", "code", "g"], "new levels")
    assert problems == {"a": "empty", "b": "absent", "postcode": "other type", **respelled}
    for name in ("shop", "code", "g"):  # No step reads `g`, so a model would meet its new spelling.
        assert found[name]["unseen"] + found[name]["missing_now"] == pytest.approx(1)
    assert min(found[name]["psi"] for name in ("a", "shop", "code", "g")) > 1
    assert found["postcode"]["psi"] is None
    assert_frame_equal(pipe.check(new.lazy()), pipe.check(new))
    assert pipe.check(new.clear())["psi"].null_count() == len(found)


def test_a_long_table_is_sampled_evenly_and_nothing_of_it_is_called_new(tmp_path):
    frame = long_table()
    pipe = fe.Pipeline().impute_mean("x").fit(frame)
    found = by_column(pipe.check(frame))
    assert [found[name]["out_of_range"] for name in ("trend", "month", "x")] == [0, 0, 0]
    assert (found["shop"]["unseen"], found["id"]["unseen"], found["x"]["missing_then"]) == (0, None, 1 / frame.height)
    assert max(found[name]["psi"] for name in ("trend", "month", "x", "shop")) < 0.005
    text = saved(pipe, tmp_path)
    assert "shop1" not in text and "u123" not in text
    assert len(text) < 5000 + 2 * frame["shop"].n_unique()


@pytest.mark.parametrize("memory", [1024, 1])
@pytest.mark.parametrize("steps", [slice(0), slice(1), slice(2), slice(2, 3), slice(4)], ids=str)
def test_every_source_gives_the_same_baselines_and_is_run_once(steps, memory, tmp_path):
    frame = long_table(40_000)
    frame.write_parquet(tmp_path / "table.parquet", row_group_size=7000)
    pipe = fe.Pipeline().round_values("x", digits=1).scale_minmax("month").outlier_drop("x").impute_median("x")[steps]
    expected, (plan, runs) = repr(pipe.fit(frame)._chain.baselines), watched(frame)
    with fe.Config(memory_mb=memory):
        for source in (plan, pl.scan_parquet(tmp_path / "table.parquet")):
            assert repr(pipe.fit(source)._chain.baselines) == expected
    assert len(runs) == 1


def test_a_long_columns_range_and_gaps_are_those_of_every_row():
    values = np.random.default_rng(0).normal(size=600_001)
    rows = pl.DataFrame({"plain": values}).with_row_index("row")
    x, row = pl.col("plain"), pl.col("row")
    frame = rows.select(
        "plain",
        hidden=pl.when(x.abs() < 2).then(x),
        nans=pl.when(row % 7 == 0).then(math.nan).when(row % 5 > 0).then(x),
        infinite=pl.when(row == 600_000).then(math.inf).otherwise(x),
        empty=pl.when(row % 2 == 0).then(math.nan),
    )
    baselines = Questions(dict.fromkeys(frame.columns, "amounts")).answered(frame, frame.columns)
    for column in frame:
        present, baseline = column.drop_nulls().drop_nans(), baselines[column.name]
        assert baseline.missing == frame.height - present.len()
        ends = {"hidden": (-2, 2), "infinite": (-5, math.inf), "empty": (None, None)}.get(column.name, (-5, 5))
        assert (baseline.low, baseline.high) == ends  # The least and the greatest value, rounded outwards.
        assert all(ends[0] <= end <= ends[1] for end in (present.min(), present.max()) if end is not None)


def test_the_baselines_of_a_small_frame_take_no_query(monkeypatch):
    days = pl.Series([0, 1, None]).cast(pl.Date)
    frame = pl.DataFrame({"x": [1.0, math.nan, None], "day": days, "job": ["a", "b", None], "other": 0})
    monkeypatch.delattr(pl.LazyFrame, "collect")
    baselines = Questions({"x": "amounts", "day": "amounts", "job": "levels"}).answered(frame, frame.columns)
    assert {name: each.missing for name, each in baselines.items()} == {"x": 2, "day": 1, "job": 1}


def test_columns_that_cannot_be_features_are_not_read():
    plan, runs = watched(TABLE)
    fe.Pipeline().impute_median("a").keep(["a", "b"]).fit(plan)
    assert runs == [{"a", "b"}]


def test_every_dtype_is_checked_saved_and_read(tmp_path):
    moments = [datetime(2024, 1, 1, 12), datetime(2024, 3, 1, 1, 2, 3, 4)]
    frame = pl.DataFrame(
        {
            "^a$": [1, 2],
            "*": ["x", "y"],
            "narrow": pl.Series([3.99, 0.1], dtype=pl.Float32),
            "endless": [-math.inf, math.inf],
            "large": [2**62, 2**62 + 1],
            "money": [Decimal("1.10"), Decimal("2.25")],
            "flag": [True, False],
            "day": [date(2024, 1, 1), date(2024, 3, 1)],
            "moment": pl.Series(moments, dtype=pl.Datetime("ns")),
            "zoned": pl.Series(moments).dt.replace_time_zone("Asia/Tokyo"),
            "clock": [time(1), time(13, 45)],
            "grade": pl.Series(["secret", "b"], dtype=pl.Enum(["secret", "b"])),
            "kind": pl.Series(["01", "02"], dtype=pl.Categorical),
            "none": [None, None],
        }
    )
    odd = frame.with_columns(tags=[1], wait=timedelta(1), raw=b"x", thing=pl.Series([object(), 1], dtype=pl.Object))
    for source in (odd, odd.lazy().filter(pl.col("large") > 0)):
        assert "secret" not in saved(fe.Pipeline().fit(source), tmp_path)
        pipe = fe.Pipeline.load(tmp_path / "pipe.json")
        read = pl.read_csv(frame.write_csv().encode(), schema_overrides=pipe.schema)
        assert read.drop("money").rows() == frame.drop("money").rows()
        other = read.with_columns(
            pl.col("day").cast(pl.Datetime("ms")),
            pl.col("moment").dt.cast_time_unit("us"),
            pl.col("zoned").dt.convert_time_zone("UTC"),
            pl.col("flag").cast(pl.Int8),
            narrow=pl.Series([3.99, 0.1]),
        )
        for table in (pipe.check(odd), pipe.check(other).filter(pl.col("problem").ne_missing("absent"))):
            assert table["problem"].null_count() == table.height
            assert (table.select("unseen", "out_of_range", "psi").fill_null(0).to_numpy() == 0).all()
            assert table["psi"].count() >= frame.width


def test_constants_and_empty_columns_show_a_change():
    pipe = fe.Pipeline().fit(
        pl.DataFrame({"zero": [0] * 50, "same": 7.5, "none": pl.Series([None] * 50, dtype=pl.Int8)})
    )
    table = pipe.check(pl.DataFrame({"zero": [1] * 50, "same": 7.4, "none": "text"}))
    assert table["psi"].min() > 1
    assert table["problem"].to_list() == [None] * 3


def test_text_that_is_parsed_keeps_no_levels():
    pipe = fe.Pipeline().parse_numbers("pay").fit(pl.DataFrame({"pay": ["1,200", "900"]}))
    for new in (pl.DataFrame({"pay": ["77", None]}), pl.DataFrame({"pay": [77, None]})):
        assert pipe.check(new).select("problem", "missing_now", "unseen").row(0) == (None, 0.5, None)


@pytest.mark.parametrize("has_estimate", [True, False], ids=["today", "early file"])
def test_respelled_rare_levels_show(has_estimate):
    train = pl.DataFrame({"id": [f"C{i % 300}" for i in range(1500)]})
    pipe = fe.Pipeline().encode_ordinal("id").fit(train)
    if not has_estimate:
        pipe._chain.baselines["id"] = replace(pipe._chain.baselines["id"], novelty=None)
    problem, unseen, psi = pipe.check(train.select(id="X" + pl.col("id")))["problem", "unseen", "psi"].row(0)
    assert (problem, unseen) == ("new levels", 1) and psi > 1
    assert pipe.check(train)["problem", "psi"].row(0) == (None, 0)


@pytest.mark.parametrize("rows", [1500, 100_000])
@pytest.mark.parametrize("power", [1.05, 1.2, 2])
def test_a_fresh_sample_of_a_long_tail_is_no_alarm(power, rows):
    rng = np.random.default_rng(0)
    train, fresh = (pl.DataFrame({"id": rng.zipf(power, rows).astype(str)}) for _ in range(2))
    pipe = fe.Pipeline().fit(train)
    problem, unseen, psi = pipe.check(fresh)["problem", "unseen", "psi"].row(0)
    assert problem is None and unseen > 0 and psi < 0.05
    assert pipe.check(fresh.select(pl.col("id") + "x"))["problem"].item() == "new levels"


def test_pieces_and_frozen_steps_keep_the_baselines_that_still_hold():
    frame = TABLE.select("a", "b", "c")
    pipe = fe.Pipeline().scale_standard("a").impute_mean("a").fit(frame)
    assert pipe[1:].check(frame)["psi"].to_list() == [None, 0, 0]
    assert_frame_equal((pipe[:1] + pipe[1:]).check(frame), pipe.check(frame))
    assert_frame_equal(pipe.frozen().scale_minmax("b").fit(frame[:9]).check(frame), pipe.check(frame))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_old_file_gives_what_it_can(folder):
    pipe, rows = fe.Pipeline.load(folder / "pipeline.json"), pl.read_parquet(folder / "input.parquet")
    name = pipe.inputs[0]
    found = by_column(pipe.check(rows.drop(name)))
    assert {name: row["problem"] for name, row in found.items() if row["problem"] == "absent"} == {name: "absent"}
    assert all(found[each]["dtype_then"] == found[each]["dtype_now"] for each in pipe.inputs[1:])
    assert set(pipe.inputs) <= pipe.schema.keys()
    assert list(pipe.sources) == pipe.features


def test_the_schema_leaves_room_for_next_month():
    train = pl.DataFrame(
        {
            "id": pl.Series([1, 2], dtype=pl.Int8),
            "postcode": ["02134", "10001"],
            "grade": pl.Series(["1", "2"], dtype=pl.Enum(["1", "2"])),
            "day": [date(2024, 1, 1)] * 2,
            "income": [10, 30],
            "bad": [0, 1],
        }
    )
    pipe = fe.Pipeline(target="bad", ids="id").encode_ordinal(["postcode", "grade"]).scale_minmax("income").fit(train)
    file = b"income,id,postcode,grade,day\n" + b"20,1,10001,1,2024-02-01\n" * 200 + b"12.5,9007199254740993,02134,3,\n"
    result = pipe.transform(pl.read_csv(file, schema_overrides=pipe.schema))
    assert (result.row(0), result.row(-1)) == ((1, 1, 0, date(2024, 2, 1), 0.5), (2**53 + 1, 0, -1, None, 0.125))


@pytest.mark.parametrize(("levels", "mistaken"), [(100, 1e-4), (100_000, 0.01)])
def test_a_sketch_holds_all_its_levels_and_few_others(levels, mistaken):
    known, others = hashes_of(f"a{each}" for each in range(levels)), hashes_of(f"b{each}" for each in range(100_000))
    sketch = sketch_of(known)
    assert holds(sketch, known).all()
    assert holds(sketch, others).mean() < mistaken


def test_a_saved_sketch_never_changes_its_meaning():
    assert hashes_of(["é"]).tolist() == [[2344557259, 790229999]]
    assert np.flatnonzero(np.unpackbits(sketch_of(hashes_of(["é"])))).tolist() == [185, 435, 703, 995, 1317, 1771, 2003]


def test_a_column_that_is_dropped_unread_does_not_stop_the_reader():
    pipe = fe.Pipeline().keep("x").fit(pl.DataFrame({"x": [1], "unused": [2]}))
    assert pipe.transform(pl.read_csv(b"x,unused\n1,0.0", schema_overrides=pipe.schema)).rows() == [(1,)]
