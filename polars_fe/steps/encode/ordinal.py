"""A whole number for each level."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, widened_for
from polars_fe.columns.levels import pick
from polars_fe.columns.names import Schema
from polars_fe.columns.scalars import Scalar
from polars_fe.ops import tables
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.step import Context, Fitted
from polars_fe.steps.encode.levels import counted_levels, declared_levels, level_table
from polars_fe.summaries.base import Found, Summary

Levels = Mapping[str, pl.Series]


class EncodeOrdinal(
    ColumnStep[Levels], accepts=SCALARS, matches_values=True, by_column=True, per_column=("order",), encodes=True
):
    """Number the levels from 0, as Int32.

    A level that is unseen, or not in `order`, is -1; missing stays null. `inverse_transform` gives the levels back,
    with null for -1.

    Options:

    - `order`: The levels in the order wanted: a list, or a dict by column. By default they are sorted, and an Enum
      keeps its declared order.

    >>> df = pl.DataFrame({"risk": ["low", "high", None, "mid"]})
    >>> df.fe.encode_ordinal("risk", order=["low", "mid", "high"])["risk"].to_list()
    [0, 2, None, 1]
    """

    order: Sequence[Scalar] | Mapping[str, Sequence[Scalar]] | None = None
    weight: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            declared_levels("order", self.order, name, schema[name])

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Int32()

    def writes_codes(self, column: str, dtype: pl.DataType) -> bool:
        return self.order is None or (isinstance(self.order, dict) and column not in self.order)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        unknown = [name for name in columns if self._declared(name, schema[name]) is None]
        return counted_levels(unknown, columns, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Levels:
        state = {}
        for name in columns:
            declared = self._declared(name, schema[name])
            state[name] = (found[name]["level"].alias("") if declared is None else declared).drop_nulls()
        return state

    def _declared(self, name: str, dtype: pl.DataType) -> pl.Series | None:
        listed = declared_levels("order", self.order, name, dtype)
        return dtype.categories if listed is None and isinstance(dtype, pl.Enum) else listed

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Levels]) -> Mapping[str, Op]:
        def code(x: Field) -> Op:
            return tables.position(x, fitted.state[x.name]).cast(pl.Int32()).fill(-1).only_if(~x.missing)

        return self.each(inputs, fitted, code)

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Levels]) -> pl.LazyFrame:
        def level(x: Column) -> pl.Expr:
            levels = fitted.state[x.name]
            code = x.number.round()  # Undoing a later scaler leaves rounding errors.
            index = pl.when(code.is_between(0, levels.len() - 1)).then(code).cast(pl.UInt32)
            return pick(levels, index).cast(widened_for(fitted.schema[x.name], levels))

        return self.unwrite(frame, fitted, level)

    def learned_table(self, fitted: Fitted[Levels]) -> pl.DataFrame:
        code = pl.int_range(pl.len(), dtype=pl.Int32)
        return level_table(
            {name: each.to_frame("level").with_columns(code=code) for name, each in fitted.state.items()}
        )
