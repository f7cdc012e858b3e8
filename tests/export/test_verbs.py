"""Every case of the contract suite, in every runtime."""

import math
from functools import cache
from typing import get_args

import polars as pl
import pytest
import sqlglot

import polars_fe as fe
from polars_fe.protocol.options import SqlDialect
from tests.contract.cases import CASES
from tests.contract.harness import each_of
from tests.export.runtimes import Records, assert_agrees, assert_pmml_agrees


@cache
def fitted(case, narrow=False):
    """The pipeline, and rows to score: some of the fitted ones, then odd ones."""
    table = case.table.cast({"a": pl.Float32, "n": pl.Float32}) if narrow else case.table
    odd = table.head(8).with_columns(
        pl.Series("a", [math.nan, math.inf, -math.inf, 0, 0.5, 0.1, -3, None], table.schema["a"]),
        pl.Series("n", [None, 99, 0, -1, 1, 2, 3, None], table.schema["n"]),
        c=pl.Series(["new", "", "LOW", "low ", None, "null", "new", None]),
        g=pl.Series(["west", None, "north", "west", None, "North", "east", "east"]),
        h=pl.Series([0, 9, 9, None, None, 1, None, 2]),
    )
    if case.name.startswith("parse") and "c" in case.columns:  # Other text is an error, as `test_parsers.py` shows.
        odd = odd.with_columns(c=table["c"].head(8).scatter([0, 1], ["", None]))
    gaps = odd.with_columns(pl.lit(None, table.schema[name]).alias(name) for name in case.columns)
    pipe = case.pipeline().fit(table) if narrow else case.fitted()
    return pipe, pl.concat([table.head(80), odd, gaps])


@cache
def fitted_on_blank(case):
    return case.pipeline().fit(case.hard_table("all missing"))


def can_run(case, runtime):
    if getattr(runtime, "dialect", type(runtime).__name__.lower()) in case.not_in:
        pytest.skip("it is refused, as the next test shows")
    return runtime


@each_of(CASES, lambda case: case.not_in)
def test_a_runtime_refuses_what_it_cannot_say(case, tmp_path):
    pipe = case.fitted()
    card = pipe.encode_woe(pipe.steps[0].outputs[0].name, target="y").scorecard(target="y", folds=None)
    files = {"onnx": pipe.to_onnx, "pmml": lambda path: card.fit(case.table).to_pmml(path)}
    for name in case.not_in:
        with pytest.raises(fe.FeatureError, match=f"^{case.name}: .*has no (SQL|{name.upper()}) form"):
            files[name](tmp_path / "file") if name in files else pipe.to_sql("loans", name)


@each_of(CASES, lambda case: case.exports)
def test_a_runtime_gives_what_transform_does(case, runtime):
    assert_agrees(can_run(case, runtime), *fitted(case))


@each_of(CASES, lambda case: case.exports and {"a", "n"} & set(case.columns) and not case.name.startswith("select"))
def test_float32(case, runtime):
    assert_agrees(can_run(case, runtime), *fitted(case, narrow=True))


@each_of(
    CASES,
    lambda case: case.exports and "all missing" not in case.refuses and not case.name.startswith("select"),
)
def test_a_column_that_was_all_missing_at_fit(case, runtime):
    # A parser that has met no text knows only the plainest shapes.
    rows = (case.hard_table("all missing") if case.name.startswith("parse") else case.table).head(20)
    assert_agrees(can_run(case, runtime), fitted_on_blank(case), rows, lenient=True)


@each_of(CASES, lambda case: case.exports)
def test_other_dialects_are_generated_and_parse(case):
    for dialect in set(get_args(SqlDialect)) - {"duckdb", "sqlite", "postgres", *case.not_in}:
        (query,) = sqlglot.parse(fitted(case)[0].to_sql("loans", dialect), dialect)
        assert isinstance(query, sqlglot.exp.Select)


@each_of(CASES, lambda case: not case.exports)
def test_the_rest_are_refused_by_name_and_run_on_a_frame(case, tmp_path):
    pipe = case.fitted()
    with pytest.raises(fe.FeatureError, match=f"^{case.name}: .*has no SQL form"):
        pipe.to_sql("loans")
    with pytest.raises(fe.FeatureError, match=f"^{case.name}: .*has no ONNX form"):
        pipe.to_onnx(tmp_path / "pipe.onnx")
    assert not list(tmp_path.iterdir())
    assert_agrees(Records(lenient=True), pipe, case.table.head(1))


@each_of(
    CASES, lambda case: case.exports and case.name != "scorecard" and not (case.drops_others or "pmml" in case.not_in)
)
def test_before_a_card_in_pmml(case):
    pipe, rows = fitted(case)
    if times := [name for name, dtype, *_ in pipe.steps[-1].outputs if dtype.is_temporal() and "parse" in case.name]:
        pipe = pipe.derive_date_parts(times).fit(case.table)
    made = [name for name, dtype, *_ in pipe.steps[-1].outputs if not dtype.is_temporal()] or pipe.steps[-1].passed
    card = pipe.bin_optimal(made[:6] or ["b"], target="y", output="woe", monotonic=None, max_bins=20, min_bin_size=0.02)
    assert_pmml_agrees(card.scorecard(target="y", folds=None, reasons=2).fit(case.table), rows)


def test_only_the_verbs_that_the_manual_lists_have_no_operations():
    other_rows = {"impute_forward", "impute_backward", "impute_interpolate"}
    other_rows |= {f"window_{name}" for name in ("stats", "lag", "diff", "pct_change", "decay", "since")}
    stored_rows = {"impute_knn", "impute_random", "outlier_knn", "outlier_lof", "reduce_tsne"}
    without = {case.name for case in CASES} - {case.name for case in CASES if case.exports}
    assert without == other_rows | stored_rows | {"encode_ngrams"}
