import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from polars_fe.kernels.windows import MAX, MIN, STD, SUM, reduce_windows, window_moments


@given(size=st.integers(0, 60), jitter=st.integers(1, 8), seed=st.integers(0, 100))
def test_either_end_of_a_window_may_step_back(size, jitter, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(size) < 0.2, np.nan, rng.normal(size=size))
    highs = (np.arange(size) + 1 - rng.integers(0, jitter, size)).clip(0)
    lows = (highs - rng.integers(0, 12) - rng.integers(0, jitter, size)).clip(0)
    windows = [pd.Series(values[low:high]).dropna() for low, high in zip(lows, highs, strict=True)]
    np.testing.assert_allclose(reduce_windows(values, lows, highs, SUM), [each.sum() for each in windows], atol=1e-12)
    assert reduce_windows(values, lows, highs, MIN).tolist() == [min(each, default=np.inf) for each in windows]
    assert reduce_windows(values, lows, highs, MAX).tolist() == [max(each, default=-np.inf) for each in windows]
    np.testing.assert_allclose(
        window_moments(values, values, lows, highs, STD), [each.std() for each in windows], atol=1e-12
    )
