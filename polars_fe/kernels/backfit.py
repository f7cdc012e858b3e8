"""The pass over the rows that backfitting an additive logistic model makes for each column."""

from polars_fe.kernels.arrays import Bytes, Floats
from polars_fe.kernels.jit import kernel


@kernel
def move_and_sum(odds: Floats, weights: Floats, moved: Bytes, factors: Floats, cells: Bytes, sums: Floats) -> None:
    """Multiply each row's odds by the factor of its cell in the column that last `moved`.

    Then add its expected events, and their variance, to the `sums` of its cell in the next column.
    """
    for row in range(len(odds)):
        own = odds[row] = odds[row] * factors[moved[row]]
        against = 1 / (1 + own)
        expected = weights[row] * own * against
        sums[cells[row], 0] += expected
        sums[cells[row], 1] += expected * against
