"""A count table, which has a column's distinct values and their weight in each class, and the labels that fill it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Bytes, Floats, Integers
from polars_fe.steps.binning.evidence import sizes, sum_between


class RowLabels(NamedTuple):
    """What each row is counted as."""

    codes: Bytes
    """`fold * classes + class`. A row with a greater code is left out."""
    weights: Floats | None
    classes: int
    folds: int = 1
    sizes: Floats | None = None
    """The rows of each label, if they have been counted for several columns."""

    @classmethod
    def of(cls, codes: NDArray[np.int8] | None, weights: Floats | None, classes: int, rows: int) -> "RowLabels":
        """Of rows in one fold. A negative code leaves its row out, and with no codes every row is in class 0."""
        codes = np.zeros(rows, np.int8) if codes is None else np.ascontiguousarray(codes)
        # The kernels check no bounds.
        if len(codes) != rows or (weights is not None and len(weights) != rows):
            raise ValueError("values, codes and weights differ in length")
        if codes.max(initial=0) >= classes:
            raise ValueError(f"class codes must be below {classes}")
        return cls(codes.view(np.uint8), weights, classes)

    @property
    def label_count(self) -> int:
        return self.classes * self.folds

    def count_rows(self) -> Floats:
        """The number of rows of each label."""
        if self.label_count <= 2 and self.codes.max(initial=0) < self.label_count:  # This makes no array.
            ones = np.count_nonzero(self.codes)
            return np.array([len(self.codes) - ones, ones][: self.label_count], np.float64)
        return np.array([np.count_nonzero(self.codes == code) for code in range(self.label_count)], np.float64)


class CountTable(NamedTuple):
    """Sorted distinct `values`, and `weights` with a row per value and a column per class.

    With a binary target, column 0 holds the non-events and column 1 the events. With no target there is one column.
    A `LongTable` has the same methods.
    """

    values: Floats
    weights: Floats

    @property
    def height(self) -> int:
        return len(self.values)

    @property
    def written(self) -> "CountTable":
        return self

    def values_at(self, rows: Integers) -> Floats:
        return self.values[rows]

    def sum_between(self, starts: Integers) -> Floats:
        """The totals of the bins that begin at row 0 and at each of `starts`."""
        return sum_between(self.weights, starts)

    def near(self, values: Floats) -> "CountTable":
        return self

    def near_shares(self, shares: Floats) -> "CountTable":
        return self

    def is_whole(self) -> bool:
        """Whether all values are whole numbers."""
        return are_whole(self.values[:: self.height // 100 + 1]) and are_whole(self.values)

    def without(self, rows: Integers) -> "CountTable":
        # Such rows are mostly at the ends, where dropping them copies nothing.
        first, end, inner = 0, self.height, set(rows.tolist())
        while first in inner:
            first += 1
        while end > first and end - 1 in inner:
            end -= 1
        values, totals = self.values[first:end], self.weights[first:end]
        if rest := [row - first for row in inner if first <= row < end]:
            values, totals = np.delete(values, rest), np.delete(totals, rest, axis=0)
        return CountTable(values, totals)


class LongTable(ABC):
    """A count table of one or two classes that is not written out. It is `Marked`, and read in blocks as needed.

    Its rows are numbered in order, but perhaps with gaps. An edge is the number of the row that starts there.
    """

    def __init__(self, marks: Integers) -> None:
        self.marks, self.height = marks, int(marks[-1])

    @cached_property
    def totals_at_marks(self) -> Floats:
        return self.before(self.marks)

    def __len__(self) -> int:
        return self.height

    @property
    @abstractmethod
    def written(self) -> CountTable:
        """The whole table, for a method that needs every row."""

    @abstractmethod
    def before(self, edges: Integers) -> Floats:
        """The totals of the rows before each edge. It is quickest if they ascend."""

    @abstractmethod
    def edges_in(self, blocks: Integers) -> Integers:
        """The edges in these blocks and at their ends, ascending."""

    @abstractmethod
    def edges_at(self, rows: Floats) -> Integers:
        """The first edge with so many `rows` before it, or else the last."""

    @abstractmethod
    def blocks_of(self, values: Floats) -> Integers:
        """The block in which each value would be, or the one before that."""

    @abstractmethod
    def values_at(self, rows: Integers) -> Floats: ...

    @abstractmethod
    def is_whole(self) -> bool: ...

    def sum_between(self, starts: Integers) -> Floats:
        return np.diff(self.before(np.concatenate([[0], starts, [self.height]])), axis=0)

    def near(self, values: Floats) -> CountTable:
        """A short table in which the rows around these values are as they are, and those between are joined."""
        return self._around(self.blocks_of(values))

    def near_shares(self, shares: Floats) -> CountTable:
        """As `near`, for the quantiles at these shares of the rows."""
        rows_before = sizes(self.totals_at_marks, None)
        return self._around(rows_before.searchsorted((rows_before[-1] - 1) * shares, side="right") - 1)

    def _around(self, blocks: Integers) -> CountTable:
        last = len(self.marks) - 2
        edges = self.edges_in(np.append(np.add.outer(blocks, [-1, 0, 1]), [0, last]).clip(0, last))
        return CountTable(self.values_at(edges[:-1]), np.diff(self.before(edges), axis=0))


class CountedRows:
    """Rows that are counted by value and label. `SortedRows` has the same methods."""

    def __init__(self, by_label: CountTable, classes: int) -> None:
        self._by_label, self._classes = by_label, classes

    def take_out(self, value: float) -> Floats:
        """Remove the rows of a value, and return their weight by label."""
        rows = np.arange(*(np.searchsorted(self._by_label.values, value, side) for side in ("left", "right")))
        totals, self._by_label = self._by_label.weights[rows].sum(axis=0), self._by_label.without(rows)
        return np.asarray(totals)

    @property
    def totals(self) -> Floats:
        """The weight of each label."""
        return np.asarray(np.einsum("vl->l", self._by_label.weights))

    def table(self, without: int | None = None) -> CountTable:
        """The count table of all rows, or of those `without` one fold."""
        totals = without_fold(self._by_label.weights, self._classes, without)
        kept = slice(None) if without is None else totals.any(axis=1)
        return CountTable(self._by_label.values[kept], totals[kept])


def without_fold(by_label: Floats, classes: int, fold: int | None) -> Floats:
    """Totals whose last axis has the labels, as totals by class of all folds but this one."""
    if by_label.shape[-1] == classes:
        return by_label
    by_fold = by_label.reshape(*by_label.shape[:-1], by_label.shape[-1] // classes, classes)
    return np.asarray(np.einsum("...fc,f->...c", by_fold, np.arange(by_fold.shape[-2]) != fold))


def are_whole(values: Floats) -> bool:
    return bool((values == np.floor(values)).all())
