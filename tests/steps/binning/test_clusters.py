from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.mixture import GaussianMixture

import polars_fe as fe
from polars_fe.kernels.kmeans import kmeans
from tests.steps.binning.loans import fit, ordinary


def exact_error(values, weights, starts):
    error = 0
    for start, end in pairwise([0, *starts, len(values)]):
        rows = [(Fraction(values[row]), int(weights[row])) for row in range(start, end)]
        error += sum(w * x * x for x, w in rows) - sum(w * x for x, w in rows) ** 2 / sum(w for _, w in rows)
    return error


@pytest.mark.parametrize("offsets", [[0], [1e15], [-1e12, 0, 1e12]])
def test_kmeans_is_the_best_of_all_partitions(offsets):
    rng = np.random.default_rng(0)
    for _ in range(60):
        rows = rng.integers(2, 10)
        values = np.unique(rng.integers(0, 20, rows) + rng.choice(offsets, rows)).astype(float)
        weights = rng.integers(1, 4, len(values)).astype(float)
        clusters = int(rng.integers(len(offsets), 7))
        partitions = combinations(range(1, len(values)), min(clusters, len(values)) - 1)
        best = min(partitions, key=lambda starts: exact_error(values, weights, starts))
        found = kmeans(values, weights, clusters)
        assert len(found) == len(best)
        assert exact_error(values, weights, found) == exact_error(values, weights, best)


@pytest.mark.parametrize("clusters", [3, 10, 37])
def test_kmeans_equals_the_quadratic_programme(clusters):
    values = np.sort(np.random.default_rng(1).lognormal(size=150))
    cost = np.full((151, 151), np.inf)
    for start, end in combinations(range(151), 2):
        cost[start, end] = values[start:end].var() * (end - start)
    least = cost[0]
    for _ in range(clusters - 1):
        least = (least[:, None] + cost).min(axis=0)
    edges = [0, *kmeans(values, np.ones(150), clusters), 150]
    assert sum(cost[pair] for pair in pairwise(edges)) == approx(least[-1])


def blobs(rows):
    rng = np.random.default_rng(0)
    return rng.choice([0, 4, 9], rows, p=[0.7, 0.2, 0.1]) + rng.normal(size=rows)


@pytest.mark.parametrize("rows", [500, 20_000])
def test_the_mixture_is_scikit_learns(rows):
    x, grid = blobs(rows), np.linspace(0, 9, 9001)
    model = GaussianMixture(3, covariance_type="tied", tol=1e-9, max_iter=1000, means_init=[[0], [4], [9]])
    likeliest = model.set_params(random_state=0).fit(x[:, None]).predict(grid[:, None])
    cuts = fit(pl.DataFrame({"x": x}), "bin_mixture", "x", bins=3).cuts["x"]
    assert cuts == approx(grid[1:][np.diff(likeliest) != 0], abs=0.005)


@pytest.mark.parametrize("verb", ["bin_kmeans", "bin_mixture"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e12), (2.0**1000, 0), (2.0**-1000, 0)])
def test_units_and_offsets_change_no_bin(verb, scale, offset):
    frame = pl.DataFrame({"x": (blobs(3000) * 512).round()})
    counts = [ordinary(fit(each, verb, "x", bins=4))["count"] for each in (frame, frame * scale + offset)]
    assert counts[0].to_list() == counts[1].to_list()


@pytest.mark.parametrize("verb", ["bin_kmeans", "bin_mixture"])
def test_a_far_outlier_takes_one_bin_and_hides_no_other(verb):
    x = blobs(5000)
    plain = fit(pl.DataFrame({"x": x}), verb, "x", bins=3).cuts["x"]
    assert fit(pl.DataFrame({"x": [*x, 1e15]}), verb, "x", bins=4).cuts["x"][:2] == approx(plain, abs=0.01)


@pytest.mark.parametrize(("closed", "expected"), [("right", [0, 0, 1, 1, None]), ("left", [0, 1, 1, 1, None])])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_binarize_at_its_threshold(dtype, closed, expected):
    frame = pl.DataFrame({"x": pl.Series([-np.inf, 0.1, 0.2, np.inf, np.nan], dtype=dtype)})
    assert fe.on(frame).binarize("x", threshold=0.1, closed=closed)["x"].to_list() == expected


def test_binarize_keeps_its_threshold_on_a_constant_column():
    assert fe.on(pl.DataFrame({"x": [5, 5]})).binarize("x")["x"].to_list() == [1, 1]


def humps(count, rows, distance):
    rng = np.random.default_rng(count)
    return rng.normal(size=rows) + distance * rng.integers(0, count, rows)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_an_automatic_mixture_has_the_least_bic_of_scikit_learn(count):
    x = humps(count, 600, 3.5)[:, None]
    bics = [GaussianMixture(k, covariance_type="tied", random_state=0).fit(x).bic(x) for k in range(1, 11)]
    cuts = [fit(pl.DataFrame({"x": x[:, 0]}), "bin_mixture", "x", bins=k).cuts for k in ("auto", np.argmin(bics) + 1)]
    assert cuts[0] == cuts[1]
    assert len(cuts[0]["x"]) == count - 1


@pytest.mark.parametrize("x", [humps(1, 500, 0), humps(3, 500, 4), np.exp(humps(1, 500, 0))])
def test_automatic_kmeans_has_the_least_bic(x):
    from scipy.stats import norm

    frame, bics = pl.DataFrame({"x": x}), []
    for count in range(1, 11):
        clusters = frame.fe.bin_kmeans("x", bins=count)["x"].to_numpy()
        sizes = np.bincount(clusters)
        means = np.bincount(clusters, x) / sizes
        densities = norm.pdf(x[:, None], means, np.std(x - means[clusters])) @ (sizes / len(x))
        bics.append(2 * count * np.log(len(x)) - 2 * np.log(densities).sum())
    assert len(fit(frame, "bin_kmeans", "x", bins="auto").cuts["x"]) == np.argmin(bics)


@pytest.mark.parametrize("verb", ["bin_kmeans", "bin_mixture"])
def test_automatic_bins_find_the_clusters_at_any_size(verb):
    many = humps(3, 20_000, 8)
    for x, count in [(many, 3), (many * 1e300, 3), (many * 1e-300, 3), ([1, 2, 3, 50, 51, 400], 3), ([0, 1] * 50, 2)]:
        assert len(fit(pl.DataFrame({"x": x}), verb, "x", bins="auto").cuts["x"]) == count - 1
