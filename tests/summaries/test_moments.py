import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import polars_fe as fe
from polars_fe.runtime.blas import serial_blas
from polars_fe.summaries.base import summarize
from polars_fe.summaries.moments import CoMoments, Moments


def test_merged_parts_equal_the_whole_at_a_large_offset():
    small = np.random.default_rng(0).integers(0, 100, (3, 1000)).astype(float)
    merged = Moments.of(small[:, :1] + 1e14).merge(Moments.of(small[:, 1:300] + 1e14))
    merged = merged.merge(Moments.of(small[:, 300:] + 1e14))
    assert_allclose(merged.scatter / 999, np.cov(small), rtol=1e-11)
    assert_allclose(merged.mean, small.mean(axis=1) + 1e14, rtol=1e-15)


@pytest.mark.parametrize("lazy", [False, True])
def test_many_batches_with_gaps_and_a_constant(lazy):
    values = np.random.default_rng(0).normal(size=(300_000, 3))
    values[:, 2], values[:100_000, 0], values[-1, 1] = 0.1, np.nan, np.inf
    frame = pl.DataFrame(values)
    moments = moments_of(frame.lazy() if lazy else frame, frame.columns)
    assert (moments.rows, moments.deviation[2], moments.mean[2]) == (199_999, 0, 0.1)
    assert_allclose(moments.scatter / 199_998, np.cov(values[100_000:-1].T), atol=1e-12)


@pytest.mark.parametrize(
    ("b", "message"),
    [([1.0, None, None, None, 2.0], "'b'.*3 of 5 rows"), ([1e200, 0.0, 1.0, 2.0, 3.0], "'b'.*too large")],
)
def test_refusals_name_the_column(b, message):
    with pytest.raises(fe.FeatureError, match=message):
        moments_of(pl.DataFrame({"a": range(5), "b": b}), ["a", "b"])


def test_overlapping_limits_on_blas_are_lifted_by_the_last():
    with threadpool_limits(2, user_api="blas"):
        before, first, second = threadpool_info(), serial_blas(), serial_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert any(pool["num_threads"] == 1 for pool in threadpool_info() if pool["user_api"] == "blas")
        second.__exit__(None, None, None)
        assert threadpool_info() == before


def moments_of(frame, columns):
    return summarize(frame, CoMoments(columns))["by_class"][0]
