"""What a column holds, whatever dtype it was saved in. `profile` shows these judgements, and `fe.auto` acts on them."""

import re
from typing import Literal, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.errors import quote
from polars_fe.evaluation.parsers import CURRENCY_CODE, FEW_LEVELS, GAP_WORDS, Parsing, parsing_of, some_of
from polars_fe.steps.clean.columns import Census, may_be_id

ColumnKind = Literal["quantitative", "qualitative", "text", "time", "id", "constant"]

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


class Judgement(NamedTuple):
    kind: ColumnKind
    reason: str
    census: Census
    parsing: Parsing | None = None


def judge(values: pl.Series) -> Judgement:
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
            if levels.str.contains(looks).sum() > levels.len() / 2:
                return Judgement("qualitative", f"{UNREAD}; give it to `{verb}` first", census)
    if census.is_id():
        return Judgement("id", "nearly every value is different", census)
    return Judgement("qualitative", f"it has {census.distinct:,} levels", census)


def _except(parsing: Parsing) -> str:
    zeros = f", with {quote(parsing.zeros)} as 0" if parsing.zeros else ""
    return zeros + (f", apart from {quote(parsing.unreadable)}, which become missing" if parsing.unreadable else "")


def _words(levels: pl.Series) -> float:
    """On average. Chinese has no spaces, and about two characters to a word."""
    counts = levels.str.count_matches(r"\p{Han}{1,2}|[^\s\p{Han}]+")
    return float(counts.sum()) / levels.len()


def _are_names(counts: pl.DataFrame) -> bool:
    """Whether most rows have a value that repeats. The commonest does not count, as it may be "no comment"."""
    rows = counts.filter(~pl.col("x").is_in(GAP_WORDS))["count"].sort().head(-1)
    return rows.filter(rows >= _ROWS_TO_A_NAME).sum() > rows.sum() / 2


def _numbers_the_rows(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all()) and Census.of(numbers.cast(pl.Int64, strict=False)).is_id()
