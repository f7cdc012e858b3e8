"""Power transforms, which make a skewed column more nearly normal.

Box-Cox is (exp(λ log) - 1) / λ of a value's logarithm. Yeo-Johnson is two such curves, the one for negative values
mirrored and with power 2 - λ. So that nothing overflows or cancels, each curve is measured from the logarithm where it
is steepest (its anchor), and in units of that slope.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.rounding import flattened
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import as_counts
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op, case
from polars_fe.protocol.bases.kernel import KernelStep
from polars_fe.protocol.options import Finite, Within
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record
from polars_fe.steps.scale.fixed import check_domain, shifted_exp, shifted_log
from polars_fe.summaries.values import Values

_LARGEST_EXPONENT = 600

_LEAST_SPAN = 1e-100  # The variance of anything narrower is in danger of underflow.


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
        """The weighted sum of the signed logarithms."""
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
        return [replace(each, gain=each.gain / std, offset=(each.offset - self.mean) / std) for each in self.curves]


def _span(sides: list[Side]) -> float:
    """The range of the signed logarithms."""
    ends = [side.sign * float(side.logs[end]) for side in sides if len(side.logs) for end in (0, -1)]
    return max(ends) - min(ends)


def _most_likely_lambda(sides: list[Side]) -> float:
    from scipy.optimize import minimize_scalar

    mean_log = sum(side.total for side in sides) / sum(side.size for side in sides)

    def deviance(lambda_: float) -> float:
        shape = Shape.of(sides, float(lambda_))
        return math.log(shape.variance) + 2 * (shape.log_unit - lambda_ * mean_log)

    step = 1 / _span(sides)
    return float(minimize_scalar(deviance, bracket=(1 - step, 1 + step), method="brent").x)


def _rise(power: float, log: float, log_unit: float) -> float:
    """expm1(power × log) / power / exp(log_unit)"""
    if power * log > 0:
        return -math.expm1(-power * log) / power * _exp(power * log - log_unit)
    return (math.expm1(power * log) / power if power else log) * _exp(-log_unit)


def _exp(exponent: float) -> float:
    return math.exp(min(exponent, _LARGEST_EXPONENT))


class PowerFit(Record):
    count: int
    curves: list[PowerCurve]
    """One per side of zero, the positive first. Without values there are none."""
    constant: float | None = None
    """The value of a standardized constant column, which is only centred."""


class PowerScaler(KernelStep[PowerFit]):
    """A verb that raises values to a power λ.

    Options:

    - `standardize`: Whether to give the result mean 0 and standard deviation 1. A narrow column far from zero, such as
      years, can have a λ in the hundreds. False is then an error, as the values would overflow or become equal.
    - `power`: A fixed λ, instead of the one of greatest likelihood. 0 is a logarithm, and 0.5 has the shape of a square
      root.
    """

    standardize: bool = True
    power: Annotated[float, Within(-1000, 1000)] | None = None
    weight: str | None = None

    def sides(self, finite: Floats, weights: Floats | None) -> list[Side]:
        """Split ascending values by their side of zero, and take their logarithms."""
        raise NotImplementedError

    def check_least(self, least: float) -> None:
        """Refuse a column whose least value, which may be infinite, is outside the domain."""

    def forward(self, x: Op, curves: list[PowerCurve]) -> Op:
        raise NotImplementedError

    def backward(self, y: Op, curves: list[PowerCurve]) -> Op:
        raise NotImplementedError

    def learn(self, x: Values, labels: Labels) -> PowerFit:
        weights = labels.weights
        used = x.array if weights is None else x.array[weights > 0]
        self.check_least(np.fmin.reduce(used, initial=np.inf))
        count = int(np.count_nonzero(np.isfinite(used)))
        if not count:
            return PowerFit(count=0, curves=[])
        if self.power is not None and not self.standardize:  # Nothing is learned, and only the ends are checked.
            finite, weights = flattened(_finite_ends(used), x.dtype), None
        elif weights is None:
            finite = _finite(np.sort(x.without_rounding_error().array))
        else:
            finite, weights = x.finite_ascending(weights)
        sides = self.sides(finite, None if weights is None else as_counts(weights))
        varies = _span(sides) > _LEAST_SPAN
        lambda_ = 1.0 if self.power is None else float(self.power)
        if varies and self.power is None:
            lambda_ = _most_likely_lambda(sides)
        raw = [PowerCurve(power=side.power(lambda_), gain=float(side.sign)) for side in sides]
        if not varies:
            constant = float(finite[0]) if self.standardize else None
            return PowerFit(count=count, curves=raw, constant=constant)
        if self.standardize:
            return PowerFit(count=count, curves=Shape.of(sides, lambda_).standardized())
        _check_representable(sides, raw, x.dtype)
        return PowerFit(count=count, curves=raw)

    def operate(self, x: Field, learned: PowerFit) -> Op:
        if not learned.curves:
            return x.number.only_if(x.missing)
        result = self.forward(x.number, learned.curves)
        return result if learned.constant is None else (x.number - learned.constant).only_if(~result.missing)

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Mapping[str, PowerFit]]) -> pl.LazyFrame:
        def invert(y: Field) -> Op:
            learned = fitted.state[y.name]
            if not learned.curves:
                return y.number.only_if(y.missing)
            return self.backward(y.number, learned.curves) if learned.constant is None else y + learned.constant

        return self.unscaled(frame, fitted, invert)

    def summary(self, learned: PowerFit) -> pl.DataFrame:
        lambda_ = learned.curves[0].power if learned.curves else None
        return pl.DataFrame({"count": [learned.count], "lambda": pl.Series([lambda_], dtype=pl.Float64)})


class ScaleBoxcox(PowerScaler):
    """Make positive numbers more nearly normal, by the Box-Cox transform: ((x + `shift`) ** λ - 1) / λ.

    Where x + `shift` is not positive it is an error at fit, and null in `transform`. The table shows `lambda`. A value
    far outside the fitted range may become infinite, or have no inverse.

    Options:

    - `shift`: The number added first, to make every value positive.

    >>> pl.DataFrame({"x": [1, 10, 100]}).fe.scale_boxcox("x", standardize=False)["x"].round(3).to_list()
    [0.0, 2.303, 4.605]
    >>> pl.DataFrame({"x": [1, 4, 9]}).fe.scale_boxcox("x", power=0.5, standardize=False)["x"].round(3).to_list()
    [0.0, 2.0, 4.0]
    """

    shift: Finite = 0

    def check_least(self, least: float) -> None:
        check_domain(least, self.shift)

    def sides(self, finite: Floats, weights: Floats | None) -> list[Side]:
        logs = finite + self.shift
        return [Side(1, np.log(logs, out=logs), weights)]

    def forward(self, x: Op, curves: list[PowerCurve]) -> Op:
        log = shifted_log(x, self.shift)
        return _along(curves[0], log, _exponent(curves[0], log).expm1())

    def backward(self, y: Op, curves: list[PowerCurve]) -> Op:
        return shifted_exp(_log_at(curves[0], y), self.shift)


class ScaleYeojohnson(PowerScaler):
    """Make numbers of either sign more nearly normal, by the Yeo-Johnson transform.

    From zero up it is Box-Cox of 1 + x. Below zero it is the mirror image: minus Box-Cox of 1 - x, with power 2 - λ.
    The table shows `lambda`.

    >>> pl.DataFrame({"x": [-2, 0, 1, 50]}).fe.scale_yeojohnson("x")["x"].round(1).to_list()
    [-1.4, -0.1, 0.1, 1.4]
    """

    def sides(self, finite: Floats, weights: Floats | None) -> list[Side]:
        zero = np.searchsorted(finite, 0)
        above, below = (None, None) if weights is None else (weights[zero:], weights[:zero][::-1].copy())
        return [Side(1, np.log1p(finite[zero:]), above), Side(-1, np.log1p(-finite[:zero][::-1]), below)]

    def forward(self, x: Op, curves: list[PowerCurve]) -> Op:
        log, is_above = abs(x).log1p(), x >= 0
        # Each row needs the exponential of one curve only.
        growth = case([(is_above, _exponent(curves[0], log))], _exponent(curves[1], log)).expm1()
        return case([(is_above, _along(curves[0], log, growth))], _along(curves[1], log, growth))

    def backward(self, y: Op, curves: list[PowerCurve]) -> Op:
        above, below = (_log_at(curve, y).expm1() for curve in curves)
        return case([(y >= curves[1].at(0), above)], -below)


def _finite(ascending: Floats) -> Floats:
    return ascending[np.searchsorted(ascending, -np.inf, side="right") : np.searchsorted(ascending, np.inf)]


def _finite_ends(values: Floats) -> Floats:
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    return ends if np.isfinite(ends).all() else _finite_ends(values[np.isfinite(values)])


def _exponent(curve: PowerCurve, log: Op) -> Op:
    return (log - curve.anchor) * curve.power


def _along(curve: PowerCurve, log: Op, growth: Op) -> Op:
    """The value of the curve at a logarithm. `growth` is expm1 of its `_exponent` there."""
    rise = growth.times_reciprocal(curve.power) if curve.power else log - curve.anchor
    return rise * curve.gain + curve.offset


def _log_at(curve: PowerCurve, y: Op) -> Op:
    """The logarithm at which the curve has the value `y`."""
    rise = (y - curve.offset).times_reciprocal(curve.gain)
    return ((rise * curve.power).log1p().times_reciprocal(curve.power) if curve.power else rise) + curve.anchor


def _check_representable(sides: list[Side], curves: list[PowerCurve], dtype: pl.DataType) -> None:
    """Refuse a raw transform that overflows, or keeps under half of the digits that tell its values apart."""
    limits = np.finfo(np.float32) if dtype == pl.Float32 else np.finfo(np.float64)
    pairs = zip(sides, curves, strict=True)
    ends = [curve.at(float(side.logs[end])) for side, curve in pairs if len(side.logs) for end in (0, -1)]
    size = max(map(abs, ends))
    if size > min(float(limits.max), 1e200) or max(ends) - min(ends) < size * float(limits.eps) ** 0.5:
        problem = f"has λ = {curves[0].power:.4g}, at which its values overflow or merge"
        raise FeatureError(f"{problem}; use standardize=True, which keeps them finite and apart")
