"""Comparisons of bin sizes and event rates that rounding cannot sway."""

from polars_fe.kernels.jit import kernel

# Two figures this close, relatively, are the same figure reached by different arithmetic.
TOLERANCE = 1e-12


@kernel
def exceeds(first: float, second: float) -> bool:
    """Whether one non-negative figure is above another by more than rounding."""
    return first > second * (1 + TOLERANCE)


@kernel
def follows_trend(
    trend: int, left_non_events: float, left_events: float, right_non_events: float, right_events: float
) -> bool:
    """Whether the event rate strictly rises (trend 1) or falls (-1) from left to right. Trend 0 allows anything."""
    rise, fall = right_events * left_non_events, left_events * right_non_events
    return trend == 0 or (exceeds(rise, fall) if trend > 0 else exceeds(fall, rise))
