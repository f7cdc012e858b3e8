import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import polars_fe as fe
from polars_fe.steps.text import ngrams

RANKS = ["senior", "junior", "head", "assistant", "chief"]
JOBS = ["nurse", "driver", "teacher", "engineer", "clerk", "baker", "analyst", "pilot"]


def titles(rng, rows):
    ranks = rng.choice(RANKS, rows, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    return pl.DataFrame({"job": [f"{rank} {job}" for rank, job in zip(ranks, rng.choice(JOBS, rows), strict=True)]})


def test_it_is_the_svd_of_scikit_learns_tf_idf():
    rng = np.random.default_rng(0)
    frame = titles(rng, 500)
    matrix = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(frame["job"]).toarray()
    expected = matrix @ np.linalg.svd(matrix, full_matrices=False).Vh[:6].T
    expected /= np.sqrt(expected.var(axis=0).sum())
    found = frame.fe.encode_ngrams("job", components=6).to_numpy()
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=2e-3)


def test_there_are_no_more_outputs_than_the_data_has_directions():
    frame = pl.DataFrame({"job": ["nurse", "NURSE ", "pilot", "pilot nurse", None, ""], "none": [" "] * 6})
    result = frame.fe.encode_ngrams(["job", "none"])
    assert result.columns == ["job_0", "job_1"]
    assert result.row(0) == result.row(1) and result.row(4) == result.row(5) == (0, 0)


@pytest.mark.parametrize(
    ("train", "new"),
    [
        (["police officer", "bus driver", "school teacher"], ["Polise Oficer II", "driver (bus)", "teachr"]),
        (["北京科技有限公司", "上海餐饮店", "广州物流中心"], ["北京科技", "餐饮", "深圳物流"]),
    ],
)
def test_a_new_spelling_lies_nearest_to_its_level(train, new):
    pipe = fe.Pipeline().encode_ngrams("x").fit(pl.DataFrame({"x": train}))
    known, typed = (pipe.transform(pl.DataFrame({"x": texts})).to_numpy() for texts in (train, new))
    assert (typed @ known.T).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_sample_of_many_texts_finds_the_same_directions_and_the_state_is_bounded(monkeypatch):
    rng = np.random.default_rng(0)
    frame = titles(rng, 20_000).select(pl.format("{} {}", "job", pl.Series(rng.integers(10**9, size=20_000))))
    whole = frame.fe.encode_ngrams("job", components=12).to_numpy()
    monkeypatch.setattr(ngrams, "_SAMPLED_CHARACTERS", 50_000)
    pipe = fe.Pipeline().encode_ngrams("job", components=12).fit(frame)
    assert pipe.steps[0].state["job"].loadings.shape[0] <= 2**14
    assert np.linalg.lstsq(pipe.transform(frame).to_numpy(), whole)[1].sum() < 0.02 * (whole**2).sum()
    assert_frame_equal(pipe.transform(frame), pipe.fit(frame.reverse()).transform(frame), check_exact=True)
