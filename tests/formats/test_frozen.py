"""A pipeline saved by any release opens whole, and gives what it gave then."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.contract.harness import VERBS
from tests.formats.freeze import freeze

HERE = Path(__file__).parent
FOLDERS = sorted(path.parent for path in HERE.rglob("pipeline.json"))
TABLES = {path.parent: path for path in HERE.rglob("tables.parquet")} | {HERE / "v1": HERE / "v1_tables/v1.parquet"}
"""Each has a row per table: its name, which starts with the step's number, and the table as Arrow IPC."""


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_frozen_pipeline_gives_its_output(folder):
    pipe = fe.Pipeline.load(folder / "pipeline.json")
    tables = {name: pl.read_parquet(folder / f"{name}.parquet") for name in pipe.tables}
    result = pipe.transform(pl.read_parquet(folder / "input.parquet"), tables=tables)
    # Another processor may round a logarithm differently.
    assert_frame_equal(result, pl.read_parquet(folder / "output.parquet"), rel_tol=1e-9, abs_tol=1e-12)
    assert all(step.table().width for step in pipe.steps)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("folder", sorted(TABLES), ids=lambda folder: folder.name)
def test_a_frozen_pipeline_gives_its_tables(folder, saved_again, tmp_path):
    pipe = fe.Pipeline.load(folder / "pipeline.json")
    if saved_again:
        pipe.save(tmp_path / "again.json")
        pipe = fe.Pipeline.load(tmp_path / "again.json")
    for name, ipc in pl.read_parquet(TABLES[folder]).rows():
        number, kind = name.split()
        step = pipe.steps[int(number)]
        table = step.coefficients() if kind == "coefficients" else step.table()
        assert_frame_equal(table, pl.read_ipc(ipc), rel_tol=1e-9, abs_tol=1e-12)


def verbs_in(*folders):
    return {each.step.verb for folder in folders for each in fe.Pipeline.load(folder / "pipeline.json").steps}


def test_every_verb_is_frozen_by_the_time_of_its_release(tmp_path):
    """Until then, it must be possible to freeze it."""
    waiting = set(VERBS) - verbs_in(*FOLDERS)
    if "## Unreleased" not in (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8"):
        assert not waiting, "freeze them, as tests/formats/freeze.py describes"
    verbs = waiting | {"impute_mean"}  # So that the script is also tried while no verb waits.
    freeze(tmp_path / "next", verbs)
    assert verbs_in(tmp_path / "next") >= verbs
    test_a_frozen_pipeline_gives_its_output(tmp_path / "next")
