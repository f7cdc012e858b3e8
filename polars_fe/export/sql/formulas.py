"""The formulas of `derive`. Each is parsed and rebuilt from the parts whose meaning is the same in every engine."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl
import sqlglot
from sqlglot import exp

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, kind_of
from polars_fe.columns.rounding import decimals_of
from polars_fe.errors import quote
from polars_fe.export.sql.columns import no_sql_form
from polars_fe.export.sql.scope import FLOAT, Scope, Value
from polars_fe.export.sql.terms import Term

_FLAG, _TEXT = pl.Boolean(), pl.String()
_DEEPEST = 16
"""SQLite's parser has a short stack, so a deeper part becomes a working column."""


def formula(text: str | pl.Expr, columns: Mapping[str, Value], scope: Scope) -> Value:
    if not isinstance(text, str):
        raise no_sql_form("a polars expression, unlike SQL text, ")
    try:
        result = _Reader(columns, scope).read(sqlglot.parse_one(text))
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise no_sql_form(f"{quote([text])} ") from None
    return result._replace(term=result.number.without_nan()) if result.dtype.is_float() else result


def divide(top: Term, bottom: Term) -> Term:
    return top / bottom.call("NULLIF", 0)


class _Reader:
    def __init__(self, columns: Mapping[str, Value], scope: Scope) -> None:
        self.columns, self.scope, self.sql = columns, scope, scope.sql

    def read(self, node: exp.Expr) -> Value:
        node = node.unnest()
        found = self._leaf(node) or self._arithmetic(node) or self._test(node) or self._choice(node)
        if found is None:
            raise no_sql_form(f"{quote([node.sql()])} ")
        term, dtype = found
        return Value("", self.scope.bind(term) if _depth(term.tree) > _DEEPEST else term, dtype)

    def _leaf(self, node: exp.Expr) -> tuple[Term, pl.DataType] | None:
        match node:
            case exp.Column() if not node.table and node.name in self.columns:
                return self.columns[node.name].term, self.columns[node.name].dtype
            case exp.Null():
                return self.sql.term(None), pl.Null()
            case exp.Boolean():
                return self.sql.term(node.this), _FLAG
            case exp.Literal() if node.is_string:
                return self.sql.term(node.this), _TEXT
            case exp.Literal() if node.is_int:
                return self.sql.term(int(node.this)), pl.Int64()
            case exp.Cast() if node.to.is_type(exp.DType.DATE) and node.this.is_string:
                return self.sql.term(pl.Series([node.this.name]).str.to_date().item()), pl.Date()
            case exp.Literal():
                return self.sql.term(float(node.this)).cast(FLOAT), FLOAT
        return None

    def _arithmetic(self, node: exp.Expr) -> tuple[Term, pl.DataType] | None:
        """Where engines would raise an error or give NaN, the result is null."""
        match node:
            case exp.Add() | exp.Sub() | exp.Mul():
                sides = [self._numeric(node.this), self._numeric(node.expression)]
                result = sides[0].number.binary(type(node), sides[1].number)
                dtypes = [_exact_dtype(*each) for each in zip((node.this, node.expression), sides, strict=True)]
                decimals = decimals_of(*dtypes, multiplied=isinstance(node, exp.Mul))
                if decimals and any(side.dtype.is_decimal() for side in sides):
                    return self.scope.to_decimals(result, decimals), pl.Decimal(38, decimals)
                return result, FLOAT
            case exp.Div():
                return divide(self._number(node.this), self._number(node.expression)), FLOAT
            case exp.Neg() | exp.Abs():
                x = self._numeric(node.this)
                term = x.term.cast(x.dtype) if x.dtype.is_integer() else x.number
                return term * -1 if isinstance(node, exp.Neg) else abs(term), x.dtype
            case exp.Mod():
                top, bottom = self._numeric(node.this), self._numeric(node.expression)
                if top.dtype.is_integer() and bottom.dtype.is_integer():
                    return top.term % bottom.term.call("NULLIF", 0), pl.Int64()
            case exp.Floor() | exp.Ceil() if len(list(node.iter_expressions())) == 1:
                return self._number(node.this).call(node.key.upper()), FLOAT
            case exp.Sqrt():
                term = self._bound(node.this)
                return term.call("SQRT").only_if(term >= 0), FLOAT
            case exp.Ln():
                term = self._bound(node.this)
                return self.sql.case([(term > 0, term.call("LN")), (term.eq(0), -math.inf)]), FLOAT
            case exp.Exp():
                return self.scope.exp(self._number(node.this)), FLOAT
            case exp.Pow():
                base, power = self._bound(node.this), self._bound(node.expression)
                special = [(base.eq(0) & (power < 0), math.inf), ((base < 0) & (power > power.call("FLOOR")), None)]
                return self.sql.case(special, base.call("POWER", power)), FLOAT
            case exp.Cast() if node.to.is_type(exp.DType.DOUBLE):
                return self._number(node.this), FLOAT
            case exp.Cast() if node.to.is_type(exp.DType.INT, exp.DType.BIGINT):
                x = self._numeric(node.this)
                if x.dtype.is_integer():
                    return x.term, pl.Int64()
                term = self.scope.bind(x.number)
                return self.sql.case([(term < 0, term.call("CEIL"))], term.call("FLOOR")).cast(pl.Int64()), pl.Int64()
        return None

    def _test(self, node: exp.Expr) -> tuple[Term, pl.DataType] | None:
        match node:
            case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                return self._compare(type(node), node.this, node.expression), _FLAG
            case exp.And() | exp.Or():
                return self._flag(node.this).binary(type(node), self._flag(node.expression)), _FLAG
            case exp.Not():
                return ~self._flag(node.this), _FLAG
            case exp.Is() if isinstance(node.expression, exp.Null):
                missing = self.read(node.this).term.is_null()
                return ~missing if node.args.get("negate") else missing, _FLAG
            case exp.Between() if not node.args.get("symmetric"):
                low, high = node.args["low"], node.args["high"]
                return self._compare(exp.GTE, node.this, low) & self._compare(exp.LTE, node.this, high), _FLAG
            case exp.In() if node.expressions:
                (x, *values), _ = self._alike([node.this, *node.expressions])
                return x.is_in(values), _FLAG
        return None

    def _choice(self, node: exp.Expr) -> tuple[Term, pl.DataType] | None:
        match node:
            case exp.Case():
                branches = node.args["ifs"]
                tests = [
                    self._compare(exp.EQ, node.this, each.this) if node.this else self._flag(each.this)
                    for each in branches
                ]
                results = [*(each.args["true"] for each in branches), node.args.get("default") or exp.null()]
                values, dtype = self._alike(results)
                return self.sql.case(zip(tests, values, strict=False), values[-1]), dtype
            case exp.If():
                (yes, no), dtype = self._alike([node.args["true"], node.args.get("false") or exp.null()])
                return self.sql.case([(self._flag(node.this), yes)], no), dtype
            case exp.Coalesce():
                (first, *others), dtype = self._alike([node.this, *node.expressions])
                return first.fill_null(*others) if others else first, dtype
            case exp.Nullif():
                (first, second), dtype = self._alike([node.this, node.expression])
                return first.call("NULLIF", second), dtype
            case exp.Greatest() | exp.Least():
                values, dtype = self._alike([node.this, *node.expressions])

                def better(one: Term, other: Term) -> Term:  # Engines differ on nulls, which polars skips.
                    one, other = self.scope.bind(one), self.scope.bind(other)
                    wins = other > one if isinstance(node, exp.Greatest) else other < one
                    return self.sql.case([(wins | one.is_null(), other)], one)

                return None if kind_of(dtype) == "text" else (reduce(better, values), dtype)
            case exp.DPipe():
                (left, right), dtype = self._alike([node.this, node.expression])
                return (left.concat(right), dtype) if kind_of(dtype) == "text" else None
        return None

    def _compare(self, operator: type[exp.Expr], left: exp.Expr, right: exp.Expr) -> Term:
        (one, other), dtype = self._alike([left, right])
        if kind_of(dtype) == "text" and operator not in (exp.EQ, exp.NEQ):
            raise no_sql_form("the order of text, which each engine sorts in its own way, ")
        return one.binary(operator, other)

    def _alike(self, nodes: Sequence[exp.Expr]) -> tuple[list[Term], pl.DataType]:
        """Values that are compared or chosen among, in the dtype that they share."""
        values = [self.read(node) for node in nodes]
        dtypes = [value.dtype for value in values if value.dtype != pl.Null] or [pl.Null()]
        kinds = set(map(kind_of, dtypes))
        if kinds == {"number", "boolean"}:
            return [value.number for value in values], FLOAT
        literals = [node.unnest().is_number for node in nodes]
        computed = {value.dtype for value, literal in zip(values, literals, strict=True) if not literal} - {pl.Null()}
        if len(kinds) > 1:
            raise no_sql_form(f"a mix of {' and '.join(sorted(kinds))}, as in {quote(node.sql() for node in nodes)}, ")
        if computed == {pl.Float32()}:  # polars rounds a literal to the precision of the column beside it.
            return [self.scope.stored("part", value.number, pl.Float32()).term for value in values], pl.Float32()
        if any(dtype.is_decimal() for dtype in dtypes) and (decimals := decimals_of(*map(_exact_dtype, nodes, values))):
            return [value.number for value in values], pl.Decimal(38, decimals)
        if any(dtype.is_float() or dtype.is_decimal() for dtype in dtypes):
            return [value.number for value in values], FLOAT
        return [value.term for value in values], dtypes[0]

    def _numeric(self, node: exp.Expr) -> Value:
        value = self.read(node)
        if kind_of(value.dtype) not in NUMBERS_AND_FLAGS:
            raise no_sql_form(f"arithmetic on {quote([node.sql()])}, which is {value.dtype}, ")
        return value

    def _number(self, node: exp.Expr) -> Term:
        return self._numeric(node).number

    def _bound(self, node: exp.Expr) -> Term:
        return self.scope.bind(self._number(node))

    def _flag(self, node: exp.Expr) -> Term:
        value = self.read(node)
        if kind_of(value.dtype) not in ("boolean", "null"):
            raise no_sql_form(f"{quote([node.sql()])} as a condition ")
        return value.term


def _exact_dtype(node: exp.Expr, value: Value) -> pl.DataType:
    """Beside a Decimal, polars reads a literal such as 0.05 as one too. A null suits any dtype."""
    digits = re.fullmatch(r"-?\d*\.(\d{0,30})", node.unnest().sql()) if node.unnest().is_number else None
    return pl.Decimal(38, len(digits[1])) if digits else pl.Int64() if value.dtype == pl.Null else value.dtype


def _depth(tree: exp.Expr) -> int:
    return 1 + max(map(_depth, tree.iter_expressions()), default=0)
