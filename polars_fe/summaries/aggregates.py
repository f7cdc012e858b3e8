"""Named aggregates of each column, for the whole of it and for every group."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import islice, repeat
from typing import NamedTuple, cast

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.names import as_list, by_dtype
from polars_fe.columns.numbers import Numbers
from polars_fe.columns.weights import refuse_weight
from polars_fe.kernels import totals as kernels
from polars_fe.kernels.arrays import Floats
from polars_fe.kernels.quantiles import DEVIATION
from polars_fe.runtime.frames import collect, column_of, frame_of, schema_in, side_by_side
from polars_fe.summaries import totals
from polars_fe.summaries.base import Finite, Found, Rows, Summary, weights_of
from polars_fe.summaries.groups import Grouped, Groups, group_rows
from polars_fe.summaries.quantiles import quantiles_of
from polars_fe.summaries.totals import Total
from polars_fe.summaries.weighted import Weighted

Stats = Mapping[str, pl.Expr]

_GROUPS_AT_ONCE = 2**16
_NO_RANGE = -math.inf, math.inf
_NO_GROUPS = Groups(tiers=[])


class Aggregate(NamedTuple):
    """A statistic that an `fe.StatisticStep` learns. It skips missing and infinite values.

    These are ready: `fe.MEAN`, `fe.STD` (of the population), `fe.SUM`, `fe.MIN`, `fe.MAX`, `fe.MEDIAN`, `fe.MODE` and
    `fe.quantile(share)`. For another, give a function of a polars expression. A step with such a one refuses `weight`.

    >>> class OverRange(fe.StatisticStep):
    ...     def aggregates(self):
    ...         return {"low": fe.MIN, "range": fe.Aggregate(lambda x: x.max() - x.min())}
    ...
    ...     def operate(self, x, stats):
    ...         return (x - stats["low"]) / stats["range"]
    >>> fe.Pipeline().add(OverRange(), "x").fit_transform(pl.DataFrame({"x": [1, 2, 5]}))["x"].to_list()
    [0.0, 0.25, 1.0]
    """

    of: Callable[[pl.Expr], pl.Expr]
    """From values that are finite or null."""
    total: Total | None = None
    """Which of the totals it is. These merge."""
    share: float | None = None
    """Which of the quantiles it is."""
    adds: bool = True
    """Whether it adds floats, so that its last bit would depend on where the chunks of a column end."""
    floats: bool = False
    """Whether it takes the values as Float64."""
    with_infinities: bool = False
    """Whether `of` gets the column as it is, with only NaN as null."""
    weighted: Callable[[Weighted], Floats | pl.Series] | None = None
    """The same of rows that have weights, for every group. Without it, a weight is refused."""

    def on_floats(self) -> "Aggregate":
        return self._replace(of=lambda x: self.of(x.cast(pl.Float64)), floats=True)


def _mean(x: pl.Expr) -> pl.Expr:
    """Held to the range of the values, which rounding could leave. One that has overflowed stays, to be refused."""
    mean, low, high = x.mean(), x.min(), x.max()
    return pl.when(mean.is_finite() | (low == high)).then(mean.clip(low, high)).otherwise(mean)


def quantile(share: float) -> Aggregate:
    """The `fe.Aggregate` below which `share` of the values lie, from 0 to 1. It interpolates linearly.

    >>> class Cap(fe.StatisticStep):
    ...     def aggregates(self):
    ...         return {"high": fe.quantile(0.75)}
    ...
    ...     def operate(self, x, stats):
    ...         return x.clip(high=stats["high"])
    >>> fe.Pipeline().add(Cap(), "x").fit_transform(pl.DataFrame({"x": [1, 2, 3, 4, 99]}))["x"].to_list()
    [1.0, 2.0, 3.0, 4.0, 4.0]
    """
    return Aggregate(
        lambda x: x.quantile(share, interpolation="linear"),
        share=share,
        adds=False,
        weighted=lambda x: x.quantile(share),
    )


COUNT = Aggregate(lambda x: x.count().cast(pl.Int64), "count", weighted=Weighted.count)
SUM = Aggregate(pl.Expr.sum, "sum", weighted=lambda x: x.total(x.numbers))
MIN = Aggregate(pl.Expr.min, "min", weighted=Weighted.least)
MAX = Aggregate(pl.Expr.max, "max", weighted=Weighted.greatest)
MEAN = Aggregate(_mean, "mean", weighted=Weighted.mean)
STD = Aggregate(lambda x: pl.when(x.min() == x.max()).then(0.0).otherwise(x.std(ddof=0)), "std", weighted=Weighted.std)
VARIANCE = Aggregate(lambda x: STD.of(x) ** 2, "variance", weighted=lambda x: x.std() ** 2)
"""That of the population."""
MEDIAN = quantile(0.5)._replace(of=pl.Expr.median)
MEDIAN_DEVIATION = Aggregate(
    lambda x: (x - x.median()).abs().median(),
    share=DEVIATION,
    weighted=lambda x: x.with_numbers(np.abs(x.numbers - x.quantile(0.5)[x.places])).quantile(0.5),
)
MODE = Aggregate(lambda x: x.drop_nulls().mode().min(), adds=False, weighted=Weighted.mode)
PRESENT = COUNT._replace(with_infinities=True, weighted=Weighted.total)

_MERGES: Mapping[Total | None, Callable[[pl.Expr], pl.Expr]] = {"count": pl.Expr.sum, "min": MIN.of, "max": MAX.of}


class Aggregated(NamedTuple):
    """One column's aggregates. They lie in one table with those of the other columns of its dtype."""

    groups: Groups
    stack: pl.DataFrame
    place: int
    """That of the column in `stack`."""

    @property
    def table(self) -> pl.DataFrame:
        """A column for each aggregate, and a row for each group."""
        size = self.groups.starts[-1]
        return self.stack.slice(self.place * size, size)


def stacked(columns: Sequence[Aggregated]) -> pl.DataFrame:
    """Their tables, one under the other."""
    groups, stack, _ = columns[0]
    is_whole = stack.height == len(columns) * groups.starts[-1]
    if is_whole and all(each.stack is stack and each.place == place for place, each in enumerate(columns)):
        return stack
    return pl.concat([each.table for each in columns], rechunk=True)


class _Totals(NamedTuple):
    """Those of some columns of one dtype: a row for each group of the first, then of the second, and so on."""

    floats: Floats | None
    exact: pl.DataFrame | None
    """The counts and extremes that are taken in the columns' own dtype."""


class _Part(NamedTuple):
    keys: pl.DataFrame
    totals: dict[tuple[str, ...], _Totals]


class Aggregates(Summary[_Part]):
    """Finds an `Aggregated` for each column. `as_numbers` gives every aggregate Float64, and not the column's dtype.

    If each finest group has `enough` values, the wider groups get only what costs nothing, and otherwise nulls.
    """

    def __init__(
        self,
        columns: Sequence[str],
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        *,
        as_numbers: bool,
        weight: str | None = None,
        enough: float = math.inf,
    ) -> None:
        super().__init__(columns, list(dict.fromkeys([*keys, *as_list(weight)])))
        self.keys, self.weight = list(keys), weight
        self._aggregates, self._as_numbers, self._enough = aggregates, as_numbers, enough
        self._floats: dict[str, Total] = {}
        self._shares: dict[str, float] = {}
        self._exact: list[str] = []
        self._others: list[str] = []
        for name, each in aggregates.items():
            if each.weighted is None:
                refuse_weight(weight, f"the aggregate {name!r}")
            in_floats = (as_numbers or each.floats) and not each.with_infinities
            if in_floats and each.total:
                self._floats[name] = each.total
            elif in_floats and each.share is not None and weight is None:
                self._shares[name] = each.share
            else:
                (self._exact if each.total and weight is None else self._others).append(name)
        self.merges = self.streams = not (self._others or self._shares)

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        grouped = rows.beside.grouped(*self.keys) if self.keys else None
        groups = grouped.groups if grouped else _NO_GROUPS
        weights = weights_of(rows, self.weight)
        size = max(_GROUPS_AT_ONCE // groups.starts[-1], pl.thread_pool_size())
        found: dict[str, Aggregated] = {}
        for alike in by_dtype(columns, schema_in(rows.frame)).values():
            for names in (alike[start : start + size] for start in range(0, len(alike), size)):
                found |= self._of_alike(rows, names, grouped, weights)
                rows.done(len(names))
        return found

    def _of_alike(self, rows: Rows, names: list[str], grouped: Grouped | None, weights: Floats | None) -> Found:
        groups, values = grouped.groups if grouped else _NO_GROUPS, rows.frame[:, names]
        numbers = Numbers(values) if self._floats or self._shares else None
        finest = self._totals(values, numbers, grouped, weights)
        only_finest = not self.merges and grouped is not None and _least_count(finest) >= self._enough
        figures: dict[str, pl.Series] = {}
        if numbers is not None and self._shares:
            floats, shares = cast(Floats, finest.floats), list(self._shares.values())
            found = quantiles_of(numbers, grouped, floats, shares, only_finest=only_finest)
            figures = {name: pl.Series(found[:, at], nan_to_null=True) for at, name in enumerate(self._shares)}
        finite = _finite_among(values, finest) if weights is None else {}
        rows.finite.update(finite)
        tiers: list[pl.DataFrame] = []
        for depth in reversed(range(len(groups.sizes) if self._others else 0)):
            size = groups.sizes[depth]
            if tiers and only_finest:
                tiers.append(tiers[0].clear(size * len(names)))
            elif weights is None:
                tiers.append(
                    self._query(values, self._others, _places(grouped, depth), finite=len(finite) == len(names))
                )
            else:
                places = _places(grouped, depth)
                tiers.append(pl.concat(self._weighted(each, weights, places, size) for each in values))
        figures |= _column_after_column(tiers[::-1], len(names)).to_dict() if tiers else {}
        return self._aggregated(names, groups, finest, figures)

    def part(self, rows: pl.DataFrame) -> _Part:
        grouped = group_rows(rows, self.keys) if self.keys else None
        weights, found = weights_of(rows, self.weight), {}
        for names in by_dtype(self.columns, schema_in(rows)).values():
            values = rows[:, names]
            found[tuple(names)] = self._totals(values, Numbers(values) if self._floats else None, grouped, weights)
        return _Part(_keys_of(grouped, rows), found)

    def merge(self, parts: Sequence[_Part]) -> _Part:
        keys = pl.concat([part.keys for part in parts])
        grouped = group_rows(keys, self.keys) if self.keys else None
        owners = [np.zeros(1, np.int64)] * len(parts)
        if grouped:
            owners = np.split(grouped.places.to_numpy(), np.cumsum([part.keys.height for part in parts[:-1]]))
        found, count = {}, _finest_count(grouped)
        for names in parts[0].totals:
            all_owners = np.concatenate([totals.repeated(own, count, len(names)) for own in owners])
            found[names] = self._merged(_joined([part.totals[names] for part in parts]), all_owners, count * len(names))
        return _Part(_keys_of(grouped, keys), found)

    def found(self, whole: _Part) -> Found:
        groups = group_rows(whole.keys, self.keys).groups if self.keys else _NO_GROUPS
        found: dict[str, Aggregated] = {}
        for names, finest in whole.totals.items():
            found |= self._aggregated(names, groups, finest, {})
        return found

    def _totals(
        self, columns: pl.DataFrame, numbers: Numbers | None, grouped: Grouped | None, weights: Floats | None
    ) -> _Totals:
        """Those of the finest groups."""
        floats = exact = None
        if numbers is not None:
            places = grouped.places.to_numpy() if grouped else None
            floats = totals.totals_of(numbers, weights, places, _finest_count(grouped), self._floats.values())
        if self._exact:
            exact = self._query(columns, self._exact, grouped.places if grouped else None)
        return _Totals(floats, exact)

    def _query(
        self, columns: pl.DataFrame, names: Sequence[str], places: pl.Series | None, *, finite: bool = False
    ) -> pl.DataFrame:
        """These aggregates of the groups at `places`, as polars computes them: one expression serves all columns."""
        rows = frame_of(each.alias(str(slot)) for slot, each in enumerate(columns))
        if any(self._aggregates[name].adds for name in names if name in self._others):
            rows = rows.rechunk()
        x, queries = Column("", cs.digit().as_expr(), columns.dtypes[0]), []
        values = x.expr if finite else x.finite.expr
        if self._as_numbers:
            values = (values.to_physical() if x.dtype.is_temporal() else values).cast(pl.Float64)
        for slot, each in enumerate(self._aggregates[name] for name in names):
            queries.append(each.of(x.value if each.with_infinities else values).name.keep().name.prefix(f"{slot}_"))
        table = collect(rows.lazy().select(queries)) if places is None else _by_place(rows, places, queries)
        results = iter(table.get_columns())
        return frame_of(pl.concat(list(islice(results, columns.width)), rechunk=True).alias(name) for name in names)

    def _weighted(self, column: pl.Series, weights: Floats, places: pl.Series | None, groups: int) -> pl.DataFrame:
        """The aggregates that are no totals, of the groups at `places`."""
        rows, found = column.to_frame("x"), {}
        x, numbers = (
            Column.of("x", rows.schema),
            np.zeros(len(weights), np.int64) if places is None else places.to_numpy(),
        )

        @cache  # So that the values are sorted once.
        def prepared(with_infinities: bool) -> Weighted:
            values = column_of(rows, x.value if with_infinities else x.finite.expr)
            values = values.to_physical().cast(pl.Float64) if self._as_numbers and x.dtype.is_temporal() else values
            values = values.cast(pl.Float64) if self._as_numbers else values
            return Weighted(values, weights, numbers, groups).only(values.is_not_null().to_numpy() & (weights > 0))

        for name in self._others:
            each = self._aggregates[name]
            assert each.weighted is not None
            with np.errstate(all="ignore"):
                result = pl.Series(each.weighted(prepared(each.with_infinities)), nan_to_null=True)
            found[name] = result.cast(pl.Float64) if each.floats else result
        return pl.DataFrame(found)

    def _merged(self, parts: _Totals, owners: NDArray[np.integer], count: int) -> _Totals:
        floats, exact = None if parts.floats is None else totals.merge(parts.floats, owners, count), parts.exact
        if exact is not None:
            merges = [_MERGES[self._aggregates[name].total](pl.col(name)) for name in self._exact]
            if exact.is_empty():  # Without rows there is no finest group, but there is still the whole column.
                exact = pl.concat([exact.select(merges)] * max(count, 1)).head(count)
            else:
                exact = _by_place(exact, pl.Series(owners), merges)
        return _Totals(floats, exact)

    def _aggregated(
        self, names: Sequence[str], groups: Groups, finest: _Totals, figures: dict[str, pl.Series]
    ) -> dict[str, Aggregated]:
        """From the totals of the finest groups, and the other `figures` of all groups."""
        tiers, sizes = [finest], groups.sizes
        for tier, above in zip(groups.tiers[::-1], sizes[-2::-1], strict=True):
            owners = totals.repeated(tier.parents, above, len(names))
            tiers.insert(0, self._merged(tiers[0], owners, above * len(names)))
        if finest.floats is not None:
            by_column = [cast(Floats, tier.floats).reshape(len(names), -1, kernels.WIDTH) for tier in tiers]
            floats = np.concatenate(by_column, axis=1).reshape(-1, kernels.WIDTH)
            for name, total in self._floats.items():
                figures[name] = totals.figure(floats, total, weighted=self.weight is not None)
        if finest.exact is not None:
            figures |= _column_after_column([cast(pl.DataFrame, tier.exact) for tier in tiers], len(names)).to_dict()
        stack = side_by_side([figures[name].alias(name) for name in self._aggregates])
        return {name: Aggregated(groups, stack, place) for place, name in enumerate(names)}


def _column_after_column(tiers: Sequence[pl.DataFrame], columns: int) -> pl.DataFrame:
    """From a table for each tier, in which the columns follow each other, one in which each column has all tiers."""
    if len(tiers) == 1:
        return tiers[0]
    start, rows = 0, []
    for tier in tiers:
        rows.append(np.arange(start, start := start + tier.height, dtype=np.uint32).reshape(columns, -1))
    return pl.concat(tiers, rechunk=True)[pl.Series(np.hstack(rows).ravel())]


def _joined(parts: Sequence[_Totals]) -> _Totals:
    floats = [part.floats for part in parts if part.floats is not None]
    exact = [part.exact for part in parts if part.exact is not None]
    return _Totals(np.concatenate(floats) if floats else None, pl.concat(exact, rechunk=True) if exact else None)


def _finite_among(columns: pl.DataFrame, found: _Totals) -> Finite:
    """The columns that have values, all of which were counted as finite."""
    finite: Finite = {}
    if found.floats is not None:
        own = found.floats.reshape(columns.width, -1, kernels.WIDTH)
        counts, nulls = own[:, :, kernels.COUNT].sum(axis=1).tolist(), columns.null_count().row(0)
        rows, names = columns.height, columns.columns
        ranges = own[:, 0, kernels.LOW : kernels.HIGH + 1].tolist() if own.shape[1] == 1 else repeat(_NO_RANGE)
        for name, count, missing, (low, high) in zip(names, counts, nulls, ranges, strict=False):
            if count and count + missing == rows:
                finite[name] = low, high
    return finite


def _finest_count(grouped: Grouped | None) -> int:
    return grouped.groups.tiers[-1].paths.len() if grouped else 1


def _keys_of(grouped: Grouped | None, rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the finest groups, in the dtypes that they have in `rows`."""
    return (
        frame_of(key.cast(rows.schema[key.name]) for key in grouped.groups.table()[-1]) if grouped else pl.DataFrame()
    )


def _places(grouped: Grouped | None, depth: int) -> pl.Series | None:
    """Each row's place in the tier of so many keys. None for the whole column."""
    if grouped is None or not depth:
        return None
    places = grouped.places
    for tier in reversed(grouped.groups.tiers[depth:]):
        places = pl.Series(tier.parents.astype(np.uint32)).gather(places)
    return places


def _least_count(found: _Totals) -> float:
    """That of the group with the fewest values, or 0 if it is unknown."""
    if found.floats is not None:
        return float(found.floats[:, kernels.COUNT].min(initial=math.inf))
    return cast(float, found.exact["count"].min() or 0) if found.exact is not None and "count" in found.exact else 0


def _by_place(rows: pl.DataFrame, places: pl.Series, queries: Sequence[pl.Expr]) -> pl.DataFrame:
    """A row for each place, in order. Many groups go in runs, each of which fits the processor's cache."""
    rows, runs = rows.with_columns(place=places), places // _GROUPS_AT_ONCE
    parts = rows.with_columns(run=runs).partition_by("run", as_dict=True) if runs.max() else {(0,): rows}
    tables = [collect(parts[run].lazy().group_by("place").agg(queries).sort("place")) for run in sorted(parts)]
    return pl.concat(tables).drop("place")
