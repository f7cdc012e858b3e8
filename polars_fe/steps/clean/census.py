"""Counting a column's values, and the rules that make it a constant or an id."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.summaries.base import EachColumn
from polars_fe.summaries.survey import ID_THRESHOLD

_FEWEST_IDS = 20


def may_be_id(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or kind_of(dtype) == "text"


class Census(NamedTuple):
    dtype: pl.DataType
    present: int
    missing: int
    distinct: int | None
    """Among the values present. None for Python objects, which polars cannot compare."""
    span: int
    """How many integers lie from the least to the greatest value. 0 for other dtypes."""

    @classmethod
    def of(cls, values: pl.Series) -> "Census":
        alone = values.alias("x").to_frame()
        x = Column.of("x", alone.schema)
        missing = alone.select(x.missing.sum()).item()
        present = alone.height - missing
        if not present or x.dtype == pl.Object:
            return cls(x.dtype, present, missing, None if present else 0, 0)
        distinct = alone.select(x.value.n_unique()).item() - bool(missing)
        low, high = alone.select(low=x.expr.min(), high=x.expr.max()).row(0) if x.dtype.is_integer() else (1, 0)
        return cls(x.dtype, present, missing, distinct, high - low + 1)

    @property
    def is_constant(self) -> bool:
        """Missing counts as a value: a column of "yes" and null tells rows apart."""
        return self.distinct is not None and self.distinct + bool(self.missing) == 1

    @property
    def distinct_share(self) -> float | None:
        return self.distinct / self.present if self.distinct else None

    def is_id(self, threshold: float = ID_THRESHOLD) -> bool:
        if not self.distinct or self.present < _FEWEST_IDS or not may_be_id(self.dtype):
            return False
        return self.distinct / self.present >= threshold and 2 * self.distinct >= self.span


def census(columns: Sequence[str]) -> EachColumn:
    return EachColumn(columns, lambda rows, name: Census.of(rows[name]))
