"""Random numbers that follow from a seed and a position or a row alone, on any machine or library version."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers

Keys = NDArray[np.uint64]
"""A hash for each row, from which its draws follow."""

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 2**14  # Stays in the processor's cache through all the passes.


def splitmix64(count: int, seed: int) -> NDArray[np.uint64]:
    """The first `count` outputs of SplitMix64 (Steele, Lea and Flood, 2014): a hash of each position and the seed."""
    return splitmix64_at(np.arange(count, dtype=np.uint64), seed)


def splitmix64_at(positions: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """The outputs of SplitMix64 at these positions, counted from 0."""
    hashes = positions + np.uint64(1)
    for start in range(0, len(hashes), _BLOCK):
        block = hashes[start : start + _BLOCK]
        block *= _GOLDEN_RATIO
        block += np.uint64(seed)
        scramble(block)
    return hashes


def sample_of(size: int, count: int, seed: int) -> Integers:
    """Up to `count` different positions under `size`, in random order."""
    hashes = splitmix64(size, seed)
    chosen = np.argpartition(hashes, count)[:count] if count < size else np.arange(size)
    return chosen[np.argsort(hashes[chosen])]


def scramble(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function, in place."""
    states ^= states >> np.uint64(30)
    states *= np.uint64(0xBF58476D1CE4E5B9)
    states ^= states >> np.uint64(27)
    states *= np.uint64(0x94D049BB133111EB)
    states ^= states >> np.uint64(31)
    return states


def row_keys(matrix: Floats, seed: int) -> Keys:
    """A hash of each row's contents."""
    keys = np.full(len(matrix), seed, np.uint64)
    for column in matrix.T:
        # NaN and zero each have several bit patterns.
        keys = branch(keys ^ np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64), 0)
    return keys


def branch(keys: Keys, number: int | Integers) -> Keys:
    """Other keys, independent for each `number`."""
    return scramble(keys + (np.array(number, np.uint64, ndmin=1) + np.uint64(1)) * _GOLDEN_RATIO)


def uniform(keys: Keys) -> Floats:
    """Strictly between 0 and 1."""
    return ((keys >> np.uint64(12)) + 0.5) / 2.0**52


def choose(weights: Floats, keys: Keys) -> Integers:
    """For each row, a column drawn in proportion to its weight."""
    ends = np.cumsum(weights, axis=1)
    chosen: Integers = (ends < uniform(keys)[:, None] * ends[:, -1:]).sum(axis=1)
    return chosen
