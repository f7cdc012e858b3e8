"""What the reductions share: numbered outputs that take the place of the columns, and the rule for rows with gaps."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Schema, free_name
from polars_fe.columns.weights import weighted_part, weights_at
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.bases.matrix import Results, as_matrix
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import State
from polars_fe.runtime.blas import serial_blas
from polars_fe.summaries.moments import check_complete


class Reducing(Widening[State], accepts=NUMBERS_AND_FLAGS):
    """A verb that replaces its columns with numbered components. It supplies `width`, their number.

    Options:

    - `name`: The text that the new columns' names begin with: they are `{name}_1` onwards.
    - `standardize`: Whether to divide each column by its standard deviation first. Use it where the columns' units
      differ.
    """

    name: str
    weight: str | None = None

    def width(self, columns: Sequence[str], state: State | None) -> int:
        raise NotImplementedError

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        width = self.width(columns, state)
        self.check_width(width, "ask for fewer `components`")
        dtype = float_dtype(*(schema[name] for name in columns))
        return [Output(f"{self.name}_{number}", dtype, replaces=columns[0]) for number in range(1, width + 1)]

    def dropped(self, present: Collection[str], columns: Sequence[str], state: State | None) -> Collection[str]:
        return columns


def component_table(name: str, columns: Sequence[str], loadings: Floats, **figures: Floats) -> pl.DataFrame:
    """A row per component: its name, the figures, and its loading on each column."""
    table = {"component": [f"{name}_{number + 1}" for number in range(len(loadings))], **figures}
    taken = {*table, *columns}
    names = [free_name(column, taken) if column in table else column for column in columns]
    return pl.DataFrame(table | dict(zip(names, loadings.T, strict=True)))


def with_fixed_signs(directions: Floats) -> Floats:
    """Each row turned so that its largest entry is positive; among entries equal up to rounding, the first."""
    sizes = np.abs(directions)
    largest = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-8)).argmax(axis=1)
    return np.where(directions[np.arange(len(directions)), largest, None] < 0, -directions, directions) + 0.0


def training_points(
    frame: pl.DataFrame, columns: Sequence[str], weights: Floats | None = None
) -> tuple[Floats, Floats | None]:
    """The complete rows and their weights, sorted, so that their order in the frame cannot steer a random search."""
    frame, weights = weighted_part(frame, weights)
    points = as_matrix(frame, columns)
    finite = np.isfinite(points)
    complete = finite.all(axis=1)
    points, weights = points[complete] + 0.0, weights_at(weights, complete)
    check_complete(columns, frame.height, len(points), frame.height - finite.sum(axis=0))
    order = np.lexsort(points.T)
    return points[order], weights_at(weights, order)


def map_complete_rows(points: Floats, function: Callable[[Floats], Floats]) -> Results:
    """The columns of `function(the finite rows)`, with NaN in the other rows and wherever it overflows."""
    complete = np.isfinite(points).all(axis=1)
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        found = function(points[complete])
    result = np.full((found.shape[1], len(points)), np.nan)
    result[:, complete] = np.where(np.isfinite(found), found, np.nan).T
    return list(result)
