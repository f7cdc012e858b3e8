"""Frames, lazy plans, expressions and pipelines are one vocabulary."""

import inspect

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from polars_fe.steps.binning.binner import Binner
from tests.contract.cases import CASES
from tests.contract.harness import VERBS, assert_close, each_of


@each_of(CASES)
def test_frames_plans_and_pipelines_agree(case):
    frame = case.table
    eager = case.result()
    plan = case.on(frame.lazy())
    assert plan.collect_schema() == eager.schema
    assert_close(plan.collect(), eager)
    assert_close(case.pipeline().fit_transform(frame), eager)
    assert_close(case.pipeline().fit_transform(frame.lazy()).collect(), eager)


@each_of(CASES, lambda case: case.on_expressions)
def test_expressions_agree(case):
    frame = case.table
    assert_close(frame.with_columns(case.expressions()), case.result())
    assert frame.lazy().with_columns(case.expressions()).collect_schema() == case.result().schema


@each_of(CASES, lambda case: case.on_expressions)
def test_expressions_learn_within_each_group(case):
    frame = case.table.with_row_index().with_columns(half=pl.col("index") % 2)
    expected = pl.concat(case.on(part) for part in frame.partition_by("half")).sort("index")
    assert_close(frame.with_columns(each.over("half") for each in case.expressions()), expected)
    grouped = frame.group_by("half").agg("index", *case.expressions()).drop("half").explode(cs.all()).sort("index")
    assert_close(grouped, expected[grouped.columns])


@each_of(CASES, lambda case: case.on_expressions and case.column_wise)
def test_a_wildcard_expression_spares_keys_and_labels(case):
    spared = [*case.step.roles.keys, *case.step.roles.labels]
    wildcard = getattr(cs.by_name(*case.columns, *spared).fe, case.name)(**case.options)
    assert_close(case.table.with_columns(wildcard), case.result())


@each_of(CASES, lambda case: case.on_frames)
def test_a_lazy_call_reads_nothing_unless_it_says_so(case):
    reads = []
    case.on(pl.defer(lambda: reads.append(1) or case.table, schema=case.table.schema))
    told = Binner.__doc__ if case.options.get("output") == "onehot" else case.cls.__doc__
    assert not reads or "fits when called" in " ".join(told.split())


@each_of(CASES)
def test_a_later_filter_or_slice_does_not_change_what_is_learned(case):
    case, frame = case.indexed()
    plan, eager, some = case.on(frame.lazy()), case.on(frame), pl.col("index") % 3 == 0
    assert_close(plan.filter(some).collect(), eager.filter(some))
    assert_close(plan.head(7).collect(), eager.head(7))


@each_of(CASES, lambda case: not case.step.traits.ordered)
def test_transform_streams(case):
    plan = case.fitted().transform(case.table.lazy())
    graph = plan.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert not [node for node in ("in-memory-map", "columnar-function", "in-memory-join") if node in graph]


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_shows_its_own_signature_and_example(name):
    method, cls = getattr(fe.Pipeline(), name), VERBS[name].step
    parameters = inspect.signature(method).parameters
    assert set(parameters) - {"columns"} == set(inspect.signature(cls).parameters) - {"columns"}
    assert all(each.kind == each.KEYWORD_ONLY for each in list(parameters.values())[1:])
    assert f".{name}(" in method.__doc__.partition(">>>")[2]
    assert object.__new__(cls).verb == name
