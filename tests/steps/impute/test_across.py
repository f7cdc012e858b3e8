import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("method", ["mean", "median", "mode", "interpolate"])
def test_against_pandas(method):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(np.where(rng.random((200, 5)) < 0.5, np.nan, rng.integers(0, 4, (200, 5))))
    rows = frame.to_pandas().T
    fills = {"mean": rows.mean(), "median": rows.median(), "mode": rows.mode().min()}
    expected = rows.fillna(fills[method]) if method in fills else rows.interpolate(limit_area="inside")
    assert_allclose(frame.fe.impute_across(cs.all(), method=method).to_numpy(), expected.T)


def test_infinity_stays_and_fills_nothing():
    assert pl.DataFrame({"a": [np.inf], "b": [None], "c": [2]}).fe.impute_across(cs.all()).row(0) == (np.inf, 2, 2)
