"""The same facts give the same features, however the file was saved and whichever dtypes its reader guessed."""

import math
import unicodedata

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import plain_spelling
from tests.contract.cases import CASES
from tests.contract.harness import assert_close, assert_same_outputs, each_of

SPELLINGS = {
    "padded": lambda text: f" {text}\u00a0",
    "upper": str.upper,
    "full-width": lambda text: "".join(chr(ord(each) + 0xFEE0) if "!" <= each <= "~" else each for each in text),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}


def reads(case):
    return case.step.roles.inputs(case.columns)


def reads_any(kind):
    return lambda case: any(kind_of(case.table.schema[name]) == kind for name in reads(case))


def matches_text(case):
    """Patterns, formulas and parsers read the text itself. Ordered verbs have no levels but those of a history."""
    verbatim = case.name in ("derive", "derive_extract") or case.options.get("pattern") or case.step.traits.parses
    is_promised = case.is_listed or case.step.traits.matches_values  # A new verb says so by that trait.
    return reads_any("text")(case) and is_promised and not verbatim


def reads_exact_values(case):
    distinct = "n_unique" in case.options.get("stats", ()) or case.name in ("derive", "drop_constant")
    return distinct or case.options.get("draw")


def plain(result):
    """Text that only passes through keeps its spelling, and the next step matches it."""
    texts = (cs.string() | cs.categorical() | cs.enum()).as_expr().cast(pl.String)
    return result.with_columns(plain_spelling(texts), cs.numeric().cast(pl.Float64))


@each_of(CASES, matches_text)
def test_respelled_text_is_the_same_level(case):
    frame = case.table.with_columns(pl.col("c", "g").replace({"high": "élevé", "north": "nörd"}))
    pipe = case.pipeline().fit(frame)
    old, new = frame[:120], frame[120:]
    expected = plain(pipe.transform(new, history=old))
    for respell in SPELLINGS.values():
        typed = new.with_columns(pl.col("c", "g").map_elements(respell, pl.String))
        assert_close(plain(pipe.transform(typed, history=old)), expected)


@each_of(CASES)
def test_columns_come_in_the_fitted_order_and_then_any_others(case):
    pipe = case.fitted()
    expected = case.scored()
    shuffled = case.table.select(pl.lit("note").alias("extra"), *case.table.columns[::-1])
    result = pipe.transform(shuffled)
    assert result.columns == [*expected.columns, *["extra"] * (not case.drops_others)]
    assert_frame_equal(result[expected.columns], expected)


@each_of(CASES, reads_any("number"))
def test_float32_scores_as_the_numbers_that_were_typed(case):
    frame = case.table.with_columns(cs.float().round(2), (pl.col("n", "h") + 0.99).round(2))
    if case.options.get("mapping") or case.options.get("allowed"):
        case = case.but(**{"mapping": {1.99: 10.0}} if case.has("mapping") else {"allowed": ["low", 1.99]})
    pipe = case.pipeline().fit(frame)
    assert_close(plain(pipe.transform(frame.cast({pl.Float64: pl.Float32}))), plain(pipe.transform(frame)))


@each_of(CASES, reads_any("date"))
def test_an_instant_is_read_in_the_fitted_zone(case):
    late = (pl.col("t").cast(pl.Datetime) + pl.duration(hours=22)).dt.replace_time_zone("America/New_York")
    frame = case.table.with_columns(late)
    pipe = case.pipeline().fit(frame)
    result = pipe.transform(frame.with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo")))
    assert_same_outputs(pipe, result, pipe.transform(frame))


@each_of(CASES, lambda case: reads_any("date")(case) or reads_any("boolean")(case))
def test_dates_may_come_as_midnights_and_flags_as_numbers(case):
    pipe = case.fitted()
    result = pipe.transform(case.table.cast({"t": pl.Datetime("ns"), "flag": pl.Int64}))
    assert_same_outputs(pipe, result, case.scored())


@each_of(CASES, lambda case: "all missing" not in case.refuses)
def test_a_column_that_was_empty_at_fit_scores_alike_whichever_dtype_was_guessed(case):
    name, results = case.columns[0], []
    case = case.but(output="index") if case.options.get("output") == "label" else case
    for nothing in (pl.lit(None, case.table.schema[name]), pl.lit(None), pl.lit(None, pl.String), pl.lit(math.nan)):
        pipe = case.pipeline().fit(case.table.with_columns(nothing.alias(name)))
        results.append(plain(pipe.transform(case.table)))
    for result in results[1:]:
        assert_close(result, results[0], check_dtypes=False)
    if case.step.traits.fills:
        assert_close(results[0][[name]], plain(case.table[[name]]))


@pytest.mark.parametrize("lazy", [False, True])
@each_of(CASES, lambda case: not case.step.traits.parses)
def test_one_message_names_every_input_that_is_absent_or_of_a_wrong_kind(case, lazy):
    def transform(frame):
        return case.fitted().transform(frame.lazy()).collect() if lazy else case.fitted().transform(frame)

    names = case.fitted()._chain.inputs  # Those that a step reads.
    if not names:  # A verb that only drops rows or columns does without its own.
        assert_frame_equal(transform(case.table.drop(case.columns)), case.scored().drop(case.columns, strict=False))
        return
    wrong = case.table.with_columns(pl.concat_list(name).alias(name) for name in names)
    for frame in [case.table.drop(names), wrong, wrong.drop(names[:1])]:
        with pytest.raises(fe.FeatureError) as raised:
            transform(frame)
        assert [name for name in names if f"column {name!r}" not in str(raised.value)] == []
        assert "This error occurred" not in str(raised.value)


def assert_few_values_are_lost(case, result):
    """Only the three rows that overflow, and the windows that hold them, may be left without a value."""
    usual = case.result()
    for name in set(result.columns) & set(usual.columns):
        has_value = result[name].is_finite() if result[name].dtype.is_float() else result[name].is_not_null()
        lost = result.height - has_value.sum() - usual[name].null_count()
        assert lost <= (30 if case.step.traits.ordered else 3), name


@each_of(CASES, lambda case: "a" in case.columns)
def test_overflow_gives_values_or_is_refused_as_the_case_says(case):
    frame = case.hard_table("overflow")
    if "overflow" in case.refuses:
        with pytest.raises(fe.FeatureError, match=f"^{case.name}: column '"):
            case.on(frame)
    else:
        assert_few_values_are_lost(case, case.on(frame))


@each_of(CASES, lambda case: "a" in case.columns and case.on_expressions)
def test_overflow_in_an_expression_gives_values_or_is_refused_as_the_case_says(case):
    frame = case.hard_table("overflow")
    if "overflow" in case.refuses:
        with pytest.raises(fe.FeatureError, match=f"^{case.name}: column '"):
            frame.with_columns(case.expressions())
    else:
        assert_few_values_are_lost(case, frame.with_columns(case.expressions()))


@each_of(CASES, lambda case: "a" in case.columns and not reads_exact_values(case))
def test_a_spread_of_rounding_error_is_none(case):
    constant = case.table.with_columns(a=pl.lit(0.3))
    rounded = case.table.with_columns(a=pl.when(pl.col("y") == 1).then(0.1 + 0.2).otherwise(0.3))
    assert_close(case.on(rounded), case.on(constant))
