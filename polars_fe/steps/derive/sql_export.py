"""Translating a piece of polars' SQL into operations, so that a formula can be exported.

Only SQL that means the same in every engine is translated, and the rest is refused. Arithmetic in floats never comes
here, since `sql_arithmetic` has already made operations of it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import decimals_after, decimals_of
from polars_fe.errors import quote
from polars_fe.ops.core import (
    FLAG,
    FLOAT,
    TEXT,
    WHOLE,
    Constant,
    Op,
    alike,
    apply,
    case,
    compare,
    extreme,
    fail,
    named,
    to_decimals,
    whole,
)
from polars_fe.ops.dates import DAY, SECOND, clock_of, days_of
from polars_fe.ops.simpler import NoForm, fits
from polars_fe.runtime.frames import collect
from polars_fe.steps.derive.base import OPERATORS
from polars_fe.steps.derive.sql_parser import Node, parse

_COMPARISONS: Mapping[str, Any] = {"==": "=", "!=": "<>", **{each: each for each in ("=", "<>", "<", "<=", ">", ">=")}}
_NUMBER = re.compile(r"[-+( ]*[\d.]+(e[-+]?\d+)?[ )]*", re.IGNORECASE)
_SECONDS_OF_EPOCH = 2**63 / 1e9
"""polars counts `epoch` in nanoseconds, and gives null for a time that is further from 1970."""
_MATH_FUNCTIONS: Mapping[str, Callable[[Op], Op]] = {
    "ABS": abs,
    "FLOOR": Op.floor,
    "CEIL": Op.ceil,
    "CEILING": Op.ceil,
    "SQRT": Op.sqrt,
    "LN": Op.ln,
    "EXP": Op.exp,
}


class _Value(NamedTuple):
    op: Op
    dtype: pl.DataType
    """Its dtype in polars. A Decimal that is computed is held in a float, rounded to its decimals."""
    is_literal: bool = False
    """Whether it is a number that is written in the formula."""

    @classmethod
    def of(cls, op: Op) -> "_Value":
        return cls(op, op.dtype)


@lru_cache(4096)
def constant(text: str, dtype: pl.DataType | None = None) -> Constant:
    """The value of SQL text that reads no column, as polars computes it."""
    expr = pl.sql_expr(text)
    return Constant.of(collect(pl.LazyFrame().select(expr if dtype is None else expr.cast(dtype))).to_series())


def translate(text: str, schema: Schema, dtype: pl.DataType, operands: Sequence[Op]) -> Op:
    """SQL text as an operation. `operands` stand for the columns of `schema`; `dtype` is polars' for the result."""
    columns = {name: _Value(op, schema[name]) for name, op in zip(schema, operands, strict=True)}
    result = _translated(parse(text, schema), columns).op
    return result.cast(dtype) if dtype.is_float() or (dtype.is_integer() and result.dtype.is_float()) else result


def _translated(node: Node, columns: Mapping[str, _Value]) -> _Value:
    if node.kind == "column":
        return columns[node.words[0]]
    if (text := _constant_text(node)) is not None:
        return _Value(constant(text), constant(text).dtype, is_literal=bool(_NUMBER.fullmatch(text)))
    values, words = [_translated(each, columns) for each in node.operands], [word.upper() for word in node.words]
    match node.kind, words:
        case "operators", _:
            result = values[0]
            for symbol, right in zip(words, values[1:], strict=True):
                result = _binary(symbol, result, right)
            return result
        case "brackets", ["(", ")"]:
            return values[0]
        case "prefix", ["NOT"]:
            return _Value.of(~_flag(values[0]))
        case "test", _:
            return _Value.of(_test(words, values[0], values[1:]))
        case "case", _:
            return _case(words, values, has_subject=isinstance(node.parts[1], Node))
        case "call", ["CAST" | "TRY_CAST" as how, "(", "AS", *target, ")"]:
            return _cast(values[0], " ".join(target), strict=how == "CAST")
        case "other", ["::", *target]:
            return _cast(values[0], " ".join(target), strict=True)
        case "call", [function, "(", *commas, ")"] if set(commas) <= {","}:
            return _call(function, values)
    raise _refusal(words[0])


def _constant_text(node: Node) -> str | None:
    """The node's text if it reads no column, and otherwise None."""
    parts = [part if isinstance(part, str) else _constant_text(part) for part in node.parts]
    words = [part for part in parts if part is not None]
    return " ".join(words) if node.kind != "column" and len(words) == len(parts) else None


def _binary(symbol: str, left: _Value, right: _Value) -> _Value:
    dtypes = left.dtype, right.dtype
    if symbol in _COMPARISONS:
        return _Value.of(_compare(_COMPARISONS[symbol], left, right, narrows=True))
    if symbol in ("AND", "OR"):
        return _Value.of(_flag(left) & _flag(right) if symbol == "AND" else _flag(left) | _flag(right))
    if symbol in ("%", "MOD") and all(dtype.is_integer() for dtype in dtypes):
        return _Value.of(whole("%", left.op, right.op))
    if symbol == "||" and all(kind_of(dtype) in ("text", "null") for dtype in dtypes):
        return _Value.of(apply("concat", TEXT, left.op.cast(TEXT), right.op.cast(TEXT)))
    if symbol == "/" and all(dtype == pl.Duration for dtype in dtypes):
        return _Value.of(_microseconds(left.op) / _microseconds(right.op))
    if symbol in OPERATORS and (decimals := decimals_after(symbol, *dtypes)):
        return _Value(to_decimals(OPERATORS[symbol](left.op, right.op), decimals), pl.Decimal(38, decimals))
    raise _refusal(f"{left.dtype} {symbol} {right.dtype}")


def _microseconds(length: Op) -> Op:
    return days_of(length) * DAY + clock_of(length)


def _test(words: list[str], x: _Value, others: list[_Value]) -> Op:
    match [word for word in words if word not in ("NOT", ",")]:
        case ["IS", "NULL"]:
            result = x.op.missing
        case ["BETWEEN", "AND"]:
            result = _compare(">=", x, others[0]) & _compare("<=", x, others[1])
        case ["IN", "(", ")"]:
            narrows = all(each.is_literal or each.dtype == pl.Null for each in others)
            result = _any([_compare("=", x, each, narrows=narrows) for each in others])
        case _:
            raise _refusal(" ".join(words))
    return ~result if "NOT" in words else result


def _any(tests: list[Op]) -> Op:
    """Whether any of the tests holds. They are joined by halves, so that a long list makes no deep tree."""
    half = len(tests) // 2
    return _any(tests[:half]) | _any(tests[half:]) if half else tests[0]


def _case(words: list[str], values: list[_Value], *, has_subject: bool) -> _Value:
    subject, values = (values[0], values[1:]) if has_subject else (None, values)
    if "ELSE" not in words:
        values = [*values, _Value(constant("NULL"), pl.Null())]
    tests = [_flag(each) if subject is None else _compare("=", subject, each) for each in values[:-1:2]]
    results, dtype = _alike([*values[1::2], values[-1]])
    return _Value(case(zip(tests, results, strict=False), results[-1]), dtype)


def _call(function: str, values: list[_Value]) -> _Value:
    x = values[0]
    if function in _MATH_FUNCTIONS and len(values) == 1 and kind_of(x.dtype) in NUMBERS_AND_FLAGS:
        if function == "ABS" and x.dtype.is_integer():
            return _Value.of(case([(x.op < 0, whole("*", x.op, -1))], x.op))
        if function in ("LN", "EXP") and x.dtype == pl.Float32:
            narrow = x.op.cast(x.dtype)
            return _Value.of(apply("ln32" if function == "LN" else "exp32", x.dtype, narrow, may_be_nan=True).value)
        keeps_dtype = function in ("ABS", "FLOOR", "CEIL", "CEILING")
        if keeps_dtype and x.dtype.is_integer():
            return x
        return _Value(_MATH_FUNCTIONS[function](x.op).value, x.dtype if keeps_dtype else FLOAT)
    if function == "DATE_PART" and getattr(x.op, "item", None) == "epoch" and values[1].dtype == pl.Datetime:
        return _Value.of(_epoch(values[1].op))
    if function == "MOD":
        return _binary(function, *values)
    if function == "IF":
        return _case(["ELSE"], values, has_subject=False)
    if function == "NULLIF":
        return x._replace(op=x.op.only_if(~_compare("=", *values).fill(False)))
    if function in ("COALESCE", "IFNULL", "GREATEST", "LEAST"):
        ops, dtype = _alike(values)
        if function in ("COALESCE", "IFNULL"):
            return _Value(ops[0].fill(*ops[1:]) if ops[1:] else ops[0], dtype)
        if kind_of(dtype) != "text":
            return _Value(extreme("greatest" if function == "GREATEST" else "least", ops), dtype)
    raise _refusal(function)


def _epoch(x: Op) -> Op:
    clock = named("clock", clock_of(x))
    seconds = named("seconds", (clock / SECOND).floor())
    total = named("epoch", days_of(x) * 86_400 + seconds + (clock - seconds * SECOND) / SECOND)
    return total.only_if(abs(total) < _SECONDS_OF_EPOCH)


def _cast(x: _Value, target: str, *, strict: bool) -> _Value:
    dtype = constant(f"CAST(NULL AS {target})").dtype
    if kind_of(x.dtype) in NUMBERS_AND_FLAGS and (dtype.is_float() or (dtype.is_integer() and x.dtype == FLAG)):
        return _Value.of(x.op.cast(dtype))
    if x.dtype == pl.Date and dtype in (pl.Int32, pl.Int64):
        return _Value(days_of(x.op).cast(WHOLE), dtype)
    if not (x.dtype.is_numeric() and dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64)):
        raise _refusal(f"CAST({x.dtype} AS {target})")
    x = x._replace(op=x.op.cast(FLOAT)) if x.dtype.is_decimal() else x
    in_range = fits(x.op, dtype)
    result = x.op.only_if(in_range).cast(WHOLE)
    problem = f"has {{}}, which is too large for {target.lower()}; cast it to a wider type, or use try_cast"
    return _Value(fail(result, ~in_range, named("cast", x.op), problem) if strict else result, dtype)


def _compare(comparison: Any, left: _Value, right: _Value, *, narrows: bool = False) -> Op:
    return compare(comparison, *_alike([left, right], narrows=narrows)[0])


def _alike(values: Sequence[_Value], *, narrows: bool = False) -> tuple[list[Op], pl.DataType]:
    """Values that are compared or chosen among, converted to one dtype; and the dtype that polars gives them.

    Beside a Float32, polars rounds a literal to Float32. For a literal with decimals it does so only in a plain
    comparison, which is what `narrows` says.
    """
    ops, dtypes = [each.op for each in values], [each.dtype for each in values if each.dtype != pl.Null]
    kinds = set(map(kind_of, dtypes))
    if len(kinds) > 1 and kinds != {"number", "boolean"}:
        raise NoForm(f"a mix of {' and '.join(sorted(kinds))}")
    fixed = {each.dtype for each in values if not each.is_literal or (each.dtype.is_decimal() and not narrows)}
    if fixed - {pl.Null()} == {pl.Float32()}:
        return [op.cast(FLOAT).cast(pl.Float32()) if op.dtype != pl.Float32 else op for op in ops], pl.Float32()
    if any(dtype.is_decimal() for dtype in dtypes):
        decimals = decimals_of(*dtypes)
        return [op.cast(FLOAT) for op in ops], FLOAT if decimals is None else pl.Decimal(38, decimals)
    if FLAG in dtypes and any(dtype.is_integer() for dtype in dtypes):
        ops = [op.cast(WHOLE) if op.dtype == FLAG else op for op in ops]
    ops = alike(ops)
    return ops, ops[0].dtype


def _flag(value: _Value) -> Op:
    if kind_of(value.dtype) not in ("boolean", "null"):
        raise NoForm(f"{value.dtype} as a condition")
    return value.op.cast(FLAG)


def _refusal(part: str) -> NoForm:
    return NoForm(quote([part.lower()]))
