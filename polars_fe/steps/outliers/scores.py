"""What the scores of whole rows share: they measure distances among the complete rows, and add one column."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import flatten_columns
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import weighted_part, weights_at
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record
from polars_fe.steps.numerics.whitening import ScaledSpace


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
    weight: str | None = None

    def learn_points(self, points: Floats, weights: Floats | None, columns: Sequence[str]) -> State:
        """From the complete rows. Any weights are over 0."""
        raise NotImplementedError

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        return [Output(self.name, float_dtype(*(schema[name] for name in columns)))]

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> State:
        points, weights = complete_rows(frame, columns, labels.weights)
        return self.learn_points(flatten_columns(points, [frame[name].dtype for name in columns]), weights, columns)

    def apply(self, batch: pl.DataFrame, fitted: Fitted[State]) -> Results:
        return [score_finite_rows(batch, fitted.columns, fitted.state, fitted.state.score)]

    def learned_table(self, fitted: Fitted[State]) -> pl.DataFrame:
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


def complete_rows(frame: pl.DataFrame, columns: Sequence[str], weights: Floats | None) -> tuple[Floats, Floats | None]:
    """The finite rows of a weight over 0, and their weights."""
    frame, weights = weighted_part(frame, weights)
    points, where = finite_rows(as_matrix(frame, columns))
    return points, weights_at(weights, where)
