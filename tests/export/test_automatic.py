"""What `fe.auto` writes runs on a record and in SQL, and a refusal names every step that does not."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from tests.export.runtimes import Onnx, Records, assert_agrees


def raw(rows=400):
    rng = np.random.default_rng(0)

    def moments():
        return [datetime(2021, 1, 1) + timedelta(seconds=each) for each in rng.uniform(0, 1e8, rows)]

    frame = pl.DataFrame(
        {
            "born": [date(1950, 1, 1) + timedelta(int(each)) for each in rng.integers(0, 15_000, rows)],
            "opened": [f"{each:%d/%m/%Y}" for each in moments()],
            "seen": moments(),
            "paid": pl.Series(moments()).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin"),
            "applied": [f"{each:%Y-%m-%dT%H:%M:%S}{rng.choice(['+08:00', '-05:00'])}" for each in moments()],
            "waited": pl.Series([timedelta(seconds=int(each)) for each in rng.normal(0, 1e6, rows)]).cast(
                pl.Duration("ns")
            ),
            "called": [time(each.hour, each.minute) for each in moments()],
            "has": [rng.choice(["tv", "Wi Fi", "a, b"], each).tolist() for each in rng.integers(0, 3, rows)],
            "amount": [f"${each:,.2f}" for each in rng.lognormal(7, 1, rows)],
            "home": rng.choice(["Rent", "rent ", "OWN", "own"], rows),
            "town": [f"town{each}" for each in rng.integers(0, 60, rows)],
        }
    )
    risk = frame["born"].dt.year() / 15 + frame["waited"].dt.total_days() / 12 + frame["has"].list.contains("tv")
    risk += rng.normal(size=rows)
    gaps = [pl.when(pl.lit(pl.Series(rng.random(rows) > 0.05))).then(name) for name in frame.columns]
    return frame.with_columns(gaps).with_columns(bad=risk > risk.median())


@pytest.fixture(scope="module", params=["trees", "linear", "scorecard"])
def fitted(request):
    return fe.auto(raw(), target="bad", time="applied", model=request.param).fit(raw())


def test_it_runs_in_sql(engine, fitted):
    assert_agrees(engine, fitted, raw().drop("bad").head(60))


def test_it_runs_on_a_record(fitted):
    assert_agrees(Records(), fitted, raw().drop("bad").head(60))


def test_formulas_count_days_and_seconds(runtime):
    moments = [datetime(2020, 2, 29, 23, 59, 59, 999_999), datetime(1969, 12, 31, 1, 0, 1, 250_000), datetime.max, None]
    lengths = [timedelta(hours=36), timedelta(milliseconds=-1), timedelta(days=-400, seconds=5), None]
    frame = pl.DataFrame({"t": moments, "length": lengths}).with_columns(day=pl.col("t").dt.date())
    formulas = {
        "seconds": "date_part('epoch', t)",
        "days": "cast(day as integer) - date_part('epoch', t) / 43200",
        "hours": "length / interval '1 hour'",
    }
    assert_agrees(runtime, fe.Pipeline().derive(formulas).drop(frame.columns).fit(frame), frame, lenient=True)


def test_the_items_of_a_list_are_tags(runtime, tmp_path):
    frame = pl.DataFrame({"has": [["TV ", "a, b"], ["[tv]", None, "'a'"], [], [None], [""], None, ["tv", "tv"]]})
    pipe = fe.Pipeline().encode_tags("has").fit(frame)
    if isinstance(runtime, Onnx):
        with pytest.raises(fe.FeatureError, match=r"encode_tags.*no ONNX form"):
            pipe.to_onnx(tmp_path / "tags.onnx")
    else:
        assert_agrees(runtime, pipe, frame)


@pytest.mark.parametrize("export", ["to_sql", "to_onnx", "to_pmml"])
def test_a_refusal_has_a_line_for_each_step(export, tmp_path):
    frame = raw().select("bad", "town", other="town", x=pl.col("born").dt.year(), t=pl.col("born").cast(int))
    pipe = fe.Pipeline(target="bad").encode_ngrams(["town", "other"]).impute_mean("x")
    pipe = pipe.window_stats("x", time="t", windows=[500, 900]).bin_quantile(pl.selectors.float(), output="woe")
    pipe = pipe.scorecard(pl.selectors.float()).fit(frame)
    with pytest.raises(fe.FeatureError, match="2 steps cannot be exported") as refusal:
        getattr(pipe, export)(str(tmp_path / "out"))
    lines = str(refusal.value).splitlines()[1:]
    assert [line.split(":")[0].strip() for line in lines] == ["encode_ngrams", "window_stats"]


@pytest.mark.parametrize("model", ["trees", "scorecard"])
def test_names_that_differ_by_case_run_in_sql(duckdb, model):
    frame = pl.DataFrame({"Score": [1, 2, 1, 2, 2, 1] * 30, "grade": [*"aAb"] * 60, "bad": [0, 1, 0, 1, 0, 0] * 30})
    pipe = fe.auto(frame, target="bad", model=model).fit(frame)
    assert_agrees(duckdb, pipe, frame.drop("bad").head(6))
