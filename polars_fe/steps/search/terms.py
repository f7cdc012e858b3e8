"""A formula that the search can find: how it reads, and what it computes."""

import operator
import re
from collections.abc import Mapping
from typing import Literal

import polars as pl

from polars_fe.columns.names import quoted_name
from polars_fe.ops.core import Field, Op, extreme, named, whole
from polars_fe.ops.tables import look_up, pick, position
from polars_fe.records import Record

Function = Literal["+", "-", "*", "/", "least", "greatest", "count", "mean", "cross"]

ARITHMETIC: tuple[Function, ...] = ("+", "-", "*", "/", "least", "greatest")
"""In the order of the kernel's operations."""
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Term(Record):
    """A count's operand is its key, and a mean's are its values and then its key."""

    function: Function
    operands: "list[Term | str]"
    levels: "list[pl.Series] | None" = None
    """Those of each key, with missing last."""
    values: pl.Series | None = None
    """For each level and then an unseen one, or for each pair of levels."""

    @property
    def columns(self) -> list[str]:
        """Those that `transform` reads."""
        read = self.operands[-1:] if self.function == "mean" else self.operands
        return list(
            dict.fromkeys(name for each in read for name in ([each] if isinstance(each, str) else each.columns))
        )

    def __str__(self) -> str:
        """Arithmetic is written as `derive` takes it."""
        parts = [_quoted(each) if isinstance(each, str) else str(each) for each in self.operands]
        if self.function == "mean":
            return f"mean({parts[0]} by {parts[1]})"
        if self.function not in _OPERATORS:
            return f"{self.function}({', '.join(parts)})"
        for place, each in enumerate(self.operands):
            if isinstance(each, Term) and each.function in _OPERATORS:
                parts[place] = f"({parts[place]})"
        return f" {self.function} ".join(parts)

    def operation(self, inputs: Mapping[str, Field]) -> Op:
        if self.levels is not None and self.values is not None:
            keys = [inputs[str(each)] for each in self.operands[-len(self.levels) :]]
            if self.function != "cross":
                return look_up(keys[0], self.levels[0], self.values)
            first, second = map(position, keys, self.levels)
            return pick(self.values, whole("+", whole("*", first, self.levels[1].len()), second))
        a, b = (
            _finite(inputs[each].number) if isinstance(each, str) else each.operation(inputs) for each in self.operands
        )
        if self.function in ("least", "greatest"):
            return extreme(self.function, [a, b]).only_if(~a.missing & ~b.missing)
        return _finite(_OPERATORS[self.function](a, b.only_if(b.ne(0)) if self.function == "/" else b))


def _finite(x: Op) -> Op:
    once = named("term", x)
    return once.only_if(once.finite)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else quoted_name(name)
