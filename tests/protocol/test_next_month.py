"""Chains of verbs on a file that was saved, or read, in another way."""

import io
from datetime import date
from decimal import Decimal

import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.columns import levels
from polars_fe.columns.levels import plain_spelling, plain_word

P = fe.Pipeline


def counted(*cells):
    """A table from (value, rows, events)."""
    rows = [(value, int(i < events)) for value, size, events in cells for i in range(size)]
    return pl.DataFrame(rows, schema=["x", "bad"], orient="row", infer_schema_length=None)


def scored(pipe, *values, dtype=None):
    return pipe.transform(pl.DataFrame({"x": pl.Series(values, dtype=dtype)}))["x"].to_list()


@given(st.lists(st.text(" \t\u00a0\u200b|aAßΣςİé\u0301Ｒﬁ²年"), min_size=1))
def test_python_and_polars_spell_alike(texts):
    assert pl.DataFrame({"x": texts}).select(plain_spelling(pl.col("x")))["x"].to_list() == list(map(plain_word, texts))


@pytest.mark.parametrize("many", [False, True])
def test_a_spelling_must_find_just_one_level(many, monkeypatch):
    monkeypatch.setattr(levels, "_MANY_LEVELS", 1 if many else 100)
    pipe = P().encode_ordinal("x").fit(pl.DataFrame({"x": ["A", "Straße", "a"]}))
    assert scored(pipe, "a", "A", "a ", "STRASSE", None, "b") == [2, 0, -1, 1, None, -1]


def test_a_cross_of_respelled_levels_is_that_cross():
    train = pl.DataFrame({"a": ["Own", "Rent"], "b": ["x", "y"]})
    pipe = P().derive_cross(["a", "b"], name="x").encode_ordinal("x").fit(train)
    assert pipe.transform(pl.DataFrame({"a": ["RENT "], "b": [" y"]}))["x"].item() == 1


@pytest.mark.parametrize("unseen", ["neutral", "worst", "error"])
def test_a_new_level_is_told_from_a_rare_one(unseen, tmp_path):
    train = counted(("Own", 900, 90), ("Rent", 900, 450), ("Boat", 15, 3), ("RENT", 15, 3))
    P(target="bad").encode_woe("x", unseen=unseen).fit(train).save(tmp_path / "pipe.json")
    pipe = P.load(tmp_path / "pipe.json")
    rent, pool = scored(pipe, "Rent", "Boat")
    assert scored(pipe, "RENT", "boat ") == [pool, pool] and rent != pool
    if unseen == "error":
        with pytest.raises(fe.FeatureError, match="Castle"):
            scored(pipe, "Castle")
    else:
        assert scored(pipe, "Castle") == [rent if unseen == "worst" else pool]


def test_listed_levels_match_the_spellings_of_training():
    train = counted((" own", 50, 5), ("Own ", 50, 5), ("RENT", 100, 50), ("n/a", 40, 4))
    table = train.fe.bin_table("x", target="bad", method="custom", cuts=[["Own"], ["Rent"]], special=["N/A"])
    assert table.select("label", "count").rows() == [("Own", 100), ("Rent", 100), ("special N/A", 40), ("missing", 0)]
    worded = train.with_columns(pl.col("bad").replace_strict({1: " Bad", 0: " Good"}))
    assert_frame_equal(
        worded.fe.encode_woe("x", target="bad", event="bad")[["x"]], train.fe.encode_woe("x", target="bad")[["x"]]
    )


@pytest.mark.parametrize("first", ["impute_median", "scale_standard", "outlier_clip"])
@pytest.mark.parametrize(("fitted", "received"), [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_the_width_of_a_float_does_not_change_its_level_down_a_chain(first, fitted, received):
    train = counted((3.99, 50, 5), (9.99, 50, 20), (19.99, 50, 30)).cast({"x": fitted})
    pipe = getattr(P(), first)("x").encode_ordinal("x").fit(train)
    assert scored(pipe, 3.99, 9.99, 19.99, dtype=received) == [0, 1, 2]


def test_float32_matches_a_long_level_at_its_own_precision():
    pipe = P().encode_ordinal("x").fit(pl.DataFrame({"x": [1 / 3, 0.5 - 1e-12, 0.5, 1e300]}))
    assert scored(pipe, 1 / 3, 0.5, 0.7, float("inf"), dtype=pl.Float32) == [0, 2, -1, -1]


def test_a_formula_reads_each_row_in_the_fitted_dtype_if_that_loses_nothing():
    pipe = P().derive({"x": "cast(x as varchar) || 'm'"}).fit(pl.DataFrame({"x": [36]}))
    assert scored(pipe, 36.0, None, 1.5) == ["36m", None, "1.5m"]
    bits = P().derive({"x": pl.col("x") & 1}).fit(pl.DataFrame({"x": [36]}))
    assert scored(bits, 3.0, 4.0) == [1, 0]
    with pytest.raises(fe.FeatureError, match="derive"):
        scored(bits, 1.5)
    money = P().derive({"x": "x + 0.2 > 0.3"}).fit(pl.DataFrame({"x": [Decimal("0.10")]}))
    assert scored(money, 0.1, 0.101) == [False, True]


def test_a_conversion_that_would_lose_something_is_refused():
    with pytest.raises(fe.FeatureError, match=r"was Boolean at fit but is now Int64 \(2\)"):
        scored(P().encode_ordinal("x").fit(pl.DataFrame({"x": [True, False]})), 1, 2)


def test_a_parser_reads_whatever_the_reader_made_of_the_column():
    dirty, clean = 'pay,day\n"1,000",20 Jul 2019\nN/A,\n', "pay,day\n1000,2019-07-20\n,\n"
    files = [pl.read_csv(io.StringIO(text), try_parse_dates=True) for text in (dirty, clean)]
    expected = pl.DataFrame({"pay": [1000.0, None], "day": [date(2019, 7, 20), None]})
    cleaning = P().set_missing("pay", values="N/A").parse_numbers("pay").parse_dates("day").fit(files[0])
    for pipe in (cleaning, P().parse_numbers("pay").parse_dates("day").fit(files[1])):
        for file in files:
            assert_frame_equal(pipe.transform(file), expected)


@pytest.mark.parametrize("values", [["123456789012345677"], ["-9,007,199,254,740,993.00"], [2**53 + 1], ["9" * 50]])
def test_a_long_id_is_not_rounded(values):
    with pytest.raises(fe.FeatureError, match="more digits than Float64"):
        pl.DataFrame({"x": values}).fe.parse_numbers("x", strict=False)


def test_large_and_long_quantities_are_read():
    texts = ["1" + "0" * 30, "1.2345678901234567e20", str(2**60), "0.12345678901234567890"]
    assert pl.DataFrame({"x": texts}).fe.parse_numbers("x")["x"].to_list() == list(map(float, texts))


@pytest.mark.parametrize("form", ["{:.1f}%", "${:,.0f}", "{:,.0f}", "{:.2f}", "{:.2f} €"])
@pytest.mark.parametrize("verb", ["bin_optimal", "encode_woe"])
def test_amounts_as_text_are_not_taken_for_levels(verb, form):
    frame = counted(("N/A", 30, 3), *((form.format(17.3 * i), 2, i % 2) for i in range(200)))
    with pytest.raises(fe.FeatureError, match=r"'x'.*parse_numbers"):
        getattr(frame.fe, verb)("x", target="bad")


@pytest.mark.parametrize("form", ["{:05}", "{}-A", "1.{}.0", "${}-$999"])
def test_codes_and_bands_stay_levels(form):
    frame = counted(*((form.format(i), 40, 2 * i) for i in range(20)))
    assert frame.fe.encode_woe("x", target="bad")["x"].n_unique() == 20


@pytest.mark.parametrize(
    ("times", "sorts"),
    [
        (["Jan-2018", "Feb-2018"], False),
        (["12/2018", "01/2019"], False),
        (["2018-9", "2018-10"], False),
        (["2018-Jan", "2018-Feb"], False),
        (["Q4 2018", "Q1 2019"], False),
        (["2018-09", "2018-10"], True),
        (["2018Q4", "2019Q1"], True),
        (["2018-01-31 09:00:00", "2018-02-01 09:00:00.5"], True),
    ],
)
def test_time_as_text_must_sort_as_time(times, sorts):
    frame = pl.DataFrame({"month": times * 50, "x": 1})
    assert "x" in frame.cast({"month": pl.Enum(times)}).fe.select_stable("x", time="month")
    if sorts:
        assert "x" in frame.fe.select_stable("x", time="month")
    else:
        with pytest.raises(fe.FeatureError, match="parse_dates"):
            frame.fe.select_stable("x", time="month")


@pytest.mark.parametrize("lazy", [False, True])
def test_a_column_that_a_csv_left_empty_goes_through_a_card(lazy):
    train = counted((1, 200, 20), (2, 200, 90)).with_columns(bureau=pl.lit(None, pl.String))
    pipe = P(target="bad").impute_median("bureau").scale_log("x").bin_optimal(cs.all(), output="woe").scorecard()
    pipe.fit(train.lazy() if lazy else train)
    for value in (712, "AA"):
        assert pipe.transform(train.with_columns(bureau=pl.lit(value)))["score"].equals(pipe.transform(train)["score"])


@pytest.mark.parametrize("code", ["-999", "-999.00"])
def test_a_code_is_cleaned_when_its_column_comes_as_numbers(code):
    pipe = fe.Pipeline().set_missing("a", values=[code]).parse_numbers("a").fit(pl.DataFrame({"a": ["1,000", code]}))
    assert pipe.transform(pl.DataFrame({"a": [1.5, -999.0]}))["a"].to_list() == [1.5, None]


def test_numbers_that_are_cleaned_as_text_keep_their_decimals():
    pipe = fe.Pipeline().set_missing("a", values=["?"]).parse_numbers("a", decimal=",")
    pipe.fit(pl.DataFrame({"a": ["1,5", "?"]}))
    assert pipe.transform(pl.DataFrame({"a": [0.125, 2.3755]}))["a"].to_list() == [0.125, 2.3755]
    with pytest.raises(fe.FeatureError, match="may have marked thousands"):
        pipe.transform(pl.DataFrame({"a": [1.125]}))


def test_a_code_is_cleaned_when_its_column_comes_as_text():
    pipe = fe.Pipeline().set_missing("a", values=[-999]).parse_numbers("a").fit(pl.DataFrame({"a": [1, -999]}))
    assert pipe.transform(pl.DataFrame({"a": ["1,000", "-999"]}))["a"].to_list() == [1000, None]


@pytest.mark.parametrize(("keys", "counts"), [(["Rent", "Own"], [0, 1, 2]), (["Rent", "RENT"], [0, 0, 0])])
def test_spellings_of_a_key_are_one_entity_unless_they_differed_at_fit(keys, counts):
    pipe = fe.Pipeline().window_stats("v", time="t", by="c", windows=[9], stats=["count"])
    pipe.fit(pl.DataFrame({"t": [1, 3], "c": keys, "v": 1.0}))
    new = pl.DataFrame({"t": [1, 2, 3], "c": ["Rent", "RENT", "Rent "], "v": 1.0})
    assert pipe.transform(new)[:, -1].to_list() == counts


@pytest.mark.parametrize("change", [pl.col("v").cast(pl.Float32), pl.col("c").str.to_uppercase()])
def test_the_transformer_knows_its_training_rows_in_another_form(change):
    train = pl.DataFrame({"t": [1, 2, 3], "c": "Rent", "v": 3.99})
    model = fe.Pipeline().window_stats("v", time="t", by="c", windows=[9], stats=["count"]).to_sklearn().fit(train)
    assert model.transform(train.with_columns(change))[:, -1].to_list() == [0, 1, 2]


@pytest.mark.parametrize("verb", ["encode_woe", "encode_target", "encode_frequency"])
def test_quoted_gaps_are_missing(verb):
    import duckdb

    train = pl.DataFrame({"j": ["a"] * 300 + [None] * 200, "bad": [1] * 30 + [0] * 270 + [1] * 150 + [0] * 50})
    pipe = getattr(fe.Pipeline(target="bad"), verb)("j").fit(train)
    quoted, expected = pl.read_csv(b'"j"\n"a"\n""\n" "\n'), pipe.transform(pl.DataFrame({"j": ["a", None, None]}))
    assert_frame_equal(pipe.transform(quoted), expected)
    assert_frame_equal(duckdb.sql(pipe.to_sql("quoted")).pl(), expected, check_dtypes=False)


@pytest.mark.parametrize("form", ["USD {:,}", "{:,} EUR", "R$ {}.50", "${}k"])
def test_amounts_with_a_currency_code_are_not_taken_for_levels(form):
    frame = pl.DataFrame({"a": [form.format(value) for value in range(1000, 1200)], "bad": [0, 1] * 100})
    with pytest.raises(fe.FeatureError, match="parse_numbers"):
        frame.fe.bin_optimal("a", target="bad")


def test_pandas_columns_of_unusual_dtypes_are_read():
    import pandas as pd

    grade = pd.Categorical([3, 1, 2], [3, 2, 1], ordered=True)
    table = pd.DataFrame({"grade": grade, "mixed": [1, "a", 2], "sparse": pd.arrays.SparseArray([0.0, 0.0, 4.0])})
    result = fe.Pipeline().encode_ordinal("grade").scale_minmax("sparse").to_sklearn().fit_transform(table)
    assert result.to_dict("list") == {"grade": [0, 2, 1], "mixed": [1, "a", 2], "sparse": [0, 0, 1]}
