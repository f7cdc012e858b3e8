"""Operations as the lines of a Python function. No name or level is written into them: those are its globals.

A missing float is NaN there, so that arithmetic needs no tests. Any other missing value is None.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.export.graph import Graph
from polars_fe.export.record.values import GLOBALS, Levels, moment_maker, plain_type, reader
from polars_fe.ops.core import Apply, Case, Cast, Constant, Fail, Field, Joined, JoinOutput, Op, is_null
from polars_fe.ops.dates import Calendar, Civil, Moment
from polars_fe.ops.models import Ranking, Reason
from polars_fe.ops.tables import Bucketize, Lookup, Pick, Table
from polars_fe.ops.text import Matches, Text
from polars_fe.ops.walk import Lowering

Write = Callable[[Mapping[str, Any], Mapping[str, Any], dict[str, Any]], None]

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
    "sin": "sin({0}) if -inf < {0} < inf else nan",
    "cos": "cos({0}) if -inf < {0} < inf else nan",
    "tan": "tan({0}) if -inf < {0} < inf else nan",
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
_ON_TEXT = {
    "before": "{0}.partition({1})[0]",
    "after": "{0}.partition({1})[2]",
    "replace": "{0}.replace({1}, {2})",
    "trim": "{0}.strip({1})",
    "length": "float(len({0}))",
    "number": "float({0})",
    "decimal": "float({0} + {2})",
    "integer": "int({0})",
    "digits": "str({0})",
    "crc32": "crc32({0}.encode())",
    "join": "{2}.join([item for item in {0} if item is not None])",
}
_ON_MOMENTS = {
    **{part: f"{{0}}.{part}" for part in ("year", "month", "day", "hour", "minute", "second")},
    "weekday": "{0}.isoweekday()",
    "days": "{0}.toordinal() - 719163.0",
    "clock": "(({0}.hour * 60 + {0}.minute) * 60 + {0}.second) * 1e6 + {0}.microsecond",
}
_ON_DURATIONS = {"days": "float({0}.days)", "clock": "{0}.seconds * 1e6 + {0}.microseconds"}
_LOGIC = {
    "and": "False if {0} is False or {1} is False else {0} and {1}",
    "or": "True if {0} or {1} else None if {0} is None else {1}",
}


class Program(Lowering[str]):
    """Adds the lines that compute each operation, and gives the name of the variable that holds it.

    The columns in `empty` had no value at fit, so any value is unusual there.
    """

    def __init__(self, empty: Collection[str]) -> None:
        super().__init__()
        self._empty = empty
        self._lines: list[str] = []
        self._globals: dict[str, Any] = dict(GLOBALS)

    def compiled(self, graph: Graph) -> Write:
        """A function that writes what the steps make of a record, and of the other tables, into a dict."""
        self.all(list(graph.inputs.values()))
        for name, op in graph.made.items():
            value = f"{self(op)} if {self(op)} == {self(op)} else None" if op.dtype.is_float() else self(op)
            self._lines.append(f"result[{self._global(name)}] = {value}")
        exec("\n    ".join(["def write(record, tables, result):", *self._lines, "return"]), self._globals)
        write: Write = self._globals["write"]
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
            case Calendar() if op.operands[0].dtype == pl.Duration:
                return self._if_present(op, _ON_DURATIONS[op.part].format(operands[0]))
            case Calendar() if op.part in _ON_MOMENTS:
                x = (
                    f"{operands[0]}.astimezone(UTC)"
                    if kind_of(op.operands[0].dtype) == "zoned datetime"
                    else operands[0]
                )
                return self._if_present(op, _ON_MOMENTS[op.part].format(x))
            case Civil():
                return self._assign(f"days_of_civil({', '.join(operands)})")
            case Moment() if op.dtype == pl.Date:
                return self._if_present(op, f"date_of(int({operands[0]}) + 719163)")
            case Moment():
                return self._if_present(op, f"{self._global(moment_maker(op.dtype))}({', '.join(operands)})")
            case Matches():
                matcher = self._global(re.compile(op.pattern.regex).fullmatch)
                return self._if_present(op, f"{matcher}({operands[0]}) is not None")
            case Text():
                return self._text(op, operands[0])
            case Joined():
                table = f"tables.get({self._global(op.table)})"
                outputs = self._assign(f"{self._global(op.compute)}({table}, {', '.join(operands)})")
                self._lines.append(f"if {outputs} is None: raise Unusual")
                return outputs
            case JoinOutput():
                value = f"{operands[0]}[{op.place}]"
                return self._assign(f"nan if {value} is None else {value}" if op.dtype.is_float() else value)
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

    def _text(self, op: Text, x: str) -> str | None:
        if op.function == "translate":
            table = str.maketrans(op.old[: len(op.new)], op.new, op.old[len(op.new) :])
            return self._if_present(op, f"{x}.translate({self._global(table)})")
        if op.function == "strike":
            return self._if_present(op, f"{self._global(partial(re.compile(f'[{op.old}]').sub, op.new))}({x})")
        if op.function == "extract":
            return self._if_present(op, f"(found := {self._global(re.compile(op.old).search)}({x})) and found[1]")
        if op.function in _ON_TEXT:
            return self._if_present(op, _ON_TEXT[op.function].format(x, self._global(op.old), self._global(op.new)))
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
