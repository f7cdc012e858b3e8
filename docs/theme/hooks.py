"""MkDocs hooks that make pages of the files outside docs/: the READMEs, the notebooks and the example scripts.

Links are written for the repository, so that they work there too. Here they are pointed at the site's pages.
"""

import base64
import json
import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
SECTIONS = {"Notebooks": "notebooks/*.ipynb", "Example scripts": "examples/*.py"}
OTHER_FILES = ["README.md", "README.zh.md", "CHANGELOG.md", "LICENSE", "benchmarks/README.md"]
RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def find(pattern: str) -> list[str]:
    """Paths from the repository's root, with 2_... before 10_..."""
    paths = [path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern)]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(4), path))


def site_path(source: str) -> str:
    """Where a file of the repository is in the site."""
    if source.startswith("docs/"):
        return source.removeprefix("docs/")
    return "index.md" if source == "README.md" else Path(source).with_suffix(".md").as_posix()


def outside_sources() -> dict[str, str]:
    """The source of each page that comes from outside docs/, by its path in the site."""
    sources = list(OTHER_FILES)
    for pattern in SECTIONS.values():
        sources += find(pattern)
    return {site_path(source): source for source in sources}


def fenced(text: str, language: str) -> str:
    return f"````{language}\n{text.rstrip()}\n````"


def output_markdown(output: dict) -> str:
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


def on_config(config):
    for section in config.nav:
        for title in section.keys() & SECTIONS.keys():
            section[title] = [site_path(source) for source in find(SECTIONS[title])]


def on_files(files, config):
    for path, source in outside_sources().items():
        files.append(File.generated(config, path, content=page_markdown(source)))


def on_page_markdown(markdown, page, config, files):
    here = page.file.src_uri
    source = outside_sources().get(here, f"docs/{here}")

    def in_site(link: re.Match) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link[0]))
        return posixpath.relpath(site_path(target), posixpath.dirname(here) or ".")

    return RELATIVE_LINK.sub(in_site, markdown)


def on_page_content(html, page, config, files):
    # In a table's code, GitHub needs a backslash before "|", and MkDocs would show it.
    return re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace("\\|", "|"), html)
