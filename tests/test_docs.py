"""Every example runs: those in docstrings, and the Python blocks of each page, top to bottom.

What a Python block prints must stand in a `text` block straight after it. `UPDATE_DOCS=1 pytest tests/test_docs.py`
writes those blocks, and the pictures in docs/images.
"""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from polars_fe.protocol.verb import Docstring, verb_help
from polars_fe.verbs import PipelineVerbs, Reports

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


def public(*classes):
    return [name for cls in classes for name in vars(cls) if not name.startswith("_")]


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


VERBS = public(*PipelineVerbs.__mro__)


@pytest.mark.parametrize("name", VERBS)
def test_a_verbs_docstring_describes_every_option(name):
    for surface in (fe.Pipeline(), pl.DataFrame().fe, pl.col("x").fe):
        if hasattr(surface, name):
            method = getattr(surface, name)
            prose, options, example = Docstring.read(method.__doc__)
            assert list(options) == parameters(method), "describe each under `Options:` in the class's docstring"
            assert all(len(text.split()) >= 4 and text.endswith(".") for text in options.values())
            assert "\n" not in prose.partition("\n\n")[0], "open with one short sentence"
            assert example


STEPS_AND_BASES = dict.fromkeys(cls for name in VERBS for cls in inspect.getattr_static(fe.Pipeline, name).step.__mro__)


@pytest.mark.parametrize("cls", [cls for cls in STEPS_AND_BASES if Docstring.read(cls.__doc__).options])
def test_a_docstring_describes_no_option_that_is_gone(cls):
    assert Docstring.read(cls.__doc__).options.keys() <= {"columns", *options_under(cls)}


def options_under(cls):
    """Those of a class and of its subclasses."""
    return set(getattr(cls, "__dataclass_fields__", ())).union(*map(options_under, cls.__subclasses__()))


def test_the_nearest_docstring_describes_an_option():
    class Base:
        """A base.

        Options:

        - `size`: Of the base.
        - `seed`: Of the base,
          on two lines.
        """

    class Verb(Base):
        """A verb.

        Options:

        - `size`: Of the verb.
        """

    expected = "A verb.\n\nOptions:\n\n- `size`: Of the verb.\n- `seed`: Of the base,\n  on two lines."
    assert verb_help(Verb, ["size", "seed", "undescribed"]) == expected


def test_verbs_run_without_docstrings():
    code = "import polars as pl, polars_fe; pl.DataFrame({'x': [1.0, None]}).fe.impute_mean('x')"
    subprocess.run([sys.executable, "-OO", "-c", code], check=True)


def test_other_docstrings_name_every_parameter():
    frame, unnamed = pl.DataFrame().fe, []
    for owner, names in [
        (frame, [*public(Reports), "report"]),
        (frame.plot, public(type(frame.plot))),
        (fe.Pipeline, set(public(*fe.Pipeline.__mro__)) - set(VERBS)),
        (fe, ["auto", "on", "pool", "segmented", "Pipeline"]),
        (fe.dask, ["fit", "transform"]),
    ]:
        for name in names:
            if callable(function := getattr(owner, name)):
                prose = inspect.getdoc(function).partition(">>>")[0]
                unnamed += [(name, each) for each in parameters(function) if not re.search(f"`{each}[`=]", prose)]
    assert unnamed == []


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


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))}
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    }
    assert not [link for each in links.values() for link in each if not link.exists()]
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= links[ROOT / "README.md"]
