"""Counting a column of many distinct values: its rows are sorted once, with the class and the fold of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.weights import weights_at
from polars_fe.kernels import sorted_rows as kernels
from polars_fe.kernels.arrays import Bytes, Flags, Floats, Integers, Scalar, frozen, ranges
from polars_fe.runtime.memory import large_array
from polars_fe.steps.binning.tables import CountTable, LongTable, RowLabels, are_whole, without_fold

_SPACING = 128
"""The rows from one mark to the next. Fewer make more marks to search, and more make more rows to read."""
_LONG = 1 << 16
"""With fewer distinct values, a table is quicker to write out than to read in parts."""


class Marks(NamedTuple):
    """Points about evenly spread through sorted rows, each between two values, with the counts of the rows before."""

    places: Integers
    by_label: Floats
    by_class: Floats
    values: Integers
    lone: Integers
    """For each fold, how many of those values are in no other."""


class SortedRows:
    """The rows that have a value, a label and a weight, as the entries that `kernels.sorted_rows` describes."""

    def __init__(self, values: Floats, labels: RowLabels, *, overwrite: bool) -> None:
        self.labels, self.bits = labels, (labels.label_count - 1).bit_length()
        self.weights: Floats | None = None
        self.decode: Callable[[Integers], Floats]
        """The values of some entries, which it may overwrite."""
        used = np.zeros(kernels.EXPONENTS, bool)
        kernels.find_exponents(frozen(values), used)
        # The greatest number must not reach the exponent of a NaN, once it has made way for the label.
        if labels.weights is None and (used.sum() + 1) << self.bits < kernels.EXPONENTS:
            self._sort_entries(values, used, overwrite=overwrite)
        else:
            self._sort_row_numbers(values)

    def _sort_entries(self, values: Floats, used: Flags, *, overwrite: bool) -> None:
        space = values if overwrite and values.flags.writeable else large_array(len(values))
        codes, moves, entries = frozen(self.labels.codes), kernels.moves_of(used, self.bits), space.view(np.int64)
        found = kernels.pack(frozen(values), codes, self.labels.label_count, self.bits, moves, entries)
        # numpy takes as long over values that are in order, and the first few show most that are not.
        # Only the marks of folds need the rows of a value in order of label.
        significant = -1 << (self.bits if self.labels.folds == 1 else 0)
        parts = ((entries[:end] & significant).view(np.float64) for end in (min(found, 100), found))
        if not all((part[:-1] <= part[1:]).all() for part in parts):
            space[:found].sort()
        self.entries, self.decode = entries[:found], partial(_unpacked, self.bits, np.append(0, np.flatnonzero(used)))

    def _sort_row_numbers(self, values: Floats) -> None:
        """The slower way, for rows that have more than fits in an entry. A value's code is then its rank."""
        codes, weights, bits = self.labels.codes, self.labels.weights, self.bits
        rows = np.flatnonzero(~np.isnan(values) & (codes < self.labels.label_count) & (weights is None or weights > 0))
        values = values[rows]
        order = np.argsort(values)
        rows, values = rows[order], values[order]
        is_new = np.ones(len(rows), bool)
        is_new[1:] = values[1:] != values[:-1]
        distinct = values[is_new] + 0.0
        self.entries = (is_new.cumsum() - 1) << bits | codes[rows]
        if self.labels.folds > 1 and weights is None:  # For marks, the rows of a value must be in order of label.
            self.entries.sort()
        self.weights, self.decode = weights_at(weights, rows), lambda entries: distinct[entries >> bits]

    def take_out(self, value: float) -> Floats:
        """Remove the rows of a value, and return their weight by label. It must come before any table is made."""

        def value_at(place: int) -> float:
            return float(self.decode(self.entries[place : place + 1].copy())[0])

        start, end = (find(range(len(self.entries)), value, key=value_at) for find in (bisect_left, bisect_right))
        labels = self.entries[start:end] & (1 << self.bits) - 1
        totals = np.bincount(labels, weights_at(self.weights, slice(start, end)), self.labels.label_count)
        self.entries = _without(self.entries, start, end)
        self.weights = None if self.weights is None else _without(self.weights, start, end)
        return totals.astype(np.float64)

    @property
    def is_long(self) -> bool:
        """Whether it is worth marks. Weights are not, as their sums do not subtract exactly."""
        return self.weights is None and len(self.entries) >= _LONG

    @property
    def totals(self) -> Floats:
        """The weight of each label."""
        if self.is_long:
            return np.asarray(self.marks.by_label[-1])
        return np.bincount(self.entries & (1 << self.bits) - 1, self.weights, self.labels.label_count).astype(
            np.float64
        )

    @cached_property
    def marks(self) -> Marks:
        count, folds, classes = self.labels.label_count, self.labels.folds, self.labels.classes
        spacing = max(_SPACING, 8 * count)
        most = len(self.entries) // spacing + 2
        places, counts, values = (np.zeros(shape, np.int64) for shape in (most, (most, count), most))
        found = kernels.mark(self.entries, self.bits, spacing, places, counts, values)
        places, counts, values = places[:found], counts[:found], values[:found]
        lone = np.einsum("mfc->mf", counts.reshape(found, folds, classes))
        if folds > 1:
            kernels.count_lone_values(self.entries, self.bits, places, values, lone)
        by_label = counts.cumsum(axis=0, dtype=np.float64)
        return Marks(places, by_label, without_fold(by_label, classes, None), values.cumsum(), lone.cumsum(axis=0))

    def table(self, without: int | None = None) -> CountTable | LongTable:
        """The count table of all rows, or of those `without` one fold."""
        if not self.is_long:
            return self.written(without, 1 + int(np.count_nonzero(np.diff(self.entries >> self.bits))))
        table = SortedTable(self, without)
        return table if table.height >= _LONG and self.labels.classes <= 2 else table.written

    def written(self, without: int | None, most: int) -> CountTable:
        """That table written out, given the `most` rows that it can have."""
        firsts, totals = large_array(most).view(np.int64), large_array(most, self.labels.classes)
        totals.fill(0)
        found = kernels.count_values(self.entries, self.bits, self.class_of(without), self.weights, firsts, totals)
        return CountTable(self.decode(firsts[:found]), totals[:found])

    def class_of(self, without: int | None) -> Bytes:
        """The class of each label, as the kernels take it."""
        fold, code = np.divmod(np.arange(self.labels.label_count), self.labels.classes)
        return np.where(fold == without, kernels.LEFT_OUT, code).astype(np.uint8)


class SortedTable(LongTable):
    """Counts on from the nearest mark of some sorted rows. Its rows are numbered without gaps."""

    def __init__(self, rows: SortedRows, without: int | None) -> None:
        self._rows, self._without = rows, without
        marks, classes = rows.marks, rows.labels.classes
        edges, totals = marks.values, marks.by_class
        if without is not None:
            held_out = marks.by_label[:, without * classes : (without + 1) * classes]
            edges, totals = edges - marks.lone[:, without], totals - held_out
        kept = np.flatnonzero(np.append(edges[:-1] < edges[1:], True))  # A block may have only rows of that fold.
        self._places = marks.places[kept]
        super().__init__(edges[kept], totals.take(kept, axis=0))
        self._layout = rows.entries, rows.bits, rows.class_of(without), (self._places, self.marks, self.totals_at_marks)

    @cached_property
    def written(self) -> CountTable:
        return self._rows.written(self._without, self.height)

    def before(self, edges: Integers) -> Floats:
        return self._read(edges)[1]

    def values_at(self, rows: Integers) -> Floats:
        return self._rows.decode(self._read(rows)[0])

    def edges_in(self, blocks: Integers) -> Integers:
        blocks = np.unique(blocks)
        is_apart = np.append(blocks[1:] > blocks[:-1] + 1, True)[: len(blocks)]
        return ranges(self.marks[blocks], self.marks[blocks + 1] + is_apart)

    def edges_at(self, rows: Floats, blocks: Integers) -> Integers:
        kernels.find_edges(*self._layout, rows, blocks)
        return blocks

    def blocks_of(self, values: Floats) -> Integers:
        return self._first_values.searchsorted(values, side="right") - 1

    def is_whole(self) -> bool:
        return are_whole(self._first_values) and are_whole(self._rows.decode(self._rows.entries.copy()))

    @cached_property
    def _first_values(self) -> Floats:
        return self._rows.decode(self._rows.entries[self._places[:-1]])

    def _read(self, edges: Integers) -> tuple[Integers, Floats]:
        firsts, before = np.empty(len(edges), np.int64), np.empty((len(edges), self._rows.labels.classes))
        kernels.read_at(*self._layout, np.array(edges, np.int64), firsts, before)
        return firsts, before


def _unpacked(label_bits: int, exponents: Integers, entries: Integers) -> Floats:
    kernels.unpack(entries, label_bits, exponents)
    return entries.view(np.float64)


def _without(array: NDArray[Scalar], start: int, end: int) -> NDArray[Scalar]:
    """The array without some rows, in its own memory. Such rows are mostly at an end, where nothing has to move."""
    if start < len(array) - end:
        array[end - start : end] = array[:start]
        return array[end - start :]
    array[start : len(array) - end + start] = array[end:]
    return array[: len(array) - end + start]
