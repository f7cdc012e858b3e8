import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import entropy
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from polars_fe.kernels.tree import grow_tree
from tests.kernels.tables import NO_LIMIT, bins_of, keeps_trend, random_table
from tests.steps.binning.loans import fit, ordinary


def wavy(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 300, 3000)
    z = np.sin(x / 40) + rng.normal(size=len(x)) - 2
    return pl.DataFrame({"x": x, "z": z, "y": z > -2, "k": np.digitize(z, [-3, -2, -1])})


@pytest.mark.parametrize("depth", [None, 2])
@pytest.mark.parametrize("target", ["y", "k", "z"])
@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_the_tree_is_scikit_learns(criterion, target, depth):
    for seed in range(3):
        frame = wavy(seed)
        tree = DecisionTreeRegressor() if target == "z" else DecisionTreeClassifier(criterion=criterion)
        tree.set_params(max_leaf_nodes=8, min_samples_leaf=0.05, max_depth=depth)
        nodes = tree.fit(frame.select("x").to_numpy(), frame[target].to_numpy()).tree_
        step = fit(frame, "bin_tree", "x", target=target, criterion=criterion, max_bins=8, max_depth=depth)
        assert step.cuts["x"] == sorted(nodes.threshold[nodes.feature == 0])


def gain(table, cut, criterion):
    def impurity(counts):
        return entropy(counts) if criterion != "gini" else 1 - ((counts / counts.sum()) ** 2).sum()

    halves = np.array(bins_of(table, [cut]))
    removed = table.sum() * impurity(halves.sum(axis=0)) - sum(half.sum() * impurity(half) for half in halves)
    return round(removed / (entropy(halves.sum(axis=1)) if criterion == "gain_ratio" else 1), 8)


def naive_tree(table, criterion, max_bins, min_size, trend):
    cuts = []
    while len(cuts) + 1 < max_bins:
        choices = []
        for cut in set(range(1, len(table))) - set(cuts):
            start = max([0, *(each for each in cuts if each < cut)])
            end = min([len(table), *(each for each in cuts if each > cut)])
            bins = bins_of(table, sorted([*cuts, cut]))
            if min(map(sum, bins)) >= min_size and keeps_trend(bins, trend):
                choices.append((-gain(table[start:end], cut - start, criterion), cut))
        if not choices or min(choices)[0] == 0:
            break
        cuts = sorted([*cuts, min(choices)[1]])
    return cuts


@pytest.mark.parametrize("criterion", ["entropy", "gini", "gain_ratio"])
def test_each_cut_is_the_best_that_keeps_size_and_trend(criterion):
    rng = np.random.default_rng(0)
    for _ in range(60):
        table = random_table(rng, most_rows=14)
        limits = rng.choice([2, 4, NO_LIMIT]), np.ceil(rng.choice([0, 0.1]) * table.sum()), int(rng.integers(-1, 2))
        assert grow_tree(table, criterion, np.inf, *limits).tolist() == naive_tree(table, criterion, *limits)


@pytest.mark.parametrize(("monotonic", "sign"), [("ascending", 1), ("descending", -1)])
def test_means_keep_the_trend_at_any_offset(monotonic, sign):
    frame = wavy(0).with_columns(z=sign * (pl.col("z") + pl.col("x") / 100))
    step = fit(frame, "bin_tree", "x", target="z", monotonic=monotonic)
    assert set(np.sign(np.diff(ordinary(step)["mean"]))) == {sign}
    for offset in -1e8, 1e8:
        assert fit(frame.with_columns(pl.col("z") + offset), "bin_tree", "x", target="z", monotonic=monotonic).cuts == (
            step.cuts
        )


def test_a_flat_stretch_of_a_continuous_target_is_not_cut():
    frame = pl.DataFrame({"x": range(30_000), "z": np.repeat([0.1, -0.7, 0.3], 10_000)})
    assert fit(frame, "bin_tree", "x", target="z").cuts["x"] == [9999.5, 19999.5]


def test_mdlp_gives_wekas_iris_cuts():
    data, species = load_iris(return_X_y=True)
    frame = pl.DataFrame(data, schema=list("abcd")).with_columns(y=species)
    cuts = fit(frame, "bin_mdlp", list("abcd"), target="y", max_bins=None, min_bin_size=0).cuts
    assert list(cuts.values()) == [approx(each) for each in ([5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75])]


def test_mdlp_does_not_cut_noise():
    frame = wavy(0).with_columns(pl.col("x").shuffle(0))
    assert fit(frame, "bin_mdlp", "x", target="y").cuts["x"] == []
