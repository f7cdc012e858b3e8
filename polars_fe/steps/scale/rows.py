"""Scaling each row to unit length."""

import math
from collections.abc import Sequence
from typing import Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.step.bases.row import RowStep
from polars_fe.step.options import Positive

_POWERS: dict[str, float] = {"l1": 1, "l2": 2, "max": math.inf}


class ScaleRows(RowStep):
    """Divide each row's `columns` by their `norm`: `"l2"` (length), `"l1"` (sum of sizes), `"max"`, or any p over 0.

    Missing and infinite values stay as they are and add nothing to the norm. A row of zeros stays zeros.

    >>> pl.DataFrame({"a": [3, 0], "b": [-4, 0]}).fe.scale_rows(["a", "b"]).rows()
    [(0.6, -0.8), (0.0, 0.0)]
    """

    norm: Literal["l1", "l2", "max"] | Positive = "l2"

    @property
    def power(self) -> float:
        return _POWERS[self.norm] if isinstance(self.norm, str) else self.norm

    def summarize(self, numbers: Sequence[pl.Expr]) -> pl.Expr:
        power = self.power
        sizes = [number.abs() for number in numbers]
        if power == math.inf:
            return pl.max_horizontal(sizes)
        if power == 1:
            return pl.sum_horizontal(sizes)
        # Relative to the largest, the powers neither overflow nor vanish.
        largest = pl.max_horizontal(sizes)
        return (pl.concat_list(sizes) / largest).list.eval(pl.element().pow(power)).list.sum().pow(1 / power) * largest

    def express(self, x: Column, summary: pl.Expr, place: int) -> pl.Expr:
        return pl.when(x.finite.number != 0).then(x.number / summary).otherwise(x.number)
