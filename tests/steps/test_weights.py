"""Weights in the fills, scores, encoders, scalers and reductions. The contract suite tries whole ones on every verb."""

from dataclasses import replace

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.stats import boxcox, yeojohnson
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import polars_fe as fe
from polars_fe.protocol.step import Context, has_own_fit
from polars_fe.steps.text.hashing import EncodeHash
from polars_fe.summaries.base import merged, parts_of, summarize
from tests.contract.cases import CASES
from tests.contract.harness import assert_close, each_of

FAMILIES = ("impute_random", "impute_knn", "impute_model", "impute_iterative", "drop_missing_columns", "drop_constant")
FAMILIES += ("drop_ids", "outlier_knn", "outlier_mahalanobis", "outlier_cluster", "outlier_residual", "encode_ordinal")
FAMILIES += ("encode_frequency", "encode_rare", "encode_onehot", "encode_binary", "encode_words", "encode_tags")
FAMILIES += ("encode_ngrams", "scale_log", "scale_boxcox", "scale_yeojohnson", "scale_quantile", "derive_splines")
FAMILIES += ("reduce_pca", "reduce_svd", "reduce_lda", "reduce_dictionary")
each_weighted = each_of(CASES, lambda case: case.name in FAMILIES)


@pytest.fixture
def sample():
    """Weights that are fractions, and go with the values."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3))
    return pl.DataFrame(x, ["a", "b", "c"]).with_columns(w=rng.uniform(0.2, 1, 300) * np.exp(x[:, 0] / 2))


def counts_of(frame):
    return frame["w"].to_numpy() / frame["w"].min()


def fitted(case, frame):
    return case.but(weight="w").pipeline().fit(frame)


@each_weighted
def test_weights_that_sum_to_one_are_as_good_as_whole_ones(case):
    frame = case.table
    shares = frame.with_columns(pl.col("w") / pl.col("w").sum())
    assert_close(fitted(case, shares).transform(frame), fitted(case, frame).transform(frame))


@each_weighted
def test_fractional_weights_hold_in_any_row_order_and_after_saving(case, tmp_path):
    frame = case.table.with_columns(pl.col("w") * np.random.default_rng(0).uniform(0.1, 1, case.table.height))
    pipe, shuffled = fitted(case, frame), frame.sample(fraction=1, shuffle=True, seed=1)
    assert_close(fitted(case, shuffled.lazy()).transform(frame), pipe.transform(frame))
    assert case.reloaded(pipe, tmp_path / "pipe.json").transform(frame).equals(pipe.transform(frame))


@each_weighted
def test_a_row_of_weight_zero_teaches_nothing(case):
    frame = case.table.filter(pl.col("w") > 0)
    wild = frame.head(150).with_columns(cs.float() * -1e6, c=pl.lit("new"), n=None, w=pl.col("w") * 0)
    both = pl.concat([wild, frame], how="vertical_relaxed")
    assert_close(fitted(case, both).transform(frame), fitted(case, frame).transform(frame))


@each_weighted
@pytest.mark.parametrize("weights", [0.0, 1e-300, 1e15, 10.0 ** -pl.int_range(240)], ids=["0", "tiny", "huge", "decay"])
def test_extreme_weights_give_numbers_or_a_clear_error(case, weights):
    frame = case.table.with_columns(w=weights)
    if case.name.startswith("reduce") and frame["w"].max() == 0:
        with pytest.raises(fe.FeatureError, match=r"at least"):
            fitted(case, frame)
        return
    result = fitted(case, frame).transform(frame).select(cs.float())
    assert not any(column.is_nan().any() for column in result)


@each_weighted
def test_frames_lazy_frames_and_expressions_take_the_weight(case):
    case, frame = case.but(weight="w"), case.table
    expected = case.pipeline().fit_transform(frame)
    assert_close(case.on(frame), expected)
    assert_close(case.on(frame.lazy()).collect(), expected)
    if case.on_expressions:
        result = frame.select(case.expressions())
        assert_close(result, expected.select(result.columns))


def summary_of(case):
    return case.but(weight="w").step.request(case.table.schema, case.columns, Context())


def merges(case):
    return case.name in FAMILIES and not has_own_fit(case.step) and getattr(summary_of(case), "merges", False)


@each_of(CASES, merges)
def test_weighted_parts_merge(case):
    frame, summary = case.table.with_columns(pl.col("w") / pl.int_range(3, 243)), summary_of(case)
    [whole] = merged([summary], [parts_of(part, [summary]) for part in frame.iter_slices(50)])
    founds = summary.found(whole), summarize(frame, summary)
    first = fitted(case, frame).steps[0]
    states = [first.step.finish(found, frame.schema, case.columns, Context()) for found in founds]
    assert_close(*(replace(first, state=state).transform(frame) for state in states))


@pytest.mark.parametrize("verb", ["outlier_lof", "reduce_tsne"])
def test_a_method_without_a_weighted_form_refuses_until_told(sample, verb):
    start, frame = getattr(fe.Pipeline(weight="w"), verb), sample.head(30)
    with pytest.raises(fe.FeatureError, match=f"{verb}.*no weighted form.*weight=None"):
        start(["a", "b"]).fit(frame)
    assert_close(start(["a", "b"], weight=None).fit_transform(frame), getattr(frame.fe, verb)(["a", "b"]))


# Encoders and dropped columns


def test_frequencies_are_total_weights():
    frame = pl.DataFrame({"x": ["a", "a", "b", None, "c"], "w": [0.5, 0.25, 2, 1.25, 0]})
    assert frame.fe.encode_frequency("x", weight="w")["x"].to_list() == [0.1875, 0.1875, 0.5, 0.3125, 0]
    assert frame.fe.encode_frequency("x", weight="w", normalize=False)["x"].to_list() == [0.75, 0.75, 2, 1.25, 0]


def test_a_share_on_its_threshold_is_not_moved_by_rounding():
    frame = pl.DataFrame({"x": ["a"] * 7 + ["b"] * 63 + [None] * 30, "w": 0.1})
    assert frame.fe.encode_rare("x", rare=0.07, weight="w")["x"][0] == "a"
    assert "x" in frame.fe.drop_missing_columns("x", threshold=0.3, weight="w").columns


def test_a_constant_may_differ_in_rows_of_weight_zero():
    frame = pl.DataFrame({"x": [5] * 5000 + [1, 1], "y": range(5002), "w": [0] * 5000 + [1, 1]})
    assert frame.fe.drop_constant(["x", "y"], weight="w").columns == ["y", "w"]


def test_sampling_weights_do_not_hide_an_id():
    frame = pl.DataFrame({"loan": [*range(30), *[0] * 30], "w": [50] * 30 + [0] * 30})
    assert frame.fe.drop_ids("loan", weight="w").columns == ["w"]


def test_too_many_buckets_are_refused_before_they_are_named(monkeypatch):
    monkeypatch.setattr(EncodeHash, "output_names", lambda *_: pytest.fail("the names were built"))
    with pytest.raises(fe.FeatureError, match="max_columns"):
        fe.Pipeline().encode_hash("x", buckets=2**22).fit(pl.DataFrame({"x": ["a"]}))


def test_too_many_products_are_refused_before_they_are_named():
    with pytest.raises(fe.FeatureError, match="max_columns"):
        fe.Pipeline().derive_polynomial(cs.all(), degree=20).fit(pl.DataFrame(np.ones((3, 30))))


# Scalers and reductions


@pytest.mark.parametrize(("verb", "transform"), [("scale_boxcox", boxcox), ("scale_yeojohnson", yeojohnson)])
def test_a_power_has_the_greatest_weighted_likelihood(sample, verb, transform):
    x, w = np.exp(sample["a"].to_numpy()) - (verb == "scale_yeojohnson"), sample["w"].to_numpy()
    logs = np.log(x) if verb == "scale_boxcox" else np.sign(x) * np.log1p(np.abs(x))

    def deviance(power):
        return np.log(np.cov(transform(x, power), aweights=w, ddof=0)) - 2 * power * np.average(logs, weights=w)

    y = transform(x, minimize_scalar(deviance, (-1, 1)).x)
    expected = (y - np.average(y, weights=w)) / np.sqrt(np.cov(y, aweights=w, ddof=0))
    assert getattr(sample.with_columns(a=x).fe, verb)("a", weight="w")["a"].to_numpy() == pytest.approx(
        expected, abs=1e-5
    )


def test_quantiles_and_knots_follow_the_weighted_distribution(sample):
    a, w = sample["a"].to_numpy(), sample["w"].to_numpy()
    below = np.array([w[a < each].sum() + w[a == each].sum() / 2 for each in a]) / w.sum()
    assert sample.fe.scale_quantile("a", weight="w")["a"].to_numpy() == pytest.approx(below, abs=w.max() / w.sum())
    knots = fe.Pipeline(weight="w").derive_splines("a").fit(sample).steps[0].table()["knot"].to_numpy()
    assert knots == pytest.approx(np.quantile(a, np.linspace(0, 1, 5), weights=w, method="inverted_cdf"), abs=0.02)


def test_principal_components_are_those_of_the_weighted_covariance(sample):
    x, counts = sample.drop("w").to_numpy(), counts_of(sample)
    covariance = np.cov(x.T, aweights=counts, ddof=0) * counts.sum() / (counts.sum() - 1)
    variances, directions = np.linalg.eigh(covariance)
    pipe = fe.Pipeline(weight="w").reduce_pca(cs.float()).fit(sample)
    assert pipe.steps[0].table()["variance"].to_numpy() == pytest.approx(variances[::-1])
    centred = x - np.average(x, axis=0, weights=counts)
    assert np.abs(pipe.transform(sample).drop("w").to_numpy()) == pytest.approx(np.abs(centred @ directions[:, ::-1]))
    distances = np.sqrt((centred @ np.linalg.inv(covariance) * centred).sum(axis=1))
    assert sample.fe.outlier_mahalanobis(cs.float(), weight="w")["mahalanobis_score"].to_numpy() == pytest.approx(
        distances
    )


def test_sampling_weights_do_not_turn_noise_into_components():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(300, 20))).with_columns(w=rng.choice([5, 50], 300))
    assert frame.fe.reduce_pca(cs.float(), components="parallel", standardize=True, weight="w").columns == [
        "pca_1",
        "w",
    ]


# Outliers


def test_residuals_are_those_of_weighted_least_squares(sample):
    x, y, counts = sample["b", "c"].to_numpy(), sample["a"].to_numpy(), counts_of(sample)
    residuals = y - LinearRegression().fit(x, y, counts).predict(x)
    expected = np.abs(residuals) / np.sqrt(counts @ residuals**2 / (counts.sum() - 3))
    assert sample.fe.outlier_residual("a", using=["b", "c"], weight="w")["a_residual"].to_numpy() == pytest.approx(
        expected
    )


@pytest.mark.parametrize("rows", [300, 60_000])
def test_centres_are_those_of_weighted_kmeans(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2)) + 30 * rng.integers(0, 3, (rows, 1))
    w = rng.random(rows) * (1 + 5 * (x[:, 0] % 30 < 15))
    expected = KMeans(3, n_init=3, random_state=0).fit(x, sample_weight=w).transform(x).min(axis=1)
    frame = pl.DataFrame(x).with_columns(w=w)
    found = frame.fe.outlier_cluster(cs.float(), clusters=3, share=1, standardize=False, weight="w")
    assert found["cluster_score"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("aggregate", ["kth", "mean"])
def test_neighbours_count_by_weight_and_a_row_is_not_its_own(aggregate):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(80, 2)), rng.choice([0, 1, 2, 50], 80)
    expected = []
    for row, distances in enumerate(cdist(x, x)):
        nearest = np.sort(np.repeat(np.delete(distances, row), np.delete(w, row)))[:5]
        expected.append(nearest[-1] if aggregate == "kth" else nearest.mean())
    found = (
        pl.DataFrame(x).with_columns(w=w).fe.outlier_knn(cs.float(), aggregate=aggregate, standardize=False, weight="w")
    )
    assert found["knn_score"].to_list() == pytest.approx(expected)


def test_row_order_does_not_change_an_approximate_search():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(2000, 8))).with_row_index()
    gappy = frame.with_columns(x=pl.when(pl.col("index") % 5 > 0).then(pl.sum_horizontal(cs.float())))
    for pipe, rows in [
        (fe.Pipeline().outlier_knn(cs.float(), search="approximate", probes=1), frame),
        (fe.Pipeline().impute_knn("x", using=cs.float(), search="approximate", probes=1), gappy),
    ]:
        assert_close(pipe.fit_transform(rows.reverse()).reverse(), pipe.fit_transform(rows))


# Fills


@pytest.mark.parametrize(("model", "reference"), [("linear", LinearRegression()), (Ridge(50), Ridge(50))])
def test_a_model_fills_as_in_scikit_learn(sample, model, reference):
    x = sample["b", "c"].to_numpy()
    expected = reference.fit(x, sample["a"].to_numpy(), sample["w"].to_numpy()).predict(x)
    pipe = fe.Pipeline(weight="w").impute_model("a", using=["b", "c"], model=model).fit(sample)
    assert pipe.transform(sample.with_columns(a=None))["a"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("model", ["forest", "proximity", KNeighborsRegressor(10_000)])
def test_a_model_without_weights_gets_rows_in_proportion(model):
    frame = pl.DataFrame({"x": 0.0, "y": [0.0, 1.0] * 100, "w": [1e6 + 0.5, 3e6] * 100})
    pipe = fe.Pipeline(weight="w").impute_model("y", using="x", model=model).fit(frame)
    assert pipe.transform_one({"x": 0.0, "y": None})["y"] == pytest.approx(0.75, abs=0.01)


def test_a_donor_counts_by_weight_over_distance():
    frame = pl.DataFrame({"x": [0, 1, -2, 50], "y": [None, 10, 40, 1000], "w": [1.0, 1.5, 1.25, 1.0]})
    expected = np.average([10, 40], weights=[1.5, 1.25 / 2])
    assert frame.fe.impute_knn("y", using="x", k=2, weight="w")["y"][0] == pytest.approx(expected)


def test_random_fills_are_drawn_in_proportion_to_weight():
    pipe = fe.Pipeline(weight="w").impute_random("x").fit(pl.DataFrame({"x": [0, 1, 9], "w": [0.2, 0.3, 0]}))
    assert pipe.transform(pl.DataFrame({"x": [None] * 20_000}))["x"].mean() == pytest.approx(0.6, abs=0.01)


def test_a_random_fill_follows_the_declared_ids(tmp_path):
    pipe = fe.Pipeline(ids="id").impute_random("x").fit(pl.DataFrame({"id": range(100), "x": range(100)}))
    new = pl.DataFrame({"id": range(500, 540), "x": pl.Series([None] * 40, dtype=pl.Int64)})
    filled = pipe.transform(new)
    assert filled["x"].n_unique() > 25
    assert pipe.transform(new.reverse()).reverse().equals(filled)
    pipe.save(tmp_path / "pipe.json")
    loaded = fe.Pipeline.load(tmp_path / "pipe.json")
    assert [loaded.transform_one(row) for row in new.iter_rows(named=True)] == filled.to_dicts()


def test_using_takes_the_place_of_the_ids():
    train, new = (
        pl.DataFrame({"id": range(50), "k": range(50), "x": range(50)}),
        pl.DataFrame({"k": range(9), "x": None}),
    )
    declared, plain = (
        start.impute_random("x", using="k").fit(train) for start in (fe.Pipeline(ids="id"), fe.Pipeline())
    )
    assert declared.transform(new).equals(plain.transform(new))


def test_single_rows_without_ids_draw_by_their_features():
    train = pl.DataFrame({"x": range(100), "other": np.arange(100) / 7, "y": [0, 1] * 50})
    pipe, new = fe.Pipeline(target="y").impute_random("x").fit(train), train.with_columns(x=None)[:40]
    fills = [pipe.transform(row)["x"].item() for row in new.iter_slices(1)]
    assert len(set(fills)) > 25
    assert [pipe.transform_one(row)["x"] for row in new.drop("y").iter_rows(named=True)] == fills
