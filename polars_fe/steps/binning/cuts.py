"""Placing cuts so that rounding moves no value to the wrong side of one."""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.tables import Closed
from polars_fe.steps.binning.partitions import rounded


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

    def tidy(self, cuts: Floats, gaps: Floats | float) -> Floats:
        """At the column's precision, and without noise that is nothing beside `gaps`: 0.3, not 0.30000000000000004."""
        short = np.array([float(f"{cut:.14g}") for cut in cuts])
        noise = 1e-9 * gaps
        cuts = np.where(np.abs(cuts) <= 1e-14 * gaps, 0.0, np.where(np.abs(short - cuts) <= noise, short, cuts))
        return rounded(cuts, float32=self.float32)

    def written(self, cuts: Floats) -> list[float]:
        """With no more digits than the column's precision needs."""
        return [float(str(np.float32(cut))) if self.float32 else float(cut) for cut in cuts + 0.0]
