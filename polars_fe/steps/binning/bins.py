"""What every binner learns."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, overload

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.target import Event, TargetKind
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.ops.core import Field, Op, fail
from polars_fe.ops.in_polars import expression
from polars_fe.records import Record
from polars_fe.steps.binning.labels import MISSING, UNLISTED, special_label
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.binning.settings import Cuts

Unseen = Literal["neutral", "worst", "error"]


class Bins(Record):
    """The bins of one column: the ordinary ones, one for each special code, missing and, last, levels in no bin.

    Each list and array has an entry per bin, and `map` gives any such entries to a column.
    """

    partition: Intervals | LevelGroups
    bin_of_slot: Integers
    """The bin of each of the partition's slots. Merged slots share one."""
    labels: list[str]
    kind: TargetKind | None
    weighted: bool
    unseen: Unseen
    counts: Floats
    """The weight of the training rows that had a target."""
    sums: Floats | None
    """The weight of the events, or the weighted sum of a continuous target."""
    woe: Floats | None
    """Only with a binary target. A bin that training never filled has 0 or, with `unseen="worst"`, the highest WOE."""
    iv: Floats | None
    population: Floats | None
    """The weight of all training rows, with a target or not. None until they are counted."""
    note: str | None = None
    """What the table should tell of these bins."""
    non_event: Event | None = None
    """The target's other value, if `event` named one."""
    rows: Floats | None = None
    """How many rows make up `counts`, if those are weights."""
    means: Floats | None = None
    """What `output="mean"` gives. It is shrunk and filled in as the WOE is."""

    @property
    def cuts(self) -> list[Any]:
        """The cuts or lists of levels, with whatever else a binner needs to make the same bins."""
        partition, ordinary = self.partition, len(self.partition.slots.ordinary)
        settings: dict[str, Any] = {"special": {}, "merge": {}}
        for code, place in zip([*partition.special, None], self.bin_of_slot[ordinary:].tolist(), strict=False):
            if place < ordinary:
                settings["merge"][code] = place
            if code is not None:
                name = self.labels[place] if place >= ordinary else special_label(code)
                settings["special"].setdefault(name, []).append(code)
        if isinstance(partition, LevelGroups):
            settings["categorical"] = partition.dtype.is_numeric()
        elif partition.closed == "right":
            settings["closed"] = "right"
        return Cuts(partition.shown_cuts, {name: value for name, value in settings.items() if value})

    @property
    def index(self) -> pl.Series:
        """What `output="index"` gives: from 0 for ordinary bins and from -1 for special codes; otherwise null."""
        slots = self.partition.slots
        by_slot = [*slots.ordinary, *range(-1, -len(slots.special) - 1, -1), None, None]
        first_slots = np.unique(self.bin_of_slot, return_index=True)[1]
        return pl.Series("bin", by_slot, pl.Int32)[first_slots]

    @property
    def flags(self) -> dict[int, str]:
        """The bins that `output="onehot"` gives a column, each with the end of its name."""
        flags, unlisted = {}, len(self.labels) - 1
        for place, number in enumerate(self.index):
            if number is not None and number >= 0:
                flags[place] = str(number)
            elif self.counts[place]:
                flags[place] = f"special_{-number}" if number else UNLISTED if place == unlisted else MISSING
        return flags

    @property
    def shown_labels(self) -> pl.Series:
        """`labels`, with null for a level in no bin unless training had such rows."""
        return pl.Series([*self.labels[:-1], self.labels[-1] if self.counts[-1] else None], dtype=pl.Categorical)

    @property
    def events(self) -> Floats:
        assert self.sums is not None and self.kind == "binary"
        return self.sums

    @property
    def rates(self) -> Floats:
        """The event rate, or the mean of a continuous target. NaN for an empty bin, and for any other target."""
        with np.errstate(invalid="ignore"):
            return (np.nan if self.sums is None else self.sums) / self.counts

    @property
    def evidence(self) -> Floats:
        """What a card regresses on: the `woe`, or else the `means`."""
        evidence = self.means if self.woe is None else self.woe
        assert evidence is not None
        return evidence

    @property
    def shown_evidence(self) -> Floats:
        """`evidence`, with NaN for a bin whose values are refused."""
        return np.where((self.counts == 0) & (self.unseen == "error"), np.nan, self.evidence)

    @property
    def neutral(self) -> float:
        """The `evidence` that says nothing."""
        return 0.0 if self.means is None or self.sums is None else float(self.sums.sum() / self.counts.sum())

    @property
    def baseline(self) -> Floats:
        """The weight of each bin that monitoring compares new rows with."""
        return self.counts if self.population is None else self.population

    @property
    def ordinary(self) -> Flags:
        return np.arange(len(self.labels)) < len(self.partition.slots.ordinary)

    def position(self, x: Column | Op) -> pl.Expr:
        """Where the bin of each value is among the bins (UInt32, never null)."""
        return expression(self.place(x if isinstance(x, Op) else Field.of(x)))

    def place(self, x: Op) -> Op:
        return self.map(x, pl.Series(np.arange(len(self.labels), dtype=np.uint32)))

    @overload
    def map(self, x: Op, by_bin: pl.Series) -> Op: ...
    @overload
    def map(self, x: Column, by_bin: pl.Series) -> pl.Expr: ...
    def map(self, x: Op | Column, by_bin: pl.Series) -> Op | pl.Expr:
        """For each value, the entry of its bin."""
        if isinstance(x, Column):
            return expression(self.map(Field.of(x), by_bin))
        return self.partition.map(x, by_bin[self.bin_of_slot])

    def score(self, x: Field) -> Op:
        """The `evidence` of each value. `unseen="error"` refuses those in a bin that training never filled."""
        result = self.map(x, pl.Series(self.evidence))
        if self.unseen != "error":
            return result
        problem = "no training row was in the bin of {}; set `unseen` or `merge`"
        return fail(result, self.map(x, pl.Series(self.counts == 0)), x, problem)

    def table(self, *, unlisted: bool = False) -> pl.DataFrame:
        """A row per bin, except that the last is left out when it is empty, unless `unlisted`."""
        counts, dtype = self.counts, pl.Float64 if self.weighted else pl.Int64
        is_numeric = isinstance(self.partition, Intervals) and self.partition.time is None
        edges = [-np.inf, *self.partition.cuts, np.inf] if is_numeric else [None]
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
            columns.append(pl.Series("mean", self.rates, nan_to_null=True))
        if self.means is not None:
            columns.append(pl.Series("estimate", self.shown_evidence, nan_to_null=True))
        if self.kind == "binary":
            columns += [
                pl.Series("events", self.events).cast(dtype),
                pl.Series("event_rate", self.rates, nan_to_null=True),
                pl.Series("woe", self.shown_evidence, nan_to_null=True),
                pl.Series("iv", self.iv),
            ]
        columns += [] if self.note is None else [pl.Series("note", [self.note] * len(counts))]
        return pl.DataFrame(columns).head(len(counts) - int(counts[-1] == 0 and not unlisted))


class BinsByColumn(Record, Mapping[str, Bins]):
    """The state of a binner."""

    bins: dict[str, Bins]

    @property
    def cuts(self) -> dict[str, list[Any]]:
        """Each column's cuts or lists of levels, as `cuts=` takes them."""
        return {name: bins.cuts for name, bins in self.bins.items()}

    def made_from(self, columns: Collection[str]) -> Mapping[str, Bins]:
        """The bins of a step that works on just these columns."""
        return {name: self.bins[name] for name in columns}

    def binned(self, name: str, inputs: Mapping[str, Field]) -> Op:
        """The value that the bins of this name divide: the column itself, or the cell of a pair."""
        return inputs[name]

    def __getitem__(self, column: str) -> Bins:
        return self.bins[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self.bins)

    def __len__(self) -> int:
        return len(self.bins)
