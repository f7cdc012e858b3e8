"""Columns of any kind as the numbers that a model reads, in an order that depends on their contents alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import position
from polars_fe.columns.rounding import flatten_columns, is_rounding_error
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.numerics.draws import Keys, row_keys, uniform
from polars_fe.records import Record
from polars_fe.runtime.frames import collect, column_of

MOST_LEVELS = 100
_BLOCK = 8192
_FARTHEST = 1e30  # In units of `scale`: fits Float32, and its square fits Float64.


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
    rare_counts: Integers | None = None

    @property
    def is_number(self) -> bool:
        return self.levels is None

    @property
    def classes(self) -> int:
        return self.common + 1

    def encode(self, x: Column) -> pl.Expr:
        """As Float64; null where missing or infinite."""
        if self.levels is None:
            return x.counted_as(self.dtype) if self.dtype.is_temporal() else x.finite.number
        code = position(x, self.levels.head(self.common)).fill_null(self.common)
        return pl.when(~x.missing).then(code).cast(pl.Float64)

    def standardized(self, values: Floats) -> Floats:
        return np.clip((values - self.typical) / self.scale, -_FARTHEST, _FARTHEST)

    def with_rare_levels(self, codes: Floats, keys: Keys) -> Floats:
        """Replace the code that rare levels share by one of them, drawn by frequency."""
        if self.rare_counts is None or not len(self.rare_counts):
            return codes
        ends = np.cumsum(self.rare_counts)
        return np.where(codes == self.common, codes + np.searchsorted(ends, uniform(keys) * ends[-1]), codes)


def read_variables(frame: pl.DataFrame, *, keep_rare: bool = False) -> tuple[list[ModelVariable], Floats]:
    """The columns that have any value, and their matrix: in one order however the frame's are, fewer gaps first."""
    described = [_describe(frame, Column.of(name, frame.schema), keep_rare) for name in frame.columns]
    variables = [variable for _, variable in sorted(filter(None, described), key=lambda pair: pair[0])]
    matrix = np.empty((frame.height, len(variables)))
    for index, variable in enumerate(variables):
        matrix[:, index] = column_of(frame, variable.encode(Column.of(variable.name, frame.schema))).to_numpy()
    return variables, flatten_columns(matrix, [variable.dtype for variable in variables])


def in_hash_order(matrix: Floats, columns: list[int] | slice = slice(None)) -> Floats:
    """The rows in an order that depends only on their values in those columns."""
    keys = np.empty(len(matrix), np.uint64)
    for block in blocks(len(matrix)):
        keys[block] = row_keys(matrix[block, columns], 0)
    return matrix.take(np.argsort(keys), axis=0)


def blocks(count: int) -> Iterator[slice]:
    """Slices of rows, so that working memory does not grow with rows times levels or trees."""
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _describe(
    frame: pl.DataFrame, x: Column, keep_rare: bool
) -> tuple[tuple[int, bool, list[float], str], ModelVariable] | None:
    """The variable, after its key in the order of columns. The name only parts columns of equal distributions."""
    categorical = kind_of(x.dtype) in ("text", "boolean")
    expr = x.expr.cast(pl.String) if kind_of(x.dtype) == "text" else x.expr if categorical else x.finite.number
    values = column_of(frame, expr.drop_nulls())
    if values.is_empty():
        return None
    variable, shape = _describe_levels(x, values, keep_rare) if categorical else _describe_numbers(x, values)
    return (-variable.observed, categorical, shape, x.name), variable


def _describe_numbers(x: Column, values: pl.Series) -> tuple[ModelVariable, list[float]]:
    ascending = np.sort(values.to_numpy())
    median = float(ascending[(len(ascending) - 1) // 2 : len(ascending) // 2 + 1].mean())
    distances = np.abs(ascending - median)
    distances = distances[~is_rounding_error(distances, median, x.dtype)]
    scale = float(np.median(distances)) if len(distances) else 1.0
    variable = ModelVariable(name=x.name, dtype=x.dtype, observed=len(values), typical=median, scale=scale)
    return variable, [median, scale, float(ascending.sum())]


def _describe_levels(x: Column, values: pl.Series, keep_rare: bool) -> tuple[ModelVariable, list[float]]:
    table = collect(values.to_frame().lazy().group_by("value").len().sort("value"))
    counts = table["len"].to_numpy().astype(np.int64)
    # Levels that tie with the first one left out are left out too, so that an id costs nothing.
    common = counts > (np.sort(counts)[-MOST_LEVELS - 1] if len(counts) > MOST_LEVELS else 0)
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
