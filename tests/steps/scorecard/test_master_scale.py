"""Grades, and the shift of a card to a long-run rate."""

import numpy as np
import openpyxl
import polars as pl
import pytest

import polars_fe as fe
from tests.steps.scorecard.test_committee import BINS, LOANS, loans

LATER = loans(1).drop("bad")


@pytest.mark.parametrize("higher", ["safer", "riskier"])
def test_a_row_gets_the_first_grade_whose_limit_holds_its_probability(higher):
    on_limit = BINS.scorecard(higher=higher).fit(LOANS).transform(LOANS)["probability"].sort()[2000]
    scored = BINS.scorecard(higher=higher, grades={"C": 1, "AAA": 0.02, "A": on_limit}).fit(LOANS).transform(LOANS)
    expected = ["AAA" if each <= 0.02 else "A" if each <= on_limit else "C" for each in scored["probability"]]
    assert scored["grade"].to_list() == expected
    assert scored["grade"].dtype == pl.Enum(["AAA", "A", "C"])


@pytest.mark.parametrize("grades", [{}, {"A": 0.1}, {"A": 1, "B": 1}, {"A": 0, "B": 1}, {"A": 2, "B": 100}])
def test_a_scale_must_give_every_row_one_grade(grades):
    with pytest.raises(fe.FeatureError, match="grades"):
        BINS.scorecard(grades=grades)


@pytest.mark.parametrize("options", [{}, {"higher": "riskier"}, {"base_apart": True}])
def test_every_score_moves_alike_to_the_rate(options):
    card = BINS.scorecard(reasons=2, **options).fit(LOANS).with_points({"a": {"missing": 7}}, LOANS)
    moved = card.recalibrated(LATER.lazy(), event_rate=0.03)
    before, after = card.transform(LATER), moved.transform(LATER)
    assert after["probability"].mean() == pytest.approx(0.03)
    assert np.ptp((after["score"] - before["score"]).to_numpy()) < 1e-9
    assert after["reason_1"].equals(before["reason_1"])
    # The same people are in the same bands, so the shift is no drift.
    assert moved.monitor(LATER)["psi"].to_list() == pytest.approx(card.monitor(LATER)["psi"].to_list())


@pytest.mark.parametrize("base_apart", [False, True])
def test_whole_points_move_by_the_nearest_whole_number(base_apart):
    card = BINS.scorecard(round_points=True, base_apart=base_apart).fit(LOANS)
    moved = card.recalibrated(LATER, event_rate=0.03)
    before, after = card.transform(LATER), moved.transform(LATER)
    assert (after["score"] - before["score"]).n_unique() == 1
    assert abs(np.log(after["probability"].mean() / 0.03)) <= 0.5 * np.log(2) / 20
    assert moved.monitor(LATER)["count"].equals(card.monitor(LATER)["count"])


def test_the_rate_is_weighted_as_the_card_is():
    card = (fe.Pipeline(weight="w") + BINS.scorecard()).fit(LOANS.with_columns(w=1 + pl.col("bad")))
    rows = LATER.with_columns(w=pl.when(pl.col("b") > 0).then(5).otherwise(1))
    scored = card.recalibrated(rows, event_rate=0.03).transform(rows)
    assert np.average(scored["probability"], weights=scored["w"]) == pytest.approx(0.03)
    for frame, rate, message in [(LATER, 0.03, "'w'"), (rows.clear(), 0.03, "no rows"), (rows, 3, "event_rate")]:
        with pytest.raises(fe.FeatureError, match=message):
            card.recalibrated(frame, event_rate=rate)


def test_the_documents_state_the_rate(tmp_path):
    BINS.scorecard().fit(LOANS).recalibrated(LATER, event_rate=0.03).save(tmp_path / "card.json")
    card = fe.Pipeline.load(tmp_path / "card.json")
    card.report(tmp_path / "report.html")
    assert "calibrated to an event rate of 0.03, after the fit" in (tmp_path / "report.html").read_text("utf-8")
    for pipe, goal in [(card, "an event rate of 0.03"), (card.recalibrated(LOANS), "another sample")]:
        pipe.to_excel(tmp_path / "card.xlsx")
        summary = dict(openpyxl.load_workbook(tmp_path / "card.xlsx")["Summary"].values)
        assert summary["Calibrated to"] == f"{goal}, after the fit"
