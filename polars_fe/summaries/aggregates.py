"""Named aggregates, and learning them for every column and group in as few scans as they allow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import col, scratch_name
from polars_fe.runtime.frames import Frame, collect, column_batches, read
from polars_fe.summaries.groups import Groups

Stats = Mapping[str, pl.Expr]

_GROUPS_AT_ONCE = 2**16
_FIRST_ROWS = 1000


class Aggregate(NamedTuple):
    of: Callable[[pl.Expr], pl.Expr]
    """From values that are finite or null."""
    merge: Callable[[Stats], pl.Expr] | None = None
    """From the aggregates of the parts of a group. If all of a step's can merge, its fit is one streaming query."""
    quick: Callable[[pl.Expr], pl.Expr] | None = None
    """A cheaper `of`, for a column known not to be constant."""
    with_infinities: bool = False
    """Whether `of` gets the column as it is, with only NaN as null."""

    def on_floats(self) -> "Aggregate":
        """The same aggregate of the values as Float64."""
        return self._replace(of=lambda x: self.of(x.cast(pl.Float64)), quick=None)


def _within(mean: pl.Expr, low: pl.Expr, high: pl.Expr) -> pl.Expr:
    """A mean held to the range of its values, unless it has overflowed and so must be refused."""
    return pl.when(mean.is_finite() | (low == high)).then(mean.clip(low, high)).otherwise(mean)


def _merged_mean(parts: Stats) -> pl.Expr:
    mean, count = parts["mean"], parts["count"]
    return _within(pl.when(count.sum() > 0).then((mean * count).sum() / count.sum()), mean.min(), mean.max())


def _merged_std(parts: Stats) -> pl.Expr:
    squares = parts["count"] * (parts["std"] ** 2 + (parts["mean"] - _merged_mean(parts)) ** 2)
    return pl.when(parts["count"].sum() > 0).then(squares.sum() / parts["count"].sum()).sqrt()


COUNT = Aggregate(lambda x: x.count().cast(pl.Int64), lambda parts: parts["count"].sum())
MIN = Aggregate(pl.Expr.min, lambda parts: parts["min"].min())
MAX = Aggregate(pl.Expr.max, lambda parts: parts["max"].max())
# Rounding would otherwise move the mean of a constant off it, and give it a spread.
MEAN = Aggregate(lambda x: _within(x.mean(), x.min(), x.max()), _merged_mean)
STD = Aggregate(lambda x: pl.when(x.min() == x.max()).then(0.0).otherwise(x.std(ddof=0)), _merged_std)
MEDIAN = Aggregate(pl.Expr.median)
MODE = Aggregate(lambda x: x.drop_nulls().mode().min())


def plain_mean(*, grouped: bool) -> Aggregate:
    """A mean that nothing is measured from, so that in a constant group it may be a rounding off."""
    return MEAN._replace(quick=_mean_through_zeros if grouped else pl.Expr.mean)


def _mean_through_zeros(x: pl.Expr) -> pl.Expr:
    # Within groups, polars adds a zero faster than it skips a null.
    return pl.when(x.count() > 0).then(x.fill_null(0).sum() / x.count())


def moments(*, grouped: bool) -> dict[str, Aggregate]:
    """`mean` and the population `std`. A group may be constant though its column is not, so it takes no short cut."""
    if grouped:
        return {"mean": MEAN, "std": STD}
    return {"mean": MEAN._replace(quick=pl.Expr.mean), "std": STD._replace(quick=lambda x: x.std(ddof=0))}


def quantile(share: float) -> Aggregate:
    return Aggregate(lambda x: x.quantile(share, interpolation="linear"))


class Aggregation(NamedTuple):
    """What to learn from each column."""

    aggregates: Mapping[str, Aggregate]
    as_numbers: bool
    """Whether aggregates get Float64, or the column's own dtype."""
    hopeful: bool = False
    """Whether a column counts as finite if its first rows are."""

    def of(self, x: Column, *, tame: bool = False) -> dict[str, pl.Expr]:
        """The aggregates of a column. A `tame` one is known to be finite and not constant."""
        values = x.expr if tame else x.finite.expr
        if self.as_numbers:
            values = (values.to_physical() if x.dtype.is_temporal() else values).cast(pl.Float64)
        return {
            name: ((tame and each.quick) or each.of)(x.value if each.with_infinities else values)
            for name, each in self.aggregates.items()
        }

    @property
    def merges(self) -> bool:
        return all(each.merge for each in self.aggregates.values())

    def learn(
        self, frame: Frame, columns: Sequence[str], keys: Sequence[str], cluster: Any = None
    ) -> tuple[Groups, dict[str, pl.DataFrame]]:
        """The groups, and for each column a table of its aggregates with a row per group."""
        if cluster:
            return cluster.aggregate(self, columns, keys)  # type: ignore[no-any-return]
        hopeful = isinstance(frame, pl.DataFrame) and "mean" in self.aggregates and self.merges
        groups, tables = self._replace(hopeful=hopeful)._learn(frame, columns, keys)
        # Finite means prove the hope right, with no pass of their own.
        if wrong := [name for name in columns if hopeful and not tables[name]["mean"].is_finite().all()]:
            tables |= self._learn(frame, wrong, keys)[1]
        return groups, tables

    def _learn(
        self, frame: Frame, columns: Sequence[str], keys: Sequence[str]
    ) -> tuple[Groups, dict[str, pl.DataFrame]]:
        if keys and self.merges:
            return self.finish(self.summarize(frame, columns, keys), columns, keys)
        groups = Groups.seen_in(frame, keys)
        located, places = groups.locate(frame.lazy())
        if keys and isinstance(frame, pl.DataFrame):
            frame = read(located, [*columns, *places])
        elif keys:
            frame = located
        if self.merges:
            return groups, self._learn_tiers(frame, columns, places)
        tables: dict[str, pl.DataFrame] = {}
        for batch in column_batches(frame, columns):
            tables |= self._learn_tiers(read(frame, [*batch, *places]), batch, places)
        return groups, tables

    def summarize(self, frame: Frame, columns: Sequence[str], keys: Sequence[str]) -> pl.DataFrame:
        """A row for each finest group: its keys, then the aggregates of each column. They must all merge."""
        schema, queries = frame.collect_schema(), self._queries(frame, columns)
        by = [Column.of(key, schema).value for key in keys]
        return collect(frame.lazy().group_by(by).agg(**queries) if keys else frame.select(**queries))

    def merge(self, summaries: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
        """The summary of all the rows, from those of parts."""
        parts = pl.concat(summaries)
        merges = self._merges(parts.columns[len(keys) :])
        return parts.group_by(map(col, keys)).agg(**merges) if keys else parts.select(**merges)

    def finish(
        self, summary: pl.DataFrame, columns: Sequence[str], keys: Sequence[str]
    ) -> tuple[Groups, dict[str, pl.DataFrame]]:
        """`learn`, from the summary of all the rows."""
        groups, slots = Groups.seen_in(summary, keys), summary.columns[len(keys) :]
        if not keys:
            return groups, self._split(summary, columns)
        located, places = groups.locate(summary.lazy())
        finest = collect(located.sort(places[-1]))
        coarser = _per_tier(finest, self._merges(slots), places[:-1])
        return groups, self._split(pl.concat([coarser, finest[slots]]), columns)

    def _learn_tiers(self, frame: Frame, columns: Sequence[str], places: Sequence[str]) -> dict[str, pl.DataFrame]:
        return self._split(_per_tier(frame, self._queries(frame, columns), places), columns)

    def _merges(self, slots: Sequence[str]) -> dict[str, pl.Expr]:
        merges: dict[str, pl.Expr] = {}
        for start in range(0, len(slots), len(self.aggregates)):
            own = dict(zip(self.aggregates, slots[start : start + len(self.aggregates)], strict=True))
            parts = {name: col(slot) for name, slot in own.items()}
            merges |= {own[name]: each.merge(parts) for name, each in self.aggregates.items() if each.merge}
        return merges

    def _queries(self, frame: Frame, columns: Sequence[str]) -> dict[str, pl.Expr]:
        schema = frame.collect_schema()
        tame = _tame_columns(frame.head(_FIRST_ROWS) if self.hopeful else frame, columns)
        exprs = [expr for name in columns for expr in self.of(Column.of(name, schema), tame=name in tame).values()]
        return {scratch_name(str(slot), schema): expr for slot, expr in enumerate(exprs)}

    def _split(self, learned: pl.DataFrame, columns: Sequence[str]) -> dict[str, pl.DataFrame]:
        results = iter(learned)
        return {column: pl.DataFrame({name: next(results) for name in self.aggregates}) for column in columns}


def _per_tier(frame: Frame, queries: Stats, places: Sequence[str]) -> pl.DataFrame:
    parts = ((part.lazy(), at) for at in places for part in _by_runs_of_groups(collect(frame), at))
    tiers = (collect(part.group_by(at).agg(**queries).sort(at).drop(at)) for part, at in parts)
    return pl.concat([collect(frame.select(**queries)), *tiers], rechunk=True)


def _by_runs_of_groups(frame: pl.DataFrame, place: str) -> list[pl.DataFrame]:
    """The rows in parts, in the order of their groups. Each part has few enough groups to fit the cache."""
    runs = (frame[place] // _GROUPS_AT_ONCE).alias(scratch_name("run", frame.schema))
    if not runs.max():
        return [frame]
    parts = frame.with_columns(runs).partition_by(runs.name, as_dict=True)
    return [parts[run] for run in sorted(parts)]


def _tame_columns(frame: Frame, columns: Sequence[str]) -> set[str]:
    """Masking NaN and infinity slows every aggregate; in memory, it is far cheaper to see that the sum is finite."""
    if isinstance(frame, pl.LazyFrame):
        return set()
    numbers = (col(name) for name in columns if frame[name].dtype.is_float() or frame[name].dtype.is_integer())
    tame = frame.select(x.sum().is_finite() & (x.head(_FIRST_ROWS).min() < x.head(_FIRST_ROWS).max()) for x in numbers)
    return {each.name for each in tame if each.item()}
