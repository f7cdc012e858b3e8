"""SQL text as an expression whose arithmetic cannot wrap or divide by zero.

polars parses the text, but keeps integer types (100 + 100 is -56 in Int8) and gives infinity for x / 0. It has no way
to edit an expression, so the operators are replaced in its JSON form, which never leaves this module.
"""

import io
import json
import operator
from collections.abc import Callable
from typing import Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.division import divide
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, kind_of
from polars_fe.columns.names import Schema, scratch_name
from polars_fe.columns.rounding import decimals_of

_IN_FLOATS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "Plus": operator.add,
    "Minus": operator.sub,
    "Multiply": operator.mul,
    "Mul": operator.mul,
    "Div": divide,
    "Pow": operator.pow,
}
_EXACT = ("Plus", "Minus", "Multiply", "Mul")
_WHOLE_DIVISIONS = ("IntDiv", "Rem")
_DEEPEST = 60
"""polars reads JSON only 128 levels deep, so a part deeper than this becomes a working column."""


def safe_arithmetic(parsed: pl.Expr, schema: Schema) -> tuple[list[pl.Expr], pl.Expr]:
    """`parsed`, from `pl.sql_expr`, with arithmetic in Float64 and null for a division by zero.

    Sums and products of Decimal columns stay exact.

    It comes after the working columns that it needs, which must be added one by one.
    """
    known = dict(schema)
    parts: list[pl.Expr] = []

    def rewritten(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(rewritten, node))
        if not isinstance(node, dict):
            return node
        node = _made_safe(dict(zip(node, map(rewritten, node.values()), strict=True)), known)
        # A root or a logarithm may give NaN, which a comparison would take for the greatest number.
        may_be_nan = "Function" in node and _dtype(_expression(node), known).is_float()
        if may_be_nan or (node.keys() & {"BinaryExpr", "Function", "Ternary", "Cast"} and _depth(node) > _DEEPEST):
            name = scratch_name(f"part{len(parts)}_", known)
            parts.append(_expression(node).alias(name))
            known[name] = _dtype(parts[-1], known)
            return _tree(Column.of(name, known).value)
        return node

    return parts, _expression(rewritten(_tree(parsed)))


def _made_safe(node: Any, schema: Schema) -> Any:
    name, operands = _operation(node)
    if name in _WHOLE_DIVISIONS:
        bottom = _expression(operands[1])
        return {"Function": {**node["Function"], "input": [operands[0], _tree(pl.when(bottom != 0).then(bottom))]}}
    if name in _IN_FLOATS:
        sides = [_expression(operand) for operand in operands]
        dtypes = [_dtype(side, schema) for side in sides]
        if name in _EXACT and _is_money(sides, dtypes, schema) and decimals_of(*dtypes, multiplied="Mul" in name):
            return node
        if all(kind_of(dtype) in NUMBERS_AND_FLAGS for dtype in dtypes):
            return _tree(_IN_FLOATS[name](*(side.cast(pl.Float64) for side in sides)))
    return node


def _is_money(sides: list[pl.Expr], dtypes: list[pl.DataType], schema: Schema) -> bool:
    """Whether a side is a Decimal that comes from a column. polars also reads a literal such as 0.5 as one."""
    columns = (side.meta.root_names() for side, dtype in zip(sides, dtypes, strict=True) if dtype.is_decimal())
    return any(schema[name].is_decimal() for names in columns for name in names)


def _dtype(expr: pl.Expr, schema: Schema) -> pl.DataType:
    inputs = {name: schema[name] for name in expr.meta.root_names()}
    return pl.LazyFrame(schema=inputs).select(expr).collect_schema().dtypes()[0]


def _depth(node: Any) -> int:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return 1 + max(map(_depth, children), default=0)


def _operation(node: Any) -> tuple[str | None, list[Any]]:
    match node:
        case {"BinaryExpr": {"op": str(name), "left": left, "right": right}}:
            return name, [left, right]
        case {"Function": {"function": {"Sql": {"Binary": str(name)}}, "input": [left, right]}}:
            return name, [left, right]
        case {"Function": {"function": {"Pow": "Generic"}, "input": [left, right]}}:
            return "Pow", [left, right]
    return None, []


def _tree(expr: pl.Expr) -> Any:
    return json.loads(expr.meta.serialize(format="json"))


def _expression(tree: Any) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")
