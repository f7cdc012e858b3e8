"""A value as the text of a spreadsheet's cell, and back.

A spreadsheet changes whatever looks like a number, a date, a flag or a formula, and cuts long numbers short. It leaves
text in double quotes alone, so all such values are written in them.
"""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from polars_fe.errors import FeatureError

TYPES = {
    "text": "text in double quotes, since a spreadsheet may have changed it, as it makes 7 of 007",
    "flag": "TRUE or FALSE",
    "number": "a number in plain digits, such as 1234.5",
    "decimal": "a number in plain digits, such as 1234.5",
    "date": 'a date with the year first and in double quotes, such as "2024-01-31"',
    "datetime": 'a time with the year first and in double quotes, such as "2024-01-31 13:30:00"',
    "duration": 'a duration in double quotes, such as "3 days" or "3 days, 12:00:00"',
}
"""What a cell of each type must hold."""

_LONGEST_NUMBER = 11
"""Excel saves a longer one to CSV as it shows it: rounded."""
_FLAGS = {"true": True, "false": False, "1": True, "0": False}
_NOT_A_WORD = re.compile(
    r"true|false|n/?a|nan|null|none|inf(inity)?|(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*\W*\d.*",
    re.IGNORECASE,
)
_CHANGED_TEXT = re.compile(
    r"true|false|#.*[?!]|[-+$]?\d[-+\d.,:/% e]*|\d+-[a-z]{3}(-\d+)?|[a-z]{3}-\d\d", re.IGNORECASE
)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DURATION = re.compile(r"(?:(-?\d+) days?,? ?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?")


def cell_of(value: Any) -> str:
    if isinstance(value, str):
        is_safe = value[:1].isalpha() and value.isprintable() and value[-1] != " " and not _NOT_A_WORD.fullmatch(value)
        return value if is_safe else f'"{value}"'
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        text = repr(value + 0).removesuffix(".0")
        return text if len(text) <= _LONGEST_NUMBER and text.strip("-.0123456789") == "" else f'"{text}"'
    return f'"{value}"'


def unquoted(cell: str) -> str:
    """A spreadsheet may curl the quotes that are typed into it."""
    return cell[1:-1] if len(cell) > 1 and cell[0] in '"“„' and cell[-1] in '"”“' else cell


def has_decimal_comma(cell: str) -> bool:
    """Whether a number has a comma that cannot stand between thousands."""
    return "," in cell and not _THOUSANDS.fullmatch(cell) and bool(_NUMBER.fullmatch(cell.replace(",", ".")))


def value_of(cell: str, kind: str, *, decimal_comma: bool) -> Any:
    """The value of one of `TYPES`. `decimal_comma` says that other numbers of the sheet have one."""
    text = unquoted(cell)
    if kind == "text" and not _CHANGED_TEXT.fullmatch(cell):
        return text
    if kind == "flag" and (word := text.lower().removesuffix(".0")) in _FLAGS:
        return _FLAGS[word]
    if kind in ("number", "decimal"):
        if _THOUSANDS.fullmatch(cell) and ("." if decimal_comma else ",") in cell:
            ways = f'{re.sub("[.,]", "", cell)} or, in double quotes, "{cell.replace(",", ".")}"'
            raise FeatureError(f"has {cell}, which may have decimals or a mark between thousands; write {ways}")
        if _NUMBER.fullmatch(text := text.replace(",", ".") if decimal_comma and text == cell else text):
            number = Decimal(text)
            is_whole = number == number.to_integral_value() and abs(number) < (10**38 if "e" not in text else 2**53)
            return number if kind == "decimal" and number.is_finite() else int(number) if is_whole else float(number)
    if kind == "duration" and text and (parts := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = (float(part or 0) for part in parts.groups())
        with suppress(OverflowError):
            return timedelta(days, seconds, minutes=minutes, hours=hours)
    if kind in ("date", "datetime") and re.match(r"\d{4}[-/]\d\d[-/]", text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.replace("/", "-"))
            if kind == "datetime":
                return moment
            if moment.time() == time():
                return moment.date()
    raise FeatureError(f"has {cell!r}; write {TYPES[kind]}")
