"""Operations as the lines of a Python function. No name or level is written into them: those are its globals.

A missing float is NaN there, so that arithmetic needs no tests. Any other missing value is None.
"""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import by_spelling, plain_word
from polars_fe.export.graph import Graph
from polars_fe.ops.core import Apply, Case, Cast, Constant, Fail, Field, Op, is_null
from polars_fe.ops.models import Ranking, Reason
from polars_fe.ops.simpler import FLOAT32_LIMIT, TAIL
from polars_fe.ops.tables import Bucketize, Lookup, Pick, Table
from polars_fe.ops.walk import Lowering

_ON_FLOATS = {
    "+": "{0} + {1}",
    "-": "{0} - {1}",
    "*": "{0} * {1}",
    "/": "{0} / {1} if {1} else nan",
    "negate": "-{0}",
    "abs": "abs({0})",
    "floor": "float(floor({0})) if -inf < {0} < inf else {0}",
    "ceil": "float(ceil({0})) if -inf < {0} < inf else {0}",
    "sqrt": "sqrt({0}) if {0} >= 0 else nan",
    "ln": "log({0}) if {0} > 0 else -inf if {0} == 0 else nan",
    "log1p": "log1p({0}) if {0} > -1 else -inf if {0} == -1 else nan",
    "exp": "inf if {0} > LARGEST_LOG else exp({0})",
    "expm1": "expm1({0})",
    "pow": "power({0}, {1})",
    "logistic": "0.0 if -{0} > LARGEST_LOG else 1.0 / (exp(-{0}) + 1)",
    "normal_score": "normal_score({0})",
    "finite": "-inf < {0} < inf",
    "clip": "{1} if {0} < {1} else {2} if {0} > {2} else {0}",
}
_ON_PRESENT = {
    **{symbol: f"{{0}} {symbol} {{1}}" for symbol in ("+", "*", "<", "<=", ">", ">=")},
    "=": "{0} == {1}",
    "<>": "{0} != {1}",
    "concat": "{0} + {1}",
    "%": "(abs({0}) % abs({1}) * (-1 if {0} < 0 else 1) if {1} else None)",
    "not": "not {0}",
}
_LOGIC = {
    "and": "False if {0} is False or {1} is False else {0} and {1}",
    "or": "True if {0} or {1} else None if {0} is None else {1}",
}
_TYPES = {"text": str, "boolean": bool, "date": date}
_NANOSECOND_YEARS = range(1678, 2262)


class Program(Lowering[str]):
    """Adds the lines that compute each operation, and gives the name of the variable that holds it.

    The columns in `empty` had no value at fit, so any value is unusual there.
    """

    def __init__(self, empty: Collection[str]) -> None:
        super().__init__()
        self._empty = empty
        self._lines: list[str] = []
        self._globals: dict[str, Any] = dict(_GLOBALS)

    def compiled(self, graph: Graph) -> Callable[[Any, dict[str, Any]], None]:
        """A function that writes what the steps make of a record into a dict."""
        self.all(list(graph.inputs.values()))
        for name, op in graph.made.items():
            value = f"{self(op)} if {self(op)} == {self(op)} else None" if op.dtype.is_float() else self(op)
            self._lines.append(f"result[{self._global(name)}] = {value}")
        exec("\n    ".join(["def write(record, result):", *self._lines, "return"]), self._globals)
        write: Callable[[Any, dict[str, Any]], None] = self._globals["write"]
        return write

    def form(self, op: Op, operands: Sequence[str]) -> str | None:
        match op:
            case Field():
                return operands[0] if operands else self._read(op)
            case Constant():
                return self._global(_held(op.item, op.dtype))
            case Apply():
                return self._function(op, operands)
            case Cast():
                return self._cast(op, op.operands[0].dtype, operands[0])
            case Case():
                result = self._assign(operands[-1])
                for place in reversed(range(0, len(operands) - 1, 2)):
                    self._lines.append(f"if {operands[place]}: {result} = {operands[place + 1]}")
                return result
            case Table():
                return self._assign(self._table(op, operands[0]))
            case Fail():
                self._lines.append(f"if {operands[1]}: raise Unusual")
                return operands[0]
            case Ranking():
                costs = self._assign(f"({', '.join(operands)},)")
                order = f"sorted(range({len(operands)}), key={costs}.__getitem__, reverse=True)"
                self._lines.append(f"{costs}_order = {order}")
                return costs
            case Reason(operands=(Ranking() as ranking,)) if op.rank < len(ranking.names):
                worst = self._assign(f"{operands[0]}_order[{op.rank}]")
                return self._assign(f"{self._global(ranking.names)}[{worst}] if {operands[0]}[{worst}] > 0 else None")
        return None

    def _read(self, x: Field) -> str:
        value = self._assign(f"record[{self._global(x.name)}]")
        if x.name in self._empty:
            self._lines.append(f"if {value} is not None: raise Unusual")
        read = f"{value} = {self._global(reader(x.dtype))}({value})"
        if x.dtype.is_integer():
            self._lines.append(f"if type({value}) is not int or not {-(2**53)} < {value} < {2**53}: {read}")
        else:
            self._lines.append(f"if type({value}) is not {self._global(plain_type(x.dtype))}: {read}")
        return value

    def _function(self, op: Apply, operands: Sequence[str]) -> str | None:
        function, first = op.function, op.operands[0]
        if function == "value":
            return operands[0]
        if function == "missing":
            return self._assign(self._is_missing(first))
        if function == "fill":
            result = operands[0]
            for other in operands[1:]:
                result = self._assign(f"{other} if {_is_missing(result, op.dtype)} else {result}")
            return result
        if function in _LOGIC:
            return self._assign(_LOGIC[function].format(*operands))
        if function in _ON_FLOATS and first.dtype.is_float():
            return self._assign(_ON_FLOATS[function].format(*operands))
        if function in _ON_PRESENT:
            return self._if_present(op, _ON_PRESENT[function].format(*operands))
        return None

    def _cast(self, op: Cast, source: pl.DataType, x: str) -> str | None:
        kinds = kind_of(source), kind_of(op.dtype)
        if source == pl.Null:
            return self._global(_held(None, op.dtype))
        if op.dtype.is_float() and kinds[0] in ("number", "boolean"):
            number = x if source.is_float() else self._if_present(op, f"float({x})")
            return self._assign(f"to_float32({number})") if op.dtype == pl.Float32 else number
        if op.dtype.is_integer() and kinds[0] in ("number", "boolean"):
            return x if source.is_integer() else self._if_present(op, f"int({x})")
        return x if kinds[0] == kinds[1] else None

    def _table(self, op: Table, x: str) -> str:
        is_missing = self._is_missing(op.operands[0])
        if isinstance(op, Pick):
            listed = self._global([_held(each, op.dtype) for each in op.values.to_list()])
            return f"{self._global(_held(None, op.dtype))} if {is_missing} else {listed}[{x}]"
        if isinstance(op, Lookup):
            by_level, if_missing, otherwise = op.entries()
            is_float = op.dtype.is_float()
            levels = Levels({**by_level, None: if_missing})
            levels.update({level: math.nan for level, value in levels.items() if is_float and value is None})
            levels.otherwise = _held(otherwise, op.dtype)
            return f"{self._global(levels)}[{x}]"
        assert isinstance(op, Bucketize)
        ordinary, special, if_missing = op.entries()
        listed, cuts = self._global([_held(each, op.dtype) for each in ordinary]), self._global(list(op.cuts))
        found = f"{listed}[bisect_{'right' if op.closed == 'left' else 'left'}({cuts}, {x})]"
        if special:
            found = f"{self._global({code: _held(each, op.dtype) for code, each in special.items()})}.get({x}, {found})"
        return f"{self._global(_held(if_missing, op.dtype))} if {is_missing} else {found}"

    def _if_present(self, op: Op, code: str) -> str:
        tests = [self._is_missing(each) for each in op.operands if is_null(each) or not isinstance(each, Constant)]
        return self._assign(f"{'nan' if op.dtype.is_float() else None} if {' or '.join(tests) or False} else {code}")

    def _is_missing(self, op: Op) -> str:
        return _is_missing(self(op), op.dtype)

    def _assign(self, code: str) -> str:
        name = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {code}")
        return name

    def _global(self, value: object) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = value
        return name


def _is_missing(variable: str, dtype: pl.DataType) -> str:
    return f"{variable} != {variable}" if dtype.is_float() else f"{variable} is None"


def _held(value: object, dtype: pl.DataType) -> object:
    return math.nan if value is None and dtype.is_float() else value


# What a compiled function calls: readers of a record's values, and the functions that Python lacks.


class Unusual(Exception):
    """Sends a record through a frame instead: it has a value of another type than at fit, or one that is an error."""


class Levels(dict[Any, Any]):
    """A value for each level, another spelling of one, or anything else."""

    otherwise: Any

    def __missing__(self, key: Any) -> Any:
        if key != key:
            return self[None]
        level = self._spellings.get(plain_word(key)) if type(key) is str else None
        return self.otherwise if level is None else self[level]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return by_spelling(level for level in self if isinstance(level, str))


def plain_type(dtype: pl.DataType) -> type | None:
    """The type of the values that need no `reader`."""
    return float if dtype == pl.Float64 else _TYPES.get(kind_of(dtype))


def reader(dtype: pl.DataType) -> Callable[[Any], Any]:
    """Gives a value as a program holds that dtype, or raises `Unusual`."""
    missing, convert = math.nan if dtype.is_float() else None, _converter(dtype)

    def read(value: Any) -> Any:
        if value is None:
            return missing
        value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
        return missing if type(value) is float and value != value else convert(value)

    return read


def _converter(dtype: pl.DataType) -> Callable[[Any], Any]:
    if dtype.is_float():
        return _as_float32 if dtype == pl.Float32 else _as_float
    return _as_integer if dtype.is_integer() else partial(_unchanged, dtype)


def _as_float(value: Any) -> float:
    if type(value) is float or (type(value) is int and abs(value) <= 2**53):
        return float(value)
    raise Unusual


def _as_float32(value: Any) -> float:
    """A number that is a Float32, or is written as one."""
    narrow = to_float32(_as_float(value))
    if narrow == value or float(str(np.float32(narrow))) == value:
        return narrow
    raise Unusual


def _as_integer(value: Any) -> int:
    if (type(value) is int and abs(value) < 2**63) or (type(value) is float and abs(value) <= 2**53 and not value % 1):
        return int(value)
    raise Unusual


def _unchanged(dtype: pl.DataType, value: Any) -> Any:
    if type(value) is plain_type(dtype):
        return value
    if type(value) is Decimal and isinstance(dtype, pl.Decimal) and value.is_finite():
        if value.adjusted() + dtype.scale < 15 and round(value, dtype.scale) == value:  # A float then holds it exactly.
            return value
    elif type(value) is datetime and isinstance(dtype, pl.Datetime) and not (value.tzinfo or dtype.time_zone):
        if value.year in _NANOSECOND_YEARS and not (dtype.time_unit == "ms" and value.microsecond % 1000):
            return value
    elif (type(value), dtype) in ((timedelta, pl.Duration("us")), (time, pl.Time())):
        return value
    raise Unusual


def to_float32(number: float) -> float:
    return float(np.float32(number)) if abs(number) < FLOAT32_LIMIT else number * math.inf


def power(base: float, exponent: float) -> float:
    if base != base or exponent != exponent or (-math.inf < base < 0 and math.isfinite(exponent) and exponent % 1):
        return math.nan
    if base == 0 and exponent < 0:
        raise Unusual
    return math.pow(base, exponent)


def expm1(number: float) -> float:
    half = max(number, -80.0) / 2
    return math.inf if half > 700 else 2 * math.sinh(half) * math.exp(half)


def normal_score(share: float) -> float:
    from scipy.special import ndtri

    return float(ndtri(min(max(share, TAIL), 1 - TAIL)))


_GLOBALS = {
    **{name: getattr(math, name) for name in ("nan", "inf", "sqrt", "log", "log1p", "exp", "floor", "ceil")},
    **{each.__name__: each for each in (Unusual, power, expm1, normal_score, to_float32, bisect_left, bisect_right)},
    "LARGEST_LOG": math.log(sys.float_info.max),
}
