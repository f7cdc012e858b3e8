"""The workbook's test cases and its card give the scores of the pipeline."""

import numpy as np
import openpyxl
import polars as pl
import polars.selectors as cs
import pytest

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
