"""Binners that look at the target, under limits on the number, size and trend of the bins."""

from collections.abc import Mapping
from dataclasses import field
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.target import TargetKind
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.step.options import Count, Share, Within
from polars_fe.steps.binning.base import Binner
from polars_fe.steps.binning.cuts import CutPlacer
from polars_fe.steps.binning.evidence import chance, merit, risk_order, sum_between
from polars_fe.steps.binning.pooling import Pooled, Pooling
from polars_fe.steps.binning.tally import Tally

Monotonic = Literal["ascending", "descending", "auto"]
BinSize = Share | Literal["auto"]

_USUAL_BIN_SIZE = 0.05
_MOST_SMALL_BINS = 10
_BEYOND_DOUBT = 1e-4
"""A p-value, which is shared among the cuts that could have been made."""


class Limits(NamedTuple):
    """What the ordinary bins must satisfy together."""

    max_bins: int
    min_size: float
    trend: str | None
    """The column's `monotonic`. `split` never gets "auto"."""

    @property
    def direction(self) -> int:
        return {None: 0, "ascending": 1, "descending": -1}[self.trend]


class SupervisedBinner(Pooling, Binner):
    """A verb supplies `split`, which serves numbers and levels alike."""

    target: str = field()
    max_bins: Count | None = 10
    min_bin_size: BinSize = "auto"
    monotonic: Monotonic | Mapping[str, Monotonic | None] | None = None

    targets: ClassVar[frozenset[TargetKind]] = frozenset({"binary", "classes"})
    per_column = (*Binner.per_column, "monotonic")

    def split(self, tally: Tally, limits: Limits) -> Integers:
        """The rows at which a new bin starts, ascending, in a tally of at least two."""
        raise NotImplementedError

    def usable_targets(self) -> frozenset[TargetKind]:
        trends = self.monotonic.values() if isinstance(self.monotonic, Mapping) else [self.monotonic]
        return super().usable_targets() - ({"classes"} if any(trends) else set())

    def keeps_trend(self, column: str) -> bool:
        return self.option_for("monotonic", column) is not None

    def cuttable(self, tally: Tally) -> Tally:
        return tally.finite(absorb=True)

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        return placer.before(tally.values, self._starts(tally, self.option_for("monotonic", tally.name)))

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        trend = self.option_for("monotonic", tally.name)
        if isinstance(tally.dtype, pl.Enum) and trend not in (None, "auto"):
            pooled = Pooled(levels[tally.values.astype(np.int64)].to_list(), tally.totals)
            order = np.arange(len(pooled.levels))
        else:
            pooled = self.pool(levels, tally)
            if self.is_noise(pooled, tally):
                return [pooled.levels]
            order = risk_order(pooled.totals, tally.kind)
            if trend == "descending":
                order = order[::-1]
            elif trend is not None:
                trend = "ascending"
        ranked = tally._replace(values=np.arange(len(order), dtype=np.float64), totals=pooled.totals[order])
        edges = [0, *(self._starts(ranked, trend) if len(order) > 1 else ()), len(order)]
        return [[pooled.levels[place] for place in sorted(order[start:end])] for start, end in pairwise(edges)]

    def _starts(self, tally: Tally, trend: str | None) -> Integers:
        split = self.split_either_way if trend == "auto" else self.split
        share = _USUAL_BIN_SIZE if self.min_bin_size == "auto" else self.min_bin_size
        limits = Limits(self.max_bins or len(tally.values), share * tally.size, trend)
        starts = split(tally, limits)
        if len(starts) or self.min_bin_size != "auto" or self.min_count >= limits.min_size:
            return starts
        small = Limits(min(limits.max_bins, _MOST_SMALL_BINS), float(self.min_count), trend)
        return _beyond_doubt(tally, split(tally, small))

    def split_either_way(self, tally: Tally, limits: Limits) -> Integers:
        """The better of the ascending and the descending split."""
        tries = [self.split(tally, limits._replace(trend=each)) for each in ("ascending", "descending")]
        return max(tries, key=lambda starts: merit(sum_between(tally.totals, starts), tally.whole, tally.kind))


def _beyond_doubt(tally: Tally, starts: Integers) -> Integers:
    """The `starts` that are left once the neighbouring bins that chance could explain are merged, likeliest first."""
    while len(starts):
        totals = sum_between(tally.totals, starts)
        chances = [chance(totals[place : place + 2], tally.kind, tally.variance) for place in range(len(starts))]
        if max(chances) < _BEYOND_DOUBT / min(len(tally.values) - 1, 1000):
            break
        starts = np.delete(starts, np.argmax(chances))
    return starts


class BinChimerge(SupervisedBinner):
    """Merge neighbouring values until the bins differ significantly in their classes (ChiMerge).

    It starts from every distinct value and merges the pair of least χ² while that is under the `confidence` quantile
    (None skips this) and there are over `min_bins`. It then merges until `monotonic`, `min_bin_size` and `max_bins`
    hold. `min_bin_size` is a share of all rows. `"auto"` is 5%, but where that leaves one bin it allows smaller ones,
    of at least `min_count` rows, that differ beyond doubt.

    Levels under `rare` of the rows or under `min_count` rows are pooled. Over ten levels that pass for noise make one
    bin, unless `noise_test=False`. Levels are ordered by event rate, but an Enum keeps its order if `monotonic` names a
    direction. The other options are those of `bin_custom`; `cuts` fixes some columns by hand.

    >>> df = pl.DataFrame({"x": range(10), "bad": [0] * 5 + [1] * 5})
    >>> df.fe.bin_chimerge("x", target="bad")["x"].to_list()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    confidence: Annotated[float, Within(0, 1, strict=True)] | None = 0.95
    min_bins: Count = 1

    def check(self) -> None:
        super().check()
        if self.max_bins is not None and self.min_bins > self.max_bins:
            raise FeatureError(f"`min_bins` must be at most `max_bins`; got {self.min_bins} and {self.max_bins}")

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from scipy.special import chdtri

        from polars_fe.kernels.chimerge import chimerge

        threshold = 0.0 if self.confidence is None else float(chdtri(len(tally.whole) - 1, 1 - self.confidence))
        return chimerge(tally.totals, threshold, self.min_bins, limits.max_bins, limits.min_size, limits.direction)


class BinKs(SupervisedBinner):
    """Cut where events and non-events are furthest apart (best-KS).

    The first cut is where KS is largest; then the most populous bin that can be cut is cut at its own largest KS,
    until there are `max_bins`. Only cuts that keep `min_bin_size` and `monotonic` are searched. Levels and the other
    options work as in `bin_chimerge`. Each cut scans its bin, so with `max_bins=None` and `min_bin_size=0` the time
    can grow with the square of the distinct values.

    >>> df = pl.DataFrame({"x": range(6), "bad": [0, 0, 0, 1, 0, 1]})
    >>> df.fe.bin_ks("x", target="bad", max_bins=2, output="label")["x"].unique(maintain_order=True).to_list()
    ['(-inf, 2.5)', '[2.5, inf)']
    """

    targets = frozenset({"binary"})

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.kernels.ks import best_ks

        return best_ks(tally.totals, limits.max_bins, limits.min_size, limits.direction)
