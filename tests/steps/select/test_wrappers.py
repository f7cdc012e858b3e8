import subprocess
import sys
from itertools import combinations

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import polars_fe as fe

X, Y = make_classification(150, 6, n_informative=3, n_redundant=0, random_state=1)
Z = X @ [3, 0, -2, 0, 0, 1] + np.random.default_rng(0).normal(size=150)
NAMES = np.array(list("abcdef"))
FRAME = pl.DataFrame(X, schema=NAMES.tolist()).with_columns(y=Y, z=Z)
SEARCHES = [("rfe", {"cv": 2}), ("sequential", {"k": 1, "cv": 2}), ("permutation", {"cv": 2, "repeats": 1})]


def fitted(verb, frame=FRAME, columns=NAMES, **options):
    return getattr(fe.Pipeline(), f"select_{verb}")(columns, **{"target": "y", **options}).fit(frame)


def table(*arguments, **options):
    return fitted(*arguments, **options).steps[0].table().sort("column")


@pytest.mark.parametrize(("k", "step"), [(2, 1), (None, 1), (1, 2), (3, 0.4)])
def test_rfe_is_scikit_learns(k, step):
    expected = RFE(Ridge(), n_features_to_select=k, step=step).fit(X, Z)
    result = table("rfe", target="z", estimator=Ridge(), k=k, step=step)
    assert result["selected"].to_list() == expected.support_.tolist()
    assert result["size"].rank("dense").to_list() == expected.ranking_.tolist()
    assert result.filter("selected")["score"].to_numpy() == pytest.approx(abs(expected.estimator_.coef_))


@pytest.mark.parametrize("step", [1, 2])
def test_rfecv_is_scikit_learns_and_a_splitter_keeps_the_row_order(step):
    expected = RFECV(LogisticRegression(), cv=TimeSeriesSplit(3), step=step, scoring="roc_auc").fit(X, Y)
    result = table("rfe", estimator=LogisticRegression(), cv=TimeSeriesSplit(3), step=step)
    assert result["selected"].to_list() == expected.support_.tolist()
    by_size = result.unique("size").sort("size")
    assert by_size["cv_score"].to_numpy() == pytest.approx(expected.cv_results_["mean_test_score"])
    assert by_size["cv_std"].to_numpy() == pytest.approx(expected.cv_results_["std_test_score"])


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("options", [{"k": 2}, {"tol": 0.01}, {"tol": -0.01}])
def test_sequential_is_scikit_learns(direction, options):
    if direction == "forward" and options.get("tol", 0) < 0:
        options = {"k": 4}
    shared = {"direction": direction, "cv": KFold(2), "tol": options.get("tol")}
    expected = SequentialFeatureSelector(Ridge(), n_features_to_select=options.get("k", "auto"), **shared).fit(X, Z)
    result = table("sequential", target="z", estimator=Ridge(), k=options.get("k"), **shared)
    if direction == "backward" and options.get("tol", 0) > 0:
        assert result["selected"].all()  # scikit-learn drops its first column whatever that gains.
    else:
        assert result["selected"].to_list() == expected.support_.tolist()


def test_exhaustive_finds_the_best_set():
    sets = [list(each) for size in (1, 2, 3, 4) for each in combinations(range(4), size)]
    scores = [cross_val_score(Ridge(), X[:, each], Z, cv=KFold(2)).mean() for each in sets]
    result = table("sequential", columns=NAMES[:4], target="z", estimator=Ridge(), cv=KFold(2), direction="exhaustive")
    assert result["selected"].arg_true().to_list() == sets[np.argmax(scores)]
    assert result["score"].max() == pytest.approx(max(scores))


@pytest.mark.parametrize("threshold", [None, "median", "0.5*mean", 0.1])
@pytest.mark.parametrize("model", [Lasso(0.3), DecisionTreeClassifier(max_depth=4, random_state=0)])
def test_select_model_is_scikit_learns(model, threshold):
    target = "z" if isinstance(model, Lasso) else "y"
    expected = SelectFromModel(model, threshold=threshold).fit(X, FRAME[target].to_numpy())
    result = table("model", target=target, estimator=model, threshold=threshold)
    assert result["selected"].to_list() == expected.get_support().tolist()


@pytest.mark.parametrize("threshold", [None, "median", "1.5*median", 0])
def test_select_model_keeps_a_score_at_its_threshold_and_shows_that(threshold):
    expected = SelectFromModel(Lasso(0.3), threshold=threshold).fit(X[:, :5], Z)
    result = table("model", columns=NAMES[:5], target="z", estimator=Lasso(0.3), threshold=threshold)
    assert result["selected"].to_list() == expected.get_support().tolist()
    assert result["threshold"].to_numpy() == pytest.approx(expected.threshold_)


@pytest.mark.parametrize(
    ("model", "target", "option"),
    [(Lasso(), "z", "alpha"), (LogisticRegression(l1_ratio=1, solver="liblinear"), "y", "C")],
)
def test_the_penalty_path_is_scikit_learns_choice_at_each(model, target, option, tmp_path):
    penalties, scaled = [0.001, 0.05, 1, 30], make_pipeline(StandardScaler(), model)
    fitted("model", target=target, estimator=scaled, penalties=penalties).save(tmp_path / "pipe.json")
    path = fe.Pipeline.load(tmp_path / "pipe.json").steps[0].penalty_path()
    assert path[option].to_list() == penalties
    for penalty, count, columns in path.rows():
        selector = SelectFromModel(clone(model).set_params(**{option: penalty}))
        expected = NAMES[selector.fit(StandardScaler().fit_transform(X), FRAME[target]).get_support()].tolist()
        assert (count, sorted(columns)) == (len(expected), expected)


def test_penalties_need_a_model_that_has_one():
    with pytest.raises(fe.FeatureError, match=r"select_model.*`alpha` or `C`"):
        fitted("model", penalties=[1])
    with pytest.raises(fe.FeatureError, match="no penalties were tried"):
        fitted("model", estimator=Lasso()).steps[0].penalty_path()


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("event", [None, "bad"])
def test_permutation_of_a_fitted_model_is_scikit_learns(named, event):
    backward, y = NAMES[::-1].tolist(), np.where(Y, "bad", "good") if event else Y
    frame = FRAME.with_columns(y=y)
    model = LogisticRegression().fit(frame[backward] if named else X[:, ::-1], y)
    columns = NAMES if named else backward
    result = table("permutation", frame, columns, estimator=model, prefit=True, event=event, repeats=30)
    bare = LogisticRegression().fit(X, y)
    expected = permutation_importance(bare, X, y, scoring="roc_auc", n_repeats=30, random_state=0)
    # The rows come in another order, so the shuffles differ.
    assert (abs(result["score"].to_numpy() - expected.importances_mean) <= expected.importances_std).all()
    with pytest.raises(fe.FeatureError, match="leave out `cv`"):
        table("permutation", estimator=model, prefit=True, cv=3)


def test_prefit_matches_columns_by_name_or_else_in_the_order_given():
    backward = NAMES[::-1].tolist()
    named, bare = Ridge().fit(FRAME[backward], Z), Ridge().fit(X[:, ::-1], Z)
    for model, columns in ((named, NAMES), (bare, backward)):
        result = table("model", FRAME.drop("y"), columns, estimator=model, prefit=True, target=None, threshold=0.5)
        assert result.filter("selected")["column"].to_list() == ["a", "c", "f"]
    with pytest.raises(fe.FeatureError, match="fitted on 6 columns"):
        table("model", columns=["a"], estimator=bare, prefit=True)


def test_permutation_is_scikit_learns_on_held_out_rows():
    folds = [
        permutation_importance(Ridge().fit(X[train], Z[train]), X[test], Z[test], random_state=0).importances
        for train, test in KFold(3).split(X)
    ]
    result = table("permutation", target="z", estimator=Ridge(), cv=KFold(3))
    assert result["score"].to_numpy() == pytest.approx(np.mean(folds, axis=(0, 2)))
    assert result["std"].to_numpy() == pytest.approx(np.mean(folds, axis=0).std(axis=1))


@pytest.mark.parametrize(("verb", "options"), [*SEARCHES, ("model", {})])
def test_default_estimators_take_gaps_constants_and_any_scale(verb, options):
    frame = FRAME.with_columns(pl.when(pl.col("b") < 1).then(pl.col("a") * 1e6).alias("a"), d=1, e=None)
    result = table(verb, frame, ["a", "d", "e"], target="z", **{**options, "k": 1})
    assert result["selected"].to_list() == [True, False, False]


@pytest.mark.parametrize(("verb", "options"), [*SEARCHES, ("model", {})])
def test_the_estimator_is_untouched_and_row_order_changes_no_figure(verb, options):
    model = DecisionTreeClassifier(max_features=1)
    before = dict(vars(model))
    result = table(verb, estimator=model, **options)
    assert vars(model) == before
    assert_frame_equal(table(verb, FRAME.reverse(), NAMES[::-1], estimator=model, **options), result)


def test_listed_splits_count_the_rows_without_a_target():
    splits = [(np.arange(100), np.arange(100, 150))]
    padded = pl.concat([FRAME.head(10).with_columns(y=None), FRAME], how="vertical_relaxed")
    assert_frame_equal(table("rfe", padded, cv=[(np.arange(110), np.arange(110, 160))]), table("rfe", cv=splits))


def test_the_estimator_sees_the_classes_by_name():
    frame = FRAME.with_columns(pl.col("y").replace_strict({0: "good", 1: "bad"}))
    expected = LogisticRegression(class_weight={1: 9}).fit(X, Y).coef_[0]
    result = table("model", frame, estimator=LogisticRegression(class_weight={"bad": 9}))
    assert result["score"].to_numpy() == pytest.approx(abs(expected), abs=1e-3)


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("rfe", {"estimator": LogisticRegression}, "an instance"),
        ("rfe", {"estimator": KNeighborsClassifier()}, "select_permutation"),
        ("rfe", {"estimator": make_pipeline(PCA(), Ridge())}, "change the columns"),
        ("rfe", {"estimator": Ridge(alpha=-1)}, "alpha"),
        ("rfe", {"cv": 2, "scoring": "auk"}, "auk"),
        ("rfe", {"scoring": "roc_auc"}, "give `cv`"),
        ("rfe", {"cv": 1}, "`cv` must"),
        ("sequential", {"cv": None}, "`cv` must"),
        ("sequential", {"scoring": lambda *_: np.nan}, "undefined"),
        ("sequential", {"k": 1, "tol": 0.1}, "`tol`"),
        ("model", {"threshold": "most"}, "`threshold` must"),
        ("model", {"estimator": Ridge(), "prefit": True}, "not fitted"),
        ("model", {"target": None}, "needs a `target`"),
    ],
)
def test_faults_are_explained(verb, options, message):
    with pytest.raises(fe.FeatureError, match=f"(?s)select_{verb}.*{message}"):
        fitted(verb, **options)


@pytest.mark.parametrize(("verb", "options"), [*SEARCHES, ("model", {})])
def test_a_gap_that_the_estimator_refuses_is_named(verb, options):
    frame = FRAME.with_columns(FRAME["c"].scatter(3, None))
    with pytest.raises(fe.FeatureError, match=r"'c'.*missing.*impute_median"):
        fitted(verb, frame, estimator=make_pipeline(StandardScaler(), LogisticRegression()), **options)


def test_a_wide_exhaustive_search_is_refused():
    wide = FRAME.with_columns(pl.col("a").alias(f"x{index}") for index in range(16))
    with pytest.raises(fe.FeatureError, match="up to 15"):
        fitted("sequential", wide, cs.starts_with("x"), direction="exhaustive")


def test_a_loaded_pipeline_needs_no_scikit_learn(tmp_path):
    pipe = fitted("rfe", estimator=LogisticRegression(), cv=KFold(2), scoring=lambda model, x, y: model.score(x, y))
    pipe.save(tmp_path / "pipe.json")
    script = (
        "import sys; sys.modules['sklearn'] = None; import polars as pl, polars_fe as fe;"
        "print(fe.Pipeline.load(sys.argv[1]).transform(pl.DataFrame(dict.fromkeys('abcdef', 1.0))).columns)"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, tmp_path / "pipe.json"], text=True)
    assert shown.strip() == str(sorted(pipe.steps[0].selected))
    with pytest.raises(fe.FeatureError, match=r"LogisticRegression.*cannot be refitted"):
        fe.Pipeline.load(tmp_path / "pipe.json").fit(FRAME)


def test_an_estimators_own_splitter_gets_the_rows_in_their_order():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = x[:, 0] * np.linspace(3, -1, 200) + x[:, 1] + rng.normal(size=200)
    model = LassoCV(cv=TimeSeriesSplit(4))
    pipe = fe.Pipeline(target="y").select_model(list("abc"), estimator=model)
    table = pipe.fit(pl.DataFrame(x, schema=list("abc")).with_columns(y=y)).steps[0].table()
    assert table.sort("column")["score"].to_list() == pytest.approx(np.abs(model.fit(x, y).coef_))
