"""Same data, same result; and a fitted step treats each row alike, before and after it is saved."""

import itertools
import json

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from polars_fe.steps.select.base import Selector
from polars_fe.testing import CHECKS, save_and_load_are_exact
from tests.contract.cases import CASES
from tests.contract.harness import assert_close, each_of, written


@each_of(CASES)
def test_the_promises_that_users_can_check(case):
    pipe = case.pipeline().fit(case.table)
    for check in CHECKS:
        if check is save_and_load_are_exact and not case.saves:
            with pytest.raises(fe.FeatureError, match=f"{case.name}.*cannot be saved"):
                check(pipe, case.table)
        else:
            check(pipe, case.table)


@each_of(CASES, lambda case: not case.drops_others)
def test_no_column_is_added_but_the_outputs_and_no_training_row_moves(case):
    frame = case.table.with_row_index()
    pipe = case.pipeline().fit(frame)
    assert set(pipe.transform(frame).columns) <= {*frame.columns, *written(pipe)}
    assert case.step.traits.drops_rows or pipe.fit_transform(frame)["index"].equals(frame["index"])


@each_of(CASES, lambda case: not (case.step.traits.ordered or case.options.get("draw")))
def test_row_order_changes_nothing(case):
    """Equal rows must get different draws, which only ids can tie to them."""
    case, frame = case.indexed()
    assert_close(case.on(frame.sample(fraction=1, shuffle=True, seed=1)).sort("index"), case.on(frame))


@each_of(CASES)
def test_chunking_and_column_order_change_nothing(case):
    frame = case.table
    chunked = pl.concat(frame.iter_slices(37), rechunk=False)
    assert_close(case.on(chunked[frame.columns[::-1]]), case.result(), check_column_order=False)


@each_of(CASES, lambda case: not case.step.traits.ordered)
def test_a_fit_may_read_one_column_at_a_time_in_any_row_order(case, no_memory):
    frame, seeds = case.table, itertools.count()
    source = pl.defer(lambda: frame.sample(fraction=1, shuffle=True, seed=next(seeds)), schema=frame.schema)
    assert_close(case.pipeline().fit(source).transform(frame), case.pipeline().fit(frame).transform(frame))


@each_of(CASES, lambda case: case.saves)
def test_a_saved_file_is_strict_json_and_is_saved_again_alike(case, tmp_path):
    pipe = case.fitted()
    pipe.save(tmp_path / "pipe.json")
    text = (tmp_path / "pipe.json").read_text(encoding="utf-8")
    json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
    loaded = fe.Pipeline.load(tmp_path / "pipe.json")
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text(encoding="utf-8") == text


@each_of(CASES, lambda case: case.step.roles.labels)
def test_transform_needs_no_target(case):
    pipe, labels = case.fitted(), case.step.roles.labels
    assert_close(pipe.transform(case.table.drop(labels)), case.scored().drop(labels))


@each_of(CASES, lambda case: case.options.get("target"))
def test_rows_without_a_target_teach_nothing(case):
    frame = case.table
    unlabelled = frame.head(60).with_columns(pl.lit(None, frame.schema[case.step.target]).alias(case.step.target))
    pipe = case.pipeline()
    assert pipe.fit_transform(pl.concat([frame, unlabelled])).height == 300
    assert_close(pipe.transform(frame), case.scored())


def goes_by_rows_seen(case):
    """Repeated rows would land in other folds, give smaller p-values, or allow `select_stable` finer bins."""
    held_out = case.options.get("cv") or case.name == "derive_search" or (case.positional and case.name == "scorecard")
    return bool(held_out) or case.name == "select_stable" or (case.name == "select_best" and "alpha" in case.options)


@each_of(CASES, lambda case: case.has("weight") and not goes_by_rows_seen(case))
def test_integer_weights_equal_repeated_rows(case):
    frame = case.table
    if "weight" in case.refuses:
        with pytest.raises(fe.FeatureError, match=f"{case.name}.*`weight`"):
            case.but(weight="w").on(frame)
        return
    repeated = frame[np.repeat(np.arange(frame.height), frame["w"])]
    by_weight, by_rows = case.but(weight="w").pipeline().fit(frame), case.but(weight=None).pipeline().fit(repeated)
    assert_close(by_weight.transform(frame), by_rows.transform(frame))
    with pytest.raises(fe.FeatureError, match=f"{case.first_verb}.*'w'"):
        case.but(weight="w").on(frame.with_columns(pl.col("w") - 1))


@each_of(CASES, lambda case: case.cls.inverse is not fe.Step.inverse)
def test_the_inverse_gives_the_input_back(case):
    pipe = case.fitted()
    restored, as_floats = pipe.inverse_transform(case.scored()), cs.numeric().cast(pl.Float64)
    dropped = set(case.columns) - set(pipe.steps[0].selected) if issubclass(case.cls, Selector) else ()
    expected = case.table.with_columns(pl.lit(0.0).alias(name) for name in dropped)
    assert_close(restored.with_columns(as_floats), expected.with_columns(as_floats))
