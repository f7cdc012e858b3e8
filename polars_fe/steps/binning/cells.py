"""Counting a very long column in cells of neighbouring values. Only the cells that a binner asks for are sorted."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Bytes, Floats, Integers, frozen, ranges
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.value_cells import NO_CELL, CellMap, Cells, count_cells, rows_in, runs_around
from polars_fe.runtime.memory import large_array
from polars_fe.steps.binning.evidence import sizes
from polars_fe.steps.binning.tables import CountTable, LongTable, RowLabels, are_whole

_MOST_CELLS = 43_000
"""A map may have √2 times as many as it is asked for, and one for each stretch. All must be under `NO_CELL`."""
_FEW_CELLS = 1024
"""With more, there are so many distinct values that no limit on bins depends on their number."""
_ROWS_A_CELL = 64
_SAMPLE = 20_000


class CellRows:
    """The cell of each row, and each cell's `counts` by class. `count_table` counts the values of some of the rows."""

    def __init__(
        self, values: Floats, labels: RowLabels, count_table: Callable[[Floats, RowLabels], CountTable]
    ) -> None:
        self.values, self._labels, self._count_table = values, labels, count_table
        cells = min(len(values) // _ROWS_A_CELL, _MOST_CELLS)
        self._map = CellMap.of(values[:: len(values) // _SAMPLE + 1], cells)
        self.cells, counts = self._count(values, labels.codes)
        self.counts = counts[:NO_CELL]

    def take_out(self, value: float) -> Floats:
        """Remove the rows of a value, and return their count by class. It must come before the table is made."""
        cell = self.cells_of(np.array([value]))
        rows = self._rows_in(cell)
        rows = rows[self.values[rows] == value]
        totals = np.bincount(self._labels.codes[rows], minlength=self._labels.classes)
        self.cells[rows] = NO_CELL
        self.counts[cell] -= totals.astype(np.uint32)
        return totals.astype(np.float64)

    @property
    def totals(self) -> Floats:
        return np.asarray(np.einsum("cl->l", self.counts), np.float64)

    def table(self, without: int | None = None) -> "CellTable | CountTable":
        """The count table. There are no folds to leave out."""
        table = CellTable(self)
        return table if len(table.marks) > _FEW_CELLS else table.written

    def cells_of(self, values: Floats) -> Cells:
        return self._count(values, np.zeros(len(values), np.uint8))[0]

    def table_of(self, cells: Integers | None) -> CountTable:
        """The count table of the rows in these cells, or in all."""
        if cells is None:
            codes = self._labels.codes | (self.cells == NO_CELL) * np.uint8(255)
            return self._count_table(self.values, self._labels._replace(codes=codes))
        rows = self._rows_in(cells)
        return self._count_table(self.values[rows], self._labels._replace(codes=self._labels.codes[rows]))

    def _count(self, values: Floats, codes: Bytes) -> tuple[Cells, NDArray[np.uint32]]:
        cells = large_array(len(values) // 4 + 1).view(np.uint16)[: len(values)]
        counts = np.zeros((NO_CELL + 1, self._labels.classes), np.uint32)
        count_cells(frozen(values), frozen(codes), self._map, cells, counts)
        return cells, counts

    def _rows_in(self, cells: Integers | Cells) -> Integers:
        wanted, rows = np.zeros(NO_CELL + 1, np.uint8), np.empty(int(self.counts[cells].sum()) + 1, np.int64)
        wanted[cells] = True
        rows_in(self.cells, wanted, runs_around(cells), rows)
        return rows[:-1]


class CellTable(LongTable):
    """Its blocks are the cells that hold rows. A value's number is that of the rows below it, so there are gaps."""

    def __init__(self, rows: CellRows) -> None:
        self._rows, self._cells = rows, np.flatnonzero(np.einsum("cl->c", rows.counts))
        totals = np.zeros((len(self._cells) + 1, rows.counts.shape[1]))
        totals[1:] = rows.counts.take(self._cells, axis=0).cumsum(axis=0)
        super().__init__(sizes(totals, None).astype(np.int64))
        self.totals_at_marks = totals
        # The values of the open blocks are listed in the order of opening, with the running totals of that list.
        self._values, self._before, self._ranks = np.empty(0), totals[:1], np.zeros(1, np.int64)
        self._firsts = np.full(len(totals), -1)
        """Where each block starts in that list, or -1."""

    @cached_property
    def written(self) -> CountTable:
        return self._rows.table_of(None)

    def before(self, edges: Integers) -> Floats:
        blocks, places = self._find(edges)
        inside = self._before.take(places, axis=0) - self._before.take(self._firsts[blocks], axis=0)
        return np.asarray(self.totals_at_marks.take(blocks, axis=0) + inside)

    def edges_in(self, blocks: Integers) -> Integers:
        blocks = np.unique(blocks)
        self._open(blocks)
        is_apart = np.append(blocks[1:] > blocks[:-1] + 1, True)[: len(blocks)]
        starts = self._firsts[blocks]
        moves = self.marks[blocks] - self._ranks[starts]
        ends = self._ranks.searchsorted(self.marks[blocks + 1] - moves) + is_apart
        return np.asarray(self._ranks[ranges(starts, ends)] + moves.repeat(ends - starts))

    def edges_at(self, rows: Floats) -> Integers:
        near = self.edges_in(np.maximum((self.marks[:-1] * (1 + TOLERANCE)).searchsorted(rows) - 1, 0))
        return near[(near[:-1] * (1 + TOLERANCE)).searchsorted(rows)]

    def blocks_of(self, values: Floats) -> Integers:
        return self._cells.searchsorted(self._rows.cells_of(values), side="right") - 1

    def values_at(self, rows: Integers) -> Floats:
        self._open(self.marks.searchsorted(rows, side="right") - 1)
        return self._values[self._find(rows)[1]]

    def is_whole(self) -> bool:
        rows = self._rows
        return all(are_whole(rows.values[::step][rows.cells[::step] != NO_CELL]) for step in (1000, 1))

    def _find(self, rows: Integers) -> tuple[Integers, Integers]:
        """The block of each row, and its place in the list. In a block that is not open it must be the first row."""
        blocks = self.marks.searchsorted(rows, side="right") - 1
        ranks = self._ranks[self._firsts[blocks]] + rows - self.marks[blocks]
        return blocks, self._ranks.searchsorted(ranks, side="right") - 1

    def _open(self, blocks: Integers) -> None:
        """Count the values in these blocks. That takes a pass over all rows, so their neighbours are counted too."""
        if (self._firsts[blocks] >= 0).all():
            return
        blocks = np.unique(np.add.outer(blocks, np.arange(-2, 3)).clip(0, len(self._cells) - 1))
        blocks = blocks[self._firsts[blocks] < 0]
        table, heights = self._rows.table_of(self._cells[blocks]), self.marks[blocks + 1] - self.marks[blocks]
        first_ranks = self._ranks[-1] + heights.cumsum() - heights
        self._values = np.append(self._values, table.values)
        self._ranks = np.append(self._ranks, self._ranks[-1] + sizes(table.weights, None).astype(np.int64).cumsum())
        self._before = np.vstack([self._before, self._before[-1] + table.weights.cumsum(axis=0)])
        self._firsts[blocks] = self._ranks.searchsorted(first_ranks)
