"""A small gradient booster on binned columns, and a screen of formulas on its residuals. Cell 0 is for gaps."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

Cells = NDArray[np.uint8]

PLUS, MINUS, TIMES, OVER, LEAST, GREATEST, ALONE = range(7)

_LEAF_ROWS = 20
_RIDGE = 1.0
_LEVEL_RIDGE = 10.0
_PATIENCE = 10
_SCREEN_CELLS = 64


@kernel
def _count(cells: Cells, rows: Integers, slopes: Floats, firsts: Integers, totals: Floats) -> None:
    """The gradient, curvature and rows in each cell. A column's cells begin at its entry of `firsts`."""
    totals[:] = 0
    for row in rows:
        own, gradient, curvature = cells[row], slopes[row, 0], slopes[row, 1]
        for column in range(len(own)):
            cell = np.uint64(firsts[column] + own[column])
            totals[cell, 0] += gradient
            totals[cell, 1] += curvature
            totals[cell, 2] += 1


@inlined
def _worth(gradient: float, curvature: float) -> float:
    return gradient * gradient / (curvature + _RIDGE)


@kernel
def _best_split(totals: Floats, firsts: Integers, unordered: Flags, goes_left: Flags) -> tuple[float, int]:
    """The gain and the column. It writes which of that column's cells go left."""
    whole = totals[: firsts[1]].sum(axis=0)
    unsplit, best, chosen = _worth(whole[0], whole[1]), 0.0, -1
    ascending = np.arange(256)
    for column in range(len(unordered) if whole[2] >= 2 * _LEAF_ROWS else 0):
        own = totals[firsts[column] : firsts[column + 1]]
        order = np.argsort(own[:, 0] / (own[:, 1] + _LEVEL_RIDGE)) if unordered[column] else ascending[: len(own)]
        found = start = -1
        # The missing cell goes left, and then right.
        for first in range(1 if unordered[column] or own[0, 2] == 0 else 2):
            gradient = curvature = rows = 0.0
            for place in range(first, len(own) - 1):
                cell = np.uint64(order[place])
                gradient, curvature, rows = gradient + own[cell, 0], curvature + own[cell, 1], rows + own[cell, 2]
                if whole[2] - rows < _LEAF_ROWS:
                    break
                if rows >= _LEAF_ROWS and own[cell, 2]:
                    gain = _worth(gradient, curvature) + _worth(whole[0] - gradient, whole[1] - curvature) - unsplit
                    if gain > best:
                        best, found, start = gain, place, first
        if found >= 0:
            chosen = column
            goes_left[:] = False
            goes_left[order[start : found + 1]] = True
    return best, chosen


@kernel
def _divide(cells: Cells, rows: Integers, column: int, goes_left: Flags, spare: Integers) -> int:
    """Put the rows that go left first, keeping the order on each side, and say how many they are."""
    left = right = 0
    for row in rows:
        rows[left], spare[right] = row, row
        is_left = int(goes_left[cells[row, column]])
        left, right = left + is_left, right + 1 - is_left
    rows[left:] = spare[:right]
    return left


@inlined
def _loss(score: float, y: float, binary: bool) -> float:
    return float(max(score, 0.0) + np.log1p(np.exp(-abs(score))) - y * score if binary else (score - y) ** 2)


@kernel
def boost(
    cells: Cells,
    firsts: Integers,
    unordered: Flags,
    y: Floats,
    weights: Floats,
    binary: bool,
    learning: Integers,
    judging: Integers,
    trees: int,
    leaves: int,
    rate: float,
) -> tuple[Floats, Floats, Floats]:
    """The scores and losses of the `judging` rows at the tree where they were least, and each column's gain.

    A row's loss includes its weight. The least size of a leaf is in rows, whatever they weigh.
    """
    mean = (y * weights)[learning].sum() / weights[learning].sum()
    scores = np.full(len(y), np.log((mean + 1e-9) / (1 - mean + 1e-9)) if binary else mean)
    slopes, spare, gains = np.empty((len(y), 2)), np.empty(len(y), np.int64), np.zeros(len(unordered))
    totals, sides = np.empty((leaves, firsts[-1], 3)), np.empty((leaves, 256), np.bool_)
    offers, columns, bounds = np.empty(leaves), np.empty(leaves, np.int64), np.empty((leaves, 4), np.int64)
    kept_scores, kept_gains, least, since = scores[judging], gains.copy(), np.inf, 0
    for _ in range(trees + 1):
        loss = 0.0
        for row in judging:
            loss += weights[row] * _loss(scores[row], y[row], binary)
        since += 1
        if loss < least:
            kept_scores, kept_gains, least, since = scores[judging], gains.copy(), loss, 0
        if since == _PATIENCE:
            break
        for row in learning:
            guess = 1 / (1 + np.exp(-scores[row])) if binary else scores[row]
            slopes[row, 0] = weights[row] * (y[row] - guess)
            slopes[row, 1] = weights[row] * (guess * (1 - guess) if binary else 1.0)
        rows, others, grown = learning.copy(), judging.copy(), 1
        bounds[0] = 0, len(rows), 0, len(others)
        _count(cells, rows, slopes, firsts, totals[0])
        offers[0], columns[0] = _best_split(totals[0], firsts, unordered, sides[0])
        while grown < leaves and offers[:grown].max() > 0:
            leaf = int(np.argmax(offers[:grown]))
            (start, stop, first, last), column = bounds[leaf], columns[leaf]
            gains[column] += offers[leaf]
            cut = start + _divide(cells, rows[start:stop], column, sides[leaf], spare)
            other_cut = first + _divide(cells, others[first:last], column, sides[leaf], spare)
            # The new leaf is the smaller side, and the larger one's totals are what is left.
            left, right = (grown, leaf) if cut - start < stop - cut else (leaf, grown)
            bounds[left], bounds[right] = (start, cut, first, other_cut), (cut, stop, other_cut, last)
            _count(cells, rows[bounds[grown, 0] : bounds[grown, 1]], slopes, firsts, totals[grown])
            larger, smaller = totals[leaf].ravel(), totals[grown].ravel()
            for at in range(len(larger)):
                larger[at] -= smaller[at]
            for each in (leaf, grown):
                offers[each], columns[each] = _best_split(totals[each], firsts, unordered, sides[each])
            grown += 1
        for leaf in range(grown):
            step = rate * totals[leaf, : firsts[1], 0].sum() / (totals[leaf, : firsts[1], 1].sum() + _RIDGE)
            for row in rows[bounds[leaf, 0] : bounds[leaf, 1]]:
                scores[row] += step
            for row in others[bounds[leaf, 2] : bounds[leaf, 3]]:
                scores[row] += step
    losses = np.empty(len(judging))
    for place, row in enumerate(judging):
        losses[place] = weights[row] * _loss(kept_scores[place], y[row], binary)
    return kept_scores, losses, kept_gains


@kernel
def combine(left: Floats, right: Floats, operation: int) -> Floats:
    """NaN where either is missing, or the result is not finite."""
    result = np.empty(len(left))
    for row in range(len(left)):
        a, b = left[row], right[row]
        if operation < LEAST:
            value = (
                a + b if operation == PLUS else a - b if operation == MINUS else a * b if operation == TIMES else a / b
            )
        else:
            value = a if operation == ALONE or (a < b) == (operation == LEAST) else b
        result[row] = value if np.isfinite(value) and not np.isnan(a + b) else np.nan
    return result


@kernel
def screen(values: Floats, lefts: Integers, rights: Integers, operations: Integers, slopes: Floats) -> Floats:
    """For each formula of two lines of `values`, how much of the residuals a histogram of it explains beyond chance."""
    scores = np.zeros(len(lefts))
    for place in range(len(lefts)):
        x = combine(values[lefts[place]], values[rights[place]], operations[place])
        sample = x[:: max(len(x) // (6 * _SCREEN_CELLS), 1)]
        sample = np.sort(sample[~np.isnan(sample)])
        if len(sample) == 0:
            continue
        cuts = sample[np.arange(_SCREEN_CELLS) * len(sample) // _SCREEN_CELLS]
        totals = np.zeros((_SCREEN_CELLS + 1, 3))
        for row, value in enumerate(x):
            cell, step = 0, _SCREEN_CELLS // 2
            while step:
                cell += step * (value >= cuts[np.uint64(cell + step)])
                step //= 2
            cell = _SCREEN_CELLS if np.isnan(value) else cell
            totals[cell, 0] += slopes[row, 0]
            totals[cell, 1] += slopes[row, 1]
            totals[cell, 2] += slopes[row, 0] ** 2
        for width in (2, 8):
            explained = 0.0
            for start in range(0, len(totals), width):
                gradient, curvature, squares = totals[start : start + width].sum(axis=0)
                # Without each row's product with itself, which is all that noise would give.
                explained += (gradient**2 - squares) / (curvature + _RIDGE)
            scores[place] = max(scores[place], explained)
    return scores
