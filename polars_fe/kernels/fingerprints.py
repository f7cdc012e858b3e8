"""Hashes of values, which are the same on any machine and in any version of polars."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

Words = NDArray[np.uint64]

_NOISY_BITS = np.uint64(24)
"""The last bits of a fraction, in which two runs of an earlier step may differ."""


@inlined
def _scrambled(word: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def words_of_floats(values: Floats, words: Words) -> None:
    """A whole number gets the word that it has as an integer. NaN gets any."""
    half = np.uint64(1) << (_NOISY_BITS - np.uint64(1))
    for row in range(len(values)):
        bits = (np.float64(values[row]).view(np.uint64) + half) >> _NOISY_BITS << _NOISY_BITS
        value = values[row] if values[row] == np.floor(values[row]) else np.uint64(bits).view(np.float64)
        is_whole = value == np.floor(value) and abs(value) < 2.0**63
        words[row] = np.uint64(np.int64(value)) if is_whole else bits


@kernel
def words_of_texts(ends: NDArray[np.int64], data: NDArray[np.uint8], words: Words) -> None:
    """FNV-1a of each run of bytes. `ends` starts with where the first begins."""
    for row in range(len(words)):
        word = np.uint64(0xCBF29CE484222325)
        for at in range(ends[row], ends[row + 1]):
            word = (word ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        words[row] = word


@kernel
def add_column(words: Words, missing: NDArray[np.bool_], salt: np.uint64, plain: Words, named: Words) -> None:
    """Add a column to each row's two sums. The terms have 48 bits, so that the sums do not wrap."""
    for row in range(len(words)):
        term = np.uint64(0) if missing[row] else _scrambled(words[row])
        plain[row] += term >> np.uint64(16)
        named[row] += (term * salt) >> np.uint64(16)


@kernel
def number_copies(keys: Words, distinct: int, numbers: Integers, firsts: Integers) -> None:
    """For each key, how many equal ones come before it, and the row of the first. The keys are random already."""
    size = 2
    while size < 2 * distinct:
        size *= 2
    # A key, its first row and its count share a line of the cache.
    table = np.zeros((size, 3), np.int64)
    for row in range(len(keys)):
        key = np.int64(keys[row])
        slot = key & (size - 1)
        while table[slot, 2] and table[slot, 0] != key:
            slot = (slot + 1) & (size - 1)
        if not table[slot, 2]:
            table[slot, 0], table[slot, 1] = key, row
        numbers[row], firsts[row] = table[slot, 2], table[slot, 1]
        table[slot, 2] += 1
