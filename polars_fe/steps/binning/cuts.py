"""Placing cuts so that rounding moves no value to the wrong side of one."""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.tables import Closed
from polars_fe.steps.binning.partitions import rounded

_EXPONENTS = 300


class CutPlacer(NamedTuple):
    closed: Closed
    float32: bool

    def before(self, values: Floats, starts: Integers, near: Floats | None = None) -> Floats:
        """The cuts that start a bin at each of these rows of `values`: midway from the row before, or else at `near`.

        Where rounding leaves no room, the cut is the value on the closed side.
        """
        below, above = values[starts - 1], values[starts]
        cuts = self.tidy(below / 2 + above / 2 if near is None else near, above / 2 - below / 2)
        return np.where((below < cuts) & (cuts < above), cuts, above if self.closed == "left" else below)

    def round_ones(self, values: Floats, digits: int) -> tuple[Integers, Floats]:
        """The rows of `values` at which a cut of so many significant digits can start a bin, and the roundest such."""
        powers = np.array([float(f"1e{exponent}") for exponent in range(-_EXPONENTS, _EXPONENTS + 1)])
        held = np.diff(np.searchsorted(values, powers)) + np.diff(np.searchsorted(values, -powers[::-1]))[::-1]
        mantissas = np.arange(10 ** (digits - 1), 10**digits + 1)
        zeros = sum(mantissas % 10**place == 0 for place in range(1, digits + 1))
        sizes = [_times_ten_to(mantissas, int(at) - _EXPONENTS - digits + 1) for at in np.flatnonzero(held)]
        cuts = rounded(np.concatenate([[0.0], *sizes, *(-each for each in sizes)]), float32=self.float32)
        roundness = np.concatenate([[digits + 1], *[np.asarray(zeros)] * (2 * len(sizes))])
        starts = np.searchsorted(values, cuts, side=self.closed)
        inside = (starts > 0) & (starts < len(values))
        starts, cuts, roundness = starts[inside], cuts[inside], roundness[inside]
        order = np.lexsort([np.abs(cuts - (values[starts - 1] / 2 + values[starts] / 2)), -roundness, starts])
        starts, firsts = np.unique(starts[order], return_index=True)
        return starts, cuts[order][firsts]

    def tidy(self, cuts: Floats, gaps: Floats | float) -> Floats:
        """At the column's precision, and without noise that is nothing beside `gaps`: 0.3, not 0.30000000000000004."""
        short = np.array([float(f"{cut:.14g}") for cut in cuts])
        noise = 1e-9 * gaps
        cuts = np.where(np.abs(cuts) <= 1e-14 * gaps, 0.0, np.where(np.abs(short - cuts) <= noise, short, cuts))
        return rounded(cuts, float32=self.float32)

    def written(self, cuts: Floats) -> list[float]:
        """With no more digits than the column's precision needs."""
        return [float(str(np.float32(cut))) if self.float32 else float(cut) for cut in cuts + 0.0]


def _times_ten_to(mantissas: Integers, exponent: int) -> Floats:
    """The floats that these are read as. Only small powers of ten are exact."""
    if abs(exponent) > 22:
        return np.array([float(f"{each}e{exponent}") for each in mantissas])
    return np.asarray(mantissas * 10.0**exponent if exponent >= 0 else mantissas / 10.0**-exponent)
