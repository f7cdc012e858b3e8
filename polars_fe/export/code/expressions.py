"""Selectors and expressions as Python source.

polars' tree is unstable, so nothing here is trusted: each node has some likely spellings, and one is taken only if it
builds the same tree. A change in polars can make an expression unwritable, but never wrong.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_fe.errors import FeatureError, quote
from polars_fe.export.code.values import dtype_code, scalar_code, text_code
from polars_fe.runtime.frames import column_of
from polars_fe.runtime.unstable import from_tree, tree_of

_OPERATORS = {
    "Plus": "+",
    "Minus": "-",
    "Multiply": "*",
    "TrueDivide": "/",
    "FloorDivide": "//",
    "Modulus": "%",
    "Eq": "==",
    "NotEq": "!=",
    "Lt": "<",
    "LtEq": "<=",
    "Gt": ">",
    "GtEq": ">=",
    "And": "&",
    "Or": "|",
    "Xor": "^",
}
_SET_OPERATORS = {"Union": "|", "Intersect": "&", "Difference": "-", "ExclusiveOr": "^"}
_NAMESPACES = {"StringExpr": "str.", "TemporalExpr": "dt.", "ListExpr": "list."}
_METHODS = {
    "EqValidity": "eq_missing",
    "NotEqValidity": "ne_missing",
    "Generic": "pow",
    "WeekDay": "weekday",
    "Lowercase": "to_lowercase",
    "Uppercase": "to_uppercase",
    "ConcatHorizontal": "concat_str",
}
_PLAIN_SELECTORS = (
    "all empty numeric integer signed_integer unsigned_integer float decimal boolean string categorical enum binary "
    "temporal date datetime time duration list array struct nested object first last alpha alphanumeric digit"
)
_NOT_FINITE = re.compile(r"dyn float: (-?inf|NaN)")


class _Unwritable(Exception):
    pass


def expression_code(expr: pl.Expr) -> str:
    # polars raises many kinds of error for a Python function inside an expression.
    with suppress(Exception):
        tree = tree_of(expr)
        code = _Writer(expr).write(tree)
        if _built(code).meta.eq(expr):
            return code.removeprefix("(").removesuffix(")") if _is_operation(tree) else code
    raise FeatureError(f"{quote([str(expr)])} cannot be written as code; give it as SQL text or column names")


class _Writer:
    """What it writes can be followed by a method: an operation is in brackets."""

    def __init__(self, expr: pl.Expr) -> None:
        self._not_finite = iter(_NOT_FINITE.findall(str(expr)))

    def write(self, tree: Any) -> str:
        ((kind, node),) = tree.items()
        if kind == "Selector":
            return _selector(node)
        for code in self._spellings(kind, node):
            with suppress(Exception):
                if tree_of(_built(code)) == tree:
                    return code
        raise _Unwritable

    def _spellings(self, kind: str, node: Any) -> Iterator[str]:
        match kind:
            case "Column":
                yield f"pl.col({text_code(node)})"
            case "Literal":
                yield from self._literals(node)
            case "Alias":
                if dated := re.fullmatch(r".*pl\.datetime\((\d+, \d+, \d+), 0, 0\).*", inner := self.write(node[0])):
                    yield f"pl.date({dated[1]})"
                yield f"{inner}.alias({text_code(node[1])})"
            case "Cast":
                start = f"{self.write(node['expr'])}.cast({_dtype(node['dtype']['Literal'])}"
                yield from (f"{start}{end})" for end in ("", ", strict=False", ", wrap_numerical=True"))
            case "BinaryExpr":
                left, right, operator = self.write(node["left"]), self.write(node["right"]), node["op"]
                for other in (_bare(right), right):
                    if operator in _OPERATORS:
                        yield f"({left} {_OPERATORS[operator]} {other})"
                    yield f"{left}.{_method(operator)}({other})"
            case "Ternary":
                test, then, other = (self.write(node[part]) for part in ("predicate", "truthy", "falsy"))
                test = test[1:-1] if _is_operation(node["predicate"]) else test
                yield f"pl.when({test}).then({_bare(then)}).otherwise({_bare(other)})"
                yield f"pl.when({test}).then({then}).otherwise({other})"
            case "Function":
                yield from _calls(node["function"], [self.write(each) for each in node["input"]])

    def _literals(self, node: Any) -> Iterator[str]:
        if node == {"Dyn": {"Float": None}}:
            yield f"pl.lit({scalar_code(float(next(self._not_finite)))})"
            return
        values = column_of(pl.DataFrame(), from_tree({"Literal": node}))
        (value,) = values.to_list()
        code = f"[{', '.join(map(scalar_code, value))}]" if isinstance(value, list) else scalar_code(value)
        yield f"pl.lit({code})"
        yield f"pl.lit({code}, {dtype_code(values.dtype)})"


def _calls(function: Any, inputs: list[str]) -> Iterator[str]:
    """`function` is a name, or a name with options, inside any number of families."""
    namespace = ""
    while isinstance(function, dict) and len(function) == 1 and next(iter(function))[0].isupper():
        ((name, function),) = function.items()
        namespace = _NAMESPACES.get(name, namespace)
    if isinstance(function, str):
        name, function = function, {}
    first, method = inputs[0], _method(name)
    options = []
    for option, value in function.items() if isinstance(function, dict) else ():
        if option.isidentifier() and isinstance(value, str | int | float):
            options.append(f"{option}={scalar_code(_snake(value) if isinstance(value, str) else value)}")
    if name in ("Not", "Negate"):
        yield f"({'~' if name == 'Not' else '-'}{first})"
    if name == "Log":
        yield f"{first}.log()"
    for rest in ([_bare(each) for each in inputs[1:]], inputs[1:]):
        for named in ([], *([each] for each in options), options):
            yield f"{first}.{namespace}{method}({', '.join([*rest, *named])})"
            yield f"pl.{method}({', '.join([first, *rest, *named])})"
        if name == "Clip":
            yield f"{first}.clip(upper_bound={rest[0]})"


def _selector(node: Any) -> str:
    for code, known in _plain_selectors():
        if known == node:
            return code
    ((kind, inner),) = node.items()
    match kind, inner:
        case "Difference", ["Wildcard", other]:
            return f"(~{_selector(other)})"
        case _, [left, right] if kind in _SET_OPERATORS:
            return f"({_selector(left)} {_SET_OPERATORS[kind]} {_selector(right)})"
        case "Matches", str():
            return f"cs.matches({text_code(inner)})"
        case "ByName" | "ByIndex", {"strict": strict}:
            listed = [*map(scalar_code, inner.get("names") or inner.get("indices") or [])] or ["[]"]
            return f"cs.{_snake(kind)}({', '.join(listed if strict else [*listed, 'require_all=False'])})"
        case "ByDType", {"AnyOf": dtypes}:
            return f"cs.by_dtype({', '.join(map(_dtype, dtypes))})"
        case "ByDType", {"List": held}:
            return f"cs.list({_selector({'ByDType': held})})"
        case "ByDType", {"Duration": units}:
            return f"cs.duration({_units(units)})"
        case "ByDType", {"Datetime": [units, zones]}:
            return f"cs.datetime({_units(units)}{_zones(zones)})"
    raise _Unwritable


def _units(flags: str) -> str:
    names = {"NANO_SECONDS": '"ns"', "MICRO_SECONDS": '"us"', "MILLI_SECONDS": '"ms"'}
    return f"[{', '.join(names[each] for each in flags.split(' | '))}]"


def _zones(zones: Any) -> str:
    if isinstance(zones, str):
        return {"Any": "", "AnySet": ', "*"', "Unset": ", None"}[zones]
    ((kind, listed),) = zones.items()
    names = [text_code(each["inner"]) for each in listed]
    return f", [{', '.join(names if kind == 'AnyOf' else [*names, 'None'])}]"


@cache
def _plain_selectors() -> list[tuple[str, Any]]:
    codes = [*(f"cs.{name}()" for name in _PLAIN_SELECTORS.split()), "cs.string(include_categorical=True)"]
    return [(code, tree_of(_built(code))["Selector"]) for code in codes]


def _dtype(node: Any) -> str:
    cast = from_tree({"Cast": {"expr": {"Column": "x"}, "dtype": {"Literal": node}, "options": "Strict"}})
    return dtype_code(pl.LazyFrame({"x": [None]}).select(cast).collect_schema()["x"])


def _is_operation(tree: Any) -> bool:
    """Whether it was written in brackets."""
    match tree:
        case {"Selector": dict() as node}:
            return _selector(node).startswith("(")
        case {"BinaryExpr": {"op": operator}}:
            return operator in _OPERATORS
        case {"Function": {"function": "Negate" | {"Boolean": "Not"}}}:
            return True
    return False


def _bare(code: str) -> str:
    """A literal without `pl.lit`. If `code` only starts as one, this is not what polars is then found to build."""
    return code[len("pl.lit(") : -1] if code.startswith("pl.lit(") else code


def _method(name: str) -> str:
    if not name.isidentifier():
        raise _Unwritable
    return _METHODS.get(name) or _snake(name)


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _built(code: str) -> pl.Expr:
    """Only code from this module comes here, and in that a user's text is always a quoted literal."""
    with warnings.catch_warnings(action="error"):
        expr: pl.Expr = eval(code, {"pl": pl, "cs": cs, "__builtins__": {"float": float}})
    return expr
