"""The formulas that are worth a model's time: those whose histograms explain most of its residuals."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.search.boosting import Binned
from polars_fe.steps.search.terms import ARITHMETIC, Term

_MOST_CROSSED = 64
_SCREENED_AT_ONCE = 128


class Feature(NamedTuple):
    """A column or a formula, on the rows of the search."""

    term: Term | str
    numbers: Floats | None
    """With NaN for what is missing or infinite."""
    codes: Integers | None
    """From 0, if it has few enough levels to be a key."""

    def binned(self) -> Binned:
        if self.numbers is not None:
            return Binned.of_numbers(self.numbers)
        assert self.codes is not None
        return Binned.of_levels(self.codes)


def shortlist(
    numbers: Sequence[Feature], keys: Sequence[Feature], rows: Integers, slopes: Floats, count: int
) -> list[Feature]:
    """The best `count` formulas, judged by the `slopes` of those `rows` alone."""
    scored = _of_pairs(numbers, rows, slopes, count)
    others = sorted(_scored(_of_keys(numbers, keys), rows, slopes, count), key=lambda each: -each[0])
    return [feature for score, feature in sorted([*scored, *others], key=lambda each: -each[0])[:count] if score > 0]


def _of_pairs(numbers: Sequence[Feature], rows: Integers, slopes: Floats, count: int) -> list[tuple[float, Feature]]:
    from polars_fe.kernels.boosting import OVER, combine, screen

    if len(numbers) < 2:
        return []
    values = np.array([each.numbers for each in numbers])
    searched, zeros = np.ascontiguousarray(values[:, rows]), (values == 0).sum(axis=1)
    formulas = []
    for a, b in combinations(range(len(numbers)), 2):
        for operation in range(len(ARITHMETIC)):
            # A ratio and its inverse split rows alike, so take the one that is defined more often.
            formulas.append((b, a, operation) if operation == OVER and zeros[b] > zeros[a] else (a, b, operation))
    batches = [
        np.array(formulas[at : at + _SCREENED_AT_ONCE]).T.copy() for at in range(0, len(formulas), _SCREENED_AT_ONCE)
    ]
    scores = np.concatenate(parallel_map(lambda batch: screen(searched, batch[0], batch[1], batch[2], slopes), batches))
    found: list[tuple[float, Feature]] = []
    for place in np.argsort(-scores, kind="stable"):
        a, b, operation = formulas[place]
        result = combine(values[a], values[b], operation)
        if not any(_is_nearly(result, values[each]) for each in (a, b)):
            term = Term(function=ARITHMETIC[operation], operands=[numbers[a].term, numbers[b].term])
            found.append((scores[place], Feature(term, result, None)))
        if len(found) == count:
            break
    return found


def _is_nearly(result: Floats, operand: Floats) -> bool:
    """The least of an age and an income is the age."""
    return bool(np.mean((result == operand) | np.isnan(result)) > 0.98)


def _of_keys(numbers: Sequence[Feature], keys: Sequence[Feature]) -> Iterator[Feature]:
    """Counts, means, the distances from those, and crosses.

    Each row counts once here. A sampling weight follows from the row's target, and would carry that into the formula.
    """
    for key in keys:
        assert key.codes is not None
        yield Feature(
            Term(function="count", operands=[key.term]), np.bincount(key.codes)[key.codes].astype(np.float64), None
        )
        for x in numbers:
            if isinstance(x.term, str) and x.term != key.term and x.numbers is not None:
                means = level_means(key.codes, x.numbers, key.codes.max() + 1)[key.codes]
                mean = Term(function="mean", operands=[x.term, key.term])
                yield Feature(mean, means, None)
                yield Feature(Term(function="-", operands=[x.term, mean]), x.numbers - means, None)
    for a, b in combinations([key for key in keys if key.numbers is None], 2):
        assert a.codes is not None and b.codes is not None
        if (a.codes.max() + 1) * (b.codes.max() + 1) <= _MOST_CROSSED:
            yield Feature(
                Term(function="cross", operands=[a.term, b.term]), None, a.codes * (b.codes.max() + 1) + b.codes
            )


def _scored(features: Iterator[Feature], rows: Integers, slopes: Floats, count: int) -> list[tuple[float, Feature]]:
    """The best of them, without holding the rest."""
    from polars_fe.kernels.boosting import ALONE, screen

    best: list[tuple[float, Feature]] = []
    first, alone = np.zeros(1, np.int64), np.full(1, ALONE)
    for feature in features:
        if feature.numbers is None:
            score = _explained(feature.binned().cells[rows], slopes)
        else:
            score = screen(feature.numbers[rows][None], first, first, alone, slopes)[0]
        best.append((score, feature))
        best = sorted(best, key=lambda each: -each[0])[:count]
    return best


def _explained(cells: NDArray[np.uint8], slopes: Floats) -> float:
    """As `screen` has it, for levels."""
    gradients, curvatures, squares = (np.bincount(cells, each) for each in (*slopes.T, slopes[:, 0] ** 2))
    return float(((gradients**2 - squares) / (curvatures + 1)).sum())


def level_means(codes: Integers, values: Floats, levels: int, weights: Floats | None = None) -> Floats:
    """A level without a value has the mean of all."""
    known = ~np.isnan(values)
    codes, own = codes[known], None if weights is None else weights[known]
    counts = np.bincount(codes, own, levels)
    # Divided first, so that huge values do not overflow.
    means = np.bincount(codes, values[known] / (counts[codes] if own is None else counts[codes] / own), levels)
    return np.where(counts > 0, means, (means * (counts / (counts.sum() or 1))).sum())
