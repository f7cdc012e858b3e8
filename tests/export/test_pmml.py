"""Where PMML engines differ: missing values, infinities, ties, and reasons that cost nothing."""

import math
import sys
from itertools import product
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from polars_fe.ops.tables import look_up
from tests.export.runtimes import assert_pmml_agrees, in_pmml

LARGEST = sys.float_info.max
ENDS = [-math.inf, -LARGEST, -1.0, -0.0, 0.0, 1.0, LARGEST, math.inf, math.nan, None]


def with_labels(frame):
    """Each row many times, with an event rate of its own."""
    rows = frame.with_row_index("row").join(pl.DataFrame({"copy": range(40)}), how="cross", maintain_order="left")
    return rows.with_columns(y=pl.col("copy") <= pl.col("row") * 7 % 31).drop("row", "copy")


def carded(pipe):
    return pipe.encode_woe("x", min_count=0, rare=0, noise_test=False).scorecard("x", folds=None, reasons=1)


class Listed(fe.StatelessStep):
    level: float

    def operate(self, x):
        return look_up(x, pl.Series([self.level]), pl.Series([1.0, 2.0]))


@pytest.mark.parametrize("level", ENDS[:-2])
def test_a_number_is_a_level_apart_from_its_neighbours(level):
    frame = pl.DataFrame({"x": ENDS})
    assert_pmml_agrees(carded(fe.Pipeline(target="y").add(Listed(level=level), "x")).fit(with_labels(frame)), frame)


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("cuts", [[], [-0.0], [-1, 0, 1]])
def test_the_outer_bins_hold_the_infinities(cuts, closed):
    frame = pl.DataFrame({"x": ENDS})
    binned = fe.Pipeline(target="y").bin_custom("x", cuts=cuts, closed=closed)
    assert_pmml_agrees(carded(binned).fit(with_labels(frame)), frame)


@pytest.mark.parametrize(
    "formula",
    [
        *(f"{function}(a)" for function in ("abs", "exp", "ln", "sqrt", "floor", "ceil")),
        *(f"a {operator} b" for operator in ("+", "-", "*", "/")),
        *(f"{function}(a, b)" for function in ("greatest", "least", "power", "coalesce")),
        "abs(a - b) / 2",
        "cast(a < b as double)",
        "i % j",
    ],
)
def test_a_function_takes_any_number_or_none(formula):
    pairs = list(product([-math.inf, -2.5, 0.0, 3.0, math.inf, math.nan, None], repeat=2))
    frame = pl.DataFrame(pairs, ["a", "b"], orient="row")
    frame = frame.with_columns(i=pl.col("a").cast(int, strict=False), j=pl.col("b").cast(int, strict=False))
    pipe = fe.Pipeline(target="y").derive({"x": formula}).bin_custom("x", cuts=[-2.7, -0.1, 0.1, 1.2, 2.7, 1e9])
    assert_pmml_agrees(carded(pipe).fit(with_labels(frame)), frame)


@pytest.mark.parametrize("options", [{}, {"round_points": True}, {"higher": "riskier"}, {"baseline": "mean"}])
def test_tied_reasons_go_by_name_and_none_costs_nothing(options):
    frame = pl.DataFrame(list(product(["good", "poor"], repeat=3)), ["z", "a", "m"], orient="row")
    rows = frame.join(pl.DataFrame({"copy": range(50)}), how="cross")
    rows = rows.with_columns(y=pl.col("copy") < 5 + 10 * pl.sum_horizontal(pl.col("z", "a", "m") == "poor"))
    pipe = fe.Pipeline(target="y").encode_woe(["z", "a", "m"]).scorecard(reasons=4, folds=None, **options).fit(rows)
    assert_pmml_agrees(pipe, frame)
    for result in in_pmml(pipe, frame).values():
        for row, reasons in zip(frame.to_dicts(), result[[f"reason_{rank}" for rank in "1234"]].rows(), strict=True):
            poor = sorted(name for name in row if row[name] == "poor")
            given = list(reasons[: len(poor)])
            assert (given if options.get("round_points") else sorted(given)) == poor
            assert set(reasons[len(poor) :]) == {None}


def test_a_wide_card_ranks_its_reasons():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.integers(0, 3, (400, 70)))
    rows = frame.with_columns(y=pl.sum_horizontal(pl.all()) + rng.normal(0, 5, 400) > 70)
    pipe = fe.Pipeline(target="y").encode_woe(frame.columns, noise_test=False).scorecard(folds=None, reasons=5)
    assert_pmml_agrees(pipe.fit(rows), frame.head(10))


def test_a_row_without_a_score_has_no_reason():
    rows = with_labels(pl.DataFrame({"x": list("abab"), "z": list("ccdd")}))
    pipe = fe.Pipeline(target="y").encode_woe(["x", "z"], unseen="error").scorecard(reasons=1, folds=None).fit(rows)
    for result in in_pmml(pipe, pl.DataFrame({"x": ["a", "new", None], "z": ["d", "d", "new"]})).values():
        assert result["score"].is_null().to_list() == result["reason_1"].is_null().to_list() == [False, True, True]


def test_characteristics_bear_their_reason_codes(tmp_path):
    rows = with_labels(pl.DataFrame({"x": list("abab"), "z": list("ccdd")}))
    pipe = fe.Pipeline(target="y").encode_woe(["x", "z"]).scorecard(reasons=1, reason_codes={"R1": "z"}).fit(rows)
    pipe.to_pmml(tmp_path / "card.pmml")
    found = ElementTree.parse(tmp_path / "card.pmml").iterfind(".//{*}Characteristic")
    assert {each.get("name"): each.get("reasonCode") for each in found} == {"x": "x", "z": "R1"}


def test_a_table_may_have_no_level():
    frame = pl.DataFrame({"x": ["a", "b", None]})
    blanked = fe.Pipeline(target="y").map_values("x", mapping={"a": None})
    assert_pmml_agrees(carded(blanked).fit(with_labels(frame)), frame)
    rows = with_labels(frame.with_columns(empty=pl.lit(None, pl.String)))
    pipe = fe.Pipeline(target="y").encode_frequency("empty").encode_woe(["x", "empty"]).scorecard(reasons=2)
    assert_pmml_agrees(pipe.fit(rows), frame.with_columns(empty="x"))
