"""A card as a classifier, and steps that are switched off."""

import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import polars_fe as fe
from tests.pipeline import test_segments as segments
from tests.steps.binning.loans import loans
from tests.steps.scorecard import test_amounts as amounts

LOANS = loans(1200)
X, Y = LOANS.select("x", "job"), LOANS["y"].to_numpy()


def card(higher="safer", **declared):
    return fe.Pipeline(target="y", **declared).bin_optimal(cs.all(), output="woe").scorecard(higher=higher)


RISK = card().fit(X.with_columns(y=Y)).transform(X)["probability"].to_numpy()


@pytest.mark.parametrize("higher", ["safer", "riskier"])
@pytest.mark.parametrize(
    ("other", "bad", "event"),
    [
        (0, 1, None),
        (0.0, 1.0, None),
        (False, True, None),
        (0, 1, 1),
        ("good", "bad", "bad"),
        ("no", "yes", "yes"),
        (1, 0, 0),
        (True, False, False),
        (1, 2, 2),
        (2, 1, 1),
    ],
)
def test_the_columns_follow_the_classes(other, bad, event, higher, tmp_path):
    y, pipe = np.where(Y, bad, other), card(higher, event=event)
    fitted = [pipe.to_sklearn().fit(X, y), pipe.to_sklearn().fit(X.with_columns(y=y))]
    pipe.fit(X.with_columns(y=y)).save(tmp_path / "card.json")
    risk = pipe.transform(X)["probability"].to_numpy()
    assert roc_auc_score(Y, risk) > 0.7
    for model in [*fitted, pipe.to_sklearn(), fe.Pipeline.load(tmp_path / "card.json").to_sklearn()]:
        assert model.classes_.tolist() == sorted([other, bad])
        assert (model.classes_.dtype == bool) == (y.dtype == bool)
        both = model.predict_proba(X)
        assert both[:, sorted([other, bad]).index(bad)].tolist() == risk.tolist()
        assert both.sum(axis=1) == pytest.approx(1)
        assert model.decision_function(X) == pytest.approx(np.log(both[:, 1] / both[:, 0]))
        assert model.predict(X).tolist() == np.where(risk > 0.5, bad, other).tolist()
        assert model.score(X, y) == pytest.approx(np.mean((risk > 0.5) == Y))
        assert get_scorer("roc_auc")(model, X, y) == pytest.approx(roc_auc_score(Y, risk))


def test_the_classes_are_those_of_y_if_a_step_recodes_or_makes_the_target():
    words = np.where(Y, "bad", "good")
    recoded = fe.Pipeline(target="y").derive({"y": "y = 'bad'"}) + card()
    made = fe.Pipeline(target="y").derive({"y": "late > 0"}) + card()
    for model in (recoded.to_sklearn().fit(X, words), made.to_sklearn().fit(X.with_columns(late=Y), words)):
        assert model.classes_.tolist() == ["bad", "good"]
        assert roc_auc_score(Y, model.predict_proba(X)[:, 0]) > 0.7
    unrelated = made.to_sklearn().fit(X.with_columns(late=Y), np.arange(len(Y)))
    assert unrelated.classes_.tolist() == [False, True]


def test_open_outcomes_and_another_spelling_of_the_event():
    y = pl.Series(np.where(Y, "bad", "good")).scatter([0, 1], None)
    model = card(event="BAD").to_sklearn().fit(X, y)
    assert model.classes_.tolist() == ["bad", "good"]
    assert roc_auc_score(Y, model.predict_proba(X)[:, 0]) > 0.7


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("rows", [X, X.to_pandas()], ids=["polars", "pandas"])
def test_the_tools_of_scikit_learn_take_it(rows):
    y, model = np.where(Y, "bad", "good"), card(event="bad").to_sklearn()
    in_order = np.argsort(y)  # Unless the folds are stratified, the first has only bad rows.
    by_class = rows[in_order] if isinstance(rows, pl.DataFrame) else rows.iloc[in_order]
    found = cross_val_score(model, by_class, y[in_order], scoring="roc_auc", cv=4, error_score="raise")
    assert (
        found.tolist()
        == cross_val_score(model, by_class, y[in_order], scoring="roc_auc", cv=StratifiedKFold(4)).tolist()
    )
    assert found.min() > 0.65
    search = GridSearchCV(model, {"bin_optimal__max_bins": [1, 5]}, scoring="neg_log_loss", cv=2).fit(rows, y)
    assert search.best_params_ == {"bin_optimal__max_bins": 5}
    frozen = FrozenEstimator(search.best_estimator_)
    for each in (CalibratedClassifierCV(model, cv=2), CalibratedClassifierCV(frozen, cv=2)):
        assert roc_auc_score(Y, each.fit(rows, y).predict_proba(rows)[:, 0]) > 0.7
    tuned = TunedThresholdClassifierCV(model, cv=2).fit(rows, y)
    assert Y[tuned.predict(rows) == "bad"].mean() > Y.mean() + 0.1
    of_x, of_job = permutation_importance(frozen, rows, y, scoring="roc_auc", random_state=0).importances_mean
    assert of_x > of_job > 0


def test_it_is_still_a_transformer():
    model = card().to_sklearn().fit(X, Y)
    assert_frame_equal(model.transform(X), model.pipeline_.transform(X))
    assert model.transform(X.to_pandas())["probability"].tolist() == RISK.tolist()
    stacked = make_pipeline(
        card()
        .drop(
            "x",
        )
        .drop("job")
        .to_sklearn(),
        LogisticRegression(),
    )
    assert stacked.fit(X, Y).score(X, Y) > 0.65


def test_only_a_pipeline_that_ends_in_a_card_is_a_classifier():
    for pipe in (fe.Pipeline(), card()[:-1], card().drop("x")):
        assert not is_classifier(pipe.to_sklearn())
        assert not hasattr(pipe.to_sklearn(), "predict")
    model = card().to_sklearn().fit(X, Y).set_params(scorecard="passthrough").fit(X, Y)
    assert not hasattr(model, "classes_")
    with pytest.raises(fe.FeatureError, match="scorecard as its last step"):
        model.predict(X)


def test_a_changed_card_and_a_pickle_predict():
    pipe = card().fit(X.with_columns(y=Y)).recalibrated(LOANS.head(500))
    model = pickle.loads(pickle.dumps(pipe.to_sklearn()))
    assert model.predict_proba(X)[:, 1].tolist() == pipe.transform(X)["probability"].to_list() != RISK.tolist()


def test_tables_reach_the_workers():
    rows, table = X.select(id=pl.int_range(pl.len())), X.select("x", id=pl.int_range(pl.len()))
    pipe = fe.Pipeline(target="y", ids="id").join_stats("x", table="t", by="id", stats=["max"]) + card()
    model = pipe.to_sklearn(tables={"t": table})
    assert cross_val_score(model, rows, Y, scoring="roc_auc", cv=2, n_jobs=2, error_score="raise").min() > 0.65


def test_a_row_without_a_score_gets_no_class():
    model = card(ids="id").to_sklearn().fit(X.with_row_index("id"), Y)
    rows = pl.concat([X.with_row_index("id").head(1), X.with_row_index("id").clear(1)])
    assert np.isnan(model.predict_proba(rows)).tolist() == [[False, False], [True, True]]
    with pytest.raises(fe.FeatureError, match="row 1 of X has no id"):
        model.predict(rows)


def test_a_fit_on_an_array_names_its_columns():
    array = X.select("x").to_numpy()
    model = card().to_sklearn().fit(array, Y)
    named = card().to_sklearn().fit(X.select(x0="x"), Y)
    assert model.predict_proba(array).tolist() == named.predict_proba(X.select(x0="x")).tolist()


@pytest.mark.parametrize("others", [[], ["job"]], ids=["floats", "objects"])
def test_an_array_scores_as_the_frame_that_it_was_made_of(others):
    known = pl.col("x").fill_nan(None)
    rows = X.select(
        *others,
        flag=known > 0,
        whole=known.cast(int),
        short=known.cast(pl.Float32),
        sure=pl.int_range(pl.len()) % 2 == 0,
    )
    model = card().to_sklearn().fit(rows, Y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert model.predict_proba(rows.to_numpy()).tolist() == model.predict_proba(rows).tolist()
        with pytest.raises(ValueError, match="is expecting"):
            model.predict(rows.to_numpy()[:, 1:])
        dated = rows.with_columns(pl.col("whole").cast(pl.Date))
        with pytest.raises(fe.FeatureError, match="'whole': is Date, which an array does not keep"):
            model.fit(dated, Y).predict(dated.to_numpy())


WITH_LABELS_1_AND_2 = {
    "check_estimators_dtypes",
    "check_classifier_data_not_an_array",
    *(f"check_sample_weights_{each}" for each in ("pandas_series", "not_an_array", "shape", "not_overwritten")),
}
REFUSED = {
    "check_classifiers_classes": ("say which is the event", "it gives one estimator several events"),
    "check_classifiers_one_label": ("only the value", "it asks for scikit-learn's words"),
    "check_classifiers_one_label_sample_weights": ("only the value", "it asks for scikit-learn's words"),
    "check_classifier_not_supporting_multiclass": ("must be binary", "it asks for scikit-learn's words"),
    "check_all_zero_sample_weights_error": ("has no value", "it asks for scikit-learn's words"),
    "check_requires_y_none": ("'y'", "X may hold the target, so the error is that of an absent column"),
    "check_sample_weight_equivalence_on_dense_data": (
        "the step's `weight`",
        "it fits one estimator with and without weights",
    ),
}
"""The checks that cannot pass: the error that the fit gives in them, and why they do not accept it."""


@parametrize_with_checks(
    [card().to_sklearn()],
    expected_failed_checks=lambda _: {"check_supervised_y_2d": "a frame of one column is a usual y, and no fault"},
    xfail_strict=True,
)
def test_the_checks_of_scikit_learn(estimator, check):
    name = check.func.__name__
    if "sample_weight" in name or name in WITH_LABELS_1_AND_2:  # A pipeline must declare these.
        estimator = card(
            weight="w" if "sample_weight" in name else None, event=2 if name in WITH_LABELS_1_AND_2 else None
        ).to_sklearn()
    if name not in REFUSED:
        check(estimator)
        return
    with pytest.raises((AssertionError, ValueError)) as caught:
        check(estimator)
    error = caught.value.__cause__ or caught.value.__context__ or caught.value
    assert isinstance(error, fe.FeatureError)
    assert REFUSED[name][0] in str(error)


CLIPPED = fe.Pipeline().outlier_clip("x").impute_mean("x").outlier_clip("x", factor=0.1)


def test_a_step_is_switched_off_and_on_again():
    model = CLIPPED.to_sklearn()
    whole, step = clone(model).fit_transform(X), model.get_params()["outlier_clip-2"]
    model = clone(
        model.set_params(**{"outlier_clip-2": "passthrough", "outlier_clip-1": None, "outlier_clip-2__factor": 0.5})
    )
    assert model.get_params()["outlier_clip-2"] == "passthrough"
    assert_frame_equal(model.fit_transform(X), X.fe.impute_mean("x"))
    assert [each.step.verb for each in model.pipeline_] == ["impute_mean"]
    model.set_params(passthrough=["outlier_clip-1"])
    assert_frame_equal(model.fit_transform(X), X.fe.impute_mean("x").fe.outlier_clip("x", factor=0.5))
    model.set_params(**{"outlier_clip-2": step, "outlier_clip-1": CLIPPED["outlier_clip-1"]})
    assert_frame_equal(model.fit_transform(X), whole)
    model.set_params(impute_mean="passthrough").set_params(pipeline=CLIPPED[:])
    assert_frame_equal(model.fit_transform(X), whole)


def test_a_grid_switches_a_step_off():
    pipe = fe.Pipeline(target="y").outlier_clip("x") + card()
    grid = {"outlier_clip": ["passthrough", pipe["outlier_clip"]], "outlier_clip__factor": [0.01, 0.2]}
    found = GridSearchCV(pipe.to_sklearn(), grid, scoring="roc_auc", cv=2, error_score="raise").fit(X, Y)
    alike = [card(), card(), *(fe.Pipeline(target="y").outlier_clip("x", factor=k) + card() for k in (0.01, 0.2))]
    expected = [cross_val_score(each.to_sklearn(), X, Y, scoring="roc_auc", cv=2).mean() for each in alike]
    assert found.cv_results_["mean_test_score"].tolist() == pytest.approx(expected)
    assert len(set(expected)) == 3


def test_what_a_step_cannot_be_set_to():
    for value in ("drop", True, CLIPPED["outlier_clip-1"]):
        with pytest.raises(fe.FeatureError, match='must be "passthrough", or a step of its verb'):
            CLIPPED.to_sklearn().set_params(impute_mean=value)
    with pytest.raises(fe.FeatureError, match="names no step"):
        CLIPPED.to_sklearn().set_params(outlier_clip="passthrough")
    with pytest.raises(fe.FeatureError, match="`passthrough` has 'clip'"):
        CLIPPED.to_sklearn().set_params(passthrough=["clip"]).fit(X)


def test_segmented_cards_are_a_classifier_too(tmp_path):
    rows = segments.BOOK.with_columns(bad=pl.when("bad").then(pl.lit("late")).otherwise(pl.lit("paid")))
    card = fe.Pipeline(target="bad", event="late").bin_optimal(["x", "used"], output="woe").scorecard()
    cards = fe.segmented("product", card)
    assert cross_val_score(cards.to_sklearn(), rows.drop("bad"), rows["bad"], scoring="roc_auc").min() > 0.7
    cards.fit(rows).save(tmp_path / "cards.json")
    wrapped = fe.Pipeline.load(tmp_path / "cards.json").to_sklearn()
    assert wrapped.classes_.tolist() == ["late", "paid"]
    assert wrapped.predict_proba(rows)[:, 0].tolist() == cards.transform(rows)["probability"].to_list()


def test_a_card_of_pairs_knows_its_classes():
    rows = segments.BOOK.with_columns(bad=pl.col("bad") + 1)
    card = fe.Pipeline(target="bad", event=2).bin_pair(["x", "product"]).scorecard().fit(rows)
    assert card.to_sklearn().classes_.tolist() == [1, 2]


def test_a_card_for_an_amount_is_a_regressor():
    X, y = amounts.LOSSES.drop("loss"), amounts.LOSSES["loss"]
    assert cross_val_score(amounts.BINS.scorecard().to_sklearn(), X, y, error_score="raise").min() > 0.5
    assert amounts.CARD.to_sklearn().predict(X).tolist() == amounts.CARD.transform(X)["prediction"].to_list()


def test_a_model_gets_the_means_of_its_training_rows_out_of_fold():
    noise = pl.DataFrame({"id": (np.arange(2000) % 200).astype(str)})
    y = np.random.default_rng(0).normal(size=2000)
    means = fe.Pipeline(target="y").bin_custom("id", cuts=[[str(each)] for each in range(200)], output="mean")
    assert abs(np.corrcoef(means.to_sklearn().fit_transform(noise, y)["id"], y)[0, 1]) < 0.1
