"""Counting a column: its distinct values and their weight in each class, with special and missing rows apart."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.target import Labels, TargetKind
from polars_fe.kernels.arrays import Floats, Integers, frozen
from polars_fe.runtime.memory import large_array
from polars_fe.steps.binning.evidence import sizes, sum_between
from polars_fe.summaries.values import Values

_FLOAT = pl.Float64()


class CountTable(NamedTuple):
    """Sorted distinct `values`, and `weights` with a row per value and a column per class.

    With a binary target, column 0 holds the non-events and column 1 the events. With no target there is one column.
    """

    values: Floats
    weights: Floats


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
    """The variance of a continuous target."""
    inflation: float = 1.0
    """The factor by which sampling weights overstate a χ²."""

    @classmethod
    def of(cls, x: Values, labels: Labels, special: Floats) -> "Tally":
        """Count a column, and set the values `special` aside."""
        values, totals = _count(x.array, labels, overwrite=x.is_spare)
        present = sum_between(totals, np.empty(0, np.int64))[0]
        aside = np.zeros((len(special) + 1, totals.shape[1]))
        aside[-1] = _missing_totals(x.array, labels, present)
        whole = present + aside[-1]
        rows = np.searchsorted(values, special)
        inside = np.flatnonzero(rows < len(values))
        seen = inside[values[rows[inside]] == special[inside]]
        aside[seen] = totals[rows[seen]]
        tally = cls(x.name, labels.kind, values, totals, aside, whole, x.dtype, x.levels, _variance(labels))
        return tally._without(rows[seen])

    def less(self, part: "Tally") -> "Tally":
        """This tally without a `part` of the rows that it counted. The target must be binary."""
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
        """This tally without infinities. To `absorb` them counts them as the nearest value, whose bin they share."""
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


def _count(array: Floats, labels: Labels, *, overwrite: bool = False) -> CountTable:
    if labels.values is None:
        classes = 1 if labels.classes is None else labels.classes.len()
        return count_table(array, labels.codes, classes, labels.weights, overwrite=overwrite)
    kept = ~(np.isnan(array) | np.isnan(labels.values))
    weights = np.ones(np.count_nonzero(kept)) if labels.weights is None else labels.weights[kept]
    values, rows = np.unique(array[kept] + 0.0, return_inverse=True)
    sums = [np.bincount(rows, each).astype(np.float64) for each in (weights, weights * labels.values[kept])]
    return CountTable(values, np.column_stack(sums))


def _missing_totals(array: Floats, labels: Labels, present: Floats) -> Floats:
    """The totals of the rows without a value. `present` has those of all other rows."""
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


def count_table(
    values: Floats, codes: NDArray[np.int8] | None, classes: int, weights: Floats | None, *, overwrite: bool = False
) -> CountTable:
    """Count each distinct value by class, leaving out rows with a NaN value, a negative code or no weight.

    Codes are below `classes`; with no codes every row is in class 0. It may `overwrite` the values.
    """
    from polars_fe.kernels.counts import count_by_hashing

    space = values if overwrite and values.flags.writeable else None
    values = frozen(np.ascontiguousarray(values))
    codes = frozen(np.zeros(len(values), np.int8) if codes is None else np.ascontiguousarray(codes))
    weights = None if weights is None else frozen(np.ascontiguousarray(weights))
    # The kernels check no bounds.
    if len(codes) != len(values) or (weights is not None and len(weights) != len(values)):
        raise ValueError("values, codes and weights differ in length")
    if codes.max(initial=0) >= classes:
        raise ValueError(f"class codes must be below {classes}")

    complete, distinct, totals = count_by_hashing(values, codes, classes, weights)
    if complete:
        order = np.argsort(distinct)
        return CountTable(distinct[order], totals[order])
    if weights is not None:
        return _weigh_by_sorting(values, codes, classes, weights)
    return _count_two_by_sorting(values, codes, space) if classes == 2 else _count_by_sorting(values, codes, classes)


def _sort(values: Floats) -> None:
    """Sort in place. numpy takes as long over values that are in order, and the first few show most that are not."""
    if not all((part[:-1] <= part[1:]).all() for part in (values[:100], values)):
        values.sort()


def _count_by_sorting(values: Floats, codes: NDArray[np.int8], classes: int) -> CountTable:
    """Sort each class apart and merge them: numpy sorts values several times faster than it sorts row numbers."""
    from polars_fe.kernels.counts import count_runs, merge_classes, split_by_class

    grouped = large_array(len(values) + 1)
    spans = split_by_class(values, codes, classes, grouped)
    parts = [grouped[start:end] for start, end in spans]
    for part in parts:
        _sort(part)
    most = sum(map(count_runs, parts))
    distinct, totals = large_array(most), large_array(most, classes)
    found = merge_classes(grouped, spans, distinct, totals)
    return CountTable(distinct[:found], totals[:found])


def _count_two_by_sorting(values: Floats, codes: NDArray[np.int8], space: Floats | None) -> CountTable:
    from polars_fe.kernels.counts import count_runs, merge_two_classes, split_two_classes

    distinct = large_array(len(values)) if space is None else space
    events = large_array(int(np.count_nonzero(codes)) + 1)
    start, end = split_two_classes(values, codes, distinct, events)
    non_events, events = distinct[start:], events[:end]
    _sort(non_events)
    _sort(events)
    totals = large_array(count_runs(non_events) + count_runs(events), 2)
    found = merge_two_classes(non_events, events, distinct, totals)
    return CountTable(distinct[:found], totals[:found])


def _weigh_by_sorting(values: Floats, codes: NDArray[np.int8], classes: int, weights: Floats) -> CountTable:
    kept = ~np.isnan(values) & (codes >= 0) & (weights > 0)
    distinct, rows = np.unique(values[kept] + 0.0, return_inverse=True)
    totals = np.zeros((len(distinct), classes))
    np.add.at(totals.reshape(-1), rows * classes + codes[kept], weights[kept])
    return CountTable(distinct, totals)
