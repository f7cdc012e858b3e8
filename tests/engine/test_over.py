"""Under `.over()`, one call for all groups gives what a fit of each group gives."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe.engine.expressions


def groups_of_every_shape():
    rng = np.random.default_rng(0)
    shapes = [
        rng.normal(size=97),
        np.floor(np.exp(rng.normal(size=200))),
        np.where(rng.random(150) < 0.8, 0, rng.integers(-3, 4, 150)),
        rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, 2.5], 60),
        [0.3, 0.1 + 0.2, 0.3],
        [np.nan, np.nan],
        [np.inf, -np.inf],
        [7],
        [1, 2],
        *(rng.integers(0, size, size) for size in range(3, 14)),
    ]
    parts = [pl.DataFrame({"g": g, "x": np.array(x, float)}) for g, x in enumerate(shapes)]
    return pl.concat(parts).sample(fraction=1, shuffle=True, seed=0).with_row_index()


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int32])
@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("bin_quantile", {}),
        ("bin_quantile", {"bins": 1}),
        ("bin_quantile", {"bins": 4, "closed": "right"}),
        ("bin_quantile", {"bins": 3, "special": [0]}),
        ("encode_frequency", {}),
        ("encode_frequency", {"normalize": False}),
    ],
)
def test_each_group_gets_the_result_of_its_own_fit(verb, options, dtype):
    frame = groups_of_every_shape().cast({"x": dtype}, strict=False)
    apart = pl.concat(getattr(part.fe, verb)("x", **options) for part in frame.partition_by("g")).sort("index")
    result = frame.with_columns(getattr(pl.col("x").fe, verb)(**options).over("g"))
    assert_frame_equal(result, apart, check_exact=True)


@pytest.mark.parametrize("verb", ["scale_standard", "impute_median", "bin_quantile", "encode_frequency"])
def test_groups_are_not_fitted_one_by_one_and_may_be_empty(verb, monkeypatch):
    fits, fit = [], polars_fe.engine.expressions.fit_and_apply
    monkeypatch.setattr(polars_fe.engine.expressions, "fit_and_apply", lambda *a, **k: fits.append(1) or fit(*a, **k))
    frame, x = groups_of_every_shape(), pl.col("x").filter(pl.col("g") % 3 > 0)
    result = frame.group_by("g").agg(getattr(x.fe, verb)(), size=x.len())
    assert result["x"].list.len().to_list() == result["size"].to_list()
    assert len(fits) <= 1
