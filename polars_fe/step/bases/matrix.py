"""Verbs that learn from several columns together, and apply a kernel to each batch of rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, Kind
from polars_fe.columns.plan import Plan
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import Frame, frame_of, read
from polars_fe.step.layout import schema_of
from polars_fe.step.protocol import Context, Fitted, State, Step

Results = Sequence[pl.Series | NDArray[np.generic]]
"""One per output, in order. NaN in an array becomes null."""


def as_matrix(frame: pl.DataFrame, columns: Sequence[str]) -> Floats:
    """Those columns as a writable, C-ordered array, with NaN where missing."""
    matrix = np.empty((frame.height, len(columns)))
    for index, name in enumerate(columns):
        matrix[:, index] = frame[name].cast(pl.Float64).to_numpy()
    return matrix


class MatrixStep(Step[State]):
    """The verb supplies `outputs`, `learn` and `apply`. Its fit holds its input columns in memory."""

    accepts: ClassVar[frozenset[Kind]] = NUMBERS_AND_FLAGS
    costly: ClassVar[bool] = True

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> State:
        raise NotImplementedError

    def apply(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        """The outputs for any batch of rows, possibly none. A row's result depends on that row alone."""
        raise NotImplementedError

    def apply_training(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        """`apply` for a batch of the rows that were fitted, where they differ."""
        return self.apply(batch, fitted)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> State:
        frame = read(frame, [*self.input_columns(columns), *self.fit_only_columns])
        return self.learn(frame, columns, self.read_labels(frame))

    def build(self, plan: Plan, fitted: Fitted[State]) -> Mapping[str, pl.Expr]:
        return self._map(plan, fitted, self.apply)

    def build_training(self, plan: Plan, fitted: Fitted[State]) -> Mapping[str, pl.Expr]:
        return self._map(plan, fitted, self.apply_training)

    def _map(
        self, plan: Plan, fitted: Fitted[State], apply: Callable[[pl.DataFrame, Fitted[State]], Results]
    ) -> dict[str, pl.Expr]:
        outputs = schema_of(fitted.outputs)

        def call(batch: pl.DataFrame) -> pl.DataFrame:
            results = zip(outputs.items(), apply(batch, fitted), strict=True)
            return frame_of(pl.Series(name, each, nan_to_null=True).cast(dtype) for (name, dtype), each in results)

        return plan.call(
            self.verb, call, {name: plan.column(name).expr for name in fitted.schema}, outputs, rowwise=True
        )
