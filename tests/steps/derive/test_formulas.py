import math
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import polars_fe as fe

FRAME = pl.DataFrame(
    {"a": [100, 7, -7], "b": [100, 0, 2], "u": [1, 2, 3], "s": ["ab", "cd", None], "x": [math.nan, 49.0, 0.0]},
    schema_overrides={"a": pl.Int8, "b": pl.Int8, "u": pl.UInt8, "s": pl.Categorical},
)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a + b", [200, 7, -5]),
        ("u - 2", [-1, 0, 1]),
        ("-u", [-1, -2, -3]),
        ("a * 4000000000 * 4000000000", [1.6e21, 1.12e20, -1.12e20]),
        ("pow(b, 10)", [1e20, 0, 1024]),
        ("pow(u, -1) * u", [1, 1, 1]),
        ("case when a > 0 then 2000000000 else 0 end * 4", [8e9, 8e9, 0]),
        ("a / b", [1, None, -3.5]),
        ("a / 0", [None, None, None]),
        ("coalesce(a / b, -1)", [1, -1, -3.5]),
        ("a / b > 0", [True, None, False]),
        ("x / 49", [None, 1, 0]),
        ("a % b", [0, None, -1]),
        ("div(a, x)", [None, 0, None]),
        ("a * 0.5", [50, 3.5, -3.5]),
        ("case when a > 0 then 1.5 else 0.25 end", [1.5, 1.5, 0.25]),
        ("(a > 0) + (b > 0)", [2, 1, 1]),
        ("sqrt(b - 4) is not null and a in (100, 1)", [True, False, False]),
        ("sqrt(u - 2)", [None, 0, 1]),
        ("coalesce(x, 5)", [5, 49, 0]),
        ("upper(s) || a", ["AB100", "CD7", None]),
        ("cast(a as double) / b", [1, None, -3.5]),
        ("try_cast(s as int)", [None] * 3),
        ("7 / 2", [3.5] * 3),
        ("2 * - u - -1", [-1, -3, -5]),
        ("position('b' in s) + u", [3, 2, None]),
        ("extract(year from date '2020-01-31' + interval '1 day') + u", [2021, 2022, 2023]),
        ("a + 100 between 2 * 50 and 200 /* no wrap */", [True, True, False]),
        ("(a + b)::bigint % 3", [2, 1, -2]),
        (" or ".join(f"a = {code}" for code in range(90)), [False, True, False]),
        ("'k'", ["k"] * 3),
        (pl.col("a") + pl.col("b"), [200, 7, -5]),
        (pl.sum_horizontal("a", "b"), [200, 7, -5]),
    ],
)
def test_values(formula, expected):
    result = FRAME.fe.derive({"new": formula})
    assert result["new"].to_list() == expected
    assert result.drop("new").equals(FRAME)
    assert FRAME.lazy().fe.derive({"new": formula}).collect_schema() == result.schema


def test_large_ids_and_dates_are_not_made_floats():
    frame = pl.DataFrame({"id": [2**53 + 1], "start": [date(2020, 1, 1)], "end": [date(2020, 1, 3)]})
    result = frame.fe.derive({"odd": "id % 2", "same": f"id = {2**53}", "took": '"end" - start'})
    assert result.row(0)[3:] == (1, False, timedelta(2))


def test_long_formulas():
    frame = pl.DataFrame({f"x{place}": [place] for place in range(150)})
    assert frame.fe.derive({"total": f"abs({' + '.join(frame.columns)})"})["total"].item() == sum(range(150))
    branches = " ".join(f"when x99 = {code} then {code} * 2" for code in range(150))
    assert frame.fe.derive({"code": f"case {branches} end"})["code"].item() == 198


def test_formulas_use_earlier_ones_and_replace_only_what_they_read():
    pipe = fe.Pipeline().derive({"a": "a * 2", "next": "a + 1", "last": "next + u"}).fit(FRAME)
    assert list(pipe.steps[0].schema) == ["a", "u"]
    assert pipe.transform(FRAME).select("a", "next", "last").row(0) == (200, 201, 202)
    assert pipe.transform(FRAME).columns == [*FRAME.columns, "next", "last"]
    with pytest.raises(fe.FeatureError, match=r"'a'.*overwritten"):
        FRAME.fe.derive({"a": "b + 1"})


def test_fractions_survive_a_fit_on_integers():
    pipe = fe.Pipeline().derive({"filled": "coalesce(a, 0)"}).fit(FRAME)
    assert pipe.transform(pl.DataFrame({"a": [2.5]}))["filled"].item() == 2.5


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a - avg(a)", "batch"),
        ("a / sum(a) over (partition by s)", "batch"),
        ("lag(a) over (order by b)", "batch"),
        ("count(*)", "batch"),
        ("random()", "batch"),
        (pl.col("a").cum_sum(), "batch"),
        (pl.col("a").mean(), "batch"),
        (pl.col("a").drop_nulls(), "batch"),
        (pl.sum_horizontal(pl.all()), "wildcard"),
        ("a +", "cannot compute"),
        ("", "cannot compute"),
        ("nonesuch(a)", "cannot compute"),
        ("s + 1", "'s' is Categorical"),
        ("s = 1", "'s' is Categorical"),
        ("aa + 1", "'aa'.*did you mean 'a'"),
        (3, "`formulas` must be"),
    ],
)
def test_faults_are_named_at_the_call(formula, message):
    with pytest.raises(fe.FeatureError, match=f"derive.*{message}"):
        FRAME.lazy().fe.derive({"new": formula})


def test_a_value_that_cannot_be_cast():
    for formula in ("cast(s as int)", "strptime(s, '%Y-%m-%d')"):
        # One bad value, since of several the error names those of whichever batch fails first.
        plan = FRAME[[0, 2]].lazy().fe.derive({"new": formula})
        with pytest.raises(fe.FeatureError, match=r"derive.*'new'.*ab"):
            plan.collect()


def test_the_target_may_be_made_but_not_read():
    frame = pl.DataFrame({"late": [0, 100] * 5, "g": list("aabbccddee")})
    made = fe.Pipeline().derive({"bad": "late > 90"})
    assert made.encode_target("g", target="bad").fit_transform(frame)["bad"].sum() == 5
    leaks = [made.derive({"hint": "bad + 1"}), made.derive_cross(["g", "bad"]), made.group_stats("bad", by="g")]
    for pipe in leaks:
        with pytest.raises(fe.FeatureError, match=r"'bad'.*leak"):
            pipe.encode_target("g", target="bad").fit(frame)


def test_an_expression_cannot_be_saved(tmp_path):
    with pytest.raises(fe.FeatureError, match=r"derive.*cannot be saved.*SQL"):
        fe.Pipeline().derive({"new": pl.col("a") + 1}).fit(FRAME).save(tmp_path / "pipe.json")


def test_a_value_outside_a_domain_is_null_inside_a_formula():
    formulas = {"big": "sqrt(x) > 1", "or_zero": "coalesce(ln(x), 0)", "gap": "pow(x, 0.5) is null", "two": "sqrt(4)"}
    assert pl.DataFrame({"x": [-4, 1]}).fe.derive(formulas).rows() == [(-4, None, 0, True, 2), (1, False, 0, False, 2)]


def test_money_is_exact():
    cents = np.random.default_rng(0).integers(-(10**17), 10**17, (2, 200)) // 10 ** np.arange(200).clip(max=16)[::-1]
    a, b = ([Decimal(int(each)) / 100 for each in column] for column in cents)
    bill = pl.DataFrame({"a": a, "b": b, "due": [x + y for x, y in zip(a, b, strict=True)]})
    formulas = {"sum": "a + b", "left": "due - sum", "over": "a + b + 0.01 > due", "same": "3 * a * 1.1 = a * 3.3"}
    result = bill.fe.derive(formulas)
    assert result.select("left", "over", "same").unique().rows() == [(0.0, True, True)]
    assert result["sum"].to_list() == pytest.approx(list(map(float, bill["due"])), rel=1e-15)


def test_sums_of_money_in_other_verbs_are_the_nearest_floats():
    bill = pl.DataFrame(
        {"a": [Decimal("0.10"), Decimal("0.20"), Decimal("0.30")], "b": Decimal("0.20"), "t": [1, 2, 3]}
    )
    assert bill.fe.derive_arithmetic(["a", "b"], ops=["+", "*"])[0, -2:].row(0) == (0.3, 0.02)
    assert bill.fe.derive_rows(["a", "b"], stats=["sum"])[0, -1] == 0.3
    assert bill[:2].fe.group_stats("a", by="b", stats=["sum"])[0, -1] == 0.3
    assert bill.fe.window_stats("a", time="t", windows=5, stats="sum")[2, -1] == 0.3
    assert bill.fe.window_diff("a", include_current=True)[2, -1] == 0.1


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a // b", [3, -3, None, 0, None, None, None]),
        ("div(a, b)", [3, -3, None, 0, None, None, None]),
        ("a // 2.5 // 1", [2, -2, None, 0, None, None, 0]),
        ("coalesce(8 // b, -1)", [4, 4, 4, 0, 0, 4, -1]),
    ],
)
def test_a_whole_division_that_no_integer_holds_is_null(formula, expected, dtype):
    columns = {"a": [7, -7, np.inf, 1, -np.inf, 1e30, 1], "b": [2, 2, 2, np.inf, np.inf, 2, 0]}
    result = pl.DataFrame(columns, schema=dict.fromkeys(columns, dtype)).fe.derive({"r": formula})["r"]
    assert (result.dtype, result.to_list()) == (pl.Int64, expected)
