"""Checking text that a parser reads."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.summaries.baselines import Baseline
from tests.engine.test_chains import watched

FIGURES = ["problem", "missing_then", "missing_now", "out_of_range", "psi"]


def table(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    pay = [f"${each:.2f}" for each in rng.lognormal(4, 1, rows)]
    day = [str(date(2024, 1, 1) + timedelta(each)) for each in rng.integers(0, 100, rows).tolist()]
    gap = pl.int_range(rows) % 10 == 0
    return pl.DataFrame({"pay": pay, "day": day}).select(pl.when(~gap).then(pl.all()).otherwise(pl.lit("N/A")))


def pipeline(**options):
    cleaned = fe.Pipeline().set_missing(["pay", "day"], values=["", "N/A", "-999"])
    return cleaned.parse_numbers("pay", **options).parse_dates("day", **options)


def filled(pay, day):
    return pl.DataFrame({"pay": [pay] * 20, "day": [day] * 20})


def test_the_figures_are_those_of_the_parsed_values(tmp_path):
    train, new = table(30_000), table(seed=1).vstack(filled("$99999999", "1999-01-01"))
    pipeline().fit(train).save(tmp_path / "pipe.json")
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")
    expected = fe.Pipeline().fit(pipe.transform(train)).check(pipe.transform(new))
    for frame in (new, new.lazy(), new.cast(pl.Categorical), pipe.transform(new)):
        assert_frame_equal(pipe.check(frame).select(FIGURES), expected.select(FIGURES))
    assert pipe.check(train)["dtype_then", "dtype_now", "out_of_range"].rows() == [("String", "String", 0)] * 2


@pytest.mark.parametrize("gap", ["", "N/A", None])
def test_an_emptied_column_shows(gap):
    found = pipeline().fit(table()).check(filled(gap, gap))
    assert found["problem", "missing_then", "missing_now"].rows() == [("empty", 0.1, 1)] * 2
    assert found["psi"].min() > 1


def test_far_values_are_out_of_range():
    found = pipeline().fit(table()).check(filled("$99999999", "1999-01-01"))
    assert found["out_of_range"].to_list() == [1, 1] and found["psi"].min() > 1


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("texts", [("ask", "soon"), ("€5", "01/02/2024"), ("123456789012345678", "1/2/24")])
def test_unreadable_text_is_reported(texts, strict):
    found = pipeline(strict=strict).fit(table()).check(table(80).vstack(filled(*texts)))
    assert found["problem", "missing_now", "examples"].rows() == [("unreadable", 0.28, [text]) for text in texts]


def test_a_usual_share_of_unreadable_text_is_no_problem():
    train = table(380).vstack(filled("ask", "soon"))
    pipe = pipeline(strict=False).fit(train)
    assert pipe.check(train)["problem", "psi"].rows() == [(None, 0)] * 2
    assert pipe.check(train.tail(60))["problem"].to_list() == ["unreadable"] * 2


def test_other_types_are_read_as_transform_reads_them():
    pipe = pipeline().fit(table())
    assert pipe.check(filled(-999, 20240201))["problem", "out_of_range"].rows() == [("empty", 0), (None, 0)]
    assert pipe.check(filled(True, [1]))["problem", "psi"].rows() == [("other type", None)] * 2
    assert pipe.check(table().drop("pay"))["problem"].to_list() == ["absent", None]
    assert pipe.check(table().clear())["problem", "psi"].rows() == [(None, None)] * 2


def test_the_text_is_followed_through_names_cleaning_and_fills():
    train = pl.DataFrame({"Net Pay": ["$1", "FREE", None, "$3"]})
    pipe = fe.Pipeline().clean_names("Net Pay")
    pipe = pipe.map_values("Net_Pay", mapping={"FREE": "0"}).impute_constant("Net_Pay", value="2")
    pipe = pipe.parse_numbers("Net_Pay", suffix="_number").fit(train)
    new = pl.DataFrame({"Net Pay": ["FREE", "$9", None, None]})
    assert pipe.check(new)["problem", "missing_then", "missing_now", "out_of_range"].row(0) == (None, 0.25, 0.5, 0.25)


class FillWithTwo(fe.StatelessStep, accepts={"text"}, moves_values=True):
    def express(self, x):
        return x.expr.fill_null("2")


def test_a_users_fill_hides_no_gaps():
    train = pl.DataFrame({"pay": ["$1", "$2", None, "$3"]})
    pipe = fe.Pipeline().add(FillWithTwo(), "pay").parse_numbers("pay").fit(train)
    assert pipe.check(train[1:3])["missing_then", "missing_now"].row(0) == (0.25, 0.5)


def test_a_lag_is_no_fill():
    train = pl.DataFrame({"pay": ["$1", "$2", "$3", "$1"], "month": range(4)})
    pipe = fe.Pipeline(time="month").window_lag("pay").parse_numbers("pay_lag_1").fit(train)
    assert pipe.check(train.with_columns(pay=pl.Series(["$1", "$2", "$3", "$9"])))["unseen"][0] == 0.25


@pytest.mark.parametrize("memory", [1024, 1])
@pytest.mark.parametrize("learns", [True, False])
def test_every_source_gives_the_same_baselines_and_is_run_once(learns, memory, tmp_path):
    frame = table(60_000)
    frame.write_parquet(tmp_path / "table.parquet", row_group_size=7000)
    pipe = pipeline() if learns else pipeline()[:1].parse_numbers("pay", units={"$": 1}).impute_mean("pay")
    expected, (plan, runs) = repr(pipe.fit(frame)._chain.baselines), watched(frame)
    with fe.Config(memory_mb=memory):
        for source in (plan, pl.scan_parquet(tmp_path / "table.parquet")):
            assert repr(pipe.fit(source)._chain.baselines) == expected
    assert len(runs) == 1


def test_text_is_never_compared_with_parsed_values():
    train = table()
    pipe = pipeline().fit(train)
    assert pipe[:1].check(train)["problem", "psi"].rows() == [(None, None)] * 2
    assert_frame_equal((pipe[:1] + pipe[1:]).check(train), pipe.check(train))
    pipe._chain.baselines["pay"] = Baseline(rows=1000, missing=0)  # As in an early file.
    assert pipe.check(filled("N/A", ""))["problem", "missing_then"].rows() == [("empty", None), ("empty", 0.1)]
