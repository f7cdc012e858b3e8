import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVR

import polars_fe as fe

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)) + RNG.normal(size=(400, 1))
GAP = RNG.random(400) < 0.3
JOB = np.array(["clerk", "nurse", "pilot"])[np.digitize(X[:, 2], [-0.6, 0.6])]
FULL = pl.DataFrame(X, ["a", "b", "c"]).with_columns(job=JOB)
FRAME = FULL.with_columns(pl.when(pl.Series(~GAP)).then(name) for name in ["c", "job"])


@pytest.mark.parametrize("model", [Ridge(50), KNeighborsRegressor(), SVR(tol=1e-9)])
def test_a_number_is_the_estimators_prediction(model):
    filled = FRAME.fe.impute_model("c", using=["a", "b"], model=model)["c"].to_numpy()
    assert not hasattr(model, "n_features_in_")
    assert_allclose(filled[GAP], model.fit(X[~GAP, :2], X[~GAP, 2]).predict(X[GAP, :2]), atol=1e-6)
    assert_allclose(filled[~GAP], X[~GAP, 2])


@pytest.mark.parametrize(("model", "same"), [(LogisticRegression(),) * 2, (Ridge(), RidgeClassifier())])
def test_text_is_a_classifiers_prediction_or_the_greatest_share(model, same):
    filled = FRAME.fe.impute_model("job", using=["a", "b"], model=model)["job"].to_numpy()
    assert filled[GAP].tolist() == same.fit(X[~GAP, :2], JOB[~GAP]).predict(X[GAP, :2]).tolist()


def test_inputs_may_be_text_and_have_gaps():
    frame = FRAME.with_columns(a=pl.when(pl.int_range(400) >= 50).then("a"))
    median = frame["c"].median()
    x = np.column_stack([np.where(GAP, median, X[:, 2]), GAP, *((each == JOB) & ~GAP for each in set(JOB)), GAP])
    filled = frame.fe.impute_model("a", using=["c", "job"], model=Ridge())["a"]
    assert_allclose(filled[:50], Ridge().fit(x[50:], X[50:, 0]).predict(x[:50]))


def test_chained_equations_are_scikit_learns():
    gappy = np.where(np.random.default_rng(1).random(X.shape) < [0.05, 0.1, 0.2], np.nan, X)
    expected = IterativeImputer(BayesianRidge(), max_iter=100, tol=1e-9).fit_transform(gappy)
    filled = pl.DataFrame(gappy).fe.impute_iterative(cs.all(), model=BayesianRidge(), rounds=20)
    assert_allclose(filled, expected, atol=1e-4)


def test_draws_keep_the_spread_that_predictions_lose():
    model, frame = RandomForestRegressor(20), FRAME.select("a", "c")
    drawn = [each["c"].filter(GAP).std() for each in frame.fe.multiple_imputations(cs.all(), m=4, model=model)]
    assert np.mean(drawn) == pytest.approx(X[GAP, 2].std(), rel=0.2)
    frame = FULL.select(k=pl.col("a").round(), job=FRAME["job"])
    jobs = frame.fe.impute_iterative(cs.all(), model=KNeighborsClassifier(50), draw=True).filter(GAP, k=0)["job"]
    assert jobs.n_unique() == 3


def test_save_refuses_and_leaves_no_file_but_pickle_works(tmp_path):
    pipe = fe.Pipeline().impute_model("c", using="a", model=RandomForestRegressor(3)).fit(FRAME)
    with pytest.raises(fe.FeatureError, match=r"impute_model.*`model` cannot be saved.*pickle"):
        pipe.save(tmp_path / "pipe.json")
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(pipe)).transform(FRAME).equals(pipe.transform(FRAME))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "tree"}, "'linear'"),
        ({"model": Ridge}, "an instance"),
        ({"model": Ridge(), "trees": 3}, "`trees`"),
        ({"model": LogisticRegression()}, "'c'.*give a regressor"),
        ({"model": Ridge(alpha=-1)}, "'c'.*the model failed"),
    ],
)
def test_faults_are_explained(options, message):
    with pytest.raises(fe.FeatureError, match=f"impute_model.*{message}"):
        FRAME.fe.impute_model("c", using="a", **options)
