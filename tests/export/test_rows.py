"""Verbs that compute across a row, and rounding, where a last bit or a tie could differ between runtimes."""

import math
from decimal import Decimal
from functools import cache
from itertools import product
from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import polars_fe as fe
from polars_fe.steps.derive.symbolic import DeriveSymbolic, Function, SymbolicFormulas
from polars_fe.steps.numerics.statistics import SHARED
from tests.export.runtimes import Records, assert_agrees, assert_pmml_agrees

X = list("abcde")
VERBS = {
    "rows": lambda pipe: pipe.derive_rows(X, stats=[*SHARED, "q90", "slope"]),
    **{
        method: lambda pipe, method=method: pipe.impute_across(X, method=method, suffix="_")
        for method in ("mean", "median", "mode", "interpolate")
    },
    "digits": lambda pipe: pipe.scale_standard("a").round_values("a", digits=1, suffix="_"),
    "significant": lambda pipe: pipe.round_values("a", significant=1, suffix="_"),
    "model": lambda pipe: pipe.impute_model(["a", "b"], using=[*X, "job"], suffix="_"),
    "iterative": lambda pipe: pipe.impute_iterative(["a", "b", "job"], rounds=2, suffix="_").drop("job_"),
    "residual": lambda pipe: pipe.outlier_residual("a", using=X),
    "mahalanobis": lambda pipe: pipe.outlier_mahalanobis(X),
    "cluster": lambda pipe: pipe.outlier_cluster(X, clusters=[2, 3]),
    "symbolic": lambda pipe: pipe.derive_symbolic(
        ["f", "g"], n=3, functions=["add", "div", "log", "sqrt", "inv", "max"], population=30, generations=1
    ),
}


@cache
def table():
    """Few values, so that rows tie, and tenths, whose sums depend on their order."""
    rng = np.random.default_rng(0)
    values = rng.choice([0.1, 0.2, 0.3, 0.7, np.nan], (200, 5), p=[0.3, 0.25, 0.2, 0.1, 0.15])
    others = {"f": rng.integers(0, 5, 200) / 10, "g": rng.integers(0, 5, 200), "job": rng.choice(["p", "q", "r"], 200)}
    frame = pl.DataFrame(values, X).hstack(pl.DataFrame(others | {"bad": rng.random(200) < 0.4}))
    return frame.with_columns(pl.col("job").replace("r", None))


@cache
def cut_at_its_values(verb):
    """Each output is cut at up to 30 of its own values, so every cut has a row on it."""
    pipe = VERBS[verb](fe.Pipeline(target="bad"))
    made = pipe.fit_transform(table()).drop(table().columns, strict=False)
    for column in made:
        values = column.drop_nulls().unique().sort()
        pipe = pipe.bin_custom(column.name, cuts=values.gather_every(len(values) // 30 + 1).to_list())
    return pipe, made.columns


@pytest.mark.parametrize("verb", VERBS)
def test_a_row_on_a_cut_stays_in_its_bin(runtime, verb):
    pipe, made = cut_at_its_values(verb)
    assert_agrees(runtime, pipe.keep(made).fit(table()), table().select(*X, "f", "g", "job"), exact=True)


@pytest.mark.parametrize("verb", VERBS)
def test_a_row_on_a_cut_stays_in_its_bin_in_pmml(verb):
    pipe, made = cut_at_its_values(verb)
    card = pipe.encode_woe(made, min_count=0, rare=0, noise_test=False).scorecard(made, folds=None, l2=50)
    assert_pmml_agrees(card.fit(table()), table())


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 13, 33])
def test_rows_of_any_width_are_put_in_order(width):
    rng = np.random.default_rng(width)
    frame = pl.DataFrame(
        np.where(rng.random((60, width)) < rng.random((60, 1)), np.nan, rng.integers(0, 20, (60, width)))
    )
    pipe = fe.Pipeline().derive_rows(frame.columns, stats=["n_unique", "median", *(f"q{n}" for n in range(0, 99, 9))])
    for method in ("mode", "interpolate"):
        pipe = pipe.impute_across(frame.columns, method=method, suffix=method)
    assert_agrees(Records(), pipe.fit(frame), frame, exact=True)


def test_distinct_integers_and_flags_are_counted(runtime):
    frame = pl.DataFrame({"a": [1, 2, None, None], "b": [1, 0, 3, None], "flag": [True, False, None, None]})
    assert_agrees(runtime, fe.Pipeline().derive_rows(frame.columns, stats=["n_unique"]).fit(frame), frame)


def test_halves_round_alike(runtime):
    halves = [(whole + 0.5) * 10.0**power for whole, power in product(range(-13, 13), range(-3, 3))]
    x = [*halves, 0.49999999999999994, 2.0**52 - 0.5, 2.0**52 + 1, 1e17, 1000.0, 0.0, math.inf, None]
    frame = pl.DataFrame({"x": x, "money": [Decimal(5 * n - 400) / 1000 + 1 for n in range(len(x))]})
    pipe = fe.Pipeline()
    for option, size in [*product(["digits"], [-2, 0, 1, 2]), ("significant", 1), ("significant", 2)]:
        pipe = pipe.round_values(frame.columns, suffix=f"_{option}{size}", **{option: size})
    expected = pipe.fit(frame).transform(frame).drop(frame.columns).with_row_index("row")
    given = frame if isinstance(runtime, Records) else frame.cast(pl.Float64)  # Not every engine loads a Decimal.
    found = runtime.columns(pipe, given.with_columns(row=pl.int_range(pl.len())), "loans")
    assert pl.DataFrame(found, strict=False).sort("row").select(expected.columns).rows() == expected.rows()


def test_a_value_beside_a_split_reaches_the_same_leaf(runtime):
    train = pl.DataFrame({"x": np.arange(8) / 10, "y": np.arange(8.0) ** 2})
    pipe = fe.Pipeline().derive_leaves("x", target="y", model=DecisionTreeRegressor()).fit(train)
    near = np.add.outer(np.arange(7) / 10 + 0.05, np.arange(-8, 9) * 4e-9).ravel()
    assert_agrees(runtime, pipe, pl.DataFrame({"x": [*near, None]}), exact=True)


def test_every_function_of_a_formula(runtime):
    arities = dict.fromkeys(get_args(Function), 1) | dict.fromkeys(["add", "sub", "mul", "div", "max", "min"], 2)
    trees = [[name, *[["sub", "f", 0.2], "g"][:arity]] for name, arity in arities.items()]

    class Formulas(DeriveSymbolic):
        def fit(self, frame, columns, context):
            return SymbolicFormulas(trees=trees, scores=[0.0] * len(trees), dtype=pl.Float64())

    frame = pl.concat([table().select("f", "g"), pl.DataFrame({"f": [None, 1e3], "g": [0, None]})])
    pipe = fe.Pipeline().add(Formulas(target="bad", n=len(trees)), ["f", "g"]).fit(table().select("f", "g", "bad"))
    assert_agrees(runtime, pipe, frame)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("us"), pl.Datetime("ns")])
def test_a_fill_from_a_date_has_the_same_bits(dtype):
    moments = pl.Series(np.random.default_rng(0).integers(-(10**12), 10**12, 200)).cast(pl.Datetime("ms"))
    frame = table().select("a", t=moments.cast(dtype))
    assert_agrees(Records(), fe.Pipeline().impute_model("a", using="t").fit(frame), frame, exact=True)


@pytest.mark.parametrize("verb", ["outlier_mahalanobis", "outlier_cluster"])
def test_distances_that_differ_by_a_bit_are_told_apart(runtime, verb):
    grid = pl.DataFrame(np.array(list(product([0.1, 0.2, 0.3], repeat=4))))
    pipe = getattr(fe.Pipeline(), verb)(grid.columns, name="far").bin_quantile("far")
    assert_agrees(runtime, pipe.fit(grid), grid)


def test_a_huge_model_is_refused_and_scores_a_record_on_a_frame():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 150)))
    pipe = fe.Pipeline().outlier_mahalanobis(frame.columns).fit(frame)
    with pytest.raises(fe.FeatureError, match=r"outlier_mahalanobis: a model of 22,500 terms, .* has no SQL form"):
        pipe.to_sql("loans")
    assert_agrees(Records(lenient=True), pipe, frame.head(1))
