"""Named aggregates of each column, for the whole of it and for every group."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.names import as_list
from polars_fe.columns.target import Labels, read_labels
from polars_fe.columns.weights import refuse_weight
from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.runtime.frames import collect, column_of, frame_of
from polars_fe.runtime.threads import parallel_map
from polars_fe.summaries import totals
from polars_fe.summaries.base import Found, Rows, Summary
from polars_fe.summaries.groups import Grouped, Groups, group_rows
from polars_fe.summaries.totals import Total
from polars_fe.summaries.weighted import Weighted

Stats = Mapping[str, pl.Expr]

_GROUPS_AT_ONCE = 2**16


class Aggregate(NamedTuple):
    of: Callable[[pl.Expr], pl.Expr]
    """From values that are finite or null."""
    total: Total | None = None
    """Which of the totals it is. These merge."""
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
    return Aggregate(
        lambda x: x.quantile(share, interpolation="linear"), adds=False, weighted=lambda x: x.quantile(share)
    )


COUNT = Aggregate(lambda x: x.count().cast(pl.Int64), "count", weighted=Weighted.count)
SUM = Aggregate(pl.Expr.sum, "sum", weighted=lambda x: x.total(x.numbers))
MIN = Aggregate(pl.Expr.min, "min", weighted=Weighted.least)
MAX = Aggregate(pl.Expr.max, "max", weighted=Weighted.greatest)
MEAN = Aggregate(_mean, "mean", weighted=Weighted.mean)
STD = Aggregate(lambda x: pl.when(x.min() == x.max()).then(0.0).otherwise(x.std(ddof=0)), "std", weighted=Weighted.std)
"""That of the population."""
MEDIAN = quantile(0.5)._replace(of=pl.Expr.median)
MODE = Aggregate(lambda x: x.drop_nulls().mode().min(), adds=False, weighted=Weighted.mode)
PRESENT = COUNT._replace(with_infinities=True, weighted=Weighted.total)

_MERGES: Mapping[Total | None, Callable[[pl.Expr], pl.Expr]] = {"count": pl.Expr.sum, "min": MIN.of, "max": MAX.of}


class Aggregated(NamedTuple):
    groups: Groups
    table: pl.DataFrame
    """A column for each aggregate, and a row for each group."""


class _Totals(NamedTuple):
    """Those of one column, with a row per group."""

    floats: Floats | None
    exact: pl.DataFrame
    """The counts and extremes that are taken in the column's own dtype."""


class _Part(NamedTuple):
    keys: pl.DataFrame
    columns: dict[str, _Totals]


class Aggregates(Summary[_Part]):
    """Finds an `Aggregated` for each column. `as_numbers` gives every aggregate Float64, and not the column's dtype."""

    def __init__(
        self,
        columns: Sequence[str],
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        *,
        as_numbers: bool,
        weight: str | None = None,
    ) -> None:
        super().__init__(columns, list(dict.fromkeys([*keys, *as_list(weight)])))
        self.keys, self.weight = list(keys), weight
        self._aggregates, self._as_numbers = aggregates, as_numbers
        self._floats: dict[str, Total] = {}
        self._exact: list[str] = []
        self._others: list[str] = []
        for name, each in aggregates.items():
            if each.weighted is None:
                refuse_weight(weight, f"the aggregate {name!r}")
            in_floats = (as_numbers or each.floats) and not each.with_infinities
            if in_floats and each.total:
                self._floats[name] = each.total
            else:
                (self._exact if each.total and weight is None else self._others).append(name)
        self.merges = self.streams = not self._others

    def expressions(self, x: Column, names: Iterable[str] | None = None, *, finite: bool = False) -> dict[str, pl.Expr]:
        """The aggregates as polars computes them. A column that is known to be `finite` needs no mask."""
        values = x.expr if finite else x.finite.expr
        if self._as_numbers:
            values = (values.to_physical() if x.dtype.is_temporal() else values).cast(pl.Float64)
        chosen = self._aggregates if names is None else {name: self._aggregates[name] for name in names}
        return {name: each.of(x.value if each.with_infinities else values) for name, each in chosen.items()}

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        grouped = rows.beside.grouped(*self.keys) if self.keys else None
        groups = grouped.groups if grouped else Groups(tiers=[])
        weights = None if self.weight is None else rows.beside.labels(_read_weights, self.weight).weights
        finest = self._totals(rows.frame, columns, grouped, weights)
        finite = {name for name in columns if _count(finest[name]) == rows.frame[name].count()}
        tiers = []
        for at, size in zip(_places(grouped) if self._others else [], np.diff([0, *groups.starts]), strict=False):
            if weights is None:
                tiers.append(self._query(rows.frame, columns, self._others, at, finite))
            else:
                tiers.append({name: self._weighted(rows.frame[name], weights, at, int(size)) for name in columns})
        found = {}
        for name in columns:
            others = pl.concat([tier[name] for tier in tiers], rechunk=True).to_dict() if tiers else {}
            found[name] = self._aggregated(groups, finest[name], others)
            rows.done()
        return found

    def part(self, rows: pl.DataFrame) -> _Part:
        grouped = group_rows(rows, self.keys) if self.keys else None
        weights = None if self.weight is None else _read_weights(frame_of([rows[self.weight]])).weights
        return _Part(_keys_of(grouped, rows), self._totals(rows, self.columns, grouped, weights))

    def merge(self, parts: Sequence[_Part]) -> _Part:
        keys = pl.concat([part.keys for part in parts])
        grouped = group_rows(keys, self.keys) if self.keys else None
        owners = grouped.places.to_numpy() if grouped else np.zeros(len(parts), np.int64)
        columns = {}
        for name in self.columns:
            stacked = _stacked([part.columns[name] for part in parts])
            columns[name] = self._merged(stacked, owners, _finest_count(grouped))
        return _Part(_keys_of(grouped, keys), columns)

    def found(self, whole: _Part) -> Found:
        groups = group_rows(whole.keys, self.keys).groups if self.keys else Groups(tiers=[])
        return {name: self._aggregated(groups, finest, {}) for name, finest in whole.columns.items()}

    def _totals(
        self, frame: pl.DataFrame, columns: Sequence[str], grouped: Grouped | None, weights: Floats | None
    ) -> dict[str, _Totals]:
        """Those of the finest groups."""

        def in_floats(name: str) -> Floats | None:
            spread, extremes = "std" in self._floats.values(), not {"min", "max"}.isdisjoint(self._floats.values())
            if not self._floats:
                return None
            if grouped is None and weights is None:
                return totals.totals_of(frame[name], spread=spread)
            places = grouped.places.to_numpy() if grouped else frozen(np.zeros(frame.height, np.uint32))
            return totals.totals_by_group(
                frame[name], weights, places, _finest_count(grouped), spread=spread, extremes=extremes
            )

        exact = self._query(frame, columns, self._exact, grouped.places if grouped else None)
        return {
            name: _Totals(each, exact[name])
            for name, each in zip(columns, parallel_map(in_floats, columns), strict=True)
        }

    def _query(
        self,
        frame: pl.DataFrame,
        columns: Sequence[str],
        names: Sequence[str],
        places: pl.Series | None,
        finite: Collection[str] = (),
    ) -> dict[str, pl.DataFrame]:
        """For each column, these aggregates of the groups at `places`."""
        if not names:
            return dict.fromkeys(columns, pl.DataFrame())
        rows = pl.DataFrame({str(slot): frame[name] for slot, name in enumerate(columns)})
        rows, schema = (
            rows.rechunk() if any(self._aggregates[name].adds for name in names if name in self._others) else rows,
            rows.schema,
        )
        exprs: list[pl.Expr] = []
        for slot, column in zip(schema, columns, strict=True):
            exprs += self.expressions(Column.of(slot, schema), names, finite=column in finite).values()
        queries = {f"result{slot}": expr for slot, expr in enumerate(exprs)}
        table = collect(rows.lazy().select(**queries)) if places is None else _by_place(rows, places, queries)
        results = iter(table)
        return {column: pl.DataFrame({name: next(results) for name in names}) for column in columns}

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

    def _merged(self, parts: _Totals, owners: NDArray[np.integer], groups: int) -> _Totals:
        floats, exact = None if parts.floats is None else totals.merge(parts.floats, owners, groups), parts.exact
        if self._exact:
            merges = {name: _MERGES[self._aggregates[name].total](pl.col(name)) for name in self._exact}
            exact = _by_place(exact, pl.Series(owners), merges) if groups > 1 else exact.select(**merges).head(groups)
        return _Totals(floats, exact)

    def _aggregated(self, groups: Groups, finest: _Totals, others: Mapping[str, pl.Series]) -> Aggregated:
        tiers = [finest]
        for tier, above in reversed(list(zip(groups.tiers, np.diff([0, *groups.starts]), strict=False))):
            tiers.insert(0, self._merged(tiers[0], tier.parents, int(above)))
        floats, exact = _stacked(tiers)
        figure = partial(totals.figure, weighted=self.weight is not None)
        figures = {name: figure(floats, total) for name, total in self._floats.items() if floats is not None}
        figures |= {**exact.to_dict(), **others}
        return Aggregated(groups, pl.DataFrame({name: figures[name] for name in self._aggregates}))


def _read_weights(column: pl.DataFrame) -> Labels:
    return read_labels(column, target=None, event=None, weight=column.columns[0], kinds=())


def _stacked(parts: Sequence[_Totals]) -> _Totals:
    floats = [part.floats for part in parts if part.floats is not None]
    return _Totals(np.concatenate(floats) if floats else None, pl.concat([part.exact for part in parts], rechunk=True))


def _count(own: _Totals) -> int | None:
    """That of the finite values, if it is known."""
    return None if own.floats is None else int(totals.figure(own.floats, "count").sum())


def _finest_count(grouped: Grouped | None) -> int:
    return grouped.groups.tiers[-1].paths.len() if grouped else 1


def _keys_of(grouped: Grouped | None, rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the finest groups, in the dtypes that they have in `rows`."""
    return (
        frame_of(key.cast(rows.schema[key.name]) for key in grouped.groups.table()[-1]) if grouped else pl.DataFrame()
    )


def _places(grouped: Grouped | None) -> list[pl.Series | None]:
    """None for the whole column, and then each row's place in each tier."""
    if grouped is None:
        return [None]
    places = [grouped.places]
    for tier in reversed(grouped.groups.tiers[1:]):
        places.insert(0, pl.Series(tier.parents.astype(np.uint32)).gather(places[0]))
    return [None, *places]


def _by_place(rows: pl.DataFrame, places: pl.Series, queries: Stats) -> pl.DataFrame:
    """A row for each place, in order. Many groups go in runs, each of which fits the processor's cache."""
    rows, runs = rows.with_columns(place=places), places // _GROUPS_AT_ONCE
    parts = rows.with_columns(run=runs).partition_by("run", as_dict=True) if runs.max() else {(0,): rows}
    tables = [collect(parts[run].lazy().group_by("place").agg(**queries).sort("place")) for run in sorted(parts)]
    return pl.concat(tables).drop("place")
