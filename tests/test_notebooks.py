import os
import re
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def results(notebook):
    return [output.data for output in outputs(notebook) if "data" in output]


def table_cells(data):
    return re.findall("<td>(.*?)</td>", data["text/html"])


def execute(notebook, folder):
    # Output that is over four seconds late would by default be dropped.
    patience = {"timeout": 300, "startup_timeout": 300, "iopub_timeout": 300}
    with tempfile.TemporaryDirectory() as sockets:  # A socket's path must be short.
        # Jupyter picks TCP ports well before the kernel binds them, and another test may take one meanwhile.
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {})
        NotebookClient(notebook, config=config, resources={"metadata": {"path": folder}}, **patience).execute()


@each_notebook
def test_runs_and_shows_what_was_saved(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    saved, fresh = nbformat.read(path, 4), nbformat.read(path, 4)
    execute(fresh, tmp_path)

    for old, new in zip(results(saved), results(fresh), strict=True):
        assert old.keys() == new.keys()
        # The text quotes these tables. Only the one of memory depends on the machine.
        if "text/html" in old and "read whole" not in old["text/html"]:
            assert table_cells(new) == table_cells(old)


@each_notebook
def test_saved_outputs_show_on_a_static_page(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert {kind for data in results(notebook) for kind in data} == {"text/plain", "text/html", "image/svg+xml"}
    assert not [each for each in outputs(notebook) if each.output_type == "error" or each.get("name") == "stderr"]
    assert not [text for text in ("<script", "/tmp/", "/home/", "/Users/") if text in str(outputs(notebook))]
    assert path.stat().st_size < 500_000
