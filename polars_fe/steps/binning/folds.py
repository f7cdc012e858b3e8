"""A column's bins out of fold: they are fitted once without the rows of each fold."""

from contextlib import suppress

import numpy as np

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Bytes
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


def bins_out_of_fold(step: BinningStep, published: Bins, x: Values, folded: FoldedLabels) -> list[Bins]:
    """For each fold, the bins of the other rows. The column must be `as_meant`."""
    x = x._replace(is_spare=False)
    inflation, folds, found = step.inflation_in(x, folded.labels), range(folded.by_fold.folds), []
    for tally in Tally.without_folds(x, "binary", folded.by_fold, step.special_values(x), folds):
        rest, bins = tally._replace(inflation=inflation), None
        if step.supervised:
            with suppress(FeatureError):  # `merge` may name a bin that these rows do not make.
                bins = step.fill(step.divide(rest), rest)
        found.append(bins or step.fill(published.partition, rest))
    return found
