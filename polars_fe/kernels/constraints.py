"""Comparisons of bin sizes and event rates that rounding cannot sway."""

from polars_fe.kernels.jit import kernel

# Two figures this close, relatively, are the same figure reached by different arithmetic.
TOLERANCE = 1e-12


@kernel
def exceeds(first: float, second: float) -> bool:
    """Whether one non-negative figure is above another by more than rounding."""
    return first > second * (1 + TOLERANCE)


@kernel
def differ(first: float, second: float) -> bool:
    """Whether two non-negative figures are further apart than rounding."""
    return abs(first - second) > TOLERANCE * first


@kernel
def follows_trend(trend: int, left: tuple[float, float], right: tuple[float, float]) -> bool:
    """Whether the event rate strictly rises (trend 1) or falls (-1) between two bins of (non-events, events).

    Trend 0 allows anything. Bins of (weight, weighted sum) are likewise compared by their means, of either sign.
    """
    rise, fall = right[1] * left[0], left[1] * right[0]
    return trend == 0 or trend * (rise - fall) > TOLERANCE * abs(fall)
