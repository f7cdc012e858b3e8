"""What editors and type checkers see of the verbs, which they read from verbs.pyi."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jedi
import polars as pl
import pytest

import polars_fe as fe

ROOT = Path(__file__).parent.parent
STUB = ROOT / "polars_fe" / "verbs.pyi"
START = "import polars as pl, polars_fe as fe\npipe, df, x = fe.Pipeline(), pl.DataFrame(), pl.Series()\n"

ACCEPTED = """
from typing import assert_type
import polars.selectors as cs
class Ours(fe.Pipeline): ...
codes = {"a": 1}
assert_type(fe.on(df).scale_standard("x", center=False), pl.DataFrame)
assert_type(fe.on(df.lazy()).impute_group_mean(["x", cs.float()], by=["g", pl.col("n") > 2]), pl.LazyFrame)
assert_type(fe.on(pl.col("x")).outlier_clip(method="mad", by=cs.string()), pl.Expr)
assert_type(fe.on(x).impute_mean(by=[x, x], weight=x), pl.Series)
assert_type(pipe.scale_minmax("x", by=cs.string()).bin_optimal("x", special=-1).scorecard().fit(df), fe.Pipeline)
assert_type(Ours().derive_date_parts("t", parts="year").map_values("c", mapping=codes), Ours)
assert_type(pipe.derive({"y": pl.col("x")}).join_stats("paid", table="pay", by=pl.col("id")), fe.Pipeline)
assert_type(fe.on(df.lazy()).gains("x", target="y", higher="safer", edges=0.5, by=cs.string()), pl.DataFrame)
"""
REFUSED = """\
pipe.outlier_clip("x", method="nope")
pipe.impute_mean("x").scale_standard("x", centre=False)
fe.on(pl.col("x")).impute_group_mean()
fe.on(pl.col("x")).encode_onehot()
fe.on(df).bin_optimal("x")
fe.on(df).scorecard()
fe.on(df).evaluate("x", target="y")
"""


def test_the_stub_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_stub.py"))["stub"]()
    assert written == STUB.read_text("utf-8"), "run python docs/write_stub.py"


def test_the_stub_has_every_method_of_every_surface_with_its_options():
    classes = {node.name: node.body for node in ast.parse(STUB.read_text("utf-8")).body if hasattr(node, "body")}
    for surface, methods in [
        (pl.col("x").fe, classes["_OnValues"]),
        (pl.Series().fe, classes["_OnValues"]),
        (pl.DataFrame().fe, classes["_OnFrames"] + classes["_Reports"]),
        (fe.Pipeline(), classes["_OnPipelines"]),
    ]:
        stated = {each.name: [arg.arg for arg in ast.walk(each.args) if isinstance(arg, ast.arg)] for each in methods}
        names = [name for name in dir(surface) if name[0] != "_" and name not in vars(type(surface))]
        assert stated == {name: ["self", *inspect.signature(getattr(surface, name)).parameters] for name in names}


def test_type_checkers_see_each_verbs_signature(tmp_path):
    (tmp_path / "use.py").write_text(START + ACCEPTED + REFUSED)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", tmp_path / "use.py"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    lines = (tmp_path / "use.py").read_text().splitlines()
    assert [lines[int(number) - 1] for number in re.findall(r":(\d+): error:", report)] == REFUSED.splitlines(), report


def in_a_file(code):
    return jedi.Script(START + code)


def in_a_notebook(code):
    exec(START, names := {})
    return jedi.Interpreter(code, [names])


@pytest.mark.parametrize("editor", [in_a_file, in_a_notebook])
@pytest.mark.parametrize(
    ("code", "completion"),
    [
        ("pipe.impute_mean('x').bin_ks('x').scale_st", "scale_standard"),
        ("fe.Pipeline().impute_mean('x').scale_standard('x', cen", "center="),
        ("pipe.impute_mean('x').fit(df).transform_o", "transform_one"),
        ("fe.on(fe.on(df).impute_mean('x')).scale_st", "scale_standard"),
        ("fe.on(df.lazy()).impute_mean('x').sink_parq", "sink_parquet"),
        ("fe.on(fe.on(pl.col('x')).impute_mean()).scale_standard(cen", "center="),
        ("fe.on(x).impute_mean().to_li", "to_list"),
        ("fe.on(df).gains('x', hig", "higher="),
    ],
)
def test_jedi_completes_a_chain(editor, code, completion):
    assert completion in [each.name for each in editor(code).complete()]


@pytest.mark.parametrize("editor", [in_a_file, in_a_notebook])
def test_jedi_shows_the_defaults_and_the_first_sentence(editor):
    (name,) = editor("pipe.impute_mean('x').scale_standard").help()
    assert "center: bool=True" in name.docstring()
    assert fe.Pipeline.scale_standard.__doc__.splitlines()[0] in name.docstring()
