"""The sums and counts behind scores of dependence."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel


@kernel
def group_sums(values: Floats, groups: NDArray[np.signedinteger], count: int) -> Floats:
    """Per group: its first finite value, the count of those, and the sum and squares of their distances from the first.

    Rows of a negative group are skipped. Measured from a member, an offset costs no precision and a constant gives 0.
    """
    sums = np.zeros((count, 4))
    for row in range(len(values)):
        value, group = values[row], groups[row]
        if group < 0 or not np.isfinite(value):
            continue
        if sums[group, 1] == 0:
            sums[group, 0] = value
        distance = value - sums[group, 0]
        sums[group, 1] += 1
        sums[group, 2] += distance
        sums[group, 3] += distance * distance
    return sums


@kernel
def distance_products(x: Floats, y: Floats, ranks: Integers, weights: Floats) -> float:
    """Σ wi wj |xi - xj| |yi - yj| over all i and j, for ascending `x`. `ranks` order `y`, from 0 and without ties.

    A Fenwick tree by rank holds the sums of 1, x, y and xy over the earlier rows (Huo and Székely, 2016).
    """
    tree, earlier, total = np.zeros((len(x) + 1, 4)), np.zeros(4), 0.0
    for row in range(len(x)):
        weight = weights[row]
        terms = (weight, weight * x[row], weight * y[row], weight * x[row] * y[row])
        factors = (terms[3], -terms[2], -terms[1], weight)
        below, node = 0.0, ranks[row]
        while node > 0:
            for term in range(4):
                below += factors[term] * tree[node, term]
            node -= node & -node
        total += 2 * below
        for term in range(4):
            total -= factors[term] * earlier[term]
            earlier[term] += terms[term]
        node = ranks[row] + 1
        while node <= len(x):
            for term in range(4):
                tree[node, term] += terms[term]
            node += node & -node
    return 2 * total


@kernel
def kth_distances(values: Floats, sizes: Integers, neighbours: int) -> Floats:
    """Each value's distance to its k-th nearest in its group, or to the furthest in a smaller group.

    Groups are runs of `sizes`, each ascending.
    """
    distances, start = np.full(len(values), np.inf), 0
    for size in sizes:
        k = min(neighbours, size - 1)
        for row in range(start, start + size):
            for first in range(max(start, row - k), min(row, start + size - 1 - k) + 1):
                reach = max(values[row] - values[first], values[first + k] - values[row])
                distances[row] = min(distances[row], reach)
        start += size
    return distances


@kernel
def count_closer(ascending: Floats, centres: Floats, radii: Floats) -> Integers:
    """How many values are strictly within each radius of its centre, which is one of them and always counts."""
    counts = np.empty(len(centres), np.int64)
    for row in range(len(centres)):
        # Comparing differences, as the radii were made, keeps the neighbour on the boundary out.
        first, end = 0, len(ascending)
        while first < end:
            middle = (first + end) // 2
            first, end = (first, middle) if centres[row] - ascending[middle] < radii[row] else (middle + 1, end)
        last, end = first, len(ascending)
        while last < end:
            middle = (last + end) // 2
            last, end = (middle + 1, end) if ascending[middle] - centres[row] < radii[row] else (last, middle)
        counts[row] = max(last - first, 1)
    return counts
