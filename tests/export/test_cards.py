"""Every kind of card in every runtime, and as a workbook."""

from datetime import date, timedelta

import openpyxl
import polars as pl
import pytest

import polars_fe as fe
from tests.export.runtimes import assert_agrees, assert_pmml_agrees
from tests.steps.scorecard.test_committee import loans

ROWS = loans(rows=1200).with_columns(pl.col("job").replace("nurse", "=1+41"))
ROWS = ROWS.with_columns(day=pl.Series([date(2020, 1, 1) + timedelta(int(each * 50)) for each in ROWS["c"]]))
BINS = fe.Pipeline(target="bad").bin_pair(["near", "noise"]).bin_optimal(["a", "b", "day", "job", "flat"], output="woe")
CODES = {"reason_codes": {"R1": ["b", "day"]}, "missing_codes": {"a": "R9"}, "reason_texts": {"R1": "it's <low>"}}
CARDS = {
    "whole": lambda: BINS.scorecard(round_points=True, points=True, select="forward").fit(ROWS),
    "reversed": lambda: BINS.scorecard(higher="riskier", base_apart=True, points=True, reasons=2, baseline="mean").fit(
        ROWS
    ),
    "overridden": lambda: (
        BINS.scorecard(reasons=1).fit(ROWS).with_points({"a": {"missing": 1}, "flat": {"missing": 9}})
    ),
    "coded": lambda: BINS.scorecard(reasons=2, min_shortfall=3, shortfalls=True, round_points=True, **CODES).fit(ROWS),
    "graded": lambda: BINS.scorecard(grades={"AA": 0.05, "B'": 0.2, "C": 1}, reasons=1).fit(ROWS),
}


@pytest.mark.parametrize("card", CARDS)
def test_a_card_runs_everywhere(runtime, card):
    pipe = CARDS[card]()
    assert_agrees(runtime, pipe, ROWS.head(200))


@pytest.mark.parametrize("card", CARDS)
def test_a_card_runs_in_pmml(card):
    assert_pmml_agrees(CARDS[card](), ROWS.head(200))


@pytest.mark.parametrize("card", CARDS)
def test_the_workbook_has_the_card_and_cases_for_every_bin(card, tmp_path):
    pipe = CARDS[card]()
    pipe.to_excel(tmp_path / "card.xlsx", {"test": ROWS.lazy(), "young": ROWS.drop("bad")})
    book = openpyxl.load_workbook(tmp_path / "card.xlsx")

    def table(name):
        head, *rows = book[name].values
        return pl.DataFrame(rows, head, orient="row", infer_schema_length=None)

    assert table("Card")["points"].to_list() == pytest.approx(pipe.steps[-1].table()["points"].to_list())
    assert table("Performance")["auc"].is_null().to_list() == [False, True]
    assert "=1+41" in table("Levels")["level"]
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)
    assert all(sheet.freeze_panes == "A2" for sheet in book) and book["Bins"]._charts
    cases = table("Test cases")
    given = cases.select(pipe.inputs).with_columns(pl.selectors.by_name("day", require_all=False).str.to_date())
    assert pipe.transform(given)["score"].to_list() == pytest.approx(cases["score"].to_list())
    assert pipe.monitor(given).filter(pl.col("column") != "score")["count"].min() > 0
