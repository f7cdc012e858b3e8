"""Folds follow from ids or from what rows hold, and never from their order."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare

from polars_fe.columns.target import Labels
from polars_fe.steps.numerics.folds import deal_entities, deal_folds


def folds_of(frame, target="y"):
    labels = Labels("binary", codes=frame[target].fill_null(-1).cast(pl.Int8).to_numpy())
    return frame.with_columns(fold=deal_folds(frame.drop(target), pl.DataFrame(), labels, 5, 0))


def flags(rows=4000):
    """Nearly every row has twins, and many are each other's mirror image."""
    return pl.DataFrame(np.random.default_rng(0).integers(0, 2, (rows, 4)), ["a", "b", "c", "y"])


def test_equal_rows_are_spread_over_the_folds_in_any_order():
    frame = flags()
    dealt, shuffled = folds_of(frame), folds_of(frame.sample(fraction=1, shuffle=True, seed=1))
    assert dealt.sort(pl.all()).equals(shuffled.sort(pl.all()))
    counts = dealt.group_by(pl.all()).len()["len"]
    assert len(counts) == 16 * 5 and chisquare(counts).pvalue > 0.001


def test_dtypes_constants_and_rows_without_a_target_move_no_row():
    frame = flags().with_columns(text=pl.format("level {}", pl.int_range(pl.len()) % 7))
    other = frame.with_columns(pl.col("a").cast(pl.Float32), pl.col("text").cast(pl.Categorical), source=pl.lit("x"))
    other = pl.concat([other, other.head(500).with_columns(y=None)], how="vertical_relaxed")
    assert folds_of(other[:, ::-1])["fold"].head(4000).equals(folds_of(frame)["fold"])


def test_rounding_error_moves_no_row():
    frame = flags().with_columns(x=np.random.default_rng(1).normal(size=4000))
    assert folds_of(frame.with_columns(pl.col("x", "a") * (1 + 1e-15)))["fold"].equals(folds_of(frame)["fold"])


@pytest.mark.parametrize("customers", [50, 30_000])
@pytest.mark.parametrize("spelled", [pl.col("id") + 2**60, pl.format("C{}", "id")])
def test_an_entity_has_one_fold_in_any_order(customers, spelled):
    ids = pl.DataFrame({"id": np.arange(3 * customers) % customers}).select(id=spelled)
    dealt = ids.with_columns(fold=deal_entities(ids, 5, 0)).unique()
    assert dealt.height == customers and chisquare(dealt["fold"].value_counts()["count"]).pvalue > 0.001
    assert deal_entities(ids[::-1], 5, 0)[::-1].tolist() == deal_entities(ids, 5, 0).tolist()


@pytest.mark.parametrize("names", [["loan", "customer"], ["customer", "month"], ["month", "loan", "customer", "home"]])
def test_rows_that_share_any_id_share_a_fold_unless_that_would_join_them_all(names):
    row = pl.int_range(600)
    frame = pl.select(loan=row, customer=row // 3, month=row % 3, home=pl.when(row % 5 > 0).then(row // 6))
    frame = frame.with_columns(fold=deal_entities(frame[names], 5, 0))
    assert frame["fold"].n_unique() == 5
    for name in {*names} - {"month"}:
        assert frame.drop_nulls(name).group_by(name).agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert deal_entities(frame[names[::-1]][::-1], 5, 0)[::-1].tolist() == frame["fold"].to_list()
