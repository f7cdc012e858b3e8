"""Numbering the pairs of two small codes without hashing them."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags
from polars_fe.kernels.tiers import kernel_when_needed

Codes = NDArray[np.uint32]


@kernel_when_needed
def mark_pairs(firsts: Codes, seconds: Codes, seen: Flags) -> None:
    for row in range(len(firsts)):
        seen[firsts[row], seconds[row]] = True


@kernel_when_needed
def number_pairs(firsts: Codes, seconds: Codes, numbers: Codes, out: Codes) -> None:
    for row in range(len(firsts)):
        out[row] = numbers[firsts[row], seconds[row]]
