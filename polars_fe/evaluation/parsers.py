"""Choosing the parser, and its options, that reads a column of text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from polars_fe.engine.eager import fit_and_apply
from polars_fe.errors import FeatureError
from polars_fe.protocol.call import Call
from polars_fe.steps.parse.base import NO_VALUE, Parser, tidy
from polars_fe.steps.parse.chinese import POWERS
from polars_fe.steps.parse.dates import ParseDates
from polars_fe.steps.parse.numbers import MULTIPLIERS, ParseNumbers
from polars_fe.steps.parse.times import ParseTimes

Options = dict[str, Any]

FEW_LEVELS = 40
GAP_WORDS = [*NO_VALUE, "", "?", "-", "."]
CURRENCY_CODE = r"(?:USD|EUR|GBP|CNY|RMB|JPY|INR|CHF|CAD|AUD|HKD|SGD|Rs\.?|[A-Z]{1,2}\$)"

_FIRST_TRIED = 200
_MOST_WORDS = 3
_MOST_TYPOS = 100
_MOST_UNREAD_AT_FIRST = 23
_ZERO_WORDS = ["none", "nil", "zero", "无"]
_ALSO_UNITS = {"m", "mn", "b", "cr", "tn"}
"""Multipliers that may as well be metres, bytes or a credit."""
_CHINESE_MULTIPLIER = re.compile(f"^(?:{'|'.join(POWERS)})")
_CHINESE_METRIC_UNIT = re.compile("千[克米瓦卡焦帕赫伏]|百[帕分]")
_LIKE_RANGE = (
    r"(?i)\d.*(?:[-+~\u2014\u301c至到,;]| (?:to|and|or|&) |以[上下内])"
    r"|(?:[<>≤≥过于足满]|over|above|under|below|than|least|most|to)\W*\d"
)
_SPREADSHEET_ERROR = r"^#(DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)$"
_OFFSET = r":\d\d.*[-+](?:0?[1-9]|1\d|00:?[1-5])[\d:]*\s*$"


class Parsing(NamedTuple):
    """How to read a column of text."""

    verb: str
    options: Options
    unreadable: list[str]
    """The few words, such as "unknown", and typing errors that it cannot read."""
    values: pl.Series
    zeros: tuple[str, ...] = ()
    """The words, such as "none", that stand for a count of 0."""
    has_offsets: bool = False
    """Whether some times are written in another zone than UTC."""


def parsing_of(values: pl.Series, *, numbers: bool = True, times: bool = True) -> Parsing | None:
    """The parser that reads all of the text, but for a few words."""
    text = values.alias("x").cast(pl.String)
    distinct = text.drop_nulls().unique()
    first = some_of(distinct, _FIRST_TRIED)
    if not first.str.contains(r"\d").any():
        return None
    words = _as_words(distinct)
    levels = distinct.filter(words.is_null())
    first = first.filter(_as_words(first).is_null())
    for cls, options in _parsers(first, levels, numbers=numbers, times=times):
        with suppress(FeatureError):  # What is ambiguous is an error, and so stays text.
            # A few dates may be ambiguous where the whole column is not.
            if (
                cls is not ParseDates
                and _read(first, cls, options, levels.len())[0].null_count() > _MOST_UNREAD_AT_FIRST
            ):
                continue
            parsed, options = _read(levels, cls, options, levels.len())
            is_zero = words.is_in(_ZERO_WORDS) & (cls is ParseNumbers and _none_is_zero(distinct, parsed))
            stray_zeros = distinct.filter(~words.is_in(GAP_WORDS) & ~is_zero)
            unreadable = levels.filter(parsed.is_null()).append(stray_zeros).sort()
            merges = options.get("ranges") == "lower" and parsed.drop_nulls().is_duplicated().any()
            if _may_be_lost(unreadable, text, levels.len()) and not merges:
                read = text.replace_strict(levels, parsed, default=None)
                if zeros := tuple(words.filter(is_zero).unique().sort()):
                    read = read.scatter(text.is_in(distinct.filter(is_zero).implode()).arg_true(), 0.0)
                has_offsets = "with_time" in options and levels.str.contains(_OFFSET).any()
                return Parsing(cls(**options).verb, options, unreadable.to_list(), read, zeros, has_offsets)
    return None


def some_of(levels: pl.Series, count: int) -> pl.Series:
    """A sample of distinct values that does not depend on their order."""
    return levels.to_frame("x").select(pl.col("x").bottom_k_by(pl.col("x").hash(), count))["x"]


def _as_words(text: pl.Series) -> pl.Series:
    """The plain spelling of each word for a gap or for 0. Other text gives null."""
    word = tidy(pl.when(~pl.col("x").str.contains("[0-9]")).then("x")).str.to_lowercase()
    words = text.to_frame("x").select(word)
    return words.select(pl.when(pl.col("x").is_in([*GAP_WORDS, *_ZERO_WORDS])).then("x"))["x"]


def _most(text: pl.Series, pattern: str) -> bool:
    return bool(text.str.contains(pattern).sum() > text.len() / 2)


def _none_is_zero(distinct: pl.Series, numbers: pl.Series) -> bool:
    """It is among counts. But beside a 0, "None" is how Python writes a gap."""
    are_counts = numbers.min() in (0, 1) and (numbers == numbers.floor()).all()
    return are_counts and not (numbers.min() == 0 and "None" in distinct)


def _may_be_lost(unreadable: pl.Series, text: pl.Series, levels: int) -> bool:
    """A few words and rare typing errors may. Few levels are better kept as they are, each with its meaning."""
    unreadable = unreadable.filter(~unreadable.str.contains(_SPREADSHEET_ERROR))
    typos = unreadable.filter(unreadable.str.contains(r"\d"))
    are_rare = typos.len() <= _MOST_TYPOS and text.is_in(typos.implode()).sum() <= max(text.count() / 100, 1)
    return unreadable.is_empty() or (levels > FEW_LEVELS and are_rare and unreadable.len() - typos.len() <= _MOST_WORDS)


def _parsers(
    first: pl.Series, levels: pl.Series, *, numbers: bool, times: bool
) -> Iterator[tuple[type[Parser[Any]], Options]]:
    """Those worth trying, where `first` is a sample of the `levels`."""
    has_years = _most(first, r"(^|\D)(1[6-9]|20|21)\d\d(\D|$)|^(19|20)\d{6}$")
    if times and has_years and not _most(first, r"^\W*\d{1,7}([.,]\d*)?\W*$"):
        options = {"with_time": True} if first.str.contains(r"\d:\d").any() else {}
        yield ParseDates, options
        yield ParseDates, {**options, "months": True}
    if times and _most(first, r"^\s*\d{1,2}:\d\d"):
        yield ParseTimes, {}
    if not (numbers and _most(first, r"\d")):
        return
    units = _units(first, levels)
    has_fractions = first.str.contains(r"\.(\d{1,2}|\d{4,})(\D|$)").any() or first.str.contains(r"\.").all()
    # Among whole euros, "1.200" is over a thousand.
    if has_fractions or not _most(first, "€|EUR"):
        yield ParseNumbers, units
    yield ParseNumbers, {**units, "decimal": ","}


def _units(first: pl.Series, levels: pl.Series) -> Options:
    """The options for the words around the numbers: a column may have one unit, and any multipliers."""
    endings = levels.str.extract(r"\d\+?\s*(\p{L}+(?: \p{L}+)?)\s*$").drop_nulls().unique()
    if endings.len() > _MOST_TYPOS:
        return {}
    units, multipliers = set[str](), set[str]()
    for ending in endings:
        word, _, rest = ending.partition(" ")
        if word.lower() in MULTIPLIERS:
            multipliers.add(word.lower())
            units.add(rest)
        elif endings.len() == 1 and _CHINESE_METRIC_UNIT.match(ending):
            units.add(ending)
        else:
            units.add(_CHINESE_MULTIPLIER.sub("", ending).strip())
    codes = first.str.extract(rf"^\W*({CURRENCY_CODE})\s*[-(]?\d").drop_nulls()
    units = {unit for unit in [*units, *codes] if len(unit.encode()) > 1 and unit != "元"}  # One letter is a code.
    options: Options = {}
    if len({unit.lower().rstrip("s.") for unit in units}) == 1 and _most(first, rf"\p{{L}}\s*$|{CURRENCY_CODE}"):
        signs = first.str.extract(r"^\W*?(\p{Sc})").unique()
        is_priced = signs.len() == 1 and not signs.has_nulls()  # As in "$5 USD".
        options["units"] = dict.fromkeys([*sorted(units), *(signs if is_priced else [])], 1)
    if multipliers - _ALSO_UNITS or (multipliers and _most(first, rf"\p{{Sc}}|{CURRENCY_CODE}")):
        options["multipliers"] = True
    return options


def _read(text: pl.Series, cls: type[Parser[Any]], options: Options, levels: int) -> tuple[pl.Series, Options]:
    """The values, and the options with `ranges` if that reads more of a column that has so many `levels`."""
    parsed = _parsed(text, cls, options)
    if cls is not ParseNumbers or not text.filter(parsed.is_null()).str.contains(_LIKE_RANGE).any():
        return parsed, options
    if levels > 2 * FEW_LEVELS and _most(text, r"^\d+-\d+$"):  # As are phone numbers.
        return parsed, options
    # Bands are known by where they begin. Among exact amounts, a range stands for its middle.
    with_ranges = {**options, "ranges": "lower" if levels <= FEW_LEVELS else "middle"}
    ends = _parsed(text, cls, with_ranges)
    return (ends, with_ranges) if ends.count() > parsed.count() else (parsed, options)


def _parsed(text: pl.Series, cls: type[Parser[Any]], options: Options) -> pl.Series:
    return fit_and_apply(Call(cls(**options, strict=False), "x"), text.to_frame(), streaming=False)["x"]
