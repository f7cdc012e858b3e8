"""Pooling rare levels, so that no bin can be learned from a handful of rows."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.core.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.core.frames import Frame
from polars_fe.core.options import Share, Within
from polars_fe.core.step import Context
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import BinsByColumn
from polars_fe.steps.binning.tally import Tally


class Pooled(NamedTuple):
    levels: list[Any]
    """The common levels in order, then `...` for the pool if there is one."""
    totals: Floats


class Pooling(BinningStep):
    """A verb that learns from the levels of a column."""

    rare: Share = 0.01
    min_count: Annotated[int, Within(0)] = 20

    accepts = NUMBERS_AND_FLAGS | TEXT

    def pool(self, levels: pl.Series, tally: Tally) -> Pooled:
        from polars_fe.kernels.constraints import TOLERANCE

        common = tally.sizes * (1 + TOLERANCE) >= max(self.rare * tally.size, self.min_count)
        kept = levels[tally.values[common].astype(np.int64)].to_list()
        if common.all():
            return Pooled(kept, tally.totals)
        return Pooled([*kept, ...], np.vstack([tally.totals[common], tally.totals[~common].sum(axis=0)]))

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> BinsByColumn:
        state = super().fit(frame, columns, context)
        for name, bins in state.items():
            if bins.partition.cuts == [[...]] and bins.counts[0] and self.option_for("cuts", name) is None:
                warnings.warn(
                    f"{self.verb}: column {name!r}: every level is under rare={self.rare} of the rows or under "
                    f"min_count={self.min_count}, so all share one bin. Drop an id, bin a quantity, "
                    "and use encode_target for many levels",
                    stacklevel=2,
                )
        return state
