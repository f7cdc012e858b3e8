"""What differs between engines: names, literals, arithmetic and limits."""

import math
import sqlite3
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.contract.harness import TABLE
from tests.export.runtimes import assert_agrees

ODD = [
    "it's",
    'say "no"',
    "back\\slash\\",
    "a; DROP TABLE loans; --",
    "年龄",
    "two\nlines",
    "%s ?",
    "/* `x` */",
    "$1 :x",
]


def test_names_and_levels_stay_text(engine):
    frame = pl.DataFrame(dict.fromkeys(ODD, ODD * 4)).with_columns(bad=pl.int_range(36) % 5 < 2, x=pl.int_range(36))
    pipe = fe.Pipeline().scale_standard("x", by=ODD[:2], min_count=1).encode_onehot(ODD[0]).encode_rare(ODD[1])
    pipe = pipe.encode_woe(ODD[2:], target="bad", min_count=1).scorecard(target="bad", reasons=2).fit(frame)
    for table in [*ODD, "fe_1", "FE_list_1", "source", "select"]:
        assert_agrees(engine, pipe, frame, table=table)


def test_a_table_in_a_schema(duckdb):
    pipe = fe.Pipeline().scale_maxabs("x").fit(pl.DataFrame({"x": [4]}))
    assert duckdb.run(pipe.to_sql("main.t"), pl.DataFrame({"x": [1]}), "t") == (["x"], [(0.25,)])
    assert duckdb.run(pipe.to_sql(["main", "t.1"]), pl.DataFrame({"x": [1]}), "t.1") == (["x"], [(0.25,)])


def test_the_fitted_columns_pass_through_but_for_the_labels(engine, tmp_path):
    pipe = fe.Pipeline().encode_woe("c", target="y", weight="w").fit(TABLE["k", "c", "y", "w", "g"])
    pipe.save(tmp_path / "pipe.json")
    query = fe.Pipeline.load(tmp_path / "pipe.json").to_sql("loans", engine.dialect)
    assert query == pipe.to_sql("loans", engine.dialect)
    assert engine.run(query, TABLE["g", "c", "k", "a"], "loans")[0] == ["k", "c", "g"]
    with pytest.raises(engine.error):
        engine.run(query, TABLE["g", "k"], "loans")


def test_only_the_inputs_are_read_and_a_dropped_step_needs_no_sql(engine):
    pipe = fe.Pipeline().impute_knn("a", using="b").derive({"u": "upper(c)", "v": "n + 1", "half": "v / 2"})
    pipe = pipe.encode_onehot(["g", "h"]).keep(["half", "h_1"]).fit(TABLE)
    assert engine.run(pipe.to_sql("t", engine.dialect), pl.DataFrame({"n": [2], "h": [1]}), "t")[1] == [(1, 1.5)]


def test_floats_are_written_exactly(runtime):
    rng = np.random.default_rng(0)
    wild = rng.normal(size=1500) * 10.0 ** rng.integers(-300, 300, 1500)
    values = [*wild.tolist(), *rng.random(1500).round(6).tolist(), 5e-324, sys.float_info.max, 0.1 + 0.2, 1e22, 1e23]
    frame = pl.DataFrame({"x": range(len(values))})
    pipe = fe.Pipeline().map_values("x", mapping=dict(enumerate(values))).fit(frame)
    assert_agrees(runtime, pipe, frame, exact=True)


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_on_a_cut_and_beside_it(engine, closed, dtype):
    cuts = sorted({0.1, 0.3, 1 / 3, *np.random.default_rng(0).normal(size=400).tolist()})
    on = np.array([*cuts, -9.9], dtype)
    frame = pl.DataFrame({"x": np.concatenate([on, np.nextafter(on, dtype(9)), np.nextafter(on, dtype(-99))])})
    pipe = fe.Pipeline().bin_custom("x", cuts=cuts, closed=closed, special=[-9.9]).fit(frame)
    assert_agrees(engine, pipe, frame)
    assert_agrees(engine, pipe, pl.DataFrame({"x": [*cuts, math.nan, math.inf, -math.inf, 1e300, None]}))


def test_float32_results_are_rounded_as_polars_rounds_them(runtime):
    low = np.random.default_rng(0).normal(size=2000).astype(np.float32)
    frame = pl.DataFrame({"a": low, "b": np.nextafter(low, np.float32(9))})
    pipe = fe.Pipeline().derive({"tie": "(a + b) / 2", "third": "a / 3", "huge": "a * 3e38"}).fit(frame)
    assert_agrees(runtime, pipe, frame, exact=True)


def test_whole_numbers_match_exactly(engine):
    frame = pl.DataFrame({"id": [2**53, 2**53 + 1, -(2**63), 1]})
    pipe = fe.Pipeline().encode_ordinal("id").fit(frame)
    assert_agrees(engine, pipe, frame)
    assert_agrees(engine, pipe, pl.DataFrame({"id": [1.0, 1.5, math.nan]}))


def test_datetimes_and_enums(runtime):
    frame = pl.DataFrame({"t": [datetime(2020, 1, 1, 2), None], "e": pl.Series(["b", None], dtype=pl.Enum(["b", "a"]))})
    pipe = fe.Pipeline().impute_mean("t").impute_constant("e", value="new").encode_onehot("e").fit(frame)
    assert_agrees(runtime, pipe, frame)


FORMULAS = [
    *("i / j", "7 / 2", "i * 2000000000 * 2000000000 * 9", "i - (j - x)", "i / (j / x)", "-i - -2", "- (x + 1) * 2"),
    *("i % j", "abs(i)", "floor(x)", "ceil(x)", "sqrt(x)", "ln(x)", "exp(x * 400)", "power(x, 2)", "pow(x, j / 2)"),
    *("cast(x as int)", "cast(i as double) / 2", "flag + 1", "cast(flag as int)", "coalesce(x, i, 0)", "nullif(i, 7)"),
    *("greatest(i, j, x)", "least(i, 0)", "x is null", "x is not null", "not flag or x > 0 and i <> 7", "f > 0.1"),
    *("i between -7 and 3", "i not between 0 and 3", "i in (7, 0)", "c not in ('a', 'it''s')", "c || ';\\'", "f = 0.1"),
    *(
        "case c when 'a' then 1 when 'b' then 2.5 end",
        "if(flag, 'y', c)",
        "t > date '2020-01-02'",
        "1",
        "x + 1 > i = flag",
    ),
    *("f between 0 and 0.1", "case f when 0.1 then 1 else 0 end", "nullif(f, 0.1)", "coalesce(f, 0.1) = 0.1"),
    *("greatest(f, 0.1) > 0.1", "f > cast(0.1 as double)", "f in (i, 0.1)", "f in (0.1, 0.2)", "f > -(-0.1)"),
    *(
        "cast(i as bigint)",
        "try_cast(x * 60 as tinyint)",
        "c || null",
        "coalesce(c, '') = 'a'",
        "coalesce(c, '') || 'z'",
    ),
    " + ".join(["x"] * 40),
    f"i in ({', '.join(map(str, range(3, 300)))})",
]
OPERANDS = pl.DataFrame(
    {
        "i": [7, -7, 0, None, 3, 7],
        "j": [2, 2, 0, 1, -2, None],
        "x": [2.5, -1.5, 0.0, math.nan, None, 0.7],
        "f": pl.Series([0.1, 0.2, 0, None, 1, 2], dtype=pl.Float32),
        "flag": [True, False, None, True, False, True],
        "c": ["a", "b", None, "it's", "A", ""],
        "t": [date(2020, 1, day) for day in range(1, 7)],
    }
)


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula[:30])
def test_formulas(runtime, formula):
    assert_agrees(runtime, fe.Pipeline().derive({"result": formula}).fit(OPERANDS), OPERANDS)


@pytest.mark.parametrize("formula", ["upper(c)", "c like 'a%'", "c < 'b'", "round(x)", "x % 2", pl.col("x") + 1])
def test_formulas_on_which_engines_disagree_are_refused(formula):
    with pytest.raises(fe.FeatureError, match=r"derive: column 'result'.*no SQL form"):
        fe.Pipeline().derive({"result": formula}).fit(OPERANDS).to_sql("t")


@pytest.mark.parametrize("fallback", [True, False])
def test_thousands_of_groups(runtime, fallback):
    rng = np.random.default_rng(0)
    shop = pl.Series(rng.integers(0, 900, 3000).astype(str)).scatter(range(0, 3000, 50), None)
    frame = pl.DataFrame({"shop": shop, "day": rng.integers(0, 4, 3000), "x": rng.normal(size=3000)})
    pipe = fe.Pipeline().impute_mean("x", by=["shop", "day"], fallback=fallback).encode_frequency("shop")
    assert_agrees(runtime, pipe.fit(frame.head(2000)), frame.with_columns(x=math.nan))


def test_more_joins_than_one_select_may_hold(engine):
    frame = pl.DataFrame({"shop": range(210)}).with_columns((pl.col("shop") * i).alias(f"x{i}") for i in range(66))
    pipe = fe.Pipeline().impute_mean(cs.starts_with("x"), by="shop").fit(frame)
    assert_agrees(engine, pipe, frame.tail(5).with_columns(cs.starts_with("x") * None))


def test_a_long_card(runtime):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(300, 130))).with_columns(bad=rng.integers(0, 2, 300))
    pipe = fe.Pipeline().bin_quantile(cs.float(), bins=3, target="bad", output="woe").scorecard(target="bad", reasons=3)
    assert_agrees(runtime, pipe.fit(frame), frame.head(30))


def test_a_sum_of_over_a_thousand_terms(runtime):
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 99, (5, 1050), np.int32))
    assert_agrees(runtime, fe.Pipeline().reduce_svd(cs.all(), components=1).fit(frame), frame)


def test_tied_reasons_go_by_name_and_run_out(runtime):
    frame = TABLE.select("y", second="c", first="c")
    pipe = fe.Pipeline().encode_woe(cs.string(), target="y").scorecard(target="y", reasons=3)
    assert_agrees(runtime, pipe.fit(frame), frame)


def test_a_long_chain_does_not_multiply(runtime):
    pipe = fe.Pipeline()
    for _ in range(20):
        pipe = pipe.outlier_clip("a").scale_standard("a", by="g")
    assert_agrees(runtime, pipe.fit(TABLE), TABLE)


def test_other_options_of_scalers(runtime):
    frame = TABLE.with_columns(year=pl.col("n") + 2000, same=1.0)
    pipe = fe.Pipeline().scale_quantile(["a", "n", "same"], suffix="_q").scale_yeojohnson(["year", "same"])
    pipe = pipe.scale_rows(["a", "z"], norm="max").scale_rows(["n", "b"], norm=3).scale_logistic("year")
    assert_agrees(runtime, pipe.fit(frame.head(150)), frame)


@pytest.mark.parametrize(
    "pipe",
    [
        fe.Pipeline().encode_woe("c", target="y", min_count=0, unseen="error"),
        fe.Pipeline().encode_onehot("c", unseen="error"),
        fe.Pipeline().map_values("c", mapping=dict.fromkeys(["low", "mid", "high", "rare", "null"], 1)),
    ],
)
def test_a_value_that_transform_refuses_fails_the_query(engine, pipe):
    assert_agrees(engine, pipe.fit(TABLE), TABLE)
    with pytest.raises(engine.error, match="stranger"):
        engine.run(pipe.to_sql("t", engine.dialect, columns=["c"]), pl.DataFrame({"c": ["low", "stranger"]}), "t")


def test_names_that_differ_by_case(postgres):
    frame = pl.DataFrame({"c": ["a", "A"]})
    pipe = fe.Pipeline().encode_onehot("c").fit(frame)
    assert_agrees(postgres, pipe, frame)
    for dialect in ("duckdb", "sqlite"):
        with pytest.raises(fe.FeatureError, match=r"'c_a'.*'c_A' only by case"):
            pipe.to_sql("t", dialect)


def test_names_that_differ_by_case_may_come_and_go(runtime):
    pipe = fe.Pipeline().derive({"A": "a * 2"}).derive({"total": '"A" + a'}).drop("A").fit(TABLE)
    assert_agrees(runtime, pipe, TABLE)


class Shifted(fe.StatelessStep):
    def express(self, x):
        return x.number + 1


def test_what_cannot_be_written_is_refused():
    pipe = fe.Pipeline().impute_mean("a").fit(TABLE.with_columns(pl.col("b").alias("年" * 22)))
    for arguments, options, message in [
        (["t", "oracle"], {}, "`dialect` must be 'duckdb' or"),
        ([""], {}, "`table` must be"),
        (["t"], {"columns": ["b"]}, "'a'.*add it to `columns`"),
        (["t", "postgres"], {}, "too long"),
    ]:
        with pytest.raises(fe.FeatureError, match=f"to_sql.*{message}"):
            pipe.to_sql(*arguments, **options)
    with pytest.raises(fe.FeatureError, match="shifted: column 'a': has no SQL form"):
        fe.Pipeline().add(Shifted(), "a").fit(TABLE).to_sql("t")
    with pytest.raises(fe.FeatureError, match="not fitted"):
        fe.Pipeline().to_sql("t")


@pytest.mark.parametrize("extra", [0, 250])
def test_respelled_levels_match_as_in_transform(engine, extra):
    homes = ["Rent", "Coopérative", "Own home", "Straße", "ΟΔΟΣ", "a", "A", *(f"n{i}" for i in range(extra))]
    train = pl.DataFrame({"home": homes * 3}).with_columns(
        x=pl.int_range(pl.len()) * 1.0, bad=pl.int_range(pl.len()) % 2
    )
    typed = [
        "Rent ",
        "RENT",
        "Ｒｅｎｔ",
        "coope\u0301rative",
        "COOPÉRATIVE",
        "own\u00a0home\t",
        "straße",
        "οδος",
        "a ",
        "A",
        None,
    ]
    pipe = fe.Pipeline(target="bad").group_deviation("x", by="home").encode_ordinal("home", suffix="_code")
    pipe = pipe.encode_woe("home", suffix="_woe", min_count=0, rare=0, noise_test=False)
    pipe = pipe.set_missing("home", values="own home", suffix="_set").map_values("home", mapping={"rent": "let"})
    new = pl.DataFrame({"x": 1.0, "home": typed})
    assert pipe.fit(train).transform(new)["home_code"].eq(-1).sum() == 1
    assert_agrees(engine, pipe, new)


def test_money_is_exact(engine):
    bill = pl.DataFrame({"a": [Decimal("0.10"), Decimal("1.15")], "b": Decimal("0.20"), "due": Decimal("0.30")})
    formulas = {"over": "a + b > due", "sum": "a + b", "same": "sum + 0.4 = 0.7", "taxed": "coalesce(a, 0) * 3 = 3.45"}
    pipe = fe.Pipeline().derive(formulas).derive_arithmetic(["a", "b"], ops=["+"]).derive({"even": "a_plus_b = due"})
    assert pipe.fit_transform(bill)["over", "same", "taxed", "even"].rows()[0] == (False, True, False, True)
    assert_agrees(engine, pipe, bill.cast(pl.Float64))


@pytest.mark.parametrize("declared", ["TEXT", "REAL", ""])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_sqlite_reads_a_blank_among_numbers_as_missing(declared, dtype):
    pipe = fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [10, 20]}).cast(dtype))
    database = sqlite3.connect(":memory:")
    database.executescript(f"CREATE TABLE t (x {declared}); INSERT INTO t VALUES (''), ('N/A'), ('0'), ('2.5'), (7)")
    assert database.execute(pipe.to_sql("t", "sqlite")).fetchall() == [(15,), (15,), (0,), (2.5,), (7,)]
