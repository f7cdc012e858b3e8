"""Verbs that learn from each column's values as an array, then apply native expressions."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.target import Labels
from polars_fe.ops.core import Field, Op, opaque
from polars_fe.ops.in_polars import expression
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.step import Context, Fitted
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import ColumnValues, Values

Learned = TypeVar("Learned")


class KernelStep(ColumnStep[Mapping[str, Learned]], by_column=True):
    """A step that learns from each column as a numpy array, as a binner or an encoder does. Supply two methods:

    - `learn(x, labels)` returns plain data for one column. `x.array` holds floats, with NaN where missing. For text
      it holds each row's place among `x.levels`. Use numpy here: a polars query is not allowed on this thread.
    - `operate(x, learned)` returns an `fe.Op`, often from `fe.bucketize`, `fe.look_up` or `fe.interpolate`.

    If the step has the option `target`, then `labels.codes` is 1 for the event, 0 for the other rows, and -1 for a row
    to ignore. With the option `weight` there are `labels.weights`. `summary(learned)` may return a frame for `table()`.

    >>> import numpy as np
    >>> class UpperHalf(fe.KernelStep):
    ...     def learn(self, x, labels):
    ...         return float(np.nanmedian(x.array))
    ...
    ...     def operate(self, x, learned):
    ...         return fe.bucketize(x.number, [learned], pl.Series([0, 1, None]))
    >>> fe.Pipeline().add(UpperHalf(), "x").fit_transform(pl.DataFrame({"x": [1, 9, None]}))["x"].to_list()
    [0.0, 1.0, None]
    """

    learns_from_counts: ClassVar[bool] = False
    """Whether equal rows may stand as one row with their total `weight`."""

    def as_levels(self, dtype: pl.DataType) -> bool:
        """Whether such a column is read as levels rather than as numbers."""
        return kind_of(dtype) == "text"

    def reads_levels(self, column: str, dtype: pl.DataType) -> bool:
        return self.as_levels(dtype)

    def learn(self, x: Values, labels: Labels) -> Learned:
        """Runs on a worker thread, where a query is an error."""
        raise NotImplementedError

    def operate(self, x: Field, learned: Learned) -> Op:
        raise NotImplementedError

    def express(self, x: Column, learned: Learned) -> pl.Expr:
        """In place of `operate`, for what only polars can run."""
        return expression(self.operate(Field.of(x), learned), verb=self.verb)

    def summary(self, learned: Learned) -> pl.DataFrame:
        """One column's rows of the table."""
        return pl.DataFrame({"learned": [repr(learned)]})

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return ColumnValues(self, columns, self.learn, self.reads_levels, from_counts=self.learns_from_counts)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Mapping[str, Learned]:
        return {name: found[name] for name in columns}

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Mapping[str, Learned]]) -> Mapping[str, Op]:
        def operate(x: Field) -> Op:
            if type(self).express is KernelStep.express:
                return self.operate(x, fitted.state[x.name])
            return opaque(lambda column: self.express(column, fitted.state[x.name]), x)

        return self.each(inputs, fitted, operate)

    def learned_table(self, fitted: Fitted[Mapping[str, Learned]]) -> pl.DataFrame:
        tables = {name: self.summary(learned) for name, learned in fitted.state.items()}
        named = [
            table.select(pl.repeat(name, table.height).alias("column"), pl.all()) for name, table in tables.items()
        ]
        return pl.concat(named, how="diagonal_relaxed")
