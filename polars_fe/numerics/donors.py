"""Estimating a value from the nearest points that have one."""

import numpy as np

from polars_fe.columns.row_finder import RowFinder
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.numerics.neighbours import MAX_EXPONENT, NeighbourIndex
from polars_fe.runtime.threads import parallel_map

_BATCH = 2**10
# A query that ties with this many points is remembered, or every batch of rows would read them all again.
_MANY_TIES = 2**8
_MOST_REMEMBERED = 2**16


class DonorIndex(NeighbourIndex):
    """Standardized points with a value each. With `classes`, the values are codes under that number."""

    def __init__(self, points: Floats, values: Floats, k: int, classes: int = 0) -> None:
        # Donors at one point (and of one class) are merged, or every query near a pile would visit all of it.
        firsts = RowFinder(np.column_stack([points, values]) if classes else points).firsts
        copies = np.bincount(firsts)
        kept = np.flatnonzero(copies)
        # Offsets from the first value keep the mean of equal values exact.
        offsets = np.bincount(firsts, (values - values[firsts]) / copies[firsts])
        super().__init__(points[kept])
        self._values, self._copies = values[kept] + offsets[kept], copies[kept]
        self._k, self._classes = min(k, len(values)), classes
        self._remembered: dict[bytes, float] = {}

    def estimate(self, points: Floats) -> Floats:
        """For each point, the mean of its neighbours' values or their vote, weighted by inverse Euclidean distance.

        A NaN coordinate is left out of the distance. Points as near as the k-th count too, and those at distance zero
        count alone.
        """
        if self._k < 1 or points.shape[1] != self._dimensions:  # The kernel checks no bounds.
            raise ValueError("k must be positive, and points must have as many dimensions as the donors")
        originals = RowFinder(points).firsts
        firsts = np.flatnonzero(originals == np.arange(len(points)))
        estimates = np.full(len(points), np.nan)
        if self._remembered:
            estimates[firsts] = [self._remembered.get(point.tobytes(), np.nan) for point in points[firsts]]
            firsts = firsts[np.isnan(estimates[firsts])]
        # Points in one cell of a grid go together, and find their leaves in the cache.
        firsts = firsts[np.lexsort(points[firsts].round().T)]
        estimates[firsts], neighbours = self._search(points[firsts])
        for row in firsts[neighbours >= self._k + _MANY_TIES]:
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered[points[row].tobytes()] = estimates[row]
        return estimates[originals]

    def _search(self, points: Floats) -> tuple[Floats, Integers]:
        """Each point's estimate, and from how many neighbours."""
        from polars_fe.kernels.estimate import estimate

        limit = np.ldexp(1.0, MAX_EXPONENT - max(self._shift, 0))
        queries = np.ldexp(points.clip(-limit, limit), self._shift)
        estimates, neighbours = np.empty(len(queries)), np.empty(len(queries), np.int64)

        def search_from(start: int) -> None:
            rows = slice(start, start + _BATCH)
            estimates[rows], neighbours[rows] = estimate(
                self._tree, self._values, self._copies, self._classes, self._k, queries[rows]
            )

        parallel_map(search_from, range(0, len(queries), _BATCH))
        return estimates, neighbours
