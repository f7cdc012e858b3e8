import sys

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import DictionaryLearning, sparse_encode
from sklearn.manifold import trustworthiness

import polars_fe as fe

RNG = np.random.default_rng(0)
CLUSTER = np.arange(150) % 3
X = RNG.normal(size=(150, 6)) + 8 * np.eye(6)[CLUSTER]
FRAME = pl.DataFrame(X)


@pytest.mark.parametrize("components", [4, 10])
@pytest.mark.parametrize(
    ("algorithm", "theirs", "nonzero"),
    [("omp", "omp", 3), ("lars", "lars", 2), ("lasso", "lasso_lars", None), ("threshold", "threshold", None)],
)
def test_codes_agree_with_scikit_learn(algorithm, theirs, nonzero, components):
    pipe = fe.Pipeline().reduce_dictionary(cs.all(), components=components, algorithm=algorithm, nonzero=nonzero)
    codes, atoms = pipe.fit_transform(FRAME), pipe.steps[0].table()[FRAME.columns].to_numpy()
    assert_allclose(codes, sparse_encode(X, atoms, algorithm=theirs, n_nonzero_coefs=nonzero, alpha=1), atol=1e-7)


def atoms_of(points, **options):
    frame = pl.DataFrame(points)
    return fe.Pipeline().reduce_dictionary(cs.all(), **options).fit(frame).steps[0].table()[frame.columns].to_numpy()


def cost(points, atoms):
    codes = sparse_encode(points, atoms, alpha=1)
    return np.square(points - codes @ atoms).sum() / 2 + abs(codes).sum()


@pytest.mark.parametrize(
    ("points", "components"), [(load_iris().data, 3), (load_iris().data, 4), (X, 4), (np.log(load_wine().data), 3)]
)
def test_atoms_are_as_good_as_scikit_learns(points, components):
    theirs = DictionaryLearning(components, random_state=0).fit(points).components_
    assert cost(points, atoms_of(points, components=components)) <= cost(points, theirs) * 1.001


def test_three_atoms_rebuild_iris():
    iris = load_iris().data
    codes = pl.DataFrame(iris).fe.reduce_dictionary(cs.all(), components=3).to_numpy()
    assert np.square(codes @ atoms_of(iris, components=3) - iris).sum() < 22.3


def test_iterations_and_tol_end_the_fit():
    costs = [cost(X, atoms_of(X, iterations=count, tol=0)) for count in (1, 2, 50)]
    assert costs[0] > costs[1] > costs[2]
    assert_allclose(atoms_of(X, tol=1e9), atoms_of(X, iterations=2))


def test_split_sign_gives_the_two_parts():
    plain = FRAME.fe.reduce_dictionary(cs.all(), components=3, nonzero=3).to_numpy()
    split = FRAME.fe.reduce_dictionary(cs.all(), components=3, nonzero=3, split_sign=True)
    assert_allclose(split, np.hstack([plain.clip(0), (-plain).clip(0)]))


def test_tsne_keeps_neighbours_and_places_new_rows_in_their_cluster():
    pipe = fe.Pipeline().reduce_tsne(cs.all(), iterations=400)
    places = pipe.fit_transform(FRAME + 1e9).to_numpy()
    assert trustworthiness(X, places) > 0.93
    assert_allclose(np.unique(places, axis=0), np.unique(pipe.steps[0].state.places, axis=0))
    new = pipe.transform(pl.DataFrame(8 * np.eye(6)[:3] + 1e9)).to_numpy()
    assert [CLUSTER[np.linalg.norm(places - each, axis=1).argmin()] for each in new] == [0, 1, 2]


def test_tsne_refuses_many_rows():
    with pytest.raises(fe.FeatureError, match=r"max_rows=20,000.*sample"):
        pl.DataFrame({"a": range(20_001)}).fe.reduce_tsne("a")


@pytest.mark.parametrize("verb", ["reduce_tsne", "reduce_dictionary"])
def test_a_loaded_pipeline_needs_no_scikit_learn(verb, tmp_path, monkeypatch):
    pipe = getattr(fe.Pipeline(), verb)(cs.all()).fit(FRAME.head(20))
    pipe.save(tmp_path / "pipe.json")
    expected = pipe.transform(FRAME)
    for name in [name for name in sys.modules if name.startswith("sklearn")]:
        monkeypatch.setitem(sys.modules, name, None)
    assert_frame_equal(fe.Pipeline.load(tmp_path / "pipe.json").transform(FRAME), expected)
