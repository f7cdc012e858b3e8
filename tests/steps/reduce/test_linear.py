import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

import polars_fe as fe

X, Y = load_wine(return_X_y=True)
WINE = pl.DataFrame(X)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("components", [4, 0.9, None])
def test_pca_agrees_with_scikit_learn(components, standardize):
    pipe, model = fe.Pipeline().reduce_pca(cs.all(), components=components, standardize=standardize), PCA(components)
    model.set_params(svd_solver="full")
    assert_allclose(pipe.fit_transform(WINE), model.fit_transform(scale(X) if standardize else X), atol=1e-8)
    table = pipe.steps[0].table()
    assert_allclose(table["variance"], model.explained_variance_)
    assert_allclose(table["variance_ratio"], model.explained_variance_ratio_)
    assert_allclose(table[WINE.columns], model.components_, atol=1e-9)


def test_svd_agrees_with_scikit_learn():
    pipe, model = fe.Pipeline().reduce_svd(cs.all(), components=3), TruncatedSVD(3, algorithm="arpack", random_state=0)
    assert_allclose(pipe.fit_transform(WINE), model.fit_transform(X), atol=1e-7)
    assert_allclose(pipe.steps[0].table()["variance_ratio"], model.explained_variance_ratio_)


def test_lda_agrees_with_scikit_learn():
    pipe, model = fe.Pipeline().reduce_lda(cs.all(), target="y"), LinearDiscriminantAnalysis()
    ours, theirs = pipe.fit_transform(WINE.with_columns(y=Y)).drop("y").to_numpy(), model.fit_transform(X, Y)
    ours *= np.sign(ours[0] * theirs[0])
    assert_allclose(ours / ours.std(axis=0), theirs / theirs.std(axis=0), atol=1e-8)
    assert_allclose(sum(ours[each == Y].var(axis=0) * sum(each == Y) for each in range(3)) / (len(Y) - 3), 1)
    assert_allclose(pipe.steps[0].table()["variance_ratio"], model.explained_variance_ratio_)


def test_lda_keeps_a_perfect_separator_and_refuses_too_many_components():
    frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": [1, 3, 2, 9], "y": [0, 0, 1, 1]})
    assert_allclose(frame.fe.reduce_lda(["a", "b"], target="y")["lda_1"], [-1, -1, 1, 1])
    with pytest.raises(fe.FeatureError, match="need 3 classes"):
        frame.fe.reduce_lda(["a", "b"], target="y", components=2)


@pytest.mark.parametrize("width", [5, 300])
def test_gaps_offsets_and_the_inverse_at_any_width(width):
    values = np.random.default_rng(0).integers(0, 50, (400, width)).astype(float)
    frame = pl.DataFrame(np.vstack([values + 1e9, [np.nan] + [0] * (width - 1), [np.inf] * width]))
    pipe, model = fe.Pipeline().reduce_pca(cs.all(), components=4), PCA(4, svd_solver="full")
    result, expected = pipe.fit_transform(frame.lazy()).collect(), model.fit_transform(values)
    assert_allclose(result.head(400), expected, atol=1e-5)
    assert result.tail(2).rows() == [(None,) * 4] * 2
    assert_allclose(
        pipe.inverse_transform(result).head(400).to_numpy() - 1e9, model.inverse_transform(expected), atol=1e-5
    )
    assert_frame_equal(pipe.transform(frame.clear()), result.clear())


@pytest.mark.parametrize("rule", ["kaiser", "parallel"])
@pytest.mark.parametrize("standardize", [False, True])
def test_rules_find_the_planted_factors(rule, standardize):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(np.repeat(rng.normal(size=(500, 3)), 4, axis=1) + rng.normal(size=(500, 12)) / 2)
    assert frame.with_columns(flat=1).fe.reduce_pca(cs.all(), components=rule, standardize=standardize).width == 3


def test_tied_signs_ignore_column_order_and_a_count_stays_lazy():
    frame = pl.DataFrame({"a": [1, 2, 4], "variance": [5, 3, 2]})
    pipe = fe.Pipeline().reduce_pca(cs.all(), standardize=True)
    assert_frame_equal(pipe.fit_transform(frame), pipe.fit_transform(frame[["variance", "a"]]))
    assert pipe.steps[0].table().columns == ["component", "variance", "variance_ratio", "variance_", "a"]
    unread = pl.defer(lambda: pytest.fail("was read"), schema=frame.schema)
    assert unread.fe.reduce_pca(cs.all(), components=1).collect_schema().names() == ["pca_1"]
