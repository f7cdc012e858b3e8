"""What a user sets by hand for one column: its cuts or groups, its special codes, and which of those are merged.

The cuts of a fitted step bring the other settings along, as a dict at the end of their list. So a second fit with
those cuts makes the same bins.
"""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from datetime import date, timedelta
from decimal import Decimal
from difflib import SequenceMatcher, get_close_matches
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import by_spelling, plain_word
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.options import CountFromZero
from polars_fe.steps.binning.evidence import best_merge_target, rates
from polars_fe.steps.binning.labels import special_label
from polars_fe.steps.binning.partitions import LevelGroups, as_levels, as_numbers, is_time_for, places, special_numbers
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.values import Values

Code = bool | int | float | str | Decimal | date | timedelta
Codes = Sequence[Code] | Mapping[str, Sequence[Code]]
"""A column's special codes: a bin for each, or for each name."""

MergeTarget = CountFromZero | Literal["best", "worst"]

_WITH_CUTS = ("special", "merge", "closed", "categorical", "unseen", "verified", "typed", "complete")
"""What the dict at the end of a column's cuts may set. `verified` levels cannot be misspelt.

`typed` has the levels that were typed into a sheet, by their row. With `complete`, every level must be in a bin.
"""
_SHORTEST_WORD = 4


class Settings:
    """One column's `cuts`, `special` and `merge`, together with what came with its cuts.

    `shared_codes` says that `special` is one list for all columns.
    """

    def __init__(
        self, cuts: Sequence[Any] | None, special: Codes | None, merge: Mapping[Any, Any] | None, shared_codes: bool
    ) -> None:
        self.with_cuts: dict[str, Any] = {}
        if cuts and isinstance(cuts[-1], dict):
            cuts, self.with_cuts = cuts[:-1], cuts[-1]
            if unknown := [name for name in self.with_cuts if name not in _WITH_CUTS]:
                problem = f"the dict that ends its `cuts` has {quote(unknown)}"
                raise FeatureError(f"{problem}; it may have {quote(_WITH_CUTS)}")
        self.cuts, self._special, self._merge, self._shared_codes = cuts, special, merge, shared_codes
        self.typed_codes: list[Code] = flat(special.values()) if isinstance(special, Mapping) else list(special or ())

    @property
    def merge(self) -> dict[Code | None, MergeTarget]:
        return {**self.with_cuts.get("merge", {}), **(self._merge or {})}

    def meant_dtype(self, dtype: pl.DataType) -> pl.DataType:
        """The column's dtype, except that Null is taken for text if the settings are text."""
        return pl.String() if dtype == pl.Null and _texts([*(self.cuts or ()), *self.typed_codes]) else dtype

    def codes(self, dtype: pl.DataType) -> list[Code]:
        """The special codes, in the order of their bins."""
        codes = self.typed_codes
        if self._shared_codes:
            # One list of sentinels serves a whole table: numbers its numeric columns, and dates its dates.
            codes = [code for code in codes if _suits(code, dtype) or isinstance(code, str | bool)]
        return codes + flat(self._codes_with_cuts().values())

    def named_codes(self) -> dict[str, list[Code]]:
        """The special codes whose bin has a name, by that name."""
        named = self._codes_with_cuts()
        for name, codes in self._special.items() if isinstance(self._special, Mapping) else ():
            named[name] = [*codes, *named.get(name, ())]
        return {name: codes for name, codes in named.items() if codes}

    def _codes_with_cuts(self) -> dict[str, list[Code]]:
        """The special codes that came with the cuts and are not in `special`, by the name of their bin."""
        given, found = self.with_cuts.get("special", []), {}
        named = given if isinstance(given, Mapping) else {special_label(code): code for code in _listed(given)}
        for name, codes in named.items():
            if new := [code for code in _listed(codes) if code not in self.typed_codes]:
                found[name] = new
        return found

    def check_codes(self, dtype: pl.DataType, *, as_levels: bool) -> None:
        if as_levels and self.cuts is not None and "closed" in self.with_cuts and not any(map(_is_group, self.cuts)):
            remedy = "list its levels, or give it as numbers to bin_custom, without `categorical`"
            raise FeatureError(f"is read as levels, but its `cuts` are intervals; {remedy}")
        codes = self.codes(dtype)
        if wrong := [code for code in codes if not _suits(code, dtype)]:
            remedy = "write codes as the column holds them, in a dict by column if need be"
            raise FeatureError(f"is {dtype}, but `special` has {quote(wrong)}; {remedy}")
        check_once("special", codes if as_levels else special_numbers(codes, dtype).tolist())

    def check_levels(self, groups: LevelGroups, tally: Tally) -> None:
        """Refuse a level that was typed into a sheet and that no row has, or one that an edit has left in no bin."""
        typed, levels = self.with_cuts.get("typed", {}), tally.levels
        assert levels is not None
        known = tally.dtype.categories.append(levels) if isinstance(tally.dtype, pl.Enum) else levels
        found = places(as_levels("cuts", list(typed.values()), levels.dtype), known)
        for (row, level), place in zip(typed.items(), found, strict=True):
            if place < 0:
                close = get_close_matches(level, known.to_list(), n=1) if isinstance(level, str) else []
                remedy = f"did you mean {close[0]!r}?" if close else "correct it, or delete the row."
                problem = f"row {row} of the sheet has the level {level!r}, which the data lack; {remedy}"
                raise FeatureError(f"{problem} If it is right, write new under `key`")
        if self.with_cuts.get("complete"):
            for level in levels.filter(groups.slots_of(levels) == groups.slots.unlisted):
                problem = f"no row of the sheet has the level {level!r}, so it would be in no bin"
                raise FeatureError(f"{problem}; add a row for it, or one that `holds` other")

    def merge_slots(self, special: Sequence[Code], totals: Floats, whole: Floats, *, keep_trend: bool) -> Integers:
        """The slot that each slot joins. That slot's `totals` gain those of the slots that join it."""
        joined, ordinary = np.arange(len(totals)), len(totals) - len(special) - 2
        slots: dict[Code | None, int] = {code: slot for slot, code in enumerate([*special, None], ordinary)}

        def join(slot: int, into: int) -> None:
            if joined[slot] == slot != into:
                joined[joined == slot] = into
                totals[into] += totals[slot]

        for name, named in self.named_codes().items():
            first = slots[named[0]]
            for member in named:
                join(slots[member], first)
            slots |= dict.fromkeys([name, *named], first)
        wanted = self.merge
        # The merges by number go first, so that "best" and "worst" see their result.
        for code in sorted((code for code in slots if code in wanted), key=lambda code: isinstance(wanted[code], str)):
            slot, into = slots[code], wanted[code]
            if into == "best":
                into = best_merge_target(totals[:ordinary], totals[slot], whole, keep_trend=keep_trend)
            elif into == "worst":
                into = int(np.nan_to_num(rates(totals[:ordinary], "binary"), nan=-1).argmax())
            if into >= ordinary:
                choice = f"choose from 0 to {ordinary - 1}, 'best' or 'worst'"
                raise FeatureError(f"`merge` puts {code!r} in bin {into}; {choice}")
            join(slot, into)
        return joined


class Cuts(list[Any]):
    """A fitted column's cuts or lists of levels. As an option it is written out, with its `settings` at the end."""

    def __init__(self, cuts: Sequence[Any] = (), settings: dict[str, Any] | None = None) -> None:
        super().__init__(cuts)
        self._fitted, self._settings = deepcopy(list(cuts)), settings or {}

    def written_out(self) -> list[Any]:
        settings = dict(self._settings)
        if "merge" in settings:
            settings["merge"] = {code: self._place_now(place) for code, place in settings["merge"].items()}
        if (texts := _texts(self)) and texts <= _texts(self._fitted):
            settings["verified"] = True
        return [*self, settings] if settings else list(self)

    def _place_now(self, place: int) -> int:
        """The bin that has taken over the first value of a fitted one, if the list was edited."""
        if self._fitted and isinstance(self._fitted[0], list):
            for level in (self._fitted[place][0], ...):
                for now, group in enumerate(map(_listed, self)):
                    if level in group:
                        return now
            return place
        if place == 0 or len(self) == len(self._fitted):
            return place
        return bisect_right(self, self._fitted[place - 1])


def flat(groups: Iterable[Sequence[Any]] | None) -> list[Any]:
    """The members of all groups, as one list."""
    return [member for group in groups or () for member in group]


def _listed(values: Any) -> list[Any]:
    """A level or code on its own is a list of one."""
    return list(values) if _is_group(values) else [values]


def _is_group(values: Any) -> bool:
    return isinstance(values, list | tuple)


def _texts(cuts: Sequence[Any]) -> set[str]:
    return {level for level in flat(map(_listed, cuts)) if isinstance(level, str)}


def _suits(code: Code, dtype: pl.DataType) -> bool:
    if isinstance(code, date | timedelta):
        return dtype.is_temporal() and is_time_for(code, dtype)
    kind = "text" if isinstance(code, str) else "boolean" if isinstance(code, bool) else "number"
    return kind == ("number" if dtype == pl.Null else kind_of(dtype))


def check_not_text(special: Sequence[Code], levels: pl.Series) -> None:
    """Refuse to pass over a numeric code that the column holds as text."""
    if levels.dtype == pl.String:
        texts = pl.Series([str(code) for code in special if str(code) not in special], dtype=pl.String)
        if held := texts[np.flatnonzero(places(texts, levels) >= 0)].to_list():
            raise FeatureError(f"holds {quote(held)} as text, but `special` has numbers; give a dict by column")


def read_cuts(cuts: Sequence[Any], dtype: pl.DataType) -> list[float]:
    """The cuts as ascending, finite numbers. Infinities at the ends say nothing new, and are dropped."""
    if not dtype.is_temporal() and not all(isinstance(cut, Code) and _suits(cut, pl.Float64()) for cut in cuts):
        raise FeatureError(f"is numeric, so its `cuts` must be a list of numbers; got {quote(cuts)}")
    numbers = as_numbers(cuts, dtype) if dtype.is_temporal() else [float(cut) for cut in cuts]
    if any(map(math.isnan, numbers)) or any(low >= high for low, high in pairwise(numbers)):
        raise FeatureError(f"`cuts` must ascend, with no repeat or NaN; got {quote(cuts, 12)}")
    return [number for number in numbers if math.isfinite(number)]


def read_groups(cuts: Sequence[Any], dtype: pl.DataType) -> list[list[Any]]:
    """The cuts as lists of levels of this dtype, each level once."""
    groups = [_listed(group) for group in cuts]
    levels = flat(groups)
    named = [level for level in levels if level is not ...]
    if None in named:
        raise FeatureError("`cuts` has None; to put missing rows in a bin, use merge={column: {None: bin}}")
    if not (groups and all(groups) and all(isinstance(level, Code) and _suits(level, dtype) for level in named)):
        raise FeatureError(f"is {dtype}, so its `cuts` must be lists of its levels, none empty; got {quote(cuts)}")
    check_once("cuts", [*as_levels("cuts", named, dtype), *(level for level in levels if level is ...)])
    return groups


def check_once(option: str, values: Sequence[Any]) -> None:
    if repeated := [value for value, times in Counter(values).items() if times > 1]:
        raise FeatureError(f"`{option}` has {quote(repeated)} more than once; give each once")


def check_spelling(listed: Sequence[Any], tally: Tally, least: float) -> None:
    """Refuse a level that no row has, if it is a slip of the keys away from a common level that is not listed.

    Without `...`, such a level would be in no bin, so any absent level may be its misspelling. Otherwise a level may
    just be absent from this sample. A common level has the weight `least`.
    """
    texts = {level for level in listed if isinstance(level, str)}
    if not texts or tally.levels is None:
        return
    declared = tally.dtype.categories if isinstance(tally.dtype, pl.Enum) else tally.levels
    absent = texts.difference(declared.to_list())
    common = tally.levels[tally.values[tally.sizes >= least].astype(np.int64)].to_list() if absent else []
    unlisted = {plain_word(level): level for level in common if level not in texts}
    for typed in sorted(absent):
        plain = plain_word(typed)
        for spelling, level in unlisted.items():
            if _is_slip(plain, spelling):
                problem = f"`cuts` has {typed!r}, which no row has; did you mean {level!r}?"
                raise FeatureError(f"{problem} If both are levels, list both")
    if unlisted and ... not in listed:
        problem = f"`cuts` has {quote(sorted(absent))}, which no row has, and lacks {quote(unlisted.values())}"
        raise FeatureError(f"{problem}; correct the spelling, or list those too, or `...` for all others")


def _is_slip(typed: str, meant: str) -> bool:
    """Whether two letters are swapped, or one is added, lost or changed, or a word is otherwise much the same.

    Codes such as A1 and A2 differ on purpose.
    """
    start = _common_start(typed, meant)
    end = _common_start(typed[start:][::-1], meant[start:][::-1])
    wrong, right = typed[start : len(typed) - end], meant[start : len(meant) - end]
    letters = wrong + right
    # The letters around the difference.
    word = re.split("[^A-Z]", meant[:start])[-1] + right + re.split("[^A-Z]", meant[len(meant) - end :])[0]
    if not re.fullmatch("[A-Z _-]+", letters):
        return False
    if len(wrong) == 2 and wrong == right[::-1]:
        return len(word) >= _SHORTEST_WORD - 1
    is_alike = max(len(wrong), len(right)) == 1 or (start > 0 and SequenceMatcher(None, typed, meant).ratio() >= 0.8)
    return is_alike and len(word) >= _SHORTEST_WORD and " " not in letters.strip()


def _common_start(first: str, second: str) -> int:
    """How many letters two words share at their start."""
    shorter = min(len(first), len(second))
    return next((place for place in range(shorter) if first[place] != second[place]), shorter)


def respelled(x: Values, listed: Sequence[Any], *, keep_apart: bool) -> Values:
    """The column, with each other spelling of a listed level (such as " own" for "OWN") read as that level.

    `keep_apart` spares a level if the column also holds the listed spelling itself.
    """
    texts = {level for level in listed if isinstance(level, str)}
    if not texts or x.levels is None or x.levels.dtype != pl.String:
        return x
    seen = x.levels.to_list()
    spellings = by_spelling(texts)
    if keep_apart:
        held = texts.intersection(seen)
        spellings = {plain: level for plain, level in spellings.items() if level not in held}
    meant = [level if level in texts else spellings.get(plain_word(level), level) for level in seen]
    if meant == seen:
        return x
    merged = {level: place for place, level in enumerate(dict.fromkeys(meant))}
    new_places = np.array([*(merged[level] for level in meant), np.nan])
    return x._replace(array=new_places[np.fmin(x.array, len(seen)).astype(np.intp)], levels=pl.Series(list(merged)))
