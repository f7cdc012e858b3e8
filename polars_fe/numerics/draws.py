"""Random numbers that follow from a position and a seed alone, on any machine and with any library version."""

import numpy as np
from numpy.typing import NDArray

_BLOCK = 2**14  # Stays in the processor's cache through all the passes.


def splitmix64(count: int, seed: int) -> NDArray[np.uint64]:
    """The first `count` outputs of SplitMix64 (Steele, Lea and Flood, 2014): a hash of each position and the seed."""
    return splitmix64_at(np.arange(count, dtype=np.uint64), seed)


def splitmix64_at(positions: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """The outputs of SplitMix64 at these positions, counted from 0."""
    hashes = positions + np.uint64(1)
    for start in range(0, len(hashes), _BLOCK):
        block = hashes[start : start + _BLOCK]
        block *= np.uint64(0x9E3779B97F4A7C15)
        block += np.uint64(seed)
        scramble(block)
    return hashes


def scramble(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function, in place."""
    states ^= states >> np.uint64(30)
    states *= np.uint64(0xBF58476D1CE4E5B9)
    states ^= states >> np.uint64(27)
    states *= np.uint64(0x94D049BB133111EB)
    states ^= states >> np.uint64(31)
    return states
