"""The model that follows a transformer trains on WOE that never saw the row's label."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import polars_fe as fe
from polars_fe.steps.numerics.folds import deal_entities

RNG = np.random.default_rng(0)
NOISE = pl.DataFrame(RNG.integers(0, 10, (400, 40))).with_row_index("id")
Y = RNG.random(400) < 0.4
START, COLUMNS = fe.Pipeline(target="bad"), cs.starts_with("column")


@pytest.mark.parametrize(
    "pipe",
    [
        START.encode_woe(COLUMNS),
        START.bin_tree(COLUMNS, output="woe").scale_standard(COLUMNS),
        START.bin_tree(COLUMNS).outlier_drop("id", method="range", between=(20, None)).encode_woe(COLUMNS),
    ],
)
def test_noise_stays_noise(pipe):
    transformer = pipe.to_sklearn()
    train = transformer.fit_transform(NOISE, Y).select(COLUMNS).sum_horizontal()
    assert (
        roc_auc_score(Y, train) < 0.6 < roc_auc_score(Y, transformer.transform(NOISE).select(COLUMNS).sum_horizontal())
    )


def test_it_equals_binning_each_fold_of_the_ids_from_the_others():
    frame = NOISE[:, :4].with_columns(pl.col("id") // 4)
    pipe = fe.Pipeline(target="bad", ids="id").bin_optimal(COLUMNS, output="woe")
    result, labelled, folds = (
        pipe.to_sklearn().fit_transform(frame, Y),
        frame.with_columns(bad=Y),
        deal_entities(frame[["id"]], 5, 0),
    )
    for fold in range(5):
        expected = pipe.fit(labelled.filter(folds != fold)).transform(frame.filter(folds == fold))
        assert_frame_equal(result.filter(folds == fold), expected.drop("id"))


def test_row_order_changes_nothing():
    transformer = START.encode_woe("column_0").to_sklearn()
    assert_frame_equal(transformer.fit_transform(NOISE[::-1], Y[::-1])[::-1], transformer.fit_transform(NOISE, Y))
