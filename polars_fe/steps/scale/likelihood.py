"""Choosing the λ of a power transform, in a form that neither overflows nor cancels.

Box-Cox is (exp(λ log) - 1) / λ of a value's logarithm. Yeo-Johnson is two such curves, the one for negative values
mirrored and with power 2 - λ. Each is measured from the logarithm where it is steepest, and in units of that slope.
"""

import math
from typing import NamedTuple

from polars_fe.kernels.arrays import Floats
from polars_fe.records import Record

_LARGEST_EXPONENT = 600


class PowerCurve(Record):
    """offset + gain × expm1(power × (log - anchor)) / power"""

    power: float
    anchor: float = 0.0
    gain: float = 1.0
    offset: float = 0.0

    def at(self, log: float) -> float:
        return self.offset + self.gain * _rise(self.power, log - self.anchor, 0)


class Side(NamedTuple):
    """The values on one side of zero."""

    sign: int
    logs: Floats
    """Ascending."""
    weights: Floats | None = None

    @property
    def size(self) -> float:
        return len(self.logs) if self.weights is None else float(self.weights.sum())

    @property
    def total(self) -> float:
        """Of the signed logarithms."""
        return self.sign * float((self.logs if self.weights is None else self.logs * self.weights).sum())

    def power(self, lambda_: float) -> float:
        return lambda_ if self.sign > 0 else 2 - lambda_

    def anchor(self, lambda_: float) -> float:
        return float(self.logs[-1 if self.power(lambda_) > 0 else 0]) if len(self.logs) else 0.0


class Shape(NamedTuple):
    """A transform, up to a shift and divided by exp(`log_unit`), with its moments on the data."""

    curves: list[PowerCurve]
    log_unit: float
    mean: float
    variance: float

    @classmethod
    def of(cls, sides: list[Side], lambda_: float) -> "Shape":
        from polars_fe.kernels.power import power_moments

        seen = [side for side in sides if len(side.logs)]
        log_unit = max(side.power(lambda_) * side.anchor(lambda_) for side in seen)
        heights = {side.sign: side.sign * _rise(side.power(lambda_), side.anchor(lambda_), log_unit) for side in sides}
        # With one side the height of its anchor, which may dwarf the spread, never enters a sum.
        origin = heights[seen[0].sign] if len(seen) == 1 else 0.0
        curves, parts, count = [], [], sum(side.size for side in seen)
        for side in sides:
            power, anchor = side.power(lambda_), side.anchor(lambda_)
            gain, offset = side.sign * _exp(power * anchor - log_unit), heights[side.sign] - origin
            curves.append(PowerCurve(power=power, anchor=anchor, gain=gain, offset=offset))
            if len(side.logs):
                mean, variance = power_moments(side.logs, power, anchor, side.weights)
                parts.append((side.size / count, offset + gain * mean, gain**2 * variance))
        mean = sum(share * centre for share, centre, _ in parts)
        variance = sum(share * (within + (centre - mean) ** 2) for share, centre, within in parts)
        return cls(curves, log_unit, mean, variance)

    def standardized(self) -> list[PowerCurve]:
        std = math.sqrt(self.variance)
        return [
            PowerCurve(
                power=each.power, anchor=each.anchor, gain=each.gain / std, offset=(each.offset - self.mean) / std
            )
            for each in self.curves
        ]


def span(sides: list[Side]) -> float:
    """The range of the signed logarithms."""
    ends = [side.sign * float(side.logs[end]) for side in sides if len(side.logs) for end in (0, -1)]
    return max(ends) - min(ends)


def most_likely_lambda(sides: list[Side]) -> float:
    from scipy.optimize import minimize_scalar

    mean_log = sum(side.total for side in sides) / sum(side.size for side in sides)

    def deviance(lambda_: float) -> float:
        shape = Shape.of(sides, float(lambda_))
        return math.log(shape.variance) + 2 * (shape.log_unit - lambda_ * mean_log)

    step = 1 / span(sides)
    return float(minimize_scalar(deviance, bracket=(1 - step, 1 + step), method="brent").x)


def _rise(power: float, log: float, log_unit: float) -> float:
    """expm1(power × log) / power / exp(log_unit)"""
    if power * log > 0:
        return -math.expm1(-power * log) / power * _exp(power * log - log_unit)
    return (math.expm1(power * log) / power if power else log) * _exp(-log_unit)


def _exp(exponent: float) -> float:
    return math.exp(min(exponent, _LARGEST_EXPONENT))
