import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_fe  # noqa: F401


@pytest.mark.parametrize(("by", "group"), [(None, 0), ("g", 0), ("g", 9)])
@pytest.mark.parametrize("wild", [[math.nan], [math.inf], [math.inf, -math.inf]])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_late_nan_or_infinity_teaches_nothing(by, group, wild, dtype):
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
