"""Rank correlations of one column with several, each over the rows that the pair shares.

A column is a row of `codes`: dense ranks from 1, with 0 where missing. `tops` holds each column's highest code.
Without `weights`, each row counts once.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

Codes = NDArray[np.uint32]


@inlined
def _weight(weights: Floats | None, row: int) -> float:
    if weights is None:
        return 1.0
    return float(weights[row])


@kernel
def spearman_with(codes: Codes, tops: Integers, column: int, others: Integers, weights: Floats | None) -> Floats:
    """Both columns are ranked again among the shared rows, in linear time."""
    result, x = np.zeros(len(others)), codes[column]
    x_ranks, y_ranks = np.empty(codes.shape[1] + 1), np.empty(codes.shape[1] + 1)
    for place in range(len(others)):
        y, shared = codes[others[place]], 0.0
        x_ranks[: tops[column] + 1] = 0.0
        y_ranks[: tops[others[place]] + 1] = 0.0
        for row in range(len(x)):
            both = ((x[row] != 0) & (y[row] != 0)) * _weight(weights, row)
            x_ranks[x[row]] += both
            y_ranks[y[row]] += both
            shared += both
        spread = _centre_ranks(x_ranks, tops[column], shared) * _centre_ranks(y_ranks, tops[others[place]], shared)
        total = 0.0
        for row in range(len(x)):
            total += _weight(weights, row) * x_ranks[x[row]] * y_ranks[y[row]]
        result[place] = total / np.sqrt(spread) if spread > 0 else 0.0
    return result


@kernel
def _centre_ranks(counts: Floats, top: int, shared: float) -> float:
    """Turn each code's count into its mid-rank less the mean rank; return their sum of squares."""
    below, squares = -shared / 2, 0.0
    for code in range(1, top + 1):
        count = counts[code]
        counts[code] = below + count / 2
        squares += count * counts[code] ** 2
        below += count
    return squares


@kernel
def kendall_with(
    codes: Codes, tops: Integers, column: int, others: Integers, order: Integers, weights: Floats | None
) -> Floats:
    """Tau-b. `order` sorts the column's present rows; a Fenwick tree counts the lower rows met so far."""
    result, x = np.zeros(len(others)), codes[column]
    tree, equal = np.empty(codes.shape[1] + 1), np.empty(codes.shape[1] + 1)
    for place in range(len(others)):
        y, top = codes[others[place]], tops[others[place]]
        tree[: top + 1] = 0
        equal[: top + 1] = 0
        balance = x_untied = y_untied = met = 0.0
        start = 0
        for end in range(len(order)):
            code = np.int64(y[order[end]])
            if code:
                lower, node = 0.0, code - 1
                while node:
                    lower += tree[node]
                    node &= node - 1
                weight = _weight(weights, order[end])
                x_untied += weight * met
                balance += weight * (2 * lower + equal[code] - met)
            if end + 1 < len(order) and x[order[end + 1]] == x[order[end]]:
                continue
            # Rows that tie in this column enter together, so that they are not compared.
            for row in order[start : end + 1]:
                node = np.int64(y[row])
                if node:
                    weight = _weight(weights, row)
                    y_untied += weight * (met - equal[node])
                    equal[node] += weight
                    met += weight
                    while node <= top:
                        tree[node] += weight
                        node += node & -node
            start = end + 1
        if x_untied and y_untied:
            result[place] = balance / np.sqrt(x_untied * y_untied)
    return result
