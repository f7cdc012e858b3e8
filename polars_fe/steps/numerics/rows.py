"""Statistics of the numbers in a row. To put them in order polars makes a list, and other runtimes compare pairs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import polars as pl

from polars_fe.ops.core import FLOAT, WHOLE, Op, case, extreme, named
from polars_fe.ops.models import by_halves, finite_number, shortcut
from polars_fe.summaries.aggregates import MODE


class Row:
    """The finite numbers among these columns. A statistic is built when it is first wanted, as a wide row is slow."""

    def __init__(self, columns: Sequence[Op]) -> None:
        self.columns, self.values = columns, [finite_number(x) for x in columns]
        self.size = count_present(self.values).cast(FLOAT)
        self.min, self.max = extreme("least", self.values), extreme("greatest", self.values)

    @cached_property
    def sum(self) -> Op:
        return by_halves([x.fill(0.0) for x in self.values])

    @property
    def median(self) -> Op:
        def meaning() -> Op:
            below, above = self._around((self.size - 1) / 2)
            return (above - below) * 0.5 + below

        return _of_list(self.values, lambda row: row.list.median(), meaning)

    @property
    def mode(self) -> Op:
        def meaning() -> Op:
            runs = [place - start for place, start in enumerate(_carried(_places(_distinct(self._ascending))))]
            longest = extreme(
                "greatest", [run.only_if(~x.missing) for run, x in zip(runs, self._ascending, strict=True)]
            )
            return case((run.eq(longest), x) for run, x in zip(runs, self._ascending, strict=True))

        return _of_list(self.values, lambda row: row.list.eval(MODE.of(pl.element())).list.first(), meaning)

    def quantile(self, share: float) -> Op:
        rank = (self.size - 1) * share
        (below, above), past = self._around(rank), rank - rank.floor()
        return (below * (1 - past) + above * past).clip(below, above)

    def interpolated(self, place: int) -> Op:
        """The value on the line between the nearest ones on either side of a gap."""

        def meaning() -> Op:
            left, start, right, end = self._nearest[place]
            return left + (place - start) * ((right - left) / (end - start))

        return shortcut([self._line], lambda row: row.list.get(place), meaning)

    def _around(self, rank: Op) -> list[Op]:
        """The values in ascending order that lie at a rank, rounded down and rounded up."""

        def at(whole: Op) -> Op:
            return shortcut(
                [self._sorted, whole],
                lambda row, place: row.list.get(place.cast(WHOLE), null_on_oob=True),
                lambda: case((whole.eq(place), x) for place, x in enumerate(self._ascending)),
            )

        return [at(rank.floor()), at(rank.ceil())]

    @cached_property
    def _sorted(self) -> Op:
        return _of_list(self.values, lambda row: row.list.drop_nulls().list.sort(), dtype=pl.List(FLOAT))

    @cached_property
    def _line(self) -> Op:
        return _of_list(self.values, lambda row: row.list.eval(pl.element().interpolate()), dtype=pl.List(FLOAT))

    @cached_property
    def _ascending(self) -> list[Op]:
        return _ascending(self.values)

    @cached_property
    def _nearest(self) -> list[tuple[Op, Op, Op, Op]]:
        """For each place, the nearest value and its place: on the left, and then on the right."""
        parts = self.values, _places(self.values)
        return list(zip(*map(_carried, parts), *(_carried(each[::-1])[::-1] for each in parts), strict=True))


def count_present(values: Sequence[Op]) -> Op:
    def meaning() -> Op:
        return by_halves([case([(x.missing, 0.0)], 1.0) for x in values]).cast(WHOLE)

    def in_polars(*columns: pl.Expr) -> pl.Expr:
        return pl.sum_horizontal(x.is_not_null() for x in columns).cast(WHOLE)

    return shortcut([x.value for x in values], in_polars, meaning, WHOLE)


def count_distinct(values: Sequence[Op]) -> Op:
    def in_polars(row: pl.Expr) -> pl.Expr:
        return row.list.drop_nulls().list.n_unique().cast(WHOLE)

    return _of_list(values, in_polars, lambda: count_present(_distinct(_ascending(values))), WHOLE)


def _of_list(
    values: Sequence[Op],
    function: Callable[[pl.Expr], pl.Expr],
    meaning: Callable[[], Op | None] = lambda: None,
    dtype: pl.DataType = FLOAT,
) -> Op:
    return shortcut(values, lambda *columns: function(pl.concat_list(columns)), meaning, dtype)


def _ascending(values: Sequence[Op]) -> list[Op]:
    """With the missing ones last. Batcher's odd-even merge sort compares about n log² n pairs."""
    values, count = list(values), len(values)
    for merged in range((count - 1).bit_length()):
        for gap in (2**bit for bit in range(merged, -1, -1)):
            for low in range(count - gap):
                high = low + gap
                if low >> merged + 1 == high >> merged + 1 and bool(low & gap) == (gap < 2**merged):
                    a, b = values[low], values[high]
                    values[low], values[high] = (case([(a.missing | (a > b), x)], y) for x, y in ((b, a), (a, b)))
    return values


def _distinct(ascending: Sequence[Op]) -> list[Op]:
    """Missing where a value repeats the one before."""
    return [ascending[0], *(x.only_if(x.ne(before)) for before, x in pairwise(ascending))]


def _places(values: Sequence[Op]) -> list[Op]:
    return [case([(~x.missing, float(place))]) for place, x in enumerate(values)]


def _carried(values: Sequence[Op]) -> list[Op]:
    """With the last value before it in each gap. Each round carries twice as far, so that SQL has few layers."""
    for gap in (2**bit for bit in range((len(values) - 1).bit_length())):
        values = [
            *values[:gap],
            *(named("carried", x.fill(before)) for before, x in zip(values, values[gap:], strict=False)),
        ]
    return list(values)
