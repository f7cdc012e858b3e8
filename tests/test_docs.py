"""Every example runs: those in docstrings, and the Python blocks of each page, top to bottom.

What a Python block prints must stand in a `text` block straight after it. `UPDATE_DOCS=1 pytest tests/test_docs.py`
writes those blocks, and the pictures in docs/images.
"""

import doctest
import importlib
import os
import pkgutil
import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

ROOT = Path(__file__).parent.parent
MODULES = [module.name for module in pkgutil.walk_packages(fe.__path__, "polars_fe.")]
BLOCK = re.compile(r"^```python\n(?P<code>.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    assert not doctest.testmod(
        module, globs={"pl": pl, "cs": cs, "fe": fe}, optionflags=doctest.NORMALIZE_WHITESPACE
    ).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}

    def with_output(block):
        exec(compile(block["code"], str(page), "exec"), names)
        printed = capsys.readouterr().out
        return f"```python\n{block['code']}```\n" + (f"\n```text\n{printed}```\n" if printed else "")

    # The width must not follow the terminal's. Leaving the block also undoes the page's own display settings.
    with pl.Config(restore_defaults=True, tbl_width_chars=100):
        current = BLOCK.sub(with_output, page.read_text("utf-8"))
    pictures = re.findall(r"images/([\w-]+\.svg)", current)

    if os.environ.get("UPDATE_DOCS"):
        page.write_text(current, "utf-8")
        for picture in pictures:
            shutil.copy(picture, ROOT / "docs" / "images")
    assert page.read_text("utf-8") == current, "an output differs: check it, then run this test with UPDATE_DOCS=1"
    assert all(Path(picture).exists() for picture in pictures), "a page's examples must make the pictures that it shows"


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
