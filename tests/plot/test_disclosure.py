"""A saved card, a report and a workbook tell nothing of a few rows."""

import re
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.plot.test_report import Page

START = fe.Pipeline(target="bad")


def people(rows=1500):
    """The first 60 each have an employer of their own. The first three have no income, and the first is an outlier."""
    rng = np.random.default_rng(0)
    employer = [f"Person{row:04d} Ltd" if row < 60 else ["Bank", "School", "Mill"][row % 3] for row in range(rows)]
    x = rng.normal(size=rows)
    frame = pl.DataFrame({"x": x, "employer": employer, "income": [None] * 3 + [*rng.integers(1, 9, rows - 3)]})
    bad = rng.logistic(size=rows) < x + (np.array(employer) == "Mill") - 1.5
    first = pl.int_range(rows) == 0
    return frame.with_columns(
        bad=bad, w=pl.when(first).then(50).otherwise(1), phone=pl.when(first).then(7777).otherwise(5)
    )


PEOPLE = people()
NAMES = PEOPLE["employer"].unique().sort().to_list()


@pytest.fixture
def page(tmp_path):
    def write(pipe, *frame, **options):
        pipe.report(tmp_path / "page.html", *frame, **options)
        html = (tmp_path / "page.html").read_text("utf-8")
        assert not re.search(r"(?i)person\d", html)
        return Page(html)

    return write


@pytest.fixture
def book(tmp_path):
    def write(pipe, *samples):
        pipe.to_excel(tmp_path / "card.xlsx", *samples)
        with zipfile.ZipFile(tmp_path / "card.xlsx") as parts:
            assert not any(b"Person0" in parts.read(name) for name in parts.namelist())
        sheets = {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "card.xlsx")}
        return {name: [dict(zip(head, row, strict=True)) for row in rows] for name, (head, *rows) in sheets.items()}

    return write


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(NAMES)])
@pytest.mark.parametrize(
    "binned",
    [
        START.bin_optimal(["x", "employer"], output="woe"),
        START.encode_woe("employer"),
        START.bin_pair(["x", "employer"]),
        START.bin_custom("employer", cuts=[["Mill"], [...]], output="woe"),
    ],
)
def test_a_saved_card_names_no_pooled_level(binned, dtype, tmp_path):
    frame = PEOPLE.cast({"employer": dtype})
    pipe = binned.scorecard().fit(frame)
    pipe.save(tmp_path / "card.json")
    assert "Person0" not in (tmp_path / "card.json").read_text("utf-8")
    assert fe.Pipeline.load(tmp_path / "card.json").transform(frame).equals(pipe.transform(frame))


@pytest.mark.parametrize(
    ("binned", "dtype"),
    [
        (START.bin_optimal("employer", output="woe", unseen="worst"), pl.String),
        (START.bin_optimal("employer", output="woe", monotonic="descending"), pl.Enum(NAMES)),
        (START.bin_custom("employer", cuts=[[NAMES[3], "Mill"], [NAMES[4]], [...]], output="woe"), pl.String),
        (START.encode_woe("employer", special=[NAMES[3], NAMES[4]], merge={"employer": {NAMES[3]: 0}}), pl.String),
        (START.encode_woe("employer", weight="w"), pl.String),
        (START.bin_pair(["employer", "x"], weight="w"), pl.String),
        (
            START.encode_onehot("employer").select_best(cs.by_dtype(pl.UInt8), k=9).encode_woe(cs.by_dtype(pl.UInt8)),
            pl.String,
        ),
    ],
)
def test_the_papers_of_a_card_name_no_rare_level(binned, dtype, page, book):
    frame = PEOPLE.cast({"employer": dtype})
    pipe = binned.scorecard(reasons=1).fit(frame)
    assert "Scorecard" in page(pipe, frame, by="income").texts
    assert book(pipe, {"train": frame})["Test cases"]


def test_pooled_levels_of_format_2_are_not_shown(tmp_path):
    pipe = fe.Pipeline.load(Path(__file__).parents[1] / "formats/v2/pipeline.json")
    places = [place for place, step in enumerate(pipe.steps) if "other (" in step.table().write_json()]
    assert places
    for place in places:
        pipe[place : place + 1].report(tmp_path / "page.html")
        texts = Page((tmp_path / "page.html").read_text("utf-8")).texts
        assert any("other" in text for text in texts) and not any("other (" in text for text in texts)


@pytest.mark.parametrize("weight", [None, "w"])
def test_no_step_shows_a_rare_level_or_an_extreme(weight, page):
    pipe = (
        fe.Pipeline(target="bad", weight=weight)
        .set_missing("employer", values=[NAMES[5]])
        .map_values("employer", mapping={NAMES[6]: "Bank"})
        .impute_group_mean("income", by="employer")
        .group_stats("phone", by="employer", stats=["mean", "max"])
        .encode_target("employer", suffix="_mean")
        .encode_frequency("employer", suffix="_share")
        .encode_rare("employer", suffix="_common")
        .encode_ordinal("employer", order=NAMES, suffix="_code")
        .scale_maxabs("phone", suffix="_scaled")
        .scale_quantile("phone", suffix="_rank")
        .outlier_clip("phone")
        .derive({"tags": "employer", "words": "employer"})
        .encode_tags("tags")
        .encode_words("words", min_count=1)
        .encode_onehot("employer")
        .scale_standard(cs.by_dtype(pl.UInt8))
    )
    shown = page(pipe.fit(PEOPLE.sort(pl.col("employer") < "P")))
    assert "7,777" not in shown.text
    assert weight or "Mill" in shown.texts


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_small_bin_shows_only_its_points(weight, page, book):
    pipe = fe.Pipeline(target="bad", weight=weight).bin_custom("income", cuts=[4], output="woe").scorecard().fit(PEOPLE)
    points = pipe.steps[-1].table().filter(label="missing")["points"].item()
    shown = page(pipe, PEOPLE)
    lines = [row[row.index("missing") + 1 :] for row in shown.rows if "missing" in row]
    assert lines == [["–"] * 3 + [f"{points:.2f}"], ["–"] * 2, ["–"] * 6]
    assert shown.starting("4+")[0][0] == f"{(PEOPLE['income'] >= 4).sum():,}"
    sheets = book(pipe, {"train": PEOPLE})
    for name, figures in {"Bins": ["points"], "Validation": ["step"]}.items():
        (line,) = (row for row in sheets[name] if (row["column"], row["label"]) == ("income", "missing"))
        assert [key for key, value in line.items() if type(value) in (int, float)] == figures


def test_a_table_of_counts_shows_its_figures(page):
    counts = PEOPLE.drop_nulls().group_by("income", "bad").len()
    pipe = fe.Pipeline(target="bad", weight="len").encode_woe("income").fit(counts)
    assert page(pipe).starting("4")[0][0] == str((PEOPLE["income"] == 4).sum())


@pytest.mark.parametrize("higher", ["safer", "riskier"])
def test_groups_and_bands_of_a_sample_have_enough_rows(higher, page, book):
    pipe = fe.Pipeline(target="bad", weight="w").bin_quantile("x", bins=30, output="woe").scorecard(higher=higher)
    sample = PEOPLE[55:185].with_columns(
        w=50, bad=pl.when((pl.col("employer") != "Bank") | (pl.col("x") > 1)).then("bad")
    )
    shown = page(pipe.fit(PEOPLE), sample, by="employer")
    assert shown.starting("Mill") and not shown.starting("Bank")
    gains = [int(row[3].replace(",", "")) for row in shown.rows if len(row) == 9 and row[0].isdigit()]
    calibration = [int(row[1].replace(",", "")) for row in shown.rows if len(row) == 7 and row[0].isdigit()]
    for counts in (gains, calibration):
        assert len(counts) > 1 and min(counts) >= 20 * 50 and sum(counts) == 50 * sample["bad"].count()
    sheets = book(pipe, {"some": sample, "few": sample[:10]})
    assert np.diff([0, *(row["count"] for row in sheets["Cut-offs"])]).min() >= 20 * 50
    assert [row["auc"] is None for row in sheets["Performance"]] == [False, True]
    assert "Performance" not in page(pipe, sample[:10], period=pl.lit(date(2024, 1, 1))).texts
    assert "Performance" in page(pipe, sample, period=pl.int_range(pl.len()) // 3).texts


def test_a_common_level_keeps_the_name_of_its_column(page):
    shown = page(START.encode_onehot("employer").scale_standard(cs.by_dtype(pl.UInt8)).fit(PEOPLE))
    assert shown.starting("employer_Mill") and shown.starting("employer_(level 3)")


def test_the_table_of_a_users_step_is_left_out(page):
    class Halve(fe.StatelessStep):
        def operate(self, x):
            return x / 2

        def learned_table(self, fitted):
            return PEOPLE.head(3).select(column=pl.lit("x"), who="employer")

    pipe = START.add(Halve(), "x").fit(PEOPLE)
    assert pipe.steps[0].table()["who"][0] == "Person0000 Ltd"
    assert any("is left out" in text for text in page(pipe).texts)
