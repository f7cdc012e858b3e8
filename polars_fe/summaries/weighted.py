"""A column's values with their weights and groups, for the statistics that are no running total."""

from functools import cached_property

import numpy as np
import polars as pl

from polars_fe.columns.numbers import as_array
from polars_fe.columns.weights import quantiles_by_group
from polars_fe.kernels.arrays import Flags, Floats, Integers

_SAME = 1 - 1e-12


class Weighted:
    """Each statistic has an entry for every group. One without values has 0 for a count, and NaN or null otherwise."""

    def __init__(self, values: pl.Series, weights: Floats, places: Integers, groups: int) -> None:
        """No value is null, and every weight is over 0."""
        self.values, self.weights, self.places, self.groups = values, weights, places, groups

    def only(self, kept: Flags) -> "Weighted":
        return Weighted(self.values.filter(kept), self.weights[kept], self.places[kept], self.groups)

    def with_numbers(self, numbers: Floats) -> "Weighted":
        return Weighted(pl.Series(numbers), self.weights, self.places, self.groups)

    @cached_property
    def numbers(self) -> Floats:
        return as_array(self.values)

    def total(self, terms: Floats | float = 1.0) -> Floats:
        return np.bincount(self.places, self.weights * terms, self.groups).astype(np.float64)

    def count(self) -> Floats:
        """The weight, or the number of rows if weights under 1 make that more."""
        return np.maximum(self.total(), self._sizes)

    def average(self, terms: Floats) -> Floats:
        return self.total(terms) / self.total()

    def mean(self) -> Floats:
        """Measured from one of the values, so that a constant is exact."""
        origins = np.zeros(self.groups)
        origins[self.places] = self.numbers
        return origins + self.average(self.numbers - origins[self.places])

    def deviations(self) -> Floats:
        """Of each value from its group's mean."""
        return np.asarray(self.numbers - self.mean()[self.places])

    def std(self) -> Floats:
        return np.sqrt(self.average(self.deviations() ** 2))

    def quantile(self, share: float) -> Floats:
        sizes, found = self._sizes, np.full(self.groups, np.nan)
        if sizes.any():
            starts = (np.cumsum(sizes) - sizes)[sizes > 0]
            found[sizes > 0] = quantiles_by_group(*self._sorted, starts, share)
        return found

    def least(self) -> pl.Series:
        return self._first_of(self._ascending)

    def greatest(self) -> pl.Series:
        return self._first_of(self._ascending[::-1])

    def mode(self) -> pl.Series:
        """The least of the values that have most weight."""
        rows, starts = self._ascending, self._distinct
        totals, places, most = (
            np.add.reduceat(self.weights[rows], starts),
            self.places[rows[starts]],
            np.zeros(self.groups),
        )
        np.maximum.at(most, places, totals)
        return self._first_of(rows[starts[totals >= most[places] * _SAME]])

    def n_unique(self) -> pl.Series:
        return pl.Series(np.bincount(self.places[self._ascending[self._distinct]], minlength=self.groups))

    @cached_property
    def _sizes(self) -> Integers:
        return np.bincount(self.places, minlength=self.groups)

    @cached_property
    def _sorted(self) -> tuple[Floats, Floats]:
        return self.numbers[self._ascending], self.weights[self._ascending]

    @cached_property
    def _ascending(self) -> Integers:
        """The rows by group, and then by value."""
        rows = np.argsort(self.numbers) if self.values.dtype.is_float() else self.values.arg_sort().to_numpy()
        if self.groups == 1:
            return rows.astype(np.int64, copy=False)
        # numpy sorts narrow integers by their digits.
        places = self.places.astype(np.min_scalar_type(self.groups))[rows]
        return rows[np.argsort(places, kind="stable")].astype(np.int64, copy=False)

    @property
    def _distinct(self) -> Integers:
        """Where in `_ascending` each value of each group begins."""
        rows = self._ascending
        return np.union1d(_starts(self.places[rows]), _starts(self.values[rows].rle_id().to_numpy()))

    def _first_of(self, rows: Integers) -> pl.Series:
        """The value of each group's first among these rows, in which a group's rows follow each other."""
        firsts = rows[_starts(self.places[rows])]
        chosen = np.full(self.groups, self.values.len())
        chosen[self.places[firsts]] = firsts
        return self.values.extend_constant(None, 1)[chosen]


def _starts(runs: Integers) -> Integers:
    return np.flatnonzero(np.append(True, runs[1:] != runs[:-1])[: len(runs)])
