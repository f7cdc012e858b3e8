"""A column's WOE out of fold: each row gets it from bins that were fitted without the row's fold."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.summaries.values import Values


class FoldedLabels:
    """A binary target and the fold of each row, prepared once for all columns."""

    def __init__(self, labels: Labels, dealt: NDArray[np.uint8]) -> None:
        self.labels = labels
        self.members = [np.flatnonzero(dealt == fold) for fold in np.flatnonzero(np.bincount(dealt))]
        self.by_fold = [labels.at(rows) for rows in self.members]


def woe_out_of_fold(step: BinningStep, published: Bins, x: Values, folded: FoldedLabels) -> tuple[NDArray[Any], Floats]:
    """A code for each row, and the WOE of each code. Every fold has codes of its own."""
    x = step.as_meant(x)
    whole, slots, woe = step.count(x, folded.labels), [], []
    for rows, labels in zip(folded.members, folded.by_fold, strict=True):
        own = x._replace(array=x.array[rows])
        rest, bins = whole.less(step.count(own, labels)), None
        if step.supervised:
            with suppress(FeatureError):  # `merge` may name a bin that these rows do not make.
                bins = step.fill(step.divide(rest), rest)
        bins = bins or step.fill(published.partition, rest)
        slots.append(bins.partition.slots_of_rows(own) + np.int32(sum(map(len, woe))))
        woe.append(bins.evidence[bins.bin_of_slot])
    codes = np.zeros(len(x.array), np.min_scalar_type(sum(map(len, woe))))
    for rows, of_fold in zip(folded.members, slots, strict=True):
        codes[rows] = of_fold
    return codes, np.concatenate(woe)
