"""What a column holds, whatever dtype it was saved in. `profile` shows these judgements, and `fe.auto` acts on them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.engine.fitting import fit_and_apply
from polars_fe.errors import FeatureError, quote
from polars_fe.step.call import Call
from polars_fe.steps.clean.census import Census, may_be_id
from polars_fe.steps.parse.base import NO_VALUE, Parser, tidy
from polars_fe.steps.parse.dates import ParseDates
from polars_fe.steps.parse.numbers import ParseNumbers
from polars_fe.steps.parse.times import ParseTimes

ColumnKind = Literal["quantitative", "qualitative", "text", "time", "id", "constant"]

FEW_LEVELS = 40
UNREAD = "it looks like dates or amounts, but some are ambiguous or cannot be read"
GAP_WORDS = [*NO_VALUE, "", "?", "-", "."]

_FIRST_TRIED = 200
_MOST_WORDS = 3
_MOST_TYPOS = 20
_WORDS_OF_TEXT = 2.5
_NAME_OF_ID = re.compile(r"(^|[\W_])(?i:id|uuid|key)$|[a-z](Id|ID)$|编号$")
_NAME_OF_CODE = re.compile(r"(?i:(^|[\W_])(zip|fips|phone)([\W_]|\d|$)|(code|postal|phone)\d?$)|编码|代码|邮编|电话")
_LIKE_DATE = r"^\s*\d{1,4}[-/. ](\d{1,2}|\p{L}{3,9})[-/. ]\d{1,4}(\D|$)"
_LIKE_AMOUNT = r"\p{Sc}\s*\d|\d\s*[\p{Sc}%]|^\W*[\d,]+\.\d+\W*$"


class Parsing(NamedTuple):
    """How to read a column of text."""

    verb: str
    options: dict[str, Any]
    unreadable: list[str]
    """The few words, such as "unknown", and typing errors that it cannot read."""
    values: pl.Series


class Judgement(NamedTuple):
    kind: ColumnKind
    reason: str
    census: Census
    parsing: Parsing | None = None


def judge(values: pl.Series) -> Judgement:
    census, name = Census.of(values), values.name
    values, distinct = values.alias("x"), census.distinct or 0
    if census.is_constant:
        return Judgement("constant", "every row is alike" if census.present else "it is empty", census)
    if _NAME_OF_ID.search(name) and may_be_id(values.dtype) and distinct > max(FEW_LEVELS, 0.9 * census.present):
        return Judgement("id", "it is named as an id, and few values repeat", census)
    if kind_of(values.dtype) == "text":
        return _judge_text(values, name, census)
    if census.is_id():
        return Judgement("id", "it numbers the rows", census)
    if values.dtype.is_temporal():
        return Judgement("time", f"it is {values.dtype.base_type()}", census)
    if not values.dtype.is_numeric():
        return Judgement("qualitative", f"it is {values.dtype.base_type()}", census)
    if distinct == 2 and values.cast(pl.Float64).fill_nan(None).drop_nulls().is_in([0.0, 1.0]).all():
        return Judgement("qualitative", "it is a flag", census)
    return Judgement("quantitative", "it holds numbers", census)


def _judge_text(values: pl.Series, name: str, census: Census) -> Judgement:
    levels = values.drop_nulls().cast(pl.String).unique(maintain_order=True)
    is_code = (
        _NAME_OF_ID.search(name) or _NAME_OF_CODE.search(name) or levels.str.contains(r"^(0[0-9]+|[0-9]{16,})$").any()
    )
    parsing = None if values.dtype == pl.Enum else parsing_of(values, numbers=not is_code)
    if parsing is not None and parsing.verb != "parse_numbers":
        return Judgement("time", f"its text is dates or times{_except(parsing)}", census, parsing)
    if parsing is not None and not (census.is_id() and _numbers_the_rows(parsing.values)):
        return Judgement("quantitative", f"its text is numbers{_except(parsing)}", census, parsing)
    if levels.len() > FEW_LEVELS and _words(levels.head(10_000)) >= _WORDS_OF_TEXT:
        return Judgement("text", "its values are many, and of several words", census)
    for looks, verb in [(_LIKE_DATE, "parse_dates"), (_LIKE_AMOUNT, "parse_numbers")]:
        if levels.len() > FEW_LEVELS and levels.str.contains(looks).sum() > levels.len() / 2:
            return Judgement("qualitative", f"{UNREAD}; give it to `{verb}` first", census)
    if census.is_id():
        return Judgement("id", "nearly every value is different", census)
    return Judgement("qualitative", f"it has {levels.len():,} levels", census)


def _except(parsing: Parsing) -> str:
    return f", apart from {quote(parsing.unreadable)}, which become missing" if parsing.unreadable else ""


def _words(levels: pl.Series) -> float:
    """On average. Chinese has no spaces, and about two characters to a word."""
    counts = levels.str.count_matches(r"\p{Han}{1,2}|[^\s\p{Han}]+")
    return float(counts.sum()) / levels.len()


def _numbers_the_rows(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all()) and Census.of(numbers.cast(pl.Int64, strict=False)).is_id()


def parsing_of(values: pl.Series, *, numbers: bool = True, times: bool = True) -> Parsing | None:
    """The parser that reads all of the text, but for a few words."""
    text = values.alias("x").cast(pl.String)
    distinct = text.drop_nulls().unique(maintain_order=True).to_frame()
    levels = distinct.filter(~tidy(pl.col("x")).str.to_lowercase().is_in(GAP_WORDS))["x"]
    first = levels.gather_every(levels.len() // _FIRST_TRIED + 1)
    for cls, options in _parsers(first, levels.len(), numbers=numbers, times=times):
        with suppress(FeatureError):  # What is ambiguous is an error, and so stays text.
            # A few dates may be ambiguous where the whole column is not.
            if cls is not ParseDates and _parsed(first, cls, options).null_count() > _MOST_WORDS + _MOST_TYPOS:
                continue
            parsed = _parsed(levels, cls, options)
            unreadable = levels.filter(parsed.is_null())
            merges = "ranges" in options and parsed.drop_nulls().is_duplicated().any()
            if _may_be_lost(unreadable, text, levels.len()) and not merges:
                read = text.replace_strict(levels, parsed, default=None)
                return Parsing(cls(**options).verb, options, unreadable.to_list(), read)
    return None


def _may_be_lost(unreadable: pl.Series, text: pl.Series, levels: int) -> bool:
    """A few words and rare typing errors may. Few levels are better kept as they are, each with its meaning."""
    typos = unreadable.filter(unreadable.str.contains(r"\d"))
    are_rare = typos.len() <= _MOST_TYPOS and text.is_in(typos.implode()).sum() <= text.count() / 100
    return unreadable.is_empty() or (levels > FEW_LEVELS and are_rare and unreadable.len() - typos.len() <= _MOST_WORDS)


def _parsers(
    first: pl.Series, levels: int, *, numbers: bool, times: bool
) -> Iterator[tuple[type[Parser[Any]], dict[str, Any]]]:
    """Those worth trying on text that begins like this."""

    def most(pattern: str) -> bool:
        return bool(first.str.contains(pattern).sum() > first.len() / 2)

    if times and most(r"(^|\D)(1[6-9]|20|21)\d\d(\D|$)|^(19|20)\d{6}$") and not most(r"^\W*\d{1,7}([.,]\d*)?\W*$"):
        options = {"with_time": True} if first.str.contains(r"\d:\d").any() else {}
        yield ParseDates, options
        yield ParseDates, {**options, "months": True}
    if times and most(r"^\s*\d{1,2}:\d\d"):
        yield ParseTimes, {}
    if not (numbers and most(r"\d")):
        return
    units = first.str.extract(r"\d\+?\s*(\p{L}{2,})\s*$").drop_nulls().unique().sort()
    one_unit = most(r"\p{L}\s*$") and units.str.to_lowercase().str.strip_suffix("s").n_unique() == 1
    in_units = {"units": dict.fromkeys(units, 1)} if one_unit else {}
    # Among whole euros, "1.200" is over a thousand.
    if not (
        most("€") and not first.str.contains(r"\.(\d{1,2}|\d{4,})(\D|$)").any() and not first.str.contains(r"\.").all()
    ):
        yield ParseNumbers, in_units
    yield ParseNumbers, {**in_units, "decimal": ","}
    if levels <= 2 * FEW_LEVELS:
        yield ParseNumbers, {**in_units, "ranges": "lower"}


def _parsed(levels: pl.Series, cls: type[Parser[Any]], options: dict[str, Any]) -> pl.Series:
    return fit_and_apply(Call(cls(**options, strict=False), "x"), levels.to_frame(), streaming=False)["x"]
