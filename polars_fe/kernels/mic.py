"""The search behind the maximal information coefficient: ApproxMaxMI of Reshef and others (2011)."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel


@kernel
def equal_parts(sizes: Integers, parts: int) -> Integers:
    """The part of each run of rows, when runs stay whole and there are at most `parts` of near equal size."""
    result = np.empty(len(sizes), np.int64)
    left = sizes.sum()
    part, filled, wanted = 0, 0, left / parts
    for run, size in enumerate(sizes):
        if filled and abs(filled + size - wanted) >= abs(filled - wanted):
            part, filled = part + 1, 0
            wanted = left / (parts - part)
        result[run] = part
        filled += size
        left -= size
    return result


@kernel
def clump_sizes(ties: Integers, bands: Integers) -> Integers:
    """Join neighbouring runs of tied rows that lie wholly in one band: no best cut falls between those."""
    sizes, count, start, previous = np.zeros(len(ties), np.int64), 0, 0, -1
    for size in ties:
        band = bands[start]
        for row in range(start + 1, start + size):
            if bands[row] != band:
                band = -1
        if band < 0 or band != previous:
            count += 1
        sizes[count - 1] += size
        start, previous = start + size, band
    return sizes[:count]


@kernel
def most_information(running: Integers, columns: int, n_log_n: Floats) -> Floats:
    """The greatest mutual information with the bands when there are at most 1, 2, ... `columns` columns.

    `running` counts each band's rows before every allowed edge. `n_log_n` is that function of every count.
    """
    edges, bands = running.shape
    best = np.full((edges, columns + 1), -np.inf)
    best[0] = 0.0
    for end in range(1, edges):
        for start in range(end):
            gain, size = 0.0, 0
            for band in range(bands):
                count = running[end, band] - running[start, band]
                gain += n_log_n[count]
                size += count
            gain -= n_log_n[size]
            before, after = best[start], best[end, 1:]
            for used in range(min(columns, end)):
                after[used] = max(after[used], before[used] + gain)
        for used in range(end, columns):
            best[end, used + 1] = best[end, used]
    information: Floats = (best[-1, 1:] - best[-1, 1]) / running[-1].sum()
    return information
