import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
import sklearn
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks, estimator_html_repr

import polars_fe as fe
from polars_fe.columns.target import read_labels
from polars_fe.steps.numerics.folds import deal_folds
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, each_of

X, Y, W = TABLE.select("a", "b", "c"), TABLE["y"].to_numpy(), TABLE["w"].to_numpy()
FRAME = X.with_columns(y=Y, w=W)
PIPE = fe.Pipeline().bin_optimal(cs.numeric(), target="y", output="woe").encode_target("c", target="y")


def woe_by_hand(pipe, frame, weight=None):
    """Each row's WOE from a fit on the other folds."""
    labels = read_labels(frame, target="y", event=None, weight=weight, kinds={"binary"})
    folds = deal_folds(frame.drop("y", weight or []), pl.DataFrame(), labels, 5, 0)
    parts = [pipe.fit(frame.filter(folds != k)).transform(frame.filter(folds == k)) for k in range(5)]
    return pl.concat(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def features_by_hand(frame, **options):
    bins = fe.Pipeline().bin_optimal(cs.numeric(), target="y", output="woe", **options)
    return woe_by_hand(bins, frame).fe.encode_target("c", target="y").drop("y")


EXPECTED = features_by_hand(FRAME.drop("w"))


def model(pipe=PIPE):
    return Pipeline([("features", pipe.to_sklearn()), ("model", LogisticRegression())])


def test_fit_transform_cross_fits_and_transform_does_not():
    transformer = PIPE.to_sklearn()
    assert_frame_equal(transformer.fit_transform(X, Y), EXPECTED)
    assert_frame_equal(transformer.transform(X), PIPE.fit(FRAME.drop("w")).transform(X))
    assert not transformer.transform(X).equals(EXPECTED)
    assert list(transformer.feature_names_in_) == list(transformer.get_feature_names_out()) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "y",
    [
        Y.tolist(),
        Y[:, None],
        Y.astype(bool),
        Y.astype(object),
        pl.Series("other", Y),
        pl.DataFrame({"other": Y}),
        pd.Series(Y),
        pd.Series(Y, index=range(len(Y), 0, -1), dtype="Int64"),
        pd.DataFrame({"other": Y}),
    ],
    ids=lambda y: type(y).__name__,
)
def test_y_goes_by_position_and_the_pandas_index_stays(y):
    shuffled = X.to_pandas().set_axis(np.random.default_rng(0).permutation(len(Y)))
    result = PIPE.to_sklearn().fit_transform(shuffled, y)
    assert result.index.equals(shuffled.index)
    assert_frame_equal(pl.from_pandas(result), EXPECTED)


def test_text_labels_with_gaps():
    y = np.array([np.nan, *np.where(Y[1:], "bad", "good").tolist()], dtype=object)
    pipe = fe.Pipeline().encode_target("c", target="y", event="bad")
    expected = pipe.fit_transform(X.with_columns(y=pl.Series([None, *y[1:]]))).drop("y")
    assert_frame_equal(pipe.to_sklearn().fit_transform(X, y), expected)


def test_labels_in_x_never_come_out_and_y_wins():
    pipe = fe.Pipeline().bin_optimal(cs.numeric(), target="y", weight="w", output="woe")
    expected = woe_by_hand(pipe, FRAME, "w").drop("y", "w")
    assert_frame_equal(pipe.to_sklearn().fit_transform(FRAME), expected)
    assert_frame_equal(pipe.to_sklearn().fit_transform(X, Y, sample_weight=W), expected)
    expected = pipe.fit_transform(FRAME).drop("y", "w")
    transformer = pipe.to_sklearn().fit(FRAME.with_columns(y=1 - Y), Y)
    assert_frame_equal(transformer.transform(FRAME), expected)
    assert_frame_equal(transformer.transform(X), expected)


def test_sample_weight_is_routed():
    pipe = fe.Pipeline().bin_optimal(cs.all(), target="y", weight="w", output="woe")
    with sklearn.config_context(enable_metadata_routing=True):
        features = pipe.to_sklearn().set_fit_request(sample_weight=True)
        whole = make_pipeline(features, LogisticRegression().set_fit_request(sample_weight=True))
        whole.fit(X, Y, sample_weight=W)
    assert_frame_equal(whole[0].pipeline_.steps[0].table(), pipe.fit(FRAME).steps[0].table())


def test_several_targets_go_by_name():
    pipe = fe.Pipeline().encode_target("c", target="y", suffix="_y").encode_target("c", target="z")
    expected = pipe.fit_transform(TABLE.select("c", "y", "z")).drop("y", "z")
    assert_frame_equal(pipe.to_sklearn().fit_transform(X.select("c"), TABLE.select("z", "y")), expected)
    with pytest.raises(fe.FeatureError, match="'y', 'z'"):
        pipe.to_sklearn().fit(X, Y)


def test_columns_come_out_as_fitted():
    transformer = fe.Pipeline().encode_onehot("c").to_sklearn().fit(X)
    result = transformer.transform(TABLE.select("c", "z", "b", "a"))
    assert_frame_equal(result, transformer.transform(X))
    assert result.columns == list(transformer.get_feature_names_out(X.columns))
    with pytest.raises(fe.FeatureError, match="'b': is not in the frame"):
        transformer.transform(X.drop("b"))


def test_dropped_rows_stay_in_step_with_y_and_teach_nothing():
    pipe = fe.Pipeline().encode_target("c", target="y").drop_missing_rows("a").outlier_drop("b")
    pipe = pipe.encode_target("g", target="y").scale_standard("b").keep(["b", "c", "g", "id"])
    frame = TABLE.with_row_index("id")
    result, kept = pipe.to_sklearn().fit_transform(frame.drop("y"), Y), pipe.fit_transform(frame).drop("y")
    assert kept.height < frame.height
    assert result["id"].equals(frame["id"])
    assert_frame_equal(result[kept["id"]], kept)
    # A dropped row taught the first encoding, so it is cross-fitted there, and is a new row to the second.
    assert result["c"].equals(frame.fe.encode_target("c", target="y")["c"])
    dropped = ~pl.col("id").is_in(kept["id"].to_list())
    assert_frame_equal(result.filter(dropped)["b", "g"], pipe.transform(frame).filter(dropped)["b", "g"])


def test_options_are_parameters():
    pipe = fe.Pipeline().bin_quantile("a").bin_quantile("b", bins=3).scale_minmax("a")
    transformer = pipe.to_sklearn().set_params(**{"bin_quantile-1__bins": np.int64(2), "scale_minmax__columns": "b"})
    params = transformer.get_params()
    assert (params["bin_quantile-1__bins"], params["bin_quantile-2__bins"]) == (2, 3)
    expected = X.fe.bin_quantile("a", bins=2).fe.bin_quantile("b", bins=3).fe.scale_minmax("b")
    assert_frame_equal(clone(transformer).fit_transform(X), expected)
    assert pipe.to_sklearn().get_params()["bin_quantile-1__bins"] == 10
    for key, message in [("bin_quantile__bins", "'bin_quantile-2'"), ("scale_minmax__bin", "no option 'bin'")]:
        with pytest.raises(fe.FeatureError, match=message):
            transformer.set_params(**{key: 2})


def test_options_change_together_and_reach_into_estimators():
    estimator = LogisticRegression()
    pipe = fe.Pipeline().select_best("b", target="y", k=1).select_rfe("b", target="y", estimator=estimator, k=1)
    changes = {"select_best__k": None, "select_best__share": 0.5, "select_rfe__estimator__max_iter": 3}
    params = pipe.to_sklearn().set_params(**changes).get_params()
    assert {key: params[key] for key in changes} == changes
    assert estimator.max_iter == 100


@each_of(CASES)
def test_every_verb_survives_clone_and_its_own_parameters(case):
    transformer = case.pipeline().to_sklearn()
    assert repr(clone(transformer).set_params(**transformer.get_params()).pipeline) == repr(case.pipeline())


def test_clone_is_unfitted_and_pickle_is_not():
    transformer = PIPE.to_sklearn().fit(X, Y)
    assert_frame_equal(pickle.loads(pickle.dumps(transformer)).transform(X), transformer.transform(X))
    with pytest.raises(NotFittedError):
        clone(transformer).transform(X)
    assert "bin_optimal" in repr(transformer)
    assert "Transformer" in estimator_html_repr(model().fit(X, Y))


@pytest.mark.parametrize("given", [X, X.to_pandas()], ids=["polars", "pandas"])
def test_set_output_keeps_dtypes(given):
    pipe = fe.Pipeline().bin_quantile("b")
    expected = pipe.fit_transform(X)
    assert_frame_equal(clone(pipe.to_sklearn().set_output(transform="polars")).fit_transform(given), expected)
    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(pipe.to_sklearn().fit(given).transform(given), expected.to_pandas())


def test_in_a_column_transformer():
    both = make_column_transformer((PIPE.to_sklearn(), ["a", "c"]), verbose_feature_names_out=False)
    assert_frame_equal(both.set_output(transform="polars").fit_transform(X, Y), features_by_hand(FRAME["a", "c", "y"]))


def test_search_in_two_processes_scores_as_by_hand():
    def by_hand(bins, train, test):
        pipe = fe.Pipeline().bin_optimal(["a", "b"], target="y", output="woe", max_bins=bins)
        pipe = pipe.encode_target("c", target="y")
        fitted = LogisticRegression().fit(features_by_hand(FRAME[train].drop("w"), max_bins=bins), Y[train])
        return roc_auc_score(Y[test], fitted.decision_function(pipe.fit(FRAME[train]).transform(X[test])))

    folds, grid = KFold(3), {"features__bin_optimal__max_bins": [2, 5]}
    expected = [np.mean([by_hand(bins, *split) for split in folds.split(Y)]) for bins in (2, 5)]
    search = GridSearchCV(model(), grid, cv=folds, scoring="roc_auc", n_jobs=2, error_score="raise").fit(X, Y)
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected)
    scores = cross_val_score(search.best_estimator_, X.to_pandas(), Y, cv=folds, scoring="roc_auc", n_jobs=2)
    assert scores.mean() == pytest.approx(max(expected))


def test_noise_scores_as_noise():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(4000, 5))).with_columns(c=rng.integers(0, 1500, 4000).astype(str))
    y = rng.integers(0, 2, 4000)
    assert cross_val_score(model(), noise, y, scoring="roc_auc").mean() == pytest.approx(0.5, abs=0.03)
    transformer = PIPE.to_sklearn()
    assert roc_auc_score(y, transformer.fit_transform(noise, y)["c"]) == pytest.approx(0.5, abs=0.03)
    assert roc_auc_score(y, transformer.transform(noise)["c"]) > 0.75


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X.to_numpy(), Y), "set_output"),
        ((X, Y[:1]), "`y` has 1 rows but X has 240"),
        ((X, Y, W), "no step would use `sample_weight`"),
        ((X,), "'y': is not in the frame"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(fe.FeatureError, match=message):
        PIPE.to_sklearn().fit(*arguments)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import polars_fe as fe; fe.Pipeline().to_sklearn()"
    assert (
        'polars_fe[models]; run: pip install "scikit-learn'
        in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    )


def test_scikit_learns_checks_of_parameters():
    transformer = fe.Pipeline(target="y").bin_optimal("a").to_sklearn()
    for check in (estimator_checks.check_set_params, estimator_checks.check_get_params_invariance):
        check("Transformer", transformer)


def test_integer_labels_in_a_column_transformer():
    table = pd.DataFrame([[1.0, 5.0], [3.0, 7.0]])
    model = ColumnTransformer([("fe", fe.Pipeline().scale_minmax(cs.all()).to_sklearn(), [0, 1])])
    assert np.asarray(model.fit_transform(table)).tolist() == [[0, 0], [1, 1]]
    assert model.get_feature_names_out().tolist() == ["fe__x0", "fe__x1"]


@pytest.mark.parametrize(
    "wrap", [pd.array, lambda *given: pd.Series(pd.array(*given)), lambda *given: pd.array(*given).to_numpy()]
)
@pytest.mark.parametrize(("values", "dtype"), [([0, None, 1, 1], "Int64"), ([False, None, True, True], "boolean")])
def test_a_nullable_y(wrap, values, dtype):
    transformer = fe.Pipeline(target="y").bin_optimal("x").to_sklearn()
    assert transformer.fit_transform(pd.DataFrame({"x": [1, 9, 8, 9]}), wrap(values, dtype))["x"].tolist() == [
        0,
        1,
        1,
        1,
    ]


def test_pandas_dtypes_and_categories_are_alike_in_every_batch():
    table = pd.DataFrame(
        {
            "x": [1.0, 2.0, 8.0, 9.0],
            "grade": pd.Categorical(["low", "mid", "high", "low"], ["low", "mid", "high"], ordered=True),
            "town": pd.Categorical(["p", "q", None, "q"]),
            "job": pd.Categorical(["a", "b", "c", "c"]),
            "id": pd.array([2**53 + 1, None, 3, 4], "Int64"),
            "n": pd.array([2**53 + 1, None, -9, 4], "Int64"),
            "note": pd.array(["a", None, "b", "c"], "string"),
        },
        index=[7, 7, 1, 0],
    )
    pipe = fe.Pipeline().bin_quantile("x", bins=2, output="label").encode_ordinal("grade", suffix="_code")
    transformer = pipe.impute_constant("town", value="none").set_missing("n", values=-9).to_sklearn()
    whole = transformer.fit_transform(table)
    untouched = ["grade", "job", "id", "note"]
    pd.testing.assert_frame_equal(whole[untouched], table[untouched])
    assert whole["grade_code"].tolist() == [0, 1, 2, 0] and whole["n"].iloc[0] == 2**53 + 1
    assert list(whole["x"].cat.categories) == ["(-inf, 5)", "[5, inf)", "missing"]
    for row in range(4):
        batch = table.iloc[[row]].assign(job=lambda rows: rows["job"].cat.remove_unused_categories())
        pd.testing.assert_frame_equal(transformer.transform(batch), whole.iloc[[row]])


def test_the_training_rows_are_the_history_and_count_once():
    frame = pl.DataFrame({"t": [0, 1, 1, 2, 3, 4], "amount": 5.0})
    pipe = fe.Pipeline(target="y", time="t").window_stats(["amount", "y"], windows=[9], stats="sum", gap=0)
    transformer, y = pipe.to_sklearn(), [1, 1, 1, 0, 1]
    trained = transformer.fit_transform(frame[:5], y)
    assert trained.equals(transformer.transform(frame[:5])) and trained[1:3].equals(transformer.transform(frame[1:3]))
    assert transformer.transform(frame[5:]).to_dicts() == [{"amount": 5, "amount_sum_9": 25, "y_sum_9": 4}]
