"""How many components to keep."""

import numpy as np

from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.blas import serial_blas

_ROUNDING = 1e-10
_DRAWS = 100
_QUANTILE = 0.95


def count_for_share(ratios: Floats, share: float) -> int:
    """The fewest leading components that reach `share` of the variance."""
    return int((ratios.cumsum() >= (share - _ROUNDING) * ratios.sum()).argmax()) + 1


def kaiser_count(ratios: Floats, varying: int) -> int:
    """The eigenvalues over their mean, which for standardized columns is 1. At least one."""
    return max(1, int((ratios * varying > 1 + _ROUNDING).sum()))


@serial_blas()
def parallel_count(ratios: Floats, deviations: Floats, rows: int, seed: int) -> int:
    """The leading components that beat those of independent normal columns with these deviations. At least one."""
    spread = deviations[deviations > 0]
    if len(spread) < 2:
        return 1
    rng, spread = np.random.default_rng(seed), spread / np.linalg.norm(spread)
    by_chance = np.quantile([_noise_spectrum(spread, rows, rng) for _ in range(_DRAWS)], _QUANTILE, axis=0)
    return max(1, int(np.cumprod(ratios[: len(by_chance)] > by_chance).sum()))


def _noise_spectrum(spread: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """Bartlett's decomposition draws the scatter of any number of rows without drawing the rows."""
    rank = min(len(spread), rows - 1)
    root = np.triu(rng.normal(size=(rank, len(spread))), 1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(rows - 1 - np.arange(rank))))
    root *= spread / np.linalg.norm(root, axis=0)
    return np.asarray(np.linalg.eigvalsh(root @ root.T)[::-1], np.float64)
