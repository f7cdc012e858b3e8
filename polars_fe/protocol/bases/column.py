"""Verbs that map one column to one column."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, float_dtype
from polars_fe.columns.names import Schema, check_kinds, check_present
from polars_fe.columns.plan import Plan, Results
from polars_fe.errors import FeatureError, error_context
from polars_fe.ops.core import Field, Op, opaque
from polars_fe.ops.in_polars import expression, expressions
from polars_fe.protocol.bases.alike import build_alike
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted, State, Step


class ColumnStep(Step[State]):
    """A step that maps each column to one column. The result replaces the column, or with `suffix` is added beside it.

    Extend it when `StatelessStep`, `StatisticStep` and `KernelStep` do not fit. Supply two methods:

    - `fit(frame, columns, context)` returns what the step learns, as plain data. The frame may be lazy.
    - `operations(inputs, fitted)` returns an `fe.Op` for each output. `self.each` applies one function to each column.

    The result is a float, unless `output_dtype(dtype)` says otherwise.

    >>> class ShareOfLargest(fe.ColumnStep):  # The largest value of all the columns together.
    ...     def fit(self, frame, columns, context):
    ...         values = cs.by_name(columns).cast(pl.Float64).fill_nan(None)
    ...         return frame.lazy().select(pl.max_horizontal(values.max())).collect().item()
    ...
    ...     def operations(self, inputs, fitted):
    ...         return self.each(inputs, fitted, lambda x: x / fitted.state)
    >>> fe.Pipeline().add(ShareOfLargest(), ["a", "b"]).fit_transform(pl.DataFrame({"a": [1, 2], "b": [3, 4]})).rows()
    [(0.25, 0.75), (0.5, 1.0)]
    """

    suffix: str | None = None

    def output_name(self, column: str) -> str:
        return column + (self.suffix or "")

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtype if self.traits.moves_values else float_dtype(dtype)

    def writes_codes(self, column: str, dtype: pl.DataType) -> bool:
        """Whether an integer result for this column numbers things that have no order."""
        return False

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        outputs, last, dtype = [], None, cast(pl.DataType, pl.Null())
        for column in columns:
            name, received = self.output_name(column), schema[column]
            if received is not last:  # Neighbours often share their dtype.
                last, dtype = received, self.output_dtype(received)
            is_code = dtype.is_integer() and self.writes_codes(column, received)
            outputs.append(Output(name, dtype, column if name == column else None, column, None, (), is_code))
        return outputs

    def native(self, x: Column) -> pl.Expr | None:
        """The step as one polars expression of each row, if it has such a form. `pl.col("x").fe` uses it."""
        return None

    def in_groups(self, values: pl.Series, groups: pl.Series) -> pl.Series | None:
        """The result under `.over()`, if there is a quicker way to it than a fit for each group.

        `groups` numbers the group of each value. It ascends from 0, and leaves no number out.
        """
        return None

    def each(self, inputs: Mapping[str, Field], fitted: Fitted[State], operate: Callable[[Field], Op]) -> dict[str, Op]:
        """`operate` of each column, under its output's name and dtype."""
        results = {}
        for column, output in zip(fitted.columns, fitted.outputs, strict=True):
            with error_context(column=column):
                result = operate(inputs[column])
                if not isinstance(result, Op):
                    raise FeatureError(
                        "`operate` must give an fe.Op; for a polars expression, define `express` instead"
                    )
            results[output.name] = result if self.traits.moves_values else result.value.cast(output.dtype)
        return results

    def write(self, plan: Plan, fitted: Fitted[State], express: Callable[[Column], pl.Expr]) -> dict[str, pl.Expr]:
        """`each`, for a verb that only polars can run."""
        results = {}
        for column, output in zip(fitted.columns, fitted.outputs, strict=True):
            with error_context(column=column):
                result = express(plan.column(column))
            results[output.name] = (
                result if self.traits.moves_values else plan.keep(result.cast(output.dtype), output.dtype)
            )
        return results

    def unwrite(self, frame: pl.LazyFrame, fitted: Fitted[State], invert: Callable[[Column], pl.Expr]) -> pl.LazyFrame:
        """Turn each numeric output back into its source column. `invert` gets it under the source's name."""
        return self.undone(Plan(frame.collect_schema()), fitted, partial(opaque, invert)).apply(frame)

    def unscaled(self, frame: pl.LazyFrame, fitted: Fitted[State], invert: Callable[[Field], Op]) -> pl.LazyFrame:
        """`unwrite`, by an operation that gives floats."""
        plan = Plan(frame.collect_schema())
        return self.undone(plan, fitted, lambda y: invert(y).value.cast(float_dtype(y.dtype))).apply(frame)

    def undone(self, plan: Plan, fitted: Fitted[State], invert: Callable[[Field], Op]) -> Plan:
        names = {column: self.output_name(column) for column in fitted.columns}
        check_present(names.values(), plan.schema)
        check_kinds(names.values(), plan.schema, NUMBERS)
        results = {column: invert(Field.of(plan.column(name)._replace(name=column))) for column, name in names.items()}
        plan.write(expressions(results, plan, self.verb))
        plan.drop(name for name in names.values() if name not in names)
        return plan


class StatelessStep(ColumnStep[None], by_column=True):
    """A step that learns nothing, and maps each column to one column.

    Supply `operate(x)`, which takes the column as an `fe.Op` and returns another. Or supply `express(x)`, which takes
    an `fe.Column` and returns any polars expression; such a step cannot be exported.

    >>> class AtLeast(fe.StatelessStep):
    ...     low: float = 0.0
    ...
    ...     def operate(self, x):
    ...         return x.clip(low=self.low)
    >>> fe.Pipeline().add(AtLeast(low=1), "x").fit_transform(pl.DataFrame({"x": [-2, None, 3]}))["x"].to_list()
    [1.0, None, 3.0]
    """

    def operate(self, x: Field) -> Op:
        raise NotImplementedError

    def express(self, x: Column) -> pl.Expr:
        return expression(self.operate(Field.of(x)), verb=self.verb)

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        if type(self).express is StatelessStep.express:
            return self.each(inputs, fitted, self.operate)
        return self.each(inputs, fitted, partial(opaque, self.express))

    def build(self, plan: Plan, fitted: Fitted[None]) -> Results:
        if not self.traits.columns_alike or type(self).express is not StatelessStep.express:
            return super().build(plan, fitted)
        return build_alike(plan, fitted, lambda x, names: self.operate(x))

    def native(self, x: Column) -> pl.Expr | None:
        return self.express(x)


class RowStep(ColumnStep[None]):
    """A verb that learns nothing, and whose every output is made from all its columns."""

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [output._replace(source=None) for output in super().outputs(schema, columns, state)]
