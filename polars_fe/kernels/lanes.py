"""Neighbouring values that a kernel works on at once. This module does not import numba.

In Python they are a short array. Compiled, they are vector registers (`vectors.py`), which numba does not keep a loop's
values in by itself. They have `+ - * /`, `abs` and the comparisons, and a `Mask` has `& | ~`. None changes in place.
"""

from typing import Any

import numpy as np

from polars_fe.kernels.arrays import Flags, Floats, array_at

LANES = 32
ACROSS = 4
"""The lanes of `load_across`, which mix with numbers but not with longer lanes."""
Lanes = Floats
Mask = Flags

_BITS = 1 << np.arange(LANES)


def load(address: int, dtype: Any = np.float64) -> Lanes:
    """The numbers there, as floats."""
    return array_at(address, LANES, dtype).astype(np.float64)


def load_across(address: int, step: int) -> Lanes:
    """A few floats that lie `step` floats apart, such as one row of several columns."""
    return array_at(address, (ACROSS - 1) * step + 1, np.float64)[::step].copy()


def store(values: Lanes, address: int, dtype: Any = np.float64) -> None:
    array_at(address, len(values), dtype)[:] = values


def spread(value: float) -> Lanes:
    return np.full(LANES, value)


def where(mask: Mask, chosen: Lanes | float, other: Lanes | float) -> Lanes:
    return np.where(mask, chosen, other)


def mask_of(bits: int) -> Mask:
    """From the lowest bits, the first lane first."""
    return np.asarray(bits & _BITS != 0)


def bits_of(mask: Mask) -> int:
    return int(_BITS[mask].sum())


def count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))
