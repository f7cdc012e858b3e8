"""Odd dtypes, spreadsheet files, edited pipelines, threads, Ctrl-C and full disks."""

import json
import math
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, get_args, get_origin

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.protocol.options import hints_of
from polars_fe.storage import file as storage
from tests.contract.cases import CASES
from tests.contract.harness import TABLE, VERBS, assert_close, each_of

SMALL = TABLE.head(48)
N = SMALL["n"]
ODD = {
    "binary": N.cast(pl.String).cast(pl.Binary),
    "array": N.reshape((48, 1)),
    "list": N.reshape((48, 1)).arr.to_list(),
    "struct": N.to_frame().to_struct(),
    "map": pl.Series([{"a": 1}] * 48, dtype=pl.Map(pl.String, pl.Int64)),
    "null": pl.Series([None] * 48),
    "half": N.cast(pl.Float16),
    "wide": N.cast(pl.UInt128),
    "decimal": N.cast(pl.Decimal(10, 2)),
    "time": N.cast(pl.Time),
    "duration": N.cast(pl.Duration("ms")),
    "zoned": N.cast(pl.Datetime("ns", "Asia/Tokyo")),
}
# One verb for each way of reading a column.
READERS = ("impute_mean", "impute_mode", "scale_standard", "bin_tree", "encode_target", "window_lag", "reduce_pca")
FIRST_CASES = [next(case for case in CASES if case.name == name) for name in READERS]


@each_of(FIRST_CASES)
def test_any_dtype_is_read_rightly_or_refused_and_passes_by_unharmed(case):
    def result(values):
        return case.on(SMALL.with_columns(values.alias(case.columns[0]), **ODD))

    expected = result(N)
    assert_frame_equal(expected.select(list(ODD)), pl.DataFrame(ODD))
    for values in ODD.values():
        if values.dtype.is_numeric():
            pair = (each.drop(list(ODD)).cast({cs.numeric(): pl.Float64}) for each in (result(values), expected))
            assert_close(*pair)
        else:
            try:
                assert result(values).height == 48
            except fe.FeatureError as error:
                assert (error.verb, error.column) == (case.name, case.columns[0])


def test_objects_where_numbers_were_fitted_are_refused():
    pipe = fe.Pipeline().impute_mean("a").fit(SMALL)
    with pytest.raises(fe.FeatureError, match=r"'a'.*now Object"):
        pipe.transform(pl.DataFrame({"a": pl.Series([object()] * 2, dtype=pl.Object)}))


@pytest.mark.parametrize("value", [Decimal("NaN"), Decimal("Inf"), Decimal("1e60"), Decimal("1e-60"), 2**127, -(9**99)])
def test_a_number_that_polars_lacks_is_refused(value):
    with pytest.raises(fe.FeatureError, match="impute_constant: `value`"):
        SMALL.fe.impute_constant("n", value=value)
    with pytest.raises(fe.FeatureError, match="map_values: `mapping`"):
        SMALL.fe.map_values("n", mapping={value: 1})


def test_an_unknown_or_absent_option_names_the_verb():
    with pytest.raises(fe.FeatureError, match="scale_standard: has no option `centre`; did you mean `center`"):
        pl.col("a").fe.scale_standard(centre=False)
    with pytest.raises(fe.FeatureError, match=r"bin_ks: .*'target'"):
        fe.Pipeline().bin_ks("a")
    with pytest.raises(fe.FeatureError, match="psi: has no option `referenc`"):
        SMALL.fe.psi("a", referenc=SMALL)


def test_the_year_9999_meets_a_fit_on_nanoseconds():
    days = pl.Series([datetime(2020, 1, day) for day in range(1, 9)], dtype=pl.Datetime("ns"))
    train = pl.DataFrame({"t": days, "x": np.arange(8.0)})
    far = pl.DataFrame({"t": [datetime(9999, 12, 31), datetime(2020, 1, 3)], "x": pl.Series([None] * 2, dtype=float)})
    filled = fe.Pipeline().impute_model("x", using="t").fit(train).transform(far)["x"]
    assert filled[0] >= 7
    assert filled[1] == pytest.approx(2, abs=0.1)
    with pytest.raises(fe.FeatureError, match=r"impute_mean: column 't'.*9999"):
        fe.Pipeline().impute_mean("t").fit(train).transform(far)
    with pytest.raises(fe.FeatureError, match=r"window_lag: column 't'.*9999"):
        fe.Pipeline().window_lag("x", time="t", lags=1).fit(train).transform(far, history=train)


def test_a_constant_divides_exactly_in_any_batch():
    frame = pl.DataFrame({"x": np.arange(1, 200) * 49}).with_columns(k=49)
    result = frame.fe.derive({"typed": "x / 49"}).fe.derive_arithmetic(["x", "k"], ops=["/"])
    assert result["typed"].to_list() == result["x_over_k"].to_list() == list(range(1, 200))
    assert frame.fe.derive_cyclical("x", period=49)["x_sin"].unique().to_list() == [0]


def test_a_wide_projection_gives_the_same_bits_in_any_batch():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 50)))
    pipe = fe.Pipeline().reduce_pca(cs.all(), components=10).fit(frame)
    parts = [pipe.transform(frame[start:end]) for start, end in [(0, 1), (1, 8), (8, 300), (300, 600)]]
    assert_frame_equal(pl.concat(parts), pipe.transform(frame), check_exact=True)


def test_a_spreadsheets_csv_is_read():
    text = (
        '\ufeffsum;day;rate\r\n 1.234,50 ; 31.12.2020 ;12,5 %\r\n"-7,25 €";1.2.2021;  \r\n1\u00a0234;;1,5E-02\r\n;;\r\n'
    )
    frame = pl.read_csv(text.encode(), separator=";")
    assert frame.fe.parse_numbers(["sum", "rate"], decimal=",").fe.parse_dates("day").rows() == [
        (1234.5, date(2020, 12, 31), 0.125),
        (-7.25, date(2021, 2, 1), None),
        (1234, None, 0.015),
        (None, None, None),
    ]


def test_thousands_that_the_csv_reader_took_for_fractions_are_refused():
    text = b"sum\r\n1.234\r\n12.000\r\n"
    with pytest.raises(fe.FeatureError, match=r"'sum'.*(1\.234|12\.0).*infer_schema=False"):
        pl.read_csv(text).fe.parse_numbers("sum", decimal=",")
    assert pl.read_csv(text, infer_schema=False).fe.parse_numbers("sum", decimal=",")["sum"].to_list() == [1234, 12000]


def edited(pipe, path, edit):
    pipe.fit(SMALL).save(path)
    document = json.loads(path.read_text())
    edit(document["steps"][0])
    path.write_text(
        json.dumps(document | {"sha256": storage._checksum({key: document[key] for key in storage._CONTENT})})
    )
    return path


@pytest.mark.parametrize("query", ["(select a from read_csv('{}'))", "( FROM '{}')", "(/* ' */ select a from '{}')"])
def test_a_loaded_formula_opens_no_file(tmp_path, query):
    formula = "a in " + query.format(tmp_path / "absent.csv")
    pipe = fe.Pipeline().derive({"new": "a"})
    path = edited(pipe, tmp_path / "pipe.json", lambda step: step["step"]["formulas"].update(new=formula))
    with pytest.raises(fe.FeatureError, match="has a subquery"):
        fe.Pipeline.load(path)


def test_quoted_text_is_no_subquery():
    frame = pl.DataFrame({"price (with tax)": ["(select one)", "2"]})
    assert frame.fe.derive({"blank": "\"price (with tax)\" = '(select one)'"})["blank"].to_list() == [True, False]


@pytest.mark.parametrize(
    "edit",
    [
        lambda values: values.update(values=[1e9] * len(values["values"])),
        lambda values: values.update(values=[0.0], shape=[1]),
        lambda values: values.update(dtype="object"),
    ],
)
def test_edited_arrays_do_not_reach_a_kernel(tmp_path, edit):
    pipe = fe.Pipeline().impute_knn("c", using="b")
    with pytest.raises(fe.FeatureError, match="damaged"):
        fe.Pipeline.load(edited(pipe, tmp_path / "pipe.json", lambda step: edit(step["state"]["c"]["values"])))


def test_a_large_file_of_another_kind_is_refused_unread(tmp_path):
    with (tmp_path / "loans.parquet").open("wb") as file:
        file.truncate(2**26)
    with pytest.raises(fe.FeatureError, match="does not begin as one"):
        fe.Pipeline.load(tmp_path / "loans.parquet")


def test_threads_share_a_pipeline():
    pipe = fe.Pipeline().impute_knn("a", using="b").scale_standard("n", by="g").encode_onehot("c").fit(TABLE)
    frames = [TABLE, TABLE.cast({"n": pl.Float64}).reverse(), TABLE.drop("z").head(9)] * 4
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(pipe.transform, frames))
    for frame, result in zip(frames, results, strict=True):
        assert_frame_equal(result, pipe.transform(frame), check_exact=True)


def test_an_interrupted_fit_changes_nothing(monkeypatch):
    pipe = fe.Pipeline().impute_mean("a").scale_minmax("a").fit(SMALL)
    before = pipe.transform(TABLE)
    monkeypatch.setattr(type(pipe.steps[1].step), "fit", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        pipe.fit(TABLE)
    assert_frame_equal(pipe.transform(TABLE), before)


@pytest.mark.skipif(sys.platform == "win32", reason="cannot signal itself")
def test_ctrl_c_stops_kernels_inside_a_plan():
    script = """
import os, signal, time, polars as pl
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.threads import parallel_map

def long_job(batch):
    os.kill(os.getpid(), signal.SIGINT)
    parallel_map(time.sleep, [0.05] * 100 * pl.thread_pool_size())
    print("ran to the end", flush=True)

pl.LazyFrame({"x": [1]}).select(map_columns("job", long_job, {"x": pl.col("x")}, pl.Int64(), rowwise=True)).collect()
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (child.stdout, "KeyboardInterrupt" in child.stderr) == ("", True)


@pytest.mark.skipif(sys.platform == "win32", reason="has no limit on file size")
def test_a_disk_that_fills_midway_leaves_the_old_file(tmp_path):
    script = """
import resource, polars as pl, polars_fe as fe
pipe = fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1]}))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
pipe.save("pipe.json")
"""
    (tmp_path / "pipe.json").write_text("old")
    child = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "File too large" in child.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("pipe.json", "old")]


def test_every_whole_number_option_has_a_stated_limit():
    for name, each in VERBS.items():
        assert [option for option in hints_of(each.step) if unlimited(hints_of(each.step)[option])] == [], name


def unlimited(hint):
    """A count is an int alone or beside None. Beside floats or text it is a value."""
    if get_origin(hint) is Annotated:
        return get_args(hint)[0] is int and get_args(hint)[1].high == math.inf
    parts = [part for part in get_args(hint) if part is not type(None)]
    return hint is int or parts == [int] or any(unlimited(part) for part in parts if part is not int)


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("window_lag", {"lags": range(1, 10**9)}),
        ("impute_model", {"using": "b", "trees": 10**9}),
        ("select_permutation", {"repeats": 10**9}),
        ("select_rfe", {"cv": 10**9}),
        ("derive_symbolic", {"population": 10**9}),
        ("outlier_cluster", {"clusters": 10**9}),
    ],
)
def test_a_billion_is_refused_at_once(verb, options):
    with pytest.raises(fe.FeatureError, match=rf"{verb}: `{list(options)[-1]}`.*,000"):
        getattr(fe.Pipeline(target="y"), verb)("a", **options)


@pytest.mark.parametrize(
    "reordered",
    [pl.Expr.unique, lambda x: x.value_counts().struct.field("x"), lambda x: x.top_k(5000), lambda x: x.shuffle()],
)
def test_an_input_without_a_set_order_is_evaluated_once(reordered):
    frame = pl.LazyFrame({"x": [*map(float, range(2000)), None]})
    filled = frame.select(reordered(pl.col("x")).fe.impute_constant(value=-1.0)).collect()["x"]
    assert filled.sort().to_list() == list(range(-1, 2000))
