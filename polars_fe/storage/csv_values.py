"""The text in the cells of a CSV file, as values of a dtype.

polars' reader would do this too, but it keeps no text, takes 01/02/2024 for the first of February whoever wrote it, and
reads 1.234 as about one even with a decimal comma.
"""

import re
from datetime import date

import polars as pl

from polars_fe.errors import quote
from polars_fe.evaluation.kinds import is_code
from polars_fe.runtime.frames import GLANCE, column_of
from polars_fe.steps.parse.base import NO_VALUE

_FLAGS = {"true": True, "false": False, "1": True, "0": False}
_YEAR_FIRST = r"^\d{4}[-/]\d\d?[-/]\d\d?([ T]|$)"
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")


def can_hold(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Categorical)


def as_value(text: pl.Expr, dtype: pl.DataType, *, decimal_comma: bool = False) -> pl.Expr:
    """Null where the text is no such value."""
    if dtype in (pl.String, pl.Categorical):
        return text.cast(dtype)
    text = text.str.strip_chars()
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=dtype)
    if dtype == pl.Time:
        return text.str.to_time("%H:%M:%S%.f", strict=False)
    if dtype.is_temporal():
        dated = pl.when(text.str.contains(_YEAR_FIRST)).then(text.str.replace_all("/", "-", literal=True))
        if isinstance(dtype, pl.Datetime):
            return dated.str.to_datetime(time_unit=dtype.time_unit, time_zone=dtype.time_zone, strict=False)
        plain = text.str.to_date("%Y-%m-%d", strict=False)  # It takes 01-02-24 for a day in the year 1.
        other = dated.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "").str.to_date("%Y-%m-%d", strict=False)
        return pl.when(text.is_null() | (plain >= date(1000, 1, 1))).then(plain).otherwise(other)
    if decimal_comma:
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", ".", literal=True))
    # pandas writes whole numbers as 7.0 if some are missing.
    return (text.str.strip_suffix(".0") if dtype.is_integer() else text).cast(dtype, strict=False)


def unread(text: pl.Expr, value: pl.Expr) -> pl.Expr:
    """The text that gave no value, unless it is a word for none, such as NA. Null in the other rows."""
    lost = pl.when(value.is_null()).then(text)
    return pl.when(~lost.str.strip_chars().str.to_lowercase().is_in([*NO_VALUE, ""])).then(lost)


def dtype_of(text: pl.Series, *, decimal_comma: bool) -> pl.DataType:
    """The first dtype that holds every value. Codes, such as the postcode 02134, stay text."""
    levels, x = text.unique().drop_nulls().to_frame("x"), pl.col("x")
    for dtype in (pl.Int64(), pl.Float64(), pl.Boolean(), pl.Date()):
        all_read = unread(x, as_value(x, dtype, decimal_comma=decimal_comma)).is_null().all()
        if all(column_of(rows, all_read).item() for rows in (levels.head(GLANCE), levels)):
            if dtype.is_numeric() and is_code(levels["x"], text.name):
                break
            return dtype
    return pl.String()


def why_unread(values: pl.Series, dtype: pl.DataType, *, decimal_comma: bool) -> str:
    """The problem and the remedy, for the `unread` text of a column."""
    first = values[0].strip()
    wanted, remedy = "a number", "write plain digits, with no unit or mark between thousands, or leave the cell empty"
    if first == values.name:
        return "has its name among its values; remove the header that is repeated"
    if dtype == pl.Boolean:
        wanted, remedy = "true or false", "write true, false, 1 or 0"
    elif dtype.is_temporal():
        example = "2024-01-31" if dtype == pl.Date else "13:30:00" if dtype == pl.Time else "2024-01-31 13:30:00"
        wanted, remedy = f"a {dtype.base_type().__name__.lower()} in ISO form", f"write it as {example}"
    elif decimal_comma and _WITH_POINT.fullmatch(first):
        remedy = f"if that is a decimal point, leave --decimal-comma out. If not, {remedy}"
    elif not decimal_comma and _WITH_COMMA.fullmatch(first):
        remedy = f"if that is a decimal comma, give --decimal-comma. If not, {remedy}"
    elif dtype.is_integer():
        wanted = "a whole number"
    return f"must be {wanted}, as at fit, but has {quote(values.unique(maintain_order=True))}; {remedy}"
