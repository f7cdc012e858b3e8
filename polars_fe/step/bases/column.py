"""Verbs that map one column to one column."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, float_dtype
from polars_fe.columns.names import Schema, check_kinds, check_present
from polars_fe.columns.plan import Plan
from polars_fe.errors import error_context
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Fitted, State, Step


class ColumnStep(Step[State]):
    """The result replaces the column, or with `suffix` is added beside it."""

    suffix: str | None = None

    moves_values: ClassVar[bool] = False
    """Whether it only moves values around, so that the result has the dtype received rather than the one at fit."""

    def output_name(self, column: str) -> str:
        return column + (self.suffix or "")

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtype if self.moves_values else float_dtype(dtype)

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        names = {column: self.output_name(column) for column in columns}
        return [
            Output(name, self.output_dtype(schema[column]), replaces=column if name == column else None, source=column)
            for column, name in names.items()
        ]

    def write(self, plan: Plan, fitted: Fitted[State], express: Callable[[Column], pl.Expr]) -> dict[str, pl.Expr]:
        """`express` of each column, under its output's name and dtype."""
        results = {}
        for column, output in zip(fitted.columns, fitted.outputs, strict=True):
            with error_context(column=column):
                result = express(plan.column(column))
            results[output.name] = result if self.moves_values else plan.keep(result.cast(output.dtype), output.dtype)
        return results

    def unwrite(self, frame: pl.LazyFrame, fitted: Fitted[State], invert: Callable[[Column], pl.Expr]) -> pl.LazyFrame:
        """Turn each numeric output back into its source column. `invert` gets it under the source's name."""
        return self.unwritten(Plan(frame.collect_schema()), fitted, invert).apply(frame)

    def unwritten(self, plan: Plan, fitted: Fitted[State], invert: Callable[[Column], pl.Expr]) -> Plan:
        names = {column: self.output_name(column) for column in fitted.columns}
        check_present(names.values(), plan.schema)
        check_kinds(names.values(), plan.schema, NUMBERS)
        plan.write({column: invert(plan.column(name)._replace(name=column)) for column, name in names.items()})
        plan.drop(name for name in names.values() if name not in names)
        return plan


class StatelessStep(ColumnStep[None]):
    """A verb that learns nothing: it supplies an expression."""

    by_column: ClassVar[bool] = True

    def express(self, x: Column) -> pl.Expr:
        raise NotImplementedError

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        return self.write(plan, fitted, self.express)

    def native(self, x: Column, schema: Schema) -> pl.Expr | None:
        return self.express(x)
