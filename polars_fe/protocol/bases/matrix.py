"""Verbs that learn from several columns together, and apply a kernel to each batch of rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.plan import Plan
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.outputs import schema_of
from polars_fe.protocol.step import Context, Fitted, State, Step
from polars_fe.runtime.frames import Frame, frame_of, read

Results = Sequence[pl.Series | NDArray[np.generic]]
"""One per output, in order. NaN in an array becomes null."""


def as_matrix(frame: pl.DataFrame, columns: Sequence[str]) -> Floats:
    """Those columns as a writable, C-ordered array, with NaN where missing."""
    matrix = np.empty((frame.height, len(columns)))
    for index, name in enumerate(columns):
        matrix[:, index] = frame[name].cast(pl.Float64).to_numpy()
    return matrix


class MatrixStep(Step[State], accepts=NUMBERS_AND_FLAGS, costly=True, differs_in_training=True):
    """A step that learns from several columns together, as a model does. Supply three methods:

    - `outputs(schema, columns, state)` lists an `fe.Output` for each new column. Before the fit, `state` is None.
    - `learn(frame, columns, labels)` returns plain data. The frame holds the step's columns, in memory.
    - `apply(batch, fitted)` returns an array or a Series for each output. `fitted.state` is what was learned. The batch
      may be empty, and a row's result must depend on that row alone.

    Such a step cannot be exported.

    >>> import numpy as np
    >>> class Distance(fe.MatrixStep):
    ...     def outputs(self, schema, columns, state):
    ...         return [fe.Output("distance", pl.Float64())]
    ...
    ...     def learn(self, frame, columns, labels):
    ...         return np.nanmean(frame[columns].to_numpy(), axis=0)
    ...
    ...     def apply(self, batch, fitted):
    ...         return [np.linalg.norm(batch[fitted.columns].to_numpy() - fitted.state, axis=1)]
    >>> fe.Pipeline().add(Distance(), ["a", "b"]).fit_transform(pl.DataFrame({"a": [0, 6], "b": [0, 8]})).rows()
    [(0, 0, 5.0), (6, 8, 5.0)]
    """

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> State:
        raise NotImplementedError

    def apply(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        """The outputs for any batch of rows, possibly none. A row's result depends on that row alone."""
        raise NotImplementedError

    def apply_training(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        """`apply` for a batch of the rows that were fitted, where they differ."""
        return self.apply(batch, fitted)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> State:
        frame = read(frame, [*self.roles.inputs(columns), *self.roles.fit_only])
        return self.learn(frame, columns, self.read_labels(frame))

    def build(self, plan: Plan, fitted: Fitted[State]) -> Mapping[str, pl.Expr]:
        apply = self.apply_training if plan.training else self.apply
        outputs = schema_of(fitted.outputs)

        def call(batch: pl.DataFrame) -> pl.DataFrame:
            results = zip(outputs.items(), apply(batch, fitted), strict=True)
            return frame_of(pl.Series(name, each, nan_to_null=True).cast(dtype) for (name, dtype), each in results)

        return plan.call(
            self.verb, call, {name: plan.column(name).expr for name in fitted.schema}, outputs, rowwise=True
        )
