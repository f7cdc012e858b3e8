"""A weight, ids and the order of rows mean the same in every verb."""

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from polars_fe.protocol.step import learns
from tests.contract.cases import CASES
from tests.contract.harness import assert_close, each_of, written


def is_learning(case):
    return case.after is not None or learns(case.step, case.table.schema, case.columns)


def declaring(case, **roles):
    """The case's pipeline with these roles declared, and not named on its steps."""
    options = {option: value for option, value in case.options.items() if option not in ("weight", "fold_by")}
    bare, start = case.but(), fe.Pipeline(**roles)
    bare.options = options
    return bare.call(case.after.but(case.columns, target=options["target"]).call(start) if case.after else start)


def weighed(case):
    """Its table with a weight that is none of its columns."""
    return case.table.with_columns(rows=np.random.default_rng(1).integers(0, 4, case.table.height))


def deals_folds(case):
    return case.has("fold_by") and case.step.roles.target is not None


@each_of(CASES, lambda case: is_learning(case) and not (case.step.traits.parses or case.step.traits.ordered))
def test_a_declared_weight_is_used_or_refused(case):
    pipe, frame = declaring(case, weight="rows"), weighed(case)
    if "weight" in case.refuses:
        with pytest.raises(fe.FeatureError, match=f"{case.name}.*`weight=None`"):
            pipe.fit(frame)
        declined = case.but(weight=None).call(fe.Pipeline(weight="rows"))
        assert_close(declined.fit_transform(frame), case.but(weight=None).on(frame))
        return
    result = pipe.fit_transform(frame)
    assert pipe.steps[-1].step.roles.weight == "rows"
    with pytest.raises(fe.FeatureError, match=f"{case.first_verb}.*'rows'.*negative"):
        pipe.fit(frame.with_columns(pl.col("rows") - 1))
    named = case.but(weight="rows", **{"fold_by": None} if case.has("fold_by") else {})
    if case.on_frames:
        assert_close(named.on(frame.lazy()).collect(), result)
    if case.on_expressions:
        assert_close(frame.with_columns(named.expressions()), result)


@each_of(CASES, lambda case: case.has("weight") and "weight" not in case.refuses)
def test_weights_of_one_are_no_weights(case):
    frame = case.table.with_columns(rows=1)
    weighted, plain = (case.but(weight=weight).pipeline().fit(frame) for weight in ("rows", None))
    assert_close(weighted.transform(frame), plain.transform(frame))


@each_of(CASES, lambda case: not case.step.traits.ordered)
def test_with_repeated_ids_row_order_changes_nothing(case):
    case, frame = case.indexed()
    frame = frame.with_columns(customer=pl.col("index") // 3)
    pipe, shuffled = declaring(case, ids=["customer", "index"]), frame.sample(fraction=1, shuffle=True, seed=2)
    assert_close(pipe.fit_transform(shuffled).sort("index"), pipe.fit_transform(frame))


@each_of(CASES, deals_folds)
def test_declared_ids_are_what_folds_go_by(case):
    frame = case.table.with_columns(customer=pl.int_range(pl.len()) // 3)
    pipe = declaring(case, ids="customer")
    named = case.but(fold_by="customer", weight=None).pipeline()
    assert_close(pipe.fit_transform(frame), named.fit_transform(frame))
    assert pipe.steps[-1].step.fold_by == "customer"


@each_of(CASES, lambda case: case.step.traits.cross_fits)
def test_no_label_of_a_customer_reaches_that_customers_features(case):
    frame, own = case.table.with_columns(customer=pl.int_range(pl.len()) % 30), pl.col("customer") == 7
    target = pl.col(case.step.target)
    changed = frame.with_columns(pl.when(own).then(target.shift(1)).otherwise(target))
    pipe = declaring(case, ids="customer")
    before, after = (pipe.fit_transform(each).select(*written(pipe), own=own) for each in (frame, changed))
    assert_close(after.filter("own"), before.filter("own"))
    assert not after.equals(before)


def test_every_verb_that_holds_rows_out_takes_ids():
    holding = {case.name for case in CASES if case.has("folds") or case.has("cv")}
    assert holding >= {"encode_target", "scorecard", "select_rfe"}
    assert [case.name for case in CASES if case.name in holding and not case.has("fold_by")] == []
