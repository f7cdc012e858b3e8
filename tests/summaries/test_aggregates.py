import math
import statistics
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.kernels import tiers
from polars_fe.steps.numerics.statistics import OF_GROUPS, SHARED
from polars_fe.summaries.aggregates import COUNT, MEAN, MIN, STD, Aggregates
from polars_fe.summaries.base import summarize


@pytest.mark.parametrize(("by", "group"), [(None, 0), ("g", 0), ("g", 9)])
@pytest.mark.parametrize("wild", [[math.nan], [math.inf], [math.inf, -math.inf]])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_late_nan_or_infinity_is_ignored(by, group, wild, dtype):
    rng = np.random.default_rng(0)
    clean = pl.DataFrame({"x": rng.normal(size=3000), "y": rng.normal(size=3000), "g": rng.integers(0, 3, 3000)})
    clean = clean.cast({"x": dtype}).with_columns(pl.when(pl.col("y") < 1).then("x"))
    frame = pl.concat([clean, pl.DataFrame({"x": wild, "y": None, "g": group}, schema=clean.schema)])
    groups = clean.cast({"x": pl.Float64}).to_pandas().groupby(by or np.zeros(3000))[["x", "y"]]
    values, means = clean.select("x", "y").to_numpy(), groups.transform("mean").to_numpy()

    def first_rows(verb, **options):
        return getattr(frame.fe, verb)(["x", "y"], by=by, **options).select("x", "y").head(3000).to_numpy()

    assert_allclose(first_rows("impute_mean"), np.where(np.isnan(values), means, values), atol=1e-6)
    assert_allclose(first_rows("scale_standard"), (values - means) / groups.transform("std", ddof=0), atol=1e-6)
    if by:
        assert_allclose(first_rows("group_deviation"), values - means, atol=1e-6)
        assert_allclose(frame.fe.group_stats("x", by=by)["x_mean_by_g"].head(3000), means[:, 0], atol=1e-6)


def prices(rows):
    rng = np.random.default_rng(0)
    price = pl.Series(rng.choice([9.99, 19.99, 4.49, 1e9 + 0.1], rows)).scatter(np.arange(0, rows, 7), None)
    return pl.DataFrame(
        {"shop": rng.integers(0, 20, rows).astype(str), "till": rng.integers(0, 3, rows), "price": price}
    )


@pytest.mark.parametrize("by", [None, ["shop", "till"]])
def test_the_order_and_chunks_of_the_rows_change_no_bit(by):
    frame, pipe = prices(100_000), fe.Pipeline().scale_standard("price", by=by)
    shuffled = pl.concat(frame.sample(fraction=1, shuffle=True, seed=1).iter_slices(9_999), rechunk=False)
    assert_frame_equal(pipe.fit(shuffled).steps[0].table(), pipe.fit(frame).steps[0].table(), check_exact=True)


def test_every_statistic_gives_the_same_bits_on_every_fit():
    frame, pipe = prices(300_000), fe.Pipeline().group_stats("price", by="shop", stats=[*SHARED, *OF_GROUPS, "q90"])
    first = pipe.fit(frame).steps[0].table()
    for source in (frame, frame.lazy(), pl.concat(frame.iter_slices(9_999), rechunk=False)):
        assert_frame_equal(pipe.fit(source).steps[0].table(), first, check_exact=True)


@pytest.mark.parametrize("rows_left", [0, 10**9], ids=["compiled", "in Python"])
def test_means_and_spreads_are_those_of_exact_arithmetic(rows_left, monkeypatch):
    monkeypatch.setattr(tiers, "rows_left", rows_left)
    frame = prices(2_000).with_columns(pl.col("price") + 1e13)
    table = fe.Pipeline().scale_standard("price", by="shop").fit(frame).steps[0].table()
    for shop, mean, std in table.select("shop", "center", "scale").rows():
        values = frame.filter(True if shop is None else pl.col("shop") == shop)["price"].drop_nulls().to_list()
        assert mean == float(sum(map(Fraction, values)) / len(values))
        assert std == pytest.approx(statistics.pstdev(values), rel=1e-15)


def test_parts_merge_into_what_the_whole_gives():
    frame = prices(5_000).with_columns(pl.col("shop").replace("3", None), day=pl.col("till").cast(pl.Date))
    for column, aggregates in [("price", {"mean": MEAN.on_floats(), "std": STD.on_floats()}), ("day", {"min": MIN})]:
        summary = Aggregates([column], ["shop", "till"], {"count": COUNT, **aggregates}, as_numbers=False)
        parts = [summary.part(each) for each in (frame[:3], frame[:0], frame[3:2000], frame[2000:])]
        merged, whole = summary.found(summary.merge(parts))[column], summarize(frame, summary)[column]
        assert_frame_equal(merged.table, whole.table, rel_tol=1e-15)
        assert_frame_equal(merged.groups.table()[-1], whole.groups.table()[-1])
