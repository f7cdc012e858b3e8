"""Operations in SQL. Where an engine would raise an error and polars would not, a CASE goes around it."""

import math
from collections.abc import Sequence

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.export.sql.dates import put_together, taken_apart
from polars_fe.export.sql.dialects import Term, call, case, closed, infix
from polars_fe.export.sql.query import Query
from polars_fe.export.sql.tables import Tables
from polars_fe.export.sql.text import Texts
from polars_fe.ops.core import FLOAT, TEXT, WHOLE, Apply, Case, Cast, Constant, Fail, Field, Op, is_null, named
from polars_fe.ops.dates import Calendar, Moment
from polars_fe.ops.models import Scorecard, Total, WeightedSum
from polars_fe.ops.simpler import rounded_to_float32
from polars_fe.ops.tables import Table
from polars_fe.ops.text import Matches, Text
from polars_fe.ops.walk import Lowering

_OPERANDS = 100
"""Engines limit the depth of an expression and the arguments of a function."""
_LEAST_LOG = -745.0
"""A number with a lower logarithm rounds to 0."""
_OPERATORS = {
    **{symbol: f"{{}} {symbol} {{}}" for symbol in ("+", "-", "<", "<=", ">", ">=", "=", "<>")},
    "and": "{} AND {}",
    "or": "{} OR {}",
    "not": "NOT {}",
    "concat": "{} || {}",
    "negate": "-1 * {}",
}


class InSql(Lowering[Term]):
    def __init__(self, query: Query) -> None:
        super().__init__()
        self._query, self._dialect, self._literal = query, query.dialect, query.dialect.literal
        self._tables, self._texts = Tables(query), Texts(query)
        self._as_double: dict[Term, Term] = {}

    def keep(self, op: Op, form: Term) -> Term:
        return form if isinstance(op, Constant) else self._query.bind(form)

    def form(self, op: Op, operands: Sequence[Term]) -> Term | None:
        match op:
            case Field():
                return self._query.bind(operands[0], op.name) if operands else self._read(op)
            case Constant():
                is_untyped = op.item is None or (op.dtype.is_float() and self._dialect.name == "postgres")
                return self._dialect.cast(self._literal(op.item), op.dtype) if is_untyped else self._literal(op.item)
            case Apply():
                return self._function(op, operands)
            case Cast():
                return self._cast(op.operands[0], op.dtype)
            case Case():
                branches = zip(operands[:-1:2], operands[1::2], strict=True)
                return case(branches, None if is_null(op.operands[-1]) else operands[-1])
            case Table():
                term = self._tables.term(op, self._present(op.operands[0]))
                is_untyped = not op.values.count() or (op.dtype.is_float() and self._dialect.name == "postgres")
                return self._dialect.cast(term, op.dtype) if is_untyped else term
            case Scorecard():
                parts = zip(op.names, operands, strict=True)
                return self._sum([self._query.bind(points, f"{name[:20]} points") for name, points in parts])
            case Total():
                return self._sum(operands)
            case WeightedSum():
                return self._sum(self.all([x * weight for x, weight in zip(op.operands, op.weights, strict=True)]))
            case Fail():
                return self._failing(op, *operands)
            case Calendar():
                return taken_apart(op, self.kept(op.operands[0]), self._dialect)
            case Moment():
                return put_together(op, list(map(self.kept, op.operands)), self._dialect)
            case Matches():
                return self._texts.matches(op, self.kept(op.operands[0]))
            case Text():
                return self._texts.function(op, self.kept(op.operands[0]))
        return None

    def _read(self, x: Field) -> Term:
        column, cast = self._query.source(x.name), self._dialect.cast
        if kind_of(x.dtype) == "text":
            if self._dialect.name == "postgres":  # A cast would drop the padding of char(n).
                column = case([(infix("{} IS NOT NULL", column), call("CONCAT", column))])
            else:
                column = cast(column, TEXT)
        if not x.dtype.is_numeric():
            return self._query.bind(column, x.name)
        if self._dialect.name == "sqlite":  # Any column may hold text, and a cast would read a blank as 0.
            read = infix("CAST({} AS NUMERIC)", column)
            column = case([(infix("{} = {}", read, column), read)])
        number = self._without_nan(cast(column, FLOAT))
        if x.dtype.is_float():
            return self._query.bind(number, x.name)
        # Whole numbers at fit may be floats in the table.
        own = self._query.bind(case([(infix("{} IS NOT NULL", number), column)]), x.name)
        self._as_double[own] = self._query.bind(number, x.name)
        return own

    def _present(self, op: Op) -> Term:
        """As a working column, with null for NaN."""
        return self._query.bind(self.kept(op.value))

    def _without_nan(self, x: Term) -> Term:
        """`x` with null for NaN. Some dialects name `x` twice."""
        if self._dialect.name == "sqlite":  # It has no NaN.
            return x
        if self._dialect.nan_equals_itself:
            return call("NULLIF", x, self._dialect.cast(self._literal("NaN"), FLOAT))
        return case([(closed("NOT IS_NAN({})", x), x)])

    def _function(self, op: Apply, operands: Sequence[Term]) -> Term | None:
        function, first = op.function, op.operands[0]
        if op.dtype == WHOLE and function in ("+", "*"):
            return infix(f"{{}} {function} {{}}", self._dialect.cast(operands[0], WHOLE), operands[1])
        if function in _OPERATORS:
            return infix(_OPERATORS[function], *operands)
        match function:
            case "value":
                return self._without_nan(operands[0] if self._dialect.nan_equals_itself else self.kept(first))
            case "missing":
                return infix("{} IS NULL", self(first.value))
            case "fill":
                return call("COALESCE", self(first.value), *operands[1:])
            case "abs":
                return call("ABS", operands[0])
            case "*" | "/":
                return self._product(op, *op.operands)
            case "%":
                bottom = call("NULLIF", operands[1], self._literal(0))
                if self._dialect.name == "bigquery":
                    return call("MOD", operands[0], bottom)
                return infix("{} % {}", operands[0], bottom)
            case "greatest" | "least" if op.dtype.is_float():
                return self._extreme(function, [self.kept(each) for each in op.operands])
            case "floor" | "ceil" | "sqrt" | "ln" | "exp" | "sin" | "cos":
                return self._curve(function, self._present(first))
            case "pow":
                return self._power(*map(self._present, op.operands))
        return None

    def _product(self, op: Apply, left: Op, right: Op) -> Term:
        can_underflow = self._dialect.name == "postgres" and not (_is_ordinary(left) and _is_ordinary(right))
        x, y = (self.kept(each) if can_underflow else self(each) for each in (left, right))
        if op.function == "*":
            result, log = infix("{} * {}", x, y), infix("{} + {}", _log_size(x), _log_size(y))
        else:
            bottom = y if right.is_never_zero else call("NULLIF", y, self._literal(0))
            result, log = infix("{} / {}", x, bottom), infix("{} - {}", _log_size(x), _log_size(y))
        return self._or_zero(log, result) if can_underflow else result

    def _or_zero(self, log: Term, result: Term) -> Term:
        """In PostgreSQL it is an error if a result rounds to 0."""
        return case([(infix("{} < {}", log, self._literal(_LEAST_LOG)), self._literal(0.0))], result)

    def _curve(self, function: str, x: Term) -> Term:
        result, number = call(function.upper(), x), self._literal
        match function:
            case "sin" | "cos":
                return case([(closed("ABS({}) < {}", x, number(math.inf)), result)])
            case "sqrt":
                return case([(infix("{} >= 0", x), result)])
            case "ln":
                return case([(infix("{} > 0", x), result), (infix("{} = 0", x), number(-math.inf))])
            case "exp":
                overflows = infix("{} > 709.78", x), number(math.inf)
                underflows = infix("{} < {}", x, number(_LEAST_LOG)), number(0.0)
                return case([overflows, underflows], result)
        # Spark gives a BIGINT, which would overflow.
        return case([(closed("ABS({}) < {}", x, number(2.0**52)), self._dialect.cast(result, FLOAT))], x)

    def _power(self, base: Term, power: Term) -> Term:
        result = call("POWER", base, power)
        if self._dialect.name == "postgres":
            result = self._or_zero(infix("{} * {}", power, _log_size(base)), result)
        infinite = infix("{} = 0 AND {} < 0", base, power), self._literal(math.inf)
        is_fraction = infix("{} > {}", power, self._curve("floor", power))
        undefined = infix("{0} < 0 AND {0} > {1} AND {2}", base, self._literal(-math.inf), is_fraction)
        missing = infix("{} IS NULL OR {} IS NULL OR {}", base, power, undefined), self._literal(None)
        return case([missing, infinite], result)

    def _extreme(self, function: str, terms: Sequence[Term]) -> Term:
        name = {"greatest": "MAX", "least": "MIN"}[function] if self._dialect.name == "sqlite" else function.upper()
        worst = self._literal(-math.inf if function == "greatest" else math.inf)
        result = terms[0]
        for start in range(1, len(terms), _OPERANDS):
            some = [self._query.bind(result) if start > 1 else result, *terms[start : start + _OPERANDS]]
            if self._dialect.extremes_skip_null:
                result = call(name, *some)
            else:
                best = call(name, *(call("COALESCE", each, worst) for each in some))
                result = case([(infix("{} IS NOT NULL", call("COALESCE", *some)), best)])
        return result

    def _sum(self, terms: Sequence[Term]) -> Term:
        """Added from the left."""
        result = terms[0]
        for start in range(1, len(terms), _OPERANDS):
            some = [result, *terms[start : start + _OPERANDS]]
            result = self._query.bind(infix(" + ".join(["{}"] * len(some)), *some), "total")
        return result

    def _cast(self, op: Op, dtype: pl.DataType) -> Term | None:
        x, kinds, cast = self(op), (kind_of(op.dtype), kind_of(dtype)), self._dialect.cast
        if op.dtype == pl.Null:
            return cast(self._literal(None), dtype)
        if kinds == ("boolean", "number"):  # PostgreSQL casts a Boolean to no other number.
            whole = closed("CAST({} AS INTEGER)", x)
            return cast(whole, dtype) if dtype.is_float() else whole
        if kinds[0] != kinds[1]:
            return None
        if dtype == pl.Float32:
            return self(rounded_to_float32(named("wide", op.cast(FLOAT))))
        if dtype.is_float() and not op.dtype.is_float():
            return self._as_double.get(x) or cast(x, FLOAT)
        if dtype.is_integer() and op.dtype.is_float():
            x = self._present(op)
            return cast(case([(infix("{} < 0", x), call("CEIL", x))], call("FLOOR", x)), WHOLE)
        return x

    def _failing(self, op: Fail, result: Term, wrong: Term, shown: Term) -> Term:
        before, _, after = op.problem.partition("{}")
        value = call("COALESCE", self._dialect.cast(shown, TEXT), self._literal("null"))
        message = infix("{} || {} || {}", self._literal(f"column {op.column!r}: {before}"), value, self._literal(after))
        if self._dialect.raises:
            return case([(wrong, call(self._dialect.raises, message))], result)
        # The others cannot raise an error, but they can be asked for the impossible.
        failure = call("JSON_EXTRACT", self._literal("{}"), message) if self._dialect.name == "sqlite" else message
        return case([(infix("{} = 0", case([(wrong, self._dialect.cast(failure, WHOLE))], self._literal(0))), result)])


def _log_size(x: Term) -> Term:
    return closed("LN(ABS(NULLIF({}, 0)))", x)


def _is_ordinary(op: Op) -> bool:
    """Whether it is known to be 0 or of a size that no product of two such could lose."""
    match op:
        case Constant(item=item):
            return not item or 1e-100 < abs(item) < 1e100
        case Field(operands=(source,)) | Apply(function="value" | "negate" | "abs", operands=(source,)):
            return _is_ordinary(source)
        case Apply(function="+" | "-"):
            return any(isinstance(each, Constant) and each.item and _is_ordinary(each) for each in op.operands)
        case Cast(operands=(source,)):
            return source.dtype != FLOAT
        case Table():
            sizes = op.values.abs()
            return bool(((sizes == 0) | sizes.is_between(1e-100, 1e100)).all())
    return False
