"""Neighbouring values that a kernel works on at once. This module does not import numba.

In Python they are a short array. Compiled, they are vector registers (`vectors.py`), in which numba would not keep a
loop's values by itself. They have `+ - * /`, `abs` and the comparisons, and a `Mask` has `&` and `|`. None of these
changes its operands.
"""

from typing import Any

import numpy as np

from polars_fe.kernels.arrays import Flags, Floats, array_at

LANES = 32
QUARTER, ACROSS = LANES // 4, 4
"""The lanes of `quarter` and of `load_across`. Lanes mix only with those of their own width, and with numbers."""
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


def quarter(values: Lanes, at: int) -> Lanes:
    """Quarter number `at`, from 0. Several running totals of this width fit the registers of any processor."""
    return values[at * QUARTER : (at + 1) * QUARTER]


def where(mask: Mask, chosen: Lanes | float, other: Lanes | float) -> Lanes:
    return np.where(mask, chosen, other)


def mask_of(bits: int) -> Mask:
    """From the lowest bits, the first lane first."""
    return np.asarray(bits & _BITS != 0)


def bits_of(mask: Mask) -> int:
    return int(_BITS[: len(mask)][mask].sum())


def ones(bits: int) -> int:
    """How many of these bits are set, in a number that is not negative."""
    return int(bits).bit_count()


def count(mask: Mask) -> int:
    return ones(bits_of(mask))
