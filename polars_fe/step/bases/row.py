"""Verbs that rewrite each of their columns from the whole row."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.step.bases.column import ColumnStep
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Fitted


class RowStep(ColumnStep[None]):
    """A verb that learns nothing: it supplies a summary of the row, and an expression over a column and that."""

    def summarize(self, numbers: Sequence[pl.Expr]) -> pl.Expr:
        """From the columns as Float64, finite or null."""
        raise NotImplementedError

    def express(self, x: Column, summary: pl.Expr, place: int) -> pl.Expr:
        """`place` is that of `x` among the columns."""
        raise NotImplementedError

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [output._replace(source=None) for output in super().outputs(schema, columns, state)]

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        places = {column: place for place, column in enumerate(fitted.columns)}
        summary = plan.keep(self.summarize([plan.column(column).finite.expr.cast(pl.Float64) for column in places]))
        return self.write(plan, fitted, lambda x: self.express(x, summary, places[x.name]))
