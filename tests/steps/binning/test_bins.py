"""From cuts to tables, WOE and labels, and adjusting them by hand."""

import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import polars_fe as fe
from tests.steps.binning.loans import assert_table_counts_the_output, fit, loans, ordinary

NEW = pl.DataFrame({"x": [-8.0, 0.0, None], "job": ["new", "a", None]})


def test_woe_and_iv_follow_their_definitions():
    table = fit(loans(), "bin_custom", "x", cuts=[-1, 0, 1], special=[-9], target="y").table()
    events, others = table["events"].to_numpy(), (table["count"] - table["events"]).to_numpy()
    events, others = events / events.sum(), others / others.sum()
    assert table["bin"].to_list() == [0, 1, 2, 3, -1, None]
    assert table["label"].to_list() == ["(-inf, -1)", "[-1, 0)", "[0, 1)", "[1, inf)", "special -9", "missing"]
    assert table["woe"].to_numpy() == approx(np.log(events / others))
    assert table["iv"].to_numpy() == approx((events - others) * np.log(events / others))


def test_a_small_bin_without_events_never_looks_risky():
    frame = pl.DataFrame({"x": [0] + [1] * 99, "y": [0] * 99 + [1]})
    for event in 0, 1:
        assert frame.fe.bin_custom("x", cuts=[1], target="y", event=event, output="woe")["x"][0] == 0


def test_a_continuous_target_gives_each_bins_mean():
    frame = pl.DataFrame({"x": [1, 1, 2, None, 2], "y": [1.5, -4.5, 3.0, 7.0, None], "w": [3, 1, 1, 1, 1]})
    table = fit(frame, "bin_width", "x", bins=2, target="y", weight="w").table()
    assert table.select("count", "mean").rows() == [(4, 0), (1, 3), (1, 7)]


@pytest.mark.parametrize("output", ["index", "label", "woe"])
def test_the_cuts_of_a_fit_give_the_same_bins_back(output, tmp_path):
    frame, options = loans(), {"target": "y", "special": {"x": [-9], "job": ["f"]}, "output": output}
    step = fit(frame, "bin_chimerge", ["x", "job"], **options)
    fe.Pipeline().bin_custom(["x", "job"], cuts=step.cuts, **options).fit(frame).save(tmp_path / "bins.json")
    again = fe.Pipeline.load(tmp_path / "bins.json").steps[0]
    assert again.cuts == step.cuts
    assert_frame_equal(again.table(), step.table())
    assert_frame_equal(again.transform(NEW), step.transform(NEW))
    if output != "woe":
        assert_table_counts_the_output(fit(frame, "bin_ks", "job", **options | {"special": ["f"]}), frame, "job")


def test_fixing_one_column_changes_no_other():
    free, fixed = (fit(loans(), "bin_ks", ["x", "job"], target="y", cuts=cuts) for cuts in (None, {"x": [0.25]}))
    assert fixed.cuts == {"x": [0.25], "job": free.cuts["job"]}


def test_cuts_as_people_type_them():
    frame = pl.DataFrame({"x": pl.Series([0.1, 0.2, 0.3], dtype=pl.Float32), "job": ["a", "b", "c"]})
    step = fit(frame, "bin_custom", "x", cuts=np.array([-np.inf, 0.1, np.inf]), closed="right", special=[0.3])
    assert step.cuts == {"x": [0.1]}
    for new in frame, pl.DataFrame({"x": [0.1, 0.2, 0.3]}):
        assert step.transform(new)["x"].to_list() == [0, 1, -1]
    assert frame.fe.bin_custom("job", cuts=["c", ("a", "b")])["job"].to_list() == [1, 1, 0]


def test_labels_are_short_and_distinct():
    frame = pl.DataFrame({"x": [1.0, None], "job": ["missing", None]})
    labels = ordinary(fit(frame, "bin_custom", "x", cuts=[1 / 3, 1234567.891234, 1e30 / 3]))["label"]
    assert labels.to_list()[1:3] == ["[0.333333, 1234567.9)", "[1234567.9, 3.33333e+29)"]
    cuts = [["missing"], ["a", "b"], ["a, b"], [f"level{n}" for n in range(100)]]
    labels = fit(frame, "bin_custom", "job", cuts=cuts).table()["label"]
    assert labels.n_unique() == 5
    assert labels.str.len_chars().max() < 80
    named = frame.fe.bin_custom("x", cuts=[0], labels=["low", "missing"], output="label")["x"]
    assert named[0] == "missing" != named[1]


def test_unlisted_levels_are_counted_and_have_no_index():
    frame = loans()
    for output in "index", "label":
        step = fit(frame, "bin_custom", "job", cuts=[["a"], ["b"]], target="y", output=output)
        assert_table_counts_the_output(step, frame, "job")
    assert step.table().select("bin", "label").rows()[-1] == (None, "unlisted")


def test_unseen_levels_join_the_pool():
    step = fit(loans(), "encode_woe", "job", target="y")
    assert step.cuts["job"] == [*([level] for level in "abcdef"), [...]]
    assert step.transform(NEW)["job"][0] == step.table().filter(label="other")["woe"].item() != 0


@pytest.mark.parametrize("column", ["x", "job"])
def test_bins_that_training_never_filled(column):
    frame = loans().filter(pl.col("job").str.len_chars() == 1)

    def fitted(**options):
        return fit(frame, "bin_ks", column, target="y", special=[-8] if column == "x" else None, **options)

    assert fitted().transform(NEW)[column][0] == (-1 if column == "x" else None)
    assert fitted(output="woe").transform(NEW)[column][0] == 0
    assert fitted(output="woe", unseen="worst").transform(NEW)[column][0] == fitted().table()["woe"].max()
    strict = fitted(output="woe", unseen="error")
    assert_frame_equal(strict.transform(frame), fitted(output="woe").transform(frame))
    # A row at a time, because of two batches that both fail, either may be first.
    for row, value in {"x": {0: "-8.0"}, "job": {0: "'new'", 2: "None"}}[column].items():
        with pytest.raises(fe.FeatureError, match=f"bin_ks: column '{column}': .* in the bin of {value};"):
            strict.transform(NEW[row])
    with pytest.raises(fe.FeatureError, match=f"bin_ks: column '{column}': no training row"):
        strict.transform(NEW)


@pytest.mark.parametrize("code", [None, -9])
def test_the_best_merge_loses_least_iv(code):
    frame, options = loans(), {"cuts": [-1, -0.5, 0, 0.5, 1], "special": [-9], "target": "y"}
    steps = [fit(frame, "bin_custom", "x", merge={"x": {code: home}}, **options) for home in ["best", *range(6)]]
    assert steps[0].table()["iv"].sum() == max(step.table()["iv"].sum() for step in steps[1:])
    assert steps[0].table().height == 7
    assert_table_counts_the_output(steps[0], frame, "x")


def test_the_best_merge_keeps_the_trend():
    for seed in range(10):
        options = {"monotonic": "auto", "special": [-9], "merge": {"x": {None: "best", -9: "best"}}, "max_bins": 20}
        table = fit(loans(seed=seed), "bin_ks", "x", target="y", min_bin_size=0.01, **options).table()
        assert (table["event_rate"].diff().drop_nulls() > 0).all()


def test_any_values_can_be_mapped_to_rows():
    frame = loans()
    step = fit(frame, "bin_ks", ["x", "job"], target="y", special=[-9], merge={"x": {-9: 0}})
    for name, bins in step.bins.items():
        x = fe.Column.of(name, frame.schema)
        rows = frame.select(bins.position(x)).to_series().to_numpy()
        assert (np.bincount(rows, minlength=len(bins.counts)) == bins.counts).all()
        assert (frame.select(bins.map(x, pl.Series(bins.woe))).to_series().to_numpy() == bins.woe[rows]).all()


@pytest.mark.parametrize("bins", [5, 5000])
def test_transform_streams(bins):
    frame = loans()
    plan = fit(frame, "bin_width", "x", bins=bins, target="y", output="woe").transform(frame.lazy())
    plan = fit(frame, "bin_ks", "job", target="y", output="label").transform(plan)
    graph = plan.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert not any(word in graph for word in ("in-memory-map", "columnar-function", "python_udf"))


def test_a_numeric_code_held_as_text_is_not_passed_over():
    with pytest.raises(fe.FeatureError, match=r"'x'.*'-9' as text"):
        pl.DataFrame({"x": ["-9", "a"], "y": [0, 1]}).fe.bin_ks("x", target="y", special=[-9])


def test_an_id_is_pooled_with_a_warning():
    frame = loans().with_columns(id=pl.int_range(pl.len()))
    with pytest.warns(UserWarning, match="encode_woe: column 'id'"):
        assert set(frame.fe.encode_woe("id", target="y")["id"]) == {0}
    with pytest.warns(UserWarning, match="bin_ks: column 'id'"):
        assert set(frame.cast({"id": pl.String}).fe.bin_ks("id", target="y")["id"]) == {0}


@pytest.mark.parametrize(
    "levels",
    [
        pl.Series([2**63 + 1, 2**63 + 2], dtype=pl.UInt64),
        pl.Series([0.1, math.inf], dtype=pl.Float32),
        pl.Series([Decimal("0.10"), Decimal("0.25")]),
        pl.Series([False, True]),
        pl.Series(["z", "a"], dtype=pl.Enum(["z", "unused", "a"])),
    ],
)
def test_levels_of_any_type_match_exactly(levels):
    frame = pl.DataFrame({"c": levels.gather([0, 0, 0, 1, 1, 1]), "y": [0, 0, 1, 0, 1, 1]})
    step = fit(frame, "encode_woe", "c", target="y", min_count=1)
    assert step.transform(frame)["c"].to_list() == approx([-math.log(2)] * 3 + [math.log(2)] * 3)
    assert_frame_equal(fit(frame, "encode_woe", "c", target="y", cuts=step.cuts).table(), step.table())


@pytest.mark.parametrize(
    ("verb", "column", "options", "message"),
    [
        ("bin_custom", "x", {"cuts": [2, 1]}, "'x'.*must ascend"),
        ("bin_custom", "x", {"cuts": ["1"]}, "'x'.*list of numbers"),
        ("bin_custom", "job", {"cuts": [1]}, "'job'.*lists of its levels"),
        ("bin_custom", "job", {"cuts": [["a"], ["a"]]}, "more than once"),
        ("bin_custom", "job", {"cuts": [["a", None]]}, "use merge"),
        ("bin_custom", ["x", "job"], {"cuts": {"x": [1]}}, "'job'.*not in `cuts`"),
        ("bin_custom", "x", {"cuts": [1], "labels": ["a"]}, "2 bins but 1"),
        ("bin_custom", "x", {"cuts": [1], "labels": ["a", "a"]}, "more than once"),
        ("bin_width", "x", {"output": "woe"}, "name it with `target`"),
        ("bin_width", "x", {"output": "woe", "target": "w"}, "must be binary"),
        ("bin_width", "x", {"special": ["-9"]}, "'x'.*`special` has '-9'"),
        ("bin_width", "x", {"special": {"x": ["-9"]}}, "'x'.*`special`"),
        ("bin_width", "x", {"special": [1, 1.0]}, "more than once"),
        ("bin_width", "x", {"merge": {"x": {-9: 0}}}, "add it to `special`"),
        ("bin_width", "x", {"merge": {"x": {None: 10}}}, "'x'.*from 0 to 9"),
        ("bin_chimerge", "x", {"target": "w", "monotonic": "auto"}, "must be binary"),
        ("bin_chimerge", "x", {"target": "y", "min_bins": 11}, "at most `max_bins`"),
    ],
)
def test_errors_name_the_cause(verb, column, options, message):
    with pytest.raises(fe.FeatureError, match=f"{verb}: .*{message}"):
        fit(loans(200), verb, column, **options)
