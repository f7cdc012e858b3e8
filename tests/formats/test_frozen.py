"""A pipeline saved by any release opens whole, and gives what it gave then."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.contract.harness import VERBS

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/pipeline.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_frozen_pipeline_gives_its_output(folder):
    pipe = fe.Pipeline.load(folder / "pipeline.json")
    result = pipe.transform(pl.read_parquet(folder / "input.parquet"))
    # Another processor may round a logarithm differently.
    assert_frame_equal(result, pl.read_parquet(folder / "output.parquet"), rel_tol=1e-9, abs_tol=1e-12)
    assert all(step.table().width for step in pipe.steps)


def test_every_verb_is_in_a_frozen_pipeline():
    frozen = {each.step.verb for folder in FOLDERS for each in fe.Pipeline.load(folder / "pipeline.json").steps}
    assert frozen == set(VERBS)
