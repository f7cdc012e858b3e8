"""Flagging missing values, and dropping the rows or columns that have them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import ANYTHING
from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.plan import Plan
from polars_fe.columns.weights import rounded_totals
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.bases.removing import DroppedColumns, Dropping, Removing
from polars_fe.protocol.options import Share
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime.frames import schema_in
from polars_fe.summaries.base import Found, Rows, Summary, weights_of
from polars_fe.summaries.extremes import Extremes

_SUFFIX = "_missing"


class FlagMissing(StatelessStep, accepts=ANYTHING, columns_alike=True):
    """Add the Boolean `{column}_missing`: true where the value is null or NaN.

    Call it before a fill.

    Options:

    - `suffix`: The ending of the new column's name. With None the result replaces the column.

    >>> pl.DataFrame({"x": [1.0, None, float("nan")]}).fe.flag_missing("x")["x_missing"].to_list()
    [False, True, True]
    """

    suffix: str | None = _SUFFIX

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Boolean()

    def operate(self, x: Field) -> Op:
        return x.missing


class DropMissingRows(Removing[None], drops_rows=True):
    """Drop the rows in which the columns are null or NaN.

    A pipeline drops them in `fit` and `fit_transform`, so later steps learn from the rest. `transform` keeps every row.

    Options:

    - `how`: `"any"` drops a row if any of the columns is missing, and `"all"` only if all are.

    >>> pl.DataFrame({"a": [1, None, None], "b": [1, 2, None]}).fe.drop_missing_rows(["a", "b"], how="all").rows()
    [(1, 1), (None, 2)]
    """

    how: Literal["any", "all"] = "any"

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        if plan.training:
            combine = pl.any_horizontal if self.how == "any" else pl.all_horizontal
            plan.filter(~combine(plan.column(name).missing for name in fitted.columns))
        return {}


class DropMissingColumns(Dropping):
    """Drop the columns that have too many missing values.

    On a LazyFrame it fits when called.

    Options:

    - `threshold`: A column is dropped if its share of null and NaN is over this.
    - `flag`: Whether to leave the Boolean `{column}_missing` in the place of each dropped column.

    >>> frame = pl.DataFrame({"deck": ["C", None, None], "age": [30, 40, None]})
    >>> frame.fe.drop_missing_columns(cs.all(), threshold=0.5, flag=True).columns
    ['deck_missing', 'age']
    """

    threshold: Share = 0.8
    flag: bool = False
    weight: str | None = None

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return _MissingShares(columns, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> DroppedColumns:
        shares = [found[name] for name in columns]
        sparse = [name for name, share in zip(columns, shares, strict=True) if share > self.threshold]
        return DroppedColumns(dropped=sparse, evidence={"missing_share": shares})

    def needed(self, columns: Sequence[str], state: DroppedColumns) -> list[str]:
        return state.dropped if self.flag else []

    def outputs(self, schema: Schema, columns: Sequence[str], state: DroppedColumns | None) -> list[Output]:
        flagged = self.needed(columns, state) if state else []
        return [Output(name + _SUFFIX, pl.Boolean(), replaces=name, source=name) for name in flagged]

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[DroppedColumns]) -> Mapping[str, Op]:
        return {name + _SUFFIX: inputs[name].missing for name in fitted.schema}


class _MissingShares(Summary[Floats]):
    """Finds each column's share of gaps. A part is the weight of all rows, and then that of each column's gaps."""

    merges = streams = True

    def __init__(self, columns: Sequence[str], weight: str | None) -> None:
        super().__init__(columns, as_list(weight))
        self._weight = weight

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        own, schema = _MissingShares(columns, self._weight), schema_in(rows.frame)
        if self._weight is None:  # `Extremes` also fills `rows.finite`, which spares a baseline its own pass.
            floats = [name for name in columns if schema[name].is_float()]
            found = Extremes(floats).of(rows, floats)
            gaps = [found[name].missing if name in found else rows.frame[name].null_count() for name in columns]
            return own.found(np.array([rows.frame.height, *gaps], np.float64))
        return own.found(own._totals(rows.frame, weights_of(rows, self._weight)))

    def part(self, rows: pl.DataFrame) -> Floats:
        return self._totals(rows, weights_of(rows, self._weight))

    def merge(self, parts: Sequence[Floats]) -> Floats:
        return np.asarray(np.sum(parts, axis=0))

    def found(self, whole: Floats) -> Found:
        shares = pl.Series(whole[1:] / (whole[0] or 1))
        return dict(zip(self.columns, shares if self._weight is None else rounded_totals(shares), strict=True))

    def _totals(self, rows: pl.DataFrame, weights: Floats | None) -> Floats:
        schema = rows.schema
        gaps = [Column.of(name, schema).missing.alias(str(slot)) for slot, name in enumerate(self.columns)]
        if weights is None:
            return np.array(rows.select(pl.len(), *(each.sum() for each in gaps)).row(0), np.float64)
        return np.array([weights.sum(), *(weights[each.to_numpy()].sum() for each in rows.select(gaps))])
