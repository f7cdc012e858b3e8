from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from polars_fe.kernels.running import Running


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("slope", [0, 2])
@pytest.mark.parametrize(("first", "last"), [(0, 3000), (17, 2950), (40, 45), (9, 10)])
def test_corners_are_the_steps_of_the_isotonic_fit(first, last, slope, sign):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 5, 3000)
    events = rng.binomial(sizes, 1 / (1 + np.exp(-slope * np.linspace(-1, 1, 3000))))
    running = Running(np.column_stack([sizes - events, events]).astype(float), None, lambda *shape: np.empty(shape))
    fit = isotonic_regression((events / sizes)[first:last], weights=sizes[first:last], increasing=sign > 0).x
    steps = [edge for edge, (before, after) in enumerate(pairwise(fit), first + 1) if abs(after - before) > 1e-12]
    assert running.corners(first, last, sign).tolist() == [first, *steps, last]
