"""A user's step takes the road that ours take."""

from typing import Annotated

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.engine import column_pass

FRAME = pl.DataFrame({"x": [1.0, 2.0, 6.0], "income": [2.0, None, 4.0], "bad": [0, 1, 0]})


def times(option):
    members = {"__annotations__": {option: float}, "operate": lambda self, x: x * getattr(self, option)}
    return type("Times", (fe.StatelessStep,), members)


@pytest.mark.parametrize("option", ["table", "sources", "check", "transform", "step", "costly", "reach"])
def test_an_option_may_have_the_name_of_anything_but_a_member(option, tmp_path):
    pipe = fe.Pipeline().add(times(option)(**{option: 2.0}), "x").fit(FRAME)
    pipe.save(tmp_path / "pipe.json")
    loaded = fe.Pipeline.load(tmp_path / "pipe.json")
    assert loaded.transform(FRAME)["x"].to_list() == [2, 4, 12]
    assert loaded.transform_one({"x": 3})["x"] == 6
    assert pipe.steps[0].table()["column"].to_list() == ["x"]


@pytest.mark.parametrize("option", ["outputs", "fit", "traits", "verb", "express"])
def test_an_option_that_would_hide_a_member_is_refused_where_it_is_defined(option):
    with pytest.raises(TypeError, match=f"`{option}` is a member"):
        times(option)


@pytest.mark.parametrize(
    ("members", "traits", "message"),
    [
        ({"costly": True}, {}, "`costly` is a trait"),
        ({}, {"costy": True}, "`costy` is not a trait"),
        ({"transform": lambda self, frame, fitted: frame}, {}, "define `build`"),
        ({"check": lambda self: None}, {}, "define `check_options`"),
    ],
)
def test_what_the_engine_would_ignore_is_refused(members, traits, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", (fe.StatelessStep,), members, **traits)


@pytest.mark.parametrize("members", [{"transform": lambda self, frame, fitted: frame}, {"ordered": True}])
def test_that_is_refused_in_a_mixin_too(members):
    with pytest.raises(TypeError, match=f"`{next(iter(members))}`"):
        type("Mine", (type("Mixin", (), members), fe.StatelessStep), {})


def test_traits_are_inherited_and_may_depend_on_options():
    class Base(fe.StatelessStep, accepts={"text"}, costly=True):
        pass

    class Mine(Base, costly=lambda step: step.slowly):
        slowly: bool = False

    assert (Mine().traits.accepts, Mine().traits.costly, Mine(slowly=True).traits.costly) == ({"text"}, False, True)


class Per(fe.StatelessStep):
    other: Annotated[str, fe.Role.INPUT]

    def express(self, x):
        return x.number / pl.col(self.other)


@pytest.mark.parametrize("source", [FRAME, FRAME.lazy().filter(pl.col("x") > 0)], ids=["frame", "lazy"])
def test_an_input_is_read_by_name_as_the_earlier_steps_leave_it(source):
    pipe = fe.Pipeline().impute_mean("income").add(Per(other="income"), "x").scale_maxabs("x").fit(source)
    np.testing.assert_allclose(pipe.transform(FRAME)["x"], np.array([1 / 2, 2 / 3, 6 / 4]) / 1.5)


def test_a_column_that_no_option_names_cannot_be_read():
    class PerIncome(fe.StatelessStep):
        def express(self, x):
            return x.number / pl.col("income")

    with pytest.raises(fe.FeatureError, match=r"'income': is read by the step.*Role.INPUT"):
        fe.Pipeline().add(PerIncome(), "x").fit_transform(FRAME)


def test_it_shares_a_pass_and_an_expression_of_all_rows_still_gets_them_all(monkeypatch):
    class Centred(fe.StatelessStep):
        def express(self, x):
            return x.number - x.number.mean()

    monkeypatch.setattr(column_pass, "_ROWS_AT_ONCE", 2)
    pipe = fe.Pipeline().impute_mean("x").add(Centred(), "x").scale_maxabs("x")
    assert "pass 1: impute_mean, centred, scale_maxabs" in pipe.explain(FRAME)
    assert pipe.fit(FRAME).steps[-1].table()["scale"].item() == 3


def test_its_build_may_drop_training_rows_and_work_on_the_whole_frame():
    class Ranked(fe.Step, drops_rows=True):
        def outputs(self, schema, columns, state):
            return [fe.Output("rank", pl.UInt32())]

        def build(self, plan, fitted):
            if plan.training:
                plan.filter(plan.column("x").expr > 1)
            return plan.through(lambda frame: frame.with_columns(rank=pl.col("x").rank("ordinal")), ["rank"])

    pipe = fe.Pipeline().add(Ranked(), "x")
    assert pipe.fit_transform(FRAME)["rank"].to_list() == [1, 2]
    assert pipe.transform(FRAME)["rank"].to_list() == [1, 2, 3]


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("rows", [50, 5_000])
@pytest.mark.parametrize("verb", ["impute_mean", "impute_median", "impute_mode", "scale_standard", "scale_minmax"])
def test_columns_in_a_group_give_what_each_gives_alone(verb, rows, by):
    rng = np.random.default_rng(0)
    columns = {}
    for place in range(20):
        values = pl.Series(rng.normal(place, 3, rows + 3).round(1)).scatter(rng.integers(0, rows, rows // 10), None)
        columns[f"x{place}"] = values[3:] if place % 2 else values[:rows]  # Its validity may start inside a byte.
    frame = pl.DataFrame(columns).with_columns(
        pl.col("x1").cast(pl.Float32),
        pl.col("x2").cast(pl.Int32),
        pl.col("x3").fill_null(float("nan")),
        x4=pl.when(pl.col("x4") > 5).then(float("inf")).otherwise("x4"),
        x5=pl.lit(None, pl.Float64),
        x6=pl.lit(1e300),
        g=pl.Series(rng.choice(list("abc"), rows)),
    )
    together = getattr(frame.fe, verb)(cs.numeric(), by=by)
    for name in columns:
        alone = getattr(fe.Pipeline(), verb)(name, by=by).fit(frame.lazy())
        assert_frame_equal(together.select(name), alone.transform(frame).select(name), check_exact=True)
    filled = frame["x7"].fill_null(frame["x7"].mean())
    np.testing.assert_allclose(frame.fe.impute_mean(cs.numeric())["x7"], filled)


@pytest.mark.parametrize(
    ("listed", "built", "message"), [([], "x", "is not among"), (["y"], None, "is never computed")]
)
def test_it_computes_exactly_its_outputs(listed, built, message):
    class Mine(fe.Step):
        def outputs(self, schema, columns, state):
            return [fe.Output(name, pl.Float64()) for name in listed]

        def build(self, plan, fitted):
            return {built: plan.column("x").expr - 1} if built else {}

    pipe = fe.Pipeline().add(Mine(), "x").fit(FRAME)
    for score in (lambda: pipe.transform(FRAME), lambda: pipe.transform_one({"x": 1.0})):
        with pytest.raises(fe.FeatureError, match=message):
            score()
