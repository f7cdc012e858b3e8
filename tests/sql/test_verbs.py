"""Every case of the contract suite, in real databases."""

import math
from functools import cache
from typing import get_args

import polars as pl
import polars.selectors as cs
import pytest
import sqlglot

import polars_fe as fe
from polars_fe.step.options import SqlDialect
from tests.contract.cases import CASES
from tests.contract.harness import each_of
from tests.sql.engines import assert_agrees

WITHOUT_SQL = (
    *(f"impute_{name}" for name in ("across", "forward", "backward", "interpolate", "random", "knn", "model", "iter")),
    *(f"outlier_{name}" for name in ("knn", "lof", "mahalanobis", "cluster", "residual")),
    *(f"derive_{name}" for name in ("extract", "date_parts", "rows", "cyclical", "cross", "leaves", "symbolic")),
    *("parse_", "window_", "round_values", "reduce_dictionary", "reduce_tsne"),
)


def has_sql(case):
    return not (case.name.startswith(WITHOUT_SQL) or "pattern" in case.options)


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
    gaps = odd.with_columns(pl.lit(None, table.schema[name]).alias(name) for name in case.columns)
    return case.pipeline().fit(table), pl.concat([table.head(80), odd, gaps])


@each_of(CASES, has_sql)
def test_the_query_gives_what_transform_does(case, engine):
    assert_agrees(engine, *fitted(case))


@each_of(CASES, lambda case: has_sql(case) and {"a", "n"} & set(case.columns) and not case.name.startswith("select"))
def test_float32(case, engine):
    assert_agrees(engine, *fitted(case, narrow=True))


@each_of(CASES, lambda case: has_sql(case) and "all missing" not in case.refuses and not case.name.startswith("select"))
def test_a_column_that_was_all_missing_at_fit(case, engine):
    blank = case.table.with_columns(pl.when(False).then(cs.by_name(case.columns[0])).name.keep())
    assert_agrees(engine, case.pipeline().fit(blank), case.table.head(20))


@each_of(CASES, has_sql)
def test_other_dialects_are_generated_and_parse(case):
    for dialect in set(get_args(SqlDialect)) - {"duckdb", "sqlite", "postgres"}:
        (query,) = sqlglot.parse(fitted(case)[0].to_sql("loans", dialect), dialect)
        assert isinstance(query, sqlglot.exp.Select)


@each_of(CASES, lambda case: not has_sql(case))
def test_the_rest_are_refused_by_name(case):
    with pytest.raises(fe.FeatureError, match=f"^{case.name}: .*has no SQL form"):
        case.pipeline().fit(case.table).to_sql("loans")
