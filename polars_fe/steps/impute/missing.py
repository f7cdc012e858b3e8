"""Flagging missing values, and dropping the rows or columns that have them."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import ANYTHING, Kind
from polars_fe.columns.names import Schema
from polars_fe.runtime.frames import Frame, collect
from polars_fe.step.bases import StatelessStep
from polars_fe.step.bases.removing import DroppedColumns, Dropping, Removing
from polars_fe.step.layout import Output
from polars_fe.step.options import Share
from polars_fe.step.protocol import Context, Fitted

_SUFFIX = "_missing"


class FlagMissing(StatelessStep):
    """Add the Boolean `{column}_missing`: true where the value is null or NaN. Call it before a fill.

    >>> pl.DataFrame({"x": [1.0, None, float("nan")]}).fe.flag_missing("x")["x_missing"].to_list()
    [False, True, True]
    """

    accepts: ClassVar[frozenset[Kind]] = ANYTHING
    suffix: str | None = _SUFFIX

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Boolean()

    def express(self, x: Column) -> pl.Expr:
        return x.missing


class DropMissingRows(Removing[None]):
    """Drop the rows in which any of the columns is null or NaN; with `how="all"`, those in which all are.

    A pipeline drops them in `fit` and `fit_transform`, so later steps learn from the rest. `transform` keeps every row.

    >>> pl.DataFrame({"a": [1, None, None], "b": [1, 2, None]}).fe.drop_missing_rows(["a", "b"], how="all").rows()
    [(1, 1), (None, 2)]
    """

    drops_rows: ClassVar[bool] = True
    how: Literal["any", "all"] = "any"

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> None:
        return None

    def transform_training(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        schema = frame.collect_schema()
        combine = pl.any_horizontal if self.how == "any" else pl.all_horizontal
        return frame.filter(~combine(Column.of(name, schema).missing for name in fitted.columns))


class DropMissingColumns(Dropping):
    """Drop the columns whose share of null and NaN is over `threshold`. On a LazyFrame it fits when called.

    `flag=True` leaves the Boolean `{column}_missing` in the place of each.

    >>> frame = pl.DataFrame({"deck": ["C", None, None], "age": [30, 40, None]})
    >>> frame.fe.drop_missing_columns(cs.all(), threshold=0.5, flag=True).columns
    ['deck_missing', 'age']
    """

    threshold: Share = 0.8
    flag: bool = False

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> DroppedColumns:
        schema = frame.collect_schema()
        counts = (Column.of(name, schema).missing.sum().alias(str(slot)) for slot, name in enumerate(columns))
        rows, *missing = collect(frame.select(pl.len(), *counts)).row(0)
        shares = [count / max(rows, 1) for count in missing]
        sparse = [name for name, share in zip(columns, shares, strict=True) if share > self.threshold]
        return DroppedColumns(dropped=sparse, evidence={"missing_share": shares})

    def needed(self, columns: Sequence[str], state: DroppedColumns) -> list[str]:
        return state.dropped if self.flag else []

    def outputs(self, schema: Schema, columns: Sequence[str], state: DroppedColumns | None) -> list[Output]:
        flagged = self.needed(columns, state) if state else []
        return [Output(name + _SUFFIX, pl.Boolean(), replaces=name, source=name) for name in flagged]

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[DroppedColumns]) -> pl.LazyFrame:
        schema = frame.collect_schema()
        return frame.with_columns(Column.of(name, schema).missing.alias(name + _SUFFIX) for name in fitted.schema)
