"""Operations as polars expressions. These forms define the bits that the other runtimes follow."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.division import divide, divisor
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import pick, position
from polars_fe.columns.plan import Plan
from polars_fe.columns.scalars import literal
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import (
    FLAG,
    FLOAT,
    UNKNOWN,
    Alike,
    Apply,
    Case,
    Cast,
    Constant,
    Fail,
    Field,
    Op,
    Opaque,
    constant,
    is_null,
)
from polars_fe.ops.dates import DAY, Calendar, Moment
from polars_fe.ops.models import WeightedSum
from polars_fe.ops.simpler import TAIL
from polars_fe.ops.tables import Bucketize, Interpolate, Lookup, Pick, Table
from polars_fe.ops.text import Matches, Text, by_replacement
from polars_fe.ops.walk import Lowering
from polars_fe.runtime.callbacks import map_columns, raise_where
from polars_fe.runtime.frames import collect
from polars_fe.runtime.unstable import intervals

# Up to here, comparing a column with every cut is faster than searching the cuts for each row.
_FEW_CUTS = 16
_FEW_BRANCHES = 8
_FEW_LEVELS = 4
_FEW_ROWS = 5_000

_FUNCTIONS: Mapping[str, Callable[..., pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
    "abs": pl.Expr.abs,
    "floor": pl.Expr.floor,
    "ceil": pl.Expr.ceil,
    "sqrt": pl.Expr.sqrt,
    "ln": pl.Expr.log,
    "log1p": pl.Expr.log1p,
    "exp": pl.Expr.exp,
    "sin": pl.Expr.sin,
    "cos": pl.Expr.cos,
    "tan": pl.Expr.tan,
    "ln32": pl.Expr.log,
    "exp32": pl.Expr.exp,
    "pow": pl.Expr.pow,
    "logistic": lambda x: 1.0 / ((-x).exp() + 1),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "greatest": pl.max_horizontal,
    "least": pl.min_horizontal,
    "concat": operator.add,
}


def fields(plan: Plan, names: Iterable[str]) -> dict[str, Field]:
    """These columns of a plan, and its hidden ones."""
    found = {}
    for x in map(plan.column, [*names, *plan.hidden]):
        may_be_nan = x.dtype.is_float() and x.name not in plan.finite
        found[x.name] = Field(name=x.name, dtype=x.dtype, expr=x.expr, may_be_nan=may_be_nan)
    return found


def expression(op: Op, plan: Plan | None = None, verb: str = "") -> pl.Expr:
    """Without a plan for its working columns, parts that are used twice are written twice."""
    return _InPolars(plan, verb)(op)


def expressions(ops: Mapping[str, Op], plan: Plan, verb: str) -> dict[str, pl.Expr]:
    lowering = _InPolars(plan, verb)
    forms = lowering.all(list(ops.values()))
    return {name: plan.keep(form, _known(op)) for (name, op), form in zip(ops.items(), forms, strict=True)}


def for_each_column(op: Op, columns: int, plan: Plan, verb: str) -> list[pl.Expr]:
    """An operation whose `Alike` leaves stand for so many columns, as an expression for each column."""
    return _InPolars(plan, verb).again(op, lambda leaf: leaf.expr_at if isinstance(leaf, Alike) else None, columns)


def evaluate(build: Callable[[Field], Op], values: pl.Series) -> pl.Series:
    """An operation of one column, on these values."""
    rows = values.to_frame("x")
    plan = Plan(rows.schema)
    plan.write(expressions({"result": build(Field.of(plan.column("x")))}, plan, ""))
    return collect(plan.apply(rows, ["x", "result"]))["result"].alias("")


def _known(op: Op) -> pl.DataType | None:
    return None if op.dtype in (UNKNOWN, pl.Null) else op.dtype


class _InPolars(Lowering[pl.Expr]):
    def __init__(self, plan: Plan | None, verb: str) -> None:
        super().__init__()
        self._plan, self._verb = plan, verb

    def keep(self, op: Op, form: pl.Expr) -> pl.Expr:
        is_free = isinstance(op, Constant) or (isinstance(op, Alike) and (op.is_constant or op.values is None))
        return form if self._plan is None or is_free else self._plan.keep(form, _known(op))

    def form(self, op: Op, operands: Sequence[pl.Expr]) -> pl.Expr | None:
        match op:
            case Apply():
                return self._function(op, operands)
            case Alike():
                return op.expr_at(0)
            case Field():
                return self.kept(op.operands[0]) if op.expr is None else op.expr
            case Constant():
                return constant(op.item, op.dtype) if op.exact is None else literal(op.exact)
            case Cast():
                is_time = op.operands[0].dtype.is_temporal() and op.dtype.is_numeric()
                return (operands[0].to_physical() if is_time else operands[0]).cast(op.dtype, strict=op.strict)
            case Case():
                return self._case(op, operands)
            case Table():
                return self._table(op)
            case Interpolate():
                return self._in_numpy(lambda x: _interpolated(x, op.knots, op.values), operands[0])
            case WeightedSum():
                terms = (x * weight for x, weight in zip(operands, op.weights, strict=True))
                return pl.sum_horizontal(terms, ignore_nulls=False)
            case Fail():
                return self._failing(op, *operands)
            case Calendar():
                return _taken_apart(op, operands[0])
            case Moment():
                return _put_together(op.dtype, *(each.cast(pl.Int64) for each in operands))
            case Matches():
                return operands[0].str.contains(f"^(?:{op.pattern.regex})$")
            case Text():
                return _of_text(op, operands[0])
            case Opaque():
                return op.in_polars([self._column(each, working=op.needs_columns) for each in op.operands])
        return None

    def _column(self, op: Op, *, working: bool = False) -> Column:
        """For code that may name it many times."""
        form = self.kept(op)
        if isinstance(op, Constant) and op.dtype == FLOAT:
            form = form.cast(FLOAT)
        if working and self._plan is not None:
            form = self._plan.keep(form, _known(op))
        return Column(op.name if isinstance(op, Field) else "", form, op.dtype)

    def _function(self, op: Apply, operands: Sequence[pl.Expr]) -> pl.Expr:
        first = op.operands[0]
        match op.function:
            case "value":
                return self._column(first).value
            case "missing":
                return Column("", operands[0], first.dtype).missing if first.may_be_nan else operands[0].is_null()
            case "finite":
                return operands[0].is_finite().fill_null(False)
            case "fill":
                others = operands[1] if len(operands) == 2 else pl.coalesce(operands[1:])
                return self._column(first).filled(others) if first.may_be_nan else operands[0].fill_null(others)
            case "clip":
                limits = (None if is_null(each) else self(each) for each in op.operands[1:])
                return operands[0].clip(*limits)
            case "/":
                return self._quotient(*op.operands)
            case "%":
                top, bottom = map(self.kept, op.operands)
                return top.abs() % bottom.abs() * top.sign()
            case "round":
                return operands[0].round(op.operands[1].item)  # type: ignore[attr-defined]
            case "expm1":
                half = self.keep(op, operands[0].clip(-80) / 2)
                return 2 * half.sinh() * half.exp()
            case "normal_score":
                return self._in_numpy(_normal_scores, operands[0])
        return _FUNCTIONS[op.function](*operands)

    def _quotient(self, top: Op, bottom: Op) -> pl.Expr:
        is_constant = isinstance(bottom, Constant) or (isinstance(bottom, Alike) and bottom.is_constant)
        if bottom.is_never_zero and not is_constant:
            return self(top) / self(bottom)
        if is_constant and bottom.is_never_zero:
            return self.kept(top) / divisor(self.kept(top), self(bottom))
        return divide(self.kept(top), self.kept(bottom))

    def _case(self, op: Case, operands: Sequence[pl.Expr]) -> pl.Expr:
        branches = list(zip(operands[:-1:2], operands[1::2], strict=True))
        results = op.operands[1::2]
        if len(branches) > _FEW_BRANCHES and all(isinstance(each, Constant) and not is_null(each) for each in results):
            # A flat list, where a chain would be as deep as it is long.
            return pl.coalesce(*(pl.when(condition).then(result) for condition, result in branches), operands[-1])
        chain: Any = pl
        for condition, result in branches:
            chain = chain.when(condition).then(result)
        found: pl.Expr = chain.otherwise(operands[-1])
        return found

    def _table(self, op: Table) -> pl.Expr:
        if isinstance(op, Pick):
            return pick(op.values, self(op.operands[0]))
        x = self._column(op.operands[0])
        if isinstance(op, Lookup) and _has_few_numbers(op):
            *values, otherwise = (
                constant(value, op.dtype) if op.dtype == FLAG else pl.lit(value, op.dtype) for value in op.values
            )
            for level, value in zip(op.levels, values, strict=True):
                otherwise = pl.when(x.expr == constant(level, x.dtype)).then(value).otherwise(otherwise)
            return otherwise
        if isinstance(op, Lookup):
            place = position(x, op.levels, self._kept_places)
            return place if op.gives_places else pick(op.values, place.fill_null(op.levels.len()))
        assert isinstance(op, Bucketize)
        if op.dtype.is_numeric() or op.dtype == pl.Boolean:
            return _by_interval(op, x, op.values)
        return pick(op.values, _by_interval(op, x, pl.Series(np.arange(op.values.len(), dtype=np.uint32))))

    def _kept_places(self, places: pl.Expr) -> pl.Expr:
        return places if self._plan is None else self._plan.keep(places, pl.UInt32())

    def _failing(self, op: Fail, result: pl.Expr, wrong: pl.Expr, shown: pl.Expr) -> pl.Expr:
        def error(values: pl.Series) -> FeatureError:
            return FeatureError(op.problem.replace("{}", quote(dict.fromkeys(values)), 1), column=op.column)

        return pl.when(raise_where(self._verb, shown, wrong, error)).then(result)

    def _in_numpy(self, function: Callable[[Floats], Floats], x: pl.Expr) -> pl.Expr:
        def call(batch: pl.DataFrame) -> pl.Series:
            return pl.Series(function(batch["x"].to_numpy()), nan_to_null=True)

        return map_columns(self._verb, call, {"x": x}, FLOAT, rowwise=True)


def _taken_apart(op: Calendar, x: pl.Expr) -> pl.Expr:
    dtype = op.operands[0].dtype
    x = x.dt.total_microseconds().cast(pl.Datetime("us")) if dtype == pl.Duration else x
    x = x.dt.convert_time_zone("UTC") if kind_of(dtype) == "zoned datetime" else x
    if op.part == "clock":
        return ((x if dtype == pl.Time else x.dt.time()).to_physical() // 1000).cast(FLOAT)
    found: pl.Expr = x.dt.date().to_physical() if op.part == "days" else getattr(x.dt, op.part)()
    return found.cast(op.dtype)


def _put_together(dtype: pl.DataType, days: pl.Expr, clock: pl.Expr) -> pl.Expr:
    if isinstance(dtype, pl.Datetime):
        return (days * int(DAY) + clock).cast(pl.Datetime("us", dtype.time_zone)).cast(dtype)
    return (days if dtype == pl.Date else clock * 1000).cast(dtype)


def _of_text(op: Text, x: pl.Expr) -> pl.Expr | None:
    match op.function:
        case "before" | "after":
            return x.str.splitn(op.old, 2).struct[int(op.function == "after")]
        case "replace":
            return x.str.replace_many([op.old], [op.new])
        case "strike":
            return x.str.replace_all(f"[{op.old}]", op.new)
        case "translate":
            return x.str.replace_many({old: new for new, olds in by_replacement(op).items() for old in olds})
        case "trim":
            return x.str.strip_chars(op.old)
        case "extract":
            return x.str.extract(op.old)
        case "length":
            return x.str.len_chars().cast(FLOAT)
        case "number" | "integer" | "digits":
            return x.cast(op.dtype)
    return None


def _has_few_numbers(op: Lookup) -> bool:
    """Whether comparing a column with each level is faster than searching the levels, and gives the same."""
    levels, dtype = op.levels, op.operands[0].dtype
    is_plain = levels.dtype == dtype and (dtype.is_float() or dtype.is_integer()) and not levels.has_nulls()
    return is_plain and 0 < levels.len() <= _FEW_LEVELS and (op.dtype.is_numeric() or op.dtype == pl.Boolean)


def _by_interval(op: Bucketize, x: Column, by_slot: pl.Series) -> pl.Expr:
    # Typed literals are slow to build. Plain ones take the dtype of `x` or of `ordinary`, which holds them.
    values, cuts = by_slot.to_list(), op.cuts
    chain: Any = pl.when(x.missing).then(values[-1])
    for slot, code in enumerate(op.special, len(cuts) + 1):
        chain = chain.when(x.expr == code).then(values[slot])
    if len(cuts) > _FEW_CUTS and x.dtype.is_float():
        breaks, firsts = np.unique(cuts, return_index=True)
        interval = intervals(x.expr, breaks.tolist(), right_closed=op.closed == "right")
        ordinary = pick(by_slot[np.append(firsts, len(cuts))], interval)
    else:
        below = x.expr.lt if op.closed == "left" else x.expr.le
        for slot, cut in enumerate(cuts):
            chain = chain.when(below(cut)).then(values[slot])
        ordinary = pl.lit(values[len(cuts)], by_slot.dtype)
    result: pl.Expr = chain.otherwise(ordinary)
    return result


def _interpolated(x: Floats, knots: Floats, values: Floats) -> Floats:
    knots, firsts, copies = np.unique(knots, return_index=True, return_counts=True)
    reached, left = values[firsts], values[firsts + copies - 1]
    width, rise = np.append(np.diff(knots), 1), np.append(reached[1:] - left[:-1], 0)
    on_knot = (reached + left) / 2
    on_knot[0], on_knot[-1] = values[0], values[-1]
    inside = x.clip(knots[0], knots[-1])
    if len(x) <= _FEW_ROWS:
        knot = np.searchsorted(knots, inside, side="right") - 1
    else:  # polars takes longer to start, but searches several times as fast.
        knot = pl.Series(knots).search_sorted(pl.Series(inside), side="right").to_numpy().astype(np.intp) - 1
    past = inside - knots[knot]
    return np.where(past == 0, on_knot[knot], past / width[knot] * rise[knot] + left[knot])


def _normal_scores(shares: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(shares.clip(TAIL, 1 - TAIL)))
