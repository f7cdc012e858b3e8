"""Weights, ids and the order of rows, in the verbs that find features with a model."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import polars_fe as fe

a, b, c, d = map(pl.col, "abcd")
COLUMNS = list("abcd")


def sample(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.lognormal(size=(rows, 4)), COLUMNS)
    return frame.with_columns(
        shop=rng.integers(0, rows // 20, rows).astype(str),
        noise=rng.normal(size=rows),
        w=rng.integers(0, 4, rows),
        id=rng.integers(0, rows, rows),
    )


def wave(formula):
    return (formula.rank() / pl.len() * 12).sin() + 0.2 * pl.col("noise")


def repeated(frame):
    return frame[np.repeat(np.arange(frame.height), frame["w"])]


def undersampled(seed):
    return sample(1000, seed).with_columns(y=pl.col("noise") > 0, w=pl.when(pl.col("noise") > 0).then(1).otherwise(50))


def customers(seed):
    return pl.concat([sample(300, seed).with_columns(y=pl.col("noise") > 0.5, id=np.arange(300))] * 8)


def found(verb, frame, columns=COLUMNS, roles=None, **options):
    return getattr(fe.Pipeline(target="y", **(roles or {})), verb)(columns, **options).fit(frame).steps[0].table()


def test_the_search_serves_the_rows_that_weigh_most():
    heavy = pl.int_range(pl.len()) < 800
    frame = sample(3000).with_columns(y=pl.when(heavy).then(wave(a * b)).otherwise(wave(c * d)), w=heavy + 0.01)
    assert found("derive_search", frame, roles={"weight": "w"}, n=1)["formula"].item() in ("a * b", "b * a")
    assert found("derive_search", frame, n=1)["formula"].item() in ("c * d", "d * c")


def test_the_searchs_means_are_weighted():
    price = a.log() + 5 * pl.col("shop").cast(pl.Float64).sin()
    frame = sample(4000).with_columns(price=price).with_columns(y=wave(price - price.mean().over("shop")))
    pipe = fe.Pipeline(target="y", weight="w").derive_search(["b", "price", "shop"], n=1).fit(frame)
    assert pipe.steps[0].table()["formula"].item() == "price - mean(price by shop)"
    made = pipe.transform(repeated(frame))
    assert made["search_0"].to_list() == pytest.approx(made.select(price - price.mean().over("shop"))["a"].to_list())


def test_the_searchs_counts_are_weighted_unless_that_would_show_the_target():
    keys = (np.random.default_rng(0).zipf(1.2, 4000) * 7919 % 701).astype(str)
    frame = sample(4000).with_columns(key=keys).with_columns(y=pl.len().over("key").log() + 0.1 * pl.col("noise") < 1.3)
    pipe = fe.Pipeline(target="y", weight="w").derive_search(["a", "key"], n=1).fit(frame.with_columns(w=2.5))
    assert pipe.steps[0].table()["formula"].item() == "count(key)"
    assert pipe.transform(frame).select((pl.col("search_0") == 2.5 * pl.len().over("key")).all()).item()
    telling = frame.with_columns(w=pl.when("y").then(1).otherwise(50))
    assert not found("derive_search", telling, ["a", "key"], {"weight": "w"})["formula"].str.contains("count").any()


@pytest.mark.parametrize(("make", "roles"), [(undersampled, {"weight": "w"}), (customers, {"ids": "id"})])
def test_neither_sampling_weights_nor_repeated_customers_make_features_of_noise(make, roles):
    for seed in range(8):
        assert found("derive_search", make(seed), [*COLUMNS, "shop"], roles).is_empty()
        for model in ("boosting", "forest"):
            assert found("derive_leaves", make(seed), roles=roles, model=model, trees=3).height == 3


def test_a_real_effect_is_still_found_where_one_class_was_undersampled():
    frame = sample(3000).with_columns(y=wave(a * b) + 0.3 * pl.col("noise") > 0)
    frame = frame.with_columns(w=pl.when("y").then(1).otherwise(50))
    assert found("derive_search", frame, roles={"weight": "w"})["formula"][0] in ("a * b", "b * a")
    frame = frame.with_columns(y=a.log() + pl.col("noise") > 0).with_columns(w=pl.when("y").then(1).otherwise(50))
    for model in ("boosting", "forest"):
        assert found("derive_leaves", frame, roles={"weight": "w"}, model=model)["rule"].str.contains("a >").any()


@pytest.mark.parametrize("roles", [{}, {"ids": "id"}, {"ids": "shop", "weight": "w"}])
def test_the_order_of_rows_changes_nothing(roles):
    frame = sample(4000).with_columns(y=wave(a / b) + a.log())
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1)
    for verb, options in [("derive_search", {"max_rows": 2000, "n": 2}), ("derive_leaves", {"model": "forest"})]:
        first, second = (found(verb, each, roles=roles, **options) for each in (frame, shuffled))
        assert first.height and first.equals(second)


def test_a_row_of_weight_0_teaches_nothing():
    frame = sample().with_columns(y=wave(a / b) + a.log())
    for verb, options in [("derive_search", {"n": 2}), ("derive_leaves", {}), ("derive_symbolic", {"population": 30})]:
        first, second = (
            found(verb, each, roles={"weight": "w"}, **options) for each in (frame, frame.filter(pl.col("w") > 0))
        )
        assert first.height and first.equals(second)


def test_leaves_are_those_of_repeated_rows():
    frame = sample().with_columns(y=a.log() + c.log() + pl.col("noise"))
    for options in ({"model": DecisionTreeRegressor(max_depth=3)}, {"trees": 3, "max_depth": 2}):
        weighted = found("derive_leaves", frame, roles={"weight": "w"}, **options)
        assert_frame_equal(weighted, found("derive_leaves", repeated(frame), **options))
        assert not weighted.equals(found("derive_leaves", frame, **options))
    with pytest.raises(fe.FeatureError, match=r"KNeighborsRegressor.*weight=None"):
        found("derive_leaves", frame, roles={"weight": "w"}, model=KNeighborsRegressor())


def test_leaves_grow_on_a_table_of_counts():
    rows = [(x, y, 100 + 40 * x if y else 1000) for x in range(6) for y in (False, True)]
    counts = pl.DataFrame(rows, ["x", "y", "w"], orient="row")
    weighted = found("derive_leaves", counts, "x", {"weight": "w"}, trees=2)
    assert weighted.height > 2 and weighted.equals(found("derive_leaves", repeated(counts), "x", trees=2))


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        ("pearson", lambda x, y: abs(stats.pearsonr(x, y).statistic)),
        ("spearman", lambda x, y: abs(stats.spearmanr(x, y).statistic)),
        ("mse", lambda x, y: np.var(y - np.polyval(np.polyfit(x, y, 1), x))),
        ("mae", lambda x, y: np.mean(np.abs(y - x))),
    ],
)
def test_an_evolved_formula_is_judged_as_on_repeated_rows(metric, measure):
    frame = sample(200).with_columns(y=a * b + pl.col("noise") * pl.col("w"))
    options = {"n": 2, "population": 60, "generations": 2, "metric": metric}
    pipe = fe.Pipeline(target="y", weight="w").derive_symbolic(COLUMNS, **options).fit(frame)
    made = pipe.transform(repeated(frame))
    expected = [measure(each.to_numpy(), made["y"].to_numpy()) for each in made.select(cs.starts_with("symbolic"))]
    assert pipe.steps[0].table()["score"].to_list() == pytest.approx(expected)
    assert found("derive_symbolic", repeated(frame), **options)["score"].to_list() == pytest.approx(expected)
