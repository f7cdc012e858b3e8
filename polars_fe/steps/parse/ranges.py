"""Ranges of numbers, such as `735-739`, and those that are open at one end, such as `10+` and `< 1`."""

from collections.abc import Callable
from typing import Literal

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.steps.parse.base import Captures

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


def read_range(text: pl.Expr, end: End, read: Callable[[pl.Expr], pl.Expr], plan: Plan) -> pl.Expr:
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
    """An end without a unit takes that of the other, as in `$10-20` and `10-20%`."""
    parts = Captures(plan, text, _BETWEEN)
    low, high = parts["low"], parts["high"]
    before = pl.when(high.str.contains("^[0-9.]")).then(low.str.extract(r"^([^-+.0-9]+)[.0-9]"))
    after = pl.when(low.str.contains("[0-9一二两三四五六七八九十]$")).then(
        high.str.extract("[0-9一二两三四五六七八九十]([^0-9一二两三四五六七八九十]+)$")
    )
    upper = plan.keep(number(before.fill_null("") + high))
    with_unit = plan.keep(number(low + after))
    # In 500-2k the unit belongs to the upper end alone.
    return pl.when(with_unit <= upper).then(with_unit).otherwise(number(low)), upper
