"""The formulas that `derive_search` can find, and a quick screening of which are worth a model's time.

A formula is promising if a histogram of its values explains much of the model's residuals.
"""

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.names import quoted_name
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import Field, Op, extreme, named, whole
from polars_fe.ops.tables import look_up, pick, position
from polars_fe.records import Record
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.derive.base import OPERATORS

Function = Literal["+", "-", "*", "/", "least", "greatest", "count", "mean", "cross"]

ARITHMETIC: tuple[Function, ...] = ("+", "-", "*", "/", "least", "greatest")
"""In the order of the kernel's operations."""


_ROWS_TO_A_CELL = 20
_MOST_CELLS = 128
_MOST_LEVELS = 255
_MOST_CROSSED = 64
_SCREENED_AT_ONCE = 128


class Term(Record):
    """A formula. A count's operand is its key, and a mean's operands are its values and then its key."""

    function: Function
    operands: "list[Term | str]"
    levels: "list[pl.Series] | None" = None
    """The levels of each key, with missing last."""
    values: pl.Series | None = None
    """The result for each level and then for an unseen one; of a cross, for each pair of levels."""

    @property
    def columns(self) -> list[str]:
        """The columns that `transform` reads."""
        names: list[str] = []
        for each in self.operands[-1:] if self.function == "mean" else self.operands:
            names += [each] if isinstance(each, str) else each.columns
        return list(dict.fromkeys(names))

    def __str__(self) -> str:
        """Arithmetic is written as `derive` takes it."""
        parts = [_quoted(each) if isinstance(each, str) else str(each) for each in self.operands]
        if self.function == "mean":
            return f"mean({parts[0]} by {parts[1]})"
        if self.function not in OPERATORS:
            return f"{self.function}({', '.join(parts)})"
        for place, each in enumerate(self.operands):
            if isinstance(each, Term) and each.function in OPERATORS:
                parts[place] = f"({parts[place]})"
        return f" {self.function} ".join(parts)

    def operation(self, inputs: Mapping[str, Field]) -> Op:
        if self.levels is not None and self.values is not None:
            keys = [inputs[str(each)] for each in self.operands[-len(self.levels) :]]
            if self.function != "cross":
                return look_up(keys[0], self.levels[0], self.values)
            first, second = map(position, keys, self.levels)
            return pick(self.values, whole("+", whole("*", first, self.levels[1].len()), second))
        a, b = (
            _finite(inputs[each].number) if isinstance(each, str) else each.operation(inputs) for each in self.operands
        )
        if self.function in ("least", "greatest"):
            return extreme(self.function, [a, b]).only_if(~a.missing & ~b.missing)
        return _finite(OPERATORS[self.function](a, b.only_if(b.ne(0)) if self.function == "/" else b))


def _finite(x: Op) -> Op:
    once = named("term", x)
    return once.only_if(once.finite)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else quoted_name(name)


class Binned(NamedTuple):
    """A column as the quick model reads it: a cell number for each row. Cell 0 is for missing values."""

    cells: NDArray[np.uint8]
    unordered: bool

    @classmethod
    def of_numbers(cls, values: Floats) -> "Binned":
        known = np.sort(values[~np.isnan(values)])
        count = min(max(len(known) // _ROWS_TO_A_CELL, 8), _MOST_CELLS)
        cuts = np.unique(known)
        if len(cuts) > count:
            cuts = np.unique(known[np.arange(count) * len(known) // count])
        return cls(np.where(np.isnan(values), 0, np.searchsorted(cuts, values, "right")).astype(np.uint8), False)

    @classmethod
    def of_levels(cls, codes: Integers) -> "Binned":
        """Levels that are too rare to learn from share cell 0."""
        counts = np.bincount(codes)
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        cells = np.zeros(len(counts), np.uint8)
        cells[common] = np.where(counts[common] >= _ROWS_TO_A_CELL, np.arange(1, len(common) + 1), 0)
        return cls(cells[codes], True)

    def at(self, rows: Integers) -> "Binned":
        return self._replace(cells=self.cells[rows])


class Feature(NamedTuple):
    """A column or a formula, on the rows of the search."""

    term: Term | str
    numbers: Floats | None
    """Its values, unless it is text. NaN stands for what is missing or infinite."""
    codes: Integers | None
    """Its levels, numbered from 0, if it is text or whole numbers."""

    def binned(self) -> Binned:
        if self.numbers is not None:
            return Binned.of_numbers(self.numbers)
        assert self.codes is not None
        return Binned.of_levels(self.codes)


def shortlist(
    numbers: Sequence[Feature], keys: Sequence[Feature], rows: Integers, slopes: Floats, count: int
) -> list[Feature]:
    """The best `count` formulas, judged by the residuals and curvatures (`slopes`) of those `rows` alone."""
    of_keys = ((_score(feature, rows, slopes), feature) for feature in _of_keys(numbers, keys))
    best = heapq.nlargest(count, chain(_of_pairs(numbers, rows, slopes, count), of_keys), key=lambda pair: pair[0])
    return [feature for score, feature in best if score > 0]


def _of_pairs(numbers: Sequence[Feature], rows: Integers, slopes: Floats, count: int) -> list[tuple[float, Feature]]:
    """The best `count` formulas of two numbers, each after its score."""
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
    starts = range(0, len(formulas), _SCREENED_AT_ONCE)
    batches = [np.array(formulas[at : at + _SCREENED_AT_ONCE]).T.copy() for at in starts]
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
    """Whether a formula only repeats one of its operands, as the least of an age and an income repeats the age."""
    return bool(np.mean((result == operand) | np.isnan(result)) > 0.98)


def _of_keys(numbers: Sequence[Feature], keys: Sequence[Feature]) -> Iterator[Feature]:
    """Counts, means, the distances from those, and crosses.

    Each row counts once here. A sampling weight follows from the row's target, and would carry that into the formula.
    """
    for key in keys:
        assert key.codes is not None
        counts = np.bincount(key.codes)[key.codes].astype(np.float64)
        yield Feature(Term(function="count", operands=[key.term]), counts, None)
        for x in numbers:
            if isinstance(x.term, str) and x.term != key.term and x.numbers is not None:
                means = level_means(key.codes, x.numbers, key.codes.max() + 1)[key.codes]
                mean = Term(function="mean", operands=[x.term, key.term])
                yield Feature(mean, means, None)
                yield Feature(Term(function="-", operands=[x.term, mean]), x.numbers - means, None)
    for a, b in combinations([key for key in keys if key.numbers is None], 2):
        assert a.codes is not None and b.codes is not None
        if (a.codes.max() + 1) * (b.codes.max() + 1) <= _MOST_CROSSED:
            crossed = a.codes * (b.codes.max() + 1) + b.codes
            yield Feature(Term(function="cross", operands=[a.term, b.term]), None, crossed)


def _score(feature: Feature, rows: Integers, slopes: Floats) -> float:
    """How much of the residuals one feature's histogram explains."""
    from polars_fe.kernels.boosting import ALONE, screen

    if feature.numbers is not None:
        first = np.zeros(1, np.int64)
        return float(screen(feature.numbers[rows][None], first, first, np.full(1, ALONE), slopes)[0])
    cells = feature.binned().cells[rows]  # The same sum as in `screen`, with a cell for each level.
    gradients, curvatures, squares = (np.bincount(cells, each) for each in (*slopes.T, slopes[:, 0] ** 2))
    return float(((gradients**2 - squares) / (curvatures + 1)).sum())


def level_means(codes: Integers, values: Floats, levels: int, weights: Floats | None = None) -> Floats:
    """The mean of the values for each level. A level without a value gets the mean of all."""
    known = ~np.isnan(values)
    codes, own = codes[known], None if weights is None else weights[known]
    counts = np.bincount(codes, own, levels)
    # Divided first, so that huge values do not overflow.
    means = np.bincount(codes, values[known] / (counts[codes] if own is None else counts[codes] / own), levels)
    return np.where(counts > 0, means, (means * (counts / (counts.sum() or 1))).sum())
