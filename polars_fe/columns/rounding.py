"""Telling rounding error from a real difference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import GLANCE

_FLOAT_DIGITS = 15
_ROUNDINGS = 4
"""How many times the last bit may be off."""


def is_rounding_error(spread: Any, size: Any, dtype: pl.DataType | None = None) -> Any:
    """Whether values of this `size` and `dtype` (Float64) could differ by `spread` through rounding alone.

    The arguments are numbers, arrays or expressions. Only floats are rounded, so for other dtypes it must be 0.
    """
    if dtype is not None and not dtype.is_float():
        return spread <= 0
    precision = np.finfo(np.float32).eps / 2 if dtype == pl.Float32 else np.finfo(np.float64).eps
    return spread <= abs(size) * (_ROUNDINGS * float(precision))


def is_flat(low: Any, high: Any, dtype: pl.DataType | None = None) -> Any:
    """Whether finite values from `low` to `high` are one value, but for rounding."""
    return is_rounding_error(high / 2 - low / 2, high / 2, dtype)


def flattened(values: Floats, dtype: pl.DataType | None = None) -> Floats:
    """With one value for all the finite ones, if they differ only by rounding."""
    for part in (values[:GLANCE], values):
        finite = part[np.isfinite(part)]
        if len(finite) and not is_flat(finite.min(), finite.max(), dtype):
            return values
    return np.where(np.isfinite(values), finite.min(), values) if len(finite) else values


def flatten_columns(matrix: Floats, dtypes: Sequence[pl.DataType]) -> Floats:
    """`flattened` for each column, in place."""
    for column, dtype in zip(matrix.T, dtypes, strict=True):
        if (flat := flattened(column, dtype)) is not column:
            column[:] = flat
    return matrix


def to_decimals(number: pl.Expr, decimals: int | None) -> pl.Expr:
    """A sum or product of Decimals that was taken in floats, rid of its rounding error: 0.1 + 0.2 is 0.3."""
    return number.round(decimals) if decimals else number


def decimals_of(*dtypes: pl.DataType, multiplied: bool = False) -> int | None:
    """The decimals of a sum, or a product, of Decimals and integers. None for other dtypes, or over 15."""
    if not all(dtype.is_decimal() or dtype.is_integer() for dtype in dtypes):
        return None
    scales: list[int] = [getattr(dtype, "scale", 0) for dtype in dtypes]
    decimals = sum(scales) if multiplied else max(scales)
    return decimals if decimals <= _FLOAT_DIGITS else None


def decimals_after(operator: str, left: pl.DataType, right: pl.DataType) -> int | None:
    """`decimals_of` the result of +, -, * or /."""
    return None if operator == "/" else decimals_of(left, right, multiplied=operator == "*")
