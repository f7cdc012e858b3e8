"""The text verbs in every runtime, on every character that they promise to handle."""

import random
from datetime import datetime, time
from functools import cache

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.steps.text.alphabet import CHARACTERS
from tests.export.runtimes import Onnx, Records, assert_agrees

COMMON = [*"aB''’ .,-哈哈还款が한\t\n|1", "  ", "don't", "É", "ß", "İ", "…", "ａ"]
TAGS = ["tv", "TV ", "  wifi", "'tv'", '"a b"', "a  b", "", "电视", "[tv", "x]", "\"'q'\"", "'q'", "Ｔｖ"]
CALLS = [
    ("clean_text", {}),
    ("clean_text", {"lowercase": False, "remove": ["accents", "punctuation", "digits"]}),
    ("derive_lengths", {"stats": ["characters", "words", "letters", "capitals", "digits", "punctuation", "lines"]}),
    ("encode_words", {"max_words": 25}),
]


@cache
def texts():
    rng = random.Random(0)
    each = [f"a{CHARACTERS[start : start + 8]}b" for start in range(0, len(CHARACTERS), 8)]
    mixed = ["".join(rng.choices(COMMON, k=rng.randrange(12))) for _ in range(150)]
    return pl.DataFrame({"x": [*each, *mixed, "哈哈哈 哈哈", " ", None]})


def without_onnx(runtime):
    if isinstance(runtime, Onnx):
        pytest.skip("ONNX can neither measure a text nor change its characters")
    return runtime


@pytest.mark.parametrize(("verb", "options"), CALLS)
def test_a_runtime_gives_what_transform_does(runtime, verb, options):
    pipe = getattr(fe.Pipeline(), verb)("x", **options).fit(texts())
    assert_agrees(without_onnx(runtime), pipe, texts(), exact=True)


@pytest.mark.parametrize(("verb", "options"), CALLS[:3])
def test_each_character_alone_and_at_the_ends(verb, options):
    rows = pl.DataFrame({"x": [form.format(each) for each in CHARACTERS for form in ("{}", "{0}a{0}", "é{0}{0} a")]})
    assert_agrees(Records(), getattr(fe.Pipeline(), verb)("x", **options).fit(rows), rows, exact=True)


def test_tags(runtime):
    rng = random.Random(0)
    lists = [rng.choice([",", "; ", "，"]).join(rng.sample(TAGS, rng.randrange(4))) for _ in range(200)]
    rows = pl.DataFrame({"x": [rng.choice(["{}", "[{}]", " {{{}}} "]).format(each) for each in lists] + [None]})
    assert_agrees(without_onnx(runtime), fe.Pipeline().encode_tags("x").fit(rows), rows, exact=True)


@pytest.mark.parametrize("verb", ["clean_text", "derive_lengths", "encode_words", "encode_tags"])
def test_any_other_character_fails_in_sql_and_is_right_on_a_record(engine, verb):
    pipe = getattr(fe.Pipeline(), verb)("x").fit(pl.DataFrame({"x": ["οδος", "οδος"]}))
    rows = pl.DataFrame({"x": ["ΟΔΟΣ"]})
    with pytest.raises(engine.error, match=r"column.*x.*ΟΔΟΣ"):
        engine.columns(pipe, rows, "t")
    assert pipe.transform_one({"x": "ΟΔΟΣ"}) == pipe.transform(rows).row(0, named=True)


def test_a_cross_writes_each_kind_of_value_as_polars_does(runtime):
    rows = pl.DataFrame(
        {
            "text": ["a|b\\", "||||||", "N", None],
            "whole": [-12, 0, 2**52, None],
            "float": [-0.0001, 1.5, -0.0, 12345678901.0],
            "flag": [True, False, None, True],
            "at": [datetime(1001, 2, 3, 4, 5, 6), datetime(2024, 12, 31), None, None],
            "time": [time(0, 0, 1), time(23, 59), None, None],
        }
    ).with_columns(day=pl.col("at").dt.date(), zoned=pl.lit(datetime(2020, 1, 1)).dt.replace_time_zone("Asia/Tokyo"))
    rows = rows.with_columns(pl.col("at").clip(datetime(1700, 1, 1, 1, 2, 3)))
    pipe = fe.Pipeline().derive_cross(rows.columns, name="cross").keep("cross").fit(rows)
    assert_agrees(runtime, pipe, rows)


def test_a_cross_fails_on_a_float_that_engines_print_differently(engine):
    rows = pl.DataFrame({"a": [1 / 3], "b": ["x"]})
    with pytest.raises(engine.error, match=r"column.*a.*0\.?333|3\.333"):
        engine.columns(fe.Pipeline().derive_cross(["a", "b"]).fit(rows), rows, "t")


PATTERNS = [r", (\w+)\.", r"(?i)é+|[^\W\d]{2,}?", r"^(?:a|aB)(?P<rest>B?\S+?)(-|$)", r"(\p{Han}.)|\d", r"[]\\^-]+.*"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_means_what_it_does_in_polars(runtime, pattern):
    rows = pl.concat([texts(), pl.DataFrame({"x": ["Ng, Mré. A", ", Mr.", "还1", "aB-", "Éé", "]^\\-z"]})])
    rows, dialect = rows.remove(pl.col("x").str.contains("[\n\r]")), getattr(runtime, "dialect", "")
    if dialect == "sqlite":
        pytest.skip("it has no regular expressions")
    pipe = fe.Pipeline().set_missing("x", pattern=pattern, suffix="_kept")
    if dialect != "postgres" and not isinstance(runtime, Onnx):
        pipe = pipe.derive_extract("x", pattern=pattern)
    assert pipe.fit(rows).transform(rows)["x_kept"].count() > 0
    assert_agrees(runtime, pipe, rows)


@pytest.mark.parametrize("pattern", [r"\bword", r"a(\d*)", r"(?s)a.", r"[a-z&&[^b]]"])
def test_a_pattern_that_engines_read_differently_is_refused(pattern):
    with pytest.raises(fe.FeatureError, match="has no SQL form"):
        fe.Pipeline().derive_extract("x", pattern=pattern).fit(texts()).to_sql("t")


def test_a_hash_is_that_of_transform(runtime):
    rows = texts().remove(pl.col("x").str.contains("[|\u200b\ufeff]"))
    assert_agrees(without_onnx(runtime), fe.Pipeline().encode_hash("x", buckets=7).fit(rows), rows, exact=True)
