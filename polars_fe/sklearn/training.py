"""The features of the training rows, for the model that follows in scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.names import scratch_name
from polars_fe.columns.weights import is_table_of_counts
from polars_fe.engine.final_result import final_frame, final_results
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime.frames import frame_of, read
from polars_fe.scorecard.blocks import Outcomes
from polars_fe.scorecard.cross_fit import CrossFit, can_fold, out_of_fold, refits_of
from polars_fe.scorecard.sources import woe_sources
from polars_fe.steps.numerics.folds import deal_folds

_FOLDS = 5


def training_features(steps: Sequence[Fitted[Any]], given: pl.DataFrame, ids: Sequence[str]) -> pl.DataFrame:
    """Every row, in order, with WOE out of fold: as a training row until a step drops it, and then as a new row.

    Plain `transform` would not do for a dropped row, whose label an earlier step may have learned.
    """
    start = frame = training = given
    concluded = final_results(steps, DeclaredColumns(ids=list(ids) or None))
    rows, copies = np.arange(given.height), dict[tuple[int, str], pl.Series]()
    copied = {refit.place: refit.copied for refit in refits_of(steps)}
    for place, fitted in enumerate(steps):
        copies |= {(place, name): training[name] for name in copied.get(place, ())}
        if fitted.step.traits.drops_rows:
            training, kept = _without_dropped(fitted, training)
            rows, copies = rows[kept], {key: copy[kept] for key, copy in copies.items()}
        else:
            training = fitted.transform_training(training)
        # A card is itself the model that follows, and has its own folds.
        if place > max(concluded, default=-1) and (woe := list(woe_sources([fitted]))):
            training = training.with_columns(_out_of_fold(steps[: place + 1], woe, copies, given[rows], ids))
        sources = np.arange(given.height)
        sources[rows] = given.height + np.arange(len(rows))
        frame = training if len(rows) == given.height else pl.concat([fitted.transform(frame), training])[sources]
        if place in concluded:
            start = frame = final_frame(concluded[place], start, frame)
            training = frame[rows]
    return frame


def _without_dropped(fitted: Fitted[Any], training: pl.DataFrame) -> tuple[pl.DataFrame, Integers]:
    """The training rows after a step that drops some, and the places of those that it keeps."""
    index = scratch_name("row", training.schema)
    training = fitted.transform_training(training.with_row_index(index))
    return training.drop(index), training[index].to_numpy().astype(np.int64)


def _out_of_fold(
    steps: Sequence[Fitted[Any]],
    names: Sequence[str],
    copies: dict[tuple[int, str], pl.Series],
    given: pl.DataFrame,
    ids: Sequence[str],
) -> list[pl.Series]:
    """The WOE columns of the last step. There are none if the events are too few to fold.

    Nor can a line of a table of counts be held out: it would get the WOE of the other outcome's lines.
    """
    step, place = steps[-1].step, len(steps) - 1
    labels = step.read_labels(frame_of(copies[place, name] for name in step.roles.labels))
    features = (column for column in given if column.name not in step.roles.labels)
    dealt = deal_folds(features, read(given, [name for name in ids if name in given]), labels, _FOLDS, 0)
    if not can_fold(labels, dealt):
        return []
    places = {key: str(number) for number, key in enumerate(copies)}
    frame = frame_of(copy.alias(places[key]) for key, copy in copies.items())
    cross_fit = CrossFit(steps, names, frame, places)
    if labels.weights is not None and is_table_of_counts(labels, cross_fit.fingerprints().named):
        return []
    [columns] = out_of_fold([cross_fit], Outcomes(labels, dealt), _FOLDS, None, Context())
    return [pl.Series(name, woe[codes]) for name, (codes, woe, _) in zip(names, columns, strict=True)]
