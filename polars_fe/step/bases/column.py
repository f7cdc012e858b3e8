"""Verbs that map one column to one column."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, float_dtype
from polars_fe.columns.names import Schema, check_kinds, check_present
from polars_fe.errors import error_context
from polars_fe.runtime.frames import Frame
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Context, Fitted, State, Step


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

    def write(
        self, frame: pl.LazyFrame, fitted: Fitted[State], express: Callable[[Column], pl.Expr], *, reuse: bool = False
    ) -> pl.LazyFrame:
        """Add `express` of each column, under its output's name and dtype.

        `reuse` keeps the expressions for the next frame of this schema. Only `transform` may ask for it.
        """
        schema = frame.collect_schema()

        def build() -> list[pl.Expr]:
            results = []
            for column, output in zip(fitted.columns, fitted.outputs, strict=True):
                with error_context(column=column):
                    result = express(Column.of(column, schema))
                results.append((result if self.moves_values else result.cast(output.dtype)).alias(output.name))
            return results

        return frame.with_columns(fitted.expressions(schema, build) if reuse else build())

    def unwrite(self, frame: pl.LazyFrame, fitted: Fitted[State], invert: Callable[[Column], pl.Expr]) -> pl.LazyFrame:
        """Turn each numeric output back into its source column. `invert` gets it under the source's name."""
        schema = frame.collect_schema()
        names = {column: self.output_name(column) for column in fitted.columns}
        check_present(names.values(), schema)
        check_kinds(names.values(), schema, NUMBERS)
        sources = [
            invert(Column.of(name, schema)._replace(name=column)).alias(column) for column, name in names.items()
        ]
        return frame.with_columns(sources).drop(cs.by_name([name for name in names.values() if name not in names]))


class FixedStep(Step[None]):
    """A verb whose fit reads no data."""

    def learns(self, schema: Schema, columns: Sequence[str]) -> bool:
        return False

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> None:
        return None


class StatelessStep(FixedStep, ColumnStep[None]):
    """A verb that learns nothing: it supplies an expression."""

    def express(self, x: Column) -> pl.Expr:
        raise NotImplementedError

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        return self.write(frame, fitted, self.express)

    def native(self, x: Column, schema: Schema) -> pl.Expr | None:
        return self.express(x)
