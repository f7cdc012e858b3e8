"""Verbs that rewrite each of their columns from the whole row."""

from collections.abc import Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema, scratch_name
from polars_fe.step.bases.column import ColumnStep, FixedStep
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Fitted


class RowStep(FixedStep, ColumnStep[None]):
    """A verb that learns nothing: it supplies a summary of the row, and an expression over a column and that."""

    def summarize(self, numbers: Sequence[pl.Expr]) -> pl.Expr:
        """From the columns as Float64, finite or null."""
        raise NotImplementedError

    def express(self, x: Column, summary: pl.Expr, place: int) -> pl.Expr:
        """`place` is that of `x` among the columns."""
        raise NotImplementedError

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [output._replace(source=None) for output in super().outputs(schema, columns, state)]

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        schema = frame.collect_schema()
        name, places = scratch_name("row", schema), {column: place for place, column in enumerate(fitted.columns)}
        summary = self.summarize([Column.of(column, schema).finite.expr.cast(pl.Float64) for column in places])
        frame = frame.with_columns(summary.alias(name))
        return self.write(frame, fitted, lambda x: self.express(x, pl.col(name), places[x.name]))
