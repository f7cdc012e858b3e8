"""Arithmetic on every combination of some columns."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, combinations_with_replacement, permutations
from typing import Annotated, Literal

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import decimals_after, decimals_of
from polars_fe.ops.core import FLOAT, Field, Op, to_decimals
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Within, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Adding, check_several

Operator = Literal["+", "-", "*", "/"]

_OPERATIONS: dict[Operator, tuple[str, Callable[[Op, Op], Op]]] = {
    "+": ("plus", operator.add),
    "-": ("minus", operator.sub),
    "*": ("times", operator.mul),
    "/": ("over", operator.truediv),
}


class Combining(Adding, Widening[None]):
    def combine(self, numbers: Mapping[str, Op], fitted: Fitted[None]) -> Iterable[Op]:
        """In the order of `outputs`."""
        raise NotImplementedError

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        results = self.combine({name: inputs[name].cast(FLOAT) for name in fitted.columns}, fitted)
        return {output.name: op.cast(output.dtype).value for op, output in zip(results, fitted.outputs, strict=True)}


class DerivePolynomial(Combining, accepts=NUMBERS_AND_FLAGS):
    """Add the products and powers of the columns, named like `a_times_b` and `a_pow2`.

    Values and order are those of scikit-learn's `PolynomialFeatures`; the columns themselves stay, and there is no
    constant.

    Options:

    - `degree`: The greatest number of factors in a product. Every product of two to this many is added.
    - `interaction_only`: If True, no column is multiplied by itself.

    >>> pl.DataFrame({"a": [2], "b": [3]}).fe.derive_polynomial(["a", "b"]).to_dicts()
    [{'a': 2, 'b': 3, 'a_pow2': 4.0, 'a_times_b': 6.0, 'b_pow2': 9.0}]
    """

    degree: Annotated[int, Within(1, 100)] = 2
    interaction_only: bool = False

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        sizes = range(2, self.degree + 1)
        count = sum(math.comb(len(columns) + (0 if self.interaction_only else size - 1), size) for size in sizes)
        self.check_width(count, "lower `degree`, choose fewer columns")

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        self.check_schema(schema, columns)  # A pipeline plans its outputs first, and there may be billions.
        return [
            Output(
                "_times_".join(name if power == 1 else f"{name}_pow{power}" for name, power in term.items()),
                float_dtype(*(schema[name] for name in term)),
                reads=tuple(term),
            )
            for term in self.terms(columns)
        ]

    def combine(self, numbers: Mapping[str, Op], fitted: Fitted[None]) -> Iterable[Op]:
        for term in self.terms(fitted.columns):
            product = reduce(operator.mul, (numbers[name] for name in term.elements()))
            yield to_decimals(product, decimals_of(*(fitted.schema[name] for name in term.elements()), multiplied=True))

    def terms(self, columns: Sequence[str]) -> Iterator[Counter[str]]:
        choose = combinations if self.interaction_only else combinations_with_replacement
        return (Counter(factors) for size in range(2, self.degree + 1) for factors in choose(columns, size))


class DeriveArithmetic(Combining, accepts=NUMBERS_AND_FLAGS):
    """Add `a_plus_b`, `a_minus_b`, `a_times_b`, `a_over_b` and `b_over_a` for every pair of the columns.

    A division by zero is null.

    Options:

    - `ops`: The operations to use, among `"+"`, `"-"`, `"*"` and `"/"`.

    >>> frame = pl.DataFrame({"debt": [30, 5], "income": [120, 0]})
    >>> frame.fe.derive_arithmetic(["debt", "income"], ops=["/"])["debt_over_income"].to_list()
    [0.25, None]
    """

    ops: Sequence[Operator] = ("+", "-", "*", "/")

    def check_options(self) -> None:
        check_listed("ops", self.ops)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_several(columns)
        self._check_count(columns)

    def _check_count(self, columns: Sequence[str]) -> None:
        count = math.comb(len(columns), 2) * (len(self.ops) + ("/" in self.ops))
        self.check_width(count, "choose fewer columns or `ops`")

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        self._check_count(columns)
        return [
            Output(
                f"{left}_{_OPERATIONS[op][0]}_{right}", float_dtype(schema[left], schema[right]), reads=(left, right)
            )
            for left, op, right in self.terms(columns)
        ]

    def combine(self, numbers: Mapping[str, Op], fitted: Fitted[None]) -> Iterable[Op]:
        for left, op, right in self.terms(fitted.columns):
            result = _OPERATIONS[op][1](numbers[left], numbers[right])
            yield to_decimals(result, decimals_after(op, fitted.schema[left], fitted.schema[right]))

    def terms(self, columns: Sequence[str]) -> Iterator[tuple[str, Operator, str]]:
        for op in self.ops:
            pairs = permutations(columns, 2) if op == "/" else combinations(columns, 2)
            yield from ((left, op, right) for left, right in pairs)
