"""Operations in terms of simpler ones, for the runtimes that have no form of their own for them."""

import math
import operator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.ops.core import FLAG, Apply, Constant, Joined, Op, as_op, case, named
from polars_fe.ops.dates import Calendar, Civil, in_arithmetic
from polars_fe.ops.models import Ranking, Reason, Total, WeightedSum
from polars_fe.ops.tables import Interpolate, bucketize, look_up, pick
from polars_fe.ops.text import Text, in_other_functions

TAIL = 1e-7
"""The normal scores stop at this share, about ±5.2."""
FLOAT32_LIMIT = 2.0**128 - 2.0**103
"""The least number that rounds to infinity."""
_SPLIT = 2.0**29 + 1
_NEAR_ZERO = 1e-5
_MOST_TERMS = 20_000


class NoForm(Exception):
    """An operation that a runtime cannot express. The message is the part of its step that is at fault, if any."""


def check_size(terms: int) -> None:
    """Refuse to spell out a model that would take minutes to compile, and score a record no sooner than its kernel."""
    if terms > _MOST_TERMS:
        raise NoForm(f"a model of {terms:,} terms, which is over {_MOST_TERMS:,},")


def simpler(op: Op) -> Op:
    match op:
        case Apply():
            return _function(op, *op.operands)
        case WeightedSum():
            return reduce(operator.add, (x * weight for x, weight in zip(op.operands, op.weights, strict=True)))
        case Total():
            return reduce(operator.add, op.operands)
        case Ranking():
            return as_op(None)
        case Reason(operands=(Ranking() as ranking,)):
            return ranking.reasons[op.rank]
        case Interpolate():
            return _interpolated(op, op.operands[0])
        case Calendar() | Civil() if (found := in_arithmetic(op)) is not None:
            return found
        case Text() if (found := in_other_functions(op)) is not None:
            return found
        case Joined():
            remedy = "make its columns with `transform`, and export the steps after it, as in `pipe[1:]`"
            raise FeatureError(f"reads another table, so it cannot be exported; {remedy}")
    raise NoForm(getattr(op, "what", ""))


def _function(op: Apply, x: Op, *others: Op) -> Op:
    match op.function, others:
        case "finite", ():
            return (abs(x) < np.inf).fill(as_op(False, FLAG))
        case "clip", (low, high):
            limits = [(x < low, low), (x > high, high)]
            return case([each for each in limits if not (isinstance(each[1], Constant) and each[1].item is None)], x)
        case "greatest" | "least", _:
            return reduce(lambda best, other: _better(op, best, other), others, x)
        case "exp32", ():
            return x.exp().cast(op.dtype)
        case "ln32", ():  # polars divides by the logarithm of e, which in Float32 is not 1.
            return (x.ln().cast(op.dtype) / float(np.float32(np.log(float(np.float32(math.e)))))).cast(op.dtype)
        case "log1p", ():
            return case([(abs(x) < _NEAR_ZERO, x * (1 - x * (0.5 - x / 3)))], (x + 1).ln())
        case "expm1", ():
            return case([(abs(x) < _NEAR_ZERO, x * (1 + x * (0.5 + x / 6)))], x.exp() - 1)
        case "tan", ():
            return x.sin() / x.cos()
        case "logistic", ():
            return 1 / ((-x).exp() + 1)
        case "round", (Constant(item=decimals),):
            return _rounded(x, 10.0**decimals)
        case "normal_score", ():
            return _normal_score(x)
    raise NoForm("")


def fits(number: Op, dtype: pl.DataType) -> Op:
    """Whether a dtype of whole numbers holds it, once its fraction is cut off."""
    least, greatest = map(int, pl.select(least=dtype.min(), greatest=dtype.max()).row(0))  # type: ignore[attr-defined]
    if dtype == pl.Int64 and number.dtype.is_integer() and number.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return as_op(True)  # Not every runtime can write these limits.
    if number.dtype.is_integer():
        return (number >= least) & (number <= greatest)
    above = number.number > float(least - 1) if float(least - 1) < least else number.number >= float(least)
    return above & (number.number < float(greatest + 1))


def rounded_to_float32(number: Op) -> Op:
    """By Veltkamp's split, for a runtime that has no narrower float than a double."""
    x, fixed = number.value, 1.5 * 2.0**-97
    # Each branch has its own copy of a part, as a shared one would be computed for the rows that overflow it too.
    ordinary = x * _SPLIT - (x * _SPLIT - x)
    limits = [(x >= FLOAT32_LIMIT, np.inf), (x <= -FLOAT32_LIMIT, -np.inf), (abs(x) < 2.0**-126, x + fixed - fixed)]
    return replace(case(limits, ordinary), may_be_nan=False)


def _rounded(x: Op, unit: float) -> Op:
    """Engines differ on halves, but all round a sum to the even float, and those from 2^52 on are whole numbers."""
    scaled = x if unit == 1 else x.only_if(abs(x) < np.finfo(float).max.item() / unit) * unit
    shift = case([(abs(scaled) >= 2.0**52, 0.0), (scaled < 0, -(2.0**52))], 2.0**52)
    return scaled + shift - shift if unit == 1 else ((scaled + shift - shift) / unit).fill(x)


def _better(op: Apply, best: Op, other: Op) -> Op:
    wins = other > best if op.function == "greatest" else other < best
    return case([(wins | best.missing, other)], best)


def _normal_score(share: Op) -> Op:
    """A polynomial in ln(-ln(tail)) follows the inverse of the normal distribution to 1e-12."""
    from scipy.special import ndtri

    ends = np.log(-np.log([0.5, TAIL]))
    curve = np.polynomial.Chebyshev.interpolate(lambda u: ndtri(np.exp(-np.exp(u))), 20, ends)
    tail = case([(share > 0.5, 1 - share)], share).clip(TAIL)
    scaled = named("scaled", ((-tail.ln()).ln() - float(ends.mean())) / float(np.ptp(ends) / 2))
    below: Any
    below, *others = np.polynomial.chebyshev.cheb2poly(curve.coef)[::-1].tolist()
    for coefficient in others:
        below = below * scaled + coefficient
    return case([(share > 0.5, -below)], below)


def _interpolated(op: Interpolate, x: Op) -> Op:
    knots, firsts, copies = np.unique(op.knots, return_index=True, return_counts=True)
    reached, left = op.values[firsts], op.values[firsts + copies - 1]
    pieces = pl.Series(np.arange(len(knots) - 1)).extend_constant(None, 1)
    piece = named("piece", bucketize(x, knots[1:-1].tolist(), pieces))
    start, width, rise, base = (
        pick(pl.Series(each), piece) for each in (knots[:-1], np.diff(knots), reached[1:] - left[:-1], left[:-1])
    )
    result = (x - start) / width * rise + base
    if (tied := copies > 1).any():
        middles = pl.Series((reached + left)[tied] / 2).extend_constant(None, 1)
        result = look_up(x, pl.Series(knots[tied]), middles).fill(result)
    return case([(x <= float(knots[0]), float(op.values[0])), (x >= float(knots[-1]), float(op.values[-1]))], result)
