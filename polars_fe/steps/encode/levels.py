"""What encoders share: levels as text and in tables, and the combination of several levels as one whole number."""

import math
from collections.abc import Mapping, Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.levels import levels_of
from polars_fe.columns.names import as_list, scratch_name
from polars_fe.errors import FeatureError
from polars_fe.ops.core import Field, Op, whole
from polars_fe.ops.in_polars import expression
from polars_fe.ops.tables import position
from polars_fe.records import Record
from polars_fe.runtime.frames import column_of
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import Labelled, totalled, weighted_rows

_MOST_COMBINATIONS = 2**53
"""Some runtimes hold whole numbers as floats."""


def with_missing(levels: pl.Series) -> pl.Series:
    return levels.extend_constant(None, 1)


def as_text(levels: pl.Series) -> pl.Series:
    """The levels as text, for names and tables. Missing stays null."""
    if levels.dtype.is_float():
        # Zero is one level, whichever sign came first.
        levels = levels.abs().zip_with((levels == 0).fill_null(False), levels)
    return levels.dt.to_string("iso") if levels.dtype == pl.Duration else levels.cast(pl.String)


def level_table(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """The tables of several columns as one. Each has a `level`, which becomes text."""
    return pl.concat(
        table.with_columns(as_text(table["level"])).select(pl.repeat(name, table.height).alias("column"), pl.all())
        for name, table in tables.items()
    )


class Combinations(Record):
    """A combination's number has a digit for each column: the place of its value among that column's `levels`."""

    levels: list[pl.Series]

    @classmethod
    def of(cls, rows: pl.DataFrame, columns: Sequence[str]) -> "Combinations":
        levels = [with_missing(levels_of(rows, name).drop_nulls()) for name in columns]
        if math.prod(map(len, levels)) > _MOST_COMBINATIONS:
            problem = "the columns have over 2^53 possible combinations"
            raise FeatureError(f"{problem}; combine fewer, or join them with derive_cross first")
        return cls(levels=levels)

    def number(self, values: Sequence[Op]) -> Op:
        """The number of each row's combination. It is missing if a value is unseen."""
        number = position(values[0], self.levels[0])
        for x, levels in zip(values[1:], self.levels[1:], strict=True):
            number = whole("+", whole("*", number, levels.len()), position(x, levels))
        return number

    def number_in_polars(self, columns: Sequence[Column]) -> pl.Expr:
        return expression(self.number([Field.of(x) for x in columns]), verb="")

    def numbers_of(self, rows: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
        return column_of(rows, self.number_in_polars([Column.of(name, rows.schema) for name in columns]))

    def labels(self, numbers: pl.Series) -> pl.Series:
        """The combinations as text, such as `north|3`."""
        parts: list[pl.Series] = []
        for levels in reversed(self.levels):
            parts.insert(0, as_text(levels).fill_null(r"\N").gather(numbers % levels.len()))
            numbers = numbers // levels.len()
        return column_of(pl.DataFrame(parts), pl.concat_str(pl.all(), separator="|"))


class CombinationCounts(Summary[pl.DataFrame]):
    """Finds the distinct `rows` of the columns and the target, with their total weight as the last column."""

    by_column = False
    merges = True

    def __init__(self, step: Labelled, columns: Sequence[str]) -> None:
        super().__init__(columns, [*as_list(step.roles.target), *as_list(step.roles.weight)])
        self._step = step

    def part(self, rows: pl.DataFrame) -> pl.DataFrame:
        total = scratch_name("weight", [*self.columns, *self.beside])
        return totalled([weighted_rows(self._step, rows, self.columns, total)])

    def merge(self, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        return totalled(parts)

    def found(self, whole: pl.DataFrame) -> Found:
        return {"rows": whole}
