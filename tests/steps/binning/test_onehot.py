import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import KBinsDiscretizer

import polars_fe as fe


def test_it_is_that_of_scikit_learn():
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), ["a", "b"])
    expected = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform").fit_transform(rows)
    found = rows.lazy().fe.bin_width(["a", "b"], bins=4, output="onehot").collect()
    assert found.columns == [f"{name}_{number}" for name in "ab" for number in range(4)]
    assert (found.to_numpy() == expected).all()


def test_special_codes_and_gaps_have_columns_of_their_own():
    rows = pl.DataFrame({"x": [1, 9, -1, None], "y": [1, 2, 3, 4]})
    pipe = fe.Pipeline().bin_custom(["x", "y"], cuts=[3], special={"x": [-1]}, output="onehot", suffix="_bin").fit(rows)
    found = pipe.transform(rows)
    assert found.columns == ["x", "y", "x_bin_0", "x_bin_1", "x_bin_special_1", "x_bin_missing", "y_bin_0", "y_bin_1"]
    assert (found[:, 2:6].to_numpy() == np.eye(4)).all()
    assert list(pipe.transform_one({"x": 5, "y": None}).values())[2:] == [0, 1, 0, 0, 0, 0]


def test_what_cannot_work_says_why():
    rows = pl.DataFrame({"x": range(10)})
    with pytest.raises(fe.FeatureError, match="call it on a frame"):
        rows.select(pl.col("x").fe.bin_quantile(output="onehot"))
    with pytest.raises(fe.FeatureError, match="6,000 columns"):
        rows.fe.bin_width("x", bins=6000, output="onehot")
