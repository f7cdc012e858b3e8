"""Build the manual as a site in site/: `python docs/build_site.py`. A broken link or anchor fails the build.

Zensical reads one folder. So this first gathers there the pages of docs/, the READMEs, the notebooks, the example
scripts and the reference. Links are written for the repository, and here they are pointed at the site's pages.
"""

import argparse
import base64
import contextlib
import json
import posixpath
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from write_reference import reference

ROOT = Path(__file__).parents[1]
STUB = "polars_fe/verbs.pyi"
"""In the repository, a link to the reference leads to this list of the verbs and their options."""
SOURCES = [
    "docs/*.md",
    "README*.md",
    "CHANGELOG.md",
    "LICENSE",
    "benchmarks/*.md",
    "notebooks/*.ipynb",
    "examples/*.py",
]
RENAMED = {"README.md": "index.md", STUB: "reference.md"}
RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)


def site_path(source: str) -> str:
    """Where a file of the repository is in the site."""
    if source.startswith("docs/"):
        return source.removeprefix("docs/")
    return RENAMED.get(source) or Path(source).with_suffix(".md").as_posix()


def fenced(text: str, language: str) -> str:
    return f"````{language}\n{text.rstrip()}\n````"


def output_markdown(output: dict[str, Any]) -> str:
    """A cell's saved output: a picture if it has one, else a table, else text."""
    data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
    if "image/svg+xml" in data:
        return f"![Chart](data:image/svg+xml;base64,{base64.b64encode(data['image/svg+xml'].encode()).decode()})"
    if "image/png" in data:
        return f"![Chart](data:image/png;base64,{''.join(data['image/png'].split())})"
    if "<table" in data.get("text/html", ""):
        # The theme styles only tables that have no attributes.
        table = re.sub(r"<table[^>]*>", "<table>", data["text/html"])
        return f'<div class="frame">{table}</div>'
    return fenced(data.get("text/plain") or "".join(output.get("text", "")), "text")


def notebook_markdown(text: str) -> str:
    parts = []
    for cell in json.loads(text)["cells"]:
        source = "".join(cell["source"])
        parts.append(fenced(source, "python") if cell["cell_type"] == "code" else source)
        parts += [output_markdown(output) for output in cell.get("outputs", [])]
    return "\n\n".join(parts)


def page_markdown(source: str) -> str:
    text = (ROOT / source).read_text("utf-8")
    if source.endswith(".ipynb"):
        return f"{notebook_markdown(text)}\n\nTo run this page, open `{source}` in a clone."
    if source.endswith(".py"):
        return f"# {Path(source).name}\n\n{fenced(text, 'python')}"
    return text


def for_site(source: str) -> str:
    def in_site(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link[0]))
        return posixpath.relpath(site_path(target), posixpath.dirname(site_path(source)) or ".")

    # In a table's code, GitHub needs a backslash before "|", and the site would show it.
    text = TABLE_ROW.sub(lambda row: row[0].replace("\\|", "|"), page_markdown(source))
    return RELATIVE_LINK.sub(in_site, text)


def pages() -> dict[str, str]:
    """The Markdown of each page, by its path in the site."""
    sources = [path.relative_to(ROOT).as_posix() for pattern in SOURCES for path in ROOT.glob(pattern)]
    return {site_path(source): for_site(source) for source in sources} | {site_path(STUB): reference()}


def gather(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for assets in ("images", "theme"):
        shutil.copytree(ROOT / "docs" / assets, folder / assets)
    for path, text in pages().items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", action="store_true", help="serve it, with search, at http://127.0.0.1:8000")
    command = ["serve"] if parser.parse_args().serve else ["build", "--clean", "--strict"]
    gather(ROOT / "build" / "pages")
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(subprocess.call([sys.executable, "-m", "zensical", *command], cwd=ROOT))
