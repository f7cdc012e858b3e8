"""Chinese numerals."""

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.plan import Plan
from polars_fe.steps.parse.base import Captures, when_needed

_DIGITS = {
    character: str(digit)
    for digit, characters in enumerate(
        ["零\u3007○", "一壹", "二两兩贰貳", "三叁參", "四肆", "五伍", "六陆陸", "七柒", "八捌", "九玖"]
    )
    for character in characters
}
_MARKS = {"拾": "十", "廿": "2十", "卅": "3十", "佰": "百", "仟": "千", "萬": "万", "億": "亿", "點": "点"}

NUMERAL = f"[{''.join([*_DIGITS, *_MARKS])}十百千万亿点]+"
POWERS = {"十万": 5, "百万": 6, "千万": 7, "十亿": 9, "百亿": 10, "千亿": 11, "万亿": 12}
POWERS |= {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}

# A last digit belongs to the next place down: 一百二 is 120, and 一万五 is 15000.
_LEFT_UNSAID = {
    "(^|[^1-9])十": "${1}1十",
    "百([1-9])([万亿]|$)": "百${1}十${2}",
    "千([1-9])([万亿]|$)": "千${1}百${2}",
    "万([1-9])(亿|$)": "万${1}千${2}",
    "亿([1-9])$": "亿${1}千万",
}
_MALFORMED = "^0*[万亿]|^点|亿0*万|亿.*亿|万[^亿]*万|万.*亿.|亿.*点.*万|[百千万亿][1-9]点|亿[1-9][千百][^万]*$"


def _four_places(lowest: int) -> str:
    marked = (f"(?:(?P<p{lowest + place}>[1-9]){mark})?0?" for place, mark in ((3, "千"), (2, "百"), (1, "十")))
    return f"0?{''.join(marked)}(?P<p{lowest}>[1-9])?"


# Digit by digit takes three or more, because 七八 means "seven or eight".
_PLACES = (
    f"^(?:(?P<spelled>[0-9]{{3,18}})|(?:{_four_places(8)}亿)?(?:{_four_places(4)}万)?{_four_places(0)})"
    "(?:点(?P<fraction>[0-9]+))?(?P<times>万亿|万|亿)?(?P<end>)$"
)

_TENS = {
    f"{first}十{last}": f"{tens}{ones}"
    for first, tens in [*zip("二三四五", range(2, 6), strict=True), ("", 1)]
    for last, ones in [*zip("一二三四五六七八九", range(1, 10), strict=True), ("", 0)]
}


def read_numeral(numeral: pl.Expr, plan: Plan) -> tuple[pl.Expr, pl.Expr]:
    """The decimal digits of a numeral, null if it is malformed, and the power of ten that multiplies them."""
    dtype = pl.Struct({"digits": pl.String, "power": pl.Int64})
    found = plan.keep(when_needed(_digits_and_power, Column("", numeral, pl.String()), dtype), dtype)
    return found.struct.field("digits"), found.struct.field("power").fill_null(0)


def _digits_and_power(numeral: Column, plan: Plan) -> pl.Expr:
    text = numeral.expr.str.replace_many(_DIGITS | _MARKS)
    for pattern, full in _LEFT_UNSAID.items():
        text = text.str.replace_all(pattern, full)
    text = plan.keep(text)
    parts = Captures(plan, pl.when(~text.str.contains(_MALFORMED)).then(text), _PLACES)
    places = pl.sum_horizontal(parts.integer("spelled"), *(parts.integer(f"p{n}") * 10**n for n in range(12)))
    digits = pl.when(parts.has("end")).then(places).cast(pl.String) + "." + parts["fraction"].fill_null("0")
    return pl.struct(digits=digits, power=parts["times"].replace_strict(POWERS, default=0, return_dtype=pl.Int64))


def with_digits(text: pl.Expr) -> pl.Expr:
    """The text with the numerals of a date or a time as digits. Those are under 60, or go digit by digit."""
    return text.str.replace_many(_TENS | _DIGITS, leftmost=True)
