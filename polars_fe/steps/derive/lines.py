"""The slope and intercept that bring a formula's values closest to the target.

Breeding finds shapes well and constants badly, so the constants come from a regression: Keijzer's linear scaling.
"""

from typing import NamedTuple

import numpy as np

from polars_fe.columns.weights import weighted_quantiles
from polars_fe.kernels.arrays import Floats

_ROUNDING = 1e-10


class Line(NamedTuple):
    slope: float
    intercept: float
    error: float


def least_squares(x: Floats, y: Floats, weights: Floats | None = None) -> Line:
    """With its mean squared error."""
    slope = _slope(x, y, np.ones(len(x)) if weights is None else weights)
    rest = y - slope * x if slope else y
    intercept = np.average(rest, weights=weights)
    return Line(slope, float(intercept), float(np.average((rest - intercept) ** 2, weights=weights)))


def least_absolute(x: Floats, y: Floats, rounds: int, weights: Floats | None = None) -> Line:
    """With its mean absolute error. Each round is least squares, with less weight on the rows that were far off."""
    best, nearness = _through_median(0.0, y, weights)[0], np.ones(len(x))
    for _ in range(rounds):
        slope = _slope(x, y, nearness if weights is None else nearness * weights)
        if not slope or not best.error:
            break
        line, distances = _through_median(slope, y - slope * x, weights)
        best = min(best, line, key=lambda each: each.error)
        # The row at the median is at no distance, and would take all the weight.
        nearness = 1 / np.maximum(distances, max(line.error / rounds**2, _ROUNDING * best.error, np.finfo(float).tiny))
    return best


def median(values: Floats, weights: Floats | None) -> float:
    if weights is None:
        return float(np.median(values))
    order = np.argsort(values)
    return float(weighted_quantiles(values[order], weights[order], [0.5])[0])


def _through_median(slope: float, rest: Floats, weights: Floats | None) -> tuple[Line, Floats]:
    intercept = median(rest, weights)
    distances = np.abs(rest - intercept)
    return Line(slope, intercept, float(np.average(distances, weights=weights))), distances


def _slope(x: Floats, y: Floats, weights: Floats) -> float:
    """0 where `x` overflows, or is constant but for rounding."""
    weights = weights / weights.sum()
    centre = weights @ x
    weighted = weights * (x - centre)
    variance = weighted @ (x - centre)
    slope = weighted @ (y - weights @ y) / variance
    return float(slope) if np.isfinite(slope) and variance > (_ROUNDING * centre) ** 2 else 0.0
