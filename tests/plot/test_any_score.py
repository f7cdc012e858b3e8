"""`df.fe.report`, and the monitoring that it shares with the report of a pipeline."""

import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import polars_fe as fe
from tests.plot.reading import AWKWARD
from tests.plot.test_report import Page, psi

MONTHS = [date(2024, month, 1) for month in (1, 2, 3)]


def scores(rows=6000):
    """In March the scores shift and stop ranking. The bureau has ten values, so that each is a decile."""
    rng = np.random.default_rng(0)
    month, grade = np.arange(rows) % 3, np.arange(rows) // 3 % 10
    grade = np.where((month == 2) & (rng.random(rows) < 0.5), 9, grade)
    chance = 0.6 - 0.06 * grade
    return pl.DataFrame(
        {
            "month": pl.Series(MONTHS)[month],
            "bureau": 500 + 20 * grade,
            "pd": chance,
            "bad": rng.random(rows) < np.where(month == 2, 0.5, chance),
            "shop": rng.choice(["web", "branch"], rows),
            "w": rng.integers(1, 4, rows),
        }
    )


SCORES = scores()
BUREAU = {"score": "bureau", "target": "bad", "higher": "safer"}
BOOSTER = {"score": "pd", "target": "bad", "higher": "riskier"}


@pytest.fixture
def report(tmp_path):
    def write(frame, **options):
        frame.fe.report(tmp_path / "page.html", **options)
        return Page((tmp_path / "page.html").read_text("utf-8"))

    return write


def findings(page):
    start = page.texts.index("Points to review")
    return " ".join(page.texts[start : page.texts.index("Samples", start)]).partition("Checked and not found")[0]


@pytest.mark.parametrize("weight", [None, "w"])
def test_segments_and_periods_match_independent_figures(weight, report):
    frame = SCORES.with_columns(bad=pl.when("bad").then(pl.lit("late")).otherwise(pl.lit("paid")))
    page = report(frame.lazy(), **BOOSTER, event="late", weight=weight, by="shop", period="month")
    rows = SCORES if weight else SCORES.with_columns(w=1)

    def figures(part):
        rates = [f"{np.average(part[name], weights=part['w']):.2%}" for name in ("bad", "pd")]
        auc = roc_auc_score(part["bad"], part["pd"], sample_weight=part["w"])
        return [f"{part['w'].sum():,}", f"{part.filter('bad')['w'].sum():,}", *rates, f"{auc:.3f}"]

    def counts(month):
        return rows.filter(month=month).group_by("pd").agg(pl.sum("w")).sort("pd")["w"]

    assert page.starting("Whole sample")[0][:5] == figures(rows)
    assert page.starting("web")[0][:5] == figures(rows.filter(shop="web"))
    for month in MONTHS:
        ((size, shift, *rest),) = page.starting(str(month))
        assert [size, *rest[:5]] == ["2,000", *figures(rows.filter(month=month))]
        assert weight or shift.endswith(f"{psi(counts(MONTHS[0]), counts(month)):.3f}")
    assert f"Brier score {brier_score_loss(rows['bad'], rows['pd'], sample_weight=rows['w']):.4f}" in page.text
    assert "PSI is measured from the first period (2024-01-01)" in page.text
    assert re.findall(r"2024-\d\d", findings(page).replace("(2024-01-01)", "")) == ["2024-03"] * 4


@pytest.mark.parametrize(
    ("options", "is_calibrated"),
    [
        (BUREAU, False),
        (BOOSTER, True),
        (BOOSTER | {"probability": False}, False),
        (BOOSTER | {"higher": "safer"}, False),
        (BUREAU | {"probability": "pd"}, True),
    ],
)
def test_only_a_probability_is_calibrated(options, is_calibrated, report):
    page = report(SCORES, **options)
    assert [each in page.texts for each in ("Predicted rate", "Calibration")] == [is_calibrated] * 2
    assert not {"Monitoring", "Stability", "Score PSI", "Steps"} & set(page.texts)


def test_missing_scores_and_small_periods_are_counted(report):
    row = pl.int_range(pl.len())
    frame = SCORES.with_columns(
        bureau=pl.when(row < 100).then(None).when(row < 150).then(float("nan")).otherwise("bureau"),
        bad=pl.when(row < 5900).then("bad"),
        month=pl.when(row >= 5).then("month").otherwise(date(2023, 1, 1)),
    )
    page = report(frame, **BUREAU, by="month")
    assert "The score is missing in 150 of them (2.5%)" in page.text and "on the 5,750 that have" in page.text
    assert "Left out: 1 period of under 20 rows" in page.text and "2023" not in page.text
    assert page.starting("Whole sample")[0][0] == "5,750"


def test_the_reference_is_the_first_period_that_has_scores(report):
    frame = SCORES.with_columns(bureau=pl.when(pl.col("month") > MONTHS[0]).then("bureau"))
    page, february = report(frame, **BUREAU, period="month"), SCORES.filter(month=MONTHS[1])
    auc = roc_auc_score(february["bad"], -february["bureau"])
    assert f"under the {auc:.3f} of the first period (2024-02-01): 2024-03-01" in page.text
    assert page.starting("2024-02-01")[0][1] == "0.000"


@pytest.mark.parametrize("higher", ["safer", "riskier"])
def test_the_extremes_of_a_score_are_not_shown(higher, report):
    frame = SCORES.with_columns(bureau=pl.Series([123, 98765, *np.linspace(500, 700, SCORES.height - 2)], strict=False))
    page = report(frame, **BUREAU | {"higher": higher})
    assert not {"123", "98765"} & set(page.texts) and "Cut-offs" in page.text


@pytest.mark.parametrize(
    "change",
    [
        {"bureau": 1},
        {"bureau": pl.lit(None, pl.Float64)},
        {"bureau": pl.col("bureau") > 600},
        {"bureau": pl.when(pl.col("bureau") > 660).then(float("inf")).otherwise("bureau")},
        {"bureau": pl.when(pl.col("month") > MONTHS[0]).then("bureau")},
        {"bad": False},
        {"bad": pl.when(pl.col("month") > MONTHS[0]).then("bad")},
        {"bad": pl.col("bad") & (pl.col("month") > MONTHS[0])},
        {"month": pl.lit(None, pl.Date)},
    ],
)
def test_odd_columns_give_a_page_without_a_broken_figure(change, report):
    page = report(SCORES.with_columns(**change), **BUREAU, period="month")
    assert "Monitoring" in page.texts and not re.search(r"\b(nan|NaN|null)\b|\(-inf, inf\)|None\b(?! of)", page.text)


@pytest.mark.parametrize(
    "names", [["score", "outcome", "weight", "group"], ["weight", "score", "*", "^a.*$"], AWKWARD[-4:]]
)
def test_any_names_do(names, report):
    roles = dict(zip(["score", "target", "weight", "period"], names, strict=True))
    frame = pl.DataFrame(dict(zip(names, SCORES["pd", "bad", "w", "month"], strict=True)))
    page = report(frame, **roles, higher="riskier", title=names[0], notes=names[1])
    page.assert_inert()
    assert page.rows[1:] == report(SCORES, **BOOSTER, weight="w", period="month").rows[1:]


def test_limits_drive_the_findings_the_marks_and_the_charts(report):
    usual = report(SCORES, **BOOSTER, period="month")
    limits = {"psi_watch": 2, "psi_shift": 3, "auc": 0.4, "auc_fall": 0.45, "rate_gap": 2}
    lenient = report(SCORES, **BOOSTER, period="month", limits=limits)
    assert usual.starting("2024-03-01")[0][1][0] == "▲" and lenient.starting("2024-03-01")[0][1][0].isdigit()
    assert "2024-03-01" in findings(usual) and "2024" not in findings(lenient)
    assert all(text in lenient.text for text in ["limits 2 and 3", "limit 0.4,", "limits 200% from it"])


def test_every_sample_of_a_card_is_followed_over_time(tmp_path):
    train, later = SCORES.filter(month=MONTHS[0]), {"test": MONTHS[1], "out of time": MONTHS[2]}
    pipe = fe.Pipeline(target="bad").bin_custom("bureau", cuts=[550, 610], output="woe").scorecard().fit(train)
    samples = {name: SCORES.filter(month=month) for name, month in later.items()}
    pipe.report(tmp_path / "page.html", samples, by="shop", period="month", limits={"psi_shift": 0.15})
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    for name, month in later.items():
        before, now = (pipe.transform(each) for each in (train, samples[name]))
        shift = psi(*(each["score"].value_counts().sort("score")["count"] for each in (before, now)))
        ((_, shown, _, _, _, predicted, auc, _, _),) = page.starting(str(month))
        assert shown.endswith(f"{shift:.3f}") and predicted == f"{now['probability'].mean():.2%}"
        assert auc == f"{roc_auc_score(now['bad'], -now['score']):.3f}"
    assert page.texts.count("Periods of month ") == 2 and page.starting("web")
    assert re.search(r"A PSI over 0.15 in a group of month: score \(2024-03-01: [\d.]+\) in out of time", page.text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "burau"}, "report: column 'burau'.*bureau"),
        ({"score": "shop"}, "column 'shop'"),
        ({"target": "late"}, "column 'late'"),
        ({"target": "w"}, "column 'w'.*binary"),
        ({"weight": "weight"}, "column 'weight'"),
        ({"higher": "better"}, "`higher` must be"),
        ({"probability": "bureau"}, "must hold a probability"),
        ({"period": pl.int_range(pl.len())}, "`period` makes 6,000 groups"),
        ({"limits": {"psi": 0.2}}, "has no 'psi'; choose from 'psi_watch'"),
        ({"limits": {"auc": 60}}, "from 0 to 1"),
        ({"limits": {"auc": "high"}}, "`limits` must be"),
        ({"limits": {"psi_shift": 0.05}}, "give both"),
    ],
)
def test_bad_input_is_named(options, message, tmp_path):
    with pytest.raises(fe.FeatureError, match=message):
        SCORES.fe.report(tmp_path / "page.html", **BUREAU | options)
    assert not list(tmp_path.iterdir())
