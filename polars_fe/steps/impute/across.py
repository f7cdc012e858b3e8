"""Fills from the other columns of the same row."""

from collections.abc import Mapping, Sequence
from typing import Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.plan import Plan
from polars_fe.protocol.bases.column import RowStep
from polars_fe.protocol.step import Fitted
from polars_fe.summaries.aggregates import MODE


class ImputeAcross(RowStep):
    """Fill missing numbers from the other columns of the same row.

    A row without values stays as it is. The results are floats.

    Options:

    - `columns`: The columns to fill and to fill from. They should share a unit, as twelve monthly balances do.
    - `method`: The `"mean"`, `"median"` or `"mode"` (the smallest on a tie) of the row's finite values. `"interpolate"`
      takes the line between the nearest values on either side, with the columns evenly spaced in the order given, and
      leaves gaps at the ends missing.

    >>> frame = pl.DataFrame({"jan": [10], "feb": [None], "mar": [20], "apr": [60]})
    >>> [frame.fe.impute_across(cs.all(), method=method)["feb"][0] for method in ("mean", "median", "interpolate")]
    [30.0, 20.0, 15.0]
    """

    method: Literal["mean", "median", "mode", "interpolate"] = "mean"

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        places = {column: place for place, column in enumerate(fitted.columns)}
        row = plan.keep(self._summary([plan.column(column).finite.expr.cast(pl.Float64) for column in places]))

        def fill(x: Column) -> pl.Expr:
            return x.number.fill_null(row.list.get(places[x.name]) if self.method == "interpolate" else row)

        return self.write(plan, fitted, fill)

    def _summary(self, numbers: Sequence[pl.Expr]) -> pl.Expr:
        row = pl.concat_list(numbers).list
        match self.method:
            case "mean":
                return pl.mean_horizontal(numbers)
            case "median":
                return row.median()
            case "mode":
                return row.eval(MODE.of(pl.element())).list.first()
            case "interpolate":
                return row.eval(pl.element().interpolate())
