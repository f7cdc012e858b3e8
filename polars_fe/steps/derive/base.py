"""What the verbs that make new columns share."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, quote
from polars_fe.step.bases.column import FixedStep
from polars_fe.step.protocol import Fitted


class Construction(FixedStep):
    """A verb that learns nothing and adds columns: it supplies `outputs`, and an expression for each."""

    def express(self, schema: Schema, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        """In the order of `outputs`. `schema` is that of the frame received."""
        raise NotImplementedError

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        results = zip(self.express(frame.collect_schema(), fitted), fitted.outputs, strict=True)
        return frame.with_columns(without_nan(result, output.dtype).alias(output.name) for result, output in results)

    def table(self, fitted: Fitted[None]) -> pl.DataFrame:
        return pl.DataFrame({"column": [output.name for output in fitted.outputs]}, schema={"column": pl.String})


def without_nan(result: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As `dtype`, with null where the arithmetic had no answer."""
    return result.cast(dtype).fill_nan(None) if dtype.is_float() else result.cast(dtype)


def check_several(columns: Sequence[str]) -> None:
    if len(columns) < 2:
        raise FeatureError(f"needs at least two columns to combine; got only {quote(columns)}")
