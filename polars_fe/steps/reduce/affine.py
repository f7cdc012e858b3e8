"""A matrix product over columns, as a streaming plan."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op
from polars_fe.ops.in_polars import expressions, fields
from polars_fe.ops.models import weighted_sum
from polars_fe.runtime.blas import serial_blas, steady_product
from polars_fe.runtime.frames import frame_of
from polars_fe.summaries.moments import as_arrays, blocks

_NATIVE_TERMS = 64
"""polars plans and runs each product apart, so past this many one matrix product per batch is quicker."""


class Affine(NamedTuple):
    """`weights @ (row - before) + after`; null where the row has a missing or infinite value."""

    before: Floats
    weights: Floats
    after: Floats

    def apply(self, plan: Plan, verb: str, inputs: Sequence[str], outputs: Schema) -> dict[str, pl.Expr]:
        if self.weights.size <= _NATIVE_TERMS:
            return expressions(self.operations(fields(plan, inputs), inputs, outputs), plan, verb)

        def multiply(batch: pl.DataFrame) -> pl.DataFrame:
            result, gaps = self._product(as_arrays(batch))
            columns = zip(outputs.items(), result, strict=True)
            return frame_of(_column(name, each, dtype, gaps=gaps) for (name, dtype), each in columns)

        # polars turns nulls into NaN several times faster here than on their way to numpy.
        numbers = {name: plan.column(name).expr.cast(pl.Float64).fill_null(np.nan) for name in inputs}
        return plan.call(verb, multiply, numbers, outputs, rowwise=True)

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

    def operations(self, columns: Mapping[str, Field], inputs: Sequence[str], outputs: Schema) -> dict[str, Op]:
        centred = [columns[name] - before for name, before in zip(inputs, self.before.tolist(), strict=True)]
        results = {}
        for (name, dtype), weights, after in zip(
            outputs.items(), self.weights.tolist(), self.after.tolist(), strict=True
        ):
            total = (weighted_sum(centred, weights) + after).cast(dtype)
            results[name] = total.only_if(total.finite)
        return results


def _column(name: str, values: Floats, dtype: pl.DataType, *, gaps: bool) -> pl.Series:
    column = pl.Series(name, values, nan_to_null=gaps)
    return column if dtype == pl.Float64 else column.cast(dtype)
