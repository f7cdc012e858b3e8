"""A formula as expressions whose arithmetic cannot wrap or divide by zero.

polars would keep integer types (100 + 100 is -56 in Int8) and give infinity for x / 0. So the arithmetic is built here,
and polars' SQL reads all the rest, in which such a part stands as a working column.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.division import divide
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, kind_of
from polars_fe.columns.plan import Plan
from polars_fe.columns.rounding import decimals_of
from polars_fe.steps.derive.syntax import Node

_IN_FLOATS: Mapping[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "POW": operator.pow,
    "POWER": operator.pow,
}
_WHOLE_DIVISIONS = ("%", "//", "MOD", "DIV")
_NUMBER = re.compile(r"[-+ ]*[.\d][-+.\deE]*")
_WITH_ARITHMETIC = ("STRPOS", "POSITION", "BIT_LENGTH")
"""polars computes these with + or *, so they give floats."""
_DEEPEST = 24
"""polars takes time in the square of an expression's depth, so a deeper part becomes a working column."""


class _Part(NamedTuple):
    value: str | pl.Expr
    """SQL text, or else a Float64 expression that may give NaN."""
    depth: int = 0
    has_money: bool = False
    """Whether it reads a Decimal column. polars also reads a literal such as 0.5 as a Decimal."""

    @classmethod
    def of(cls, value: str | pl.Expr, operands: Sequence["_Part"]) -> "_Part":
        depth = 1 + max((each.depth for each in operands), default=0)
        return cls(value, depth, any(each.has_money for each in operands))

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, str) and _NUMBER.fullmatch(self.value) is not None

    @property
    def expr(self) -> pl.Expr:
        return pl.sql_expr(self.value) if isinstance(self.value, str) else self.value


def computed(formula: Node, columns: Mapping[str, Column], plan: Plan) -> pl.Expr:
    """`columns` are working columns of `plan`."""
    return _Builder(columns, plan).part(formula).expr


class _Builder:
    def __init__(self, columns: Mapping[str, Column], plan: Plan) -> None:
        self._columns, self._plan = columns, plan
        self._dtypes: dict[str, pl.DataType] = {}

    def part(self, node: Node) -> _Part:
        if node.kind == "column":
            x = self._columns[node.words[0]]
            return _Part(_quoted(x.expr), has_money=x.dtype.is_decimal())
        if node.kind == "operators":
            left = self.part(node.operands[0])
            for symbol, right in zip(node.words, map(self.part, node.operands[1:]), strict=True):
                left = self._shallow(self._binary(symbol, left, right, f"{{}} {symbol} {{}}"))
            return left
        operands, name = [self.part(each) for each in node.operands], node.words[0].upper()
        if node.kind == "brackets" and len(operands) == 1 and not isinstance(operands[0].value, str):
            return operands[0]
        if node.kind == "prefix" and name in "+-" and not operands[0].is_number:
            return self._shallow(self._binary(name, _Part("0"), operands[0], f"({{}} {name} {{}})"))
        if node.kind == "call" and len(operands) == 2 and name in (*_IN_FLOATS, *_WHOLE_DIVISIONS):
            result = self._binary(name, operands[0], operands[1], f"{name}({{}}, {{}})")
        else:
            texts = iter([self._text(each) for each in operands])
            result = _Part.of(
                " ".join(next(texts) if isinstance(each, Node) else each for each in node.parts), operands
            )
        if node.kind == "call" and name in _WITH_ARITHMETIC:
            return _Part.of(result.expr.cast(pl.Float64), [result])
        # A root or a logarithm may give NaN, which a comparison would take for the greatest number.
        if node.kind == "call" and name not in ("CAST", "TRY_CAST") and self._dtype(result).is_float():
            return self._kept(result)
        return self._shallow(result) if node.kind != "word" else result

    def _binary(self, symbol: str, left: _Part, right: _Part, form: str) -> _Part:
        sides = [left, right]
        if symbol in _WHOLE_DIVISIONS:
            return _Part.of(form.format(self._text(left), f"NULLIF({self._text(right)}, 0)"), sides)
        if symbol in _IN_FLOATS:
            dtypes = [self._dtype(side) for side in sides]
            is_money = any(side.has_money and dtype.is_decimal() for side, dtype in zip(sides, dtypes, strict=True))
            exact = symbol in ("+", "-", "*") and is_money and decimals_of(*dtypes, multiplied=symbol == "*")
            if not exact and all(kind_of(dtype) in NUMBERS_AND_FLAGS for dtype in dtypes):
                floats = (
                    side.expr if dtype == pl.Float64 else side.expr.cast(pl.Float64)
                    for side, dtype in zip(sides, dtypes, strict=True)
                )
                # A division names each side twice.
                return _Part.of(_IN_FLOATS[symbol](*(map(self._plan.keep, floats) if symbol == "/" else floats)), sides)
        return _Part.of(form.format(self._text(left), self._text(right)), sides)

    def _text(self, part: _Part) -> str:
        return cast(str, (part if isinstance(part.value, str) else self._kept(part)).value)

    def _shallow(self, part: _Part) -> _Part:
        return self._kept(part) if part.depth > _DEEPEST else part

    def _kept(self, part: _Part) -> _Part:
        x = self._plan.kept("part", part.expr, self._dtype(part))
        return part._replace(value=_quoted(self._plan.keep(x.value, x.dtype)), depth=0)

    def _dtype(self, part: _Part) -> pl.DataType:
        if isinstance(part.value, str) and part.value not in self._dtypes:
            self._dtypes[part.value] = self._plan.kept("part", part.expr).dtype
        return self._dtypes[part.value] if isinstance(part.value, str) else pl.Float64()


def _quoted(column: pl.Expr) -> str:
    return '"{}"'.format(column.meta.output_name().replace('"', '""'))
