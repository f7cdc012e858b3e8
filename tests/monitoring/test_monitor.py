import numpy as np
import polars as pl
import pytest
from pytest import approx

import polars_fe as fe
from polars_fe.steps.binning import stability
from tests.steps.scorecard.loans import FEATURES, binned, make_loans

TRAIN, NEW = make_loans(), make_loans(seed=1).with_columns(pl.col("age") - 0.5)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_loaded_pipeline_finds_its_training_rows_unmoved(weight, tmp_path):
    pipe = fe.Pipeline().impute_mean("debt").scale_minmax("age")
    pipe = pipe.bin_ks(FEATURES, target="bad", weight=weight, output="woe").scorecard(target="bad", weight=weight)
    pipe.fit(TRAIN).save(tmp_path / "card.json")
    table = fe.Pipeline.load(tmp_path / "card.json").monitor(TRAIN.lazy(), target="bad", weight=weight)
    bins = table.filter(step=2).select("column", "label", "count", "events")
    assert bins.equals(pipe.steps[2].table()[bins.columns])
    assert table["psi"].abs().max() == 0
    assert table["event_rate"].equals(table["expected_event_rate"])
    assert table.filter(column="score")["share"].to_list() == approx([0.1] * 10 + [0], abs=0.04)


def test_groups_are_read_before_the_steps_change_them():
    pipe = binned(output="index").fit(TRAIN)
    table = pipe.monitor(NEW, by="job").filter(column="age", job="free").drop_nulls("bin")
    old, new = (np.bincount(pipe.transform(frame)["age"]) / frame.height for frame in (TRAIN, NEW.filter(job="free")))
    assert table["psi"].to_numpy() == approx((new - old) * np.log(new / old))


def test_a_new_level_shows():
    table = binned().fit(TRAIN).monitor(NEW.with_columns(job=pl.lit("pilot"))).filter(column="job")
    assert table.filter(pl.col("count") > 0)["label"].to_list() == ["unlisted"]
    assert 1 < table["psi"].sum() < np.inf


def test_event_rates_are_among_known_outcomes():
    words = pl.col("bad").replace_strict({0: "good", 1: "bad"})
    pipe = fe.Pipeline().bin_custom("age", cuts=[], target="bad", event="bad").fit(TRAIN.with_columns(words))
    young = pl.DataFrame({"age": 1.0, "month": [1, 1, 1, 2, 3], "bad": ["bad", "good", None, "good", None]})
    table = pipe.monitor(young, by="month", target="bad").drop_nulls("bin")
    assert table.select("count", "events", "event_rate").rows() == [(3, 1, 0.5), (1, 0, 0), (1, 0, None)]
    assert pipe.monitor(young.tail(2), target="bad")["event_rate"][0] == 0
    assert pipe.monitor(young.with_columns(bad=None), target="bad")["event_rate"][0] is None
    with pytest.raises(fe.FeatureError, match=r"monitor.*'bad'.*got 0, 1"):
        pipe.monitor(NEW, target="bad")


def test_it_is_one_streaming_query(monkeypatch):
    pipe, plans = binned().scorecard(target="bad").fit(TRAIN), []
    monkeypatch.setattr(stability, "collect", lambda plan, streaming: plans.append(plan) or plan.collect())
    pipe.monitor(NEW.lazy(), by=pl.col("day").dt.truncate("1mo"), target="bad", weight="w")
    [graph] = [plan.show_graph(engine="streaming", plan_stage="physical", raw_output=True) for plan in plans]
    assert not [node for node in ("in-memory-map", "columnar-function") if node in graph]


def test_mistakes_are_named():
    with pytest.raises(fe.FeatureError, match=r"monitor.*no bins"):
        fe.Pipeline().scale_minmax("age").fit(TRAIN).monitor(NEW)
    pipe = binned().fit(TRAIN)
    for options, named in [({"target": "w"}, "'w'"), ({"weight": "age"}, "'age'"), ({"by": "month"}, "'month'")]:
        with pytest.raises(fe.FeatureError, match=f"monitor.*{named}"):
            pipe.monitor(NEW, **options)


def test_keep_does_not_drop_what_is_being_counted():
    frame = pl.DataFrame({"x": [0, 1, 2, 3], "month": [1, 1, 2, 2], "outcome": [0, 1, 1, 1]})
    binned = fe.Pipeline().bin_custom("x", cuts=[2])
    plain, kept = (each.fit(frame).monitor(frame, by="month", target="outcome") for each in (binned, binned.keep("x")))
    assert kept.equals(plain)


@pytest.mark.parametrize(
    "start",
    [
        fe.Pipeline(target="bad"),
        fe.Pipeline(target="bad", weight="w").drop_missing_rows("bad"),
        fe.Pipeline(target="bad").outlier_drop("age", factor=0.2).encode_target("job"),
        fe.Pipeline(target="bad").bin_quantile("debt", suffix="_bin").encode_woe("debt_bin", weight="w"),
    ],
)
@pytest.mark.parametrize("young", [False, True])
def test_the_training_rows_have_not_moved_from_themselves(start, young, tmp_path):
    train = make_loans().with_columns(pl.when((pl.col("age") < 0.5) | (not young)).then("bad").alias("bad"))
    start.bin_ks(["debt", "age", "job"], output="woe").scorecard().fit(train).save(tmp_path / "card.json")
    watch = fe.Pipeline.load(tmp_path / "card.json").monitor(train)
    assert watch["psi"].abs().sum() < 1e-12
    assert watch["share"].to_list() == approx(watch["expected_share"].to_list())


def test_no_two_sets_of_bins_share_a_name():
    pipe = binned("age", suffix="_woe").scorecard(target="bad").bin_width("age", suffix="_bin").bin_quantile("score")
    watch = pipe.fit(make_loans()).monitor(make_loans(seed=1))
    assert watch["column"].unique(maintain_order=True).to_list() == ["age", "score", "age (step 2)", "score (step 3)"]


def test_one_class_that_the_fit_never_saw_is_not_taken_for_no_events(tmp_path):
    words = TRAIN.with_columns(pl.col("bad").replace_strict({0: "good", 1: "bad"}))
    fe.Pipeline().bin_custom("age", cuts=[], target="bad", event="bad").fit(words).save(tmp_path / "pipe.json")
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")
    for word, rate in [("good", 0), (" Good", 0), ("BAD", 1)]:
        assert pipe.monitor(pl.DataFrame({"age": [1.0], "bad": word}), target="bad")["event_rate"][0] == rate
    with pytest.raises(fe.FeatureError, match=r"monitor.*must hold 'bad' or 'good', as at fit; got 'bda'"):
        pipe.monitor(pl.DataFrame({"age": [1.0], "bad": "bda"}), target="bad")
    assert pipe.monitor(pl.DataFrame({"age": [1.0], "later": "paid"}), target="later")["event_rate"][0] == 0


@pytest.mark.parametrize("binner", ["bin_optimal", "bin_joint"])
def test_a_column_that_the_card_leaves_out_is_not_counted_nor_asked_for(binner, tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 2000))
    frame = pl.DataFrame({"x": x, "noise": [f"{each:.1%}" for each in noise], "bad": x + rng.logistic(size=2000) > 1})
    bins = getattr(fe.Pipeline(target="bad").parse_numbers("noise"), binner)(["x", "noise"], output="woe")
    pipe = bins.scorecard(select="stepwise", max_columns=1).fit(frame)
    for rows in (frame, frame.drop("noise").lazy()):
        table = pipe.monitor(rows)
        assert set(table["column"]) == {"x", "score"} and table["psi"].sum() == pytest.approx(0)
        pipe.report(tmp_path / "report.html", rows)
        pipe.to_excel(tmp_path / "card.xlsx", {"train": rows})
