"""A formula as operations whose arithmetic cannot wrap or divide by zero.

polars would keep integer types (100 + 100 is -56 in Int8) and give infinity for x / 0. So the arithmetic is built here,
and polars' SQL reads all the rest, in which such a part stands as a working column.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, kind_of
from polars_fe.columns.rounding import decimals_after
from polars_fe.ops.core import FLOAT, Op, Opaque
from polars_fe.steps.derive.base import OPERATORS
from polars_fe.steps.derive.sql_export import constant, translate
from polars_fe.steps.derive.sql_parser import Node, parse

Tokens = tuple[str | Op, ...]

_IN_FLOATS = {**OPERATORS, "POW": operator.pow, "POWER": operator.pow}
_WHOLE_DIVISIONS = ("%", "//", "MOD", "DIV")
_LARGEST_QUOTIENT = 9.2e18
"""Just under 2 ** 63, so that a division in Float32 cannot round past that."""
_NUMBER = re.compile(r"[-+ ]*[.\d][-+.\deE]*")
_WITH_ARITHMETIC = ("STRPOS", "POSITION", "BIT_LENGTH")
"""polars computes these with + or *, so they give floats."""
_DEEPEST = 24
"""polars takes time in the square of an expression's depth, so a deeper part becomes a working column."""


class _Part(NamedTuple):
    """A part of a formula: SQL text, in which the pieces that are already translated stand as operations."""

    tokens: Tokens
    depth: int = 0
    has_decimal: bool = False
    """Whether it reads a Decimal column. polars also reads a literal such as 0.5 as a Decimal."""

    @classmethod
    def of(cls, tokens: Tokens, operands: Sequence["_Part"]) -> "_Part":
        depth = 1 + max((each.depth for each in operands), default=0)
        return cls(tokens, depth, any(each.has_decimal for each in operands))

    @property
    def is_operation(self) -> bool:
        return len(self.tokens) == 1 and isinstance(self.tokens[0], Op)

    @property
    def is_number(self) -> bool:
        words = [each for each in self.tokens if isinstance(each, str)]
        return len(words) == len(self.tokens) and _NUMBER.fullmatch(" ".join(words)) is not None

    @property
    def text(self) -> Tokens:
        """The tokens for polars' SQL: with null in place of NaN, which it would take for the greatest number."""
        return tuple(each if isinstance(each, str) else each.value for each in self.tokens)

    @property
    def op(self) -> Op:
        if self.is_operation:
            return cast(Op, self.tokens[0])
        if self.is_number:
            return constant(_sql_text(self.tokens, {}))
        operands = tuple(dict.fromkeys(each for each in self.tokens if isinstance(each, Op)))
        schema = {f"c{place}": each.dtype for place, each in enumerate(operands)}
        text = _sql_text(self.tokens, dict(zip(operands, schema, strict=True)))
        dtype = pl.LazyFrame(schema=schema).select(pl.sql_expr(text)).collect_schema().dtypes()[0]

        def in_polars(columns: Sequence[Column]) -> pl.Expr:
            names = (x.expr.meta.output_name() for x in columns)
            return pl.sql_expr(_sql_text(self.tokens, dict(zip(operands, names, strict=True))))

        return Opaque(
            dtype=dtype,
            operands=operands,
            may_be_nan=dtype.is_float(),
            in_polars=in_polars,
            meaning=partial(translate, text, schema, dtype),
            needs_columns=True,
        )


def formula_operation(formula: str, columns: Mapping[str, Op]) -> Op:
    """The operation that computes SQL text from the columns that it names."""
    part = _part(parse(formula, columns), columns)
    # A lone literal keeps the dtype that polars gives it.
    return (part._replace(tokens=("(", *part.tokens, ")")) if part.is_number else part).op


def _part(node: Node, columns: Mapping[str, Op]) -> _Part:
    if node.kind == "column":
        x = columns[node.words[0]]
        return _Part((x,), has_decimal=x.dtype.is_decimal())
    operands = [_part(each, columns) for each in node.operands]
    if node.kind == "operators":
        left = operands[0]
        for symbol, right in zip(node.words, operands[1:], strict=True):
            left = _shallow(_binary(symbol, left, right, ("", symbol, "")))
        return left
    name = node.words[0].upper()
    if node.kind == "brackets" and len(operands) == 1 and operands[0].is_operation:
        return operands[0]
    if node.kind == "prefix" and name in "+-" and not operands[0].is_number:
        return _shallow(_binary(name, _Part(("0",)), operands[0], ("(", name, ")")))
    if node.kind == "call" and len(operands) == 2 and name in (*_IN_FLOATS, *_WHOLE_DIVISIONS):
        result = _binary(name, operands[0], operands[1], (f"{name}(", ",", ")"))
    else:
        texts = iter(operands)
        pieces = (next(texts).text if isinstance(each, Node) else (each,) for each in node.parts)
        result = _Part.of(tuple(token for piece in pieces for token in piece), operands)
    if node.kind == "call" and name in _WITH_ARITHMETIC:
        return result._replace(tokens=(result.op.cast(FLOAT),))
    # A root or a logarithm may give NaN.
    if node.kind == "call" and name not in ("CAST", "TRY_CAST") and (op := result.op).dtype.is_float():
        return result._replace(tokens=(op,), depth=0)
    return _shallow(result) if node.kind != "word" else result


def _binary(symbol: str, left: _Part, right: _Part, words: tuple[str, str, str]) -> _Part:
    """An operator and its two sides. If it stays SQL text, the `words` go before, between and after the sides."""
    sides, second = [left, right], right.text
    if symbol in _WHOLE_DIVISIONS:
        second = ("NULLIF(", *second, ", 0)")
        if symbol in ("//", "DIV") and (fits := _quotient_fits(left, right)) is not None:
            second = ("CASE WHEN", fits, "THEN", *second, "END")
    elif symbol in _IN_FLOATS:
        ops = [side.op for side in sides]
        dtypes = [each.dtype for each in ops]
        is_decimal = any(side.has_decimal and dtype.is_decimal() for side, dtype in zip(sides, dtypes, strict=True))
        exact = symbol in OPERATORS and is_decimal and decimals_after(symbol, *dtypes)
        if not exact and all(kind_of(dtype) in NUMBERS_AND_FLAGS for dtype in dtypes):
            floats = (_as_float(side, op) for side, op in zip(sides, ops, strict=True))
            return _Part.of((_IN_FLOATS[symbol](*floats),), sides)._replace(depth=0)
    return _Part.of((words[0], *left.text, words[1], *second, words[2]), sides)


def _quotient_fits(left: _Part, right: _Part) -> Op | None:
    """Whether a whole division of floats has a result, which polars casts to Int64. None if it is not of floats."""
    above, below = left.op, right.op
    if not (above.dtype.is_float() or below.dtype.is_float()):
        return None
    if not all(kind_of(each.dtype) in NUMBERS_AND_FLAGS for each in (above, below)):
        return None
    return abs(_as_float(left, above) / _as_float(right, below)) < _LARGEST_QUOTIENT


def _as_float(side: _Part, op: Op) -> Op:
    return constant(_sql_text(side.tokens, {}), FLOAT) if side.is_number else op.cast(FLOAT)


def _shallow(part: _Part) -> _Part:
    """The part, made into one operation if it is too deep."""
    return part._replace(tokens=(part.op,), depth=0) if part.depth > _DEEPEST else part


def _sql_text(tokens: Tokens, names: Mapping[Op, str]) -> str:
    return " ".join(each if isinstance(each, str) else '"{}"'.format(names[each].replace('"', '""')) for each in tokens)
