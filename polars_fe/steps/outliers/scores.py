"""What the scores of whole rows share: they measure distances among the complete rows, and add one column."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import flatten_columns
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.numerics.whitening import ScaledSpace
from polars_fe.records import Record
from polars_fe.runtime.frames import collect
from polars_fe.step.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Fitted


class DistanceScorer(Record):
    space: ScaledSpace
    points: Floats
    """What distances are measured to, placed in `space`. There are none if no training row was complete."""

    def score(self, points: Floats) -> Floats:
        """Of placed points."""
        raise NotImplementedError


State = TypeVar("State", bound=DistanceScorer)


class RowScore(MatrixStep[State]):
    """The verb supplies `learn_points`. A row with a missing or infinite value is not fitted, and scores null.

    Options:

    - `name`: The name of the new column.
    """

    name: str

    def learn_points(self, points: Floats, columns: Sequence[str]) -> State:
        raise NotImplementedError

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        return [Output(self.name, float_dtype(*(schema[name] for name in columns)))]

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> State:
        points = finite_rows(as_matrix(frame, columns))[0]
        return self.learn_points(flatten_columns(points, [frame[name].dtype for name in columns]), columns)

    def apply(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        return [score_finite_rows(batch, fitted.columns, fitted.state, fitted.state.score)]

    def table(self, fitted: Fitted[State]) -> pl.DataFrame:
        space = fitted.state.space
        return pl.DataFrame({"column": fitted.columns, "center": space.centre, "scale": space.scale})


def score_finite_rows(
    batch: pl.DataFrame, columns: Sequence[str], scorer: DistanceScorer, score: Callable[[Floats], Floats]
) -> Floats:
    scores = np.full(batch.height, np.nan)
    if len(scorer.points):
        points, where = finite_rows(as_matrix(batch, columns))
        scores[where] = score(scorer.space.place(points))
    return scores


def finite_rows(matrix: Floats) -> tuple[Floats, Integers | slice]:
    """The rows without a missing or infinite value, and where they are."""
    finite = np.isfinite(matrix)
    where = slice(None) if finite.all() else np.flatnonzero(finite.all(axis=1))
    return matrix[where], where


def sorted_rows(points: Floats) -> Floats:
    """By the first column, then the second and so on: an order that the input's own does not affect."""
    by_first = points.take(np.argsort(points[:, 0]), axis=0)
    if (by_first[1:, 0] != by_first[:-1, 0]).all():
        return by_first
    frame = pl.DataFrame(points, orient="row")
    order = collect(frame.lazy().select(pl.arg_sort_by(frame.columns)))
    return np.asarray(points[order.to_series().to_numpy()])
