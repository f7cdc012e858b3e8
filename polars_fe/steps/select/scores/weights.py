"""The weights that a score and its test are given. Every row here has a target, and a weight over 0."""

import numpy as np

from polars_fe.columns.sampling import by_effective_size, inflation, is_table_of_counts
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.numerics.pairwise import mid_ranks

_FEW_OUTCOMES = 20


def at_least_rows(weights: Floats) -> Floats:
    """Scaled up if they average under 1, since shares that sum to 1 would leave no degrees of freedom."""
    return weights / min(float(weights.mean()), 1)


def as_seen(labels: Labels, cells: Floats, *, by_ranks: bool) -> Labels:
    """With weights that sum to the rows really seen. One weight for each class changes no test."""
    weights, codes = labels.weights, labels.codes
    assert weights is not None
    if codes is None:
        outcomes, places = np.unique(labels.numbers(), return_inverse=True)
        if len(outcomes) > _FEW_OUTCOMES:
            tested = labels._replace(values=mid_ranks(labels.numbers(), weights)) if by_ranks else labels
            return labels._replace(weights=weights / inflation(tested, cells))
        codes = places.astype(np.int8)
    if is_table_of_counts(Labels("classes", codes=codes, weights=weights), cells):
        return labels
    return labels._replace(weights=by_effective_size(codes, weights))
