"""Bins of two columns together, as rectangles in a grid of their cells."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.columns.names import Schema
from polars_fe.columns.target import Event, Labels
from polars_fe.columns.weights import inflation, is_table_of_counts
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import Field, Op, named, whole
from polars_fe.protocol.options import NonNegative, Share, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.runtime.frames import Frame, read
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.evidence import risk_order
from polars_fe.steps.binning.labels import MISSING, UNLISTED, bracketed, distinct, group_label, number_text
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.binning.settings import flat
from polars_fe.steps.binning.stability import Psi
from polars_fe.steps.binning.supervised import BinOptimal
from polars_fe.steps.binning.tables import CountTable
from polars_fe.steps.binning.tally import Tally
from polars_fe.steps.binning.unsupervised import BinCustom
from polars_fe.summaries.values import Values

Axis = Intervals | LevelGroups
"""One side of the grid: the cells of one column."""
Rectangle = tuple[int, int, int, int]
"""The first cell of the first column and the one after its last; then likewise of the second."""

_DIGITS = 6
_CHI_SQUARE_A_BIN = 10
"""What a further bin must gain, so that noise is not cut up."""


class PairBins(BinsByColumn):
    """The state of `bin_pair`. The levels of its one `Bins` are the cells of the grid, numbered row by row."""

    axes: dict[str, Axis]
    """Each column's cells. After them comes one for missing values."""
    rectangles: list[Rectangle]

    def made_from(self, columns: Collection[str]) -> Mapping[str, Bins]:
        return self.bins if columns else {}

    def binned(self, name: str, inputs: Mapping[str, Field]) -> Op:
        row, column = (axis.map(inputs[each], _cell_by_slot(axis)) for each, axis in self.axes.items())
        cell = named("cell", whole("+", whole("*", row, self.shape[1]), column))
        return cell.only_if(cell < math.prod(self.shape) - 1)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (len(axis.slots.ordinary) + 1 for axis in self.axes.values())
        return rows, columns

    @property
    def labels(self) -> list[str]:
        (first, second), names = self.axes, []
        for rows, columns in map(self.sides, self.rectangles):
            names.append(f"{first}: {rows} and {second}: {columns}")
        return distinct([*names, MISSING, UNLISTED])

    def sides(self, rectangle: Rectangle) -> list[str]:
        """The label of what a rectangle takes of each column."""
        rows, columns = self.axes.values()
        return [span_label(rows, *rectangle[:2]), span_label(columns, *rectangle[2:])]

    def cells_of(self, values: Sequence[Values]) -> NDArray[np.int32]:
        """The number of each row's cell. A level in no cell counts as missing."""
        row, column = (np.minimum(self.axes[x.name].slots_of_rows(x), self.axes[x.name].slots.missing) for x in values)
        return np.asarray(row * np.int32(self.shape[1]) + column)


class BinPair(Step[PairBins], accepts=NUMBERS_AND_FLAGS | TEXT, matches_values=True):
    """Bin two columns together, as rectangles, and add their WOE as a new column.

    It finds an interaction that neither column shows alone, and feeds a scorecard as any binner does. The two columns
    make a grid. Of the ways to cut that grid, and then each part, it takes the one of greatest IV within the limits. A
    cut that chance could explain is not made. Rows that lack one of the two values are binned by the other, and their
    bins do not count towards the limits of the rest.

    Options:

    - `columns`: Exactly two columns, by name or by a selector.
    - `target`: The binary column of outcomes that the bins are learned from.
    - `max_bins`: The greatest number of rectangles.
    - `min_bin_size`: The least share of all rows in a rectangle.
    - `min_events`: The least number of events in a rectangle.
    - `cells`: To make the grid, each column is divided into up to this many parts of equal size, or levels.
    - `output`: What the new column holds: the bin's `"woe"`, its `"index"` or its `"label"`.
    - `name`: The name of the new column. By default it is `{first}_x_{second}`.

    >>> df = pl.DataFrame({"a": [0, 0, 1, 1] * 30, "b": [0, 1] * 60, "bad": [1, 0, 0, 1] * 25 + [0, 1, 1, 0] * 5})
    >>> df.fe.bin_pair(["a", "b"], target="bad")["a_x_b"].head(4).round(2).to_list()
    [1.61, -1.61, -1.61, 1.61]
    """

    target: str
    event: Event | None = None
    weight: str | None = None
    max_bins: Annotated[int, Within(1, 30)] = 10
    min_bin_size: Share = 0.05
    min_events: NonNegative = 0
    cells: Annotated[int, Within(2, 24)] = 16
    output: Literal["woe", "index", "label"] = "woe"
    name: str | None = None

    @property
    def writes_woe(self) -> bool:
        return self.output == "woe"

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if len(columns) != 2:
            raise FeatureError(f"needs two columns; got {quote(columns)}")

    def outputs(self, schema: Schema, columns: Sequence[str], state: PairBins | None) -> list[Output]:
        dtype = self._binner.output_dtype(pl.Int64())
        return [Output(self.name or "_x_".join(columns), dtype, is_code=self.output == "index")]

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> PairBins:
        rows = read(frame, [*columns, *self.roles.labels])
        labels, values = self.read_labels(rows), [self.values_of(rows[name]) for name in columns]

        def divide(x: Values) -> Axis:
            with error_context(column=x.name):
                return _axis_of(x, labels, self.cells)

        fine = PairBins(bins={}, axes=dict(zip(columns, parallel_map(divide, values), strict=True)), rectangles=[])
        cells = fine.cells_of(values)
        counts = _counts(cells, labels, fine.shape)
        rectangles = self._rectangles(counts, inflation(labels, cells))
        state, counts = _without_unused_cuts(replace(fine, rectangles=rectangles), counts)
        bins = self._bins(state.rectangles, counts)
        bins = replace(bins, labels=state.labels, population=bins.counts if labels.complete else None)
        bins = replace(bins, non_event=None if self.event is None or labels.classes is None else labels.classes[0])
        if self.weight is not None and not is_table_of_counts(labels, cells):
            seen = _counts(state.cells_of(values), labels._replace(weights=None), state.shape)
            bins = replace(bins, rows=self._bins(state.rectangles, seen).counts)
        return replace(state, bins={self.outputs({}, columns, None)[0].name: bins})

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[PairBins]) -> Mapping[str, Op]:
        ((name, bins),) = fitted.state.items()
        return {name: self._binner.operate(named(name, fitted.state.binned(name, inputs)), bins)}

    def learned_table(self, fitted: Fitted[PairBins]) -> pl.DataFrame:
        ((name, bins),), state = fitted.state.items(), fitted.state
        sides = [*map(state.sides, state.rectangles), [MISSING, MISSING]]
        table = bins.table().drop("lower", "upper").hstack(pl.DataFrame(sides, ["first", "second"], orient="row"))
        leading = ["bin", "label", "first", "second"]
        return table.select(pl.lit(name).alias("column"), *leading, pl.exclude(leading))

    def values_of(self, column: pl.Series) -> Values:
        return Values.read(column, as_levels=self._binner.as_levels(column.dtype))

    def woe_without(self, values: Sequence[Values], labels: Labels, rows: Integers) -> tuple[NDArray[np.int32], Floats]:
        """The cell of each of these `rows` and the WOE of each cell, from bins that are fitted on the other rows.

        The grid is made again too, as the published cells follow the published bins.
        """
        rest = np.setdiff1d(np.arange(len(values[0].array)), rows, assume_unique=True)
        axes = {x.name: _axis_of(x._replace(array=x.array[rest]), labels.at(rest), self.cells) for x in values}
        grid = PairBins(bins={}, axes=axes, rectangles=[])
        cells = grid.cells_of(values)
        counts = _counts(cells[rest], labels.at(rest), grid.shape)
        bins = self._bins(self._rectangles(counts, inflation(labels, cells)), counts)
        assert isinstance(bins.partition, LevelGroups)
        by_cell = bins.partition.slots_of(pl.Series(np.arange(math.prod(grid.shape) - 1)))
        return cells[rows], bins.evidence[np.append(by_cell, bins.partition.slots.missing)]

    @property
    def _binner(self) -> BinCustom:
        """The binner that counts the rectangles, as groups of cells."""
        return BinCustom(cuts=[], target=self.target, event=self.event, weight=self.weight, output=self.output)

    def _rectangles(self, counts: Floats, inflated: float) -> list[Rectangle]:
        from polars_fe.kernels.rectangles import best_rectangles

        totals, rows, columns = counts.sum(axis=(0, 1)), counts.shape[0] - 1, counts.shape[1] - 1
        limits = self.max_bins, self.min_bin_size * totals.sum(), float(self.min_events)
        toll, found = _CHI_SQUARE_A_BIN * inflated * totals.sum() / totals.prod(), []
        # The rows with both values, and then the two strips in which one is missing.
        regions = [(0, rows, 0, columns), (0, rows, columns, columns + 1), (rows, rows + 1, 0, columns)]
        for top, bottom, left, right in regions:
            for part in best_rectangles(counts[top:bottom, left:right], totals, *limits, toll):
                found.append((top + part[0], top + part[1], left + part[2], left + part[3]))
        return found

    def _bins(self, rectangles: Sequence[Rectangle], counts: Floats) -> Bins:
        """The bins of these rectangles. The cell in which both values are missing is the missing bin."""
        numbers = np.arange(counts[..., 0].size).reshape(counts.shape[:2])
        groups = [numbers[top:bottom, left:right].ravel().tolist() for top, bottom, left, right in rectangles]
        totals, cells = counts.reshape(-1, 2), pl.Series(np.arange(numbers.size - 1))
        places = np.arange(cells.len(), dtype=np.float64)
        tally = Tally("", "binary", CountTable(places, totals[:-1]), totals[-1:], totals.sum(axis=0), pl.Int64(), cells)
        is_strip = [bottom == len(numbers) or right == counts.shape[1] for _, bottom, _, right in rectangles]
        partition = LevelGroups(cuts=groups, special=[], dtype=pl.Int64())
        return self._binner.fill(partition, tally, np.flatnonzero(is_strip))


def _cell_by_slot(axis: Axis) -> pl.Series:
    """The cell of each slot of an axis. An unlisted level goes to the cell of missing values."""
    ordinary = len(axis.slots.ordinary)
    return pl.Series([*range(ordinary), ordinary, ordinary], dtype=pl.Int64)


def _counts(cells: NDArray[np.int32], labels: Labels, shape: tuple[int, int]) -> Floats:
    """The non-events and events of each cell, in the shape of the grid."""
    assert labels.codes is not None
    # The rows without a target are counted first in each cell, and left out.
    counts = np.bincount(cells * 3 + (labels.codes + 1), labels.weights, 3 * shape[0] * shape[1])
    return counts.reshape(*shape, 3)[..., 1:].astype(np.float64)


def _without_unused_cuts(grid: PairBins, counts: Floats) -> tuple[PairBins, Floats]:
    """The grid and its counts, with the cells joined between which no rectangle ends."""
    axes, places = dict[str, Axis](), []
    for at, (name, axis) in enumerate(grid.axes.items()):
        edges = sorted({0, grid.shape[at], *(edge for each in grid.rectangles for edge in each[2 * at : 2 * at + 2])})
        counts = np.add.reduceat(counts, edges[:-1], axis=at)
        places.append({edge: place for place, edge in enumerate(edges)})
        if isinstance(axis, LevelGroups):
            axes[name] = replace(axis, cuts=[flat(axis.cuts[start:end]) for start, end in pairwise(edges[:-1])])
        else:
            axes[name] = replace(axis, cuts=[axis.cuts[edge - 1] for edge in edges[1:-2]])
    rectangles = [(places[0][a], places[0][b], places[1][c], places[1][d]) for a, b, c, d in grid.rectangles]
    return replace(grid, axes=axes, rectangles=rectangles), counts


def _axis_of(x: Values, labels: Labels, cells: int) -> Axis:
    """A column's cells: numbers in parts of equal size, or levels from safest to riskiest with the rare ones as one."""
    if x.levels is None:
        binner = Psi(bins=cells)
        return binner.divide(binner.count(x, labels))
    pooler = BinOptimal(target="")
    tally = pooler.count(x, labels)
    if not len(tally.values):
        return LevelGroups(cuts=[[...]], special=[], dtype=x.levels.dtype)
    pooled = pooler.pool(x.levels, tally)
    order = risk_order(pooled.totals, "binary")
    edges = np.unique(np.linspace(0, len(order), cells + 1).round().astype(np.int64))
    groups = [[pooled.levels[place] for place in order[start:end]] for start, end in pairwise(edges)]
    seen = tally if labels.weights is None else pooler.count_rows(x, labels, tally)
    return LevelGroups(cuts=groups, special=[], dtype=x.levels.dtype).knowing(seen, pooler.min_count, pools_new=True)


def span_label(axis: Axis, start: int, end: int) -> str:
    """The label of the cells from `start` to before `end`."""
    if start == axis.slots.missing:
        return MISSING
    if end - start == axis.slots.missing:
        return "any"
    if isinstance(axis, LevelGroups):
        return group_label(flat(axis.cuts[start:end]), axis.pooled, axis.pool_size)
    ends = [axis.cuts[place] for place in (start - 1, end - 1) if 0 <= place < len(axis.cuts)]
    return bracketed([number_text(cut, _DIGITS) for cut in ends], axis.closed)[start > 0]
