"""What a scorecard learns, and how it scores rows."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np
import polars as pl

from polars_fe.kernels.arrays import Floats
from polars_fe.ops import models
from polars_fe.ops.core import FLOAT, Op
from polars_fe.ops.tables import each_value
from polars_fe.records import Record
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import LevelGroups

Woe = TypeVar("Woe", Floats, Op, float)


class Characteristic(Record):
    """One column of the card. Its points are `base + slope × WOE`."""

    bins: Bins
    base: float
    slope: float
    best_woe: float
    """What reasons are measured from."""

    @classmethod
    def of(cls, bins: Bins, base: float, slope: float) -> "Characteristic":
        """The yardstick is the best ordinary bin: a special code is no state that an applicant could reach."""
        filled = bins.counts > 0
        candidates = filled & bins.ordinary if (filled & bins.ordinary).any() else filled
        return cls(bins=bins, base=base, slope=slope, best_woe=float(bins.evidence[candidates].min()))

    def points(self, woe: Woe) -> Woe:
        return self.base + self.slope * woe

    def shortfall(self, woe: Woe) -> Woe:
        """The points lost beside the best bin."""
        return self.slope * (self.best_woe - woe)

    def table(self) -> pl.DataFrame:
        """The binner's table with `points`, and with a line for unseen levels if no bin takes them."""
        partition = self.bins.partition
        unlisted = isinstance(partition, LevelGroups) and (partition.pool is None or not partition.pools_new)
        table = self.bins.table(unlisted=unlisted)
        return table.with_columns(pl.Series("points", self.points(table["woe"].to_numpy()), nan_to_null=True))


class Card(Record):
    """The state of a scorecard."""

    characteristics: dict[str, Characteristic]
    estimates: pl.DataFrame
    bands: Bins
    """The deciles of the training scores, for monitoring."""

    def coefficients(self) -> pl.DataFrame:
        """The intercept and each column's `coefficient`, `std_error`, `p_value` and `vif`, and how the `fit` was made.

        A coefficient held at 0 has no standard error or p-value, and a constant column has no VIF.
        """
        return self.estimates.clone()

    def score(self, woe: Mapping[str, Op]) -> Op:
        """As `total` adds it."""
        parts = self.characteristics
        points = tuple(each_value(woe[name], part.points) for name, part in parts.items())
        baselines = [part.points(part.best_woe) for part in parts.values()]
        return models.Scorecard(dtype=FLOAT, operands=points, names=list(parts), baselines=baselines)

    def reasons(self, woe: Mapping[str, Op], count: int) -> list[Op]:
        """The columns that cost each row most, ties by name; null once no other costs anything."""
        names = sorted(self.characteristics)
        return models.reasons(names, [self.characteristics[name].shortfall(woe[name]) for name in names], count)


def total(points: Iterable[Floats]) -> Floats:
    """Added in the card's order, so that a row's score is the same to the last bit at fit and in any batch."""
    return np.asarray(sum(points))


def estimates_table(names: list[str], coefficients: Floats, std_errors: Floats, vifs: Floats, fit: str) -> pl.DataFrame:
    p_values = np.array([math.erfc(abs(z) / math.sqrt(2)) for z in coefficients / std_errors])
    figures = {"coefficient": coefficients, "std_error": std_errors, "p_value": p_values, "vif": vifs}
    return pl.DataFrame({"column": ["(intercept)", *names], **figures, "fit": fit}).fill_nan(None)
