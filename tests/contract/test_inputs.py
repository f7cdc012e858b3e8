"""What a verb says of where its outputs come from is true."""

from dataclasses import replace

import polars as pl
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.engine.fitting import fit_alone
from polars_fe.protocol.call import Call
from polars_fe.steps.clean.columns import Keep
from tests.contract.cases import CASES
from tests.contract.harness import each_of


def keeping(pipe, name, result):
    """`pipe` and then `keep`, without a second fit."""
    longer = fe.Pipeline()
    chain = replace(pipe._chain, steps=(*pipe.steps, fit_alone(Call(Keep(), name), result)))
    longer._recipe = longer._recipe._replace(fitted=chain)
    return longer


@each_of(CASES)
def test_an_output_depends_on_its_inputs_alone(case):
    frame = case.table.head(60)
    pipe = case.fitted()
    result, last = pipe.transform(frame), pipe.steps[-1]
    names = [*{(each.source, each.reads): each.name for each in last.outputs}.values(), *last.passed]
    if not names:  # A verb that names no output changes no column.
        assert_frame_equal(result, frame[result.columns])
    for name in names:
        short = keeping(pipe, name, result)
        others = [each for each in frame.columns if each not in short.inputs]
        blank = frame.with_columns(pl.lit(None, frame.schema[each]).alias(each) for each in others)
        garbled = frame.with_columns(pl.lit("?").alias(each) for each in others)
        assert_frame_equal(pipe.transform(blank)[[name]], result[[name]])
        for variant in (frame, frame.drop(others), garbled):
            assert_frame_equal(short.transform(variant), result[[name]])
        assert_frame_equal(short.transform(frame.drop(others), history=frame.drop(others).clear()), result[[name]])
