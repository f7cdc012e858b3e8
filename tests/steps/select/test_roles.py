"""Weights, ids and the order of rows, in the scores and the selectors."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import sklearn
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polars_fe as fe

COLUMNS = ["a", "b", "gappy", "tied"]


def sample(rows=300):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, rows))
    frame = pl.DataFrame({"a": a, "b": a + b, "gappy": np.exp(c), "tied": (b + noise).round() + 9, "z": a + c + noise})
    return frame.with_columns(
        frame["gappy"].scatter(range(0, rows, 9), None),
        y=pl.col("z") > 0.5,
        k=pl.col("z").round().clip(-1, 1).cast(pl.Int8),
        text=pl.col("tied").cast(pl.String),
        w=rng.integers(0, 3, rows) * np.where(a > 0, 3, 1),
        id=rng.integers(0, 100, rows),
    )


FRAME = sample()
REPEATED = FRAME[np.repeat(np.arange(FRAME.height), FRAME["w"])]


def table(verb, frame, columns=COLUMNS, *, declared=None, **options):
    return getattr(fe.Pipeline(**(declared or {})), verb)(columns, **options).fit(frame).steps[0].table()


# Weights

SCORES = [
    *[(method, "y", COLUMNS) for method in ("variance", "pearson", "spearman", "kendall", "f", "gain_ratio", "iv")],
    *[(method, "z", COLUMNS) for method in ("pearson", "spearman", "kendall", "distance_correlation", "f")],
    *[(method, "k", ["tied", "text"]) for method in ("chi2_independence", "mutual_info", "gain_ratio")],
    ("variance", None, COLUMNS),
    ("pearson", "k", COLUMNS),
    ("chi2", "k", ["gappy", "tied"]),
    ("f", "z", ["text"]),
    ("ks", "y", [*COLUMNS, "text"]),
]


@pytest.mark.parametrize(("method", "target", "columns"), SCORES)
def test_a_score_equals_that_of_repeated_rows(method, target, columns):
    weighted = FRAME.fe.score_features(columns, target=target, method=method, weight="w")
    repeated = REPEATED.fe.score_features(columns, target=target, method=method)
    assert_frame_equal(weighted.drop("p_value"), repeated.drop("p_value"), rel_tol=1e-9)


@pytest.mark.parametrize(("method", "target", "columns"), [each for each in SCORES if each[0] != "iv"])
def test_weights_that_are_shares_rank_and_test_alike(method, target, columns):
    whole, shares = (
        FRAME.with_columns(pl.col("w") / unit).fe.score_features(columns, target=target, method=method, weight="w")
        for unit in (1, 1e4)
    )
    assert_frame_equal(whole.drop("score"), shares.drop("score"), rel_tol=1e-7)
    assert shares["score"].abs().min() > 0


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_correlations_equal_those_of_repeated_rows(method):
    far = {"far": pl.when(pl.col("gappy").is_null()).then(0).otherwise(pl.col("a") + 1e9)}
    weighted = FRAME.with_columns(**far).fe.correlations([*COLUMNS, "far"], method=method, weight="w")
    assert_frame_equal(weighted, REPEATED.with_columns(**far).fe.correlations([*COLUMNS, "far"], method=method))


SCALED_LASSO = make_pipeline(StandardScaler(), Lasso(0.05, tol=1e-12))
SELECTORS = [
    ("select_variance", COLUMNS, {"threshold": "median"}),
    ("select_uncorrelated", COLUMNS, {"target": "y", "threshold": 0.5}),
    ("select_uncorrelated", COLUMNS, {"method": "spearman", "threshold": 0.5}),
    ("select_vif", COLUMNS, {"threshold": 1.5}),
    ("select_rfe", COLUMNS, {"target": "z", "k": 2}),
    ("select_model", ["a", "b", "tied"], {"target": "z", "estimator": SCALED_LASSO}),
]


@pytest.mark.parametrize(("verb", "columns", "options"), SELECTORS)
def test_a_declared_weight_selects_as_repeated_rows_do(verb, columns, options):
    weighted = table(verb, FRAME, columns, declared={"weight": "w"}, **options)
    assert_frame_equal(weighted, table(verb, REPEATED, columns, **options))
    assert not weighted["score"].equals(table(verb, FRAME, columns, **options)["score"])


@pytest.mark.parametrize("wrong", [-1, None, float("nan")])
@pytest.mark.parametrize(("verb", "columns", "options"), [*SELECTORS, ("select_stable", COLUMNS, {"time": "k"})])
def test_a_negative_or_missing_weight_is_refused(verb, columns, options, wrong):
    frame = FRAME.with_columns(FRAME["w"].cast(pl.Float64).scatter(5, wrong))
    with pytest.raises(fe.FeatureError, match=r"'w'.*not negative"):
        table(verb, frame, columns, weight="w", **options)


def test_given_folds_are_fitted_and_scored_as_repeated_rows():
    def search(frame, **options):
        held = frame["id"].to_numpy() < 30
        cv = [(np.flatnonzero(~held), np.flatnonzero(held))]
        return table("select_sequential", frame, target="z", cv=cv, **options)

    assert_frame_equal(search(FRAME, weight="w"), search(REPEATED))


def test_the_weight_reaches_a_pipeline_under_metadata_routing_and_a_search_of_options():
    options = {"columns": ["a", "b"], "target": "z", "weight": "w"}
    expected = table("select_model", FRAME, estimator=SCALED_LASSO, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_frame_equal(table("select_model", FRAME, estimator=SCALED_LASSO, **options), expected)
    tuned = make_pipeline(StandardScaler(), GridSearchCV(Lasso(tol=1e-12), {"alpha": [0.05]}))
    assert_frame_equal(table("select_model", FRAME, estimator=tuned, **options), expected)


@pytest.mark.parametrize("verb", ["select_model", "select_permutation"])
def test_a_forest_goes_by_the_rows_that_weigh_most(verb):
    x = np.random.default_rng(0).normal(size=(600, 2))
    heavy = np.arange(600) < 150
    frame = pl.DataFrame(x, ["light", "heavy"]).with_columns(y=np.where(heavy, x[:, 1], x[:, 0]), w=0.001 + heavy)
    options = {"target": "y", **({"cv": 2, "repeats": 1} if verb == "select_permutation" else {})}
    assert table(verb, frame, ["light", "heavy"], weight="w", **options)["column"][0] == "heavy"
    assert table(verb, frame, ["light", "heavy"], **options)["column"][0] == "light"


def test_a_permutation_draws_values_by_their_weight():
    x = np.repeat([0.0, 1.0], 1000)
    frame = pl.DataFrame({"x": x, "y": x + 0.5, "w": 9 - 8 * x})
    options = {"estimator": LinearRegression(), "scoring": "neg_mean_squared_error", "weight": "w"}
    loss = table("select_permutation", frame, "x", target="y", **options)["score"].item()
    assert loss == pytest.approx(2 * 0.1 * 0.9, rel=0.1)


@pytest.mark.parametrize(
    ("verb", "options", "cause"),
    [
        ("select_best", {"method": "mic", "k": 1}, "'mic'"),
        ("select_best", {"method": "mutual_info", "k": 1}, "'mutual_info' of 'a'"),
        ("select_best", {"method": f_classif, "k": 1}, "score function"),
        ("select_sequential", {"estimator": make_pipeline(StandardScaler(), KNeighborsClassifier())}, "KNeighbors"),
        ("select_sequential", {"scoring": lambda model, x, y: model.score(x, y)}, "`scoring`"),
        ("select_rfe", {"scoring": make_scorer(lambda y, guess: np.mean(y == guess)), "cv": 2}, "`scoring`"),
    ],
)
def test_what_has_no_weighted_form_is_refused_until_the_step_says_so(verb, options, cause):
    declared = {"target": "y", "weight": "w"}
    with pytest.raises(fe.FeatureError, match=f"{cause}.*weight=None"):
        table(verb, FRAME, ["a", "b"], declared=declared, **options)
    assert table(verb, FRAME, ["a", "b"], declared=declared, weight=None, **options).height == 2


def test_a_score_function_gets_the_weights():
    def mean(x, y, sample_weight=None):
        return np.average(x[:, 0], weights=sample_weight)

    score = FRAME.with_columns(pl.col("w") / 7).fe.score_features("a", target="y", method=mean, weight="w")["score"]
    assert score.item() == pytest.approx(REPEATED["a"].mean())


def test_stability_is_that_of_repeated_rows_and_of_a_table_of_counts():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"t": rng.integers(0, 3, 6000), "x": rng.integers(0, 5, 6000)})
    frame = frame.with_columns(w=pl.when(t=2, x=0).then(6).otherwise(rng.integers(0, 3, 6000)))
    repeated = frame[np.repeat(np.arange(6000), frame["w"])]
    expected = table("select_stable", repeated, "x", time="t")
    assert not expected["selected"].item()
    for weighted in (frame, frame.with_columns(pl.col("w") / 1e5), repeated.group_by("t", "x").len("w")):
        assert_frame_equal(table("select_stable", weighted.lazy(), "x", time="t", weight="w"), expected)


# Sampling weights


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall", "f", "chi2", "chi2_independence", "ks"])
def test_undersampling_one_class_leaves_the_p_value_of_the_rows_seen(method):
    frame = FRAME.with_columns(w=pl.when("y").then(1).otherwise(50))
    weighted, plain = (
        frame.fe.score_features(["gappy", "tied"], target="y", method=method, weight=weight).sort("column")["p_value"]
        for weight in ("w", None)
    )
    assert weighted.to_list() == pytest.approx(plain.to_list(), rel=1e-7)


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall", "f"])
@pytest.mark.parametrize("target", ["amount", "large"])
def test_alpha_keeps_its_share_of_noise_under_uneven_weights(method, target):
    rng = np.random.default_rng(0)
    amount = rng.lognormal(size=1000)
    frame = pl.DataFrame(rng.normal(size=(1000, 300))).with_columns(
        amount=amount, large=amount > 1, w=np.where(amount > 1, 1, 50) * rng.integers(1, 4, 1000)
    )
    found = table("select_best", frame, cs.starts_with("column"), target=target, method=method, weight="w", alpha=0.05)
    assert 5 <= found["selected"].sum() <= 27


def test_a_table_of_counts_with_several_keys_and_empty_cells_keeps_its_p_values():
    died, saved = (
        [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3],
        [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20],
    )
    titanic = pl.DataFrame(
        {
            "class": ["1st", "2nd", "3rd", "crew"] * 8,
            "male": ([1] * 4 + [0] * 4) * 4,
            "adult": ([0] * 8 + [1] * 8) * 2,
            "y": [0] * 16 + [1] * 16,
            "n": died + saved,
        }
    )
    people = titanic[np.repeat(np.arange(32), titanic["n"])]
    scores = titanic.fe.score_features(["class", "male", "adult"], target="y", method="chi2_independence", weight="n")
    for name, p_value in scores.select("column", "p_value").rows():
        expected = stats.chi2_contingency(stats.contingency.crosstab(people[name], people["y"]).count).pvalue
        assert p_value == pytest.approx(expected, rel=1e-9, abs=0)
    for method in ("pearson", "kendall", "f"):
        expected = people.fe.score_features("adult", target="y", method=method)
        assert_frame_equal(
            titanic.fe.score_features("adult", target="y", method=method, weight="n"), expected, abs_tol=0
        )


def test_sampling_weights_do_not_make_steady_columns_unstable():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 20))).with_columns(t=np.arange(600) // 50, w=50)
    weighted = table("select_stable", frame, cs.float(), time="t", weight="w")
    assert weighted["selected"].all()


# Ids and the order of rows


def customers(count=150, rows=6):
    """Each customer has one outcome, and columns that say nothing of a new customer."""
    rng = np.random.default_rng(0)
    one = pl.DataFrame(rng.normal(size=(count, 2)), ["a", "b"]).with_columns(
        id=np.arange(count), y=rng.random(count) < 0.4
    )
    return pl.concat([one] * rows)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_a_customer_does_not_teach_its_own_rows(cv):
    options = {"columns": ["a", "b"], "estimator": KNeighborsClassifier(3), "k": 1}
    declared = {"target": "y", "ids": "id"}
    assert table("select_sequential", customers(), declared=declared, cv=cv, **options)["score"].max() < 0.65
    assert table("select_permutation", customers(), declared=declared, cv=cv, **options)["score"].max() < 0.1
    assert table("select_sequential", customers(), declared=declared, fold_by=None, **options)["score"].max() > 0.95


def test_folds_of_ids_share_out_rare_events():
    frame = customers().with_columns(y=(pl.col("id") < 5) & (pl.int_range(pl.len()) < 150))
    events = []

    def scoring(model, x, y):
        events.append(y.sum())
        return 0.0

    for seed in range(4):
        table("select_sequential", frame, "a", target="y", fold_by="id", scoring=scoring, seed=seed)
    assert events == [1] * 20


def test_too_few_ids_and_missing_groups_are_explained():
    with pytest.raises(fe.FeatureError, match=r"5 folds of 3 different ids.*fold_by=None"):
        table("select_sequential", FRAME, target="y", fold_by="k")
    with pytest.raises(fe.FeatureError, match=r"GroupKFold needs groups.*`fold_by`"):
        table("select_sequential", FRAME, target="y", cv=GroupKFold(2))


def test_a_splitter_of_time_keeps_the_frames_order():
    options = {"target": "z", "cv": TimeSeriesSplit(3), "estimator": Ridge(), "columns": ["a", "b"]}
    assert_frame_equal(
        table("select_sequential", FRAME, fold_by="id", **options), table("select_sequential", FRAME, **options)
    )


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_an_estimators_own_folds_keep_an_id_together(cv):
    best = []

    def scoring(model, x, y):
        best.append(model.best_score_)
        return 0.0

    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=cv)
    table("select_sequential", customers(), "a", target="y", fold_by="id", estimator=search, scoring=scoring, cv=2)
    assert max(best) < 0.7


def test_early_stopping_keeps_an_id_together_or_is_refused():
    rounds = []

    def scoring(model, x, y):
        rounds.append(model.n_iter_)
        return 0.0

    options = {"columns": ["a", "b"], "target": "y", "fold_by": "id", "scoring": scoring, "cv": 2, "k": 2}
    booster = HistGradientBoostingClassifier(early_stopping=True, max_iter=60, n_iter_no_change=3, min_samples_leaf=3)
    table("select_sequential", customers(), estimator=booster, direction="backward", **options)
    assert max(rounds) < 20
    with pytest.raises(fe.FeatureError, match=r"stops early.*fold_by=None"):
        table("select_sequential", customers(), estimator=GradientBoostingClassifier(n_iter_no_change=3), **options)


@pytest.mark.parametrize("roles", [{}, {"ids": "id"}, {"weight": "w"}, {"ids": ["id", "text"], "weight": "w"}])
@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("select_model", {"estimator": GradientBoostingClassifier(n_estimators=3, subsample=0.5)}),
        ("select_permutation", {"estimator": LogisticRegression(), "cv": 2, "repeats": 2}),
        ("select_rfe", {"cv": 3}),
    ],
)
def test_the_order_of_rows_changes_nothing(verb, options, roles):
    frame = FRAME.with_columns(pl.col("a").round())  # So that many rows differ only in their weight or id.
    first, second = (
        table(verb, each, ["a", "tied"], declared={"target": "y", **roles}, **options)
        for each in (frame, frame.sample(fraction=1, shuffle=True, seed=1))
    )
    assert_frame_equal(first, second, check_exact=True)
