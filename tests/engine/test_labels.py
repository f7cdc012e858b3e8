"""Labels stay out of features, along any path."""

from typing import Annotated

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

P = fe.Pipeline
rng = np.random.default_rng(0)
LOANS = pl.DataFrame(
    {
        "id": range(600),
        "day": rng.permutation(600),
        "x": rng.normal(size=600),
        "zip": rng.integers(0, 40, 600),
        "amount": rng.integers(1, 9, 600) * 100,
        "dpd": rng.choice([0, 30, 120], 600),
        "w": rng.integers(1, 4, 600),
    }
)
LABELLED = LOANS.with_columns(bad=(pl.col("dpd") >= 90).cast(pl.Int8)).drop("dpd")
MAKE = {"bad": "dpd >= 90"}
OF_TWO = {"bad": "dpd >= 90 and amount > 200"}


def test_what_is_declared_is_taken_skipped_and_saved(tmp_path):
    worded = LABELLED.with_columns(pl.col("bad").replace_strict({1: "late", 0: "paid"}))
    pipe = P(target="bad", event="late", weight="w", ids="id", time="day").window_lag("x")
    pipe = pipe.select_best(cs.all(), k=9).bin_optimal(cs.all(), output="woe").scorecard().fit(worded)
    named = {"target": "bad", "event": "late", "weight": "w"}
    inputs = ["x", "zip", "amount", "x_lag_1"]
    by_hand = P().window_lag("x", time="day").bin_optimal(inputs, output="woe", **named)
    by_hand = by_hand.scorecard(**named, fold_by="id").fit(worded)
    pipe.save(tmp_path / "pipe.json")
    for each in (pipe, P.load(tmp_path / "pipe.json"), P.load(tmp_path / "pipe.json").fit(worded)):
        assert_frame_equal(each.transform(worded), by_hand.transform(worded))
        assert each.features == [*(name for name in inputs if name in each.inputs), "score", "probability"]
        assert each.keep("score").fit_transform(worded).columns == ["id", "day", "w", "bad", "score"]


def test_a_step_that_names_its_own_target_takes_no_event():
    frame = LABELLED.with_columns(other=pl.col("x") > 0, bad=pl.col("bad").cast(pl.String))
    pipe = P(target="bad", event="1").encode_woe("amount", target="other").bin_quantile("x", target=None).fit(frame)
    assert [(each.step.target, each.step.event) for each in pipe.steps] == [("other", None), (None, None)]
    assert pipe.features == ["id", "day", "x", "zip", "amount", "w"]


@pytest.mark.parametrize("role", ["target", "weight", "ids", "time"])
def test_a_misspelled_declaration_is_refused(role):
    with pytest.raises(fe.FeatureError, match=r"'badd'.*did you mean 'bad'"):
        P(**{role: "badd"}).scale_standard(cs.numeric()).fit(LABELLED)


def test_selectors_before_and_after_skip_the_source_of_the_target():
    pipe = P(target="bad", ids="id").scale_standard(cs.numeric()).reduce_pca(cs.by_name("x", "dpd"), components=1)
    pipe = pipe.derive({"late": "dpd >= 90"}).derive({"bad": "late"}).bin_quantile(cs.numeric())
    result = pipe.fit_transform(LOANS)
    assert result["bad"].equals(LOANS["dpd"] >= 90)
    assert pipe.features == ["day", "pca_1", "zip", "amount", "w"]
    assert_frame_equal(pipe.transform(LOANS.drop("dpd")), result.drop("dpd", "late", "bad"))


def test_a_selector_that_makes_the_target_sees_its_sources():
    frame = LOANS.with_columns(dpd_2=pl.col("dpd").reverse())
    pipe = P(target="bad").derive_rows(cs.starts_with("dpd"), stats=["max"]).derive({"bad": "row_max >= 90"})
    pipe = pipe.scale_standard(cs.numeric()).fit(frame)
    assert pipe.features == pipe.inputs == ["id", "day", "x", "zip", "amount", "w"]


@pytest.mark.parametrize(
    "prepare",
    [
        lambda: P(target="dpd").binarize("dpd", threshold=89),
        lambda: P(target="dpd_late").binarize("dpd", threshold=89, suffix="_late"),
        lambda: P(target="bad").impute_constant(["dpd", "x"], value=0).derive({**MAKE, "double": "2 * x"}),
        lambda: P(target="bad", weight="v").derive({**MAKE, "good": "not bad", "v": "1 + 9 * good"}),
        lambda: P(target="bad").keep(cs.all()).derive(MAKE),
    ],
)
def test_scoring_and_sql_do_without_the_steps_that_prepare_a_label(prepare):
    pipe = prepare().bin_ks("x", output="woe").fit(LOANS)
    assert "dpd" not in [*pipe.inputs, *pipe.features] and "dpd" not in pipe.to_sql("loans")
    scored = pipe.transform(LOANS.drop("dpd"))
    assert_frame_equal(scored, pipe.transform(LOANS)[pipe.features])
    assert pipe.monitor(LOANS).filter(column="x")["events"].sum() == (LOANS["dpd"] >= 90).sum()


def test_new_rows_may_bring_the_label_that_training_made():
    pipe = P(target="bad").derive({**MAKE, "double": "2 * x"}).fit(LOANS)
    assert pipe.transform(LABELLED)["bad"].equals(LABELLED["bad"])


def test_the_sources_of_a_target_can_be_dropped():
    made = P(target="bad").derive(MAKE)
    assert "dpd" not in made.drop(cs.starts_with("dpd", "bad")).fit_transform(LOANS)
    assert made.keep("x").fit_transform(LOANS).columns == ["x", "bad"]


def test_one_of_several_sources_may_be_named():
    made = P(target="bad", ids=["id", "day", "zip", "w"]).derive(OF_TWO)
    assert made.bin_ks(cs.all()).fit(LOANS).features == ["x"]
    card = made.bin_ks(["x", "amount"], output="woe").scorecard().fit(LOANS)
    assert card.steps[-1].columns == ["x", "amount"]
    assert (
        card.inputs
        == card.steps[-1].coefficients()[1:].filter(pl.col("coefficient") > 0)["column"].to_list()
        == ["amount"]
    )
    assert made.derive({"each": "amount / x"}).fit(LOANS).features == ["x", "each"]
    with pytest.raises(fe.FeatureError, match="features would read them all"):
        made.bin_ks("amount").scale_log("dpd", suffix="_log").fit(LOANS)


WINDOW = {"time": "day", "by": "zip"}


@pytest.mark.parametrize(
    ("leak", "path"),
    [
        (lambda p: p.bin_ks("dpd"), "'dpd': is what the target 'bad' is made from"),
        (lambda p: p.scale_log("dpd").derive({"hint": "dpd * x"}), "'dpd' → scale_log → 'dpd' → derive → 'hint'"),
        (lambda p: p.impute_group_mean("x", by="bad"), "'dpd' → derive → 'bad' → impute_group_mean → 'x'"),
        (lambda p: p.impute_knn("x", using="w"), "'w': is a weight"),
        (lambda p: p.impute_iterative(["x", "bad"]), "impute_iterative → 'x'"),
        (lambda p: p.window_lag("bad", include_current=True, **WINDOW), "window_lag → 'bad_lag_1_by_zip'"),
        (lambda p: p.window_lag("x", by="bad", time="day"), "window_lag → 'x_lag_1_by_bad'"),
        (lambda p: p.impute_backward("bad", suffix="_next", **WINDOW), "impute_backward → 'bad_next'"),
        (lambda p: p.impute_backward("bad", **WINDOW).window_lag("bad", **WINDOW), "impute_backward → 'bad' → window"),
        (lambda p: p.window_lag("bad", **WINDOW).impute_backward("bad_lag_1_by_zip", **WINDOW), "→ impute_backward"),
        (lambda p: p.window_lag("bad", **WINDOW).impute_forward("bad_lag_1_by_zip"), "→ impute_forward"),
        (lambda p: p.window_lag("bad", **WINDOW).group_stats(cs.contains("lag"), by="zip"), "→ group_stats"),
        (lambda p: p.encode_target("zip", suffix="_te").scale_log("zip_te").window_lag("zip_te", **WINDOW), "→ window"),
        (
            lambda p: p.encode_target("zip", suffix="_te").scale_standard(cs.float(), by="zip"),
            "encode_target → 'zip_te'",
        ),
    ],
)
def test_a_leak_is_refused_with_its_path(leak, path):
    with pytest.raises(fe.FeatureError, match=path):
        leak(P(target="bad", weight="w").derive(MAKE)).fit(LOANS)


def test_the_dummies_of_a_target_are_no_features():
    with pytest.raises(fe.FeatureError, match="'dpd' → encode_onehot → 'dpd_0'"):
        P().encode_onehot("dpd").bin_ks("x", target="dpd_120").fit(LOANS)


def test_earlier_outcomes_make_features():
    pipe = (
        P(target="bad", time="day")
        .derive(MAKE)
        .window_stats("bad", windows=[99], by="zip", include_current=True, gap=1)
    )
    name = "bad_mean_99_by_zip"
    pipe = pipe.impute_forward(name, by="zip").impute_mean(name).window_lag(name, by="zip").fit(LOANS)
    assert pipe.features[-2:] == [name, f"{name}_lag_1_by_zip"]


class Exposure(fe.StatelessStep):
    weight: float = 2.0
    outcome: Annotated[str | None, fe.Role.TARGET] = None
    peers: Annotated[str | None, fe.Role.KEY] = None

    def express(self, x):
        return x.number * self.weight


def test_a_users_step_has_roles_by_annotation_and_not_by_name_alone():
    pipe = P(target="bad", weight="w").add(Exposure(), cs.by_name("x", "bad")).fit(LABELLED)
    assert (pipe.steps[0].step.outcome, pipe.steps[0].step.weight, pipe.steps[0].columns) == ("bad", 2, ["x"])
    assert (
        P().scale_standard(cs.all()).add(Exposure(outcome="bad"), "x").fit(LABELLED).features == LABELLED.columns[:-1]
    )
    with pytest.raises(fe.FeatureError, match="'bad' → exposure → 'x'"):
        P().add(Exposure(peers="bad"), "x").bin_ks("zip", target="bad").fit(LABELLED)


def test_folds_may_not_follow_a_label():
    frame = pl.DataFrame({"zip": [1, 2] * 20, "dpd": [0, 0, 0, 120] * 10}).with_columns(bad=pl.col("dpd") > 90)
    with pytest.raises(fe.FeatureError, match="folds by it"):
        frame.fe.encode_target("zip", target="bad", fold_by="bad")
    with pytest.raises(fe.FeatureError, match="folds by it"):
        fe.Pipeline(target="y").derive({"y": "dpd > 90"}).encode_target("zip", fold_by="dpd").fit(frame)


def test_a_label_that_was_changed_by_group_may_not_be_lagged():
    frame = pl.DataFrame({"t": range(4), "k": [0, 0, 1, 1], "y": [1.0, 5.0, 2.0, 9.0]})
    with pytest.raises(fe.FeatureError, match="would leak"):
        fe.Pipeline(target="y", time="t").group_deviation("y", by="k").window_lag("y", by="k").fit(frame)


def test_an_inverse_does_without_the_label():
    frame = pl.DataFrame({"x": [0.0, 4.0], "y": [1.0, 3.0]})
    pipe = fe.Pipeline(target="y").scale_minmax(["x", "y"]).fit(frame)
    assert pipe.inverse_transform(pl.DataFrame({"x": [0.5]})).to_dicts() == [{"x": 2.0}]
