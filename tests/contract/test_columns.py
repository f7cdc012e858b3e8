"""Hard columns: odd names, every dtype of a kind, and values that break naive arithmetic."""

import math

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.columns import codes
from polars_fe.columns.dtypes import kind_of
from polars_fe.kernels import tiers
from polars_fe.protocol.step import options_by_column
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, assert_same_outputs, each_of, written

ODD = ["^a$", "年龄", "*", "count", "a b", "^.*$", "column", "'; --", "__fe_group", "0", "value", "literal"]


def has_kind(kind):
    return lambda case: any(kind_of(case.table.schema[name]) == kind for name in case.columns)


def own(case, selector):
    return cs.by_name(case.columns) & selector


def assert_sound(case, frame, hardship, tmp_path):
    """The verb works without making NaN, and its fit saves; or it has declared that it refuses such input."""
    if hardship in case.refuses:
        with pytest.raises(fe.FeatureError, match=case.name):
            case.on(frame)
        return
    pipe = case.pipeline()
    result = pipe.fit_transform(frame)
    assert_close(case.on(frame.lazy()).collect(), result)
    if case.on_expressions:
        assert_close(frame.with_columns(case.expressions()), result)
    loaded = case.reloaded(pipe, tmp_path / "pipe.json")
    later = loaded.transform(case.table)
    assert_frame_equal(later, pipe.transform(case.table), check_exact=True)
    for each in (result, later, loaded.steps[-1].table()):
        assert not [column.name for column in each if column.dtype.is_float() and column.is_nan().any()]


@each_of(CASES)
def test_names_are_literal(case):
    names = dict(zip(TABLE.columns, ODD, strict=True)) | {name: name for name in case.given if name not in TABLE}
    odd, frame = case.renamed(names), case.table.rename(names)
    expected = case.result().with_columns(pl.col(name).replace(names) for name in case.naming)
    results = [odd.on(frame), odd.on(frame.lazy()).collect(), odd.pipeline().fit_transform(frame.lazy()).collect()]
    for result in [*results, *([frame.with_columns(odd.expressions())] if case.on_expressions else [])]:
        result.columns = expected.columns
        assert_close(result, expected)
    assert odd.pipeline().fit(frame).steps[-1].table().shape == case.fitted().steps[-1].table().shape


@each_of(CASES)
def test_a_constant_column(case, tmp_path):
    assert_sound(case, case.hard_table("constant"), "constant", tmp_path)


@pytest.mark.parametrize("typed", [True, False])
@each_of(CASES)
def test_an_all_missing_column(case, typed, tmp_path):
    frame = case.hard_table("all missing") if typed else case.table.with_columns(pl.lit(None).alias(case.columns[0]))
    assert_sound(case, frame, "all missing", tmp_path)


@each_of(CASES, has_kind("number"))
def test_infinities(case, tmp_path):
    assert_sound(case, case.hard_table("infinite"), "infinite", tmp_path)


@each_of(CASES, has_kind("number"))
def test_nan_is_missing(case):
    nulls = case.table.with_columns(own(case, cs.numeric()).cast(pl.Float64))
    nans = nulls.with_columns(own(case, cs.numeric()).fill_null(math.nan))
    assert_close(case.on(nans).fill_nan(None), case.on(nulls))
    pipe = case.pipeline().fit(nulls)
    assert_close(pipe.transform(nans).fill_nan(None), pipe.transform(nulls))


@each_of(CASES, has_kind("number"))
def test_float32_is_computed_in_float64(case):
    narrow = case.table.with_columns(own(case, cs.numeric()).cast(pl.Float32))
    result, wide = case.on(narrow), case.on(narrow.cast({pl.Float32: pl.Float64}))
    assert_frame_equal(
        result.drop(cs.categorical()), wide.drop(cs.categorical()), check_dtypes=False, rel_tol=1e-4, abs_tol=1e-5
    )
    if case.name.startswith(("impute", "scale", "outlier_clip")):
        assert result.schema == narrow.schema


@pytest.mark.parametrize("dtype", [pl.Categorical, "enum"])
@each_of(CASES, lambda case: has_kind("text")(case) or "g" in case.step.roles.keys)
def test_text_dtypes_are_interchangeable(case, dtype):
    frame = case.table
    texts = [frame[name] for name in frame.select(cs.string()).columns]
    other = frame.with_columns(
        x.cast(pl.Enum(x.drop_nulls().unique().sort()) if dtype == "enum" else dtype) for x in texts
    )

    def plain(result):
        return result.with_columns((cs.enum() | cs.categorical()).cast(pl.String))

    assert_close(plain(case.on(other)), plain(case.result()))
    expected = plain(case.scored())
    assert_close(plain(case.fitted().transform(other)), expected)
    assert_close(plain(case.pipeline().fit(other).transform(frame)), expected)


@each_of(CASES, has_kind("text"))
def test_a_long_column_of_text_gives_what_a_short_one_does(case, monkeypatch):
    expected = case.result(), case.scored(), case.scored()
    monkeypatch.setattr(codes, "MANY_ROWS", 1)
    monkeypatch.setattr(codes, "_FEW_ROWS", 0)
    monkeypatch.setattr(tiers, "rows_left", -1)
    found = (
        case.on(case.table),
        case.fitted().transform(case.table),
        case.pipeline().fit(case.table).transform(case.table),
    )
    for each, other in zip(found, expected, strict=True):
        assert_frame_equal(each, other, check_exact=True)


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Float64, pl.Decimal(12, 2)])
@each_of(CASES, lambda case: "n" in case.columns and case.table.schema["n"].is_integer())
def test_number_dtypes_are_interchangeable(case, dtype):
    other = case.table.with_columns(pl.col("n", "h").cast(dtype))

    def plain(result):
        return result.with_columns(cs.numeric().cast(pl.Float64))

    assert_close(plain(case.fitted().transform(other)), plain(case.scored()))
    refitted = case.pipeline().fit(other)
    assert_close(plain(refitted.transform(case.table)), plain(refitted.transform(other)))


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Boolean])
@each_of(CASES)
def test_an_all_null_column_of_any_dtype_is_just_missing(case, dtype):
    frame, name = case.table, case.columns[0]
    pipe = case.fitted()
    expected = pipe.transform(frame.with_columns(pl.lit(None, frame.schema[name]).alias(name)))
    result = pipe.transform(frame.with_columns(pl.lit(None, dtype).alias(name)))
    assert_same_outputs(pipe, result, expected)


@each_of(CASES, lambda case: case.table.schema[case.columns[0]].is_numeric() and not case.step.traits.parses)
def test_text_where_a_number_was_fitted_is_an_error(case):
    name = case.columns[0]
    pipe = case.fitted()
    as_text = case.table.with_columns(pl.col(name).cast(pl.String))
    if name not in pipe.steps[0].schema:  # The step declares that it does not read the column, so it must not mind.
        expected = case.scored().drop(name, strict=False)
        assert_frame_equal(pipe.transform(as_text).drop(name, strict=False), expected)
        assert_frame_equal(pipe.transform(case.table.drop(name)), expected)
        return
    with pytest.raises(fe.FeatureError, match=f"{case.first_verb}.*'{name}'"):
        pipe.transform(as_text)


@each_of(CASES)
def test_an_absent_column_is_named_at_the_call(case):
    for name in [*case.step.roles.inputs(case.columns[:1]), *case.step.roles.fit_only]:
        verb = case.name if name == case.options.get("fold_by") else case.first_verb
        with pytest.raises(fe.FeatureError, match=f"{verb}.*'{name}'"):
            case.on(case.table.lazy().drop(name))


@each_of(CASES, lambda case: "other" not in case.step.traits.accepts)
def test_a_wrong_dtype_is_named_at_the_call(case):
    name = case.columns[0]
    with pytest.raises(fe.FeatureError, match=f"{case.first_verb}.*'{name}'.*List"):
        case.on(case.table.lazy().with_columns(pl.concat_list(name)))


@each_of(CASES, lambda case: case.takes_columns)
def test_a_selector_skips_keys_and_labels(case):
    names = [*case.columns, *case.step.roles.keys, *case.step.roles.labels]
    assert_close(case.but(cs.by_name(names)).on(case.table), case.result())


@each_of(CASES, lambda case: case.takes_columns and not options_by_column(case.step))
def test_a_selector_that_matches_nothing_does_nothing(case):
    idle = case.but(cs.starts_with("nothing"))
    if case.drops_others:  # Doing nothing would keep every column, leaking ones too.
        with pytest.raises(fe.FeatureError, match="matches no column"):
            idle.on(case.table.lazy())
        return
    assert_frame_equal(idle.on(case.table.lazy()).collect(), case.table)
    assert idle.pipeline().fit(case.table).steps[-1].table().is_empty()


@each_of(CASES, lambda case: case.column_wise)
def test_a_suffix_keeps_the_source_and_overwrites_nothing(case):
    frame, suffixed = case.table, case.but(suffix="_new")
    pipe = suffixed.pipeline()
    result = pipe.fit_transform(frame)
    assert_frame_equal(result[frame.columns], frame)
    plain = case.pipeline()
    expected = plain.fit_transform(frame)[written(plain)]
    assert_close(result[written(pipe)], expected.rename(dict(zip(written(plain), written(pipe), strict=True))))
    if case.on_expressions:
        assert_close(frame.with_columns(suffixed.expressions()), result)
    for overwrite in (suffixed.on, pipe.transform):
        with pytest.raises(fe.FeatureError, match=f"{case.name}.*overwritten"):
            overwrite(result.lazy())
