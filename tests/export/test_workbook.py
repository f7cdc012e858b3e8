"""The workbook's test cases and its card give the scores of the pipeline."""

from hashlib import sha256

import numpy as np
import openpyxl
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

import polars_fe as fe

CUTS = [-0.12345678901234568, 0.1 + 0.2, 1 / 3, 2 / 3, 1.1 * 1.1]


def loans(rows=3000):
    rng = np.random.default_rng(0)
    x, code = (
        rng.normal(size=rows),
        np.where(rng.random(rows) < 0.1, rng.integers(9, 999, rows), rng.integers(0, 3, rows)),
    )
    home = rng.choice(["own", "rent, other"], rows)
    x[: len(CUTS)] = CUTS
    bad = rng.logistic(size=rows) < x + (code == 1) + (home == "own") - 2
    return pl.DataFrame({"x": x, "code": code, "home": home, "bad": bad, "w": rng.integers(1, 3, rows)})


LOANS = loans()


def sheets(pipe, path, *samples):
    pipe.to_excel(path, *samples)
    found = {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}
    return {
        name: dict(zip(head, map(list, zip(*rows, strict=True)), strict=True)) for name, (head, *rows) in found.items()
    }


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_cases_on_long_cuts_score_as_the_card_does(closed, dtype, tmp_path):
    frame = LOANS.cast({"x": dtype})
    pipe = (
        fe.Pipeline(target="bad").bin_custom("x", cuts=CUTS, closed=closed, output="woe").encode_woe(["code", "home"])
    )
    pipe = pipe.scorecard(base_apart=True).fit(frame)
    book = sheets(pipe, tmp_path / "card.xlsx")
    cases = pl.DataFrame(book["Test cases"], strict=False)
    as_shown = cases.with_columns(x=pl.Series([x if x is None else float(f"{x:.15g}") for x in cases["x"]]))
    for given in (cases, as_shown):
        assert pipe.transform(given[pipe.inputs])["score"].to_list() == cases["score"].to_list()
    assert pipe.monitor(cases[pipe.inputs]).filter(pl.col("column") != "score")["count"].min() > 0
    assert all((cases["x"] - cut).abs().min() < 1e-14 for cut in CUTS)
    entered = fe.Pipeline(target="bad").with_card(pl.DataFrame(book["Card"], strict=False), frame)
    assert entered.transform(frame)["score"].equals(pipe.transform(frame)["score"])


@pytest.mark.parametrize("names", [["^a.*$", "*", "c", "^b.*$", "^w$"], ["^.*$", "a", "^$", "*", "b"]])
def test_a_name_is_no_pattern(names, tmp_path):
    def written(x, code, home, bad, w):
        frame = pl.DataFrame([each.alias(name) for each, name in zip(LOANS, [x, code, home, bad, w], strict=True)])
        pipe = fe.Pipeline(target=bad, weight=w).bin_optimal(x, output="woe").encode_woe([code, home])
        pipe = pipe.scorecard(cs.by_name(x, code, home), points=True, folds=None).fit(frame)
        return sheets(pipe, tmp_path / "card.xlsx", {"test": frame})

    odd, plain = written(*names), written(*LOANS.columns)
    assert list(odd["Test cases"])[:3] == names[:3]
    for sheet, figure in {"Test cases": "score", "Card": "points", "Validation": "count", "Cut-offs": "count"}.items():
        assert odd[sheet][figure] == pytest.approx(plain[sheet][figure])


def test_the_summary_gives_the_scale_the_checksum_and_the_calibration(tmp_path):
    pipe = fe.Pipeline(target="bad").bin_optimal("x", output="woe").scorecard(base_score=500, base_odds=20, pdo=40)
    pipe.fit(LOANS).save(tmp_path / "card.json")
    book, scored = sheets(pipe, tmp_path / "card.xlsx", {"test": LOANS}), pipe.transform(LOANS)
    summary = dict(zip(*book["Summary"].values(), strict=True))
    assert [value for item, value in summary.items() if item.startswith(("Base", "Points to"))] == [500, 20, 40]
    assert summary["SHA-256 of the saved file"] == sha256((tmp_path / "card.json").read_bytes()).hexdigest()
    chances = 1 / (1 + np.exp((scored["score"].to_numpy() - summary["Offset"]) / summary["Factor"]))
    np.testing.assert_allclose(chances, scored["probability"])
    assert book["Performance"]["predicted"] == pytest.approx([chances.mean()])
    assert book["Performance"]["brier"] == pytest.approx([brier_score_loss(LOANS["bad"], chances)])
    assert sum(book["Calibration"]["count"]) == LOANS.height and next(iter(book)) == "Card"


@pytest.mark.parametrize("weight", [None, "w"])
def test_validation_adds_up_and_no_line_is_small(weight, tmp_path):
    frame = LOANS.with_columns(w=50, x=pl.when(pl.int_range(pl.len()) >= 3).then("x"))
    pipe = fe.Pipeline(target="bad", weight=weight).bin_optimal("x", output="woe").encode_woe("home").scorecard()
    some = frame[:400].with_columns(bad=pl.when(pl.col("x") > -1).then("bad"))
    samples = {"all": frame, "small": frame[:150], "open": some, "young": frame[:150].drop("bad")}
    lines = pl.DataFrame(sheets(pipe.fit(frame), tmp_path / "card.xlsx", samples)["Validation"], strict=False)
    size = 50 if weight else 1
    for (name, column), own in lines.group_by("sample", "column"):
        sample = samples[name]
        assert own["count"].sum() == size * sample.height and own["share"].sum() == pytest.approx(1)
        assert own["events"].sum() == (size * sample["bad"].sum() if "bad" in sample else 0)
        exact = pipe.monitor(sample).filter(column=column)["psi"].sum()
        assert own["psi"].sum() == pytest.approx(exact, abs=5e-4)
    assert lines.filter(pl.col("count") > 0)["count"].min() >= 20 * size
    assert lines.filter(sample="all", column="x")["label"][-1] == "the 2 bins without figures, pooled"


@pytest.mark.parametrize("closed", ["left", "right"])
def test_cases_look_like_applicants(closed, tmp_path):
    rng, rows = np.random.default_rng(0), 4000
    frame = pl.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "late": rng.poisson(0.4, rows) * 1.0,
            "ratio": rng.beta(1, 9, rows),
            "income": rng.lognormal(10, 0.5, rows),
            "term": rng.choice([36, 48, 60], rows),
        }
    )
    frame = frame.with_columns(bad=pl.Series(rng.logistic(size=rows)) < pl.col("late") + 5 * pl.col("ratio") - 2)
    frame = frame.with_columns(term=pl.when(~pl.col("bad") | (pl.col("age") % 5 > 0)).then("term"), unused="age")
    cuts = {"age": [25.5, 40, 70], "late": [0.5, 1.5], "ratio": [0.01, 0.2], "income": [9000], "term": [], "unused": []}
    pipe = fe.Pipeline(target="bad").bin_custom(list(cuts), cuts=cuts, closed=closed, output="woe").scorecard()
    cases = pl.DataFrame(sheets(pipe.fit(frame), tmp_path / "card.xlsx")["Test cases"], strict=False)
    assert cases.columns[:5] == ["age", "late", "ratio", "income", "term"] and "unused" not in cases
    for name in cases.columns[:5]:
        assert frame[name].min() <= cases[name].min() and cases[name].max() <= frame[name].max()
    assert all((cases[name] % 1 == 0).all() for name in ("age", "late", "term"))
    assert {25, 26, 40, 70, *((39, 69) if closed == "left" else (41, 71))} <= set(cases["age"])
    assert {9000, 8999.99 if closed == "left" else 9000.01} <= set(cases["income"])
    others = cases.filter(~pl.col("tests").str.starts_with("income"))
    assert (others["income"] > 9000).mean() > 0.8 and others["age"].n_unique() > 3
    binned = pipe.fit(frame)[:1]
    for row in cases.with_columns(unused=1).iter_slices(1):
        name, _, label = row["tests"].item().partition(": ")
        found = binned.monitor(row).filter(column=name, count=1)["label"].item()
        assert label == found.replace("(-inf, inf)", "any value")


def test_a_kept_column_held_at_zero_is_said_to_be_so(tmp_path):
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 5000))
    # Alone, `echo` rises with the risk. Beside `x` it falls.
    frame = pl.DataFrame({"x": x, "echo": x + other, "flat": 1, "bad": rng.logistic(size=5000) < 2 * x - other / 2})
    pipe = fe.Pipeline(target="bad").bin_optimal(["x", "echo", "flat"], output="woe")
    pipe = pipe.scorecard(select="stepwise", keep=["echo", "flat"]).fit(frame)
    woe = pipe[:1].transform(frame)
    assert LogisticRegression().fit(woe["x", "echo"], woe["bad"]).coef_[0, 1] < 0
    held = dict(pipe.steps[-1].selection().filter(action="held at 0")["column", "reason"].rows())
    assert list(held) == ["echo", "flat"] and "negative" in held["echo"] and "one WOE" in held["flat"]
    notes = sheets(pipe, tmp_path / "card.xlsx")["Coefficients"]["note"]
    assert notes == [None, None, *(f"held at 0: {reason}" for reason in held.values())]
    pipe.report(tmp_path / "page.html")
    assert all(f"{name} is held at 0: {why}" in (tmp_path / "page.html").read_text() for name, why in held.items())
