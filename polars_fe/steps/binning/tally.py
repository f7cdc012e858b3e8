"""A column's count table, with its special codes and missing rows set aside."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.target import Labels, TargetKind
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.steps.binning.counts import CountTable, count_table
from polars_fe.steps.binning.evidence import sizes, sum_between
from polars_fe.summaries.values import Values

_FLOAT = pl.Float64()


class Tally(NamedTuple):
    """What a binner knows of a column. The columns of every array of totals are those described in `evidence`."""

    name: str
    kind: TargetKind | None
    values: Floats
    """The distinct ordinary values, ascending; for levels, their places."""
    totals: Floats
    """A row for each of `values`."""
    aside: Floats
    """A row for each special code, then one for the missing rows."""
    whole: Floats
    """The totals of all rows."""
    dtype: pl.DataType = _FLOAT
    levels: pl.Series | None = None
    """The distinct values, if the column was read as levels."""
    variance: float = 0.0
    """That of a continuous target."""
    inflation: float = 1.0
    """The factor by which sampling weights overstate a χ²."""

    @classmethod
    def of(cls, x: Values, labels: Labels, special: Floats) -> "Tally":
        values, totals = _count(x.array, labels, overwrite=x.is_spare)
        present = sum_between(totals, np.empty(0, np.int64))[0]
        aside = np.zeros((len(special) + 1, totals.shape[1]))
        aside[-1] = _missing_totals(x.array, labels, present)
        whole = present + aside[-1]
        rows, seen = locate(values, special)
        aside[:-1][seen] = totals[rows]
        return cls(x.name, labels.kind, values, totals, aside, whole, x.dtype, x.levels, _variance(labels))._without(
            rows
        )

    def less(self, part: "Tally") -> "Tally":
        """Without some of the rows that it counted. The target is binary."""
        from polars_fe.kernels.counts import subtract_counts

        values, totals = np.empty_like(self.values), np.empty_like(self.totals)
        found = subtract_counts(self.values, self.totals, part.values, part.totals, values, totals)
        aside = np.where(np.isclose(self.aside, part.aside, rtol=1e-13, atol=0), 0.0, self.aside - part.aside)
        return self._replace(values=values[:found], totals=totals[:found], aside=aside, whole=self.whole - part.whole)

    @property
    def sizes(self) -> Floats:
        return sizes(self.totals, self.kind)

    @property
    def size(self) -> float:
        """The weight of all rows, special and missing ones included."""
        return float(sizes(self.whole[None], self.kind)[0])

    def finite(self, *, absorb: bool = False) -> "Tally":
        """Without infinities, or with them counted as the nearest finite value, whose bin they will share."""
        ends = np.unique([0, len(self.values) - 1]) if len(self.values) else np.empty(0, np.int64)
        infinite = ends[np.isinf(self.values[ends])]
        finite = self._without(infinite)
        if not (absorb and len(infinite) and len(finite.values)):
            return finite
        totals = finite.totals.copy()
        for row in infinite:
            totals[-1 if row else 0] += self.totals[row]
        return finite._replace(totals=totals)

    def _without(self, rows: Integers) -> "Tally":
        # Such rows are mostly at the ends, where dropping them copies nothing.
        first, end, inner = 0, len(self.values), set(rows.tolist())
        while first in inner:
            first += 1
        while end > first and end - 1 in inner:
            end -= 1
        values, totals = self.values[first:end], self.totals[first:end]
        if rest := [row - first for row in inner if first <= row < end]:
            values, totals = np.delete(values, rest), np.delete(totals, rest, axis=0)
        return self._replace(values=values, totals=totals)


def locate(values: Floats, wanted: Floats) -> tuple[Integers, Integers]:
    """The rows of ascending `values` that hold one of `wanted`, and which one each holds."""
    rows = np.searchsorted(values, wanted)
    inside = np.flatnonzero(rows < len(values))
    seen = inside[values[rows[inside]] == wanted[inside]]
    return rows[seen], seen


def _count(array: Floats, labels: Labels, *, overwrite: bool = False) -> CountTable:
    if labels.values is None:
        return count_table(
            array,
            labels.codes,
            1 if labels.classes is None else labels.classes.len(),
            labels.weights,
            overwrite=overwrite,
        )
    kept = ~(np.isnan(array) | np.isnan(labels.values))
    weights = np.ones(np.count_nonzero(kept)) if labels.weights is None else labels.weights[kept]
    values, rows = np.unique(array[kept] + 0.0, return_inverse=True)
    sums = [np.bincount(rows, each).astype(np.float64) for each in (weights, weights * labels.values[kept])]
    return CountTable(values, np.column_stack(sums))


def _missing_totals(array: Floats, labels: Labels, present: Floats) -> Floats:
    if labels.values is not None or labels.weights is not None:
        missing = np.flatnonzero(np.isnan(array))
        return np.asarray(_count(np.zeros(len(missing)), labels.at(missing)).weights.sum(axis=0))
    # Whole counts subtract exactly, which spares a pass over the column.
    if labels.codes is None:
        return len(array) - present
    return np.array([np.count_nonzero(labels.codes == code) for code in range(len(present))]) - present


def _variance(labels: Labels) -> float:
    if labels.values is None:
        return 0.0
    known = labels.at(np.flatnonzero(~np.isnan(labels.values)))
    with np.errstate(over="ignore"):
        deviations = known.numbers() - np.average(known.numbers(), weights=known.weights)
        return float(np.average(deviations**2, weights=known.weights))
