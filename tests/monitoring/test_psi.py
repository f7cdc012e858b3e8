import math

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from pytest import approx

import polars_fe as fe
from tests.steps.scorecard.loans import make_loans

BEFORE, NOW = make_loans(), make_loans(seed=1).with_columns(pl.col("debt") + 0.5)


def by_hand(before, now):
    cuts = np.nanquantile(before, np.arange(1, 10) / 10)
    old, new = (np.bincount(np.where(np.isnan(x), 10, np.digitize(x, cuts))) / len(x) for x in (before, now))
    return ((new - old) * np.log(new / old)).sum()


def test_deciles_and_missing_by_month():
    month = pl.col("day").dt.month()
    result = NOW.lazy().fe.psi(["debt", "job"], reference=BEFORE.lazy(), by=month.alias("month"))
    assert result.columns == ["month", "column", "psi"]
    expected = [by_hand(BEFORE["debt"].to_numpy(), NOW.filter(month == each)["debt"].to_numpy()) for each in (1, 2, 3)]
    assert result.filter(column="debt")["psi"].to_list() == approx(expected)


def test_a_frame_has_not_moved_from_itself():
    frame = BEFORE.drop("day").rename({"debt": "*", "age": "slot", "w": "^a$"})
    assert frame.fe.psi(cs.all(), reference=frame).rows() == [(name, 0) for name in frame.columns]


@pytest.mark.parametrize(
    ("before", "now"),
    [(0, 5), (0, None), (None, 1.5), (None, "a"), ("a", "b"), ("a", None), (True, False), (1.0, math.inf)],
)
def test_a_complete_change_is_large_and_finite(before, now):
    result = pl.DataFrame({"x": [now] * 50}).fe.psi("x", reference=pl.DataFrame({"x": [before] * 50}))
    assert result["psi"].item() == approx(2 * math.log(101))


@pytest.mark.parametrize(
    ("frame", "reference", "message"),
    [
        (NOW, BEFORE.drop("age"), "'age'.*reference"),
        (NOW, BEFORE.clear(), "no rows"),
        (NOW.clear(), BEFORE, "no rows"),
        (NOW.cast({"age": pl.String}), BEFORE, "'age'.*String"),
    ],
)
def test_mistakes_are_named(frame, reference, message):
    with pytest.raises(fe.FeatureError, match=f"psi.*{message}"):
        frame.fe.psi("age", reference=reference)


@pytest.mark.parametrize("draw", [lambda rng, n: rng.integers(0, 800, n), lambda rng, n: rng.zipf(1.2, n)])
def test_many_levels_of_one_population_have_not_moved(draw):
    rng = np.random.default_rng(0)
    before, now = (pl.DataFrame({"zip": draw(rng, rows).astype(str)}) for rows in (40_000, 1000))
    assert now.fe.psi("zip", reference=before)["psi"].item() < 0.05
    assert now.with_columns(zip="new" + pl.col("zip")).fe.psi("zip", reference=before)["psi"].item() > 1


@pytest.mark.parametrize("nudge", [-0.001, 0.001])
def test_a_nudge_moves_no_value_across_a_cut(nudge):
    rates = pl.DataFrame({"rate": np.repeat(np.arange(40.0), 7)})
    assert (rates + nudge).fe.psi("rate", reference=rates)["psi"].item() == 0


def test_bins_sets_the_number_of_quantiles():
    before, now = pl.DataFrame({"x": range(100)}), pl.DataFrame({"x": [0] * 3 + [99]})
    expected = (0.75 - 0.5) * math.log(0.75 / 0.5) + (0.25 - 0.5) * math.log(0.25 / 0.5)
    assert now.fe.psi("x", reference=before, bins=2)["psi"].item() == approx(expected)
    with pytest.raises(fe.FeatureError, match="`bins`"):
        now.fe.psi("x", reference=before, bins=0)
