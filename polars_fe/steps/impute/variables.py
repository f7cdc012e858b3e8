"""Columns of any kind as the numbers that a model reads, in an order that depends on their contents alone."""

from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.rounding import flatten_columns, is_rounding_error
from polars_fe.columns.weights import as_counts, rounded_totals, rows_at, weighted_quantiles, weights_at
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import FLOAT, Field, Op, in_two_forms, rounded
from polars_fe.ops.dates import DAY, clock_of, days_of
from polars_fe.ops.in_polars import expression
from polars_fe.ops.models import finite_number
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.tables import look_up
from polars_fe.records import Record
from polars_fe.runtime.frames import collect, column_of
from polars_fe.steps.numerics.draws import Keys, branch, uniform
from polars_fe.steps.numerics.points import row_slices

_MOST_LEVELS = 100
_BLOCK = 8192
_MOST_REPEATS, _FEW_ROWS = 4, 10_000
_FARTHEST = 1e30  # In units of `scale`: fits Float32, and its square fits Float64.

Values = TypeVar("Values", Floats, Op)


class ModelVariable(Record):
    """One column. Text and Booleans become codes: a level's position, or `common` for all rare and unseen levels."""

    name: str
    dtype: pl.DataType
    observed: int
    typical: float
    """The median, or the code of the commonest level."""
    scale: float = 1.0
    levels: pl.Series | None = None
    """The common levels in order, then those rare ones that may be drawn."""
    common: int = 0
    rare_counts: Integers | Floats | None = None

    @property
    def is_number(self) -> bool:
        return self.levels is None

    @property
    def classes(self) -> int:
        return self.common + 1

    def encode(self, x: Op) -> Op:
        """The column's numbers or codes as Float64; missing where it is missing or infinite."""
        if self.levels is not None:
            codes = pl.Series(np.arange(self.classes, dtype=np.float64))
            return look_up(x, self.levels.head(self.common), codes).only_if(~x.missing)
        if self.dtype.is_temporal():
            return in_two_forms(lambda times: times.counted_as(self.dtype), _ticks, x, FLOAT)
        return finite_number(x)

    def standardized(self, values: Values) -> Values:
        return ((values - self.typical) / self.scale).clip(-_FARTHEST, _FARTHEST)

    def with_rare_levels(self, codes: Floats, keys: Keys) -> Floats:
        """Replace the code that rare levels share by one of them, drawn by frequency."""
        if self.rare_counts is None or not len(self.rare_counts):
            return codes
        ends = np.cumsum(self.rare_counts)
        return np.where(codes == self.common, codes + np.searchsorted(ends, uniform(keys) * ends[-1]), codes)


class Dataset(NamedTuple):
    """The rows of a fit as numbers, with a column of `matrix` for each variable and NaN in the gaps."""

    variables: list[ModelVariable]
    matrix: Floats
    weights: Floats | None

    def take(self, rows: Integers) -> "Dataset":
        return Dataset(self.variables, self.matrix.take(rows, axis=0), weights_at(self.weights, rows))


class Observed(NamedTuple):
    """What one model learns from: the `rows` of its inputs where its target has a value, and those `values`."""

    inputs: list[ModelVariable]
    target: ModelVariable
    rows: Floats
    values: Floats
    weights: Floats | None


def read_variables(frame: pl.DataFrame, weights: Floats | None, *, keep_rare: bool) -> Dataset:
    """Read the columns that have any value. Those with fewer gaps come first, whatever the frame's order."""
    counts = None if weights is None else as_counts(weights)
    described = [_describe(frame, Column.of(name, frame.schema), counts, keep_rare) for name in frame.columns]
    variables = [variable for _, variable in sorted(filter(None, described), key=lambda pair: pair[0])]
    matrix = np.empty((frame.height, len(variables)))
    for index, variable in enumerate(variables):
        encoded = variable.encode(Field.of(Column.of(variable.name, frame.schema)))
        matrix[:, index] = column_of(frame, expression(encoded)).to_numpy()
    return Dataset(variables, flatten_columns(matrix, [variable.dtype for variable in variables]), weights)


def choose(weights: Floats, keys: Keys) -> Integers:
    """For each row, a column drawn in proportion to its weight."""
    ends = np.cumsum(weights, axis=1)
    chosen: Integers = (ends < uniform(keys)[:, None] * ends[:, -1:]).sum(axis=1)
    return chosen


def row_keys(matrix: Floats, seed: int) -> Keys:
    """A hash of each row's contents."""
    keys = np.full(len(matrix), seed, np.uint64)
    for column in matrix.T:
        # NaN and zero each have several bit patterns.
        keys = branch(keys ^ np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64), 0)
    return keys


def hash_order(matrix: Floats, columns: list[int] | slice) -> Integers:
    """An order of the rows that depends only on their values in those columns."""
    keys = np.empty(len(matrix), np.uint64)
    for block in blocks(len(matrix)):
        keys[block] = row_keys(matrix[block, columns], 0)
    return np.argsort(keys)


def repeated_rows(weights: Floats) -> Integers:
    """Each row as often as its weight says, for a model that draws rows or takes no weights.

    Where that would be many times the rows, they are taken at even steps, and so in proportion to their weights.
    """
    counts = as_counts(weights)
    total = counts.sum()
    size = min(round(total), max(_MOST_REPEATS * len(counts), _FEW_ROWS))
    return rows_at(counts, (np.arange(size) + 0.5) * (total / max(size, 1)))


def blocks(count: int) -> list[slice]:
    """Slices of rows, so that working memory does not grow with rows times levels or trees."""
    return row_slices(count, _BLOCK)


def _ticks(x: Op) -> Op:
    """The number that polars holds for a date or datetime."""
    if isinstance(x.dtype, pl.Datetime):
        per_day = {"ms": DAY / 1000, "us": DAY, "ns": DAY * 1000}[x.dtype.time_unit]
        return days_of(x) * per_day + rounded(clock_of(x) * (per_day / DAY), 0)
    if x.dtype != pl.Date:
        raise NoForm("a duration or a time of day in `using`")
    return days_of(x)


def _describe(
    frame: pl.DataFrame, x: Column, counts: Floats | None, keep_rare: bool
) -> tuple[tuple[int, bool, list[float], str], ModelVariable] | None:
    """A key that sorts the columns, and the variable. The name only decides between equal distributions."""
    categorical = kind_of(x.dtype) in ("text", "boolean")
    expr = x.expr.cast(pl.String) if kind_of(x.dtype) == "text" else x.expr if categorical else x.finite.number
    values = column_of(frame, expr)
    values, counts = values.drop_nulls(), None if counts is None else counts[values.is_not_null().to_numpy()]
    if values.is_empty():
        return None
    if categorical:
        variable, shape = _describe_levels(x, values, counts, keep_rare)
    else:
        variable, shape = _describe_numbers(x, values, counts)
    size = len(values) if counts is None else round(counts.sum())
    return (-size, categorical, shape, x.name), variable


def _describe_numbers(x: Column, values: pl.Series, counts: Floats | None) -> tuple[ModelVariable, list[float]]:
    ascending, counts = _sorted(values.to_numpy(), counts)
    median = _median(ascending, counts)
    distances = np.abs(ascending - median)
    away = ~is_rounding_error(distances, median, x.dtype)
    scale = _median(*_sorted(distances[away], weights_at(counts, away))) if away.any() else 1.0
    variable = ModelVariable(name=x.name, dtype=x.dtype, observed=len(values), typical=median, scale=scale)
    return variable, [median, scale, float((ascending if counts is None else ascending * counts).sum())]


def _sorted(values: Floats, counts: Floats | None) -> tuple[Floats, Floats | None]:
    if counts is None:
        return np.sort(values), None
    order = np.argsort(values)
    return values[order], counts[order]


def _median(ascending: Floats, counts: Floats | None) -> float:
    if counts is None:
        return float(ascending[(len(ascending) - 1) // 2 : len(ascending) // 2 + 1].mean())
    return float(weighted_quantiles(ascending, counts, [0.5])[0])


def _describe_levels(
    x: Column, values: pl.Series, weights: Floats | None, keep_rare: bool
) -> tuple[ModelVariable, list[float]]:
    rows, count = values.to_frame(), pl.len().cast(pl.Int64)
    if weights is not None:
        rows, count = rows.with_columns(weight=weights), pl.col("weight").sum()
    table = collect(rows.lazy().group_by("value").agg(count=count).sort("value"))
    counts = (table["count"] if weights is None else rounded_totals(table["count"])).to_numpy()
    # Levels that tie with the first one left out are left out too, so that an id costs nothing.
    common = counts > (np.sort(counts)[-_MOST_LEVELS - 1] if len(counts) > _MOST_LEVELS else 0)
    common[counts.argmax()] = True
    rare = np.flatnonzero(~common & keep_rare)
    variable = ModelVariable(
        name=x.name,
        dtype=x.dtype,
        observed=len(values),
        typical=float(counts[common].argmax()),
        levels=table["value"].gather(np.concatenate([np.flatnonzero(common), rare])),
        common=int(common.sum()),
        rare_counts=counts[rare],
    )
    return variable, counts[common].tolist()
