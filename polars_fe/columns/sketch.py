"""Remembering which levels were seen without keeping them: a Bloom filter over hashes that no release will change."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags

Hashes = NDArray[np.uint32]
"""Two for each level."""
Sketch = NDArray[np.uint8]

# With these, under 1% of new levels pass for known ones. The spare bytes make that far rarer among few levels.
_BITS_PER_LEVEL = 10
_PROBES = 7
_SPARE_BYTES = 256


def hashes_of(levels: Iterable[str]) -> Hashes:
    digests = b"".join(blake2b(level.encode(), digest_size=8).digest() for level in levels)
    return np.frombuffer(digests, "<u4").reshape(-1, 2)


def sketch_of(hashes: Hashes) -> Sketch:
    bits = np.zeros(8 * (_SPARE_BYTES + _BITS_PER_LEVEL * len(hashes) // 8), bool)
    bits[_places(hashes, len(bits))] = True
    return np.packbits(bits)


def levels_in(sketch: Sketch) -> int:
    """How many levels it was made of."""
    return -(-8 * (len(sketch) - _SPARE_BYTES) // _BITS_PER_LEVEL)


def holds(sketch: Sketch, hashes: Hashes) -> Flags:
    """True for every level that the sketch was made of, and for hardly any other."""
    bits = np.unpackbits(sketch)
    found: Flags = np.asarray(bits[_places(hashes, len(bits))].all(axis=1))
    return found


def _places(hashes: Hashes, bits: int) -> NDArray[np.int64]:
    start, stride = hashes.astype(np.int64).T[:, :, None]
    probes = np.arange(_PROBES)
    places: NDArray[np.int64] = (start + probes * stride + probes**3) % bits
    return places
