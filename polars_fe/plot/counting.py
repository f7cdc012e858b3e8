"""The small tables behind the charts of a frame. Every row is counted, in polars."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import scratch_name
from polars_fe.errors import FeatureError
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field
from polars_fe.ops.in_polars import expression
from polars_fe.plot.style import labels, level
from polars_fe.runtime.frames import Frame, collect
from polars_fe.steps.binning.partitions import Intervals

MILLISECONDS_A_DAY = 86_400_000
_CURVE_POINTS = 256
_CELLS_A_BANDWIDTH = 16


class ChartGroups(NamedTuple):
    """The groups of `by`, in order. Without `by` all rows are one group."""

    plan: pl.LazyFrame
    keys: list[str]
    title: str
    table: pl.DataFrame
    """The keys, with each group's `group` (its label) and `rows`."""

    @classmethod
    def of(cls, frame: Frame, by: By, *, most: int, option: str = "by") -> "ChartGroups":
        grouping = Grouping.of(frame, by)
        plan, keys, names = grouping if grouping.keys else Grouping.of(frame, pl.lit("all rows"))
        table = collect(plan.group_by(keys).agg(rows=pl.len()), streaming=True)
        if table.is_empty():
            raise FeatureError("the frame has no rows to count")
        if table.height > most:
            problem = f"`{option}` makes {table.height:,} groups, over the limit of {most}"
            parsed = ".str.to_date()" * any(kind_of(table.schema[key]) == "text" for key in keys)
            raise FeatureError(f"{problem}; give a coarser key, such as pl.col('day'){parsed}.dt.truncate('1q')")
        table = table.sort(keys, nulls_last=True)
        texts = labels(", ".join(map(level, row)) for row in table[keys].iter_rows())
        return cls(plan, keys, ", ".join(names) if grouping.keys else "", table.with_columns(group=pl.Series(texts)))

    def named(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table that has the keys, with `group` and `rows` in their place, in the order of the groups."""
        return self.table.join(table, on=self.keys, nulls_equal=True, maintain_order="left_right").drop(self.keys)


def has_levels(x: Column) -> bool:
    return kind_of(x.dtype) in ("text", "boolean", "null")


def stacked(groups: ChartGroups, columns: list[Column]) -> tuple[ChartGroups, Column]:
    """Several columns as one long column, in which each of them is a group, or splits each group."""
    schema = groups.plan.collect_schema()
    key, value = scratch_name("column", schema), scratch_name("value", schema)
    parts = []
    for place, expr in enumerate(_in_one_type(columns)):
        parts.append(groups.plan.select(*groups.keys, expr.alias(value)).with_columns(pl.lit(place).alias(key)))
    plan = pl.concat(parts)
    names = pl.DataFrame({key: range(len(columns)), "name": [x.name for x in columns]}).cast({key: pl.Int32})
    table = groups.table.join(names, how="cross", maintain_order="left_right")
    texts = [f"{name}, {group}" if groups.title else name for name, group in table["name", "group"].iter_rows()]
    table = table.with_columns(group=pl.Series(labels(texts))).drop("name")
    x = Column(", ".join(names["name"]), pl.col(value), plan.collect_schema()[value])
    return ChartGroups(plan, [*groups.keys, key], groups.title, table), x


def _in_one_type(columns: list[Column]) -> list[pl.Expr]:
    typed = [x for x in columns if x.dtype != pl.Null] or columns
    if all(x.dtype == typed[0].dtype for x in typed):
        return [x.expr.cast(typed[0].dtype) for x in columns]
    if all(has_levels(x) for x in typed):
        return [x.expr.cast(pl.String) for x in columns]
    if all(x.dtype.is_numeric() for x in typed):
        return [x.expr.cast(pl.Float64) for x in columns]
    if all(x.dtype.is_temporal() for x in typed):
        return [_local_time(x) for x in columns]
    found = ", ".join(f"{x.name!r} is {x.dtype}" for x in typed)
    raise FeatureError(f"columns on one axis must be all numbers, all dates or all categories; {found}")


def _local_time(x: Column) -> pl.Expr:
    naive = x.expr.dt.replace_time_zone(None) if isinstance(x.dtype, pl.Datetime) else x.expr
    return naive.cast(pl.Datetime("ms"))


class Cells(NamedTuple):
    """Equal intervals with round edges, closed on the left, that cover a column's finite values."""

    x: Column
    edges: Floats

    @classmethod
    def of(cls, frame: Frame, x: Column, about: int) -> "Cells":
        dated, days = x.dtype.is_temporal(), x.dtype == pl.Date
        if dated:
            x = Column(x.name, _local_time(x).dt.epoch("ms").cast(pl.Float64), pl.Float64())
            unit = MILLISECONDS_A_DAY
        else:
            x, unit = (x if x.dtype.is_float() else x.cast(pl.Float64())).finite, 1
        # Counts are often floats, and bars narrower than 1 would leave gaps between them.
        whole = pl.lit(days) if dated else (x.number == x.number.floor()).all()
        ends = frame.lazy().select(low=x.number.min(), high=x.number.max(), whole=whole)
        low, high, is_whole = collect(ends, streaming=True).row(0)
        if low is None:
            raise FeatureError("has no finite value to draw; `plot.missing()` shows the gaps", column=x.name)
        return cls(x, _round_edges(low / unit, high / unit, about, whole=is_whole) * unit)

    @property
    def cell(self) -> pl.Expr:
        """The number of each value's interval, or null."""
        cuts = self.edges[1:-1].tolist()
        intervals = Intervals(cuts=cuts, special=[], closed="left", float32=self.x.dtype == pl.Float32)
        numbers = pl.Series([*range(len(cuts) + 1), None, None], dtype=pl.Int32)
        return expression(intervals.map(Field.of(self.x), numbers))

    def bounds(self, index: pl.Series, lower: str, upper: str) -> list[pl.Series]:
        places = index.to_numpy()
        return [pl.Series(lower, self.edges[places]), pl.Series(upper, self.edges[places + 1])]


def _round_edges(low: float, high: float, about: int, *, whole: bool) -> Floats:
    """Multiples of 1, 2, 2.5 or 5 times a power of ten, for at most `about` + 2 intervals."""
    size = max(abs(low), abs(high))
    least = max((high / about - low / about) or (size or 1) / about, size * 1e-14, 1 if whole else 1e-300)
    power = math.floor(math.log10(least))
    tenths = next(each for each in (10, 20, 25, 50, 100) if each * 10.0 ** (power - 1) >= least * (1 - 1e-12))
    tenths = 50 if whole and (tenths, power) == (25, 0) else tenths
    step = tenths * 10.0 ** (power - 1)
    # Read from text, so that the edge 0.3 is the very number that people type.
    multiples = range(math.floor(low / step) - 1, math.floor(high / step) + 3)
    edges = np.nan_to_num([float(f"{multiple * tenths}e{power - 1}") for multiple in multiples])
    first, last = np.searchsorted(edges, [low, high], side="right")
    return np.asarray(edges[first - 1 : last + 1])


def histogram(groups: ChartGroups, cells: Cells) -> pl.DataFrame:
    """`group, rows, count, lower, upper` for each interval that a group has values in."""
    counts = collect(groups.plan.group_by(*groups.keys, cell=cells.cell).agg(count=pl.len()), streaming=True)
    counts = groups.named(counts.drop_nulls("cell").sort("cell"))
    return counts.with_columns(cells.bounds(counts["cell"], "lower", "upper")).drop("cell")


def densities(groups: ChartGroups, cells: Cells) -> pl.DataFrame:
    """`group, rows, count, x, density`: each group's Gaussian kernel density, with Scott's bandwidth.

    A group without two different finite values has no bandwidth, and is left out.
    """
    start, end = cells.edges[[0, -1]].tolist()
    # Work from 0 to 1 along the axis, where squares neither overflow nor vanish.
    half = end / 2 - start / 2
    place, bandwidth = pl.col("place"), pl.col("bandwidth")
    values = groups.plan.select(*groups.keys, place=(cells.x.number / 2 - start / 2) / half).drop_nulls("place")
    grouped = values.group_by(groups.keys).agg(
        bandwidth=place.std() * pl.len() ** -0.2, least=place.min(), most=place.max()
    )
    spreads = collect(grouped, streaming=True).filter(pl.col("least") < pl.col("most"), bandwidth > 0)
    if spreads.is_empty():
        raise FeatureError("needs two different values for a density; use `density=False`", column=cells.x.name)
    # The rows of a cell much narrower than the kernel act as one weight at their mean.
    weights = (
        values.join(spreads.lazy(), on=groups.keys, nulls_equal=True)
        .group_by(*groups.keys, cell=(place / bandwidth * _CELLS_A_BANDWIDTH).floor())
        .agg(place.mean(), bandwidth.first(), count=pl.len())
    )
    curves = []
    for part in groups.named(collect(weights, streaming=True).sort("cell")).partition_by("group"):
        at, heights = _curve(part["place"].to_numpy(), part["count"].to_numpy(), part["bandwidth"][0])
        curve = pl.DataFrame({"x": start * (1 - at) + end * at, "density": heights / 2 / half})
        curves.append(part.select(pl.first("group", "rows"), pl.sum("count")).join(curve, how="cross"))
    return pl.concat(curves)


def _curve(places: Floats, counts: Floats, bandwidth: float) -> tuple[Floats, Floats]:
    at = np.linspace(0, 1, _CURVE_POINTS)
    if bandwidth < 2 / _CURVE_POINTS:
        # A narrow peak could fall between two points, so each point moves to the fullest cell near it.
        for cell in np.argsort(counts, kind="stable"):
            at[round(places[cell] * (_CURVE_POINTS - 1))] = places[cell]
    sums = np.array([np.sum(counts * np.exp(-0.5 * ((point - places) / bandwidth) ** 2)) for point in at])
    return at, sums / (counts.sum() * bandwidth * math.sqrt(2 * math.pi))


def level_counts(groups: ChartGroups, x: Column, most: int) -> tuple[pl.DataFrame, list[str]]:
    """`group, rows, count, label`, and the labels in order: the commonest levels, then all others, then missing."""
    counts = collect(groups.plan.group_by(*groups.keys, level=x.value).agg(count=pl.len()), streaming=True)
    totals = counts.drop_nulls("level").group_by("level").agg(pl.sum("count"))
    common = totals.sort("count", "level", descending=[True, False]).head(most)["level"]
    common = common.sort() if isinstance(x.dtype, pl.Enum) else common
    names = labels([*map(level, common), f"{totals.height - len(common):,} other levels", level(None)])
    places = pl.DataFrame({"level": common}).with_row_index("place")
    place = pl.col("place").fill_null(len(common) + pl.col("level").is_null())
    counts = counts.join(places, on="level", how="left").group_by(*groups.keys, place).agg(pl.sum("count"))
    counts = groups.named(counts.sort("place"))
    used = [names[place] for place in counts["place"].unique().sort()]
    return counts.with_columns(label=pl.Series(names).gather(counts["place"])).drop("place"), used


def boxes(groups: ChartGroups, x: Column) -> pl.DataFrame:
    """Each group's quartiles, whiskers (its extremes within 1.5 IQR of the box) and what lies beyond them."""
    value = pl.col("value")
    q1, median, q3 = (value.quantile(share, "linear") for share in (0.25, 0.5, 0.75))
    inside = value.is_between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))
    figures = (
        groups.plan.select(*groups.keys, value=x.finite.number)
        .group_by(groups.keys)
        .agg(
            count=value.count(),
            min=value.min(),
            low=value.filter(inside).min(),
            q1=q1,
            median=median,
            q3=q3,
            high=value.filter(inside).max(),
            max=value.max(),
            outliers=(~inside).sum(),
        )
    )
    return groups.named(collect(figures, streaming=True))


def points(groups: ChartGroups, across: Cells, up: Cells) -> pl.DataFrame:
    """`group, x, y` for each row that has both values, in the frame's order."""
    rows = groups.plan.select(*groups.keys, x=across.x.number, y=up.x.number).drop_nulls(["x", "y"])
    rows = rows.join(groups.table.lazy(), on=groups.keys, nulls_equal=True, maintain_order="left")
    return collect(rows.select("group", "x", "y"), streaming=True)


def grid(groups: ChartGroups, across: Cells, up: Cells) -> pl.DataFrame:
    """`group, count, x, x2, y, y2` for each cell that a group has rows in."""
    counts = collect(groups.plan.group_by(*groups.keys, i=across.cell, j=up.cell).agg(count=pl.len()), streaming=True)
    counts = groups.named(counts.drop_nulls(["i", "j"]).sort("i", "j"))
    return counts.select("group", "count", *across.bounds(counts["i"], "x", "x2"), *up.bounds(counts["j"], "y", "y2"))
