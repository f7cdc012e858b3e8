"""`pipe.inputs`."""

import pickle

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.contract.harness import TABLE

CANDIDATES = ["a", "b", "n", "c", "h", "k"]


def step_by_step(pipe, frame):
    for step in pipe.steps:
        frame = step.transform(frame)
    return frame


def card():
    pipe = fe.Pipeline().impute_median(["a", "n"], by="g").bin_ks(CANDIDATES, target="y", output="woe", unseen="error")
    pipe = pipe.select_best(CANDIDATES, target="y", method="f", k=4).select_best(
        cs.float(), target="y", method="f", k=2
    )
    return pipe.scorecard(target="y", reasons=1).fit(TABLE[[*CANDIDATES, "g", "y"]])


def test_serving_asks_only_for_the_columns_of_the_card(tmp_path):
    pipe = card()
    assert (pipe.steps[-1].columns, pipe.inputs) == (["a", "b"], ["a", "b", "g"])
    pipe.save(tmp_path / "pipe.json")
    given = TABLE[[*CANDIDATES, "g"]]
    own = step_by_step(pipe, given).select("score", "probability", "reason_1")
    for each in (pipe, fe.Pipeline.load(tmp_path / "pipe.json"), pickle.loads(pickle.dumps(pipe))):
        assert each.inputs == pipe.inputs
        assert_frame_equal(each.transform(TABLE[pipe.inputs]), TABLE[pipe.inputs].hstack(own))
        assert_frame_equal(each.transform(given.lazy()).collect(), given.hstack(own))
    for name in pipe.inputs:
        with pytest.raises(fe.FeatureError, match=f"'{name}'.*not in the frame"):
            pipe.transform(TABLE.drop(name))


def test_monitor_counts_the_bins_that_are_in_use():
    pipe = card()
    report = pipe.monitor(TABLE[[*pipe.inputs, "y"]], target="y")
    assert_frame_equal(report, pipe.monitor(TABLE, target="y"))
    assert report["column"].unique(maintain_order=True).to_list() == ["a", "b", "score"]


def test_monitor_sees_past_keep():
    binned = fe.Pipeline().bin_quantile(["a", "b"])
    report = binned.keep("a").fit(TABLE).monitor(TABLE["a", "g"], by="g")
    assert_frame_equal(report, binned.fit(TABLE).monitor(TABLE, by="g").filter(column="a"))


def test_a_refit_traces_again():
    pipe = fe.Pipeline().scale_minmax(cs.all()).drop_constant(cs.all())
    assert pipe.fit(pl.DataFrame({"a": [1, 2], "b": [1, 1]})).inputs == ["a"]
    assert pipe.fit(pl.DataFrame({"a": [1, 1], "b": [1, 2]})).inputs == ["b"]


def test_a_column_that_only_passes_through_is_neither_demanded_nor_changed():
    pipe = fe.Pipeline().encode_onehot(["c", "g"], suffix="_is").drop(cs.starts_with("c_is")).fit(TABLE)
    assert pipe.inputs == TABLE.columns
    assert_frame_equal(pipe.transform(TABLE), step_by_step(pipe, TABLE))
    assert_frame_equal(pipe.transform(TABLE.drop("c")), step_by_step(pipe, TABLE).drop("c"))
    assert pipe.transform(TABLE.with_columns(c=5))["c"].unique().to_list() == [5]


@pytest.mark.parametrize(
    "start",
    [
        fe.Pipeline().parse_numbers(["x", "kept"]),
        fe.Pipeline().encode_onehot(["x", "kept"], unseen="error", suffix="_is").derive({"kept": "kept || kept_is_1"}),
        fe.Pipeline().derive({"number": "cast(x as int)", "kept": "kept || x"}),
        fe.Pipeline().map_values(["x", "kept"], mapping={"1": 1, "2": 2}),
    ],
)
def test_a_feature_that_is_dropped_raises_nothing(start):
    train, new = pl.DataFrame({"x": ["1", "2"], "kept": ["1", "2"]}), pl.DataFrame({"x": ["?"], "kept": ["1"]})
    with pytest.raises(fe.FeatureError, match=r"\?"):
        start.fit(train).transform(new)
    assert start.keep("kept").fit(train).transform(new).shape == (1, 1)


def test_formulas_and_products_are_traced_one_by_one():
    pipe = fe.Pipeline().derive({"u": "a + 1", "v": "u * n", "spare": "k * 2"}).derive_arithmetic(["v", "b", "z"])
    assert pipe.keep("v_over_b").fit(TABLE).inputs == ["a", "b", "n"]


def test_a_name_that_is_dropped_and_made_again():
    pipe = fe.Pipeline().scale_standard("a").drop("a").derive({"a": "b + 1"}).fit(TABLE)
    assert pipe.inputs == TABLE.drop("a").columns
    assert_frame_equal(pipe.transform(TABLE.drop("a")), step_by_step(pipe, TABLE))


def test_the_history_needs_no_more_than_the_new_rows():
    keys = {"by": "g", "time": "t"}
    pipe = fe.Pipeline().scale_standard(["a", "b"]).impute_forward(["a", "b"], **keys).window_lag(["a", "b"], **keys)
    pipe = pipe.window_since("flag", by="h", time="t").keep(["a_lag_1_by_g"]).fit(TABLE)
    assert pipe.inputs == ["a", "g", "t"]
    whole = TABLE.drop_nulls("t").sort("t")
    old, new = whole.head(150)[pipe.inputs], whole[150:][pipe.inputs]
    assert_frame_equal(pipe.transform(new, history=old), step_by_step(pipe, whole)[150:])
