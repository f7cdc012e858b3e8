"""Rewriting operations so that another runtime puts each row where polars does.

Arithmetic has the same bits everywhere, but functions such as ln do not, and a fit often puts a cut right on a value.
So a test of such a result is carried back, through the steps that only rise or fall, to the exact number before them.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.export.thresholds import Edges, carried_back
from polars_fe.ops.core import (
    FLOAT,
    Apply,
    Case,
    Cast,
    Comparison,
    Constant,
    Curve,
    Fail,
    Field,
    NarrowCurve,
    Op,
    Opaque,
    case,
)
from polars_fe.ops.in_polars import evaluate
from polars_fe.ops.models import Ranking, WeightedSum
from polars_fe.ops.simpler import NoForm, fits
from polars_fe.ops.tables import Bucketize, Interpolate, Lookup, Table, bucketize, look_up
from polars_fe.ops.walk import Lowering

CURVES: tuple[str, ...] = get_args(Curve)

_COMPARISONS = get_args(Comparison)
_ORDERINGS = ("<", "<=", ">", ">=", "greatest", "least")
_SMALL_WHOLES = range(-100, 101)
_RISING = ("value", "+", "clip", "sqrt", "ln", "log1p", "exp", "expm1", "logistic", "normal_score", "ln32", "exp32")
_DOMAINS = {"sqrt": 0.0, "ln": 0.0, "ln32": 0.0, "log1p": -1.0}
"""The least number at which each has a value."""
_TOLERANCE = 1e-12
"""Where a test cannot be carried back, a number this near a learned one is taken to equal it."""
_EXPM1_NOISE = 2.0**-50
"""polars' expm1 is a product, which does not always rise in its last bits."""


class _Monotone(NamedTuple):
    """An operation that only rises or only falls with one operand, as all others are constants."""

    place: int
    falls: bool


class Portable(Lowering[Op]):
    """It also spells out formulas, and computes what is constant."""

    def __init__(self, inexact_functions: Collection[str]) -> None:
        super().__init__()
        self._functions = {*inexact_functions, *get_args(NarrowCurve)}
        self._inexact: set[Op] = set()
        self._settled: set[Op] = set()
        self._plain: dict[Op, Op] = {}
        """What an operation was before its jumps were made steady."""
        self._in_formula = False

    def form(self, op: Op, operands: Sequence[Op]) -> Op:
        if op not in self._settled:
            op = self._rewritten(op, tuple(operands))
            self._settled.add(op)
        return op

    def _rewritten(self, op: Op, operands: tuple[Op, ...]) -> Op:
        if isinstance(op, Opaque) and op.meaning is not None:
            self._in_formula = True
            spelled = self(op.meaning(operands))
            self._in_formula = False
            return spelled
        if isinstance(op, Constant | Field) and not operands:
            return op
        if isinstance(op, Field):
            if isinstance(operands[0], Constant):
                return operands[0]
            op = replace(op, dtype=operands[0].dtype)
        if isinstance(op, Cast) and op.dtype.is_decimal() and operands[0].dtype.is_float():
            return operands[0]  # Outside polars, a sum of Decimals is a rounded float.
        op = op if operands == op.operands else replace(op, operands=operands)
        if all(isinstance(each, Constant) for each in operands) and not isinstance(op, Fail | Ranking):
            return Constant.of(evaluate(lambda _: op, pl.Series([0])))
        if isinstance(op, Apply) and op.function in _ORDERINGS and kind_of(operands[0].dtype) == "text":
            raise NoForm("the order of text, which each engine sorts in its own way,")
        if isinstance(op, Cast) and not op.strict and op.dtype.is_integer() and operands[0].dtype.is_numeric():
            return self(operands[0].only_if(fits(operands[0], op.dtype)).cast(op.dtype))
        if self._inexact.isdisjoint(operands):
            if isinstance(op, Interpolate | WeightedSum) or (isinstance(op, Apply) and op.function in self._functions):
                self._inexact.add(op)
            return op
        if isinstance(op, Table) or (isinstance(op, Apply) and op.function in _COMPARISONS):
            return self._steady(op)
        if getattr(op, "function", "") in ("floor", "ceil") or (isinstance(op, Cast) and op.dtype.is_integer()):
            return self._whole(op)
        if op.dtype.is_float():
            self._inexact.add(op)
        return self._with_steady_jumps(op) if isinstance(op, Interpolate) else op

    def _whole(self, op: Op) -> Op:
        """A rounding to whole numbers is a test at each of them, so the small ones go into a table."""
        x = source = op.operands[0]
        while source in self._inexact and (monotone := _monotone(source)):
            source = source.operands[monotone.place]
        if source in self._inexact and not isinstance(source, Case):
            return op
        edges = Edges.of(_SMALL_WHOLES, _SMALL_WHOLES)
        examples = edges.examples(x.dtype).scatter([0, len(edges.cuts)], None)
        values = evaluate(_as_function(replace(op, strict=False) if isinstance(op, Cast) else op, 0), examples)
        return self._stepped(x, edges, values, tolerant=False).fill(op)

    def _with_steady_jumps(self, op: Interpolate) -> Op:
        """It jumps at equal knots, so being on one is a test."""
        tied = pl.Series(np.unique(op.knots[1:][np.diff(op.knots) == 0]))
        if tied.is_empty():
            return op
        on_knots = evaluate(_as_function(op, 0), tied).extend_constant(None, 1)
        steady = self._steady(look_up(op.operands[0], tied, on_knots)).fill(op)
        self._plain[steady] = op
        self._inexact.add(steady)
        return steady

    def _steady(self, test: Op) -> Op:
        place = next(place for place, each in enumerate(test.operands) if each in self._inexact)
        x, others = test.operands[place], test.operands[:place] + test.operands[place + 1 :]
        if not all(isinstance(each, Constant) for each in others):
            return _tolerant(test, place) if isinstance(others[0], Table) else test
        edges = _edges_of(test, others)
        values = evaluate(_as_function(test, place), edges.examples(x.dtype))
        # A formula's constants are not learned, so a number beside one is not taken to equal it.
        return self._stepped(x, edges, values, tolerant=not self._in_formula)

    def _stepped(self, x: Op, edges: Edges, values: pl.Series, *, tolerant: bool) -> Op:
        """Of `values`, the one between the edges that `x` lies between, or the last if it is missing."""
        while x in self._inexact and (monotone := _monotone(self._plain.get(x, x))):
            x = self._plain.get(x, x)
            function = getattr(x, "function", "")
            if function == "expm1":
                edges = edges.widened(_EXPM1_NOISE, 0)
            if not (isinstance(x, Field) or function == "value" or (isinstance(x, Cast) and x.dtype == FLOAT)):
                edges = carried_back(edges, _as_function(x, monotone.place), falls=monotone.falls)
            if isinstance(x, Interpolate):
                edges = edges.onto(x.knots)
            if monotone.falls:
                values = pl.concat([values[:-1].reverse(), values[-1:]])
            if function in _DOMAINS:
                edges, values = edges.from_least(_DOMAINS[function]), pl.concat([values[-1:], values])
            x = x.operands[monotone.place]
        if isinstance(x, Constant):
            return Constant.of(evaluate(lambda _: _table(x, edges, values), pl.Series([0])))
        if x not in self._inexact:
            return _table(x, edges, values)
        if isinstance(x, Case):
            results = [
                self._stepped(each, edges, values, tolerant=tolerant) for each in (*x.operands[1::2], x.operands[-1])
            ]
            return case(zip(x.operands[:-1:2], results, strict=False), results[-1])
        if isinstance(x, Apply) and x.function == "fill":
            results = [self._stepped(each, edges, values, tolerant=tolerant) for each in x.operands]
            return case(zip((~each.missing for each in x.operands[:-1]), results, strict=False), results[-1])
        steady = _table(x, edges.widened(_TOLERANCE, 1) if tolerant else edges, values)
        self._settled.add(steady)
        return steady


def _monotone(op: Op) -> _Monotone | None:
    places = [place for place, each in enumerate(op.operands) if not isinstance(each, Constant)]
    constants = [each.item for each in op.operands if isinstance(each, Constant)]
    if len(places) > 1:
        return None
    if isinstance(op, Interpolate):
        rises, falls = (bool((sign * np.diff(op.values) > 0).any()) for sign in (1, -1))
        return None if rises and falls else _Monotone(0, falls=falls)
    if isinstance(op, Field | Cast):
        return _Monotone(0, falls=False)
    function, (place,) = getattr(op, "function", ""), places
    if function == "clip":
        return _Monotone(0, falls=False) if place == 0 else None
    if not all(each and math.isfinite(each) for each in constants) and not (function in "+-" and constants == [0]):
        return None
    if function in _RISING:
        return _Monotone(place, falls=False)
    if function in ("negate", "-"):
        return _Monotone(place, falls=function == "negate" or place == 1)
    if function == "*" or (function == "/" and place == 0):
        return _Monotone(place, falls=constants[0] < 0)
    return None


def _as_function(op: Op, place: int) -> Callable[[Op], Op]:
    return lambda x: replace(
        op, operands=(*op.operands[:place], x.cast(op.operands[place].dtype), *op.operands[place + 1 :])
    )


def _edges_of(test: Op, constants: Sequence[Op]) -> Edges:
    if isinstance(test, Bucketize):
        below, above = (test.cuts, ()) if test.closed == "left" else ((), test.cuts)
        return Edges.of([*below, *test.special], [*above, *test.special])
    if isinstance(test, Lookup):
        levels = list(test.entries().by_level)
    else:
        levels = [each.item for each in constants if isinstance(each, Constant) and each.item is not None]
    return Edges.of(levels, levels)


def _table(x: Op, edges: Edges, values: pl.Series) -> Op:
    """Without the edges that part equal values, or that no number passes."""
    cuts, by_interval = edges.left_closed(), values[:-1]
    ends = np.append(cuts[1:], np.nan)
    filled = np.append(True, (cuts != ends) & ~np.isnan(cuts))
    cuts, by_interval = cuts[filled[1:]], by_interval.filter(pl.Series(filled))
    changes = by_interval[1:].ne_missing(by_interval[:-1]).to_numpy()
    by_interval = by_interval.filter(pl.Series(np.append(True, changes)))
    return bucketize(x.cast(FLOAT), cuts[changes].tolist(), pl.concat([by_interval, values[-1:]]))


def _tolerant(test: Op, place: int) -> Op:
    """A comparison of a number with its group's learned one."""
    x, learned = test.operands[place], test.operands[1 - place]
    shrunk, grown = learned * (1 - _TOLERANCE), learned * (1 + _TOLERANCE)
    near = ((x >= shrunk) & (x <= grown)) | ((x <= shrunk) & (x >= grown))
    return _as_function(test, place)(case([(near, learned)], x))
