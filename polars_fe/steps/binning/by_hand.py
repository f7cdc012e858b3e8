"""Reading the cuts and special codes that users type."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import by_spelling, plain_word
from polars_fe.errors import FeatureError, quote
from polars_fe.steps.binning.partitions import as_levels, places
from polars_fe.steps.binning.tally import Tally
from polars_fe.steps.binning.times import as_numbers, is_time_for
from polars_fe.summaries.values import Values

Code = bool | int | float | str | Decimal | date | timedelta
Codes = Sequence[Code] | Mapping[str, Sequence[Code]]
"""A column's special codes: a bin for each, or for each name."""

_SHORTEST_WORD = 4


def suits(code: Code, dtype: pl.DataType) -> bool:
    if isinstance(code, date | timedelta):
        return dtype.is_temporal() and is_time_for(code, dtype)
    kind = "text" if isinstance(code, str) else "boolean" if isinstance(code, bool) else "number"
    return kind == ("number" if dtype == pl.Null else kind_of(dtype))


def all_codes(codes: Codes | None) -> list[Code]:
    return [code for named in codes.values() for code in named] if isinstance(codes, Mapping) else list(codes or ())


def has_text(typed: Sequence[Any]) -> bool:
    return any(has_text(each) if isinstance(each, list | tuple) else isinstance(each, str) for each in typed)


def check_not_text(special: Sequence[Code], levels: pl.Series) -> None:
    """Refuse to pass over a numeric code that the column holds as text."""
    if levels.dtype == pl.String:
        texts = pl.Series([str(code) for code in special if str(code) not in special], dtype=pl.String)
        if held := texts[np.flatnonzero(places(texts, levels) >= 0)].to_list():
            raise FeatureError(f"holds {quote(held)} as text, but `special` has numbers; give a dict by column")


def read_cuts(cuts: Sequence[Any], dtype: pl.DataType) -> list[float]:
    """Ascending, finite numbers. Infinities at the ends only say what is so anyway, and are dropped."""
    if not dtype.is_temporal() and not all(isinstance(cut, Code) and suits(cut, pl.Float64()) for cut in cuts):
        raise FeatureError(f"is numeric, so its `cuts` must be a list of numbers; got {quote(cuts)}")
    numbers = as_numbers(cuts, dtype) if dtype.is_temporal() else [float(cut) for cut in cuts]
    if any(map(math.isnan, numbers)) or any(low >= high for low, high in pairwise(numbers)):
        raise FeatureError(f"`cuts` must ascend, with no repeat or NaN; got {quote(cuts, 12)}")
    return [number for number in numbers if math.isfinite(number)]


def read_groups(cuts: Sequence[Any], dtype: pl.DataType) -> list[list[Any]]:
    """Lists of levels. A level on its own is a list of one."""
    groups = [list(group) if isinstance(group, list | tuple) else [group] for group in cuts]
    levels = [level for group in groups for level in group]
    named = [level for level in levels if level is not ...]
    if None in named:
        raise FeatureError("`cuts` has None; to put missing rows in a bin, use merge={column: {None: bin}}")
    if not (groups and all(groups) and all(isinstance(level, Code) and suits(level, dtype) for level in named)):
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
    start = _letters_in_common(typed, meant)
    end = _letters_in_common(typed[start:][::-1], meant[start:][::-1])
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


def _letters_in_common(first: str, second: str) -> int:
    """At their start."""
    shorter = min(len(first), len(second))
    return next((place for place in range(shorter) if first[place] != second[place]), shorter)


def respelled(x: Values, listed: Sequence[Any], *, keep_apart: bool) -> Values:
    """With each level that is another spelling of a listed one read as that.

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
