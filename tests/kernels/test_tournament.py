import numpy as np
import pytest

from polars_fe.kernels.tournament import leftmost_least, new_tournament, play, replay


@pytest.mark.parametrize("entrants", [1, 2, 16, 17, 256, 257, 5000])
def test_follows_argmin_as_costs_change(entrants):
    rng = np.random.default_rng(entrants)
    costs = rng.integers(0, 20, entrants).astype(float)
    tree, levels = new_tournament(entrants)
    assert leftmost_least(tree, levels, costs[:, None]) == -1
    tree[:entrants] = costs
    play(tree, levels)
    for _ in range(300):
        assert leftmost_least(tree, levels, costs[:, None]) == costs.argmin()
        changed = np.array([costs.argmin(), *rng.integers(entrants, size=3)])
        costs[changed] = rng.integers(0, 20, 4)
        tree[:entrants] = costs
        replay(tree, levels, changed, 4)
