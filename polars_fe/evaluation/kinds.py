"""What a column holds, whatever dtype it was saved in, and which parser reads it if it is text.

`profile` shows these judgements, and `fe.auto` acts on them.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.engine.eager import fit_and_apply
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.call import Call
from polars_fe.steps.clean.columns import Census, may_be_id
from polars_fe.steps.parse.base import NO_VALUE, Parser, tidy
from polars_fe.steps.parse.chinese import POWERS
from polars_fe.steps.parse.dates import ParseDates, ParseTimes
from polars_fe.steps.parse.numbers import MULTIPLIERS, ParseNumbers

ColumnKind = Literal["quantitative", "qualitative", "text", "time", "id", "constant"]
Options = dict[str, Any]

FEW_LEVELS = 40
GAP_WORDS = [*NO_VALUE, "", "?", "-", "."]
CURRENCY_CODE = r"(?:USD|EUR|GBP|CNY|RMB|JPY|INR|CHF|CAD|AUD|HKD|SGD|Rs\.?|[A-Z]{1,2}\$)"
UNREAD = "it looks like dates or amounts, but some are ambiguous or cannot be read"

_WORDS_OF_TEXT = 2.5
_ROWS_TO_A_NAME = 5
_ROWS_TO_A_REGULAR = 10
_PARTY = (
    "(?:customer|cust|client|borrower|applicant|member|patient|subject|person|household|employee|student"
    "|account|acct|loan|policy|contract|application)"
)
_PAPER = "(?:claim|invoice|order|ticket|receipt|serial|case|card|passport|licen[cs]e|phone|transaction|reference)"
_NUMBER = "(?:number|num|nbr|nr|no|ref|#)"
# These match a name in snake case.
_NAME_OF_ID = re.compile(r"(^|_)(id|uuid|key)$|编号$")
_NAME_OF_NUMBER = re.compile(rf"(^|_)({_PARTY}|{_PAPER})_?{_NUMBER}$|单号$|卡号$")
_NAME_OF_NUMBER_OR_AMOUNT = re.compile(rf"(^|_){_NUMBER}$|^(policy|account|contract|serial|reference|ssn|phone)$|号$")
_NAME_OF_PARTY = re.compile(
    rf"(^|_){_PARTY}_?(id|uuid|key|{_NUMBER})$|^id(_{_PARTY})?$|(客户|会员|合同|保单)_?(id|编?号)$|账号$"
)
_NAME_OF_REGULAR = re.compile(r"(^|_)user_?id$|^(user|customer|client|borrower|patient)$|用户_?(id|编号)$")
_NAME_OF_CODE = re.compile(r"(^|_)(zip|fips|phone)(_|\d|$)|(code|postal|phone)\d?$|编码|代码|邮编|电话")
_LIKE_DATE = r"^\s*\d{1,4}[-/. ](\d{1,2}|\p{L}{3,9})[-/. ]\d{1,4}(\D|$)"
_LIKE_AMOUNT = (
    rf"\p{{Sc}}\s*\d|\d\s*[\p{{Sc}}%]|^\W*[\d,]+\.\d+\W*$|^[\d.,]+\s*[万亿]|^{CURRENCY_CODE} \d|\d\w? {CURRENCY_CODE}$"
)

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


class Judgement(NamedTuple):
    kind: ColumnKind
    reason: str
    census: Census
    parsing: Parsing | None = None


def judge(values: pl.Series) -> Judgement:
    """The kind of a column, with the reason in words that follow "because"."""
    census, name = Census.of(values), _snake_case(values.name)
    values, distinct = values.alias("x"), census.distinct or 0
    if census.is_constant:
        return Judgement("constant", "every row is alike" if census.present else "it is empty", census)
    if distinct > FEW_LEVELS and (reason := _named_as_id(values, name, census)):
        return Judgement("id", reason, census)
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


def names_a_party(name: str) -> bool:
    """Whether a column of this name may say whose each row is, as `customer_id` does."""
    name = _snake_case(name)
    return bool(_NAME_OF_PARTY.search(name) or _NAME_OF_REGULAR.search(name))


def names_a_key(name: str) -> bool:
    """Whether a column of this name may refer to someone or something, as `shop_id` does."""
    return names_a_party(name) or bool(_NAME_OF_ID.search(_snake_case(name)))


def is_code(levels: pl.Series, name: str) -> bool:
    """Whether digits in these distinct texts are labels, as in a postcode, and not amounts."""
    name, dtype, levels = _snake_case(name), levels.dtype, levels.cast(pl.String)
    if dtype == pl.Enum or _NAME_OF_ID.search(name) or _NAME_OF_CODE.search(name):
        return True
    levels = levels.filter(levels.str.contains(r"\d"))
    if dtype == pl.Categorical and levels.str.contains(r"^\s*-?\d+(\.0)?\s*$").all():
        return True
    if levels.str.contains(r"^(0[0-9]+|[0-9]{16,})$").any():
        return True
    # Programs write 1e+05 or 1.0E5. Where no number has such a form, 1E5 is a code.
    with_e = levels.str.contains(r"^\s*\d+[eE]\d+\s*$").sum()
    if not with_e or levels.str.contains(r"\.|[eE][-+]").any():
        return False
    return bool(with_e > levels.len() / 100 or levels.str.len_chars().n_unique() == 1)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]+", "_", name).lower().strip("_")


def _named_as_id(values: pl.Series, name: str, census: Census) -> str | None:
    """Why a column of many values is an id, if its name says so and its values agree."""
    patterns = (_NAME_OF_ID, _NAME_OF_NUMBER, _NAME_OF_NUMBER_OR_AMOUNT, _NAME_OF_PARTY, _NAME_OF_REGULAR)
    is_id, is_number, may_be_number, is_party, is_regular = (bool(each.search(name)) for each in patterns)
    if not (is_id or is_number or may_be_number or is_party or is_regular):
        return None
    known = values.drop_nulls()
    if known.dtype.is_float() and (known.drop_nans() % 1 == 0).all():  # As pandas keeps integers with gaps.
        known = known.drop_nans().cast(pl.Int64, strict=False)
    if not may_be_id(known.dtype):
        return None
    rows_each = census.present / (census.distinct or 1)
    if rows_each < 1 / 0.9 and (is_id or is_number or is_party or (may_be_number and _has_one_width(known))):
        return "it is named as an id, and few values repeat"
    # A `loan_number` may count a customer's loans, and then some value is common.
    is_party = is_party and (name.endswith("id") or _share_of_commonest(known) < 0.05)
    if is_party or (is_regular and rows_each < _ROWS_TO_A_REGULAR):
        return "it is named as the id of a person or an account"
    return None


def _has_one_width(values: pl.Series) -> bool:
    return _share_of_commonest(values.cast(pl.String).str.len_chars()) >= 0.85


def _share_of_commonest(values: pl.Series) -> float:
    return float(values.unique_counts().to_numpy().max() / values.len())


def _judge_text(values: pl.Series, name: str, census: Census) -> Judgement:
    counts = values.drop_nulls().value_counts()
    parsing = None if values.dtype == pl.Enum else parsing_of(values, numbers=not is_code(counts["x"], name))
    if parsing is not None and parsing.verb != "parse_numbers":
        return Judgement("time", f"its text is dates or times{_except(parsing)}", census, parsing)
    if parsing is not None and not (census.is_id() and _numbers_the_rows(parsing.values)):
        return Judgement("quantitative", f"its text is numbers{_except(parsing)}", census, parsing)
    if (census.distinct or 0) > FEW_LEVELS:
        counts = counts.cast({"x": pl.String})
        levels = some_of(counts["x"], 10_000)
        if _words(levels) >= _WORDS_OF_TEXT and not _are_names(counts):
            return Judgement("text", "its values are of several words, and seldom repeat", census)
        for looks, verb in [(_LIKE_DATE, "parse_dates"), (_LIKE_AMOUNT, "parse_numbers")]:
            if _most(levels, looks):
                return Judgement("qualitative", f"{UNREAD}; give it to `{verb}` first", census)
    if census.is_id():
        return Judgement("id", "nearly every value is different", census)
    return Judgement("qualitative", f"it has {census.distinct:,} levels", census)


def _except(parsing: Parsing) -> str:
    zeros = f", with {quote(parsing.zeros)} as 0" if parsing.zeros else ""
    return zeros + (f", apart from {quote(parsing.unreadable)}, which become missing" if parsing.unreadable else "")


def _words(levels: pl.Series) -> float:
    """The mean number of words in a level. Chinese has no spaces, and about two characters to a word."""
    counts = levels.str.count_matches(r"\p{Han}{1,2}|[^\s\p{Han}]+")
    return float(counts.sum()) / levels.len()


def _are_names(counts: pl.DataFrame) -> bool:
    """Whether most rows have a value that repeats. The commonest does not count, as it may be "no comment"."""
    rows = counts.filter(~pl.col("x").is_in(GAP_WORDS))["count"].sort().head(-1)
    return rows.filter(rows >= _ROWS_TO_A_NAME).sum() > rows.sum() / 2


def _numbers_the_rows(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all()) and Census.of(numbers.cast(pl.Int64, strict=False)).is_id()


def parsing_of(values: pl.Series, *, numbers: bool = True, times: bool = True) -> Parsing | None:
    """How to parse a column of text, if some parser reads all of it but for a few words."""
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
            unread = 0 if cls is ParseDates else _read(first, cls, options, levels.len())[0].null_count()
            if unread > _MOST_UNREAD_AT_FIRST:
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
    """Whether more than half of the texts have this pattern."""
    return bool(text.str.contains(pattern).sum() > text.len() / 2)


def _none_is_zero(distinct: pl.Series, numbers: pl.Series) -> bool:
    """Whether "none" means 0, as it does among counts. But beside a 0, "None" is how Python writes a gap."""
    are_counts = numbers.min() in (0, 1) and (numbers == numbers.floor()).all()
    return are_counts and not (numbers.min() == 0 and "None" in distinct)


def _may_be_lost(unreadable: pl.Series, text: pl.Series, levels: int) -> bool:
    """Whether the unreadable text is only a few words and rare typing errors. Among few levels, each has a meaning."""
    unreadable = unreadable.filter(~unreadable.str.contains(_SPREADSHEET_ERROR))
    typos = unreadable.filter(unreadable.str.contains(r"\d"))
    are_rare = typos.len() <= _MOST_TYPOS and text.is_in(typos.implode()).sum() <= max(text.count() / 100, 1)
    return unreadable.is_empty() or (levels > FEW_LEVELS and are_rare and unreadable.len() - typos.len() <= _MOST_WORDS)


def _parsers(
    first: pl.Series, levels: pl.Series, *, numbers: bool, times: bool
) -> Iterator[tuple[type[Parser[Any]], Options]]:
    """The parsers that are worth trying, with their options. `first` is a sample of the `levels`."""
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
