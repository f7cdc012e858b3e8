"""What the verbs that make new columns share."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.step import Fitted, Step


class Adding(Step[None]):
    """A verb that learns nothing and adds columns."""

    def learned_table(self, fitted: Fitted[None]) -> pl.DataFrame:
        return pl.DataFrame({"column": [output.name for output in fitted.outputs]}, schema={"column": pl.String})


class Construction(Adding):
    """One that only polars can run: it supplies `outputs`, and an expression for each."""

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        """In the order of `outputs`."""
        raise NotImplementedError

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        results = zip(self.express(plan, fitted), fitted.outputs, strict=True)
        return {output.name: plan.keep(without_nan(result, output.dtype), output.dtype) for result, output in results}


def without_nan(result: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As `dtype`, with null where the arithmetic had no answer."""
    return result.cast(dtype).fill_nan(None) if dtype.is_float() else result.cast(dtype)


def check_several(columns: Sequence[str]) -> None:
    if len(columns) < 2:
        raise FeatureError(f"needs at least two columns to combine; got only {quote(columns)}")
