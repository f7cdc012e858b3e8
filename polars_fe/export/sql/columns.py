"""The SQL of the verbs that map one column to one column. Each function mirrors its step's `express`."""

import math
from collections.abc import Callable, Sequence
from functools import reduce, singledispatch
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.errors import FeatureError
from polars_fe.export.sql.scope import FLOAT, Scope, Value
from polars_fe.export.sql.terms import Term
from polars_fe.step.bases import StatisticStep
from polars_fe.step.protocol import Fitted, Step
from polars_fe.steps.binning.base import Binner
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import LevelGroups, rounded
from polars_fe.steps.clean.matching import held, kinds_by_type, listed_values
from polars_fe.steps.clean.values import MapValues, SetMissing
from polars_fe.steps.derive.groups import GroupDeviation
from polars_fe.steps.encode.frequency import EncodeFrequency, EncodeRare
from polars_fe.steps.encode.ordinal import EncodeOrdinal
from polars_fe.steps.encode.target import EncodeTarget
from polars_fe.steps.encode.woe import EncodeWoe
from polars_fe.steps.impute.missing import FlagMissing
from polars_fe.steps.impute.statistics import CentreFill, ImputeConstant, ImputeMode
from polars_fe.steps.outliers.fences import Fenced, OutlierClip, OutlierFlag, OutlierReplace
from polars_fe.steps.scale.curves import ScaleLog, ScaleLogistic
from polars_fe.steps.scale.likelihood import PowerCurve
from polars_fe.steps.scale.linear import LinearScaler, ScaleMinmax
from polars_fe.steps.scale.power import ScaleBoxcox, ScaleYeojohnson
from polars_fe.steps.scale.quantile import TAIL, ScaleQuantile


def no_sql_form(what: str = "") -> FeatureError:
    return FeatureError(f"{what}has no SQL form; compute it before the pipeline, or use `transform`")


@singledispatch
def express(step: Step[Any], x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    raise no_sql_form()


def _statistics(step: StatisticStep, x: Value, fitted: Fitted[Any], scope: Scope) -> Callable[[str], Term]:
    table = fitted.state.values[x.name]
    return lambda name: scope.statistic(fitted.state, table[name], fitted, fallback=step.fallback)


# Missing and wrong values


@express.register
def _fill(step: CentreFill | ImputeMode, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    own = x.term if step.moves_values or x.dtype.is_temporal() else x.number
    return own.fill_null(_statistics(step, x, fitted, scope)("fill"))


@express.register
def _constant(step: ImputeConstant, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    return x.term.fill_null(step.value)


@express.register
def _flag_missing(step: FlagMissing, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    return x.term.is_null()


@express.register
def _set_missing(step: SetMissing, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    def is_listed(given: Any) -> Term:
        values = listed_values(given)
        kinds = kinds_by_type(values)
        keys = _keys([each for each in values if kinds[type(each)] == kind_of(x.dtype)], x).values()
        return scope.respelled(x.term, keys).is_in(keys)

    if step.pattern is not None:
        raise no_sql_form("`pattern` ")
    if x.dtype == pl.Null:
        return x.term
    low, high = (
        limit if limit is None or x.dtype != pl.Float32 else rounded([limit], float32=True).item()
        for limit in step.between or (None, None)
    )
    wrong = [
        *([] if step.values is None else [is_listed(step.values)]),
        *([] if step.allowed is None else [~is_listed(step.allowed)]),
        *([] if low is None else [x.term < low]),
        *([] if high is None else [x.term > high]),
    ]
    return x.term.only_if(~reduce(or_, wrong)) if wrong else x.term


@express.register
def _map_values(step: MapValues, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    dtype, old = step.output_dtype(x.dtype), [key for key in step.mapping if key is not None]
    keys = {} if x.dtype == pl.Null else _keys(old, x)
    pairs = [(None, step.mapping.get(None)), *((key, step.mapping[old[place]]) for place, key in keys.items())]
    if step.default is not ...:
        return scope.lookup(x.term, pairs, dtype, step.default)
    if kind_of(dtype) == kind_of(x.dtype):
        return scope.lookup(x.term, pairs, dtype, x.term)
    unmapped = ~x.term.is_null() & ~scope.respelled(x.term, keys.values()).is_in(keys.values())
    return scope.raise_where(scope.lookup(x.term, pairs, dtype), unmapped, x, "`mapping` lacks this value")


def _keys(values: Sequence[Any], x: Value) -> dict[int, Any]:
    """By their place, those of the values that the column can hold, as it holds them."""
    return dict(held("values", values, x.dtype).fill_nan(None).drop_nulls().sort("index").iter_rows())


# Fences


@express.register
def _clip(step: OutlierClip, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    def between(lower: Term, upper: Term) -> Term:
        return scope.sql.case([(x.number < lower, lower), (x.number > upper, upper)], x.number)

    stats, table = _statistics(step, x, fitted, scope), fitted.state.values[x.name]
    clipped = between(stats("lower"), stats("upper"))
    if step.method == "range" or all(table[side].is_finite().all() for side in ("lower", "upper")):
        return clipped
    clipped = scope.bind(clipped, x.name)
    return scope.sql.case([(clipped.is_finite(), clipped)], between(stats("min"), stats("max")))


@express.register(OutlierFlag)
def _is_outlier(step: Fenced, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    stats = _statistics(step, x, fitted, scope)
    beyond = (x.number < stats("lower")) | (x.number > stats("upper"))
    return (beyond if step.method == "range" else beyond | ~x.number.is_finite()).fill_null(False)


@express.register
def _replace(step: OutlierReplace, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    fill = _statistics(step, x, fitted, scope)("fill") if isinstance(step.value, str) else step.value
    return scope.sql.case([(_is_outlier(step, x, fitted, scope), fill)], x.term)


# Scalers


@express.register
def _linear(step: LinearScaler, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    stats = _statistics(step, x, fitted, scope)
    scaled = (x.number - stats("center")) / stats("scale")
    low, high = step.between if isinstance(step, ScaleMinmax) else (0, 1)
    return scaled if (low, high) == (0, 1) else scaled * float(high - low) + float(low)


@express.register
def _deviation(step: GroupDeviation, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    return x.number - _statistics(step, x, fitted, scope)(step.center)


@express.register
def _log(step: ScaleLog, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    return _shifted_log(x.number, step.shift) / math.log(step.base)


@express.register
def _logistic(step: ScaleLogistic, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    return scope.sql.term(1.0) / (scope.exp(x.number * -1.0) + 1.0)


@express.register
def _power(step: ScaleBoxcox | ScaleYeojohnson, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    learned = fitted.state[x.name]
    if not learned.curves:
        return scope.sql.term(None)
    if isinstance(step, ScaleBoxcox):
        result = _along(learned.curves[0], _shifted_log(x.number, step.shift), scope)
    else:
        above, below = (_along(curve, _shifted_log(abs(x.number), 1), scope) for curve in learned.curves)
        result = scope.sql.case([(x.number >= 0, above)], below)
    return result if learned.constant is None else (x.number - learned.constant).only_if(~result.is_null())


@express.register
def _rank(step: ScaleQuantile, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    quantiles, number = fitted.state[x.name], scope.bind(x.number, x.name)
    knots, firsts, ties = (each.tolist() for each in np.unique(quantiles, return_index=True, return_counts=True))
    if len(knots) < 2:
        return scope.sql.term(0.0 if knots else None).only_if(~number.is_null())
    pieces = []
    for knot, following, first, tied in zip(knots, knots[1:], firsts, ties, strict=False):
        rank = (number - knot) / (following - knot) + (first + tied - 1)
        pieces.append(scope.sql.case([(number.eq(knot), first + (tied - 1) / 2)] if tied > 1 else [], rank))
    share = scope.search(number, knots[1:-1], pieces) / (len(quantiles) - 1)
    share = scope.sql.case([(number <= knots[0], 0.0), (number >= knots[-1], 1.0)], share)
    return share if step.distribution == "uniform" else _normal_score(scope.bind(share, x.name), scope)


def _normal_score(share: Term, scope: Scope) -> Term:
    """SQL lacks the inverse of the normal distribution, but a polynomial in ln(-ln(tail)) follows it to 1e-12."""
    from scipy.special import ndtri

    ends = np.log(-np.log([0.5, TAIL]))
    curve = np.polynomial.Chebyshev.interpolate(lambda u: ndtri(np.exp(-np.exp(u))), 20, ends)
    tail = scope.bind(scope.sql.case([(share > 0.5, scope.sql.term(1.0) - share)], share), "tail")
    log = (scope.sql.case([(tail < TAIL, TAIL)], tail).call("LN") * -1.0).call("LN")
    scaled = scope.bind((log - ends.mean()) / (np.ptp(ends) / 2), "scaled")
    highest, *others = np.polynomial.chebyshev.cheb2poly(curve.coef)[::-1].tolist()
    below = reduce(lambda total, coefficient: total * scaled + coefficient, others, scope.sql.term(highest))
    return scope.sql.case([(share > 0.5, -1.0)], 1.0) * scope.bind(below, "score")


def _shifted_log(x: Term, shift: float) -> Term:
    return (x + float(shift)).call("LN").only_if(x > -float(shift))


def _along(curve: PowerCurve, log: Term, scope: Scope) -> Term:
    rise = log - curve.anchor
    if curve.power:
        z = scope.bind(rise * curve.power)
        # Near 0, exp(z) - 1 would cancel.
        rise = scope.sql.case([(abs(z) < 1e-5, z * (z / 2.0 + 1.0))], scope.exp(z) - 1.0) / curve.power
    return rise * curve.gain + curve.offset


# Bins and levels


@express.register
def _binned(step: Binner | EncodeWoe, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    bins: Bins = fitted.state[x.name]
    if isinstance(step, Binner) and step.output != "woe":
        return _by_bin(x, bins, bins.index if step.output == "index" else bins.shown_labels, scope)
    if bins.unseen != "error":
        return _by_bin(x, bins, pl.Series(bins.evidence), scope)
    woe = scope.bind(_by_bin(x, bins, pl.Series(bins.evidence).set(pl.Series(bins.counts == 0), None), scope), x.name)
    return scope.raise_where(woe, woe.is_null(), x, "no training row was in the bin of this value")


def _by_bin(x: Value, bins: Bins, by_row: pl.Series, scope: Scope) -> Term:
    partition, by_slot = bins.partition, by_row[bins.bin_of_slot].to_list()
    if isinstance(partition, LevelGroups):
        levels, slots = partition.listed()
        *values, other = (by_slot[slot] for slot in slots)
        return scope.by_level(x.term, levels.extend_constant(None, 1), [*values, by_slot[-2]], by_row.dtype, other)
    cuts, codes = (rounded(each, float32=partition.float32).tolist() for each in (partition.cuts, partition.special))
    number = scope.bind(scope.as_float32(x.number) if partition.float32 else x.number, x.name)
    ordinary = scope.search(number, cuts, by_slot[: len(cuts) + 1], closed=partition.closed)
    special = [(None, by_slot[-2]), *zip(codes, by_slot[len(cuts) + 1 :], strict=False)]
    return scope.lookup(number, special, by_row.dtype, ordinary).cast(by_row.dtype)


@express.register
def _ordinal(step: EncodeOrdinal, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    return scope.position(x.term, fitted.state[x.name]).fill_null(-1).only_if(~x.term.is_null())


@express.register
def _frequency(step: EncodeFrequency, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    levels, values = fitted.state[x.name].select("level", "share" if step.normalize else "count")
    return scope.by_level(x.term, levels, values, step.output_dtype(x.dtype), 0)


@express.register
def _rare(step: EncodeRare, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    common, values = step.outcomes(fitted.state[x.name], x.dtype)
    *kept, other = values.to_list()
    return scope.lookup(x.term, zip([None, *common.to_list()], [None, *kept], strict=True), values.dtype, other)


@express.register
def _target_mean(step: EncodeTarget, x: Value, fitted: Fitted[Any], scope: Scope) -> Term:
    learned = fitted.state[x.name]
    return scope.by_level(x.term, learned.levels, learned.means.tolist(), FLOAT, learned.prior)
