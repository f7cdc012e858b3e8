"""What all binners share: counting a column before its cuts are found, and making bins of them afterwards."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.rounding import is_flat
from polars_fe.columns.sampling import is_table_of_counts
from polars_fe.columns.target import Event, Labels, TargetKind, read_labels
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import Field, Op
from polars_fe.ops.tables import Closed
from polars_fe.protocol.bases.kernel import KernelStep
from polars_fe.protocol.options import CountFromZero, Names, Share, checked
from polars_fe.protocol.step import Context, changed, stated_traits
from polars_fe.protocol.traits import Traits
from polars_fe.steps.binning.agreed import split_settings
from polars_fe.steps.binning.bins import Bins, BinsByColumn, Unseen
from polars_fe.steps.binning.by_hand import (
    Code,
    Codes,
    all_codes,
    check_not_text,
    check_once,
    check_spelling,
    has_text,
    read_cuts,
    read_groups,
    respelled,
    suits,
)
from polars_fe.steps.binning.cuts import CutPlacer
from polars_fe.steps.binning.evidence import best_merge_target, rates, shrunk, sizes
from polars_fe.steps.binning.labels import MISSING, UNLISTED, distinct, special_label, whole_labels
from polars_fe.steps.binning.partitions import Intervals, LevelGroups, as_levels, places, special_numbers
from polars_fe.steps.binning.tally import Tally
from polars_fe.steps.binning.times import roundest
from polars_fe.summaries.base import Found
from polars_fe.summaries.values import Values

MergeTarget = CountFromZero | Literal["best", "worst"]


PER_COLUMN = ("special", "cuts", "merge")
"""The options that every binner takes by column."""


class BinningStep(
    KernelStep[Bins],
    matches_values=True,
    per_column=PER_COLUMN,
    learns_from_target=lambda step: step.supervised or step.usable_targets() == {"binary"},
):
    """Any verb that learns `Bins`.

    Options:

    - `target`: The column of outcomes, from which the table's rates and the WOE are counted. It does not move the cuts,
      and WOE needs it to be binary.
    - `special`: Codes, such as -999, that each get a bin of their own. Give a list, or a dict by column, in which
      `{name: codes}` makes several codes share one bin.
    - `cuts`: `{column: cuts}` sets the bins of some columns by hand. For levels, give lists of levels, where `...`
      stands for all others. The `cuts` of a fitted step also bring its `special`, `merge`, `closed` and `categorical`.
    - `merge`: `{column: {code: bin}}` puts a special code, or None for the missing rows, into an ordinary bin. The bin
      is an index, `"best"` (the one that loses least IV) or `"worst"` (the one with the highest event rate).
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
    cuts: Mapping[str, Sequence[Any]] | None = None
    merge: Mapping[str, Mapping[Code | None, MergeTarget]] | None = None
    unseen: Unseen = "neutral"
    rare: Share = 0.01
    min_count: CountFromZero = 20

    supervised: ClassVar[bool] = False
    """Whether the target decides its cuts."""

    # What a verb supplies.

    def divide_numbers(self, tally: Tally, special: list[Code]) -> Intervals:
        raise NotImplementedError

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        """The levels of each bin. The tally is not empty, and its values are places among `levels`."""
        raise NotImplementedError

    def fixed_labels(self, column: str) -> Sequence[str] | None:
        """The names of the ordinary bins, if they are given by hand."""
        return None

    def note_on(self, bins: Bins, tally: Tally) -> str | None:
        return None

    def ordinary_labels(self, partition: Intervals | LevelGroups, tally: Tally) -> list[str]:
        """Bins of whole numbers read as a modeller writes them, where there is a target."""
        values, labels = tally.values, None
        if self.target is not None and isinstance(partition, Intervals) and partition.time is None and len(values):
            is_whole = all((part == np.floor(part)).all() for part in (values[:: len(values) // 100 + 1], values))
            labels = whole_labels(partition.cuts, partition.closed, values[0]) if is_whole else None
        return labels or partition.labels(tally)

    def keeps_trend(self, column: str) -> bool:
        return False

    @property
    def writes_woe(self) -> bool:
        return True

    def pools_new_levels(self, tally: Tally) -> bool:
        """Whether a level that the fit never saw joins the rare ones."""
        return bool(self.option_for("unseen", tally.name) == "neutral")

    def usable_targets(self) -> frozenset[TargetKind]:
        """The kinds of target that these options can work with."""
        by_iv = any({"best", "worst"} & set(joined.values()) for joined in (self.merge or {}).values())
        return frozenset({"binary"}) if by_iv else stated_traits(type(self)).get("targets", Traits.targets)

    # What follows from that.

    @property
    def learns_from_counts(self) -> bool:  # type: ignore[override]
        """Totals of weights would hide how many rows were seen."""
        return self.weight is None

    def option_for(self, option: str, column: str) -> Any:
        """The value for one column of an option that may be a dict by column, or may come with the column's cuts."""
        value = self._given(option, column)
        if option == "cuts":
            return split_settings(value)[0]
        if option in ("closed", "unseen") and value == getattr(type(self), option):
            return self._settings(column).get(option, value)
        if option == "merge":
            return self._settings(column).get(option, {}) | (value or {})
        return value

    def _given(self, option: str, column: str) -> Any:
        value = getattr(self, option)
        return value.get(column, getattr(type(self), option, None)) if isinstance(value, Mapping) else value

    def _settings(self, column: str) -> dict[str, Any]:
        """Those that came with the column's cuts."""
        return split_settings(self._given("cuts", column))[1]

    def _codes_with_cuts(self, column: str) -> Mapping[str, Sequence[Code]]:
        """The special codes that came with the cuts and are not in `special`, under the names of their bins."""
        codes, given = self._settings(column).get("special") or {}, all_codes(self.option_for("special", column))
        named = codes if isinstance(codes, Mapping) else {special_label(code): [code] for code in codes}
        return {name: own for name, each in named.items() if (own := [code for code in each if code not in given])}

    def as_levels(self, dtype: pl.DataType) -> bool:
        return kind_of(dtype) in ("text", "boolean")

    def check_options(self) -> None:
        if self.target is None and (self.event is not None or self.usable_targets() == {"binary"}):
            raise FeatureError("WOE, `event` and a 'best' or 'worst' merge need a binary target; name it with `target`")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            with error_context(column=name):
                for option, value in self._settings(name).items():
                    if option not in ("categorical", "verified"):
                        checked(Binner, option, {name: value} if option in self.traits.per_column else value)
                dtype = self.meant_dtype(name, schema[name])
                special = self._special(name, dtype)
                self.fixed_cuts(name, dtype)
                for code in self.option_for("merge", name).keys() - {None, *special, *self._named_codes(name)}:
                    raise FeatureError(
                        f"`merge` has {code!r}, which is not None or a special code; add it to `special`"
                    )

    def meant_dtype(self, column: str, dtype: pl.DataType) -> pl.DataType:
        """A column of dtype Null is taken for text if its options are."""
        typed = [*(self.option_for("cuts", column) or ()), *all_codes(self.option_for("special", column))]
        return pl.String() if dtype == pl.Null and has_text(typed) else dtype

    def fixed_cuts(self, column: str, dtype: pl.DataType) -> list[Any] | None:
        """The cuts or groups given by hand."""
        cuts = self.option_for("cuts", column)
        if cuts is None:
            return None
        return read_groups(cuts, dtype) if self.reads_levels(column, dtype) else read_cuts(cuts, dtype)

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        return read_labels(frame, target=self.target, event=self.event, weight=self.weight, kinds=self.usable_targets())

    def writes_codes(self, column: str, dtype: pl.DataType) -> bool:
        return self.reads_levels(column, dtype)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> BinsByColumn:
        return BinsByColumn(bins={name: found[name] for name in columns})

    def learn(self, x: Values, labels: Labels) -> Bins:
        x = self.as_meant(x)
        tally = self.count(x, labels)
        seen = tally if self.weight is None else self.count_rows(x, labels, tally)
        partition = self.divide(tally)
        if isinstance(partition, LevelGroups):
            listed = [level for group in self.fixed_cuts(x.name, x.dtype) or () for level in group]
            if not self._settings(x.name).get("verified"):
                check_spelling(listed, tally, min(self.min_count, self.rare * tally.size))
            partition = partition.knowing(seen, self.min_count, pools_new=self.pools_new_levels(tally))
        bins = self.fill(partition, tally)
        if seen is not tally:
            bins = replace(bins, rows=np.bincount(bins.bin_of_slot, partition.count(seen)[:, 0]).astype(np.float64))
        labels_of_bins = self._labels(partition, bins.bin_of_slot, tally)
        return replace(
            bins,
            labels=labels_of_bins,
            population=bins.counts if labels.complete else None,
            note=self.note_on(bins, tally),
            non_event=None if self.event is None or labels.classes is None else labels.classes[0],
        )

    def as_meant(self, x: Values) -> Values:
        """The column as the options speak of it."""
        if self.meant_dtype(x.name, x.dtype) != x.dtype:
            x = x._replace(dtype=pl.String(), levels=pl.Series(dtype=pl.String))
        if x.levels is None:
            return x
        check_not_text(all_codes(self.option_for("special", x.name)), x.levels)
        listed = [level for group in self.fixed_cuts(x.name, x.dtype) or () for level in group]
        return respelled(x, [*listed, *self._special(x.name, x.dtype)], keep_apart=... in listed)

    def count(self, x: Values, labels: Labels) -> Tally:
        special = self._special(x.name, x.dtype)
        if x.levels is None:
            codes = special_numbers(special, x.dtype)
        else:
            codes = places(as_levels("special", special, x.dtype), x.levels).astype(np.float64)
        return Tally.of(x, labels, codes)

    def count_rows(self, x: Values, labels: Labels, weighted: Tally) -> Tally:
        """The tally without its weights and classes, unless the weights are themselves counts of rows."""
        if is_table_of_counts(labels, x.array):
            return weighted
        return BinningStep.count(self, x._replace(array=x.array[labels.used(len(x.array))], is_spare=True), Labels())

    def divide(self, tally: Tally) -> Intervals | LevelGroups:
        special = self._special(tally.name, tally.dtype)
        if tally.levels is None:
            return self.divide_numbers(tally, special)
        cuts = self.fixed_cuts(tally.name, tally.dtype)
        if cuts is None:
            cuts = self.find_groups(tally.levels, tally) if len(tally.values) else [[...]]
        return LevelGroups(cuts=cuts, special=special, dtype=tally.levels.dtype)

    def fill(self, partition: Intervals | LevelGroups, tally: Tally, unlimited: Iterable[int] = ()) -> Bins:
        """The bins of a partition with their counts and WOE, but no labels yet. `unlimited` ones may be tiny."""
        totals = partition.count(tally)
        kept, bin_of_slot = np.unique(self._merge([*partition.special, None], totals, tally), return_inverse=True)
        woe, iv = (
            self._evidence(partition, kept, totals[kept], tally, unlimited) if tally.kind == "binary" else (None, None)
        )
        return Bins(
            partition=partition,
            bin_of_slot=bin_of_slot,
            labels=[],
            counts=sizes(totals[kept], tally.kind).copy(),
            sums=totals[kept, 1] if tally.kind in ("binary", "continuous") else None,
            kind=tally.kind,
            weighted=self.weight is not None,
            unseen=self.option_for("unseen", tally.name),
            woe=woe,
            iv=iv,
            population=None,
        )

    def summary(self, learned: Bins) -> pl.DataFrame:
        return learned.table()

    def _special(self, column: str, dtype: pl.DataType) -> list[Code]:
        codes, as_levels = all_codes(self.option_for("special", column)), self.reads_levels(column, dtype)
        if not isinstance(self.special, Mapping):
            # One list of sentinels serves a whole table: numbers its numeric columns, and dates its dates.
            codes = [code for code in codes if suits(code, dtype) or isinstance(code, str | bool)]
        codes += all_codes(self._codes_with_cuts(column))
        if wrong := [code for code in codes if not suits(code, dtype)]:
            remedy = "write codes as the column holds them, in a dict by column if need be"
            raise FeatureError(f"is {dtype}, but `special` has {quote(wrong)}; {remedy}")
        check_once("special", codes if as_levels else special_numbers(codes, dtype).tolist())
        return codes

    def _named_codes(self, column: str) -> Mapping[str, Sequence[Code]]:
        given = self.option_for("special", column)
        named = dict(self._codes_with_cuts(column))
        for name, codes in given.items() if isinstance(given, Mapping) else ():
            named[name] = [*codes, *named.get(name, ())]
        return {name: codes for name, codes in named.items() if codes}

    def _evidence(
        self,
        partition: Intervals | LevelGroups,
        slots: Integers,
        totals: Floats,
        tally: Tally,
        unlimited: Iterable[int],
    ) -> tuple[Floats, Floats]:
        """The WOE and IV of the bins at these slots. No limit on size holds outside the ordinary bins, or in a pool."""
        counts, enough = sizes(totals, "binary"), min(self.min_count, self.rare * tally.size)
        unguarded = (slots >= len(partition.slots.ordinary)) | np.isin(slots, list(unlimited))
        if isinstance(partition, LevelGroups):
            unguarded |= slots == partition.pool
        woe, iv = shrunk(totals, np.where(unguarded & (counts < enough), counts / (enough or 1), 1.0))
        if_empty = woe[counts > 0].max() if self.option_for("unseen", tally.name) == "worst" else 0.0
        return np.where(counts > 0, woe, if_empty), iv

    def _labels(self, partition: Intervals | LevelGroups, bin_of_slot: Integers, tally: Tally) -> list[str]:
        fixed = self.fixed_labels(tally.name)
        names = {code: name for name, codes in self._named_codes(tally.name).items() for code in codes}
        by_slot = list(fixed or self.ordinary_labels(partition, tally))
        by_slot += [*(names.get(code, special_label(code)) for code in partition.special), MISSING, UNLISTED]
        by_bin: dict[int, list[str]] = {}
        for place, label in zip(bin_of_slot.tolist(), by_slot, strict=True):
            by_bin.setdefault(place, []).append(label)
        return distinct([labels[0] if fixed else " or ".join(dict.fromkeys(labels)) for labels in by_bin.values()])

    def _merge(self, codes: list[Code | None], totals: Floats, tally: Tally) -> Integers:
        """The slot that each slot joins, whose `totals` gain its own. Those placed by number go first."""
        joined, ordinary = np.arange(len(totals)), len(totals) - len(codes) - 1
        slots: dict[Code | None, int] = {code: ordinary + place for place, code in enumerate(codes)}

        def join(slot: int, into: int) -> None:
            if joined[slot] == slot != into:
                joined[joined == slot] = into
                totals[into] += totals[slot]

        for name, named in self._named_codes(tally.name).items():
            first = slots[named[0]]
            for member in named:
                join(slots[member], first)
            slots |= dict.fromkeys([name, *named], first)
        wanted = self.option_for("merge", tally.name)
        for code in sorted((code for code in slots if code in wanted), key=lambda code: isinstance(wanted[code], str)):
            slot, into = slots[code], wanted[code]
            if into == "best":
                into = best_merge_target(
                    totals[:ordinary], totals[slot], tally.whole, keep_trend=self.keeps_trend(tally.name)
                )
            elif into == "worst":
                into = int(np.nan_to_num(rates(totals[:ordinary], "binary"), nan=-1).argmax())
            if into >= ordinary:
                choice = f"choose from 0 to {ordinary - 1}, 'best' or 'worst'"
                raise FeatureError(f"`merge` puts {code!r} in bin {into}; {choice}")
            join(slot, into)
        return joined


class TakingCodes(BinningStep):
    """A verb that can cut numbers or group levels.

    Options:

    - `categorical`: The numeric columns that hold codes rather than quantities. Their values are grouped as levels are.
    """

    categorical: Names = ()

    def reads_levels(self, column: str, dtype: pl.DataType) -> bool:
        has_codes = bool(self._settings(column).get("categorical")) and not dtype.is_temporal()
        return self.as_levels(dtype) or column in as_list(self.categorical) or has_codes

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in as_list(self.categorical):
            if name not in columns or schema[name].is_temporal():
                raise FeatureError("is in `categorical`, but is none of this step's columns of codes", column=name)
        super().check_schema(schema, columns)

    def narrowed(self, *, columns: Collection[str] | None = None, outputs: Collection[str] | None = None) -> Self:
        if columns is None:
            return self
        kept = tuple(name for name in as_list(self.categorical) if name in columns)
        return changed(super().narrowed(columns=columns), categorical=kept)


class Binner(BinningStep, targets=frozenset({"binary", "classes", "continuous"})):
    """A verb that cuts numbers. It supplies `find_cuts`.

    Options:

    - `closed`: The side of a bin that includes its cut: `"left"` gives [a, b), and `"right"` gives (a, b].
    - `output`: `"index"` gives the bin's number from 0, with -1, -2, ... for special codes and null for missing values.
      `"label"` gives its name, and `"woe"` its weight of evidence.
    """

    closed: Closed = "left"
    output: Literal["index", "label", "woe"] = "index"

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        """Ascending cuts, from a tally of at least two values, all finite."""
        raise NotImplementedError

    def cuttable(self, tally: Tally) -> Tally:
        """What `find_cuts` learns from."""
        return tally.finite()

    @property
    def writes_woe(self) -> bool:
        return self.output == "woe"

    def usable_targets(self) -> frozenset[TargetKind]:
        return frozenset({"binary"}) if self.output == "woe" else super().usable_targets()

    def divide_numbers(self, tally: Tally, special: list[Code]) -> Intervals:
        closed = self.option_for("closed", tally.name)
        cuts, placer = self.fixed_cuts(tally.name, tally.dtype), CutPlacer(closed, tally.dtype == pl.Float32)
        time = tally.dtype if tally.dtype.is_temporal() else None
        if cuts is None:
            tally = self.cuttable(tally)
            varies = len(tally.values) > 1 and not is_flat(tally.values[0], tally.values[-1], tally.dtype)
            cuts = placer.written(self.find_cuts(tally, placer)) if varies else []
            cuts = cuts if time is None else roundest(np.array(cuts), tally.values, time, closed)
        return Intervals(cuts=cuts, special=special, closed=closed, float32=placer.float32, time=time)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return {"index": pl.Int32(), "label": pl.Categorical(), "woe": pl.Float64()}[self.output]

    def native(self, x: Column, keys: Sequence[Column]) -> pl.Expr | None:
        """The index among cuts that are given by hand needs no rows."""
        if self.output != "index" or self.roles.labels or self.reads_levels(x.name, x.dtype) or x.dtype == pl.Null:
            return None
        if self.fixed_cuts(x.name, x.dtype) is None:
            return None
        return self.express(x, self.learn(Values(x.name, x.dtype, np.empty(0), None), Labels()))

    def operate(self, x: Field, learned: Bins) -> Op:
        if self.output == "woe":
            return learned.score(x)
        if self.output == "index":
            return learned.map(x, learned.index)
        return learned.map(x, learned.shown_labels)
