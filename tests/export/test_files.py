"""What is particular to ONNX and PMML, and steps of a user's own."""

import sys
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from polars_fe.ops.tables import interpolate
from polars_fe.steps.scale.linear import ScaleStandard
from polars_fe.summaries.aggregates import MEAN
from tests.contract.harness import TABLE
from tests.export.runtimes import Onnx, assert_agrees, assert_pmml_agrees, in_pmml
from tests.export.test_queries import FORMULAS, ODD, OPERANDS

PMML = "{http://www.dmg.org/PMML-4_4}"


class Capped(fe.StatelessStep):
    def operate(self, x):
        return fe.case([(x < 0, None), (x / (x - 1) > 1.5, x.sqrt() ** 3)], (2 - x).clip(-1, 1)).fill(0)


class Centred(fe.StatisticStep):
    def aggregates(self):
        return {"mean": MEAN}

    def operate(self, x, stats):
        return x - stats["mean"]


class Bent(fe.StatelessStep):
    heights: Sequence[float]

    def operate(self, x):
        return interpolate(x, np.array([0.0, 1, 2]), np.array(self.heights))


class Narrowed(fe.StatelessStep):
    def operate(self, x):
        return x.cast(pl.UInt8(), strict=False)


class Early(fe.StatelessStep, accepts=frozenset(["text"])):
    def operate(self, x):
        return x < "c"


class Otherwise(ScaleStandard):
    def express(self, x, stats):
        return x.number - 2 * stats["center"]


class Shuffled(fe.StatelessStep):
    def express(self, x):
        return x.expr.reverse()


def with_card(pipe, columns):
    return pipe.bin_quantile(columns, target="y", output="woe").scorecard(target="y", folds=None, reasons=1)


def test_a_users_operations_run_everywhere(runtime):
    pipe = fe.Pipeline().add(Capped(), ["z", "a"]).add(Centred(by="g"), "n")
    assert_agrees(runtime, pipe.fit(TABLE), TABLE)


def test_a_users_operations_run_before_a_card_in_pmml():
    pipe = fe.Pipeline().add(Capped(), "z").add(Centred(by="g"), "n")
    assert_pmml_agrees(with_card(pipe, ["z", "n"]).fit(TABLE), TABLE)


def test_a_subclass_with_its_own_expression_inherits_no_operations(tmp_path):
    pipe = with_card(fe.Pipeline().add(Otherwise(), "a"), "a").fit(TABLE)
    assert pipe.transform_one(TABLE.row(0, named=True)) == pipe.transform(TABLE).row(0, named=True)
    for export, name in [(pipe.to_onnx, "ONNX"), (pipe.to_pmml, "PMML")]:
        with pytest.raises(fe.FeatureError, match=f"^otherwise: column 'a': has no {name} form"):
            export(tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_check_step_passes_good_steps_and_lists_what_a_bad_one_breaks():
    for step in (Capped(), Centred(by="g"), Otherwise()):
        fe.testing.check_step(step, TABLE, ["a", "n"])
    with pytest.raises(AssertionError, match=r"(?s)shuffled breaks.*a row scores alone as in its batch"):
        fe.testing.check_step(Shuffled(), TABLE, "a")


def test_an_operation_is_no_python_condition():
    class Branching(fe.StatelessStep):
        def operate(self, x):
            return x if x > 0 else -x

    with pytest.raises(TypeError, match=r"fe\.case"):
        fe.Pipeline().add(Branching(), "a").fit_transform(TABLE)


@pytest.mark.parametrize("closed", ["left", "right"])
def test_a_value_on_a_cut_falls_in_its_bin(closed):
    on = np.sort(np.random.default_rng(0).normal(size=40))
    x = np.concatenate([on, np.nextafter(on, 9), np.nextafter(on, -9)])
    frame = pl.DataFrame({"x": np.tile(x, 9), "y": np.random.default_rng(0).integers(0, 2, 9 * len(x))})
    options = {"cuts": on[1:].tolist(), "special": [on[0]], "closed": closed, "target": "y", "min_count": 0}
    binned = fe.Pipeline().bin_custom("x", **options)
    assert_agrees(Onnx(), binned.fit(frame), frame)
    assert_pmml_agrees(
        fe.Pipeline().bin_custom("x", output="woe", **options).scorecard(target="y", folds=None).fit(frame), frame[:120]
    )
    assert_pmml_agrees(
        binned.encode_woe("x", target="y", min_count=0, noise_test=False).scorecard(target="y", folds=None).fit(frame),
        frame[:120],
    )


@pytest.mark.parametrize(
    "formula",
    [each for each in FORMULAS if each not in ("1", "7 / 2") and ", '')" not in each],
    ids=lambda each: each[:30],
)
def test_formulas_in_pmml(formula):
    frame = pl.concat([OPERANDS] * 7).with_columns(y=pl.int_range(42) % 7 <= pl.int_range(42) % 6)
    pipe = fe.Pipeline(target="y").derive({"result": formula}).encode_woe("result", min_count=0)
    assert_pmml_agrees(pipe.scorecard(folds=None).fit(frame), OPERANDS)


def test_names_and_levels_stay_text():
    names = [*ODD, "<a>&amp;", "]]>", " padded ", "fe0", "part (1)"]
    frame = pl.DataFrame(dict.fromkeys(names, names * 4)).with_columns(y=pl.int_range(len(names) * 4) % 5 < 2)
    pipe = fe.Pipeline(target="y").encode_frequency(names[0]).encode_woe(cs.all(), min_count=1, noise_test=False)
    assert_agrees(Onnx(), pipe.scorecard(reasons=2).fit(frame), frame)
    assert_pmml_agrees(pipe.scorecard().fit(frame), frame)


def test_text_that_xml_cannot_hold_is_refused(tmp_path):
    frame = pl.DataFrame({"c": ["a\x01", "b"] * 9, "y": [0, 1, 1] * 6})
    with pytest.raises(fe.FeatureError, match=r"encode_woe: column 'c': the text .* has no PMML form"):
        fe.Pipeline(target="y").encode_woe("c", min_count=0).scorecard().fit(frame).to_pmml(tmp_path / "card.pmml")


def test_a_card_in_pmml_lists_the_points_of_its_table(tmp_path):
    pipe = fe.Pipeline(target="y").bin_optimal(["a", "c"], output="woe").scorecard(reasons=2).keep("score").fit(TABLE)
    pipe.to_pmml(tmp_path / "card.pmml")
    document = ElementTree.parse(tmp_path / "card.pmml")
    assert [each.get("name") for each in document.iter(f"{PMML}DataField")] == pipe.inputs
    assert {float(each.get("partialScore")) for each in document.iter(f"{PMML}Attribute")} == set(
        pipe.steps[1].table()["points"]
    )


def test_pmml_needs_a_card(tmp_path):
    with pytest.raises(fe.FeatureError, match="to_pmml: needs a pipeline that ends in `scorecard`"):
        fe.Pipeline().impute_mean("a").fit(TABLE).to_pmml(tmp_path / "card.pmml")


def test_a_value_that_transform_refuses_gets_no_score(tmp_path):
    pipe = fe.Pipeline(target="y").encode_woe("c", min_count=0, unseen="error").scorecard().fit(TABLE)
    for result in in_pmml(pipe, pl.DataFrame({"c": ["low", "stranger"]})).values():
        assert result["score"].is_null().to_list() == result["probability"].is_null().to_list() == [False, True]
    pipe.to_onnx(tmp_path / "card.onnx")
    with pytest.raises(Exception, match="no training row was in the bin"):
        onnxruntime.InferenceSession(tmp_path / "card.onnx").run(
            ["score"], {"c": np.array(["low", "stranger"], object)}
        )


def test_onnx_names_its_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(fe.FeatureError, match=r"polars_fe\[onnx\]"):
        fe.Pipeline().impute_mean("a").fit(TABLE).to_onnx(tmp_path / "pipe.onnx")


@pytest.mark.parametrize("heights", [(5.0, 3.0, 0.0), (0.0, 3.0, 0.7071)])
def test_a_curve_need_not_rise(runtime, heights):
    frame = pl.DataFrame({"x": np.linspace(0, 2, 100)})
    assert_agrees(runtime, fe.Pipeline().add(Bent(heights=heights), "x").bin_quantile("x", bins=4).fit(frame), frame)


@pytest.mark.parametrize("values", [[-2, 0, 255, 256, None], [-1.0, -0.5, 255.9, 256.0, np.nan]])
def test_a_lenient_cast_drops_what_does_not_fit(runtime, values):
    frame = pl.DataFrame({"x": values})
    pipe = fe.Pipeline().add(Narrowed(), "x").fit(frame)
    assert pipe.transform(frame)["x"].to_list() == [None, 0, 255, None, None]
    assert_agrees(runtime, pipe, frame)


def test_the_order_of_text_is_left_to_polars(tmp_path):
    pipe = fe.Pipeline().add(Early(), "c").fit(TABLE)
    assert pipe.transform_one({"c": "b"}) == {"c": True}
    with pytest.raises(fe.FeatureError, match="order of text"):
        pipe.to_onnx(tmp_path / "pipe.onnx")


def test_a_carriage_return_stays_in_its_level():
    frame = pl.DataFrame({"s": ["a", "b\r", "x\ry", "x\r\ny"] * 200, "bad": [0, 1, 0, 1, 0, 1, 1, 0] * 100})
    assert_pmml_agrees(fe.Pipeline(target="bad").encode_woe("s", unseen="error").scorecard("s").fit(frame), frame)


def test_a_card_without_inputs_is_refused(tmp_path):
    pipe = fe.Pipeline(target="y").derive({"one": "1"}).encode_woe("one").scorecard("one").fit(TABLE)
    with pytest.raises(fe.FeatureError, match="every row the same score"):
        pipe.to_pmml(tmp_path / "card.pmml")


def test_empty_text_in_a_formula_is_refused_in_pmml(tmp_path):
    pipe = fe.Pipeline(target="y").derive({"cz": "coalesce(c, '') || 'z'"}).encode_woe("cz").scorecard("cz").fit(TABLE)
    with pytest.raises(fe.FeatureError, match=r"derive: column 'cz'.*no PMML form"):
        pipe.to_pmml(tmp_path / "card.pmml")
