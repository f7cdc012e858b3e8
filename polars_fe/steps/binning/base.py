"""What all binners share: counting a column before its cuts are found, and making bins of them afterwards."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.target import Event, Labels, TargetKind, read_labels
from polars_fe.columns.weights import is_table_of_counts
from polars_fe.errors import FeatureError, error_context
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.bases.kernel import KernelStep
from polars_fe.protocol.options import CountFromZero, Share, checked
from polars_fe.protocol.step import Context
from polars_fe.steps.binning.bins import Bins, BinsByColumn, Unseen
from polars_fe.steps.binning.evidence import rates, sizes, woe_and_iv
from polars_fe.steps.binning.labels import MISSING, UNLISTED, distinct, special_label, whole_labels
from polars_fe.steps.binning.partitions import (
    Intervals,
    LevelGroups,
    as_levels,
    places,
    special_numbers,
)
from polars_fe.steps.binning.settings import (
    Code,
    Codes,
    MergeTarget,
    Settings,
    check_not_text,
    check_spelling,
    flat,
    read_cuts,
    read_groups,
    respelled,
)
from polars_fe.steps.binning.sheet import read_sheet
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.base import Found
from polars_fe.summaries.values import Values

PER_COLUMN = ("special", "cuts", "merge")
"""The options that every binner takes by column."""


class BinningStep(
    KernelStep[Bins],
    matches_values=True,
    per_column=PER_COLUMN,
    learns_from_target=lambda step: step.supervised or step.needs_events or step.writes_means,
):
    """Any verb that learns `Bins`.

    Options:

    - `target`: The column of outcomes, from which the table's rates and the WOE are counted. It does not move the cuts,
      and WOE needs it to be binary.
    - `special`: Codes, such as -999, that each get a bin of their own. Give a list, or a dict by column, in which
      `{name: codes}` makes several codes share one bin.
    - `cuts`: `{column: cuts}` sets the bins of some columns by hand. For levels, give lists of levels, where `...`
      stands for all others. The `cuts` of a fitted step also bring its `special`, `merge`, `closed` and `categorical`.
      It may also be a step's `bin_sheet()`, edited or not. A listed level that no row has is refused as misspelt if a
      common level is then in no bin, or is much like it and falls to `...`. If both are true levels, list both.
    - `merge`: `{column: {code: bin}}` puts a special code, or None for the missing rows, into an ordinary bin. The bin
      is an index, `"best"` (the one that loses least IV) or `"worst"` (the one with the highest event rate). `"best"`
      keeps the trend; if training had no such rows, it is the bin whose WOE is nearest 0. This option wins over a
      `merge` in `cuts`.
    - `unseen`: The WOE of a value for which training had no rows: `"neutral"` (0), `"worst"` (the column's highest) or
      `"error"`.
    - `rare`: A share of the rows. The WOE of a missing, special or pooled bin is shrunk towards 0 if the bin is under
      both this share and `min_count`.
    - `min_count`: The number of rows from which the WOE of a missing, special or pooled bin is never shrunk. A
      report or workbook shows no level or figure of fewer rows.
    """

    target: str | None = None
    event: Event | None = None
    weight: str | None = None
    special: Sequence[Code] | Mapping[str, Codes] | None = None
    cuts: Mapping[str, Sequence[Any]] | pl.DataFrame | None = None
    merge: Mapping[str, Mapping[Code | None, MergeTarget]] | None = None
    unseen: Unseen = "neutral"
    rare: Share = 0.01
    min_count: CountFromZero = 20

    supervised: ClassVar[bool] = False
    """Whether the target decides its cuts."""
    reads_few_values: ClassVar[bool] = False
    """Whether its cuts need only some parts of a `LongTable`, and not how many distinct values lie between them."""

    def __post_init__(self) -> None:
        if hasattr(self.cuts, "iloc") or isinstance(self.cuts, pl.DataFrame):
            with error_context(self.verb):
                object.__setattr__(self, "cuts", read_sheet(self.cuts))
        super().__post_init__()

    # What a verb may supply.

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        """The levels of each bin. The tally is not empty, and its values are places among `levels`."""
        raise NotImplementedError

    def fixed_cuts(self, column: str, dtype: pl.DataType) -> list[Any] | None:
        """The cuts or groups that are known without any rows, if there are such."""
        cuts = self.settings(column).cuts
        if cuts is None:
            return None
        return read_groups(cuts, dtype) if self.reads_levels(column, dtype) else read_cuts(cuts, dtype)

    def fixed_labels(self, column: str) -> Sequence[str] | None:
        """The names of the ordinary bins, if they are given by hand."""
        return None

    def note_on(self, tally: Tally) -> str | None:
        """Advice for the table of this column's bins."""
        return None

    def keeps_trend(self, column: str) -> bool:
        """Whether a `"best"` merge must keep the order of the event rates."""
        return False

    def inflation_in(self, x: Values, labels: Labels) -> float:
        """The factor by which sampling weights overstate a χ², for a verb that tests any."""
        return 1.0

    def pools_new_levels(self, tally: Tally) -> bool:
        """Whether a level that the fit never saw joins the rare ones."""
        return bool(self.option_for("unseen", tally.name) == "neutral")

    @property
    def writes_woe(self) -> bool:
        return True

    @property
    def writes_means(self) -> bool:
        return False

    def usable_targets(self) -> frozenset[TargetKind]:
        """The kinds of target that these options can work with."""
        usable: frozenset[TargetKind] = frozenset({"binary"}) if self.needs_events else self.traits.targets
        return usable & {"continuous"} if self.writes_means else usable

    # Its options.

    @property
    def needs_events(self) -> bool:
        """Whether it needs a binary target: for WOE, or to find the best or the worst bin for a merge."""
        return self.writes_woe or any({"best", "worst"} & set(each.values()) for each in (self.merge or {}).values())

    @property
    def learns_from_counts(self) -> bool:  # type: ignore[override]
        """Not with weights, whose totals would hide how many rows were seen."""
        return self.weight is None

    def option_for(self, option: str, column: str) -> Any:
        """An option's value for one column. `closed` and `unseen`, if left at the default, may come with its cuts."""
        value, default = getattr(self, option), getattr(type(self), option, None)
        if option in ("closed", "unseen") and value == default:
            return self.settings(column).with_cuts.get(option, default)
        return value.get(column, default) if isinstance(value, Mapping) else value

    def settings(self, column: str) -> Settings:
        special, cuts, merge = (self.option_for(option, column) for option in PER_COLUMN)
        return Settings(cuts, special, merge, shared_codes=not isinstance(self.special, Mapping))

    def check_options(self) -> None:
        if self.target is None and (self.event is not None or self.needs_events):
            raise FeatureError("WOE, `event` and a 'best' or 'worst' merge need a binary target; name it with `target`")
        if self.writes_means and self.target is None:
            raise FeatureError('output="mean" needs a continuous target; name it with `target`')
        if not self.usable_targets():
            problem = 'output="mean" is for a continuous target, but this verb or its options need classes'
            raise FeatureError(f"{problem}; use bin_optimal or bin_tree, with no `min_events`, and merge by index")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            with error_context(column=name):
                settings = self.settings(name)
                for option, value in settings.with_cuts.items():
                    if option != "categorical" and hasattr(self, option):
                        checked(type(self), option, {name: value} if option in PER_COLUMN else value)
                dtype = settings.meant_dtype(schema[name])
                settings.check_codes(dtype, as_levels=self.reads_levels(name, dtype))
                self.fixed_cuts(name, dtype)
                for code in settings.merge.keys() - {None, *settings.codes(dtype), *settings.named_codes()}:
                    problem = f"`merge` has {code!r}, which is not None or a special code"
                    raise FeatureError(f"{problem}; add it to `special`")

    def as_levels(self, dtype: pl.DataType) -> bool:
        return kind_of(dtype) in ("text", "boolean")

    def writes_codes(self, column: str, dtype: pl.DataType) -> bool:
        return self.reads_levels(column, dtype)

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        return read_labels(frame, target=self.target, event=self.event, weight=self.weight, kinds=self.usable_targets())

    # The fit of one column: count it, divide the counts, and fill the bins.

    def learn(self, x: Values, labels: Labels) -> Bins:
        x = self.as_meant(x)
        tally = self.count(x, labels)
        return self.bins_from(self.divide(tally), tally, x, labels)

    def bins_from(self, partition: Intervals | LevelGroups, tally: Tally, x: Values, labels: Labels) -> Bins:
        """The finished bins of a partition. The column is `as_meant`, and `tally` is its count."""
        seen = tally if self.weight is None else self.count_rows(x, labels, tally)
        if isinstance(partition, LevelGroups):
            self.settings(x.name).check_levels(partition, tally)
            if not self.settings(x.name).with_cuts.get("verified"):
                check_spelling(flat(self.fixed_cuts(x.name, x.dtype)), tally, self._enough_rows(tally))
            partition = partition.knowing(seen, self.min_count, pools_new=self.pools_new_levels(tally))
        bins = self.fill(partition, tally)
        if seen is not tally:
            bins = replace(bins, rows=np.bincount(bins.bin_of_slot, partition.count(seen)[:, 0]).astype(np.float64))
        return replace(
            bins,
            labels=self._bin_labels(partition, bins.bin_of_slot, tally),
            population=bins.counts if labels.complete else None,
            note=self.note_on(tally),
            non_event=None if self.event is None or labels.classes is None else labels.classes[0],
        )

    def as_meant(self, x: Values) -> Values:
        """The column with the dtype and the spellings that its settings use."""
        settings = self.settings(x.name)
        if settings.meant_dtype(x.dtype) != x.dtype:
            x = x._replace(dtype=pl.String(), levels=pl.Series(dtype=pl.String))
        if x.levels is None:
            return x
        check_not_text(settings.typed_codes, x.levels)
        listed = flat(self.fixed_cuts(x.name, x.dtype))
        return respelled(x, [*listed, *settings.codes(x.dtype)], keep_apart=... in listed)

    def count(self, x: Values, labels: Labels) -> Tally:
        tally = Tally.of(x, labels, self.special_values(x), in_cells=self.reads_few_values)
        return tally._replace(inflation=self.inflation_in(x, labels))

    def special_values(self, x: Values) -> Floats:
        """The special codes, as the column's array holds them."""
        special = self.settings(x.name).codes(x.dtype)
        if x.levels is None:
            return special_numbers(special, x.dtype)
        return places(as_levels("special", special, x.dtype), x.levels).astype(np.float64)

    def count_rows(self, x: Values, labels: Labels, tally: Tally) -> Tally:
        """A tally of the rows that were seen. That is `tally` itself, unless it holds sampling weights."""
        if is_table_of_counts(labels, x.array):
            return tally
        return self.count(x._replace(array=x.array[labels.used(len(x.array))], is_spare=True), Labels())

    def divide(self, tally: Tally) -> Intervals | LevelGroups:
        """The groups of a column's levels. A `Binner` also cuts numbers."""
        assert tally.levels is not None
        cuts = self.fixed_cuts(tally.name, tally.dtype)
        if cuts is None:
            cuts = self.find_groups(tally.levels, tally) if len(tally.values) else [[...]]
        return LevelGroups(cuts=cuts, special=self.settings(tally.name).codes(tally.dtype), dtype=tally.levels.dtype)

    def fill(self, partition: Intervals | LevelGroups, tally: Tally, unlimited: Iterable[int] = ()) -> Bins:
        """The bins of a partition with their counts and WOE, but no labels yet. `unlimited` ones may be tiny."""
        totals, settings = partition.count(tally), self.settings(tally.name)
        joined = settings.merge_slots(partition.special, totals, tally.whole, keep_trend=self.keeps_trend(tally.name))
        kept, bin_of_slot = np.unique(joined, return_inverse=True)
        totals, unseen = totals[kept], self.option_for("unseen", tally.name)
        counts, woe, iv, means = sizes(totals, tally.kind).copy(), None, None, None
        if tally.kind == "binary" or self.writes_means:
            # No limit on size holds outside the ordinary bins, or in a pool, so the WOE of a small one is shrunk.
            may_be_tiny = (kept >= len(partition.slots.ordinary)) | np.isin(kept, list(unlimited))
            if isinstance(partition, LevelGroups):
                may_be_tiny |= kept == partition.pool
            enough = self._enough_rows(tally)
            factors = np.where(may_be_tiny & (counts < enough), counts / (enough or 1), 1.0)
            if self.writes_means:
                neutral = totals[:, 1].sum() / counts.sum()
                own = rates(totals, tally.kind)
                means = _with_unseen(own - (own - neutral) * (1 - factors), counts, unseen, neutral)
            else:
                woe, iv = woe_and_iv(totals, totals.sum(axis=0))
                woe, iv = _with_unseen(woe * factors + 0.0, counts, unseen, 0.0), iv * factors
        return Bins(
            partition=partition,
            bin_of_slot=bin_of_slot,
            labels=[],
            counts=counts,
            sums=totals[:, 1].copy() if tally.kind in ("binary", "continuous") else None,
            kind=tally.kind,
            weighted=self.weight is not None,
            unseen=unseen,
            woe=woe,
            iv=iv,
            means=means,
            population=None,
        )

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> BinsByColumn:
        return BinsByColumn(bins={name: found[name] for name in columns})

    def summary(self, learned: Bins) -> pl.DataFrame:
        return learned.table()

    def _enough_rows(self, tally: Tally) -> float:
        return min(self.min_count, self.rare * tally.size)

    def _bin_labels(self, partition: Intervals | LevelGroups, bin_of_slot: Integers, tally: Tally) -> list[str]:
        """The label of each bin. That of merged slots names them all, unless it is given by hand."""
        fixed, names = self.fixed_labels(tally.name), dict[Code, str]()
        for name, codes in self.settings(tally.name).named_codes().items():
            names |= dict.fromkeys(codes, name)
        by_slot = list(fixed or self._whole_labels(partition, tally) or partition.labels(tally))
        by_slot += [*(names.get(code, special_label(code)) for code in partition.special), MISSING, UNLISTED]
        by_bin: dict[int, list[str]] = {}
        for place, label in zip(bin_of_slot.tolist(), by_slot, strict=True):
            by_bin.setdefault(place, []).append(label)
        return distinct([labels[0] if fixed else " or ".join(dict.fromkeys(labels)) for labels in by_bin.values()])

    def _whole_labels(self, partition: Intervals | LevelGroups, tally: Tally) -> list[str] | None:
        """Labels such as `2 to 4`, as a modeller writes them, if there is a target and the values are whole numbers."""
        if self.target is None or isinstance(partition, LevelGroups) or partition.time is not None:
            return None
        if not (tally.table.height and (tally.dtype.is_integer() or tally.table.is_whole())):
            return None
        return whole_labels(partition.cuts, partition.closed, tally.span[0])


def _with_unseen(by_bin: Floats, counts: Floats, unseen: Unseen, neutral: float) -> Floats:
    """With a value for the bins that training never filled."""
    return np.where(counts > 0, by_bin, by_bin[counts > 0].max() if unseen == "worst" else neutral)
