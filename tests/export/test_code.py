"""`to_code`: Python itself runs the code, and must come to the same pipeline."""

import ast
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import StrEnum
from zoneinfo import ZoneInfo

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.protocol.options import lost_options
from polars_fe.records import contents
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, each_of
from tests.formats.test_frozen import FOLDERS

A, B = pl.col("a"), pl.col("b")


def rebuilt(pipe):
    code = pipe.to_code()
    names = {node.id for node in ast.walk(ast.parse(code, mode="eval")) if isinstance(node, ast.Name)}
    assert names <= {"fe", "pl", "cs", "float"}
    again = eval(code, {"fe": fe, "pl": pl, "cs": cs})
    assert again.to_code() == code
    return again


def options(pipe):
    return [repr(contents(call.step)) for call in pipe._recipe.calls]


@each_of(CASES)
def test_every_verb_unfitted_fitted_and_loaded(case, tmp_path):
    pipe = case.pipeline()
    if models := [type(value).__name__ for value in case.options.values() if hasattr(value, "fit")]:
        with pytest.raises(fe.FeatureError, match=f"{case.name}: in `.*`, an object of type {models[0]}"):
            pipe.to_code()
        if not case.saves:
            return
        pipe.fit(case.table, progress=False).save(tmp_path / "pipe.json")
        with pytest.raises(fe.FeatureError, match="was loaded without its"):
            fe.Pipeline.load(tmp_path / "pipe.json").to_code()
        return
    code = pipe.to_code()
    assert options(rebuilt(pipe)) == options(pipe)
    expected = pipe.fit_transform(case.table, progress=False)
    assert pipe.to_code() == code
    pipe.save(tmp_path / "pipe.json")
    loaded = fe.Pipeline.load(tmp_path / "pipe.json")
    assert_frame_equal(rebuilt(loaded).fit_transform(case.table, progress=False), expected)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_old_files_and_joins(folder):
    pipe = fe.Pipeline.load(folder / "pipeline.json")
    whole = pipe._with(pipe._recipe.with_calls([call for call in pipe._recipe.calls if not lost_options(call.step)]))
    assert options(rebuilt(whole)) == options(whole)


def test_roles_are_written_once_and_a_step_may_decline_them():
    pipe = fe.Pipeline(target="y", event=0, weight="w", ids=["g"], time="t").bin_ks("a").bin_ks("b", weight=None)
    pipe = pipe.bin_quantile("z", target=None).bin_ks("n", target="flag").select_best("a", method="f", k=1)
    pipe = pipe.join_stats(cs.float(), table="pay", by="g", where={"big": "a > 1"}) + fe.Pipeline().window_lag("a")
    assert pipe.to_code().splitlines()[1:4] == [
        '    fe.Pipeline(target="y", event=0, weight="w", ids=["g"], time="t")',
        '    .bin_ks("a")',
        '    .bin_ks("b", weight=None)',
    ]
    assert [repr(call.step) for call in rebuilt(pipe)][:5] == [repr(call.step) for call in pipe][:5]
    assert rebuilt(pipe)[-1].step.time == "t"
    assert rebuilt(pipe + fe.Pipeline().window_lag("b", time=None))[-1].step.time is None


class Sly(str):
    def __repr__(self):
        return "1 / 0"


@pytest.mark.parametrize(
    "value",
    [
        *["", "*", "^a$", "it's", 'a "b"', "'\"\\", "a\nb\0", "\\'", "收入", '")+1/0#', Sly("a"), StrEnum("E", "a").a],
        *[True, -1, 2**100, 0.1, 1e-320, math.inf, -math.inf, Decimal("-1.50"), Decimal("1E+3")],
        *[date(1, 1, 1), datetime(2024, 1, 2, 3, 4, 5, 6), time(1, 2), time(0, 0, 0, 5), timedelta(-1, 2, 3)],
        *[timedelta(0), datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=3)))],
        datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back(value):
    name = value if isinstance(value, str) else "x"
    (call,) = rebuilt(fe.Pipeline().bin_custom([name], cuts={name: [[value], (...,)]}))
    assert (call.columns, call.step.cuts) == ([name], {name: [[value], (...,)]})


def test_nan_comes_back():
    assert math.isnan(rebuilt(fe.Pipeline().bin_custom("x", cuts=[math.nan]))[0].step.cuts[0])


@pytest.mark.parametrize(
    "choice",
    [
        *[cs.all(), pl.all(), pl.col("a", "b"), pl.col("^a.*$"), pl.exclude("a"), pl.col(pl.Int8), pl.nth(1)],
        *[cs.numeric() - cs.by_name("a", "b'\""), ~cs.string(), cs.string(include_categorical=True), cs.last()],
        *[cs.starts_with("a.b", "c") & (cs.float() | cs.boolean()), cs.categorical() ^ cs.enum(), cs.alpha()],
        *[cs.by_dtype(pl.Int8, pl.Datetime("ms"), pl.Enum(["a"])), cs.by_index(1, -2), cs.by_name([]), cs.temporal()],
        *[cs.datetime("ms"), cs.datetime(time_zone="UTC"), cs.datetime(time_zone=None), cs.duration("us")],
        *[cs.list(cs.string()), cs.by_name("*", require_all=False), ~(cs.date() | cs.time()), cs.by_dtype(pl.Datetime)],
    ],
    ids=str,
)
def test_selectors_come_back(choice):
    (call,) = rebuilt(fe.Pipeline().impute_knn(choice, using=choice))
    assert call.columns.meta.eq(choice) and call.step.using.meta.eq(choice)


def test_a_column_comes_back():
    (call,) = rebuilt(fe.Pipeline().impute_knn(A, using=B))
    assert call.columns.meta.eq(A) and call.step.using == "b"  # An option holds such a column as its name.


def test_names_columns_and_selectors_may_be_mixed():
    pipe = fe.Pipeline().impute_mean(["a", B, cs.starts_with("z")], by=["g", pl.col("h"), cs.boolean()])
    assert_frame_equal(rebuilt(pipe).fit_transform(TABLE), pipe.fit_transform(TABLE))
    written = '.impute_mean(["a", pl.col("b"), cs.matches("^(z)")], by=["g", '
    assert written in pipe.to_code() and "cs.boolean()])" in pipe.to_code()


@pytest.mark.parametrize("formula", [A / B, A.alias("z"), pl.lit(1), A.map_batches(abs, pl.Float64)], ids=str)
def test_an_expression_that_computes_is_refused_by_name(formula):
    with pytest.raises(fe.FeatureError, match=r"derive: .* cannot be written as code; give it as SQL text") as raised:
        fe.Pipeline().derive({"new": formula}).to_code()
    assert str(formula)[:20] in str(raised.value)


def test_a_refused_condition_names_its_option():
    with pytest.raises(fe.FeatureError, match=r"join_stats: in `where`, .*col.* give it as SQL text"):
        fe.Pipeline().join_stats("a", table="pay", by="g", where={"big": A > 1}).to_code()


def test_code_is_laid_out_for_reading():
    names = [f"column_{number}" for number in range(12)]
    pipe = fe.Pipeline().derive({"ratio": "(a + 1) / b"}).set_missing(names, between=(0, None)).drop(~cs.numeric())
    assert pipe.to_code().splitlines() == [
        "(",
        "    fe.Pipeline()",
        '    .derive({"ratio": "(a + 1) / b"})',
        "    .set_missing(",
        "        [",
        '            "column_0", "column_1", "column_2", "column_3", "column_4", "column_5", "column_6",',
        '            "column_7", "column_8", "column_9", "column_10", "column_11",',
        "        ],",
        "        between=(0, None),",
        "    )",
        "    .drop(~cs.numeric())",
        ")",
    ]


def test_a_slice_is_written_with_the_steps_that_it_lost_only_if_they_make_labels():
    pipe = fe.Pipeline(target="y").impute_mean(cs.float()).select_best("a", method=max, k=1)
    assert pipe[:1].to_code().splitlines()[1:] == ['    fe.Pipeline(target="y")', "    .impute_mean(cs.float())", ")"]
    pipe = fe.Pipeline(target="late_max").derive_rows(cs.matches("^[ab]$"), stats=["max"], name="late").drop("c")
    assert pipe[1:].to_code().endswith(")[1:]")
    assert "a" not in rebuilt(pipe[1:]).fit(pipe[:1].fit_transform(TABLE)).features


def test_what_code_cannot_build_is_refused(tmp_path):
    class ScaleStandard(fe.StatelessStep):
        def operate(self, x):
            return x

    card = fe.Pipeline(target="y").bin_ks("a", output="woe").scorecard().fit(TABLE)
    refused = [
        (fe.Pipeline().add(ScaleStandard(), "a"), "scale_standard: is a step of your own"),
        (fe.Pipeline().select_best("a", target="y", method=max, k=1), "in `method`, an object of type"),
        (card.frozen(), "has frozen steps"),
    ]
    for changed in (card.with_points({"a": {"missing": 1}}), card.recalibrated(TABLE)):
        changed.save(tmp_path / "card.json")
        refused.append((fe.Pipeline.load(tmp_path / "card.json"), "its card was changed after the fit"))
    for pipe, message in refused:
        with pytest.raises(fe.FeatureError, match=message):
            pipe.to_code()
