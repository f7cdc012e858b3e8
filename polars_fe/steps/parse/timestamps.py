"""The verb that reads counts of seconds, or of parts of a second, since 1970."""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, NUMBERS, TEXT, kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.ops.core import WHOLE, Field, Op, as_op, case, named, rounded, whole
from polars_fe.ops.dates import SECOND, clock_of, days_of, moment, shifted
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.text import DIGIT, DIGITS, Pattern, decimal, either, integer, joined, literally, one_of, split
from polars_fe.protocol.step import Context, Fitted
from polars_fe.steps.parse.base import Captures, Reading, tidy, tidy_word
from polars_fe.steps.parse.numbers import whole_number
from polars_fe.steps.parse.shapes import Habits, ShapedParser, Value, refusing
from polars_fe.summaries.base import Found

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEARS_1980_TO_2100 = (315_532_800, 4_133_980_800)
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_800)
_INT64 = 2**63 - 1
# No exponent: a spreadsheet's 1.56358E+12 has lost the time of day.
_COUNT = rf"^(?P<sign>[-+])?(?P<whole>{whole_number('.')})(?P<fraction>\.[0-9]+)?$"


class ParseTimestamps(ShapedParser[Habits], accepts=NUMBERS | TEXT | DATES):
    """Read epoch seconds, milliseconds, microseconds or nanoseconds, mixed in one column, as UTC Datetime.

    The result counts microseconds, or nanoseconds with `unit="ns"`. `1.56358E+12` is not read, because it has lost
    digits. ONNX and PMML fail on a count of nanoseconds.

    Options:

    - `unit`: `"s"`, `"ms"`, `"us"` or `"ns"`. By default each value takes the one unit that puts it in 1980 to 2100, so
      give it for other years.
    - `invalid`: The codes that stand for no time, and become missing.

    >>> stamps = pl.DataFrame({"t": ["1563580800", "1563580800000", "FFFF"]}).fe.parse_timestamps("t")
    >>> stamps["t"].dt.to_string("%F %R").to_list()
    ['2019-07-20 00:00', '2019-07-20 00:00', None]
    """

    unit: Literal["s", "ms", "us", "ns"] | None = None
    invalid: Sequence[int | str] = (0, "FFFF")

    def output_dtype(self, dtype: pl.DataType) -> pl.Datetime:
        return pl.Datetime("ns" if self.unit == "ns" else "us", "UTC")

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Mapping[str, Habits]:
        return dict.fromkeys(columns, Habits(texts=sorted(set(map(str, self.invalid)))))

    def unreadable(self, column: str, state: Mapping[str, Habits]) -> str:
        counts = f"counts of `unit={self.unit!r}`" if self.unit else "times from 1980 to 2100 in any unit"
        remedy = "set `unit`, list codes for no time in `invalid`, or use parse_dates for times that are written out"
        return f"cannot read {{}} as epoch {counts}; {remedy}"

    def read(self, x: Column, plan: Plan, state: Mapping[str, Habits]) -> Reading:
        dtype = self.output_dtype(x.dtype)
        if kind_of(x.dtype) in DATES:
            return Reading(x.expr.cast(dtype))
        words, codes = self._invalid()
        fraction: pl.Expr | None
        if kind_of(x.dtype) == "text":
            whole, fraction, present = _split_text(plan.keep(x.expr.cast(pl.String)), words, plan)
        else:
            whole, fraction, present = _split_number(x, codes, plan)
        coded = pl.any_horizontal(False, *(whole == code for code in codes if abs(code) <= _INT64))
        usable = plan.keep(~(coded if fraction is None else coded & (fraction == 0)).fill_null(False))
        ticks = self._ticks(whole, fraction, _PER_SECOND[dtype.time_unit])
        return Reading(pl.when(usable).then(ticks).cast(dtype), present & usable)

    def read_usual(self, x: Column, plan: Plan, state: Mapping[str, Habits]) -> pl.Expr | None:
        if kind_of(x.dtype) != "text":
            return None
        whole = plan.keep(x.expr.cast(pl.String).cast(pl.Int64, strict=False), pl.Int64())
        return self.read(Column(x.name, whole, pl.Int64()), plan, state).value

    def _invalid(self) -> tuple[list[str], list[int]]:
        words = [tidy_word(str(code)).lower() for code in self.invalid]
        return words, [int(word) for word in words if re.fullmatch("-?[0-9]+", word)]

    def _ranges(self) -> dict[int, tuple[int, int]]:
        """For each unit, by how many of it make a second: the first count that is read in it, and the end."""
        first, end = _YEARS_1_TO_9999 if self.unit else _YEARS_1980_TO_2100
        units = [_PER_SECOND[self.unit]] if self.unit else _PER_SECOND.values()
        return {per_second: (first * per_second, end * per_second) for per_second in units}

    def _ticks(self, whole: pl.Expr, fraction: pl.Expr | None, ticks_per_second: int) -> pl.Expr:
        readings: Any = pl
        for per_second, (first, end) in self._ranges().items():
            fits = whole.is_between(max(first, -_INT64), min(end - 1, _INT64))
            if per_second > ticks_per_second:
                ticks = whole // (per_second // ticks_per_second)
            else:
                factor = ticks_per_second // per_second
                ticks = whole * factor
                if fraction is not None:
                    ticks += (fraction * factor).round().cast(pl.Int64, strict=False)
            readings = readings.when(fits).then(ticks)
        result: pl.Expr = readings.otherwise(None)
        return result

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Mapping[str, Habits]]) -> Mapping[str, Op]:
        if self.unit == "ns":
            raise NoForm("a time in nanoseconds")
        return super().operations(inputs, fitted)

    @property
    def usual_shapes(self) -> Sequence[str]:
        return ["{}", "{}.25"]

    def pattern(self, shape: str) -> Pattern:
        digit = one_of(DIGIT)
        if "." in shape:
            return digit.times(1, 15) + literally(".") + DIGITS
        return either([digit.times(1, 18), one_of("[1-8]") + digit.times(18, 18)])

    def examples(self, shape: str) -> Sequence[str]:
        return [shape.format(1_563_580_801 * _PER_SECOND[self.unit or "s"])]

    def read_shape(self, text: Op, shape: str, habits: Habits, examples: pl.Series) -> Value:
        before, after = split(text, ".") if "." in shape else (text, None)
        count = named("count", integer(before))
        value, _ = self._instant(count, as_op(0.0) if after is None else decimal(joined("0.", after)))
        return Value(value, ~count.missing)

    def convert(self, x: Field, state: Mapping[str, Habits]) -> Op:
        if kind_of(x.dtype) in DATES:
            return moment(days_of(x), clock_of(x), self.output_dtype(x.dtype))
        floor = x if x.dtype.is_integer() else x.number.floor()
        count = named("count", floor.only_if(abs(x.number) < 9e18).cast(WHOLE))
        value, is_code = self._instant(count, as_op(0.0) if x.dtype.is_integer() else x - floor)
        return refusing(value, x, value.missing & ~is_code.fill(False)) if self.strict else value

    def _instant(self, count: Op, fraction: Op) -> tuple[Op, Op]:
        """The result for a whole count and its fraction, and whether that is a code for no time."""
        codes = [count.eq(code) for code in self._invalid()[1] if abs(code) <= _INT64]
        is_code = reduce(operator.or_, codes, as_op(False)) & fraction.eq(0)
        units = [((count >= first) & (count < end), unit) for unit, (first, end) in self._ranges().items()]
        per_second = named("per second", case([(is_code, None), *units]))
        # Float64 would round a count of nanoseconds, but not what is left of it after the days.
        per_day = whole("*", per_second, 86_400)
        rest, factor = named("rest", whole("%", count, per_day)), SECOND / per_second
        days = ((count - rest) / per_day + 0.5).floor()
        clock = case([(per_second > SECOND, (rest / 1000).floor())], rest * factor + rounded(fraction * factor, 0))
        return shifted(days, clock, 0.0, self.output_dtype(WHOLE)), is_code


def _split_text(raw: pl.Expr, codes: list[str], plan: Plan) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """The whole part, the fraction, and whether there is anything to read. Float64 would round nanoseconds."""
    quick = plan.keep(raw.cast(pl.Int64, strict=False))
    text = plan.keep(tidy(pl.when(quick.is_null()).then(raw)).str.to_lowercase())
    present = plan.keep(quick.is_not_null() | ~text.is_in(["", *codes]))
    parts = Captures(plan, pl.when(present).then(text), _COUNT)
    sign = pl.when(parts["sign"] == "-").then(-1).otherwise(1)
    typed = parts["whole"].str.replace_all("[, ']", "").cast(pl.Int64, strict=False)
    fraction = parts["fraction"].cast(pl.Float64).fill_null(0)
    return plan.keep(pl.coalesce(quick, sign * typed)), plan.keep(sign * fraction), present


def _split_number(x: Column, codes: list[int], plan: Plan) -> tuple[pl.Expr, pl.Expr | None, pl.Expr]:
    """As `_split_text`. An integer has no fraction."""
    if x.dtype.is_integer():
        present = ~x.missing
        if too_large := [code for code in codes if _INT64 < code < 2**127]:
            coded = x.expr.cast(pl.Int128, strict=False).is_in(pl.Series(too_large, dtype=pl.Int128).implode())
            present &= ~coded.fill_null(False)
        return plan.keep(x.expr.cast(pl.Int64, strict=False)), None, present
    floor = x.value.floor()
    return plan.keep(floor.cast(pl.Int64, strict=False)), plan.keep((x.value - floor).cast(pl.Float64)), ~x.missing
