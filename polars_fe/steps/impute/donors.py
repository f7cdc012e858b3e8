"""Estimating a value from the nearest points that have one."""

import numpy as np

from polars_fe.columns.row_finder import RowFinder
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.steps.numerics.cells import homes_in_tree
from polars_fe.steps.numerics.neighbours import MAX_EXPONENT, NeighbourIndex

_BATCH = 2**10
# A search by cells lists so many more than k points, to see whether the ties with the k-th have ended.
_SPARE = 4
# A query that ties with this many points is remembered, or every batch of rows would read them all again.
_MANY_TIES = 2**8
_MOST_REMEMBERED = 2**16


class DonorIndex(NeighbourIndex):
    """Standardized points with a value each. With `classes`, the values are codes under that number.

    With `counts`, each point stands for so many donors, at least 1.
    """

    takes_gaps = True

    def __init__(
        self,
        points: Floats,
        values: Floats,
        k: int,
        classes: int = 0,
        *,
        counts: Floats | None = None,
        advice: str = "",
    ) -> None:
        # Donors at one point (and of one class) are merged, or every query near a pile would visit all of it.
        firsts = RowFinder(np.column_stack([points, values]) if classes else points).firsts
        counts = np.ones(len(values)) if counts is None else counts
        copies = np.bincount(firsts, counts).astype(np.float64)
        kept = np.flatnonzero(copies)
        # Offsets from the first value keep the mean of equal values exact.
        offsets = np.bincount(firsts, (values - values[firsts]) / (copies[firsts] / counts))
        super().__init__(points[kept], advice=advice)
        self._values, self._copies = values[kept] + offsets[kept], copies[kept]
        self._k, self._classes = min(k, int(np.floor(self._copies).sum())), classes
        self.listed = min(k + _SPARE, self.size)
        """How many points a search by cells lists."""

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
        remembered: dict[bytes, float] = self._part(("remembered", self._probes), dict)
        if remembered:
            estimates[firsts] = [remembered.get(point.tobytes(), np.nan) for point in points[firsts]]
            firsts = firsts[np.isnan(estimates[firsts])]
        estimates[firsts], neighbours = self._search(points[firsts])
        for row in firsts[neighbours >= self._k + _MANY_TIES]:
            if len(remembered) < _MOST_REMEMBERED:
                remembered[points[row].tobytes()] = estimates[row]
        return estimates[originals]

    def _search(self, points: Floats) -> tuple[Floats, Integers]:
        """Each point's estimate, and from how many neighbours."""
        from polars_fe.kernels.estimate import estimate

        limit = np.ldexp(1.0, MAX_EXPONENT - max(self._shift, 0))
        queries = np.ldexp(points.clip(-limit, limit), self._shift)
        estimates, neighbours = np.empty(len(queries)), np.empty(len(queries), np.int64)

        if not len(queries):
            return estimates, neighbours
        tree, cells = self._tree, None if self._tree_is_quicker(self.listed, queries) else self._cells(self.listed)
        leaves = None if cells is None else self._part("leaves", lambda: homes_in_tree(tree, 1))

        def search(batch: Integers) -> None:
            shortlists = np.full((len(batch), 1), -1)
            if cells is not None and leaves is not None:
                squares, rows = cells.nearest(queries[batch], self.listed, probes=self._probes)
                shortlists = np.where(self._have_a_say(squares, rows), leaves[rows], -1)
            estimates[batch], neighbours[batch] = estimate(
                tree, self._values, self._copies, self._classes, self._k, queries[batch], shortlists
            )

        if cells is None:
            # Points in one cell of a grid go together, and find their leaves in the cache.
            self._in_batches(search, np.split(np.lexsort(points.round().T), range(_BATCH, len(points), _BATCH)))
        else:
            self._in_batches(search, self._batches(self.listed, cells.homes_of(queries)))
        return estimates, neighbours

    def _have_a_say(self, squares: Floats, rows: Integers) -> Flags:
        """Which of the listed points are as near as the k-th. None is, where more such may follow the list."""
        from polars_fe.kernels.estimate import TIE

        kth = (np.cumsum(np.floor(self._copies[rows]), axis=1) < self._k).sum(axis=1, keepdims=True)
        near = squares <= np.take_along_axis(squares, kth, axis=1) * TIE
        return np.asarray(near & ~near[:, -1:])
