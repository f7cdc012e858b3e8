"""A column's WOE out of fold: each row gets that of bins which were cut and counted on the other folds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups, rounded, special_numbers
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.values import Values


class Fold(NamedTuple):
    rows: Integers
    labels: Labels


def woe_out_of_fold(
    step: BinningStep, published: Bins, x: Values, labels: Labels, folds: Sequence[Fold]
) -> tuple[NDArray[Any], Floats]:
    """A code for each row, and the WOE of each code. The rows are counted once in all and once by fold."""
    x = step.as_meant(x)
    whole = step.count(x, labels)
    found = []
    for fold in folds:
        own = x._replace(array=x.array[fold.rows])
        bins = _refit(step, published, whole.less(step.count(own, fold.labels)))
        found.append((slots_of(bins.partition, own), bins.evidence[bins.bin_of_slot]))
    return coded_by_fold(found, [fold.rows for fold in folds])


def coded_by_fold(
    found: Sequence[tuple[NDArray[Any], Floats]], members: Sequence[Integers]
) -> tuple[NDArray[Any], Floats]:
    """The codes and WOE of the `members` of each fold, as those of all rows."""
    starts = np.cumsum([0, *(len(woe) for _, woe in found)])
    coded = np.zeros(sum(map(len, members)), np.min_scalar_type(starts[-1]))
    for rows, start, (codes, _) in zip(members, starts, found, strict=False):
        coded[rows] = codes + np.int32(start)
    return coded, np.concatenate([woe for _, woe in found])


def _refit(step: BinningStep, published: Bins, tally: Tally) -> Bins:
    if step.supervised:
        with suppress(FeatureError):  # `merge` may name a bin that these rows do not make.
            return step.fill(step.divide(tally), tally)
    return step.fill(published.partition, tally)


def slots_of(partition: Intervals | LevelGroups, x: Values) -> NDArray[np.int32]:
    from polars_fe.kernels.counts import place_among

    if isinstance(partition, LevelGroups):
        assert x.levels is not None
        by_level = np.append(partition.slots_of(x.levels), partition.slots.missing)
        return np.asarray(by_level.astype(np.int32)[np.fmin(x.array, x.levels.len()).astype(np.intp)])
    slots = np.empty(len(x.array), np.int32)
    place_among(x.array, rounded(partition.cuts, float32=partition.float32), partition.closed == "right", slots)
    for slot, code in zip(partition.slots.special, special_numbers(partition.special, x.dtype), strict=True):
        slots[x.array == code] = slot
    slots[np.isnan(x.array)] = partition.slots.missing
    return slots
