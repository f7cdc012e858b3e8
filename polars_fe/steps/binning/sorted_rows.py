"""Counting a column of many distinct values: its rows are sorted once, with the class and the fold of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.weights import weights_at
from polars_fe.kernels import sorted_rows as kernels
from polars_fe.kernels.arrays import Floats, Integers, Scalar, Words, frozen, ranges
from polars_fe.kernels.bit_sets import BitSet
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.runtime.memory import large_array
from polars_fe.steps.binning.tables import CountTable, LongTable, RowLabels, are_whole

_SPACING = 128
"""The distinct values from one mark to the next."""
_LONG = 1 << 16
"""With fewer distinct values, a table is quicker to write out than to read in parts."""


class SortedRows:
    """The rows that have a value, a label and a weight, as the entries that `kernels.sorted_rows` describes."""

    def __init__(self, values: Floats, labels: RowLabels, *, overwrite: bool) -> None:
        self.labels, self.bits = labels, (labels.label_count - 1).bit_length()
        self.weights: Floats | None = None
        self.decode: Callable[[Integers], Floats]
        """The values of some entries, which it may overwrite."""
        low, high = kernels.exponent_range(frozen(values))
        # The greatest number must not reach the exponent of a NaN, once it has made way for the label.
        if labels.weights is None and (high - low + 2) << self.bits < kernels.EXPONENTS:
            self._sort_entries(values, low, high, overwrite=overwrite)
        else:
            self._sort_row_numbers(values)

    def _sort_entries(self, values: Floats, low: int, high: int, *, overwrite: bool) -> None:
        space = values if overwrite and values.flags.writeable else large_array(len(values))
        codes, entries = frozen(self.labels.codes), space.view(np.int64)
        found = kernels.pack(frozen(values), codes, self.labels.label_count, self.bits, low, high, entries)
        # numpy takes as long over values that are in order, and the first few show most that are not.
        parts = ((entries[:end] & -1 << self.bits).view(np.float64) for end in (min(found, 100), found))
        if not all((part[:-1] <= part[1:]).all() for part in parts):
            space[:found].sort()
        self.entries, self.decode = entries[:found], partial(_unpacked, self.bits, low, high)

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
    def totals(self) -> Floats:
        """The weight of each label."""
        count = self.labels.label_count
        if self.weights is None and len(self.entries) >= _LONG:
            return np.array([np.bitwise_count(self.with_label(each)).sum() for each in range(count)], np.float64)
        return np.bincount(self.entries & (1 << self.bits) - 1, self.weights, count).astype(np.float64)

    @cached_property
    def planes(self) -> Words:
        """As `split_into_bits` writes them, each as long as the words of a `BitSet`."""
        planes = np.zeros((self.bits + 1, (len(self.entries) + 127) // 64), np.uint64)
        kernels.split_into_bits(self.entries, planes)
        return planes

    def every_row(self) -> Words:
        words, rest = divmod(len(self.entries), 64)
        found = np.zeros(self.planes.shape[1], np.uint64)
        found[:words], found[words] = 2**64 - 1, 2**rest - 1
        return found

    def with_label(self, label: int) -> Words:
        found = self.every_row()
        for bit in range(self.bits):
            found &= self.planes[bit] if label >> bit & 1 else ~self.planes[bit]
        return found

    def table(self, without: int | None = None) -> CountTable | LongTable:
        """The count table of all rows, or of those `without` one fold."""
        # Weights need it written out, as their sums do not subtract exactly.
        if self.weights is not None or self.labels.classes > 2 or len(self.entries) < _LONG:
            return self.written(without, int(np.bitwise_count(self.planes[-1]).sum()))
        table = SortedTable(self, without)
        return table if table.height >= _LONG else table.written

    def written(self, without: int | None, most: int) -> CountTable:
        """That table written out, given the `most` rows that it can have."""
        firsts, totals = large_array(most).view(np.int64), large_array(most, self.labels.classes)
        totals.fill(0)
        fold, code = np.divmod(np.arange(self.labels.label_count), self.labels.classes)
        class_of = np.where(fold == without, kernels.LEFT_OUT, code).astype(np.uint8)
        found = kernels.count_values(self.entries, self.bits, class_of, self.weights, firsts, totals)
        return CountTable(self.decode(firsts[:found]), totals[:found])


class SortedTable(LongTable):
    """Counts in three sets of the sorted rows: those that are kept, the first kept one of each value, and the events.

    At a bit for each row, these fit the processor's cache. The table's rows are numbered without gaps.
    """

    def __init__(self, rows: SortedRows, without: int | None) -> None:
        self._rows, self._without = rows, without
        kept, firsts, classes = rows.every_row(), rows.planes[-1].copy(), rows.labels.classes
        if without is not None:
            for label in range(without * classes, (without + 1) * classes):
                kept ^= rows.with_label(label)
            kernels.keep_firsts(firsts, kept)
        self._kept, self._firsts = BitSet.of(kept), BitSet.of(firsts)
        self._events = BitSet.of(kept & rows.planes[0]) if classes == 2 else None
        super().__init__(np.append(np.arange(0, self._firsts.size, _SPACING), self._firsts.size))

    @cached_property
    def written(self) -> CountTable:
        return self._rows.written(self._without, self.height)

    def before(self, edges: Integers) -> Floats:
        rows, totals = self._firsts.rows_of(edges), np.empty((len(edges), self._rows.labels.classes))
        totals[:, 0] = self._kept.count_before(rows)
        if self._events is not None:
            totals[:, 1] = self._events.count_before(rows)
            totals[:, 0] -= totals[:, 1]
        return totals

    def values_at(self, rows: Integers) -> Floats:
        return self._rows.decode(self._rows.entries.take(self._firsts.rows_of(rows), mode="clip"))

    def edges_in(self, blocks: Integers) -> Integers:
        blocks = np.unique(blocks)
        is_apart = np.append(blocks[1:] > blocks[:-1] + 1, True)[: len(blocks)]
        return ranges(self.marks[blocks], self.marks[blocks + 1] + is_apart)

    def edges_at(self, rows: Floats) -> Integers:
        lasts = np.minimum(np.ceil(rows / (1 + TOLERANCE)), self._kept.size).astype(np.int64) - 1
        return self._firsts.count_before(self._kept.rows_of(np.maximum(lasts, 0)) + 1) * (lasts >= 0)

    def blocks_of(self, values: Floats) -> Integers:
        return self._first_values.searchsorted(values, side="right") - 1

    def is_whole(self) -> bool:
        return are_whole(self._first_values) and are_whole(self._rows.decode(self._rows.entries.copy()))

    @cached_property
    def _first_values(self) -> Floats:
        return self.values_at(self.marks[:-1])


def _unpacked(label_bits: int, low: int, high: int, entries: Integers) -> Floats:
    kernels.unpack(entries, label_bits, low, high)
    return entries.view(np.float64)


def _without(array: NDArray[Scalar], start: int, end: int) -> NDArray[Scalar]:
    """The array without some rows, in its own memory. Such rows are mostly at an end, where nothing has to move."""
    if start < len(array) - end:
        array[end - start : end] = array[:start]
        return array[end - start :]
    array[start : len(array) - end + start] = array[end:]
    return array[: len(array) - end + start]
