"""What scoring methods share: their result, and the rows that they may read."""

from typing import NamedTuple

import numpy as np

from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.summaries.values import Values


class Score(NamedTuple):
    value: float
    p_value: float | None = None
    dof: int = 0
    """The degrees of freedom of a χ² test."""


UNRELATED = Score(0.0, 1.0)
"""What a test says of a column that tells nothing."""


def paired(x: Values, labels: Labels, *, infinite: bool = False) -> tuple[Floats, Floats, Floats | None]:
    """The column, the target and the weights where all are known. Only a method that goes by order takes `infinite`."""
    y = labels.numbers()
    kept = (~np.isnan(x.array) if infinite else np.isfinite(x.array)) & ~np.isnan(y)
    return x.array[kept], y[kept], None if labels.weights is None else labels.weights[kept]


def size_of(values: Floats, weights: Floats | None) -> float:
    """How many rows the values count for, given their weights."""
    return len(values) if weights is None else float(weights.sum())


def vary(*arrays: Floats) -> bool:
    return all(len(each) > 1 and each.min() < each.max() for each in arrays)


def standardized(values: Floats, weights: Floats | None = None) -> Floats:
    """Values that are not constant, scaled to mean 0 and standard deviation 1."""
    if np.abs(values).max() > 1e300:
        values = values * 2.0**-100  # So that no sum overflows.
    centred: Floats = values - np.average(values, weights=weights)
    centred /= np.abs(centred).max()  # So that no square overflows.
    centred -= np.average(centred, weights=weights)
    return centred / float(np.sqrt(np.average(centred * centred, weights=weights)))
