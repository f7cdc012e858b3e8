"""Outliers of one column given others: values that lie far from a regression."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.names import Columns, Schema, check_kinds
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import as_counts
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record
from polars_fe.steps.numerics.whitening import ScaledSpace
from polars_fe.steps.outliers.scores import complete_rows, finite_rows

# In standard deviations of the column. Less is an exact fit, whose residuals are rounding noise.
_LEAST_ERROR = 1e-10


class ResidualModel(Record):
    """A regression of the first of `columns` on the rest, all standardized."""

    columns: list[str]
    count: int
    space: ScaledSpace
    weights: Floats
    """Times a standardized row, they give its residual."""
    error: float

    @classmethod
    def learn(cls, frame: pl.DataFrame, columns: list[str], row_weights: Floats | None) -> "ResidualModel":
        points, row_weights = complete_rows(frame, columns, row_weights)
        if 0 < len(points) <= len(columns):
            raise FeatureError(
                f"needs at least {len(columns) + 1} rows with finite values in all of {quote(columns)}; "
                f"got {len(points)}. Use fewer columns, or fill the gaps first",
                column=columns[0],
            )
        space = ScaledSpace.learn(points, row_weights, standardize=True)
        points, rows = space.place(points), float(len(points))
        if row_weights is not None:
            counts = as_counts(row_weights)
            points, rows = points * np.sqrt(counts)[:, None], counts.sum()
        slopes, _, rank, _ = np.linalg.lstsq(points[:, 1:], points[:, 0], rcond=_LEAST_ERROR)
        weights = np.append(1.0, -slopes)
        error = float(np.sqrt(np.square(points @ weights).sum() / max(rows - rank - 1, 1)))
        return cls(columns=columns, count=len(points), space=space, weights=weights, error=error)

    def score(self, batch: pl.DataFrame) -> Floats:
        scores = np.full(batch.height, np.nan)
        if self.count:
            points, where = finite_rows(as_matrix(batch, self.columns))
            residuals = np.einsum("ij,j->i", self.space.place(points), self.weights)
            scores[where] = np.abs(residuals) / (self.error if self.error > _LEAST_ERROR else 1)
        return scores


class OutlierResidual(MatrixStep[list[ResidualModel]], ColumnStep[list[ResidualModel]]):
    """Add `{column}_residual`: how far each value is from a least-squares regression on other columns.

    The distance is absolute, in residual standard errors, so over 3 is unusual. After an exact fit it is in standard
    deviations of the column instead. A row with a missing or infinite value on either side scores null.

    Options:

    - `using`: The numeric columns to predict from. A column is never used to predict itself.
    - `suffix`: The ending of the new column's name. With None the result replaces the column.

    >>> frame = pl.DataFrame({"age": [20, 30, 40, 50, 60], "pay": [20, 30, 90, 50, 60]})
    >>> frame.fe.outlier_residual("pay", using="age")["pay_residual"].round(2).to_list()
    [0.39, 0.39, 1.55, 0.39, 0.39]
    """

    using: Columns
    suffix: str | None = "_residual"
    weight: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(self.roles.inputs(columns), schema, NUMBERS_AND_FLAGS)

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> list[ResidualModel]:
        return [ResidualModel.learn(frame, self.roles.inputs([column]), labels.weights) for column in columns]

    def apply(self, batch: pl.DataFrame, fitted: Fitted[list[ResidualModel]]) -> Results:
        return [each.score(batch) for each in fitted.state]

    def learned_table(self, fitted: Fitted[list[ResidualModel]]) -> pl.DataFrame:
        rows = [
            (each.columns[0], name, -weight * each.space.scale[0] / scale, each.error * each.space.scale[0])
            for each in fitted.state
            for name, weight, scale in zip(each.columns[1:], each.weights[1:], each.space.scale[1:], strict=True)
        ]
        schema = {"column": pl.String, "using": pl.String, "coefficient": pl.Float64, "residual_error": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")
