"""Random numbers that follow from a position and a seed alone, on any machine and with any library version."""

import numpy as np
from numpy.typing import NDArray

_BLOCK = 2**14  # Stays in the processor's cache through all the passes.


def splitmix64(count: int, seed: int) -> NDArray[np.uint64]:
    """The first `count` outputs of SplitMix64 (Steele, Lea and Flood, 2014): a hash of each position and the seed."""
    hashes = np.arange(1, count + 1, dtype=np.uint64)
    for start in range(0, count, _BLOCK):
        block = hashes[start : start + _BLOCK]
        block *= np.uint64(0x9E3779B97F4A7C15)
        block += np.uint64(seed)
        block ^= block >> np.uint64(30)
        block *= np.uint64(0xBF58476D1CE4E5B9)
        block ^= block >> np.uint64(27)
        block *= np.uint64(0x94D049BB133111EB)
        block ^= block >> np.uint64(31)
    return hashes
