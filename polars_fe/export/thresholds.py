"""The thresholds ("edges") at which a test changes its answer, and where they lie before a function is applied.

For example, `ln(x) >= 2` holds from one exact float on, near 7.389. `portable.py` tests `x` against that float.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.ops.core import Op
from polars_fe.ops.in_polars import evaluate

Ranks = NDArray[np.uint64]
"""Floats as whole numbers in the same order."""

_SIGN = np.uint64(2**63)
_TRIALS_AT_ONCE = 2**14
_NOISE = 16
"""Within so many floats of an edge, rounding may make a rising function fall."""


class Edges(NamedTuple):
    """Ascending. A number passes an edge if it is over its cut or, unless `strict`, equal to it."""

    cuts: Floats
    strict: Flags

    @classmethod
    def of(cls, reached: Sequence[float], exceeded: Sequence[float]) -> "Edges":
        cuts = np.array([*reached, *exceeded], np.float64)
        strict = np.arange(len(cuts)) >= len(reached)
        order = np.lexsort([strict, cuts])
        return cls(cuts[order], strict[order])

    def examples(self, dtype: pl.DataType) -> pl.Series:
        """A number below every edge, the least that passes each, and null."""
        cuts = self.cuts.astype(np.float32 if dtype == pl.Float32 else np.float64)
        with np.errstate(over="ignore"):
            least = np.where(self.strict, np.nextafter(cuts, np.inf), cuts)
        return pl.Series([-np.inf, *least.tolist(), None], dtype=dtype)

    def widened(self, share: float, least_size: float) -> "Edges":
        """Edges moved by a `share` of their size, so that a number beside a cut goes the way of one that equals it.

        A cut near 0 counts as `least_size`.
        """
        sizes = np.where(np.isfinite(self.cuts), np.abs(self.cuts), 0.0)
        sizes = np.maximum(sizes, min(least_size, sizes.max(initial=0.0)))
        return Edges(self.cuts + np.where(self.strict, share, -share) * sizes, self.strict)

    def onto(self, points: Floats) -> "Edges":
        """The same edges, with each that lies one float from a point written as an edge of that point."""
        with np.errstate(over="ignore"):
            beside = np.nextafter(self.cuts, np.where(self.strict, np.inf, -np.inf))
        moves = np.isin(beside, points) & ~np.isin(self.cuts, points)
        return Edges(np.where(moves, beside, self.cuts), self.strict ^ moves)

    def from_least(self, cut: float) -> "Edges":
        return Edges(np.append(cut, self.cuts), np.append(False, self.strict))

    def left_closed(self) -> Floats:
        """The least number that passes each edge and those before it, or NaN if there is none."""
        with np.errstate(over="ignore"):
            cuts = np.where(self.strict, np.nextafter(self.cuts, np.inf), self.cuts)
        return np.maximum.accumulate(np.where(self.strict & (self.cuts == np.inf), np.nan, cuts))


def carried_back(edges: Edges, function: Callable[[Op], Op], *, falls: bool) -> Edges:
    """The edges of x that are those of `function(x)` as polars computes it. If it `falls`, their order is reversed."""
    if not len(edges.cuts):
        return edges
    cuts, strict = edges.cuts[:, None], edges.strict[:, None]
    least, greatest = _ranks(np.array([-np.inf, np.inf]))

    def passes(ranks: Ranks) -> Flags:
        numbers = _floats(ranks.clip(least, greatest)).ravel()
        results = evaluate(function, pl.Series(-numbers if falls else numbers)).to_numpy().reshape(ranks.shape)
        found: Flags = (np.where(strict, results > cuts, results >= cuts) | (ranks > greatest)) & (ranks >= least)
        return found

    failing, passing = np.full(cuts.shape, least - np.uint64(1)), np.full(cuts.shape, greatest + np.uint64(1))
    parts = np.uint64(min(max(_TRIALS_AT_ONCE // len(cuts), 2), 256))
    while (passing - failing > 1).any():
        step = np.maximum((passing - failing) // parts, np.uint64(1))
        trials = np.minimum(failing + step * np.arange(1, parts, dtype=np.uint64), passing)
        passed = passes(trials)
        passing = np.minimum(passing, np.where(passed, trials, passing).min(axis=1, keepdims=True))
        failing = np.where(trials < passing, trials, failing).max(axis=1, keepdims=True)

    # Every number whose result equals a cut must go the same way.
    nearby = failing + np.arange(2 * _NOISE, dtype=np.uint64) - np.uint64(_NOISE)
    passed = passes(nearby)
    first_passing, last_failing = (
        np.where(passed, nearby, passing).min(axis=1),
        np.where(passed, failing, nearby).max(axis=1),
    )
    ranks = np.where(edges.strict, last_failing, first_passing)
    is_strict = (edges.strict & (ranks >= least)) | (ranks > greatest)
    found = _floats(ranks.clip(least, greatest))
    return Edges(-found[::-1], ~is_strict[::-1]) if falls else Edges(found, is_strict)


def _ranks(numbers: Floats) -> Ranks:
    bits = numbers.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _floats(ranks: Ranks) -> Floats:
    return np.where(ranks & _SIGN, ranks ^ _SIGN, ~ranks).view(np.float64)
