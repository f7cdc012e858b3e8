"""SQL expressions with Python's operators, and literals that every engine reads back exactly."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import polars as pl
from sqlglot import exp

from polars_fe.columns.dtypes import kind_of
from polars_fe.errors import FeatureError, quote
from polars_fe.step.options import SqlDialect

_EXACT_INTEGERS = 2**53
_LARGEST_SHIFT = 62
_TYPES = {"text": exp.DType.TEXT, "boolean": exp.DType.BOOLEAN, "date": exp.DType.DATE}


@dataclass(frozen=True, eq=False)
class Term:
    """A sqlglot tree. An operand may be another term or a Python value. Brackets follow the order of the calls."""

    tree: exp.Expr
    sql: "Dialect"

    def __add__(self, other: object) -> "Term":
        return self.binary(exp.Add, other)

    def __sub__(self, other: object) -> "Term":
        return self.binary(exp.Sub, other)

    def __mul__(self, other: object) -> "Term":
        return self.binary(exp.Mul, other)

    def __truediv__(self, other: object) -> "Term":
        """One side must be a float."""
        return self.binary(exp.Div, other, typed=True)

    def __mod__(self, other: object) -> "Term":
        return self.binary(exp.Mod, other)

    def __lt__(self, other: object) -> "Term":
        return self.binary(exp.LT, other)

    def __le__(self, other: object) -> "Term":
        return self.binary(exp.LTE, other)

    def __gt__(self, other: object) -> "Term":
        return self.binary(exp.GT, other)

    def __ge__(self, other: object) -> "Term":
        return self.binary(exp.GTE, other)

    def __and__(self, other: object) -> "Term":
        return self.binary(exp.And, other)

    def __or__(self, other: object) -> "Term":
        return self.binary(exp.Or, other)

    def __invert__(self) -> "Term":
        return Term(exp.Not(this=_bracketed(self.tree)), self.sql)

    def __abs__(self) -> "Term":
        return self.call("ABS")

    def eq(self, other: object) -> "Term":
        return self.binary(exp.EQ, other)

    def is_null(self) -> "Term":
        return self.binary(exp.Is, None)

    def is_finite(self) -> "Term":
        return abs(self) < math.inf

    def is_in(self, values: Iterable[object]) -> "Term":
        trees = [self.sql.term(value).tree for value in values]
        return Term(exp.In(this=_bracketed(self.tree), expressions=trees) if trees else exp.false(), self.sql)

    def fill_null(self, *others: object) -> "Term":
        return self.call("COALESCE", *others)

    def concat(self, other: object) -> "Term":
        return self.binary(exp.DPipe, other)

    def only_if(self, condition: "Term") -> "Term":
        return self.sql.case([(condition, self)])

    def call(self, function: str, *others: object) -> "Term":
        """A function that has this name in every dialect."""
        arguments = [self.sql.term(each).tree for each in (self, *others)]
        return Term(exp.Anonymous(this=function, expressions=arguments), self.sql)

    def binary(self, operator: type[exp.Expr], other: object, **options: bool) -> "Term":
        left = self.tree if operator is type(self.tree) is exp.Add else _bracketed(self.tree)
        return Term(operator(this=left, expression=_bracketed(self.sql.term(other).tree), **options), self.sql)

    def cast(self, dtype: pl.DataType) -> "Term":
        """As the SQL type for that kind of column, where every engine has one. All floats are doubles."""
        target = exp.DType.DOUBLE if dtype.is_float() else _TYPES.get(kind_of(dtype))
        if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
            target = exp.DType.BIGINT
        if target is None or (isinstance(self.tree, exp.Cast) and self.tree.to.this == target):
            return self
        return Term(_cast(self.tree, target), self.sql)

    def without_nan(self) -> "Term":
        """A double, with null for NaN. Some dialects name it twice."""
        if self.sql.name == "sqlite":  # It has no NaN.
            return self
        if self.sql.name in ("bigquery", "trino"):  # Elsewhere NaN equals itself.
            return self.only_if(~self.call("IS_NAN"))
        return self.call("NULLIF", Term(_cast(exp.Literal.string("NaN"), exp.DType.DOUBLE), self.sql))


@dataclass(frozen=True)
class Dialect:
    """Makes the terms of one dialect."""

    name: SqlDialect

    def term(self, value: object) -> Term:
        return value if isinstance(value, Term) else Term(self._literal(value), self)

    def case(self, branches: Iterable[tuple[Term, object]], otherwise: object = None) -> Term:
        ifs = [exp.If(this=condition.tree, true=self.term(value).tree) for condition, value in branches]
        if not ifs:
            return self.term(otherwise)
        return Term(exp.Case(ifs=ifs, default=None if otherwise is None else self.term(otherwise).tree), self)

    def _literal(self, value: object) -> exp.Expr:
        match value:
            case None:
                return exp.null()
            case bool():
                return exp.Boolean(this=value)
            case float():
                return self._float(float(value))
            case int() | Decimal():
                return _number(format(Decimal(value), "f"))
            case str() if "\0" not in value:
                return exp.Literal.string(value)
            case date() if getattr(value, "tzinfo", None) is None:
                text = exp.Literal.string(str(value))
                dtype = exp.DType.TIMESTAMP if isinstance(value, datetime) else exp.DType.DATE
                return text if self.name == "sqlite" else _cast(text, dtype)
        raise FeatureError(f"the value {quote([value])} has no SQL form; convert the column before the pipeline")

    def _float(self, value: float) -> exp.Expr:
        if math.isnan(value):
            return exp.null()
        if self.name == "sqlite":
            return _number("9e999" if value > 0 else "-9e999") if math.isinf(value) else _as_ratio(value)
        if math.isinf(value):
            return _cast(exp.Literal.string("Infinity" if value > 0 else "-Infinity"), exp.DType.DOUBLE)
        # Without an exponent it would be a decimal, which some engines turn into a neighbouring double.
        return _number(repr(value) if "e" in repr(value) else f"{value!r}e0")


def _as_ratio(value: float) -> exp.Expr:
    """SQLite may read a decimal one bit off, but it divides whole numbers exactly."""
    top, bottom = Fraction(repr(value)).as_integer_ratio()
    if max(abs(top), bottom) < _EXACT_INTEGERS:
        tree = _number(f"{top}.0")
        return tree if bottom == 1 else exp.Paren(this=exp.Div(this=tree, expression=_number(bottom), typed=True))
    fraction, exponent = math.frexp(value)
    tree, exponent = _number(f"{int(fraction * _EXACT_INTEGERS)}.0"), exponent - 53
    for left in range(abs(exponent), 0, -_LARGEST_SHIFT):
        power = _number(2 ** min(left, _LARGEST_SHIFT))
        tree = (
            exp.Mul(this=tree, expression=power) if exponent > 0 else exp.Div(this=tree, expression=power, typed=True)
        )
    return exp.Paren(this=tree)


def _number(digits: object) -> exp.Expr:
    return exp.Literal(this=str(digits), is_string=False)


def _cast(tree: exp.Expr, dtype: exp.DType) -> exp.Expr:
    return exp.Cast(this=tree, to=exp.DataType(this=dtype))


def _bracketed(tree: exp.Expr) -> exp.Expr:
    return exp.Paren(this=tree) if isinstance(tree, exp.Binary | exp.Not | exp.In) else tree
