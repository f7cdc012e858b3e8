import itertools

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from sklearn import feature_selection as sk
from sklearn.metrics import mutual_info_score

import polars_fe as fe
from polars_fe.steps.select.scores.methods import METHODS

rng = np.random.default_rng(0)
X = rng.gamma(2, size=400)
TIED = np.floor(X * 2)
Z = np.sin(X) - X / 4 + rng.normal(size=400) / 2
Y = (np.median(Z) < Z).astype(int)
K = np.digitize(Z, [-0.5, 0.5])
TEXT = np.array(list("dbca"))[np.digitize(X, [1, 2, 3])]


def score(x, y, method, **options):
    return pl.DataFrame({"x": x, "y": y}).fe.score_features("x", target="y", method=method, **options).row(0)[1:3]


def flat(result):
    return [float(np.ravel(each)[0]) for each in result[:2]]


@pytest.mark.parametrize("x", [X, TIED, TIED + 1e9])
@pytest.mark.parametrize("y", [Z, Y, K, K * 1000 + np.arange(400)])
def test_correlations_agree_with_scipy(x, y):
    for method, oracle in [("pearson", stats.pearsonr), ("spearman", stats.spearmanr), ("kendall", stats.kendalltau)]:
        assert score(x, y, method) == approx(flat(oracle(x, y)), rel=1e-6, abs=0)


def test_distance_correlation_agrees_with_statsmodels():
    from statsmodels.stats.dist_dependence_measures import distance_correlation

    for x, y in itertools.product([X, TIED, TIED + 1e9], [Z, Y]):
        expected = distance_correlation(x, y.astype(float))
        assert score(x, y, "distance_correlation") == (approx(expected), None)


@pytest.mark.parametrize("y", [Y, K])
def test_f_and_chi2_agree_with_scikit_learn(y):
    assert score(X, y, "f") == approx(flat(sk.f_classif(X[:, None], y)), rel=1e-8, abs=0)
    assert score(TIED + 1e12, y, "f") == approx(score(TIED, y, "f"))
    assert score(TIED, y, "chi2") == approx(flat(sk.chi2(TIED[:, None], y)), rel=1e-8, abs=0)


def test_f_against_a_quantity():
    assert score(X, Z, "f") == approx(flat(sk.f_regression(X[:, None], Z)), rel=1e-8, abs=0)
    assert score(TEXT, Z, "f") == approx(flat(stats.f_oneway(*(Z[each == TEXT] for each in "abcd"))), rel=1e-8, abs=0)
    assert score(Y, Y, "f") == (np.inf, 0)


@pytest.mark.parametrize(("x", "y"), [(TEXT, K), (TIED, Y), (X > 2, Y)])
def test_contingency_tables_agree_with_scipy(x, y):
    expected = stats.chi2_contingency(stats.contingency.crosstab(x, y).count)
    assert score(x, y, "chi2_independence") == approx(flat(expected), rel=1e-8, abs=0)
    assert score(x, y, "mutual_info")[0] == approx(mutual_info_score(x, y))


def test_a_contingency_table_of_a_quantity_is_by_deciles():
    assert score(X, Y, "chi2_independence") == approx(score(X.argsort().argsort() // 40, Y, "chi2_independence"))
    rare = np.r_[np.zeros(4000), X]
    assert score(rare, rare > 0, "chi2_independence")[0] > 4000


def test_ks_agrees_with_scipy():
    for x in (X, TIED):
        assert score(x, Y, "ks") == approx(flat(stats.ks_2samp(x[Y == 1], x[Y == 0], method="asymp")), rel=1e-8, abs=0)
    x, y = np.random.default_rng(1).normal(size=50_000), np.arange(50_000) % 2
    assert score(x, y, "ks") == approx(flat(stats.ks_2samp(x[::2], x[1::2], method="asymp")), rel=1e-3)
    gaps = [np.mean(TEXT[Y == 1] == each) - np.mean(TEXT[Y == 0] == each) for each in "abcd"]
    assert score(TEXT, Y, "ks") == (approx(np.abs(gaps).sum() / 2), None)


def test_nearest_neighbour_information_agrees_with_scikit_learn():
    assert score(X, K, "mutual_info")[0] == approx(sk.mutual_info_classif(X[:, None], K, random_state=0)[0])
    assert score(X, Z, "mutual_info")[0] == approx(sk.mutual_info_regression(X[:, None], Z, random_state=0)[0])
    codes = np.unique(TEXT, return_inverse=True)[1][:, None]
    expected = sk.mutual_info_regression(codes, Z, discrete_features=True, random_state=0)[0]
    assert score(TEXT, Z, "mutual_info")[0] == approx(expected)


def test_information_is_sound_with_heavy_ties():
    draw = np.random.default_rng(2)
    paid = draw.random(20_000) < 0.3
    x, other = np.where(paid, draw.choice([0.5, 1.5, 1e9 + 0.5], 20_000), 0), draw.choice([0.1, 0.2, 0.7], 20_000)
    entropy = stats.entropy([paid.mean(), 1 - paid.mean()])
    assert score(x, paid, "mutual_info")[0] == approx(entropy, abs=0.02)
    assert score(x, other * paid, "mutual_info")[0] == approx(entropy, abs=0.02)
    assert score(x, other, "mutual_info")[0] < 0.02
    assert score(x, other > 0.15, "mutual_info")[0] < 0.02
    assert score(draw.permutation(20_000), paid, "mutual_info")[0] < 0.02


def brute_mic(x, y):
    """Every cut of one axis against equal bands of the other, for rows without ties that the bands divide evenly."""
    cells, best = len(x) ** 0.6, 0
    for a, b in [(x, y), (y, x)]:
        a, b = a.argsort().argsort(), b.argsort().argsort()
        for bands in range(2, int(cells / 2) + 1):
            for columns in range(2, int(cells / bands) + 1):
                for cuts in itertools.combinations(range(1, len(x)), columns - 1):
                    table = np.zeros((columns, bands))
                    np.add.at(table, (np.digitize(a, cuts), b * bands // len(x)), 1 / len(x))
                    information = np.sum(table * np.log(table / np.outer(table.sum(1), table.sum(0)) + (table == 0)))
                    best = max(best, information / np.log(min(columns, bands)))
    return best


@pytest.mark.parametrize("start", [0, 30, 60, 90])
def test_mic_agrees_with_brute_force(start):
    x, y = X[start : start + 30], Z[start : start + 30]
    assert score(x, y, "mic")[0] == approx(brute_mic(x, y))


def test_mic_of_a_noiseless_function_is_one():
    x = np.linspace(0, 1, 1000)
    assert score(x, np.sin(10 * np.pi * x) + x, "mic")[0] == approx(1)
    assert score(x, np.random.default_rng(3).random(1000), "mic")[0] < 0.17
    with pytest.raises(fe.FeatureError, match=r"score_features.*20,000 rows.*sample"):
        score(np.arange(20_001), np.arange(20_001), "mic")


def test_iv_of_few_values_is_counted_as_they_are():
    x = pl.Series(np.where(np.arange(400) % 5, TEXT, np.roll(TEXT, 1)))
    x.scatter(range(40), None)
    table = stats.contingency.crosstab(x.fill_null("?").to_list(), Y).count
    assert table.all()
    shares = table / table.sum(axis=0)
    expected = np.sum((shares[:, 1] - shares[:, 0]) * np.log(shares[:, 1] / shares[:, 0]))
    assert score(x, Y, "iv")[0] == approx(expected)
    assert score(x.replace_strict(list("abcd"), [3, 1, 4, 2]), Y, "iv")[0] == approx(expected)


@pytest.mark.parametrize(
    "options", [{}, {"max_bins": 2}, {"monotonic": None, "special": [X[0]]}, {"cuts": {"x": [2]}}, {"weight": "w"}]
)
def test_iv_of_many_values_is_the_binners(options):
    frame = pl.DataFrame({"x": X, "y": np.where(Y, "bad", "good"), "w": np.arange(400) % 3})
    scores = frame.fe.score_features("x", target="y", event="bad", method="iv", **options)
    assert scores["score"][0] == approx(frame.fe.bin_table("x", target="y", event="bad", **options)["iv"].sum())


@pytest.mark.parametrize("method", ["iv", "ks"])
@pytest.mark.parametrize("rows", [16, 400])
def test_a_text_id_scores_nothing(method, rows):
    assert score([f"id{row}" for row in range(rows)], Y[:rows], method)[0] == 0


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_empty_columns_score_zero(method):
    frame = pl.DataFrame({"x": X, "y": Y}).with_columns(same=0.1, nothing=None, zero=0, flag=True)
    scores = frame.fe.score_features(cs.all(), target="y", method=method)
    assert scores["column"][0] == "x"
    assert scores["score"][1:].to_list() == [0] * 4
    assert scores["p_value"][1:].to_list() == [1 if METHODS[method].has_p_value else None] * 4


@pytest.mark.parametrize("method", METHODS)
def test_row_order_changes_nothing(method):
    target = Z.round(1) if "continuous" in METHODS[method].targets else Y
    frame = pl.DataFrame({"x": X.round(1), "tied": TIED, "y": target})
    results = [each.fe.score_features(cs.all(), target="y", method=method) for each in (frame, frame.reverse().lazy())]
    assert_frame_equal(*results, rel_tol=1e-10, abs_tol=0)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "iv"])
def test_missing_values_are_skipped(method):
    x, y = pl.Series(X).scatter([0, 1], [None, np.nan]), pl.Series(Y).scatter(2, None)
    assert score(x, y, method) == approx(score(X[3:], Y[3:], method))


@pytest.mark.parametrize("method", METHODS)
def test_few_rows_and_infinities_give_no_nan(method):
    for x, y in [
        ([1, 2], [0, 1]),
        ([1, 2, None], [0, 0, 1]),
        ([1, np.inf, 3, 2], [0, 1, 1, 0]),
        ([1, 2, 4], [0, 1, 1]),
    ]:
        assert not np.isnan([each or 0 for each in score(np.array(x, float), y, method)]).any()


def test_errors_name_the_cause():
    for method in [*(name for name in METHODS if not METHODS[name].takes_text), "f"]:
        with pytest.raises(fe.FeatureError, match="score_features: column 'x': is text"):
            score(TEXT, Y, method)
    for x, y, method, options, message in [
        (-X, Y, "chi2", {}, "'x'.*negative"),
        (X * 1e200, Y, "f", {}, "'x'.*too large"),
        (X, Z, "iv", {}, "'y'.*binary"),
        (X, TEXT, "pearson", {}, "'y'.*4 classes"),
        (X, Y, "f", {"max_bins": 3}, "max_bins.*'iv'"),
        (X, Y, "anova", {}, "'kendall'.*got 'anova'"),
    ]:
        with pytest.raises(fe.FeatureError, match=message):
            score(x, y, method, **options)


@pytest.mark.parametrize("table", [[[348, 152], [93, 497]], [[5, 9, 0], [7, 2, 11], [4, 4, 6], [1, 8, 3]]])
def test_a_table_of_counts_is_tested_as_in_scipy(table):
    cells = [(f"level {row}", column, count) for (row, column), count in np.ndenumerate(table)]
    frame = pl.DataFrame([*cells, ("absent", 0, 0)], schema=["x", "y", "n"], orient="row")
    expected = stats.chi2_contingency(table)
    scores = frame.fe.score_features("x", target="y", weight="n", method="chi2_independence")
    assert scores.select("score", "p_value", "dof").row(0) == approx(expected[:3], rel=1e-9, abs=0)
    pipe = fe.Pipeline(target="y", weight="n").select_best("x", method="chi2_independence", k=1).fit(frame)
    assert_frame_equal(pipe.steps[0].table().select(scores.columns), scores)


def test_only_chi_square_has_degrees_of_freedom():
    frame = pl.DataFrame({"x": X, "y": K})
    assert frame.fe.score_features("x", target="y", method="chi2")["dof"].item() == 2
    assert frame.fe.score_features(cs.string(), target="y", method="chi2").columns[-1] == "dof"
    assert frame.fe.score_features("x", target="y", method="f").columns == ["column", "score", "p_value"]


@pytest.mark.parametrize("y", [Y, K])
def test_gain_ratio_is_the_gain_over_the_entropy_of_the_split(y):
    from sklearn.tree import DecisionTreeClassifier

    halves = DecisionTreeClassifier(criterion="entropy", max_depth=1).fit(X[:, None], y).apply(X[:, None])
    for x, branches in [(TEXT, TEXT), (TIED.clip(max=9), TIED.clip(max=9)), (X, halves)]:
        split = stats.entropy(np.unique(branches, return_counts=True)[1])
        assert score(x, y, "gain_ratio") == (approx(mutual_info_score(branches, y) / split), None)
