"""Words, tags and hashes."""

import binascii

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

import polars_fe as fe

WORDS = ["late", "paid", "card", "rent", "café", "loan", "2024"]


def word_lists(rows=200):
    rng = np.random.default_rng(0)
    return [rng.choice(WORDS, rng.integers(0, 5), p=np.arange(7, 0, -1) / 28).tolist() for _ in range(rows)]


def test_words_agree_with_scikit_learn():
    train = [", ".join(words).title() for words in word_lists()]
    new = ["LATE late rent!", "unheard of", ""]
    theirs = TfidfVectorizer(vocabulary=WORDS[:4]).fit(train)
    pipe = fe.Pipeline().encode_words("x", max_words=4).fit(pl.DataFrame({"x": [*train, None]}))
    found = pipe.transform(pl.DataFrame({"x": train + new}))
    assert found.width == 4
    np.testing.assert_allclose(found[[f"x_word_{word}" for word in WORDS[:4]]], theirs.transform(train + new).toarray())


def test_chinese_words_are_characters_and_pairs():
    pipe = fe.Pipeline().encode_words("x").fit(pl.DataFrame({"x": ["销售经理", "IT经理，销", "it's IT"]}))
    assert pipe.steps[0].table()["word"].to_list() == ["it", "理", "经", "经理", "销"]


@pytest.mark.parametrize(
    "typed",
    [
        pl.Series(word_lists()),
        pl.Series(word_lists()).cast(pl.List(pl.Categorical)),
        pl.Series([" ; ".join(words).upper() for words in word_lists()]),
        pl.Series(["、".join(words) for words in word_lists()]),
        pl.Series([str(words) for words in word_lists()]),
    ],
)
def test_tags_agree_with_scikit_learn(typed, tmp_path):
    frame, pipe = typed.to_frame("x"), fe.Pipeline().encode_tags("x")
    pipe.fit(frame.lazy()).save(tmp_path / "pipe.json")
    found = fe.Pipeline.load(tmp_path / "pipe.json").transform(frame)
    expected = MultiLabelBinarizer(classes=WORDS).fit_transform(word_lists())
    assert found.width == len(WORDS) and (found[[f"x_{word}" for word in WORDS]].to_numpy() == expected).all()
    fe.testing.check_step(pipe.steps[0].step, frame.vstack(frame.clear(1)), "x")


def test_an_item_of_a_list_is_one_tag_and_a_rare_or_new_tag_is_ignored():
    frame = pl.DataFrame({"x": [["a, b", None], ["a, b", "c"], None, []], "n": [[1, 2], [2], [2], [3]]})
    pipe = fe.Pipeline().encode_tags(["x", "n"], min_count=2)
    assert pipe.fit_transform(frame).to_dict(as_series=False) == {"x_a, b": [1, 1, 0, 0], "n_2": [1, 1, 1, 0]}
    assert pipe.transform(pl.DataFrame({"x": [["new"]], "n": [[9, 2]]})).row(0) == (0, 1)
    assert pl.DataFrame({"x": ["a,b / c"]}).fe.encode_tags("x", separator="/").columns == ["x_a,b", "x_c"]


def test_what_holds_no_tags_or_too_many_is_refused():
    with pytest.raises(fe.FeatureError, match=r"'x'.*List of text or integers"):
        pl.DataFrame({"x": [[0.5]]}).fe.encode_tags("x")
    with pytest.raises(fe.FeatureError, match=r"'x'.*min_count"):
        pl.DataFrame({"x": ["a,b,c"]}).fe.encode_tags("x", max_columns=2)
    with pytest.raises(fe.FeatureError, match="lower `buckets`"):
        pl.DataFrame({"x": ["a"]}).fe.encode_hash("x", buckets=10**12)


def test_the_hash_is_the_published_crc32_whatever_the_dtype():
    for value in ("123456789", " 123456789", 123456789, 123456789.0):
        assert pl.DataFrame({"x": [value]}).fe.encode_hash("x", buckets=97).row(0).index(1) == 0xCBF43926 % 97


def test_each_word_marks_its_bucket():
    frame = pl.DataFrame({"x": [" ".join(words) for words in word_lists()]})
    expected = [{binascii.crc32(word.encode()) % 5 for word in words} for words in word_lists()]
    found = frame.fe.encode_hash("x", buckets=5, words=True)
    assert [set(np.flatnonzero(row)) for row in found.rows()] == expected
    assert_frame_equal(found, found.select(pl.all().clip(0, 1)))
