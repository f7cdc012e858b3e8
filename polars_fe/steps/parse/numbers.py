"""Numbers, with their signs, separators, magnitudes and units; and ranges of them, such as `735-739` and `10+`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from polars_fe.columns.codes import without_repeats
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, TEXT, kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, quote
from polars_fe.ops.core import Field, Op, named, to_decimals
from polars_fe.ops.text import DIGIT, DIGITS, Pattern, decimal, either, literally, number, one_of, replaced, split
from polars_fe.protocol.options import Finite
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime.frames import collect
from polars_fe.steps.parse.base import Captures, Doubt, Reading, tidy, tidy_word
from polars_fe.steps.parse.chinese import NUMERAL, POWERS, read_numeral
from polars_fe.steps.parse.shapes import Habits, ShapedParser, Value, refusing
from polars_fe.summaries.base import EachColumn, Found, Summary

_EXACT_INTEGERS = 2**53

_SIGNS = "[\\p{Sc}元]"
_YUAN = ["¥", "元"]
_POWERS = {**POWERS, "%": -2, "‰": -3, "百分之": -2, "千分之": -3}
MULTIPLIERS = {
    word: power
    for power, words in {
        3: "k thousand thousands",
        5: "lac lacs lakh lakhs",
        6: "m mn mio million millions",
        7: "cr crore crores",
        9: "b bn billion billions",
        12: "tn trillion trillions",
    }.items()
    for word in words.split()
}
"""The power of ten that each word stands for."""
_WORDS = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "nan": math.nan}
_WORDS |= {"infinity": math.inf, "+infinity": math.inf, "-infinity": -math.inf}

End = Literal["lower", "middle", "upper"]

_BETWEEN = "(?i)^(?:from |between )?(?P<low>[-+]?[^-]+?) *(?:[-~\u2014\u301c至到]| to | and ) *(?P<high>.+)$"
_INTERVAL = r"^[\[(] *([^,;]+?) *[,;] *([^,;]+?) *[\])]$"
_ABOVE = (
    "(?i)^(?:>=?|≥|over|above|(?:more|greater) than|at least|超过|大于)"
    r"|\+\B|(?:or|and|&) (?:more|over|above|up|older|higher)$|[及或]?以上$"
)
_BELOW = (
    "(?i)^(?:<=?|≤|under|below|(?:less|fewer) than|up to|at most|不足|不满|小于)"
    "|(?:or|and|&) (?:less|fewer|under|below|younger|lower)$|[及或]?以[下内]$"
)


_SHAPE = "([^0-9]*?)([.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][-+]?[0-9]+)?)([^0-9]*)"
_LAKHS = "1,23,456.7"
_EXAMPLES = ("1", "0", ".5", "0.07", "12.3", "9876543.21")


class NumberHabits(Habits):
    currency: Sequence[str] = ()
    """The spellings of its currency, if it has one."""


NumberState = Mapping[str, NumberHabits]


class ParseNumbers(ShapedParser[NumberHabits], accepts=NUMBERS | TEXT):
    """Read numbers from text: `1,234.5`, `3.21E3`, `(12)`, `12%`, `$5`, `1.2万`, `四`, mixed in one column.

    A number without a unit stays as it is. A whole number that Float64 would round, such as an 18-digit id, is always
    an error.

    `NaN` is missing, and `inf` is infinite. An export reads up to 30 shapes of text, and up to 200 texts without a
    shape, such as `四`, that five rows had at fit (with `ranges`, one row). SQLite may read an exponent, or over 15
    digits, one bit off. A pipeline saved by release 0.2 exports only plain numbers and ISO dates.

    Options:

    - `units`: `{unit: factor}`, where letter case counts only if two units differ by it. Without it, a column may carry
      one currency sign, which is learned at fit.
    - `decimal`: The decimal mark, `"."` or `","`. The other mark may only group thousands, so `1,5` is never 15.
    - `ranges`: Also read a range such as `735-739`, as its "lower" end, its "middle" or its "upper" end. `< 1` runs
      from 0 to 1, and `10+` is 10 in each case. The ends must ascend. `< -5` is -5, and text that is a number, such as
      `(10,200)`, stays that number.
    - `multipliers`: Whether to also read `5k`, `$1.2M`, `3bn USD`, `2 million` and `4 lakh`. It is off because `5m` may
      be metres. A word that is in `units` is that unit.

    >>> pl.DataFrame({"x": ["1,234.5", "(12)", "12%", "1.2万", "四"]}).fe.parse_numbers("x")["x"].to_list()
    [1234.5, -12.0, 0.12, 12000.0, 4.0]
    >>> pl.DataFrame({"x": ["180 CM", "1.80m"]}).fe.parse_numbers("x", units={"cm": 1, "m": 100})["x"].to_list()
    [180.0, 180.0]
    >>> pl.DataFrame({"x": ["735-739", "10+", "< 1"]}).fe.parse_numbers("x", ranges="lower")["x"].to_list()
    [735.0, 10.0, 0.0]
    """

    units: Mapping[str, Finite] | None = None
    decimal: Literal[".", ","] = "."
    ranges: End | None = None
    multipliers: bool = False

    words = ("inf",)

    def check_options(self) -> None:
        for unit in self.units or ():
            if not tidy_word(unit) or tidy_word(unit)[0] in "0123456789.,+-()":
                raise FeatureError(f"`units` must start with a letter or a symbol; got {unit!r}")

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        def habits(rows: pl.DataFrame, name: str) -> NumberHabits:
            found = NumberHabits(currency=_currency(rows, name) if self.units is None else ())
            return self.with_shapes(rows, name, found) if context.in_pipeline else found

        texts = [name for name in columns if kind_of(schema[name]) == "text"]
        return EachColumn(texts, habits) if texts and (self.units is None or context.in_pipeline) else None

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> NumberState:
        return {name: found.get(name) or NumberHabits() for name in columns}

    def learned_table(self, fitted: Fitted[NumberState]) -> pl.DataFrame:
        signs = [next(iter(fitted.state[name].currency), None) for name in fitted.columns]
        return self.shape_table(fitted, currency=pl.Series(signs, dtype=pl.String))

    def unreadable(self, column: str, state: NumberState) -> str:
        ranges = "" if self.ranges else "read ranges such as '1-5' with `ranges`, "
        ranges += "" if self.multipliers else "read '5k' with `multipliers=True`, "
        return (
            f"cannot read {{}} as numbers with `decimal={self.decimal!r}`; null codes such as 'N/A' with set_missing, "
            f"{ranges}set `decimal` to the column's decimal mark, or give each unit and currency a factor in `units`"
        )

    def read(self, x: Column, plan: Plan, state: NumberState) -> Reading:
        if kind_of(x.dtype) != "text":
            doubts = [_maybe_grouped(x)] if self.decimal == "," and x.dtype.is_float() else []
            return Reading(x.number, doubts=doubts if x.dtype.is_float() else [_rounded(x.expr, x.number, ".")])
        units = {tidy_word(unit): factor for unit, factor in (self.units or {}).items()}
        units |= dict.fromkeys(state[x.name].currency, 1)
        raw = plan.keep(x.expr.cast(pl.String))
        quick = plan.keep(self._read_plain(raw, state[x.name].currency, plan))
        text = plan.keep(tidy(pl.when(~quick.is_finite().fill_null(False)).then(raw)))
        typed = plan.keep(self._read_typed(text, units, plan))
        unread = pl.when(typed.is_null()).then(text).str.to_lowercase()
        word = plan.keep(unread.replace_strict(_WORDS, default=None, return_dtype=pl.Float64))
        value = pl.coalesce(pl.when(quick.is_finite()).then(quick), pl.when(typed.is_finite()).then(typed), word)
        value = plan.keep(value.fill_nan(None))
        doubts = [_rounded(raw, value, self.decimal)]
        if self.ranges:
            rest = plan.keep(pl.when(value.is_null()).then(text))
            end = _read_range(rest, self.ranges, lambda part: self._read_typed(part, units, plan), plan)
            value = pl.coalesce(value, end)
        return Reading(value, (text != "") & word.is_null(), doubts)

    def read_usual(self, x: Column, plan: Plan, state: NumberState) -> pl.Expr | None:
        if kind_of(x.dtype) != "text":
            return None
        value = plan.keep(self._read_plain(x.expr.cast(pl.String), state[x.name].currency, plan), pl.Float64())
        return pl.when(value.abs() < _EXACT_INTEGERS).then(value)

    def _read_plain(self, raw: pl.Expr, currency: Sequence[str], plan: Plan) -> pl.Expr:
        """Read the common spellings, which need no slow pattern. The others give null."""
        castable = raw if self.decimal == "." else pl.when(~raw.str.contains(".", literal=True)).then(raw)
        cast = plan.keep(castable.cast(pl.Float64, strict=False))
        rest = pl.when(cast.is_null()).then(raw)
        pattern = f"^-?(?:{_any_of(currency)})?(?:{whole_number(self.decimal)})(?:[{self.decimal}][0-9]+)?$"
        digits = _ungrouped(pl.when(rest.str.contains(pattern)).then(raw), self.decimal, currency)
        # polars skips a branch that no row takes.
        return pl.when(cast.is_null() & raw.is_not_null()).then(digits.cast(pl.Float64, strict=False)).otherwise(cast)

    def _read_typed(self, text: pl.Expr, units: Mapping[str, float], plan: Plan) -> pl.Expr:
        """Read any spelling of one number, with its sign, scale and unit."""
        parts = Captures(plan, text, _pattern(self.decimal, units, MULTIPLIERS if self.multipliers else ()))
        numeral, numeral_power = read_numeral(parts["numeral"], plan)
        digits = _ungrouped(parts["digits"], self.decimal)
        unit_power, factor = _unit_scale(plan.keep(pl.coalesce(parts["after"], parts["before"])), units)
        scale = pl.coalesce(parts["scale"], parts["share"]).str.to_lowercase()
        scale = scale.replace_strict(_POWERS | MULTIPLIERS, default=0, return_dtype=pl.Int64)
        power = parts.integer("exponent").fill_null(0) + scale + numeral_power + unit_power
        # Powers of ten go into the text, so that 1.1m is exactly 110 and 12.3% exactly 0.123.
        written = pl.when(_is_well_formed(parts, units)).then(pl.coalesce(digits, numeral))
        size = (written + "e" + pl.when(parts.has("end")).then(power).cast(pl.String)).cast(pl.Float64, strict=False)
        minus = pl.coalesce(parts["sign"], parts["inner_sign"], parts["last_sign"], parts["open"])
        return size * factor * pl.when(minus.is_in(["-", "负", "負", "("])).then(-1).otherwise(1)

    # A shape is a sample number with the text around it, such as `$1,234.5`.

    @property
    def usual_shapes(self) -> Sequence[str]:
        return [self._marked("1,234.5"), self._marked("-1,234.5")]

    def keeps_rare_texts(self) -> bool:
        return self.ranges is not None  # A band is a level, and no one's value.

    def shapes_of(self, text: str, habits: NumberHabits) -> Sequence[str]:
        if parts := re.fullmatch(_SHAPE, text) if text.isprintable() else None:
            for sample in ("1,234.5", "1 234.5", "1'234.5", _LAKHS, "1.5e3"):
                shape = parts[1] + self._marked(sample) + parts[3]
                if re.fullmatch(self.pattern(shape).regex, text):
                    return [shape, self.usual_shapes[0]]
        return []

    def pattern(self, shape: str) -> Pattern:
        before, sample, after = _around_number(shape)
        digit, mark = one_of(DIGIT), literally(sample[1])
        fraction = literally(self.decimal) + DIGITS
        if "e" in sample:
            signs = either(map(literally, ["e", "E", "e+", "E+", "e-", "E-"]))
            digits = DIGITS + fraction.times(0, 1) + signs + digit.times(1, 2)
        else:
            groups = one_of("[1-9]") + digit.times(0, 2) + (mark + digit.times(3, 3)).times(1, 4)
            if sample == self._marked(_LAKHS):
                groups = one_of("[1-9]") + digit.times(0, 1) + (mark + digit.times(2, 2)).times(1, 5)
                groups += mark + digit.times(3, 3)
            digits = either([either([DIGITS, groups]) + fraction.times(0, 1), fraction])
        return literally(before) + digits + literally(after)

    def examples(self, shape: str) -> Sequence[str]:
        before, sample, after = _around_number(shape)
        numbers = ["1e0", "1.25E-05"] if "e" in sample else _EXAMPLES
        return [*(before + self._marked(each) + after for each in numbers), shape]

    def read_shape(self, text: Op, shape: str, habits: NumberHabits, examples: pl.Series) -> Value:
        before, sample, after = _around_number(shape)
        text = split(text, before)[1] if before else text
        text = split(text, after)[0] if after else text
        text = text if "e" in sample else replaced(text, sample[1])
        text = text if self.decimal == "." else replaced(text, ",", ".")
        power, factor = (0, examples[0]) if "e" in sample else _as_power(examples[0])
        value = number(text) if "e" in sample else decimal(text, power)
        value = named("number", value if factor == 1 else value * factor)
        return Value(value, abs(value) < _EXACT_INTEGERS)

    def convert(self, x: Field, state: NumberState) -> Op:
        size = abs(x.number)
        if not x.dtype.is_float():
            return refusing(x.number, x, size >= _EXACT_INTEGERS)
        may_be_grouped = (size >= 1) & (size < 1000) & to_decimals(x.number, 3).cast(x.dtype).eq(x)
        return refusing(x.number, x, may_be_grouped) if self.decimal == "," else x.number

    def _marked(self, number: str) -> str:
        return number if self.decimal == "." else number.translate(str.maketrans(".,", ",."))


def _around_number(shape: str) -> tuple[str, str, str]:
    before, sample, after = re.split("([0-9].*[0-9])", shape)
    return before, sample, after


def _as_power(factor: float) -> tuple[int, float]:
    """A factor as a power of ten and a sign, if it is that."""
    mantissa, _, power = f"{factor:.15e}".partition("e")
    return (int(power), float(mantissa)) if abs(float(mantissa)) == 1 else (0, float(factor))


def _rounded(typed: pl.Expr, value: pl.Expr, decimal: str) -> Doubt:
    """The whole numbers with more digits than Float64 holds. Those are ids, and two ids must not become one."""
    text = tidy(typed.cast(pl.String)).str.replace(f"[{decimal}]0*$", "")
    digits = pl.when(~text.str.contains(f"[{decimal}eE]")).then(text.str.replace_all("[^0-9]", ""))
    changed = (digits.cast(pl.Int128, strict=False) != value.abs().cast(pl.Int128, strict=False)).fill_null(True)
    rounds = changed & (digits.str.strip_chars("0").str.len_bytes() > 15)
    problem = "has {}, with more digits than Float64 holds; leave an id as it is, or cast it to Int64 or Decimal"
    return Doubt(pl.when(value.abs() >= _EXACT_INTEGERS).then(rounds), problem)


def _maybe_grouped(x: Column) -> Doubt:
    """The floats such as 1.234, which a CSV reader took for a fraction where the file may mean 1234."""
    problem = (
        "already holds floats such as {}, whose point may have marked thousands; "
        "read the file with `infer_schema=False`, or leave the column out if it is right"
    )
    return Doubt(x.number.abs().is_between(1, 1000, closed="left") & (x.value.round(3) == x.value), problem)


def whole_number(decimal: str) -> str:
    """The pattern of digits in thousands, in the Indian lakhs and crores, or not grouped."""
    grouping = "," if decimal == "." else "."
    thousands = (f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" for mark in (grouping, " ", "'"))
    return "|".join([*thousands, f"[1-9][0-9]?(?:[{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}", "[0-9]+"])


def _ungrouped(digits: pl.Expr, decimal: str, currency: Iterable[str] = ()) -> pl.Expr:
    return digits.str.replace_many(dict.fromkeys([*".,' ", *currency], "") | {decimal: "."})


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(pl.escape_regex, sorted(words, key=len, reverse=True))) or r"[^\s\S]"


def _pattern(decimal: str, units: Iterable[str], multipliers: Iterable[str]) -> str:
    whole = whole_number(decimal)
    # A multiplier is a whole word, so that 5mg is not five million grams.
    scale = rf"{_any_of(_POWERS)}|(?i:{_any_of(multipliers)})(?-u:\b)"
    unit = f"(?i:{_any_of(units)})"
    return (
        rf"^(?P<open>\()? *(?P<sign>[-+负負])? *(?:(?P<before>{unit}) *)?"
        "(?P<share>[百千]分之)?(?P<inner_sign>[-+负負(])? *"
        f"(?:(?P<digits>(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE](?P<exponent>[-+]?[0-9]{{1,4}}))?"
        f" *(?P<scale>{scale})??|(?P<numeral>{NUMERAL}))"
        rf" *(?P<after>{unit})? *(?P<last_sign>-)?(?P<close>\))?(?P<end>)$"
    )


def _is_well_formed(parts: Captures, units: Mapping[str, float]) -> pl.Expr:
    """Whether a number has at most one sign, one unit and one scale, and brackets that pair."""
    signs = pl.sum_horizontal(map(parts.has, ["open", "sign", "inner_sign", "last_sign"]))
    opened = parts.has("open") | parts["inner_sign"].eq_missing("(")
    # In 一亿零五万元 the 万 multiplies only the 五.
    split_numeral = parts["numeral"].str.contains("[亿億]") & parts["after"].str.contains("^[万萬千百]")
    # As in $3k, a currency of factor 1 changes nothing, so a unit may follow it.
    neutral = parts["before"].str.contains(f"^(?:{_any_of(unit for unit in units if units[unit] == 1)})$")
    priced = neutral & parts["before"].str.contains(_SIGNS) & ~parts["after"].str.contains(_SIGNS)
    return (
        (signs <= 1)
        & (opened == parts.has("close"))
        & (~(parts.has("before") & parts.has("after")) | priced.fill_null(False))
        & ~(parts.has("share") & parts.has("scale"))
        & ~parts["scale"].str.ends_with("之").fill_null(False)
        & ~split_numeral.fill_null(False)
    )


def _unit_scale(unit: pl.Expr, units: Mapping[str, float]) -> tuple[pl.Expr, pl.Expr]:
    """A unit's factor, as a power of ten and what is left; the latter is null where its case leaves it in doubt."""
    if not units:
        return pl.lit(0), pl.lit(1.0)
    spellings = Counter(name.lower() for name in units)
    exact = [name for name in units if spellings[name.lower()] > 1]
    key = pl.when(unit.is_in(exact)).then(unit).otherwise(unit.str.to_lowercase()) if exact else unit.str.to_lowercase()
    powers, factors = {}, {}
    for name, factor in units.items():
        known = name if name in exact else name.lower()
        powers[known], factors[known] = _as_power(factor)
    left = key.replace_strict(factors, default=None, return_dtype=pl.Float64)
    in_doubt = unit.str.to_lowercase().is_in([name.lower() for name in exact]) & ~unit.is_in(exact) if exact else False
    return (
        key.replace_strict(powers, default=0, return_dtype=pl.Int64),
        pl.when(unit.is_null()).then(1.0).when(in_doubt).then(None).otherwise(left),
    )


def _currency(frame: pl.DataFrame, column: str) -> list[str]:
    """The spellings of the column's currency sign, if it has one. Two currencies are an error."""
    text = pl.col("text")
    priced = without_repeats(frame[column]).cast(pl.String).to_frame("text").lazy().filter(text.str.contains(_SIGNS))
    sign = tidy(text.str.extract(_SIGNS, 0)).replace("元", "¥")
    found = collect(priced.group_by(sign=sign).agg(text.min()).sort("sign"))
    if found.height > 1:
        problem = f"mixes currencies, as in {quote(found['text'])}; give the rate of each in `units`"
        raise FeatureError(problem, column=column)
    signs = found["sign"].to_list()
    return list(_YUAN) if signs == ["¥"] else signs


def _read_range(text: pl.Expr, end: End, read: Callable[[pl.Expr], pl.Expr], plan: Plan) -> pl.Expr:
    """That end of each range, or null for other text. `read` reads one number."""

    def number(part: pl.Expr) -> pl.Expr:
        value = plan.keep(read(plan.keep(part.str.strip_chars())))
        return pl.when(value.is_finite()).then(value)

    is_above, is_below = plan.keep(text.str.contains(_ABOVE)), plan.keep(text.str.contains(_BELOW))
    limit = number(pl.when(is_above != is_below).then(text).str.replace(f"{_ABOVE}|{_BELOW}", ""))
    low, high = _ends(text.str.replace(_INTERVAL, "${1} to ${2}"), number, plan)
    # What is counted or measured starts at 0, so that is where a range without a lower end begins.
    low = plan.keep(pl.coalesce(pl.when(is_below).then(limit.clip(upper_bound=0)), limit, low))
    high = plan.keep(pl.coalesce(limit, high))
    return pl.when(low <= high).then({"lower": low, "middle": low * 0.5 + high * 0.5, "upper": high}[end])


def _ends(text: pl.Expr, number: Callable[[pl.Expr], pl.Expr], plan: Plan) -> tuple[pl.Expr, pl.Expr]:
    """The two ends of a range. An end without a unit takes that of the other, as in `$10-20` and `10-20%`."""
    parts = Captures(plan, text, _BETWEEN)
    low, high = parts["low"], parts["high"]
    before = pl.when(high.str.contains("^[0-9.]")).then(low.str.extract(r"^([^-+.0-9]+)[.0-9]"))
    digits = "0-9一二两三四五六七八九十"
    after = pl.when(low.str.contains(f"[{digits}]$")).then(high.str.extract(f"[{digits}]([^{digits}]+)$"))
    upper = plan.keep(number(before.fill_null("") + high))
    with_unit = plan.keep(number(low + after))
    # In 500-2k the unit belongs to the upper end alone.
    return pl.when(with_unit <= upper).then(with_unit).otherwise(number(low)), upper
