"""Segmented pipelines, and cards for amounts, in every runtime."""

import polars as pl
import pytest

import polars_fe as fe
from tests.export.runtimes import assert_agrees, assert_pmml_agrees
from tests.pipeline.test_segments import BOOK, CARD, CARDS, NEW, START

LOSSES = BOOK.with_columns(loss=100 * pl.col("x") + 50 * pl.col("w"))
AMOUNT = fe.Pipeline(target="loss").bin_optimal(["x", "job", "w"], output="mean").scorecard(reasons=2)
# Only cards have `used`, and only loans have text in `owed`. Neither may refuse the rows of the other.
OWED = pl.when(product="loan").then(pl.format("${}", "w")).otherwise(pl.lit("n.k."))
STRICT = {
    "card": START.bin_optimal(["x", "used"], unseen="error", output="woe").scorecard(reasons=2, pdo=30),
    "loan": START.parse_numbers("owed").bin_optimal(["x", "owed"], output="woe").scorecard(round_points=True),
    ...: CARD,
}
CASES = {
    "copies": lambda: CARDS,
    "own": lambda: fe.segmented("product", STRICT).fit(BOOK.with_columns(owed=OWED)),
    "after steps": lambda: (START.outlier_clip("x") + fe.segmented("product", CARD)).fit(BOOK),
    "amount": lambda: AMOUNT[:].fit(LOSSES),
    "amounts": lambda: fe.segmented("product", AMOUNT).fit(LOSSES),
}
ROWS = NEW.head(150).with_columns(owed=OWED)


@pytest.mark.parametrize("case", CASES)
def test_cards_run_everywhere(runtime, case):
    assert_agrees(runtime, CASES[case](), ROWS)


@pytest.mark.parametrize("case", CASES)
def test_cards_run_in_pmml(case):
    assert_pmml_agrees(CASES[case](), ROWS)


def test_features_run_everywhere(runtime):
    pipes = {"card": START.impute_mean("used").encode_onehot("job"), ...: START.scale_standard("x")}
    assert_agrees(runtime, fe.segmented("product", pipes).fit(BOOK), ROWS)


def test_a_query_fails_on_an_unknown_segment(engine):
    with pytest.raises(Exception, match="boat"):
        engine.columns(CARDS, ROWS.with_columns(product=pl.lit("boat")), "loans")
