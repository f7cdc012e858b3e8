import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose

import polars_fe as fe

METHODS = pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])


@METHODS
def test_pairwise_complete_as_in_pandas(method):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(5000, 6)) + rng.normal(size=(5000, 1))) * [1, 1, 300, 300, 2, 2] // 1
    values[rng.random(values.shape) < [0, 0.3, 0, 0.5, 0.1, 0.1]] = np.nan
    values[np.isnan(values[:, 4]), 5] = values[np.isnan(values[:, 5]), 4] = np.nan
    result = pl.LazyFrame(values + 1e12).fe.correlations(cs.all(), method=method)
    assert_allclose(result.drop("column"), pd.DataFrame(values).corr(method), atol=1e-12)


@METHODS
def test_constants_and_disjoint_columns_are_defined(method):
    frame = pl.DataFrame({"column": [1.0, 2.0, np.inf, None], "b": [0.1, 0.1, 0.7, 0.9], "c": [None, None, 1, 2]})
    result = frame.fe.correlations(cs.all(), method=method)
    assert result.columns == ["column_", "column", "b", "c"]
    assert result.row(0) == ("column", 1, 0, None)


def test_shared_rows_far_from_the_rest_and_extreme_units():
    frame = pl.DataFrame(
        {"a": [0] * 9 + [10**12 + each for each in (1, 2, 4)], "b": [None] * 9 + [1e200, 3e200, 4e200]}
    )
    assert frame.fe.correlations(cs.all())["b"][0] == pytest.approx(np.corrcoef([1, 2, 4], [1, 3, 4])[0, 1])


def test_too_much_ranking_is_refused():
    frame = pl.DataFrame({str(place): pl.Series(np.zeros(20_000, bool)) for place in range(1500)})
    with pytest.raises(fe.FeatureError, match="over the limit"):
        frame.fe.correlations(cs.all(), method="kendall")
