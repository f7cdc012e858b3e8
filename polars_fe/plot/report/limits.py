"""The limits that the findings, the marks and the charts of a report share."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from polars_fe.errors import FeatureError, quote
from polars_fe.plot.report.blocks import Cell

SLOPES = (0.8, 1.25)
"""The least and the greatest calibration slope."""


class Limits(NamedTuple):
    psi_watch: float = 0.1
    psi_shift: float = 0.25
    auc: float = 0.6
    auc_fall: float = 0.05
    rate_gap: float = 0.2
    p_value: float = 0.05
    vif: float = 5
    iv: float = 1

    @classmethod
    def of(cls, given: Mapping[str, float] | None) -> "Limits":
        for name, limit in (given or {}).items():
            if name not in cls._fields:
                raise FeatureError(f"`limits` has no {name!r}; choose from {quote(cls._fields, len(cls._fields))}")
            is_share = name in ("auc", "auc_fall", "p_value")
            if not 0 <= limit < math.inf or (is_share and limit > 1):
                allowed = "from 0 to 1" if is_share else "finite, and 0 or more"
                raise FeatureError(f"the limit {name!r} must be {allowed}; got {limit}")
        limits = cls(**given or {})
        if limits.psi_watch > limits.psi_shift:
            problem = f"the limit 'psi_watch', {limits.psi_watch:g}, is over 'psi_shift', {limits.psi_shift:g}"
            raise FeatureError(f"{problem}; give both")
        return limits

    def psi_cell(self, psi: float) -> Cell:
        if psi > self.psi_shift:
            return Cell(f"▲ {psi:.3f}", "number shifted")
        return Cell(f"△ {psi:.3f}", "number watched") if psi > self.psi_watch else Cell(f"{psi:.3f}", "number")
