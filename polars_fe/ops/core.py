"""Operations on single values: arithmetic, functions, tests and choices.

Null and NaN are both missing, and a result is missing where an operand is, unless its method says otherwise.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal, dataclass_transform

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of

FLOAT, FLAG, WHOLE, TEXT, UNKNOWN = pl.Float64(), pl.Boolean(), pl.Int64(), pl.String(), pl.Unknown()

Arithmetic = Literal["+", "-", "*", "/", "%", "negate", "abs", "floor", "ceil", "sqrt", "round"]
NarrowCurve = Literal["ln32", "exp32"]
"""In Float32, as polars' SQL computes them for such a column."""
Curve = Literal["ln", "log1p", "exp", "expm1", "pow", "logistic", "normal_score", "sin", "cos", "tan"]
Comparison = Literal["<", "<=", ">", ">=", "=", "<>"]
Logic = Literal["and", "or", "not", "missing", "finite"]
Function = (
    Arithmetic
    | Curve
    | NarrowCurve
    | Comparison
    | Logic
    | Literal["value", "fill", "clip", "greatest", "least", "concat"]
)

_FEW_FACTORS = 10
"""polars takes a smaller whole power by multiplying."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False)
class _Node:
    """Immutable, and equal only to itself, so that a part that is used twice is computed once."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False, kw_only=True)(cls)  # Only mypy holds it frozen: that is slow to build.


class Op(_Node):
    """A value in each row. Operands may be other operations or Python values, and arithmetic is in Float64.

    >>> class Halve(fe.StatelessStep):
    ...     def operate(self, x):
    ...         return x / 2
    >>> fe.Pipeline().add(Halve(), "x").fit(pl.DataFrame({"x": [1]})).transform_one({"x": 5})
    {'x': 2.5}
    """

    dtype: pl.DataType
    operands: tuple["Op", ...] = ()
    may_be_nan: bool = False

    @property
    def is_bounded(self) -> bool:
        """Whether it is known to be finite or missing."""
        return False

    @property
    def is_never_zero(self) -> bool:
        return False

    @cached_property
    def value(self) -> "Op":
        """With NaN as null."""
        return apply("value", self.dtype, self) if self.may_be_nan else self

    @cached_property
    def number(self) -> "Op":
        """As Float64, with NaN as null."""
        return self.value.cast(FLOAT)

    @property
    def missing(self) -> "Op":
        """Never missing itself."""
        return apply("missing", FLAG, self)

    @property
    def finite(self) -> "Op":
        """False for a missing or infinite number."""
        return apply("finite", FLAG, self.cast(FLOAT) if not self.dtype.is_float() else self)

    def cast(self, dtype: pl.DataType, *, strict: bool = True) -> "Op":
        if dtype == self.dtype:
            return self
        x = self.value if dtype.is_integer() else self
        return Cast(dtype=dtype, operands=(x,), strict=strict, may_be_nan=self.may_be_nan and dtype.is_float())

    def fill(self, *others: object) -> "Op":
        """The first that is not missing."""
        own, *rest = alike([self, *others])
        return apply("fill", own.dtype, own, *(each.value for each in rest))

    def only_if(self, condition: "Op") -> "Op":
        """Missing unless the condition is true."""
        return case([(condition, self)])

    def clip(self, low: object = None, high: object = None) -> "Op":
        """A missing limit leaves its side open."""
        return apply("clip", FLOAT, self.number, as_float(low).value, as_float(high).value)

    def __add__(self, other: object) -> "Op":
        return _arithmetic("+", self, other)

    def __radd__(self, other: object) -> "Op":
        return _arithmetic("+", other, self)

    def __sub__(self, other: object) -> "Op":
        return _arithmetic("-", self, other)

    def __rsub__(self, other: object) -> "Op":
        return _arithmetic("-", other, self)

    def __mul__(self, other: object) -> "Op":
        return _arithmetic("*", self, other)

    def __rmul__(self, other: object) -> "Op":
        return _arithmetic("*", other, self)

    def __truediv__(self, other: object) -> "Op":
        """Missing where `other` is 0."""
        return _arithmetic("/", self, other)

    def __rtruediv__(self, other: object) -> "Op":
        return _arithmetic("/", other, self)

    def times_reciprocal(self, number: "Op | float") -> "Op":
        """Quicker than `/` in polars, but it may be a bit off."""
        if isinstance(number, Alike) and number.is_constant and number.values is not None:
            with np.errstate(all="ignore"):
                return self * Alike.constants(pl.Series(1 / number.values.to_numpy(), nan_to_null=True))
        item = number.item if isinstance(number, Constant) else number
        return self * (None if item is None else math.inf if isinstance(item, float) and not item else 1 / item)

    def __pow__(self, other: object) -> "Op":
        base, power = self.cast(FLOAT), as_float(other)
        if isinstance(power, Constant) and power.item == 0.5:
            return base.sqrt()
        if isinstance(power, Constant) and power.item in range(1, _FEW_FACTORS):
            return reduce(operator.mul, [base] * int(power.item))
        return apply("pow", FLOAT, base.value, power.value, may_be_nan=True)

    def __neg__(self) -> "Op":
        return self._curve("negate")

    def __abs__(self) -> "Op":
        return self._curve("abs")

    def floor(self) -> "Op":
        return self._curve("floor")

    def ceil(self) -> "Op":
        return self._curve("ceil")

    def sqrt(self) -> "Op":
        return self._curve("sqrt", partial=True)

    def ln(self) -> "Op":
        return self._curve("ln", partial=True)

    def log1p(self) -> "Op":
        return self._curve("log1p", partial=True)

    def exp(self) -> "Op":
        return self._curve("exp")

    def expm1(self) -> "Op":
        return self._curve("expm1")

    def sin(self) -> "Op":
        return self._curve("sin", partial=True)

    def cos(self) -> "Op":
        return self._curve("cos", partial=True)

    def tan(self) -> "Op":
        return self._curve("tan", partial=True)

    def logistic(self) -> "Op":
        """1 / (1 + exp(-x))"""
        return self._curve("logistic")

    def __lt__(self, other: object) -> "Op":
        return compare("<", self, other)

    def __le__(self, other: object) -> "Op":
        return compare("<=", self, other)

    def __gt__(self, other: object) -> "Op":
        return compare(">", self, other)

    def __ge__(self, other: object) -> "Op":
        return compare(">=", self, other)

    def eq(self, other: object) -> "Op":
        return compare("=", self, other)

    def ne(self, other: object) -> "Op":
        return compare("<>", self, other)

    def __and__(self, other: object) -> "Op":
        """False if either is, even beside a missing one."""
        return apply("and", FLAG, self.cast(FLAG), as_op(other, FLAG).cast(FLAG))

    def __or__(self, other: object) -> "Op":
        """True if either is, even beside a missing one."""
        return apply("or", FLAG, self.cast(FLAG), as_op(other, FLAG).cast(FLAG))

    def __invert__(self) -> "Op":
        return apply("not", FLAG, self.cast(FLAG))

    def __bool__(self) -> bool:
        raise TypeError("an operation has a value in each row; combine tests with & | ~, and choose with fe.case")

    def __repr__(self) -> str:
        return f"<{getattr(self, 'function', type(self).__name__)}: {self.dtype}>"

    def _curve(self, function: Function, *, partial: bool = False) -> "Op":
        """A `partial` function has no value for some numbers."""
        return apply(function, FLOAT, self.cast(FLOAT), may_be_nan=partial or self.may_be_nan)


class Field(Op):
    """A named column, computed once. It is its operand, or a column of a polars plan, or else an input."""

    name: str
    expr: pl.Expr | None = None

    @classmethod
    def of(cls, x: Column) -> "Field":
        return cls(name=x.name, dtype=x.dtype, expr=x.expr, may_be_nan=x.dtype.is_float())


class Divisor(Field):
    """A column that is never 0, so that dividing by it needs no test."""

    @classmethod
    def or_one(cls, name: str, size: Op) -> "Divisor":
        """`size`, or 1 where it is not over 0."""
        return cls(name=name, dtype=FLOAT, operands=(case([(size > 0, size.value)], 1.0),))

    @property
    def is_never_zero(self) -> bool:
        return True


class Constant(Op):
    item: Any
    exact: pl.Series | None = None
    """For a date or time, whose Python value would drop nanoseconds."""

    @classmethod
    def of(cls, one: pl.Series) -> "Constant":
        item = one.item()
        return cls(dtype=one.dtype, item=item if item == item else None, exact=one if one.dtype.is_temporal() else None)

    @property
    def is_bounded(self) -> bool:
        return not (isinstance(self.item, float) and math.isinf(self.item))

    @property
    def is_never_zero(self) -> bool:
        return bool(self.item != 0)


class Alike(Op):
    """One value for each of several columns that get the same operation, which is then built only once.

    Only polars meets it, in `in_polars.for_each_column`.
    """

    expr_at: Callable[[int], pl.Expr]
    """The expression for the column at a place."""
    values: pl.Series | None = None
    """All that it can be, if a fit has learned them."""
    is_constant: bool = False
    """Whether it has one of `values` for each column."""

    @classmethod
    def constants(cls, values: pl.Series) -> "Alike":
        items, dtype = values.to_list(), values.dtype
        return cls(dtype=dtype, expr_at=lambda at: constant(items[at], dtype), values=values, is_constant=True)

    @cached_property
    def is_bounded(self) -> bool:
        return self.values is not None and not (self.dtype.is_float() and np.isinf(self.values.to_numpy()).any())

    @cached_property
    def is_never_zero(self) -> bool:
        return self.values is not None and 0 not in self.values.to_numpy()


class Apply(Op):
    function: Function


class Cast(Op):
    strict: bool = True
    """Whether every value is known to fit the dtype. Otherwise one that does not is missing."""


class Case(Op):
    """The operands are a condition and a result for each branch, and then the result of all other rows."""


class Fail(Op):
    """The first operand, unless the second is true in any row: then an error shows that row's third."""

    column: str
    problem: str
    """The values go in place of its first `{}`."""


class Opaque(Op):
    """What only polars can compute, unless it has a `meaning` in other operations."""

    in_polars: Callable[[Sequence[Column]], pl.Expr]
    meaning: Callable[[Sequence[Op]], Op] | None = None
    what: str = ""
    """The part of its step that a refusal names."""
    needs_columns: bool = False
    """Whether its operands must come as working columns."""


class Joined(Op):
    """All the outputs of a join, from a row's keys and time. Only a record can be given the other `table`."""

    table: str
    compute: Callable[..., Sequence[Any] | None]
    """From the table and the operands' values. It gives None where only a frame can tell."""


class JoinOutput(Op):
    """One of the outputs of its operand, which is `Joined`."""

    place: int


def constant(item: Any, dtype: pl.DataType) -> pl.Expr:
    """A Float64 or a flag goes without its dtype, which is slow to give. Whatever it meets has been cast to that."""
    is_plain = (type(item), type(dtype)) in ((float, pl.Float64), (bool, pl.Boolean))
    return pl.lit(item) if is_plain else pl.lit(item, dtype)


def apply(function: Function, dtype: pl.DataType, *operands: Op, may_be_nan: bool = False) -> Op:
    return Apply(function=function, dtype=dtype, operands=operands, may_be_nan=may_be_nan)


def named(name: str, op: Op) -> Field:
    return Field(name=name, dtype=op.dtype, operands=(op,), may_be_nan=op.may_be_nan)


def opaque(express: Callable[[Column], pl.Expr], x: Op, dtype: pl.DataType = UNKNOWN, what: str = "") -> Op:
    return Opaque(dtype=dtype, operands=(x,), in_polars=lambda columns: express(columns[0]), what=what)


def in_two_forms(express: Callable[[Column], pl.Expr], meaning: Callable[[Op], Op], x: Op, dtype: pl.DataType) -> Op:
    """A function of `x` that polars computes in its own way, and every other runtime by its `meaning`."""
    return Opaque(
        dtype=dtype, operands=(x,), in_polars=lambda one: express(one[0]), meaning=lambda one: meaning(one[0])
    )


def fail(result: Op, wrong: Op, shown: Field, problem: str) -> Op:
    operands = result, wrong, shown.value
    return Fail(dtype=result.dtype, operands=operands, may_be_nan=result.may_be_nan, column=shown.name, problem=problem)


def case(branches: Iterable[tuple[Op, object]], otherwise: object = None) -> Op:
    """The result of the first (condition, result) whose condition is true, or else `otherwise`.

    >>> class Sign(fe.StatelessStep):
    ...     def operate(self, x):
    ...         return fe.case([(x < 0, -1), (x >= 0, 1)])
    >>> fe.Pipeline().add(Sign(), "x").fit_transform(pl.DataFrame({"x": [-5, 3, None]}))["x"].to_list()
    [-1.0, 1.0, None]
    """
    branches = list(branches)
    *results, rest = alike([*(result for _, result in branches), otherwise])
    operands: list[Op] = []
    for (condition, _), result in zip(branches, results, strict=True):
        operands += [condition.cast(FLAG), result]
    may_be_nan = any(each.may_be_nan for each in [*results, rest])
    return Case(dtype=rest.dtype, operands=(*operands, rest), may_be_nan=may_be_nan) if branches else rest


def compare(comparison: Comparison, left: object, right: object) -> Op:
    sides = (each.cast(TEXT) if kind_of(each.dtype) == "text" else each.value for each in alike([left, right]))
    return apply(comparison, FLAG, *sides)


def extreme(function: Literal["greatest", "least"], values: Sequence[object]) -> Op:
    """Of those that are not missing."""
    operands = [each.value for each in alike(values)]
    return apply(function, operands[0].dtype, *operands) if len(operands) > 1 else operands[0]


def whole(function: Literal["+", "*", "%"], left: Op, right: Op | int) -> Op:
    """Arithmetic in Int64. A remainder has the sign of `left`, and is missing where `right` is 0."""
    return apply(function, WHOLE, left.cast(WHOLE), as_op(right, WHOLE).cast(WHOLE))


def to_decimals(number: Op, decimals: int | None) -> Op:
    """As `rounding.to_decimals`."""
    return rounded(number, decimals) if decimals else number


def rounded(number: Op, decimals: int) -> Op:
    """To 0 or more decimals. A half goes to the even neighbour."""
    return apply("round", FLOAT, number, as_op(decimals), may_be_nan=number.may_be_nan)


def alike(values: Sequence[object]) -> list[Op]:
    """In one dtype. A Python value takes that of the operations beside it, if that can hold it."""
    beside = next((each.dtype for each in values if isinstance(each, Op) and each.dtype != pl.Null), pl.Null())
    ops = [as_op(each, beside) for each in values]
    dtypes = list(dict.fromkeys(each.dtype for each in ops if each.dtype != pl.Null)) or [beside]
    if len(dtypes) == 1:
        shared = dtypes[0]
    elif all(dtype.is_integer() for dtype in dtypes):
        shared = WHOLE if {pl.UInt64, pl.Int128, pl.UInt128}.isdisjoint(map(type, dtypes)) else pl.Int128()
    elif all(kind_of(dtype) == "text" for dtype in dtypes):
        shared = TEXT
    elif all(dtype.is_numeric() or dtype in (FLAG, UNKNOWN) for dtype in dtypes):
        shared = FLOAT
    elif len(set(map(kind_of, dtypes))) == 1:
        return ops  # Times of different units, which a cast could round.
    else:
        raise TypeError(f"operations of the dtypes {dtypes} cannot stand side by side")
    return [as_op(None, shared) if is_null(each) else each.cast(shared) for each in ops]


def as_op(value: object, beside: pl.DataType = UNKNOWN) -> Op:
    if isinstance(value, Op):
        return value
    if value is None:
        return Constant(dtype=pl.Null() if beside == UNKNOWN else beside, item=None)
    if isinstance(value, float) or (type(value) is int and beside.is_float()):
        return Constant(dtype=FLOAT, item=float(value) if value == value else None)
    if type(value) is int and beside.is_integer() and pl.Series([value], dtype=beside, strict=False).count():
        return Constant(dtype=beside, item=value)
    return Constant.of(pl.Series([value]))


def as_float(value: object) -> Op:
    return as_op(value, FLOAT).cast(FLOAT)


def is_null(op: Op) -> bool:
    return isinstance(op, Constant) and op.item is None


def _arithmetic(function: Literal["+", "-", "*", "/"], left: object, right: object) -> Op:
    sides = as_float(left), as_float(right)
    # NaN comes of inf - inf, 0 × inf and inf / inf.
    safe = any(each.is_bounded and (function != "*" or each.is_never_zero) for each in sides)
    return apply(function, FLOAT, *sides, may_be_nan=not safe or any(each.may_be_nan for each in sides))
