"""Sampling weights do not make noise significant, and a table of counts is as significant as its rows."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import polars_fe as fe

WEIGHTS = {
    "goods undersampled": lambda rng, bad: np.where(bad, 5, 50),
    "any whole number": lambda rng, bad: rng.integers(1, 100, len(bad)),
    "a survey": lambda rng, bad: rng.lognormal(5, 0.5, len(bad)),
}


def sample(seed, weights, effect=0.0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({"zip": rng.integers(0, 30, 3000), "a": rng.normal(size=3000), "b": rng.normal(size=3000)})
    bad = rng.random(3000) < 0.4 + effect * (frame["zip"].to_numpy() % 2)
    return frame.with_columns(pl.col("zip").cast(pl.String), bad=bad, w=WEIGHTS[weights](rng, bad))


def start():
    return fe.Pipeline(target="bad", weight="w")


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("pipe", "column"),
    [
        (start().bin_optimal("zip"), "zip"),
        (start().encode_woe("zip"), "zip"),
        (start().bin_pair(["a", "b"], cells=4), "a_x_b"),
        (start().bin_quantile("a", bins=4).bin_optimal("a", max_pvalue=0.01), "a"),
    ],
)
def test_noise_gets_one_bin(pipe, column, weights):
    assert sum(pipe.fit_transform(sample(seed, weights))[column].n_unique() > 1 for seed in range(20)) <= 4


@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_real_difference_is_still_found(weights):
    assert start().encode_woe("zip").fit_transform(sample(0, weights, effect=0.2))["zip"].n_unique() == 30


def test_weights_that_add_up_to_one_hide_nothing():
    frame = sample(0, "a survey", effect=0.2).with_columns(pl.col("w") / pl.col("w").sum())
    assert start().encode_woe("zip", min_count=0).fit_transform(frame)["zip"].n_unique() == 30


def loans(rate):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.integers(0, levels, 60_000) for name, levels in [("a", 15), ("b", 4), ("c", 12)]})
    return frame.with_columns(bad=pl.Series(rng.random(60_000)) < rate * (1 + pl.col("a") / 15 + pl.col("b") / 8))


@pytest.mark.parametrize("keys", [["a"], ["a", "b"], ["a", "b", "c"]])
@pytest.mark.parametrize("rate", [0.03, 0.3])
def test_a_table_of_counts_gets_the_bins_of_its_rows(keys, rate):
    rows = loans(rate)
    counts = rows.group_by(*keys, "bad").len("w")
    expected = fe.Pipeline(target="bad").bin_optimal("a", categorical="a").fit(rows).steps[0].cuts
    assert len(expected["a"]) > 2
    assert start().bin_optimal("a", categorical="a").fit(counts).steps[0].cuts == expected


@pytest.mark.parametrize("keys", [["a", "b"], ["a", "b", "c"]])
def test_a_table_of_counts_gets_the_card_of_its_rows(keys):
    rows = loans(0.1)
    counts = rows.group_by(*keys, "bad").len("w").sort(pl.all())

    def estimates(pipe, frame):
        """The mean over seeds, since the folds alone move a coefficient by 2%."""
        cards = [pipe.encode_woe(keys).scorecard(seed=seed).fit(frame).steps[-1] for seed in range(20)]
        assert {card.coefficients()["fit"][0] for card in cards} == {"out of fold"}
        return np.mean([card.coefficients()[1:3]["coefficient", "std_error"].to_numpy() for card in cards], axis=0)

    ours = estimates(start(), counts)
    assert ours == approx(estimates(fe.Pipeline(target="bad"), rows), rel=0.02)
    assert estimates(start(), counts[::-1]) == approx(ours)


def noisy_card(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(1500, 31)))
    return frame.with_columns(bad=pl.col("column_0") + pl.Series(rng.logistic(size=1500)) > 0, id=pl.int_range(1500))


@pytest.mark.parametrize("kind", ["weights", "repeated ids"])
def test_stepwise_selection_admits_little_noise(kind):
    admitted = 0
    for seed in range(3):
        frame = noisy_card(seed).with_columns(w=pl.when("bad").then(5).otherwise(50))
        pipe = start() if kind == "weights" else fe.Pipeline(target="bad", ids="id")
        pipe = pipe.bin_quantile(cs.float(), bins=4, output="woe").scorecard(select="stepwise")
        names = pipe.fit(frame if kind == "weights" else pl.concat([frame] * 8)).steps[-1].coefficients()["column"]
        assert "column_0" in names
        admitted += len(names) - 2
    assert admitted <= 9  # Of 90. As repeated rows, they would let in a third.


def test_standard_errors_go_by_the_rows_and_entities_seen():
    frame = noisy_card(0)

    def errors(rows, **roles):
        pipe = fe.Pipeline(target="bad", ids="id", **roles).bin_custom("column_0", cuts=[-1, 0, 1], output="woe")
        return pipe.scorecard(l2=0).fit(rows).steps[-1].coefficients()["std_error"].to_list()

    assert errors(frame.with_columns(w=40), weight="w") == approx(errors(frame))
    assert errors(pl.concat([frame] * 8)) == approx(errors(frame))


@pytest.mark.parametrize("keys", [["a"], ["a", "b", "c"]])
def test_no_line_of_a_table_of_counts_learns_the_opposite_of_its_outcome(keys):
    counts = loans(0.1).group_by(*keys, "bad").len("w").sort(pl.all())
    for pipe in (start().encode_target("a"), start().encode_woe("a")):
        assert_frame_equal(pipe.to_sklearn().fit_transform(counts)[["a"]], pipe.fit(counts).transform(counts)[["a"]])


def test_a_small_level_in_a_table_of_counts_gets_the_prior():
    counts = loans(0.1).with_columns(a=pl.int_range(pl.len()) // 20).group_by("a", "bad").len("w")
    prior = counts.filter("bad")["w"].sum() / 60_000
    assert start().encode_target("a").fit_transform(counts)["a"].to_numpy() == approx(prior)


def test_the_numbers_of_its_lines_do_not_change_the_card_of_a_table_of_counts():
    counts = loans(0.1).group_by("a", "b", "bad").len("w").with_row_index()
    pipes = [(fe.Pipeline(ids=ids) + start()).encode_woe(["a", "b"]).scorecard().fit(counts) for ids in (None, "index")]
    assert_frame_equal(*(pipe.steps[-1].coefficients() for pipe in pipes))
