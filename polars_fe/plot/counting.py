"""The small tables behind the charts of a frame. Every row is counted, in polars."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field
from polars_fe.ops.in_polars import expression
from polars_fe.plot.text import labels, level
from polars_fe.reports.grouping import By, Grouping
from polars_fe.runtime.frames import Frame, collect
from polars_fe.steps.binning.partitions import Intervals

MILLISECONDS_A_DAY = 86_400_000


class ChartGroups(NamedTuple):
    """The groups of `by`, in order. Without `by` all rows are one group."""

    plan: pl.LazyFrame
    keys: list[str]
    title: str
    table: pl.DataFrame
    """The keys, with each group's `group` (its label) and `rows`."""

    @classmethod
    def of(cls, frame: Frame, by: By, *, most: int) -> "ChartGroups":
        grouping = Grouping.of(frame, by)
        plan, keys, names = grouping if grouping.keys else Grouping.of(frame, pl.lit("all rows"))
        table = collect(plan.group_by(keys).agg(rows=pl.len()), streaming=True)
        if table.is_empty():
            raise FeatureError("the frame has no rows to count")
        if table.height > most:
            problem = f"`by` makes {table.height:,} groups, over the limit of {most}"
            raise FeatureError(f"{problem}; give a coarser key, such as pl.col('day').dt.truncate('1q')")
        table = table.sort(keys, nulls_last=True)
        texts = labels(", ".join(map(level, row)) for row in table[keys].iter_rows())
        return cls(plan, keys, ", ".join(names) if grouping.keys else "", table.with_columns(group=pl.Series(texts)))

    def named(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table that has the keys, with `group` and `rows` in their place, in the order of the groups."""
        return self.table.join(table, on=self.keys, nulls_equal=True, maintain_order="left_right").drop(self.keys)


class Cells(NamedTuple):
    """Equal intervals with round edges, closed on the left, that cover a column's finite values."""

    x: Column
    edges: Floats

    @classmethod
    def of(cls, frame: Frame, x: Column, about: int) -> "Cells":
        dated, days = x.dtype.is_temporal(), x.dtype == pl.Date
        if dated:
            local = x.expr.cast(pl.Datetime("ms")) if days else x.expr.dt.replace_time_zone(None)
            x = Column(x.name, local.dt.epoch("ms").cast(pl.Float64), pl.Float64())
            unit = MILLISECONDS_A_DAY
        else:
            x, unit = (x if x.dtype.is_float() else x.cast(pl.Float64())).finite, 1
        # Counts are often floats, and bars narrower than 1 would leave gaps between them.
        whole = pl.lit(days) if dated else (x.number == x.number.floor()).all()
        low, high, is_whole = collect(
            frame.lazy().select(low=x.number.min(), high=x.number.max(), whole=whole), streaming=True
        ).row(0)
        if low is None:
            raise FeatureError("has no finite value to draw; `plot.missing()` shows the gaps", column=x.name)
        return cls(x, _round_edges(low / unit, high / unit, about, whole=is_whole) * unit)

    @property
    def cell(self) -> pl.Expr:
        """Each value's interval, or null."""
        cuts = self.edges[1:-1].tolist()
        intervals = Intervals(cuts=cuts, special=[], closed="left", float32=self.x.dtype == pl.Float32)
        return expression(
            intervals.map(Field.of(self.x), pl.Series([*range(len(cuts) + 1), None, None], dtype=pl.Int32))
        )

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


def grid(frame: Frame, across: Cells, up: Cells) -> pl.DataFrame:
    """`count, x, x2, y, y2` for each cell that holds rows."""
    counts = (
        collect(frame.lazy().group_by(i=across.cell, j=up.cell).agg(count=pl.len()), streaming=True)
        .drop_nulls()
        .sort("i", "j")
    )
    return counts.select("count", *across.bounds(counts["i"], "x", "x2"), *up.bounds(counts["j"], "y", "y2"))
