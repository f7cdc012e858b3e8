"""The report and the workbook of segments, of a master scale and of a card for an amount."""

import re

import openpyxl
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score

import polars_fe as fe
from tests.pipeline.test_segments import BOOK, CARD, CARDS, START, book
from tests.steps.scorecard import test_amounts as amounts

LATER = book(2).with_columns(month=pl.col("id") % 3)


def page(pipe, folder, *arguments, **options):
    pipe.report(folder / "report.html", *arguments, **options)
    return (folder / "report.html").read_text()


def sheets(pipe, folder, samples):
    pipe.to_excel(folder / "card.xlsx", samples)
    found = {}
    for sheet in openpyxl.load_workbook(folder / "card.xlsx"):
        head, *rows = sheet.values
        found[sheet.title] = pl.DataFrame(rows, head, orient="row", infer_schema_length=None, strict=False)
    return found


def sections(text):
    return dict(re.findall(r"<h2>(.*?)</h2>(.*?)</section>", text, re.DOTALL))


def test_each_segment_has_a_section_with_its_own_figures(tmp_path):
    found = sections(page(CARDS, tmp_path, {"later": LATER, "loans": LATER.filter(product="loan")}, period="month"))
    assert list(found) == ["Summary", "All segments", "Segment card", "Segment lease", "Segment loan", "Steps"]
    scored = CARDS.transform(LATER)
    assert f"{roc_auc_score(scored['bad'], -scored['score']):.3f}" in found["All segments"]
    for (name,), own in scored.group_by("product"):
        auc = f"{roc_auc_score(own['bad'], -own['score']):.3f}"
        assert auc in found["Summary"] and auc in found[f"Segment {name}"]
        assert "Periods of month" in found[f"Segment {name}"]
    assert "All segments" not in sections(page(CARDS, tmp_path))


def test_cards_on_unlike_scales_are_judged_together_by_their_probability(tmp_path):
    other = START.bin_optimal("x", output="woe").scorecard(higher="riskier", base_score=5000)
    cards = fe.segmented("product", {"card": CARD, ...: other}).fit(BOOK)
    scored = cards.transform(LATER)
    together = sections(page(cards, tmp_path, LATER))["All segments"]
    assert f"{roc_auc_score(scored['bad'], scored['probability']):.3f}" in together


def test_a_segment_of_few_rows_is_not_named_and_nor_are_its_values(tmp_path):
    rows = BOOK.with_columns(product=pl.when(pl.col("id") > 0).then("product").otherwise(pl.lit("Ada's")))
    rows = rows.with_columns(job=pl.when(pl.col("id") != 1).then("job").otherwise(pl.lit("queen")))
    steps = START.impute_mean("x").encode_onehot("job")
    pipe = (
        fe.segmented("product", {"Ada's": steps, ...: steps}).scale_standard(pl.selectors.starts_with("job")).fit(rows)
    )
    text = page(pipe, tmp_path, rows)
    assert "but for 1 of under 20 rows" in text and "Ada" not in text and "queen" not in text
    assert f">{BOOK['x'][0]}<" not in text


def test_the_workbook_has_every_segment_and_its_grades(tmp_path):
    found, scored = sheets(CARDS, tmp_path, {"later": LATER}), CARDS.transform(LATER)
    assert found["Card"]["points"].to_list() == pytest.approx(CARDS.steps[0].table()["points"].to_list())
    expected = scored.group_by("product", "grade").agg(pl.len(), pl.mean("bad")).sort("product", "grade")
    grades = found["Grades"].filter(pl.col("count") > 0)
    assert grades["segment", "grade", "count"].rows() == expected["product", "grade", "len"].rows()
    assert grades["event_rate"].to_list() == pytest.approx(expected["bad"].to_list())
    cases = found["Test cases"].with_columns(product="segment")
    assert CARDS.transform(cases[CARDS.inputs])["score"].to_list() == pytest.approx(cases["score"].to_list())


def test_the_grades_are_on_the_page_with_outcomes_or_without(tmp_path):
    card = CARD[:].fit(BOOK)
    best = card.transform(LATER).filter(grade="A")
    text = page(card, tmp_path, {"later": LATER, "young": LATER.drop("bad")})
    later, young = (part.partition("</table>")[0] for part in text.split("<h3>Grades")[1:])
    assert f">{best.height:,}<" in later and f">{best.height:,}<" in young
    assert f"{best['bad'].mean():.2%}" in later and f"{best['bad'].mean():.2%}" not in young


def test_a_card_for_an_amount_shows_its_errors(tmp_path):
    later = amounts.NEW.with_columns(month=pl.int_range(pl.len()) % 4)
    samples, predicted = {"later": later, "young": later.drop("loss")}, amounts.CARD.transform(later)["prediction"]
    text = page(amounts.CARD, tmp_path, samples, by="job", period="month")
    assert f"{r2_score(later['loss'], predicted):.3f}" in sections(text)["Summary"]
    assert "Mean amount" in text and "AUC" not in text and "WOE" not in text and "odds" not in text
    found = sheets(amounts.CARD, tmp_path, samples)
    assert found["Performance"]["mae"].to_list() == [pytest.approx(mean_absolute_error(later["loss"], predicted)), None]
    assert found["Bands"].filter(sample="later")["count"].sum() == later.height
    cases = found["Test cases"]
    scored = amounts.CARD.transform(cases[amounts.CARD.inputs])
    assert scored["prediction"].to_list() == pytest.approx(cases["prediction"].to_list())
