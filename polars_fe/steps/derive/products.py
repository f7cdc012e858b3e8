"""Arithmetic on every combination of some columns."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, combinations_with_replacement, permutations
from typing import Annotated, Literal, NamedTuple

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import decimals_of
from polars_fe.ops.core import FLOAT, Field, Op, to_decimals
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Within, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import OPERATORS, Adding, check_several

Operator = Literal["+", "-", "*", "/"]

_WORDS = {"+": "plus", "-": "minus", "*": "times", "/": "over"}


class Combination(NamedTuple):
    """One new column: its name, and the operator that stands between each two of its input columns."""

    name: str
    operator: Operator
    columns: tuple[str, ...]


class Combining(Adding, Widening[None], accepts=NUMBERS_AND_FLAGS):
    """A verb that adds a column for each of its `combinations`."""

    def combinations(self, columns: Sequence[str]) -> Iterator[Combination]:
        raise NotImplementedError

    def check_count(self, columns: Sequence[str]) -> None:
        """Refuse too many combinations without listing them, since there may be billions."""
        raise NotImplementedError

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        self.check_count(columns)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        self.check_count(columns)  # A pipeline plans its outputs before it checks a schema.
        outputs = []
        for name, _, operands in self.combinations(columns):
            reads = tuple(dict.fromkeys(operands))
            outputs.append(Output(name, float_dtype(*(schema[each] for each in reads)), reads=reads))
        return outputs

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        numbers, results = {name: inputs[name].cast(FLOAT) for name in fitted.columns}, {}
        for (name, symbol, operands), output in zip(self.combinations(fitted.columns), fitted.outputs, strict=True):
            result = reduce(OPERATORS[symbol], (numbers[each] for each in operands))
            dtypes = [fitted.schema[each] for each in operands]
            decimals = None if symbol == "/" else decimals_of(*dtypes, multiplied=symbol == "*")
            results[name] = to_decimals(result, decimals).cast(output.dtype).value
        return results


class DerivePolynomial(Combining):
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

    def check_count(self, columns: Sequence[str]) -> None:
        sizes = range(2, self.degree + 1)
        count = sum(math.comb(len(columns) + (0 if self.interaction_only else size - 1), size) for size in sizes)
        self.check_width(count, "lower `degree`, choose fewer columns")

    def combinations(self, columns: Sequence[str]) -> Iterator[Combination]:
        choose = combinations if self.interaction_only else combinations_with_replacement
        for size in range(2, self.degree + 1):
            for factors in choose(columns, size):
                powers = (name if power == 1 else f"{name}_pow{power}" for name, power in Counter(factors).items())
                yield Combination("_times_".join(powers), "*", factors)


class DeriveArithmetic(Combining):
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
        self.check_count(columns)

    def check_count(self, columns: Sequence[str]) -> None:
        count = math.comb(len(columns), 2) * (len(self.ops) + ("/" in self.ops))
        self.check_width(count, "choose fewer columns or `ops`")

    def combinations(self, columns: Sequence[str]) -> Iterator[Combination]:
        for symbol in self.ops:
            for left, right in permutations(columns, 2) if symbol == "/" else combinations(columns, 2):
                yield Combination(f"{left}_{_WORDS[symbol]}_{right}", symbol, (left, right))
