"""A column's WOE out of fold: each row gets it from bins that were fitted without the row's fold."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Bytes, Floats
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.tables import RowLabels
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.values import Values


class FoldedLabels:
    """A binary target and the fold of each row, prepared once for all columns."""

    def __init__(self, labels: Labels, dealt: Bytes) -> None:
        assert labels.codes is not None
        filled = np.array([(dealt == fold).any() for fold in range(int(dealt.max()) + 1)])
        self.labels = labels
        self.dealt = dealt if filled.all() else (filled.cumsum() - 1).astype(np.uint8)[dealt]
        """Each row's fold, among those that have rows."""
        # The code -1 of a row without a target has every bit set, and so stays as it is.
        by_fold = RowLabels(2 * self.dealt | labels.codes.view(np.uint8), labels.weights, 2, int(filled.sum()))
        self.by_fold = by_fold._replace(sizes=by_fold.count_rows())


def woe_out_of_fold(step: BinningStep, published: Bins, x: Values, folded: FoldedLabels) -> tuple[NDArray[Any], Floats]:
    """A code for each row, and the WOE of each code. Every fold has codes of its own."""
    x = step.as_meant(x)._replace(is_spare=False)
    inflation, folds = step.inflation_in(x, folded.labels), range(folded.by_fold.folds)
    partitions: list[Any] = []
    woe = []
    for tally in Tally.without_folds(x, "binary", folded.by_fold, step.special_values(x), folds):
        rest, bins = tally._replace(inflation=inflation), None
        if step.supervised:
            with suppress(FeatureError):  # `merge` may name a bin that these rows do not make.
                bins = step.fill(step.divide(rest), rest)
        bins = bins or step.fill(published.partition, rest)
        partitions.append(bins.partition)
        woe.append(bins.evidence[bins.bin_of_slot])
    dtype = np.min_scalar_type(sum(map(len, woe)))
    return published.partition.slots_by_fold(partitions, x, folded.dealt, dtype), np.concatenate(woe)
