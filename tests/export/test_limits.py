"""Where SQL engines differ from polars and from each other, and what they cannot take."""

import math
from datetime import datetime

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.contract.harness import TABLE
from tests.export.runtimes import assert_agrees


def test_a_card_has_a_case_of_points_for_each_column():
    pipe = fe.Pipeline(target="y").bin_optimal(["a", "b", "n", "c", "z", "g"], output="woe").scorecard().keep("score")
    query = pipe.fit(TABLE).to_sql("loans")
    assert all(
        f"THEN {points!r}e0" in query or f"ELSE {points!r}e0" in query for points in pipe.steps[1].table()["points"]
    )
    assert query.count("_points_") >= 6
    assert len(query.splitlines()) < 130


def test_a_level_with_a_variable_in_it_stays_text(engine):
    frame = pl.DataFrame({"c": ["${x}", "$y", "${env:HOME}", ""]})
    assert_agrees(engine, fe.Pipeline().encode_ordinal("c").fit(frame), frame)


def test_a_name_that_spark_would_substitute_is_refused():
    with pytest.raises(fe.FeatureError, match=r"'c_\$\{x\}'.*unwritable as a name in spark"):
        fe.Pipeline().encode_onehot("c").fit(pl.DataFrame({"c": ["${x}"]})).to_sql("t", "spark")


@pytest.mark.parametrize("level", ["1.0", "x/y"])
def test_a_name_that_bigquery_forbids_is_refused(level):
    with pytest.raises(fe.FeatureError, match=r"unwritable as a name in bigquery.*map_values"):
        fe.Pipeline().encode_onehot("c").fit(pl.DataFrame({"c": [level]})).to_sql("t", "bigquery")


def test_a_datetime_keeps_its_microseconds_and_has_no_zone(runtime):
    frame = pl.DataFrame({"t": [datetime(2021, 3, 14, 2, 30, 0, 123456), None]})
    assert_agrees(runtime, fe.Pipeline().impute_mode("t").encode_ordinal("t", suffix="_code").fit(frame), frame)


@pytest.mark.parametrize(
    "formula",
    [
        *("floor(x)", "ceil(x)", "try_cast(x as int)", "x::double", "y * y", "y / 1e300", "pow(y, 12)", "exp(-x)"),
        *("x - x > 0", "not x - x > 0", "coalesce(x * 0, 7)", "greatest(x / x, 0)", "(x - x) is null", "exp(x - x)"),
    ],
)
def test_huge_tiny_and_undefined_numbers(runtime, formula):
    frame = pl.DataFrame({"x": [1e300, -3e10, math.inf, -2147483648.5, None], "y": [1e-170, -1e-170, 0, 1, None]})
    assert_agrees(runtime, fe.Pipeline().derive({"result": formula}).fit(frame), frame)


def test_a_norm_with_a_tiny_part(runtime):
    frame = pl.DataFrame({"a": [1e-170, 1e-300], "b": [1.0, 1e300]})
    assert_agrees(runtime, fe.Pipeline().scale_rows(["a", "b"]).fit(frame), frame)


def test_a_cast_that_transform_refuses_fails_the_query(engine):
    pipe = fe.Pipeline().derive({"whole": "cast(x as int)"}).fit(pl.DataFrame({"x": [1.5]}))
    with pytest.raises(fe.FeatureError):
        pipe.transform_one({"x": 3e10})
    with pytest.raises(engine.error, match="too large for int"):
        engine.run(pipe.to_sql("t", engine.dialect), pl.DataFrame({"x": [3e10]}), "t")


def test_padded_levels_keep_their_padding(postgres):
    pipe = fe.Pipeline().encode_ordinal("c").fit(pl.DataFrame({"c": ["A  ", "a  ", "B  "]}))
    with postgres.connection.transaction(force_rollback=True):
        postgres.connection.execute("CREATE TABLE t (c char(3)); INSERT INTO t VALUES ('a'), ('A'), (NULL)")
        assert postgres.connection.execute(pipe.to_sql("t", "postgres")).fetchall() == [(2,), (0,), (None,)]


def test_a_thousand_quantiles(runtime):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(1500, 2)))
    assert_agrees(runtime, fe.Pipeline().scale_quantile(cs.all()).fit(frame), frame.head(200) * 1.5)


@pytest.mark.parametrize(("dialect", "levels"), [("trino", 40_000), ("bigquery", 50_000), ("snowflake", 200_001)])
def test_a_query_past_a_limit_on_size_is_refused(dialect, levels):
    pipe = fe.Pipeline().encode_frequency("c").fit(pl.DataFrame({"c": range(10**9, 10**9 + levels)}))
    with pytest.raises(fe.FeatureError, match=f"to_sql: the query has .*{dialect} takes .*encode_rare"):
        pipe.to_sql("t", dialect)


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_too_many_columns_are_refused(dialect):
    pipe = fe.Pipeline().encode_onehot("c").fit(pl.DataFrame({"c": range(2100)}))
    with pytest.raises(fe.FeatureError, match=f"2,100 columns at once, but {dialect} takes .*`keep`"):
        pipe.to_sql("t", dialect)


def test_snowflake_gets_each_float_as_text():
    frame = pl.DataFrame({"c": range(300)})
    query = (
        fe.Pipeline()
        .map_values("c", mapping={at: 10.0 ** (at - 150) for at in range(300)})
        .fit(frame)
        .to_sql("t", "snowflake")
    )
    assert "(0, CAST('1e-150' AS DOUBLE))" in query.replace("CAST('0.0' AS DOUBLE)", "0")
