"""What the verbs that make new columns share."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from polars_fe.errors import FeatureError, quote
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.step import Fitted, Step

OPERATORS: Mapping[str, Callable[[Op, Op], Op]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


class Adding(Step[None]):
    """A verb that learns nothing and adds columns. It supplies `outputs`, and `operate` or `operations`."""

    def operate(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Iterable[Op]:
        """An operation for each output, in the order of `outputs`."""
        raise NotImplementedError

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        results = zip(self.operate(inputs, fitted), fitted.outputs, strict=True)
        return {output.name: result.value.cast(output.dtype) for result, output in results}

    def learned_table(self, fitted: Fitted[None]) -> pl.DataFrame:
        return pl.DataFrame({"column": [output.name for output in fitted.outputs]}, schema={"column": pl.String})


def without_nan(result: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The result as `dtype`, with null in place of NaN."""
    return result.cast(dtype).fill_nan(None) if dtype.is_float() else result.cast(dtype)


def check_several(columns: Sequence[str]) -> None:
    if len(columns) < 2:
        raise FeatureError(f"needs at least two columns to combine; got only {quote(columns)}")
