"""Counts of seconds, or their fractions, since 1970."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, NUMBERS, TEXT, kind_of
from polars_fe.columns.plan import Plan
from polars_fe.steps.parse.base import Captures, Parser, Reading, tidy, tidy_word
from polars_fe.steps.parse.numbers import whole_number

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEARS_1980_TO_2100 = (315_532_800, 4_133_980_800)
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_800)
_INT64 = 2**63 - 1
# No exponent: a spreadsheet's 1.56358E+12 has lost the time of day.
_COUNT = rf"^(?P<sign>[-+])?(?P<whole>{whole_number('.')})(?P<fraction>\.[0-9]+)?$"


class ParseTimestamps(Parser[None], accepts=NUMBERS | TEXT | DATES):
    """Read epoch seconds, milliseconds, microseconds or nanoseconds, mixed in one column, as UTC Datetime.

    The result counts microseconds, or nanoseconds with `unit="ns"`.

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

    def unreadable(self, column: str, state: None) -> str:
        counts = f"counts of `unit={self.unit!r}`" if self.unit else "times from 1980 to 2100 in any unit"
        remedy = "set `unit`, list codes for no time in `invalid`, or use parse_dates for times that are written out"
        return f"cannot read {{}} as epoch {counts}; {remedy}"

    def read(self, x: Column, plan: Plan, state: None) -> Reading:
        dtype = self.output_dtype(x.dtype)
        if kind_of(x.dtype) in DATES:
            return Reading(x.expr.cast(dtype))
        words = [tidy_word(str(code)).lower() for code in self.invalid]
        codes = [int(word) for word in words if re.fullmatch("-?[0-9]+", word)]
        if kind_of(x.dtype) == "text":
            whole, fraction, present = _split_text(plan.keep(x.expr.cast(pl.String)), words, plan)
        else:
            whole, fraction, present = _split_number(x, codes, plan)
        coded = whole.is_in([code for code in codes if abs(code) <= _INT64]) & (fraction == 0)
        usable = plan.keep(~coded.fill_null(False))
        ticks = self._ticks(whole, fraction, _PER_SECOND[dtype.time_unit])
        return Reading(pl.when(usable).then(ticks).cast(dtype), present & usable)

    def _ticks(self, whole: pl.Expr, fraction: pl.Expr, ticks_per_second: int) -> pl.Expr:
        first, end = _YEARS_1_TO_9999 if self.unit else _YEARS_1980_TO_2100
        readings = []
        for per_second in [_PER_SECOND[self.unit]] if self.unit else _PER_SECOND.values():
            fits = whole.is_between(max(first * per_second, -_INT64), min(end * per_second - 1, _INT64))
            if per_second > ticks_per_second:
                ticks = whole // (per_second // ticks_per_second)
            else:
                factor = ticks_per_second // per_second
                ticks = whole * factor + (fraction * factor).round().cast(pl.Int64, strict=False)
            readings.append(pl.when(fits).then(ticks))
        return pl.coalesce(readings)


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


def _split_number(x: Column, codes: list[int], plan: Plan) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    if x.dtype.is_integer():
        too_large = [code for code in codes if _INT64 < code < 2**127]
        coded = x.expr.cast(pl.Int128, strict=False).is_in(pl.Series(too_large, dtype=pl.Int128).implode())
        return plan.keep(x.expr.cast(pl.Int64, strict=False)), pl.lit(0.0), ~x.missing & ~coded.fill_null(False)
    floor = x.value.floor()
    return plan.keep(floor.cast(pl.Int64, strict=False)), plan.keep((x.value - floor).cast(pl.Float64)), ~x.missing
