"""Verbs on `pl.field`, inside `struct.with_fields`."""

import polars as pl
import pytest

from tests.contract.cases import CASES
from tests.contract.harness import TABLE, assert_close, each_of


def with_fields(frame, fields, *expressions):
    """The fields come from a struct, and any other column from the frame."""
    packed = frame.with_columns(packed=pl.struct(fields))
    return packed.select(pl.col("packed").struct.with_fields(*expressions)).unnest("packed")


@each_of(CASES, lambda case: case.on_expressions)
def test_a_verb_on_fields_gives_what_it_does_on_columns(case):
    fields = [pl.field(name) for name in case.columns]
    inputs = fields if case.column_wise else [pl.struct(fields)]
    result = with_fields(case.table, case.columns, *(getattr(x.fe, case.name)(**case.options) for x in inputs))
    expected = case.table.with_columns(case.expressions())
    made = [name for name in expected.columns if name not in case.table.columns]
    assert_close(result, expected[[*case.columns, *made]])


CHAINS = {
    "computed": lambda x: (x + 1).fe.impute_mean(suffix="_filled"),
    "chained": lambda x: x.fe.impute_forward().fe.scale_standard().fe.bin_quantile(),
    "by a column": lambda x: x.fe.impute_forward(by="g"),
    "long": lambda x: [x := x.fe.set_missing(values=[each], between=(-9, 99)) for each in range(14)][-1],
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_fields_keep_their_names_through_a_chain(chain):
    expected = TABLE.select("a", "n", "g").with_columns(chain(pl.col("a", "n"))).drop("g")
    assert_close(with_fields(TABLE, ["a", "n"], chain(pl.field(["a", "n"]))), expected)
    assert_close(with_fields(TABLE.lazy(), ["a", "n"], chain(pl.field(["a", "n"]))).collect(), expected)
