"""Binners whose cuts depend on the target, under limits on the number, size and trend of the bins."""

import math
from collections.abc import Mapping
from dataclasses import field
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.columns.target import TargetKind
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers, Marked
from polars_fe.protocol.options import Count, NonNegative, PValue, Share, Within
from polars_fe.steps.binning.base import PER_COLUMN
from polars_fe.steps.binning.binner import TakingCodes
from polars_fe.steps.binning.evidence import merit, risk_order, sum_between
from polars_fe.steps.binning.limits import Limits, beyond_doubt, within_limits
from polars_fe.steps.binning.partitions import TIMES, CutPlacer
from polars_fe.steps.binning.pooling import Pooled, Pooling
from polars_fe.steps.binning.tables import CountTable
from polars_fe.steps.binning.tally import Tally

Monotonic = Literal["ascending", "descending", "auto"]
Shape = Literal[Monotonic, "peak", "valley"]
BinSize = Share | Literal["auto"]
Digits = Annotated[int, Within(1, 4)]

_USUAL_BIN_SIZE = 0.05
_MOST_SMALL_BINS = 10
_FEW_BINS = 200

LIMITS_PER_COLUMN = (*PER_COLUMN, "monotonic", "max_bins", "min_bin_size", "min_events", "max_pvalue", "round_cuts")


class SupervisedBinner(
    Pooling,
    TakingCodes,
    targets=frozenset({"binary", "classes"}),
    accepts=NUMBERS_AND_FLAGS | TEXT | TIMES,
    per_column=LIMITS_PER_COLUMN,
):
    """A binner that looks at the target. It supplies `split`, which serves numbers and levels alike.

    `tally.totals` has a row for each distinct value, and a column for each class: for a binary target, the non-events
    and then the events. `split` gives the rows at which a new bin starts, and keeps to `limits.max_bins`,
    `limits.min_size` and `limits.direction`.

    Options:

    - `max_bins`: The greatest number of ordinary bins, or None for no limit. It may be a dict by column.
    - `min_bin_size`: The least share of all rows in a bin, or a dict by column. `"auto"` is 5%; where that leaves one
      bin, it allows smaller bins of at least `min_count` rows, if they differ far more than chance would explain. Up to
      ten such bins are allowed, each at a p-value under 0.0001 / the number of possible cuts (at most 1,000).
    - `min_events`: The least number of events in a bin, for a binary target. It may be a dict by column.
    - `max_pvalue`: Each bin must differ from the next by a χ² test at this p-value. It may be a dict by column. The
      test has no Yates correction. `bin_optimal` and `bin_entropy` search within this limit and `min_events`. Other
      binners meet them by merging the most similar neighbours.
    - `round_cuts`: Allow only cuts with this many significant digits: 2 allows 3500, but not 3520. It may be a dict by
      column.
    - `monotonic`: The trend that the event rate (or mean) must follow: `"ascending"`, `"descending"`, `"auto"` (the
      better of the two) or None. It may be a dict by column.

    >>> class BinFirstEvent(fe.SupervisedBinner):
    ...     def split(self, tally, limits):
    ...         rows = tally.totals[:, 1].nonzero()[0][:1]
    ...         return rows[rows > 0]
    >>> rows = pl.DataFrame({"x": [1, 2, 8, 9], "bad": [0, 0, 1, 0]})
    >>> fe.testing.check_step(BinFirstEvent(target="bad"), rows, "x")
    >>> fe.Pipeline().add(BinFirstEvent(target="bad"), "x").fit(rows).steps[0].cuts
    {'x': [5.0]}
    """

    target: str = field()
    max_bins: Count | Mapping[str, Count | None] | None = 10
    min_bin_size: BinSize | Mapping[str, BinSize] = "auto"
    min_events: NonNegative | Mapping[str, NonNegative] = 0
    max_pvalue: PValue | Mapping[str, PValue | None] | None = None
    round_cuts: Digits | Mapping[str, Digits | None] | None = None
    monotonic: Monotonic | Mapping[str, Monotonic | None] | None = None

    def split(self, tally: Tally, limits: Limits) -> Integers:
        """The rows at which a new bin starts, ascending, in a tally of at least two."""
        raise NotImplementedError

    def usable_targets(self) -> frozenset[TargetKind]:
        usable = super().usable_targets() - ({"classes"} if any(_values(self.monotonic)) else set())
        return usable & {"binary"} if any(_values(self.min_events)) else usable

    def keeps_trend(self, column: str) -> bool:
        return self.option_for("monotonic", column) is not None

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        trend, digits = self.option_for("monotonic", tally.name), self.option_for("round_cuts", tally.name)
        if digits is None or tally.dtype.is_temporal():
            starts = self._starts(tally, trend)
            return placer.between(tally.table.values_at(starts - 1), tally.table.values_at(starts))
        # The search sees only the round cuts, so that every limit holds on those that are shown.
        starts, cuts = placer.round_ones(tally.values, digits)
        coarse = tally._replace(table=CountTable(tally.values[np.append(0, starts)], sum_between(tally.totals, starts)))
        return cuts[self._starts(coarse, trend) - 1] if len(starts) else cuts

    def note_on(self, tally: Tally) -> str | None:
        trend, is_fixed = self.option_for("monotonic", tally.name), self.option_for("cuts", tally.name) is not None
        if trend not in get_args(Monotonic) or is_fixed or tally.levels is not None or tally.table.height < 3:
            return None
        from polars_fe.steps.binning.search import much_better_shape

        shape = much_better_shape(tally, self._limits(tally, trend))
        return shape and f'a {shape} would fit much better; try bin_optimal with monotonic="{shape}"'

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
        ranked = tally._replace(table=CountTable(np.arange(len(order), dtype=np.float64), pooled.totals[order]))
        edges = [0, *(self._starts(ranked, trend) if len(order) > 1 else ()), len(order)]
        return [[pooled.levels[place] for place in sorted(order[start:end])] for start, end in pairwise(edges)]

    def _limits(self, tally: Tally, trend: str | None) -> Limits:
        most, size = self.option_for("max_bins", tally.name), self.option_for("min_bin_size", tally.name)
        events, p_value = self.option_for("min_events", tally.name), self.option_for("max_pvalue", tally.name)
        min_size, chi_square = (_USUAL_BIN_SIZE if size == "auto" else size) * tally.size, 0.0
        if p_value is not None:
            from scipy.special import chdtri

            chi_square = float(chdtri(len(tally.whole) - 1, p_value)) * tally.inflation
        return Limits(most or tally.table.height, min_size, trend, float(events), chi_square)

    def _starts(self, tally: Tally, trend: str | None) -> Integers:
        """The rows at which a new bin starts. If that is none, `min_bin_size="auto"` tries again with smaller bins."""
        split, limits = self.split_either_way if trend == "auto" else self._split_within, self._limits(tally, trend)
        starts = split(tally, limits)
        if len(starts) or self.option_for("min_bin_size", tally.name) != "auto" or self.min_count >= limits.min_size:
            return starts
        small = limits._replace(max_bins=min(limits.max_bins, _MOST_SMALL_BINS), min_size=float(self.min_count))
        return within_limits(tally, beyond_doubt(tally, split(tally, small)), small)

    def _split_within(self, tally: Tally, limits: Limits) -> Integers:
        return within_limits(tally, self.split(tally, limits), limits)

    def split_either_way(self, tally: Tally, limits: Limits) -> Integers:
        """The better of the ascending and the descending split."""
        tries = [self._split_within(tally, limits._replace(trend=each)) for each in ("ascending", "descending")]
        return max(tries, key=lambda starts: merit(tally.table.sum_between(starts), tally.whole, tally.kind))


class BinChimerge(SupervisedBinner):
    """Merge neighbouring values until the bins differ significantly in their classes (ChiMerge).

    It starts with a bin for every distinct value, and merges the pair of least χ² for as long as that χ² is under the
    limit. It then goes on merging until `monotonic`, `min_bin_size` and `max_bins` hold.

    Levels are ordered by event rate, but an Enum keeps its order if `monotonic` names a direction. To meet the limits,
    it merges first the pairs against the trend, then pairs of two small bins, then pairs with one, and then any pair.

    Options:

    - `confidence`: The limit, as a quantile of the χ² distribution. None skips the merging by significance.
    - `threshold`: The limit as a χ² value, such as 3.84, in place of `confidence`.
    - `min_bins`: The merging by significance stops at this number of bins.

    >>> df = pl.DataFrame({"x": range(10), "bad": [0] * 5 + [1] * 5})
    >>> df.fe.bin_chimerge("x", target="bad")["x"].to_list()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    confidence: Annotated[float, Within(0, 1, strict=True)] | None = 0.95
    threshold: NonNegative | None = None
    min_bins: Count = 1

    def check_options(self) -> None:
        super().check_options()
        if self.threshold is not None and self.confidence not in (None, BinChimerge.confidence):
            raise FeatureError("`threshold` and `confidence` set the same limit; give only one of them")
        if any(most is not None and self.min_bins > most for most in _values(self.max_bins)):
            raise FeatureError(f"`min_bins` must be at most `max_bins`; got {self.min_bins} and {self.max_bins}")

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from scipy.special import chdtri

        from polars_fe.kernels.chimerge import chimerge

        threshold = self.threshold
        if threshold is None:
            threshold = 0.0 if self.confidence is None else float(chdtri(len(tally.whole) - 1, 1 - self.confidence))
        return chimerge(tally.totals, threshold, self.min_bins, limits.max_bins, limits.min_size, limits.direction)


class BinKs(SupervisedBinner, targets=frozenset({"binary"})):
    """Cut where events and non-events are furthest apart (best-KS).

    The first cut is where KS is largest. Then the bin with the most rows that can be cut is cut at its own largest KS,
    until there are `max_bins`. Only cuts that keep `min_bin_size` and `monotonic` are searched. Levels are ordered as
    in `bin_chimerge`. Each cut scans its bin, so with `max_bins=None` and `min_bin_size=0` the time can grow with the
    square of the distinct values.

    >>> df = pl.DataFrame({"x": range(6), "bad": [0, 0, 0, 1, 0, 1]})
    >>> df.fe.bin_ks("x", target="bad", max_bins=2, output="label")["x"].unique(maintain_order=True).to_list()
    ['up to 2', '3+']
    """

    reads_few_values = True

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.kernels.ks import best_ks

        return best_ks(_to_split(tally, limits), limits.max_bins, limits.min_size, limits.direction)


class PartitionBinner(SupervisedBinner):
    """A verb that finds the best of all partitions."""

    by_entropy: ClassVar[bool] = False
    """Whether the best leaves the least entropy. Otherwise it has the greatest IV, or the least squared error."""

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.steps.binning.search import Search

        trends = ["ascending", "descending"] if limits.trend == "auto" else [limits.trend]
        return Search(tally, limits, by_entropy=self.by_entropy).best(trends)

    def split_either_way(self, tally: Tally, limits: Limits) -> Integers:
        return self.split(tally, limits)


class BinOptimal(PartitionBinner, targets=frozenset({"binary", "continuous"})):
    """Find the bins of greatest IV or, for a continuous target, of least squared error.

    Where no cut meets the limits there is one bin. The IV is the one that the table reports. Up to 256 distinct values
    the result is the best of all partitions. Beyond that it is the best over candidate cuts, refined around those
    chosen, and has at most 256 bins. Levels are ordered as in `bin_chimerge`.

    Options:

    - `monotonic`: The trend that the event rate (or mean) must strictly follow, or a dict by column: `"ascending"`,
      `"descending"`, `"auto"` (the better of the two), `"peak"` (up, then down), `"valley"` or None. A peak or valley
      may lie at either end.

    >>> df = pl.DataFrame({"x": [1] * 4 + [2] * 4 + [3] * 4, "bad": [0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1]})
    >>> fe.Pipeline().bin_optimal("x", target="bad").fit(df).steps[0].cuts
    {'x': [1.5]}
    >>> fe.Pipeline().bin_optimal("x", target="bad", monotonic="peak").fit(df).steps[0].cuts
    {'x': [1.5, 2.5]}
    """

    monotonic: Shape | Mapping[str, Shape | None] | None = "auto"  # type: ignore[assignment]


class BinEntropy(PartitionBinner):
    """Find the bins that leave the least entropy in a binary target or in classes.

    It makes any cut that lowers the entropy and keeps within the limits; `bin_mdlp` stops by itself. The search is that
    of `bin_optimal`, exact up to 256 distinct values. Levels are ordered as in `bin_chimerge`.

    >>> df = pl.DataFrame({"x": range(6), "kind": ["a", "a", "b", "b", "b", "c"]})
    >>> df.fe.bin_entropy("x", target="kind")["x"].to_list()
    [0, 0, 1, 1, 1, 2]
    """

    by_entropy = True


class BinTree(SupervisedBinner, targets=frozenset({"binary", "classes", "continuous"})):
    """Cut as a decision tree does, always making the cut that gains most, until there are `max_bins`.

    Only cuts that keep `min_bin_size` and `monotonic` are searched. Levels are ordered as in `bin_chimerge`, and the
    time that it takes without limits is as in `bin_ks`.

    Options:

    - `criterion`: How a cut is judged: `"entropy"` (information gain), `"gini"` or `"gain_ratio"`. A continuous target
      is always cut by squared error.
    - `max_depth`: The greatest depth of the tree, which limits how often a bin is cut again. None is no limit.

    >>> df = pl.DataFrame({"x": range(6), "grade": ["a", "a", "b", "b", "b", "c"]})
    >>> df.fe.bin_tree("x", target="grade")["x"].to_list()
    [0, 0, 1, 1, 1, 2]
    """

    criterion: Literal["entropy", "gini", "gain_ratio"] = "entropy"
    max_depth: Count | None = None

    reads_few_values = True

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.kernels.tree import grow_tree

        criterion = "squared_error" if tally.kind == "continuous" else self.criterion
        depth = self.max_depth or math.inf
        return grow_tree(_to_split(tally, limits), criterion, depth, limits.max_bins, limits.min_size, limits.direction)


class BinMdlp(SupervisedBinner):
    """Cut by information gain for as long as a cut saves more bits than it takes to describe (Fayyad and Irani).

    A column that says nothing of the target stays one bin. The published method is `max_bins=None, min_bin_size=0`.
    Weights count as rows. Levels are ordered as in `bin_chimerge`. A bin of N rows, k classes and entropy E is cut only
    if N × gain > log₂(N - 1) + log₂(3ᵏ - 2) - kE + k₁E₁ + k₂E₂. So weights that sum to 1 give one bin.

    >>> df = pl.DataFrame({"x": range(10), "bad": [0] * 5 + [1] * 5})
    >>> df.fe.bin_mdlp("x", target="bad")["x"].to_list()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    reads_few_values = True

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.kernels.tree import mdlp

        return mdlp(_to_split(tally, limits), limits.max_bins, limits.min_size, limits.direction)


def _to_split(tally: Tally, limits: Limits) -> Floats | Marked:
    """The totals for a best-first search. A long table is read in parts, if the cuts are few."""
    few_cuts = limits.max_bins <= _FEW_BINS or limits.min_size * _FEW_BINS >= tally.size
    if isinstance(tally.table, CountTable) or not few_cuts:
        return tally.totals
    return tally.table


def _values(option: Any) -> list[Any]:
    """All values of an option that may be a dict by column."""
    return list(option.values()) if isinstance(option, Mapping) else [option]
