"""A matrix product over columns, as a streaming plan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.callbacks import with_struct
from polars_fe.columns.names import Schema, col, scratch_name
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.blas import serial_blas, steady_product
from polars_fe.numerics.moments import as_arrays, blocks
from polars_fe.runtime.frames import frame_of

_NATIVE_TERMS = 64
"""polars plans and runs each product apart, so past this many one matrix product per batch is quicker."""


class Affine(NamedTuple):
    """`weights @ (row - before) + after`; null where the row has a missing or infinite value."""

    before: Floats
    weights: Floats
    after: Floats

    def apply(self, frame: pl.LazyFrame, verb: str, inputs: Sequence[str], outputs: Schema) -> pl.LazyFrame:
        """`frame` with the `outputs`, and perhaps working columns."""
        if self.weights.size <= _NATIVE_TERMS:
            return self._natively(frame, inputs, outputs)

        def multiply(batch: pl.DataFrame) -> pl.DataFrame:
            result, gaps = self._product(as_arrays(batch))
            columns = zip(outputs.items(), result, strict=True)
            return frame_of(_column(name, each, dtype, gaps=gaps) for (name, dtype), each in columns)

        # polars turns nulls into NaN several times faster here than on their way to numpy.
        numbers = {name: col(name).cast(pl.Float64).fill_null(np.nan) for name in inputs}
        return with_struct(frame, verb, multiply, numbers, outputs, rowwise=True)

    @serial_blas()
    def _product(self, columns: Sequence[Floats]) -> tuple[Floats, bool]:
        """A row per output, with NaN for null, and whether there is any."""
        result, gaps = np.empty((len(self.weights), len(columns[0]))), False
        # A gap in any other input shows in some output.
        unweighted = np.flatnonzero(~self.weights.any(axis=0))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, block in blocks(columns, self.before):
                part = steady_product(self.weights, block, out=result[:, rows])
                part += self.after[:, None]
                if not (np.isfinite(part).all() and np.isfinite(block[unweighted]).all()):
                    part[~(np.isfinite(part) & np.isfinite(block).all(axis=0))] = np.nan
                    gaps = True
        return result, gaps

    def _natively(self, frame: pl.LazyFrame, inputs: Sequence[str], outputs: Schema) -> pl.LazyFrame:
        taken = {**frame.collect_schema(), **outputs}
        centred = {
            scratch_name(f"centred{place}", taken): col(name).cast(pl.Float64) - float(self.before[place])
            for place, name in enumerate(inputs)
        }

        def total(weights: Floats, after: float) -> pl.Expr:
            terms = (pl.col(name) * float(weight) for name, weight in zip(centred, weights, strict=True))
            return pl.sum_horizontal(terms, ignore_nulls=False) + float(after)

        rows = zip(outputs.items(), self.weights, self.after, strict=True)
        totals = [total(weights, after).cast(dtype).alias(name) for (name, dtype), weights, after in rows]
        finite = [pl.when(col(name).is_finite()).then(col(name)) for name in outputs]
        return frame.with_columns(**centred).with_columns(totals).with_columns(finite)


def _column(name: str, values: Floats, dtype: pl.DataType, *, gaps: bool) -> pl.Series:
    column = pl.Series(name, values, nan_to_null=gaps)
    return column if dtype == pl.Float64 else column.cast(dtype)
