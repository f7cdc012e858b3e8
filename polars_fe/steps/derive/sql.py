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

from polars_fe.core.columns import Schema
from polars_fe.core.dtypes import NUMBERS_AND_FLAGS, kind_of


def divide(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    """Null where `bottom` is 0."""
    usable = bottom != 0
    if not bottom.meta.root_names():
        usable &= top.is_not_null()  # polars would multiply by a constant's reciprocal, making 49 / 49 less than 1.
    return top / pl.when(usable).then(bottom)


_IN_FLOATS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "Plus": operator.add,
    "Minus": operator.sub,
    "Multiply": operator.mul,
    "Mul": operator.mul,
    "Div": divide,
    "Pow": operator.pow,
}
_WHOLE_DIVISIONS = ("IntDiv", "Rem")


def safe_arithmetic(parsed: pl.Expr, schema: Schema) -> pl.Expr:
    """`parsed`, from `pl.sql_expr`, with arithmetic on numbers in Float64 and null for a division by zero."""
    return _rewritten(_tree(parsed), schema)


def dtype_of(expr: pl.Expr, schema: Schema) -> pl.DataType:
    return pl.LazyFrame(schema=schema).select(expr).collect_schema().dtypes()[0]


def _rewritten(node: Any, schema: Schema) -> pl.Expr:
    name, operands = _operation(node)
    if name not in _IN_FLOATS and name not in _WHOLE_DIVISIONS:
        return _expression(_within(node, schema))
    left, right = _rewritten(operands[0], schema), _rewritten(operands[1], schema)
    if name in _WHOLE_DIVISIONS:
        right = pl.when(right != 0).then(right)
    elif all(kind_of(dtype_of(each, schema)) in NUMBERS_AND_FLAGS for each in (left, right)):
        return _IN_FLOATS[name](left.cast(pl.Float64), right.cast(pl.Float64))
    if "BinaryExpr" in node:
        return _expression({"BinaryExpr": {**node["BinaryExpr"], "left": _tree(left), "right": _tree(right)}})
    return _expression({"Function": {**node["Function"], "input": [_tree(left), _tree(right)]}})


def _within(node: Any, schema: Schema) -> Any:
    """The tree with every operation in it rewritten."""
    name, _ = _operation(node)
    if name in _IN_FLOATS or name in _WHOLE_DIVISIONS:
        return _tree(_rewritten(node, schema))
    if isinstance(node, dict):
        return {key: _within(child, schema) for key, child in node.items()}
    return [_within(child, schema) for child in node] if isinstance(node, list) else node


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
