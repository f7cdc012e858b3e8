"""A basis of smooth curves, with which a linear model can bend."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import as_counts, weighted_quantiles
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op, as_float, case, named
from polars_fe.ops.tables import bucketize, pick
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import ColumnValues, Values

Knots = Mapping[str, Floats]

_LARGEST = 1e300
"""Leaves room for the knots that are added beyond the ends."""


class DeriveSplines(Widening[Knots]):
    """Add a B-spline basis `{column}_spline_0`, `{column}_spline_1`, ..., so that a linear model can fit a curve.

    Each column gives `knots + degree - 1` curves, which lie in 0 to 1 and sum to 1. Beyond the fitted range they stay
    as at its end, and a missing value gives nulls. Equal knots count once, so a column with many ties gets fewer
    curves, and a constant gets none. On a LazyFrame it fits when called.

    Options:

    - `knots`: The number of knots. They lie at evenly spaced quantiles, from the least value to the greatest.
    - `degree`: The degree of the polynomial pieces: 1 is straight lines, and 3 is cubic.

    >>> pl.DataFrame({"age": [20, 30, 60]}).fe.derive_splines("age", knots=2, degree=1).to_dict(as_series=False)
    {'age': [20, 30, 60], 'age_spline_0': [1.0, 0.75, 0.0], 'age_spline_1': [0.0, 0.25, 1.0]}
    """

    knots: Annotated[int, Within(2, 100)] = 5
    degree: Annotated[int, Within(1, 5)] = 3
    weight: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        self.check_width(len(columns) * (self.knots + self.degree - 1), "choose fewer columns or `knots`")

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return ColumnValues(self, columns, self._find_knots, lambda name, dtype: False)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Knots:
        return {name: found[name] for name in columns}

    def outputs(self, schema: Schema, columns: Sequence[str], state: Knots | None) -> list[Output]:
        assert state is not None
        outputs = []
        for name in columns:
            for index in range(len(state[name]) + self.degree - 1 if len(state[name]) > 1 else 0):
                outputs.append(Output(f"{name}_spline_{index}", float_dtype(schema[name]), source=name))
        return outputs

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Knots]) -> Mapping[str, Op]:
        curves: list[Op] = []
        for name in fitted.columns:
            if len(fitted.state[name]) > 1:
                curves += self._curves(inputs[name], fitted.state[name])
        return {output.name: curve.cast(output.dtype) for output, curve in zip(fitted.outputs, curves, strict=True)}

    def learned_table(self, fitted: Fitted[Knots]) -> pl.DataFrame:
        rows = [(name, knot) for name, knots in fitted.state.items() for knot in knots]
        return pl.DataFrame(rows, schema={"column": pl.String, "knot": pl.Float64}, orient="row")

    def _find_knots(self, x: Values, labels: Labels) -> Floats:
        if labels.weights is None:
            finite, weights = x.without_rounding_error().array[np.isfinite(x.array)], None
        else:
            finite, weights = x.finite_ascending(labels.weights)
        if not len(finite):
            return finite
        if np.abs(finite).max() > _LARGEST:
            raise FeatureError(f"holds values beyond ±{_LARGEST:g}, whose knots would overflow Float64; rescale it")
        shares = np.linspace(0, 1, self.knots)
        return np.unique(
            np.quantile(finite, shares) if weights is None else weighted_quantiles(finite, as_counts(weights), shares)
        )

    def _curves(self, x: Field, knots: Floats) -> list[Op]:
        """The basis of one column. Each curve is a polynomial in how far the value is along its interval."""
        inside = named(x.name, x.number.clip(float(knots[0]), float(knots[-1])))
        cuts = knots[1:-1].tolist()
        # A missing value takes the first interval, and stays missing through `along`.
        interval = named(x.name, bucketize(inside, cuts, pl.Series([*range(len(cuts) + 1), 0], dtype=pl.UInt32)))
        start, width = (pick(pl.Series(each), interval) for each in (knots[:-1], np.diff(knots)))
        along = named(x.name, (inside - start) / width)
        is_in = [interval.eq(place) for place in range(len(knots) - 1)]
        curves, zero = [], along * 0
        for by_power in _coefficients(knots, self.degree):
            # A curve is 0 in all but a few intervals.
            places = np.flatnonzero(by_power.any(axis=0))
            curves.append(case([(is_in[at], _polynomial(by_power[:, at].tolist(), along)) for at in places], zero))
        return curves


def _polynomial(coefficients: list[float], x: Op) -> Op:
    """The first coefficient is the constant."""
    result = as_float(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


def _coefficients(knots: Floats, degree: int) -> Floats:
    """The polynomials' coefficients by curve, power and interval, from the recursion of Cox and de Boor."""
    widths, steps = np.diff(knots), np.arange(1, degree + 1)
    extended = np.concatenate([knots[0] - widths[0] * steps[::-1], knots, knots[-1] + widths[-1] * steps])
    # The curves of degree 0 are each 1 in one interval.
    curves = np.zeros((len(extended) - 1, degree + 1, len(widths)))
    curves[:, 0] = np.eye(len(curves), len(widths), -degree)
    for order in range(1, degree + 1):
        lows, highs = extended[:-order, None, None], extended[order:, None, None]
        times_along = np.roll(curves, 1, axis=1)
        # A curve gives the share (x - low) / (high - low) to the next degree's curve of its place, and the rest to the
        # one before.
        rising = (curves * (knots[:-1] - lows) + times_along * widths) / (highs - lows)
        curves = rising[:-1] + (curves - rising)[1:]
    return curves
