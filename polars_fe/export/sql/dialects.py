"""Pieces of SQL text, and what differs between engines: quoting, types, literals and limits."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.errors import FeatureError, quote
from polars_fe.ops.simpler import NoForm

_EXACT_INTEGERS = 2**53
_LARGEST_SHIFT = 62
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
BREAK = "\0"
"""Stands for a line break until the query is whole, so that indenting leaves a user's text alone."""


class Term(NamedTuple):
    """An SQL expression."""

    text: str
    reads: frozenset[str] = frozenset()
    """The working columns that it names."""
    is_closed: bool = True
    """Whether it needs no brackets beside an operator."""


def infix(template: str, *operands: Term) -> Term:
    """Fill the template, with brackets around operands, so that the engine keeps this order of arithmetic."""
    texts = (each.text if each.is_closed else f"({each.text})" for each in operands)
    return Term(template.format(*texts), reads_of(operands), is_closed=False)


def closed(template: str, *operands: Term) -> Term:
    """Fill a template whose operands need no brackets, such as `CAST({} AS TEXT)`."""
    return Term(template.format(*(each.text for each in operands)), reads_of(operands))


def call(function: str, *arguments: Term) -> Term:
    return closed(f"{function}({{}})", listed(arguments))


def listed(terms: Iterable[Term]) -> Term:
    terms = list(terms)
    return Term(", ".join(each.text for each in terms), reads_of(terms))


def case(branches: Iterable[tuple[Term, Term]], otherwise: Term | None = None) -> Term:
    """A line for each branch, if there are several."""
    lines = [closed("WHEN {} THEN {}", *branch) for branch in branches]
    if not lines:
        return otherwise or Term("NULL")
    gap, end = (f"{BREAK}  ", BREAK) if len(lines) > 1 else (" ", " ")
    lines += [] if otherwise is None else [closed("ELSE {}", otherwise)]
    body = "".join(gap + (indented(line.text) if end == BREAK else line.text) for line in lines)
    return Term(f"CASE{body}{end}END", reads_of(lines))


def indented(text: str) -> str:
    return text.replace(BREAK, f"{BREAK}  ")


def reads_of(terms: Iterable[Term]) -> frozenset[str]:
    return frozenset().union(*(each.reads for each in terms))


class Dialect(NamedTuple):
    name: str
    double: str = "DOUBLE"
    text: str = "TEXT"
    datetime: str = "TIMESTAMP"
    name_quote: str = '"'
    has_escapes: bool = False
    """Whether a backslash in a string begins an escape."""
    substitutes: bool = False
    """Whether `${x}` is replaced before the query is parsed."""
    nan_equals_itself: bool = True
    extremes_skip_null: bool = False
    inlines: bool = False
    """Whether it computes a working column again for each use, unless an OFFSET stops it."""
    element: str | None = None
    """The entry of a list at a place that counts from 0."""
    raises: str | None = None
    is_case_sensitive: bool = False
    bad_name: str = "$^"
    longest_name: float = math.inf
    most_columns: float = math.inf
    most_rows: float = math.inf
    most_characters: float = math.inf

    def identifier(self, name: str) -> str:
        if self.name == "bigquery":
            name = "".join({**_ESCAPES, "`": "\\`"}.get(each, each) for each in name)
        else:
            name = name.replace(self.name_quote, self.name_quote * 2)
        return f"{self.name_quote}{name}{self.name_quote}"

    def cannot_quote(self, name: str) -> bool:
        return not name or "\0" in name or (self.substitutes and "${" in name)

    def check_names(self, names: Iterable[str]) -> None:
        """Refuse the names that the engine would reject, confuse or change."""
        seen: dict[str, str] = {}
        for name in names:
            length = len(name.encode()) if self.name == "postgres" else len(name)
            if self.cannot_quote(name) or length > self.longest_name or re.search(self.bad_name, name):
                remedy = "rename it or, if it is named after a level, change that with map_values"
                raise FeatureError(f"is empty, too long or unwritable as a name in {self.name}; {remedy}", column=name)
            twin = seen.setdefault(name if self.is_case_sensitive else name.lower(), name)
            if twin != name:
                problem = f"differs from {twin!r} only by case, which {self.name} ignores"
                raise FeatureError(f"{problem}; rename one, or merge such levels with map_values", column=name)

    def cast(self, term: Term, dtype: pl.DataType) -> Term:
        """As the SQL type for that kind of column, where every engine has one. All floats are doubles."""
        types = {"text": self.text, "boolean": "BOOLEAN", "date": "DATE", "datetime": self.datetime}
        target = self.double if dtype.is_float() else types.get(kind_of(dtype))
        if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
            target = "BIGINT"
        if target is None or (self.name == "sqlite" and dtype.is_temporal()):
            return term
        return closed(f"CAST({{}} AS {target})", term)

    def literal(self, value: object) -> Term:
        """`value` as text that the engine reads back exactly."""
        match value:
            case None:
                return Term("NULL")
            case bool():
                return Term(str(value).upper())
            case float():
                return self._float(value)
            case int() | Decimal():
                return Term(format(Decimal(value), "f"))
            case str() if "\0" not in value:
                return Term(self._string(value))
            case date() if getattr(value, "tzinfo", None) is None:
                return self.cast(self.literal(str(value)), pl.Datetime() if isinstance(value, datetime) else pl.Date())
        raise NoForm(f"the value {quote([value])}")

    def _string(self, text: str) -> str:
        escapes = {**_ESCAPES, "'": "\\'"} if self.has_escapes else {"'": "''"}
        if self.substitutes:
            escapes["$"] = "\\u0024"
        return "'" + text.translate(str.maketrans(escapes)) + "'"

    def _float(self, value: float) -> Term:
        if math.isnan(value):
            return Term("NULL")
        if self.name == "sqlite":
            return Term("9e999" if value > 0 else "-9e999") if math.isinf(value) else _as_ratio(value)
        # Snowflake reads any number as fixed-point, and those of one list in one such type.
        if math.isinf(value) or self.name == "snowflake":
            return self.cast(Term(f"'{value!r}'".replace("inf", "Infinity")), pl.Float64())
        # Without an exponent it would be a decimal, which some engines turn into a neighbouring double.
        return Term(repr(value) if "e" in repr(value) else f"{value!r}e0")


def _as_ratio(value: float) -> Term:
    """SQLite may read a decimal one bit off, but it divides whole numbers exactly."""
    top, bottom = Fraction(repr(value)).as_integer_ratio()
    if max(abs(top), bottom) < _EXACT_INTEGERS:
        return Term(f"{top}.0" if bottom == 1 else f"({top}.0 / {bottom})")
    fraction, exponent = math.frexp(value)
    text, exponent = f"{int(fraction * _EXACT_INTEGERS)}.0", exponent - 53
    for left in range(abs(exponent), 0, -_LARGEST_SHIFT):
        text += f" {'*' if exponent > 0 else '/'} {2 ** min(left, _LARGEST_SHIFT)}"
    return Term(f"({text})")


_SPARK = Dialect(
    "spark",
    text="STRING",
    datetime="TIMESTAMP_NTZ",
    name_quote="`",
    has_escapes=True,
    substitutes=True,
    extremes_skip_null=True,
    element="GET(ARRAY({}), {})",  # Under ANSI, brackets can fail on a missing place.
    raises="RAISE_ERROR",
)

DIALECTS: Mapping[str, Dialect] = {
    dialect.name: dialect
    for dialect in [
        Dialect("duckdb", extremes_skip_null=True, element="[{}][{} + 1]"),
        Dialect("sqlite", double="REAL", inlines=True, most_columns=2000),
        Dialect(
            "postgres",
            double="DOUBLE PRECISION",
            extremes_skip_null=True,
            inlines=True,
            is_case_sensitive=True,
            longest_name=63,
            most_columns=1664,
        ),
        Dialect(
            "bigquery",
            double="FLOAT64",
            text="STRING",
            datetime="DATETIME",
            name_quote="`",
            has_escapes=True,
            nan_equals_itself=False,
            element="[{}][OFFSET({})]",
            raises="ERROR",
            bad_name=r"""(?i)[!"$()*,./;?@\[\\\]^`{}~\n\r]|^_(TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__|COLIDENTIFIER)""",
            longest_name=300,
            most_columns=10_000,
            most_characters=1_024_000,
        ),
        _SPARK,
        _SPARK._replace(name="databricks"),
        Dialect(
            "snowflake",
            datetime="TIMESTAMP_NTZ",
            has_escapes=True,
            is_case_sensitive=True,
            longest_name=255,
            most_rows=200_000,
        ),
        Dialect("trino", text="VARCHAR", datetime="TIMESTAMP(6)", nan_equals_itself=False, most_characters=1_000_000),
    ]
}
