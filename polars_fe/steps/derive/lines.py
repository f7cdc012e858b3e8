"""The slope and intercept that bring a formula's values closest to the target.

Breeding finds shapes well and constants badly, so the constants come from a regression: Keijzer's linear scaling.
"""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats

_ROUNDING = 1e-10


class Line(NamedTuple):
    slope: float
    intercept: float
    error: float


def least_squares(x: Floats, y: Floats) -> Line:
    """With its mean squared error."""
    slope = _slope(x, y, np.ones(len(x)))
    rest = y - slope * x if slope else y
    return Line(slope, float(rest.mean()), float(rest.var()))


def least_absolute(x: Floats, y: Floats, rounds: int) -> Line:
    """With its mean absolute error. Each round is least squares, with less weight on the rows that were far off."""
    best, weights = _through_median(0.0, y)[0], np.ones(len(x))
    for _ in range(rounds):
        slope = _slope(x, y, weights)
        if not slope or not best.error:
            break
        line, distances = _through_median(slope, y - slope * x)
        best = min(best, line, key=lambda each: each.error)
        # The row at the median is at no distance, and would take all the weight.
        weights = 1 / np.maximum(distances, max(line.error / rounds**2, _ROUNDING * best.error, np.finfo(float).tiny))
    return best


def _through_median(slope: float, rest: Floats) -> tuple[Line, Floats]:
    intercept = float(np.median(rest))
    distances = np.abs(rest - intercept)
    return Line(slope, intercept, float(distances.mean())), distances


def _slope(x: Floats, y: Floats, weights: Floats) -> float:
    """0 where `x` overflows, or is constant but for rounding."""
    weights = weights / weights.sum()
    centre = weights @ x
    weighted = weights * (x - centre)
    variance = weighted @ (x - centre)
    slope = weighted @ (y - weights @ y) / variance
    return float(slope) if np.isfinite(slope) and variance > (_ROUNDING * centre) ** 2 else 0.0
