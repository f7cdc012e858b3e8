import numpy as np
import pytest

from polars_fe.kernels.tournament import leftmost_least, new_tournament, play, replay


@pytest.mark.parametrize("entrants", [1, 2, 8, 9, 64, 65, 5000])
def test_follows_argmin_as_costs_change(entrants):
    rng = np.random.default_rng(entrants)
    costs = rng.integers(0, 20, entrants).astype(float)
    tree, levels = new_tournament(entrants)
    assert leftmost_least(tree, levels) == -1
    tree[:entrants] = costs
    play(tree, levels)
    for _ in range(300):
        assert leftmost_least(tree, levels) == costs.argmin()
        for entrant in costs.argmin(), rng.integers(entrants):
            costs[entrant] = rng.integers(0, 20)
            replay(tree, levels, entrant, costs[entrant])
