"""Scaling each row to unit length."""

import math
from collections.abc import Mapping
from typing import Literal

from polars_fe.ops.core import Field, Op, case, extreme, named
from polars_fe.ops.models import total, weighted_sum
from polars_fe.protocol.bases.column import RowStep
from polars_fe.protocol.options import Positive
from polars_fe.protocol.step import Fitted

_POWERS: dict[str, float] = {"l1": 1, "l2": 2, "max": math.inf}


class ScaleRows(RowStep):
    """Divide the values in each row by their norm.

    Missing and infinite values stay as they are and add nothing to the norm. A row of zeros stays zeros.

    Options:

    - `norm`: `"l2"` (the length), `"l1"` (the sum of absolute values), `"max"` (the largest of those), or any p over 0.

    >>> pl.DataFrame({"a": [3, 0], "b": [-4, 0]}).fe.scale_rows(["a", "b"]).rows()
    [(0.6, -0.8), (0.0, 0.0)]
    """

    norm: Literal["l1", "l2", "max"] | Positive = "l2"

    @property
    def power(self) -> float:
        return _POWERS[self.norm] if isinstance(self.norm, str) else self.norm

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        numbers = {name: inputs[name].number for name in fitted.columns}
        sizes = {name: case([(x.finite, abs(x))], 0.0) for name, x in numbers.items()}
        norm = named("norm", self._norm(list(sizes.values())))
        return self.each(inputs, fitted, lambda x: case([(sizes[x.name] > 0, x.number / norm)], x.number))

    def _norm(self, sizes: list[Op]) -> Op:
        largest = extreme("greatest", sizes)
        if self.power == math.inf:
            return largest
        if self.power == 1:
            return weighted_sum(sizes, [1.0] * len(sizes))
        # Relative to the largest, the powers neither overflow nor vanish.
        return total([(size / largest) ** self.power for size in sizes]) ** (1 / self.power) * largest
