import sqlite3

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingRegressor

import polars_fe as fe
from polars_fe.steps.derive.search_candidates import Binned
from polars_fe.steps.derive.search_trials import QuickModel

a, b, c = (pl.col(name) for name in "abc")


def table(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(0, 150, rows)
    frame = pl.DataFrame(rng.lognormal(size=(rows, 4)), schema=list("abcd"))
    return frame.with_columns(
        shop=pl.Series(shop).cast(pl.String),
        price=pl.Series(rng.normal(size=rows) + 5 * np.sin(shop)),
        tail=pl.Series(rng.zipf(1.3, rows) * 7919 % 1009).cast(pl.String),
        noise=pl.Series(rng.normal(size=rows)),
    )


def search(frame, **options):
    return fe.Pipeline(target="y").derive_search(cs.exclude("noise"), **options).fit(frame)


@pytest.mark.parametrize(
    ("truth", "formulas"),
    [
        (a / b, {"a / b", "b / a"}),
        (a * b, {"a * b", "b * a"}),
        (a - b, {"a - b", "b - a"}),
        (a + b, {"a + b", "b + a"}),
        (pl.col("price") - pl.col("price").mean().over("shop"), {"price - mean(price by shop)"}),
    ],
)
def test_it_finds_the_formula_and_computes_it(truth, formulas):
    frame = table().with_columns(y=(truth.rank() / pl.len() * 12).sin() + 0.2 * pl.col("noise"))
    pipe = search(frame)
    found = pipe.steps[0].table()
    assert found["formula"][0] in formulas and found["gain"].min() > 0
    made = pipe.transform(frame).select(abs=pl.corr("search_0", truth, method="spearman").abs())
    assert made.item() == pytest.approx(1)


@pytest.mark.parametrize("binary", [False, True])
def test_on_noise_it_adds_nothing(binary):
    frames = (table(1000, seed).with_columns(y=pl.col("noise") > 0.5 if binary else "noise") for seed in range(10))
    assert [search(frame).steps[0].table().height for frame in frames] == [0] * 10


def test_what_it_adds_helps_another_model_on_new_rows_and_runs_in_sql(tmp_path):
    outcome = (
        ((a / b).log() * 3).sin()
        + (pl.col("price") - pl.col("price").mean().over("shop"))
        + pl.len().over("tail").log()
    )
    frame = table(6000).with_columns(y=outcome + 0.1 * pl.col("noise"))
    search(frame[:4500]).save(tmp_path / "pipe.json")
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")

    def error(rows):
        x = rows.select(cs.float() - cs.by_name("y", "noise"))
        model = HistGradientBoostingRegressor(max_iter=50, random_state=0).fit(x[:4500], rows["y"][:4500])
        return np.std(model.predict(x[4500:]) - rows["y"][4500:].to_numpy())

    assert error(pipe.transform(frame)) < 0.5 * error(frame)
    odd = (
        frame.drop("y")
        .head(4)
        .with_columns(b=pl.Series([0.0, None, 1e-320, 1.0]), shop=pl.Series(["new", None, "1", "2"]))
    )
    database = sqlite3.connect(":memory:")
    database.execute(f"create table t ({', '.join(odd.columns)})")
    database.executemany(f"insert into t values ({', '.join('?' * odd.width)})", odd.rows())
    expected = pipe.transform(odd)
    assert_frame_equal(
        pl.DataFrame(database.execute(pipe.to_sql("t", "sqlite")).fetchall(), expected.schema, orient="row"), expected
    )
    assert expected.select(cs.starts_with("search").is_finite().all()).row(0) == (True,) * (expected.width - odd.width)


def test_a_cross_of_levels():
    u, v = np.random.default_rng(1).integers(0, 8, (2, 2000))
    frame = table(2000).select(a, b, c, u=u.astype(str), v=v.astype(str), y=pl.col("noise") + pl.Series((u + v) % 2))
    pipe = fe.Pipeline(target="y").derive_search(cs.all(), n=1).fit(frame)
    assert pipe.steps[0].table()["formula"].item() in ("cross(u, v)", "cross(v, u)")
    assert pipe.transform(frame)["search_0"].n_unique() == 64
    assert pipe.transform_one({"u": "1", "v": "new"})["search_0"] is None


def test_the_quick_model_is_about_as_good_as_scikit_learns():
    frame = table(4000).with_columns(y=a.log() * b.log().sign() + (c > 1) + 0.3 * pl.col("noise"))
    x, y, folds = frame.select(a, b, c).to_numpy().copy(), frame["y"].to_numpy().copy(), np.arange(4000) % 2
    x[::9, 2] = np.nan
    quick = QuickModel(y, False, folds, np.ones(4000))
    ours = quick.tried([Binned.of_numbers(each) for each in x.T]).losses[folds == 1].mean()
    model = HistGradientBoostingRegressor(max_leaf_nodes=16, random_state=0).fit(x[folds == 0], y[folds == 0])
    assert ours == pytest.approx(np.mean((model.predict(x[folds == 1]) - y[folds == 1]) ** 2), rel=0.25)
