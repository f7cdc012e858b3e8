"""`bin_joint`: cut each column into fine cells, fit a smooth model on all of them, and round its curves to bins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.target import Labels
from polars_fe.columns.weights import inflation
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.step import Context
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.joint_model import Curve, fit_curves
from polars_fe.steps.binning.limits import Limits, within_limits
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.binning.settings import flat
from polars_fe.steps.binning.supervised import BinSize, Monotonic, SupervisedBinner
from polars_fe.steps.binning.tables import CountTable
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.base import summarize
from polars_fe.summaries.values import ColumnValues, Values

_CELLS = 50
_OUTER_SCORE = 2.33
"""The normal score of the outer cuts between cells, which leave 1% of the rows beyond them."""
_MOST_CELLS = 250
_USUAL_BIN_SIZE = 0.01
_LEAST_GAIN = 0.002
"""The χ² by which a cut must bring the bins closer to the curve."""
_MOST_ROWS = 1e8
"""Weights count for no more. The prior has no say long before, and its equations would lose their digits."""
_SIGNS = {None: (), "ascending": (1,), "descending": (-1,), "auto": (1, -1)}


class Cells(NamedTuple):
    """A column cut finely. The curve has an effect for each slot, and the tally a row for each ordinary one."""

    partition: Intervals | LevelGroups
    tally: Tally
    curve: Curve


class BinJoint(SupervisedBinner, targets=frozenset({"binary"}), by_column=False):
    """Cut all columns together, and give each bin its share of the log-odds as its WOE.

    It fits one smooth additive logistic model on fine cells of all columns, and rounds each column's curve to bins. So
    a bin's WOE is its effect when the other columns are held fixed, which may run against its event rate. The table's
    counts, rates and IV are those of the column alone.

    A number's prior is a straight line in normal scores plus a random walk, and levels, special codes and missing rows
    get a ridge. The variances are learned by MacKay's update. The trends then bound the steps, and each curve is
    rounded to the bins of least weighted squared error.

    A number has about 50 cells, and so no more bins. A column of over 250 levels, given bins and special codes is
    refused. A whole weight counts as so many rows, and other weights as the rows that their sample is worth.

    Options:

    - `min_bin_size`: The least share of all rows in a bin, or a dict by column. `"auto"` is 1%, but at least
      `min_count` rows unless that is over 5%.
    - `monotonic`: The trend that the WOE must follow, also over `cuts` that are given: `"ascending"`, `"descending"`,
      `"auto"` (the better of the two) or None. It may be a dict by column.

    >>> df = pl.DataFrame({"debt": [1, 1, 2, 2] * 30, "age": [20, 60] * 60, "bad": [0] * 4 + [1, 0, 1, 1] * 29})
    >>> woe = df.fe.bin_joint(["debt", "age"], target="bad", output="woe")
    >>> (woe["debt"][:4] > 0).to_list(), (woe["age"][:4] > 0).to_list()
    ([False, False, True, True], [True, False, True, False])
    """

    min_bin_size: BinSize | Mapping[str, BinSize] = "auto"
    monotonic: Monotonic | Mapping[str, Monotonic | None] | None = "auto"

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> BinsByColumn:
        """The columns are read twice, so that only a byte of each value is held in between."""
        labels = self.read_labels(read(frame, self.roles.labels))
        cells = summarize(frame, ColumnValues(self, columns, self._cells, self.reads_levels))
        fit_curves([cells[name].curve for name in columns], *_weights_and_worth(labels), context.report)

        def bins_of(x: Values, labels: Labels) -> Bins:
            x, (partition, slots) = self.as_meant(x), self._rounded(cells[x.name])
            return _with_shares(self.bins_from(partition, self.count(x, labels), x, labels), cells[x.name].curve, slots)

        found = summarize(frame, ColumnValues(self, columns, bins_of, self.reads_levels))
        return self.finish(found, frame.collect_schema(), columns, context)

    def note_on(self, tally: Tally) -> None:
        """The shape of a column alone says little of its curve."""

    # The cells, which `divide` makes.

    def _cells(self, x: Values, labels: Labels) -> Cells:
        x = self.as_meant(x)._replace(is_spare=False)
        tally = self.count(x, labels)
        partition = self.divide(tally)
        if partition.slots.missing > _MOST_CELLS:
            problem = f"has {partition.slots.missing:,} levels, bins and special codes, over the limit of {_MOST_CELLS}"
            raise FeatureError(f"{problem}; pool levels with `rare`, or use bin_optimal")
        totals, ordinary = partition.count(tally), len(partition.slots.ordinary)
        slots = partition.slots_of_rows(x).astype(np.uint8)[labels.used(len(x.array))]
        signs = _SIGNS[self.option_for("monotonic", x.name)]
        curve = Curve(slots, totals, ordinary, ordered=self._is_ordered(tally), signs=signs)
        return Cells(
            partition, tally._replace(table=CountTable(np.arange(ordinary, dtype=np.float64), totals[:ordinary])), curve
        )

    def _is_ordered(self, tally: Tally) -> bool:
        has_direction = self.option_for("monotonic", tally.name) not in (None, "auto")
        return tally.levels is None or (isinstance(tally.dtype, pl.Enum) and has_direction)

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        if self._is_ordered(tally):
            return [[level] for level in levels[tally.values.astype(np.int64)].to_list()]
        pooled = self.pool(levels, tally)
        return [pooled.levels] if self.is_noise(pooled, tally) else [[level] for level in pooled.levels]

    def _starts(self, tally: Tally, trend: str | None) -> Integers:
        """Cells start at even steps in normal scores. So they are narrow in the tails, where risk changes most."""
        from scipy.special import ndtr

        if tally.table.height <= _CELLS:
            return np.arange(1, tally.table.height)
        ends = tally.sizes.cumsum()
        shares = ndtr(np.linspace(-_OUTER_SCORE, _OUTER_SCORE, _CELLS - 1))
        rows = ends.searchsorted(ends[-1] * shares * (1 - 1e-9))
        # A value that holds several quantiles is a cell by itself.
        starts: Integers = np.union1d(rows + 1, rows[1:][np.diff(rows) == 0])
        return starts[(starts > 0) & (starts < len(ends))]

    # The bins.

    def _rounded(self, cells: Cells) -> tuple[Intervals | LevelGroups, Integers]:
        """The partition into bins, and its slot for each slot of the cells."""
        partition, tally, curve = cells
        order, slots = np.arange(curve.ordinary), np.arange(len(curve.totals))
        if self.fixed_cuts(tally.name, tally.dtype) is not None:
            return partition, slots
        trend = self.option_for("monotonic", tally.name)
        if not self._is_ordered(tally):
            # Levels that are alike but for rounding keep their order.
            order = np.argsort(curve.effects[order].round(9) * (-1 if trend == "descending" else 1), kind="stable")
        tally = tally._replace(table=CountTable(tally.values, tally.totals[order]))
        limits = self._limits(tally, trend)
        if self.option_for("min_bin_size", tally.name) == "auto":
            limits = limits._replace(min_size=max(_USUAL_BIN_SIZE * tally.size, min(self.min_count, limits.min_size)))
        starts = within_limits(tally, closest_steps(curve, order, limits), limits)
        slots[order] = starts.searchsorted(np.arange(curve.ordinary), side="right")
        slots[curve.ordinary :] -= curve.ordinary - len(starts) - 1
        if isinstance(partition, Intervals):
            return replace(partition, cuts=[partition.cuts[start - 1] for start in starts]), slots
        groups = [flat(partition.cuts[cell] for cell in sorted(own)) for own in np.split(order, starts)]
        return replace(partition, cuts=groups), slots


def closest_steps(curve: Curve, order: Integers, limits: Limits) -> Integers:
    """Where bins start among the cells in this `order`, so that their means are closest to the curve.

    A cell's squared error is weighted by its curvature, which makes it the loss in log-likelihood.
    """
    from polars_fe.kernels import partition

    def scored(
        first: Floats, second: Floats, size: Floats, min_size: float, min_events: float
    ) -> tuple[Floats, Floats]:
        edges = np.vstack([np.zeros(3), np.column_stack([first, second, size])[order].cumsum(axis=0)])
        return partition.score_bins(edges, edges[-1, :2], partition.SQUARED_ERROR, min_size, min_events)

    (others, events), weights = curve.totals.T, curve.curvatures
    is_allowed = scored(others, events, others + events, limits.min_size, limits.min_events)[0] > -np.inf
    gains, means = scored(weights, weights * curve.effects, weights, 0.0, 0.0)
    gains[~is_allowed] = -np.inf
    gains[is_allowed] = gains[is_allowed] * weights[order].sum() - _LEAST_GAIN
    shape, sign = (partition.RISING, curve.signs[0]) if curve.signs else (partition.FREE, 1)
    return partition.best_partition(gains, sign * means, shape, min(limits.max_bins, len(order)), 1e-6, 1e-9, None)[0]


def _with_shares(bins: Bins, curve: Curve, slots: Integers) -> Bins:
    """The bins with the mean effect of their cells as WOE, which is 0 on average. `slots` has that of each cell."""
    from scipy.optimize import isotonic_regression

    places = bins.bin_of_slot[slots]
    weights = np.bincount(places, curve.curvatures)
    filled = weights > 0
    woe = np.bincount(places, curve.curvatures * curve.effects) / np.where(filled, weights, 1)
    if curve.signs and (ordered := filled & bins.ordinary).any():  # Rows that `merge` adds may break the trend.
        woe[ordered] = isotonic_regression(woe[ordered], weights=weights[ordered], increasing=curve.signs[0] > 0).x
    woe -= woe @ (weights / weights.sum())
    return replace(bins, woe=np.where(filled, woe, woe[filled].max() if bins.unseen == "worst" else 0.0))


def _weights_and_worth(labels: Labels) -> tuple[Floats, float]:
    """The weights of the rows that have a target, and how many rows a weight of 1 is worth against the prior."""
    assert labels.codes is not None
    if labels.weights is None:
        return np.ones(np.count_nonzero(labels.codes >= 0)), 1.0
    weights = labels.weights[labels.codes >= 0]
    worth = 1 / inflation(labels, labels.codes) if (weights % 1).any() else 1.0
    return weights, min(worth, _MOST_ROWS / weights.sum())
