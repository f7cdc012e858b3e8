import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsClassifier

import polars_fe as fe


def hide(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def test_agrees_with_scikit_learn_when_new_rows_have_any_gaps():
    train, new = np.split(np.random.default_rng(0).normal(size=(1400, 6)) * 3.0 ** np.arange(6), [1000])
    new, scale = hide(new, 0.35), train.std(axis=0)
    expected = KNNImputer(weights="distance").fit(train / scale).transform(new / scale) * scale
    pipe = fe.Pipeline().impute_knn(cs.all(), using=cs.all()).fit(pl.DataFrame(train))
    assert_allclose(pipe.transform(pl.DataFrame(new)).to_numpy(), expected, rtol=1e-5)


def test_gaps_on_both_sides_agree_with_brute_force():
    rng = np.random.default_rng(1)
    points, y = hide(rng.poisson(3, (900, 4)), 0.25), hide(rng.normal(size=900), 0.3, seed=2)
    z, known = (points - np.nanmean(points, axis=0)) / np.nanstd(points, axis=0), ~np.isnan(y)
    expected = y.copy()
    for row in np.flatnonzero(~known):
        distances = np.sqrt(np.nansum(np.where(np.isnan(z[known]), z[row] ** 2 + 1, (z[row] - z[known]) ** 2), axis=1))
        near = distances <= (np.sort(distances)[4] * (1 + 1e-10) if distances.min() else 0)
        expected[row] = np.average(y[known][near], weights=1 / distances[near] if distances.min() else None)
    assert_allclose(pl.DataFrame(points).with_columns(y=y).fe.impute_knn("y", using=cs.all())["y"], expected)


def test_text_is_filled_by_a_weighted_vote():
    rng = np.random.default_rng(3)
    points, labels = rng.normal(size=(600, 2)), rng.choice(["a", "b", "c"], 400)
    z = points / points.std(axis=0)
    expected = KNeighborsClassifier(weights="distance").fit(z[:400], labels).predict(z[400:])
    frame = pl.DataFrame(points).with_columns(label=pl.Series([*labels.tolist(), *[None] * 200]))
    assert frame.fe.impute_knn("label", using=cs.float())["label"].to_list() == [*labels, *expected]


def test_a_tied_vote_goes_to_the_smallest_level():
    frame = pl.DataFrame({"x": [0, 1, 2], "label": ["b", None, "a"]})
    assert frame.fe.impute_knn("label", using="x")["label"][1] == "a"


def test_all_equally_near_rows_count():
    frame = pl.DataFrame({"sex": ["f"] * 101 + ["m"] * 2, "age": [*range(100), None, 80, None]})
    assert_allclose(frame.fe.impute_knn("age", using="sex")["age"][[100, 102]], [49.5, 80])


def test_rows_that_tie_with_many_are_filled_alike_each_time():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 3000))
    town = rng.integers(0, 3, 3000)
    pipe = fe.Pipeline().impute_knn("y", using=["x", "town"]).fit(pl.DataFrame({"x": x, "town": town, "y": y}))
    for towns in ([0], [1, 0], [0, 1, 2]):
        new = pl.DataFrame({"x": [*[None] * len(towns), x[7]], "town": [*towns, town[7]], "y": None})
        assert_allclose(pipe.transform(new)["y"], [*(y[town == each].mean() for each in towns), y[7]])


def test_a_row_with_nothing_to_go_by_gets_the_mean():
    pipe = fe.Pipeline().impute_knn("y", using=["x", "town"], k=1)
    pipe.fit(pl.DataFrame({"x": [1, 2, 3], "town": ["a", "b", "b"], "y": [1, 2, 9]}))
    new = pl.DataFrame({"x": [None, np.inf, 1e308], "town": ["new", None, None], "y": [None] * 3})
    assert_allclose(pipe.transform(new)["y"], 4)


def test_beats_the_mean_on_real_data():
    truth = load_wine().data
    frame = pl.DataFrame(hide(truth, 0.2))

    def error(filled):
        return np.square((filled.to_numpy() - truth) / truth.std(axis=0)).sum()

    assert error(frame.fe.impute_knn(cs.all(), using=cs.all())) < 0.7 * error(frame.fe.impute_mean(cs.all()))


def test_an_id_in_using_is_refused():
    frame = pl.DataFrame({"id": map(str, range(200)), "y": range(200)})
    with pytest.raises(fe.FeatureError, match=r"impute_knn.*'id'.*200 levels"):
        frame.fe.impute_knn("y", using="id")


@pytest.mark.parametrize("k", [1, 7, 40, 500])
def test_each_donor_in_a_pile_counts(k):
    rng = np.random.default_rng(4)
    x, y, new = rng.integers(0, 30, 300), rng.integers(0, 3, 300), rng.uniform(-2, 32, 100)
    distances = np.abs(new[:, None] - x)
    weights = (distances <= np.sort(distances)[:, [min(k, 300) - 1]]) / distances
    train = pl.DataFrame({"x": x, "number": y, "level": y.astype(str)})
    pipe = fe.Pipeline().impute_knn(["number", "level"], using="x", k=k).fit(train)
    filled = pipe.transform(pl.DataFrame({"x": new}).with_columns(number=None, level=None))
    assert_allclose(filled["number"], weights @ y / weights.sum(axis=1), atol=1e-12)
    assert filled["level"].cast(int).to_list() == (weights @ np.eye(3)[y]).round(9).argmax(axis=1).tolist()
