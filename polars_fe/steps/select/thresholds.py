"""A threshold that is a number, or is relative to the candidates' scores."""

import re

import numpy as np
from numpy.typing import ArrayLike

from polars_fe.errors import FeatureError

_RELATIVE = re.compile(r"(?:(\d*\.?\d+) *\* *)?(mean|median)")


def check_threshold(threshold: float | str | None) -> None:
    if isinstance(threshold, str) and not _RELATIVE.fullmatch(threshold):
        wanted = "a number, 'mean', 'median' or a multiple such as '1.5*mean'"
        raise FeatureError(f"`threshold` must be {wanted}; got {threshold!r}")


def as_number(threshold: float | str, scores: ArrayLike) -> float:
    if not isinstance(threshold, str):
        return float(threshold)
    factor, statistic = _RELATIVE.findall(threshold)[0]
    return float(factor or 1) * float(getattr(np, statistic)(scores))
