"""The population stability index: the bins that it is measured on, counting rows in them, and its arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.step import changed
from polars_fe.runtime.frames import collect
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.evidence import woe_and_iv
from polars_fe.steps.binning.partitions import CutPlacer
from polars_fe.steps.binning.tally import Tally
from polars_fe.steps.binning.unsupervised import BinQuantile
from polars_fe.summaries.values import Values

_NEW_LEVELS_EXPECTED = 0.002


class Psi(BinQuantile, accepts=NUMBERS_AND_FLAGS | TEXT):
    """The bins of a reference: deciles of numbers, a bin for each common level, and one for those under `rare`."""

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        """Well between values: a cut on a value would turn the slightest change of that value into a shift."""
        tally = self.near_quantiles(tally)
        cuts = super().find_cuts(tally, placer)
        starts = np.searchsorted(tally.values, cuts, side=placer.closed)
        beside_pile = np.maximum(tally.sizes[starts - 1], tally.sizes[starts]) > 1
        return np.where(beside_pile | (cuts == tally.values[starts]), placer.before(tally.values, starts), cuts)

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        common = tally.values[tally.sizes >= self.rare * tally.size].astype(np.int64)
        return [[level] for level in levels[common]] + ([[...]] if len(common) < len(levels) else [])

    def pools_new_levels(self, tally: Tally) -> bool:
        """The share of levels that were seen once is that of the new ones to expect (Good and Turing)."""
        return bool(np.count_nonzero(tally.sizes == 1) > _NEW_LEVELS_EXPECTED * tally.size)

    def learn(self, x: Values, labels: Labels) -> Bins:
        low, high = np.fmin.reduce(x.array, initial=np.inf), np.fmax.reduce(x.array, initial=-np.inf)
        # A constant gets a bin of its own, or a move away from it would not show.
        step = changed(self, special=[float(low)]) if x.levels is None and low == high else self
        return BinQuantile.learn(step, x, labels)


def psi_terms(expected: Floats, actual: Floats) -> Floats:
    """Each bin's part of the PSI, from its counts. This is the IV between two samples, and finite by the same rule."""
    counts = np.column_stack([expected, actual])
    return woe_and_iv(counts, counts.sum(axis=0))[1]


def count_slots(plan: pl.LazyFrame, slots: Sequence[str], keys: Sequence[str], weight: str | None) -> pl.DataFrame:
    """The `keys`, `slot` and `count` of the values in the columns `slots`, all together and in one streaming scan."""
    index = [*keys, *([] if weight is None else [weight])]
    long = plan.select(cs.by_name(*index, *slots)).unpivot(slots, index=index, value_name="slot")
    count = pl.len().cast(pl.Int64) if weight is None else pl.col(weight).sum()
    return collect(long.group_by(*keys, "slot").agg(count=count), streaming=True)
