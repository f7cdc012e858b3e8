"""What every binner learns."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe.core.columns import Column
from polars_fe.core.errors import FeatureError, quote
from polars_fe.core.frames import refusing
from polars_fe.core.levels import pick
from polars_fe.core.records import Record
from polars_fe.core.target import TargetKind
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.steps.binning import evidence
from polars_fe.steps.binning.partitions import Intervals, LevelGroups

Unseen = Literal["neutral", "worst", "error"]


class Bins(Record):
    """The bins of one column.

    Every value falls in one *row*: an ordinary bin, a special code, missing or, last, a level that is in no bin.
    `labels`, `totals`, `index`, `counts`, `woe` and `iv` have an entry per row, and `map` gives any such entries to a
    column.
    """

    partition: Intervals | LevelGroups
    rows: Integers
    """The row of each of the partition's slots. Merged slots share one."""
    labels: list[str]
    totals: Floats
    """Of the training rows that had a target, with the columns described in `evidence`."""
    kind: TargetKind | None
    weighted: bool
    unseen: Unseen
    woe: Floats | None
    """For a binary target. A row that training never filled has 0 or, with `unseen="worst"`, the highest WOE."""
    iv: Floats | None
    population: Floats | None
    """The weight of all training rows, with a target or not. None until they are counted."""

    @property
    def cuts(self) -> list[Any]:
        return deepcopy(self.partition.cuts)

    @property
    def index(self) -> pl.Series:
        """From 0 for ordinary bins and from -1 for special codes; otherwise null."""
        special = len(self.partition.special)
        by_slot = [*range(len(self.rows) - special - 2), *range(-1, -special - 1, -1), None, None]
        return pl.Series("bin", by_slot, pl.Int32)[np.unique(self.rows, return_index=True)[1]]

    @property
    def shown_labels(self) -> pl.Series:
        """`labels`, with null for a level in no bin unless training had such rows."""
        return pl.Series([*self.labels[:-1], self.labels[-1] if self.counts[-1] else None], dtype=pl.Categorical)

    @property
    def counts(self) -> Floats:
        return evidence.sizes(self.totals, self.kind)

    @property
    def evidence(self) -> Floats:
        """`woe`, where the target is known to be binary."""
        assert self.woe is not None
        return self.woe

    @property
    def baseline(self) -> Floats:
        """What monitoring compares new rows with."""
        return self.counts if self.population is None else self.population

    @property
    def ordinary(self) -> Flags:
        """Whether a row is an ordinary bin."""
        return np.arange(len(self.labels)) < len(self.rows) - len(self.partition.special) - 2

    def row(self, x: Column) -> pl.Expr:
        """The row of each value (UInt32, never null)."""
        return self.partition.map(x, pl.Series(self.rows, dtype=pl.UInt32))

    def map(self, x: Column, by_row: pl.Series) -> pl.Expr:
        """For each value, the entry of its row."""
        return self.partition.map(x, by_row[self.rows]) if by_row.dtype.is_numeric() else pick(by_row, self.row(x))

    def score(self, x: Column, verb: str) -> pl.Expr:
        """The WOE of each value. `unseen="error"` refuses those in a row that training never filled."""

        def error(values: pl.Series) -> FeatureError:
            found = quote(dict.fromkeys(values))
            return FeatureError(f"no training row was in the bin of {found}; set `unseen` or `merge`", column=x.name)

        result = self.map(x, pl.Series(self.evidence))
        if self.unseen != "error":
            return result
        return pl.when(refusing(verb, x.expr, self.map(x, pl.Series(self.counts)) == 0, error)).then(result)

    def table(self, *, unlisted: bool = False) -> pl.DataFrame:
        """A line per row, except that the last is left out when it is empty, unless `unlisted`."""
        counts, dtype = self.counts, pl.Float64 if self.weighted else pl.Int64
        edges = [-np.inf, *self.partition.cuts, np.inf] if isinstance(self.partition, Intervals) else [None]
        padding = [None] * (len(counts) - len(edges) + 1)
        columns = [
            self.index,
            pl.Series("label", self.labels),
            pl.Series("lower", edges[:-1] + padding, pl.Float64),
            pl.Series("upper", edges[1:] + padding, pl.Float64),
            pl.Series("count", counts).cast(dtype),
            pl.Series("share", counts / (counts.sum() or 1)),
        ]
        if self.kind == "continuous":
            columns.append(pl.Series("mean", evidence.rates(self.totals, self.kind), nan_to_null=True))
        if self.kind == "binary":
            refused = (counts == 0) & (self.unseen == "error")
            columns += [
                pl.Series("events", self.totals[:, 1]).cast(dtype),
                pl.Series("event_rate", evidence.rates(self.totals, self.kind), nan_to_null=True),
                pl.Series("woe", np.where(refused, np.nan, self.evidence), nan_to_null=True),
                pl.Series("iv", self.iv),
            ]
        return pl.DataFrame(columns).head(len(counts) - int(counts[-1] == 0 and not unlisted))


class BinsByColumn(Record, Mapping[str, Bins]):
    """The state of a binner."""

    bins: dict[str, Bins]

    @property
    def cuts(self) -> dict[str, list[Any]]:
        """Each column's cuts or lists of levels, as `cuts=` takes them."""
        return {name: bins.cuts for name, bins in self.bins.items()}

    def __getitem__(self, column: str) -> Bins:
        return self.bins[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self.bins)

    def __len__(self) -> int:
        return len(self.bins)
