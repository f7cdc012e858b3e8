"""Fills that learn nothing: from the rows before and after a gap, or from the other columns of its row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
import polars as pl

from polars_fe.columns.column import Column, without_nan
from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import Schema
from polars_fe.columns.numbers import as_new_array
from polars_fe.columns.plan import Plan
from polars_fe.columns.timeline import Timeline, entities_of
from polars_fe.ops.core import Field, Op, named
from polars_fe.protocol.bases.column import ColumnStep, RowStep
from polars_fe.protocol.bases.ordered import OrderedStep, Seen
from polars_fe.protocol.options import Count, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.protocol.traits import Reach
from polars_fe.runtime.frames import with_columns
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.rows import Row


class CarryFill(OrderedStep, ColumnStep[Seen], accepts=SCALARS, moves_values=True):
    """A fill that copies the nearest value on one side.

    Options:

    - `limit`: The greatest number of rows over which a value is carried. None is no limit.
    """

    backward: ClassVar[bool]
    limit: Count | None = None

    def written(self, received: Schema, fitted: Fitted[Seen]) -> list[Output]:
        return self.outputs(received, fitted.columns, None)

    def native(self, x: Column) -> pl.Expr | None:
        return None if self.roles.keys else self._carried(x.value)

    def build(self, plan: Plan, fitted: Fitted[Seen]) -> Mapping[str, pl.Expr]:
        if self.roles.keys:
            return super().build(plan, fitted)
        return self.write(plan, fitted, lambda x: self._carried(x.value))

    def _carried(self, values: pl.Expr) -> pl.Expr:
        """For the rows of one entity. polars needs a limit that fits a UInt32."""
        limit = self.limit and min(self.limit, 2**32 - 1)
        return values.fill_null(strategy="backward" if self.backward else "forward", limit=limit)

    def timeline(self, rows: pl.DataFrame) -> Timeline:
        """Without a time the rows need not move. `along` then gets their entities' numbers in place of `starts`."""
        if self.time is not None or not self.by:
            return super().timeline(rows)
        return Timeline.of(rows, [], None)._replace(starts=entities_of(rows, self.roles.keys))

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        arranged = without_nan(arranged)
        if not timeline.starts.any():
            return with_columns(arranged, [self._carried(pl.all())])
        from polars_fe.kernels.timeline import carry

        def filled(pair: tuple[pl.Series, pl.Series]) -> pl.Series:
            sources = np.empty(rows := arranged.height, np.uint32)
            carry(pair[1].to_numpy(), timeline.starts, min(self.limit or rows, rows), self.backward, sources)
            return pair[0][pl.Series(sources)]

        pairs = list(zip(arranged, with_columns(arranged, [pl.all().is_not_null()]), strict=True))
        return parallel_map(filled, pairs, arranged.height)


class ImputeForward(CarryFill, reach=Reach.OWN_AND_EARLIER):
    """Fill each gap with the last value before it.

    Rows of equal times keep their input order. A row with a missing key or time neither gives nor gets a value. Only
    the frame at hand is read: nothing is kept from the fit.

    >>> frame = pl.DataFrame({"month": [3, 1, 2], "limit": [None, 500, 800]})
    >>> frame.fe.impute_forward("limit", time="month")["limit"].to_list()
    [800, 500, 800]
    """

    backward = False


class ImputeBackward(CarryFill):
    """Fill each gap with the next value after it.

    Rows are read as in `impute_forward`. This reads the future: for a model that predicts, use that verb instead.

    >>> pl.DataFrame({"x": [None, None, 3, None]}).fe.impute_backward("x", limit=1)["x"].to_list()
    [None, 3, 3, None]
    """

    backward = True


class ImputeInterpolate(OrderedStep, ColumnStep[Seen]):
    """Fill each gap from the line between the finite values on either side, by `time` or else by position.

    Gaps before the first value and after the last stay missing, and a gap between two values of its own time takes the
    first. Rows are read as in `impute_forward`. This reads the future, which a model that predicts will not have.

    Options:

    - `degree`: 1 is a straight line; a higher degree is the polynomial through those two values and the nearest others,
      `degree` + 1 points at different times, or as many as the entity has. High degrees swing widely on noisy data.

    >>> frame = pl.DataFrame({"day": [0, 1, 2, 4], "x": [0, 1, None, 16]})
    >>> [frame.fe.impute_interpolate("x", time="day", degree=degree)["x"][2] for degree in (1, 2)]
    [6.0, 4.0]
    """

    degree: Annotated[int, Within(1, 10)] = 1

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        from polars_fe.kernels.interpolation import fill_gaps

        def filled(column: pl.Series) -> pl.Series:
            values = as_new_array(column)
            fill_gaps(timeline.times, values, timeline.stops, self.degree)
            return pl.Series(values, nan_to_null=True)

        return parallel_map(filled, arranged.get_columns(), arranged.height)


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

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        row = Row([inputs[column] for column in fitted.columns])
        if self.method == "interpolate":
            fills = {column: row.interpolated(place) for place, column in enumerate(fitted.columns)}
        else:
            fill = row.sum / row.size if self.method == "mean" else getattr(row, self.method)
            fills = dict.fromkeys(fitted.columns, named(self.method, fill))
        return self.each(inputs, fitted, lambda x: x.number.fill(fills[x.name]))
