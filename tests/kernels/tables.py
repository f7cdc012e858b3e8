"""Random count tables, and exact arithmetic on their bins."""

from fractions import Fraction
from itertools import pairwise

import numpy as np

NO_LIMIT = 2**62


def random_table(rng, classes=2, most_rows=40):
    """Mostly tiny counts, so that ties are everywhere. No row is empty."""
    rows = rng.integers(0, most_rows + 1)
    table = rng.integers(0, rng.choice([2, 3, 5, 40]), (rows, classes))
    table[:, 1] *= rng.random(rows) < np.linspace(*rng.random(2), rows) + 0.2
    return table[table.any(axis=1)].astype(float)


def bins_of(table, cuts):
    return [table[start:end].sum(axis=0).astype(int).tolist() for start, end in pairwise([0, *cuts, len(table)])]


def keeps_trend(bins, trend):
    return trend == 0 or all(
        trend * (Fraction(right[1], sum(right)) - Fraction(left[1], sum(left))) > 0 for left, right in pairwise(bins)
    )
