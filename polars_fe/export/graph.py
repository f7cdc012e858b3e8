"""A fitted pipeline as one tree of operations, handed step by step to a runtime."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import Lineage, Stage
from polars_fe.engine.scoring import in_order
from polars_fe.errors import FeatureError, error_context, quote, raise_all
from polars_fe.export.portable import CURVES, Portable
from polars_fe.ops.core import FLOAT, UNKNOWN, Cast, Field, Op, case, named
from polars_fe.ops.dates import DAY, Calendar, Moment
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.walk import Lowering

_EPOCH = datetime(1970, 1, 1)


class Graph(NamedTuple):
    inputs: dict[str, Field]
    made: dict[str, Op]
    """The columns of the result that the steps write."""


def translate(
    chain: Chain,
    lineage: Lineage,
    runtime: Lowering[Any],
    name: str,
    inexact: Collection[str] = CURVES,
    ids: Collection[str] = (),
) -> Graph:
    """Give `runtime` every output. `inexact` are the functions whose last bit there may differ from polars'.

    `ids` are the declared ones that the runtime has besides the inputs. It is only asked whether they are missing.
    """
    inputs = {each: Field(name=each, dtype=_dtype_at_fit(lineage, each)) for each in chain.in_order(lineage.inputs)}
    # A runtime may hold a Float32 in a double.
    columns: dict[str, Op] = {}
    for each, x in inputs.items():
        columns[each] = x.cast(FLOAT).cast(x.dtype) if x.dtype == pl.Float32 else x
    for each in ids:
        dtype = FLOAT if chain.dtypes.get(each, UNKNOWN).is_float() else UNKNOWN
        columns.setdefault(each, Field(name=each, dtype=dtype))
    portable, given, refusals = Portable(inexact), dict(columns), list[FeatureError]()
    for stage in lineage.stages:
        if stage.fitted.idle:
            continue
        try:
            with error_context(stage.fitted.step.verb):
                with refusing(name):
                    ops = stage.operations(columns)
                for column, op in _unless_blank(ops, stage, given).items():
                    with error_context(column=column), refusing(name):
                        columns[column] = portable(named(column, op.value))
                        runtime(columns[column])
        except FeatureError as error:
            # The later steps are tried as if this one's outputs were inputs.
            refusals.append(error)
            for output in stage.fitted.outputs:
                columns[output.name] = Field(name=output.name, dtype=output.dtype)
        if stage.final_result is not None:
            given = stage.final_result.result(given, columns)
            columns = dict(given)
    raise_all(refusals, "steps cannot be exported")
    made = lineage.made
    return Graph(inputs, {each: columns[each] for each in result_names(chain, lineage, list(inputs)) if each in made})


def result_names(chain: Chain, lineage: Lineage, present: Sequence[str]) -> list[str]:
    """The columns of the result of `transform`, in order, for a frame with the columns `present`."""
    names: Collection[str] = present
    given = dict.fromkeys(present)
    for stage in lineage.stages:
        with error_context(stage.fitted.step.verb):
            names = stage.names_after(names)
        if stage.final_result is not None:
            stage.final_result.check_names(given)
            names = given = stage.final_result.result(given, dict.fromkeys(names))
    return in_order(names, chain.result_columns)


def _unless_blank(ops: dict[str, Op], stage: Stage, given: Mapping[str, Op]) -> dict[str, Op]:
    if stage.final_result is None or not (tested := stage.final_result.blank_test(given)):
        return ops
    is_blank = named("is blank", reduce(operator.and_, [given[each].missing for each in tested]))
    return {column: op.only_if(~is_blank) for column, op in ops.items()}


def _dtype_at_fit(lineage: Lineage, name: str) -> pl.DataType:
    return next(stage.fitted.schema[name] for stage in lineage.stages if name in stage.reads)


@contextmanager
def refusing(runtime: str) -> Iterator[None]:
    """Turn a `NoForm` into the error that a user sees."""
    try:
        yield
    except NoForm as error:
        problem = f"{error} has no {runtime} form".lstrip()
        raise FeatureError(f"{problem}; compute it before the pipeline, or use `transform`") from None


# For ONNX and PMML, which hold every value but text in a double.


def is_text(dtype: pl.DataType) -> bool:
    return kind_of(dtype) == "text"


def as_double(value: Any) -> float:
    """A date counts days since 1970, a datetime microseconds since then, and a time or duration microseconds."""
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value)
    if isinstance(value, datetime) and value.tzinfo is None:
        return float((value - _EPOCH) // timedelta(microseconds=1))
    if isinstance(value, timedelta):
        return float(value // timedelta(microseconds=1))
    if type(value) is date:
        return float((value - _EPOCH.date()).days)
    if isinstance(value, Decimal) or (isinstance(value, int | float) and float(value) == value):
        return float(value)
    raise NoForm(f"the value {quote([value])}")


def changes_nothing(cast: Cast) -> bool:
    """Whether the operand, as it is held, is already the result."""
    source, target = cast.operands[0].dtype, cast.dtype
    if target == pl.Float32 or (target.is_integer() and not (source.is_integer() or source == pl.Boolean)):
        return False
    return kind_of(source) == kind_of(target) or (source == pl.Boolean and target.is_numeric())


def in_doubles(op: Calendar | Moment) -> Op | None:
    """What takes a moment apart or puts it together, as arithmetic on the number that `as_double` makes of it."""
    if isinstance(op, Moment):
        days, clock = op.operands
        return days if op.dtype == pl.Date else clock if op.dtype == pl.Time else days * DAY + clock
    if op.part not in ("days", "clock"):
        return None
    held = Field(name="moment", dtype=FLOAT, operands=op.operands)
    if op.operands[0].dtype in (pl.Date, pl.Time):
        return held
    days = (held / DAY).floor()
    days = case([(days * DAY > held, days - 1)], days)  # The quotient of a day's last instants may be rounded up.
    return days if op.part == "days" else held - days * DAY
