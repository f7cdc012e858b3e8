"""Every example runs: those in docstrings, and the Python blocks of each page, top to bottom."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

ROOT = Path(__file__).parent.parent
MODULES = [module.name for module in pkgutil.walk_packages(fe.__path__, "polars_fe.")]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    assert not doctest.testmod(
        module, globs={"pl": pl, "cs": cs, "fe": fe}, optionflags=doctest.NORMALIZE_WHITESPACE
    ).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), names)


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))["reference"]()
    assert written == (ROOT / "docs" / "reference.md").read_text("utf-8"), "run python docs/write_reference.py"


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))}
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    }
    assert not [link for each in links.values() for link in each if not link.exists()]
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= links[ROOT / "README.md"]
