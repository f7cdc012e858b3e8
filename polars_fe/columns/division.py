"""Division that gives a row the same bits in any batch.

polars divides a batch by a constant through its reciprocal, but one row exactly: 49 / 49 is under 1 in the one and 1
in the other. Equal values must stay equal, or a later binner could cut between them.
"""

import polars as pl


def divisor(top: pl.Expr, bottom: pl.Expr | float) -> pl.Expr:
    """A float `bottom` spread over the rows of `top`, so that `/` and `%` are exact even if it is a constant."""
    return top.is_null().cast(pl.Float64) + bottom


def divide(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    """Exact, and null where `bottom` is 0."""
    return top / divisor(top, pl.when(bottom != 0).then(bottom))
