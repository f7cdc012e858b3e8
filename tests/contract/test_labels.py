"""No verb hands a row its own label."""

import polars as pl
import polars.selectors as cs
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.protocol.roles import Role
from tests.contract.cases import CASES
from tests.contract.harness import assert_close, each_of

ROW = 100


def features_move_with_label(pipe, frame, label):
    """Whether a row's features change when it gets the label of another row, and nothing else changes."""
    before = pipe.transform(frame)[pipe.features][ROW]
    others = frame[label].drop_nulls().unique(maintain_order=True).head(4).extend_constant(None, 1)
    changed = (frame.with_columns(frame[label].clone().scatter(ROW, others[[place]])) for place in range(len(others)))
    return not all(pipe.transform(each)[pipe.features][ROW].equals(before) for each in changed)


def own_target(case):
    return {"target": None} if case.has("target") and "target" not in case.options else {}


def declaring(case, label):
    """The case in a pipeline whose target is `label`. The steps name their own targets."""
    start = fe.Pipeline(target=label)
    if case.after:
        start = case.after.but(case.columns, target=case.options["target"]).call(start)
    return case.but(**own_target(case)).call(start)


@each_of(CASES)
def test_any_input_that_is_a_label_is_refused_or_reaches_no_feature_of_its_row(case):
    for label in case.step.roles.inputs(case.columns):
        pipe = declaring(case, label)
        try:
            pipe.fit(case.table)
        except fe.FeatureError as error:
            assert repr(label) in str(error) and "leak" in str(error)
            continue
        assert label not in pipe.features
        if label not in case.step.roles.named(Role.TIME):  # Another time would move the row.
            assert not features_move_with_label(pipe, case.table, label)


@each_of(CASES, lambda case: case.takes_columns and case.name not in ("keep", "scorecard"))
def test_a_selector_skips_what_is_declared_and_the_sources_of_a_target(case):
    spared = ["secret", "secret_id", "secret_source"]
    frame = case.table.with_columns(pl.col(case.columns[0]).alias(name) for name in spared)
    pipe = case.but(cs.by_name(*case.columns, *spared), **own_target(case)).call(
        fe.Pipeline(target="late", ids=spared[:2])
    )
    pipe = pipe.derive({"late": "secret_source is null"})
    assert sorted(pipe.fit(frame).steps[0].columns) == sorted(case.columns)
    drawn_by = spared[:2] if case.name == "impute_random" and "using" not in case.options else []
    assert not {*spared, "late"} & {*pipe.features, *(set(pipe.inputs) - set(drawn_by))}


@each_of(CASES, lambda case: {"target", "weight", "time"} & case.options.keys() and not case.after)
def test_declaring_once_equals_naming_on_the_step(case):
    declared = {role: case.options[role] for role in ("target", "weight", "time") if role in case.options}
    bare = case.but()
    bare.options = {option: value for option, value in case.options.items() if option not in declared}
    assert_close(bare.call(fe.Pipeline(**declared)).fit_transform(case.table), case.result())


@each_of(CASES, lambda case: case.column_wise and not case.step.roles.labels and case.step.output_name("x") == "x")
def test_scoring_does_without_a_label_that_is_changed_in_place(case):
    label = case.columns[0]
    pipe = declaring(case.but([label]), label)
    pipe.fit(case.table)
    assert label not in pipe.inputs
    assert_frame_equal(pipe.transform(case.table.drop(label)), case.table.drop(label))
