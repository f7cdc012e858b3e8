"""Counting a column: its distinct values and their weight in each class, with special and missing rows apart."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.target import Labels, TargetKind
from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.steps.binning.evidence import sizes
from polars_fe.steps.binning.tables import CountedRows, CountTable, LongTable, RowLabels, without_fold
from polars_fe.summaries.values import Values

if TYPE_CHECKING:
    from polars_fe.steps.binning.cells import CellRows
    from polars_fe.steps.binning.sorted_rows import SortedRows

    Rows = CountedRows | SortedRows | CellRows

_MANY_ROWS = 1 << 20
"""From here on, cells take less time than a sort."""
_LONG = 1 << 17
_SAMPLE, _NEARLY_ALL = 1000, 0.8
_FLOAT = pl.Float64()


class Tally(NamedTuple):
    """What a binner knows of a column. The columns of every array of totals are those described in `evidence`."""

    name: str
    kind: TargetKind | None
    table: CountTable | LongTable
    """The ordinary rows. A method that asks it only for parts spares writing out a long column's `totals`."""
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
    def of(cls, x: Values, labels: Labels, special: Floats, *, in_cells: bool = False) -> "Tally":
        """Count a column, and set the values `special` aside. A method that reads few values asks `in_cells`."""
        if labels.values is None:
            classes = 1 if labels.classes is None else labels.classes.len()
            row_labels = RowLabels.of(labels.codes, labels.weights, classes, len(x.array))
            return next(cls.without_folds(x, labels.kind, row_labels, special, [None], in_cells=in_cells))
        rows, gaps = CountedRows(_sums(x.array, labels), 2), np.flatnonzero(np.isnan(x.array))
        of_codes, present = _take_out(rows, special)
        missing = _sums(np.zeros(len(gaps)), labels.at(gaps)).weights.sum(axis=0)
        totals = np.vstack([*of_codes, missing]), present + missing
        return cls(x.name, labels.kind, rows.table(), *totals, x.dtype, x.levels, _variance(labels))

    @classmethod
    def without_folds(
        cls,
        x: Values,
        kind: TargetKind | None,
        labels: RowLabels,
        special: Floats,
        folds: Iterable[int | None],
        *,
        in_cells: bool = False,
    ) -> Iterator["Tally"]:
        """For each of `folds`, the tally of the rows in the other folds. The column is counted once."""
        rows = _count(x.array, labels, overwrite=x.is_spare, in_cells=in_cells and x.levels is None)
        of_codes, present = _take_out(rows, special)
        missing = _missing_totals(x.array, labels, present)
        aside, whole = np.vstack([*of_codes, missing]), present + missing
        for fold in folds:
            totals = without_fold(aside, labels.classes, fold), without_fold(whole, labels.classes, fold)
            yield cls(x.name, kind, rows.table(fold), *totals, x.dtype, x.levels)

    @property
    def values(self) -> Floats:
        """The distinct ordinary values, ascending; for levels, their places."""
        return self.table.written.values

    @property
    def totals(self) -> Floats:
        """A row for each of `values`."""
        return self.table.written.weights

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest of `values`."""
        least, greatest = self.table.values_at(np.array([0, self.table.height - 1]))
        return least, greatest

    @property
    def sizes(self) -> Floats:
        return sizes(self.totals, self.kind)

    @property
    def size(self) -> float:
        """The weight of all rows, special and missing ones included."""
        return float(sizes(self.whole[None], self.kind)[0])

    def finite(self, *, absorb: bool = False) -> "Tally":
        """This tally without infinities. To `absorb` them counts them as the nearest value, whose bin they share."""
        if not self.table.height or np.isfinite(self.span).all():
            return self
        ends = np.unique([0, len(self.values) - 1])
        infinite = ends[np.isinf(self.values[ends])]
        finite = self.table.written.without(infinite)
        if absorb and finite.height:
            finite = finite._replace(weights=finite.weights.copy())
            for row in infinite:
                finite.weights[-1 if row else 0] += self.totals[row]
        return self._replace(table=finite)


def _take_out(rows: "Rows", special: Floats) -> tuple[list[Floats], Floats]:
    """Remove the special codes from the rows. Returns the totals of each code, and those of all rows before."""
    taken = {code: rows.take_out(code) for code in dict.fromkeys(special.tolist())}
    return [taken[code] for code in special.tolist()], rows.totals + sum(taken.values())


def _sums(array: Floats, labels: Labels) -> CountTable:
    """The weight of each value, and the weighted sum of a continuous target."""
    assert labels.values is not None
    kept = ~(np.isnan(array) | np.isnan(labels.values))
    weights = np.ones(np.count_nonzero(kept)) if labels.weights is None else labels.weights[kept]
    values, rows = np.unique(array[kept] + 0.0, return_inverse=True)
    sums = [np.bincount(rows, each).astype(np.float64) for each in (weights, weights * labels.values[kept])]
    return CountTable(values, np.column_stack(sums))


def _missing_totals(array: Floats, labels: RowLabels, present: Floats) -> Floats:
    """The weight of each label in the rows without a value. `present` has that of all other rows."""
    if labels.weights is not None:
        missing = np.flatnonzero(np.isnan(array))
        totals = np.bincount(labels.codes[missing], labels.weights[missing], labels.label_count)
        return totals[: labels.label_count].astype(np.float64)
    # Whole counts subtract exactly, which spares a pass over the column.
    return (labels.count_rows() if labels.sizes is None else labels.sizes) - present


def _variance(labels: Labels) -> float:
    assert labels.values is not None
    known = labels.at(np.flatnonzero(~np.isnan(labels.values)))
    with np.errstate(over="ignore"):
        deviations = known.numbers() - np.average(known.numbers(), weights=known.weights)
        return float(np.average(deviations**2, weights=known.weights))


def count_table(values: Floats, codes: NDArray[np.int8] | None, classes: int, weights: Floats | None) -> CountTable:
    """Count each distinct value by class, leaving out rows with a NaN value, a negative code or no weight.

    Codes are below `classes`; with no codes every row is in class 0.
    """
    return _count(values, RowLabels.of(codes, weights, classes, len(values))).table().written


def _count(values: Floats, labels: RowLabels, *, overwrite: bool = False, in_cells: bool = False) -> "Rows":
    """Few distinct values are counted in a table, and many `in_cells` or by a sort, which may `overwrite` them."""
    from polars_fe.kernels.counts import count_by_hashing, count_whole_numbers

    values = np.ascontiguousarray(values)
    weights = None if labels.weights is None else frozen(np.ascontiguousarray(labels.weights))
    rows = frozen(values), frozen(labels.codes), labels.label_count
    counted = count_whole_numbers(*rows) if weights is None and len(values) >= _LONG else None
    if counted := counted or count_by_hashing(*rows, weights):
        return CountedRows(CountTable(*counted), labels.classes)
    suits_cells = in_cells and weights is None and labels.classes <= 2 and _MANY_ROWS <= len(values) < 2**32
    if suits_cells and not _is_nearly_constant(values):
        from polars_fe.steps.binning.cells import CellRows

        return CellRows(values, labels, lambda *part: _count(*part).table().written)
    from polars_fe.steps.binning.sorted_rows import SortedRows

    return SortedRows(values, labels, overwrite=overwrite)


def _is_nearly_constant(values: Floats) -> bool:
    """Whether one value has nearly all rows. Gathering its cell would take longer than a sort of such rows."""
    sample = values[:: len(values) // _SAMPLE + 1]
    counts = np.unique(sample[~np.isnan(sample)], return_counts=True)[1]
    return bool(counts.max(initial=0) > _NEARLY_ALL * counts.sum())
