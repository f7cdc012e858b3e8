"""Operations on many columns at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from polars_fe.ops.core import FLOAT, TEXT, Op, Opaque, as_op, case, extreme, in_two_forms, named
from polars_fe.ops.tables import pick


class WeightedSum(Op):
    """Added in no set order."""

    weights: Sequence[float]


class Total(Op):
    """The sum of its operands, from the left."""


class Scorecard(Total):
    """Its operands are the points of each of `names`."""

    names: Sequence[str]
    baselines: Sequence[float]
    """The points that reasons are measured from."""


class Ranking(Op):
    """`names` by their operands, which are costs: the greatest first, and then in order. Only `Reason` reads it."""

    names: Sequence[str]
    count: int

    @cached_property
    def reasons(self) -> list[Op]:
        """The first `count`, in simpler operations."""
        costs, reasons = list(self.operands), []
        for rank in range(1, min(self.count, len(costs)) + 1):
            costs = [named(f"{name} cost", cost) for name, cost in zip(self.names, costs, strict=True)]
            most = named("greatest cost", extreme("greatest", costs))
            places = [(cost.eq(most), as_op(place, pl.Int32())) for place, cost in enumerate(costs)]
            worst = named(f"reason {rank} place", case(places).only_if(most > 0))
            reasons.append(pick(pl.Series(self.names), worst))
            costs = [cost.only_if(worst.ne(place)) for place, cost in enumerate(costs)]
        return reasons + [as_op(None, TEXT)] * (self.count - len(reasons))


class Reason(Op):
    """The name at this `rank`, from 0, of a `Ranking`. It is missing unless that has a cost over 0."""

    rank: int


def total(numbers: Sequence[Op]) -> Op:
    return Total(dtype=FLOAT, operands=tuple(numbers), may_be_nan=True)


def by_halves(numbers: Sequence[Op]) -> Op:
    """The sum in the order of polars' streaming `sum_horizontal`. That of its other engine depends on the threads."""
    half = len(numbers) // 2
    return total(numbers[:half]) + total(numbers[half:]) if half else numbers[0]


def finite_number(x: Op) -> Op:
    """As Float64, and missing where it is infinite."""
    if x.dtype.is_float():
        x = in_two_forms(lambda x: x.finite.expr, lambda x: replace(x.only_if(x.finite), may_be_nan=False), x, x.dtype)
    return x.cast(FLOAT)


def shortcut(
    operands: Sequence[Op],
    in_polars: Callable[..., pl.Expr],
    meaning: Callable[[], Op | None],
    dtype: pl.DataType = FLOAT,
) -> Op:
    """An expression of the operands that gives the bits of `meaning` sooner. Only the other runtimes build that."""
    return Opaque(
        dtype=dtype,
        operands=tuple(operands),
        in_polars=lambda columns: in_polars(*(x.expr for x in columns)),
        meaning=lambda _: as_op(meaning()),
    )


def weighted_sum(numbers: Sequence[Op], weights: Sequence[float]) -> Op:
    return WeightedSum(dtype=FLOAT, operands=tuple(numbers), weights=weights, may_be_nan=True)


def reasons(names: Sequence[str], costs: Sequence[Op], count: int) -> list[Op]:
    ranking = Ranking(dtype=TEXT, operands=tuple(costs), names=names, count=count)
    return [Reason(dtype=TEXT, operands=(ranking,), rank=rank) for rank in range(count)]
