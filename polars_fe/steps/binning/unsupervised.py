"""Binners whose cuts do not depend on the target."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.columns.names import Schema
from polars_fe.columns.numbers import as_array
from polars_fe.columns.rounding import is_flat
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.tables import Closed
from polars_fe.protocol.options import Finite, Within, check_ascending
from polars_fe.runtime.frames import column_of
from polars_fe.steps.binning.base import PER_COLUMN
from polars_fe.steps.binning.binner import Binner, TakingCodes
from polars_fe.steps.binning.partitions import TIMES, CutPlacer
from polars_fe.steps.binning.settings import check_once
from polars_fe.steps.binning.tally import Tally

BinCount = Annotated[int, Within(1, 100_000)]
Range = tuple[Finite, Finite]

_MOST_AUTO_BINS = 10


class BinCustom(TakingCodes, accepts=NUMBERS_AND_FLAGS | TEXT | TIMES, per_column=(*PER_COLUMN, "labels")):
    """Bin numbers at your own cuts, or levels in your own groups.

    Options:

    - `cuts`: A list of cuts, or a dict of such lists by column. For text, give lists of levels, where `...` stands for
      all others. It may also be a step's `bin_sheet()`, edited or not.
    - `labels`: A name for each bin: a list, or a dict of lists by column.

    >>> df = pl.DataFrame({"age": [17, 18, 70, -1, None]})
    >>> df.fe.bin_custom("age", cuts=[18, 65], special=[-1])["age"].to_list()
    [0, 1, 2, -1, None]
    """

    cuts: Sequence[Any] | Mapping[str, Sequence[Any]] | pl.DataFrame = field()  # type: ignore[assignment]
    labels: Sequence[str] | Mapping[str, Sequence[str]] | None = None

    reads_few_values = True

    def fixed_labels(self, column: str) -> Sequence[str] | None:
        labels: Sequence[str] | None = self.option_for("labels", column)
        return labels

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        super().check_schema(schema, columns)
        for name in columns:
            dtype = self.settings(name).meant_dtype(schema[name])
            cuts, labels = self.fixed_cuts(name, dtype), self.fixed_labels(name)
            if cuts is None:
                raise FeatureError("is not in `cuts`; give its cuts, or leave it out", column=name)
            bins = len(cuts) + (not self.reads_levels(name, dtype))
            if labels is not None and len(labels) != bins:
                raise FeatureError(f"has {bins} bins but {len(labels)} `labels`; give one for each", column=name)
            check_once("labels", labels or [])


class BinWidth(Binner, per_column=(*PER_COLUMN, "between")):
    """Cut the range of the finite values into bins of equal width.

    Options:

    - `bins`: The number of bins.
    - `between`: `(low, high)`, or a dict of such by column, is the range to cut instead of that of the data. Values
      outside it go to the first and the last bin.

    >>> pl.DataFrame({"x": [0, 1, 5, 10]}).fe.bin_width("x", bins=2)["x"].to_list()
    [0, 0, 1, 1]
    >>> pl.DataFrame({"x": [5, 30, 60, 120]}).fe.bin_width("x", bins=4, between=(0, 100))["x"].to_list()
    [0, 1, 2, 3]
    """

    bins: BinCount = 10
    between: Range | Mapping[str, Range] | None = None

    reads_few_values = True

    def check_options(self) -> None:
        super().check_options()
        for pair in self.between.values() if isinstance(self.between, Mapping) else [self.between]:
            if pair is not None:
                check_ascending("between", pair)

    def fixed_cuts(self, column: str, dtype: pl.DataType) -> list[Any] | None:
        cuts, between = super().fixed_cuts(column, dtype), self.option_for("between", column)
        if cuts is not None or between is None:
            return cuts
        placer = CutPlacer(self.option_for("closed", column), dtype == pl.Float32)
        return placer.written(self._even_cuts(between[0], between[1], placer))

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        return self._even_cuts(*tally.span, placer)

    def _even_cuts(self, low: float, high: float, placer: CutPlacer) -> Floats:
        low, high = low / 2, high / 2  # Halved, so that the range cannot overflow.
        step = (high - low) / self.bins
        return np.unique(placer.tidy(2 * (low + step * np.arange(1, self.bins)), step))


class BinQuantile(Binner):
    """Cut at the quantiles, into bins of about equal count.

    Quantiles are linear. A value at which two quantiles coincide gets its own bin, so a column of mostly zeros is still
    split. No bin is empty.

    Options:

    - `bins`: The greatest number of bins. Tied values can make them fewer.

    >>> pl.DataFrame({"x": [1, 2, 3, 400]}).fe.bin_quantile("x", bins=2)["x"].to_list()
    [0, 0, 1, 1]
    """

    bins: BinCount = 10

    reads_few_values = True

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        tally = self.near_quantiles(tally)
        values, sizes = tally.values, tally.sizes
        # Weights count rows. Smaller ones are scaled up, since every value must fill at least one rank.
        ends = np.cumsum(sizes) / min(sizes.min(), 1)
        starts, low, past = self._starts(ends, np.array([0, len(values)]), placer.closed)
        cuts, near = placer.before(values, starts), low >= 0
        low, past = low[near], past[near]
        quantiles = values[low] * (1 - past) + values[low + (past > 0)] * past
        cuts[near] = placer.before(values, starts[near], near=quantiles)
        return cuts

    def in_groups(self, values: pl.Series, groups: pl.Series) -> pl.Series | None:
        is_plain = self.output == "index" and not (self.special or self.cuts or self.merge or self.unseen == "error")
        count = groups[-1] + 1
        if not (is_plain and values.dtype.is_numeric()) or count * self.bins > max(10 * values.len(), 2**20):
            return None
        numbers, owners = as_array(values), groups.to_numpy()
        rows, x = pl.DataFrame({"x": numbers, "group": groups}), pl.col("x")
        rank = column_of(rows, pl.when(x.is_finite()).then(x).rank("dense").over("group").fill_null(0)).to_numpy()
        distinct = np.maximum.reduceat(rank, owners.searchsorted(np.arange(count, dtype=owners.dtype)))
        bounds = np.append(0, np.cumsum(distinct.clip(1), dtype=np.int64))
        # Each row's place among the distinct values of all groups. An infinity goes with the nearest.
        places = bounds[owners] + np.where(numbers == np.inf, distinct[owners], rank).clip(1) - 1
        ascending, known = np.zeros(bounds[-1]), places[rank > 0]
        ascending[known] = numbers[rank > 0]
        ends = np.cumsum(np.bincount(known, minlength=bounds[-1]).clip(1), dtype=np.float64)
        begins_a_bin, lengths = np.zeros(bounds[-1], bool), np.diff(bounds)
        begins_a_bin[self._starts(ends, bounds, self.closed)[0]] = True
        begins_a_bin &= np.repeat(~is_flat(ascending[bounds[:-1]], ascending[bounds[1:] - 1], values.dtype), lengths)
        bins = np.cumsum(begins_a_bin)
        bins -= np.repeat(bins[bounds[:-1]], lengths)
        return pl.Series(bins[places]).set(pl.Series(np.isnan(numbers)), None)

    def _starts(self, ends: Floats, bounds: Integers, closed: Closed) -> tuple[Integers, Integers, Floats]:
        """The places of the distinct values that begin a bin, for groups whose values lie between `bounds`.

        `ends` counts the rows up to each value. A start's quantile lies `past` the value at `low`, which is -1 at
        a pile.
        """
        first, last = bounds[:-1, None], bounds[1:, None] - 1
        before = np.where(first > 0, ends[first - 1], 0)
        ranks = (ends[last] - before - 1) * np.arange(self.bins + 1) / self.bins
        low = np.searchsorted(ends, before + ranks, side="right").clip(max=last)
        low[:, -1:] = last
        past = (ranks - (ends[low] - before - 1)).clip(0) * (low < last)
        is_pile = (past[:, 1:] == 0) & (past[:, :-1] == 0) & (low[:, 1:] == low[:, :-1])
        piles = np.where(is_pile, low[:, 1:], -1)
        starts = np.hstack([(low + ((past > 0) | (closed == "right")))[:, 1:-1], piles, piles + 1])
        inside, unused = (starts > first) & (starts <= last), np.full((len(low), 2 * self.bins), -1)
        low, past = (np.hstack([each[:, 1:-1], unused])[inside] for each in (low, past))
        starts, chosen = np.unique(starts[inside], return_index=True)
        return starts, low[chosen], past[chosen]

    def near_quantiles(self, tally: Tally) -> Tally:
        """The tally, in which a long table's rows are joined where they are far from any quantile."""
        return tally._replace(table=tally.table.near_shares(np.arange(self.bins + 1) / self.bins))


class BinKmeans(Binner):
    """Cut into the bins whose values lie closest to their means: k-means, solved exactly.

    It makes the squared distance from the means least. A cut lies midway between two observed values. The time grows
    with bins × distinct values.

    Options:

    - `bins`: The number of bins, at most 1000. `"auto"` takes the number from 1 to 10 that has the least BIC, with the
      clusters read as Gaussians of one variance. BIC is 2k ln N - 2 ln L. The variance is at least d² / 12, where d is
      the least gap between two values.

    >>> pl.DataFrame({"x": [1, 2, 3, 50, 51, 400]}).fe.bin_kmeans("x", bins=3)["x"].to_list()
    [0, 0, 0, 1, 1, 2]
    """

    bins: Annotated[int, Within(1, 1000)] | Literal["auto"] = 10

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        from polars_fe.kernels.kmeans import kmeans

        bins = _bin_count(self.bins, tally, by_em=False)
        return placer.before(tally.values, kmeans(tally.values, tally.sizes, bins))


class BinMixture(Binner):
    """Fit a mixture of Gaussians with one shared variance, and cut where the likeliest of them changes.

    EM starts from the optimal k-means, so nothing is random. A Gaussian that is likeliest for no training value gets no
    bin. Over 2048 distinct values are first grouped into narrow cells.

    Options:

    - `bins`: The number of Gaussians, at most 100. `"auto"` takes the number from 1 to 10 that has the least BIC.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 50, 51]}).fe.bin_mixture("x", bins=2)["x"].to_list()
    [0, 0, 0, 0, 1, 1]
    """

    bins: Annotated[int, Within(1, 100)] | Literal["auto"] = 10

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        from polars_fe.kernels.mixture import mixture_boundaries

        values, bins = tally.values, _bin_count(self.bins, tally, by_em=True)
        if len(values) <= bins:
            return placer.before(values, np.arange(1, len(values)))
        boundaries = mixture_boundaries(values, tally.sizes, bins)
        starts = np.searchsorted(values, boundaries, side=placer.closed).clip(1, len(values) - 1)
        starts, first = np.unique(starts, return_index=True)
        return placer.before(values, starts, near=boundaries[first])


class Binarize(Binner):
    """Give 1 where the value is above a threshold, and 0 elsewhere.

    Missing stays null.

    Options:

    - `threshold`: The value at which the column is cut in two.
    - `closed`: With `"right"` the threshold itself gives 0, and with `"left"` it gives 1.

    >>> pl.DataFrame({"x": [-1, 0, 3, None]}).fe.binarize("x")["x"].to_list()
    [0, 0, 1, None]
    """

    threshold: Finite = 0
    closed: Closed = "right"

    def fixed_cuts(self, column: str, dtype: pl.DataType) -> list[Any] | None:
        cuts = super().fixed_cuts(column, dtype)
        return [float(self.threshold)] if cuts is None else cuts


def _bin_count(bins: int | Literal["auto"], tally: Tally, *, by_em: bool) -> int:
    from polars_fe.kernels.mixture import best_count

    return best_count(tally.values, tally.sizes, _MOST_AUTO_BINS, by_em=by_em) if bins == "auto" else bins
