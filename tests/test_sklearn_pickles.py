"""What a pickled transformer holds, pipelines that make their own label, and those that are already fitted."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import polars_fe as fe

RNG = np.random.default_rng(0)
ROWS = pl.DataFrame({"t": range(120), "k": RNG.choice(["a", "b"], 120), "x": RNG.normal(size=120)})
ROWS = ROWS.with_columns(name=pl.format("Person number {}", "t"), town=pl.format("Town {}", "t").cast(pl.Categorical))
TRAIN, NEW = ROWS[:100], ROWS[100:]


def again(thing):
    return pickle.loads(pickle.dumps(thing))


def windows():
    pipe = fe.Pipeline(ids="name", time="t").drop("town").window_stats("x", by="k", windows=[7], stats="sum")
    return pipe.window_stats("x", windows=[9], stats="max").window_stats("x_sum_7_by_k", windows=[5], gap=2)


@pytest.mark.parametrize("given", [TRAIN, TRAIN.to_pandas()], ids=["polars", "pandas"])
def test_a_pickle_has_only_the_history_that_later_rows_need(given):
    transformer = windows().to_sklearn().fit(given)
    data = pickle.dumps(transformer)
    assert b"Person" not in data and b"Town " not in data
    assert [each.tobytes() in data for each in TRAIN["x"].to_numpy()[[0, 82, 83]]] == [False, False, True]
    loaded = again(pickle.loads(data))
    assert loaded._training.rows["t"].to_list() == list(range(99 - 9 - 7, 100))
    whole = transformer.pipeline_.transform(ROWS)[transformer.pipeline_.features]
    for rows in (slice(100, None), slice(99, None), slice(100), slice(None)):
        assert_frame_equal(loaded.transform(ROWS[rows]), whole[rows])
    with pytest.raises(fe.FeatureError, match="before the end of training, 99, but a pickle"):
        loaded.transform(ROWS[50:])
    for kept in (transformer, copy.copy(transformer), copy.deepcopy(transformer)):
        assert_frame_equal(kept.transform(ROWS[50:]), whole[50:])


def test_a_window_without_a_limit_keeps_every_row():
    transformer = windows().window_lag("x", by="k").to_sklearn().fit(TRAIN)
    assert_frame_equal(again(transformer).transform(ROWS[50:]), transformer.transform(ROWS)[50:])


def test_rows_that_differ_only_in_a_column_that_is_not_kept_both_count():
    rows = pl.DataFrame({"k": 1, "t": [1, 1, 2], "x": 1, "receipt": ["a", "b", "c"]})
    transformer = fe.Pipeline(ids="k").window_stats("x", time="t", by="k", windows=[9], stats="sum").to_sklearn()
    for train in (rows[:1], rows[:2]):
        assert transformer.fit(train).transform(rows[1:])["x_sum_9_by_k"].to_list() == [0, 2]


LOANS = pl.DataFrame({"id": range(200), "t": 10, "job": RNG.choice(list("abc"), 200)})
EVENTS = pl.DataFrame({"id": RNG.integers(0, 200, 900), "t": RNG.integers(0, 30, 900), "v": 1.0, "note": "Secret"})
TABLES = {"e": EVENTS}
LABELLED = fe.Pipeline(target="y", time="t", ids="id").join_outcome(table="e", by="id", horizon=5, name="y")
JOINED = LABELLED.join_stats("v", table="e", by="id", stats="sum").encode_target("job", time=None)
Y = LABELLED.fit_transform(LOANS, tables=TABLES)["y"].to_numpy()


def by_hand(pipe, rows, y, tables=None):
    scores = []
    for train, test in KFold(2).split(y):
        features = pipe.fit_transform(rows[train], tables=tables)[pipe.features]
        model = LogisticRegression().fit(features, y[train])
        scores.append(
            roc_auc_score(y[test], model.decision_function(pipe.transform(rows[test], tables=tables)[pipe.features]))
        )
    return scores


def test_tables_reach_the_workers_and_no_pickle():
    model = make_pipeline(JOINED.to_sklearn(tables=TABLES), LogisticRegression())
    options = {"cv": KFold(2), "scoring": "roc_auc", "n_jobs": 2, "error_score": "raise"}
    found = cross_validate(model, LOANS, Y, return_estimator=True, **options)
    assert found["test_score"] == pytest.approx(by_hand(JOINED, LOANS, Y, TABLES))
    assert len(found["estimator"][0].predict(LOANS)) == 200
    search = GridSearchCV(model, {"transformer__join_stats__stats": ["sum", "count"]}, **options).fit(LOANS, Y)
    assert b"Secret" not in pickle.dumps(search)
    loaded = again(search).best_estimator_
    for call in (lambda: loaded.predict(LOANS), lambda: clone(loaded).fit(LOANS, Y)):
        with pytest.raises(fe.FeatureError, match=r"'e', which a pickle leaves out.*set_params\(tables="):
            call()
    loaded.set_params(transformer__tables=TABLES)
    assert loaded.predict_proba(LOANS) == pytest.approx(search.predict_proba(LOANS))


def test_a_cache_does_not_take_one_table_for_another(tmp_path):
    for scale in (1, 2):
        transformer = JOINED.to_sklearn(tables={"e": EVENTS.with_columns(pl.col("v") * scale)})
        model = make_pipeline(transformer, "passthrough", memory=str(tmp_path))
        assert model.fit_transform(LOANS, Y)["e_v_sum_all"].sum() == scale * (EVENTS["t"] < 10).sum()


@pytest.mark.parametrize(
    "start",
    [
        fe.Pipeline(target="y").derive({"y": "late >= 90"}),
        fe.Pipeline(target="y").derive({"y": "late"}).map_values("y", mapping={0: 0, 90: 1}),
        fe.Pipeline(target="late_y").map_values("late", mapping={0: 0, 90: 1}, suffix="_y"),
    ],
    ids=range(3),
)
def test_a_label_that_is_derived_can_be_cross_validated(start):
    pipe, rows = start.encode_target("job"), LOANS.select("job", late=Y * 90)
    model = make_pipeline(pipe.to_sklearn(), LogisticRegression())
    for given in (rows, start.fit_transform(rows)):
        scores = cross_val_score(model, given, Y, cv=KFold(2), scoring="roc_auc", error_score="raise")
        assert scores == pytest.approx(by_hand(pipe, rows, Y))


def test_a_label_that_is_changed_in_place_still_comes_from_y():
    pipe, rows = fe.Pipeline(target="y").derive({"y": "y >= 90"}).encode_target("job"), LOANS.select("job")
    expected = pipe.fit_transform(rows.with_columns(y=Y * 90)).drop("y")
    assert_frame_equal(pipe.to_sklearn().fit_transform(rows, Y * 90), expected)


NEWER = {"e": EVENTS.with_columns(pl.col("v") + 1)}


def test_a_loaded_pipeline_transforms_as_it_is(tmp_path):
    pipe = fe.Pipeline(target="y").drop("name").bin_quantile("x", output="label").encode_target("k")
    labelled = ROWS.drop("town").with_columns(y=pl.col("x") > 0)
    pipe.fit(labelled[:100]).save(tmp_path / "pipe.json")
    loaded, new = fe.Pipeline.load(tmp_path / "pipe.json"), NEW.select("x", "k", "t", "town")
    expected = pipe.transform(new)[pipe.features]
    wrapped = loaded.to_sklearn()
    loaded.fit(labelled[100:])  # The transformer has its own copy.
    for each in (wrapped, again(wrapped), clone(FrozenEstimator(wrapped)).fit(new, None)):
        assert_frame_equal(each.transform(new), expected)
        assert list(each.get_feature_names_out()) == list(each.get_feature_names_out(new.columns)) == pipe.features
    with pytest.raises(fe.FeatureError, match="input_features"):
        wrapped.get_feature_names_out(["x"])
    one, many = (wrapped.transform(rows.to_pandas())["x"] for rows in (new[:1], new))
    assert list(one.cat.categories) == list(many.cat.categories)
    with pytest.raises(NotFittedError):
        clone(wrapped).transform(new)
    assert_frame_equal(wrapped.fit(labelled[100:]).transform(new), loaded.transform(new)[pipe.features])


@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_transformer_learns_nothing_in_cross_validation(frozen):
    pipe = fe.Pipeline().keep("x").scale_standard("x").fit(NEW)
    wrapped = (pipe.frozen() if frozen else pipe).to_sklearn()
    model = make_pipeline(FrozenEstimator(wrapped), LogisticRegression()).set_output(transform="pandas")
    for fitted in cross_validate(model, TRAIN, TRAIN["x"] > 0, cv=2, return_estimator=True)["estimator"]:
        assert fitted[:-1].transform(NEW)["x"].to_list() == pipe.transform(NEW)["x"].to_list()
        assert list(fitted[:-1].get_feature_names_out()) == ["x"]


def test_transform_takes_newer_tables():
    pipe = copy.copy(JOINED).fit(LOANS, tables=TABLES)
    old, new = (pipe.transform(LOANS, tables=each)[pipe.features] for each in (TABLES, NEWER))
    assert not old.equals(new)
    wrapped = pipe.to_sklearn(tables=TABLES)
    assert b"Secret" not in pickle.dumps(wrapped)
    for each in (wrapped, again(wrapped), FrozenEstimator(wrapped), clone(wrapped).fit(LOANS, Y)):
        assert_frame_equal(each.transform(LOANS, tables=NEWER), new)
    assert_frame_equal(wrapped.transform(LOANS), old)
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(wrapped.set_transform_request(tables=True), LogisticRegression()).fit(LOANS, Y)
        assert model.decision_function(LOANS, tables=NEWER) == pytest.approx(model[-1].decision_function(new))


def test_the_windows_of_a_fitted_pipeline_take_a_history():
    pipe = windows().fit(TRAIN)
    expected = pipe.transform(ROWS)[100:][pipe.features]
    assert_frame_equal(pipe.to_sklearn().transform(NEW, history=TRAIN.to_pandas()), expected)
    with pytest.raises(fe.FeatureError, match="history"):
        pipe.to_sklearn().transform(NEW)
