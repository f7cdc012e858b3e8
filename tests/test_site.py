import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import polars_fe as fe
from polars_fe.verbs import PipelineVerbs

ROOT = Path(__file__).parents[1]
CONFIG = (ROOT / "zensical.toml").read_text("utf-8")


@pytest.fixture(scope="module")
def pages():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs")
        return importlib.import_module("build_site").pages()


def test_the_menu_lists_every_page_once(pages):
    menu = re.findall(r"[\w./-]+\.md", str(tomllib.loads(CONFIG)["project"]["nav"]))
    assert sorted(menu) == sorted(pages)


def test_the_reference_has_every_verb_and_export(pages):
    verbs = {name for name in dir(PipelineVerbs) if not name.startswith("_")}
    constants = {f"fe.{name}" for name in fe.__all__ if name.isupper()}
    exports = {f"fe.{name}" for name in fe.__all__}
    assert verbs | (exports - constants) <= set(re.findall(r"^### (.+)", pages["reference.md"], re.MULTILINE))
    assert constants <= set(re.findall(r"`(fe\.\w+)`", pages["reference.md"]))
    assert "](reference.md)" in pages["index.md"]


@pytest.mark.parametrize(("link", "builds"), [("start.md#start", True), ("start.md#gone", False), ("gone.md", False)])
def test_a_broken_link_fails_the_build_and_a_page_loads_nothing_from_the_internet(tmp_path, link, builds):
    (tmp_path / "zensical.toml").write_text(CONFIG, "utf-8")
    folder = tmp_path / "build" / "pages"
    folder.mkdir(parents=True)
    (folder / "start.md").write_text("# Start")
    (folder / "index.md").write_text(f"# Home\n\n[Start]({link})")
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (done.returncode == 0) == builds, done.stderr
    if builds:
        page = (tmp_path / "site" / "index.html").read_text("utf-8")
        assert re.findall(r"<(?:link|script|img)[^>]*//[^>]*>", page) == []
