"""A card gives the columns back on a cluster as it does on one machine."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_fe.dask import fit, transform
from tests.export.test_segments import CASES, LOSSES, NEW
from tests.pipeline.test_card_result import LOANS, SELECTED


def test_later_steps_and_the_result_have_the_given_columns(client, tmp_path):
    rows = pl.concat([LOANS, LOANS.clear(1)])
    for number, part in enumerate(rows.iter_slices(500)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    pipe = fit(SELECTED.scorecard().scale_minmax("debt", suffix="_unit"), tmp_path / "*.parquet", client=client)
    scored = pl.read_parquet(transform(pipe, tmp_path / "*.parquet", tmp_path / "scored", client=client))
    assert_frame_equal(scored.drop("score", "probability"), rows.fe.scale_minmax("debt", suffix="_unit"))
    assert scored["score"].is_null().arg_true().to_list() == [LOANS.height]


@pytest.mark.parametrize("case", ["copies", "amount", "amounts"])
def test_segments_and_amounts_are_fitted_as_on_one_machine(client, tmp_path, case):
    for number, part in enumerate(LOSSES.iter_slices(1000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    local = CASES[case]()
    assert_frame_equal(fit(local[:], tmp_path / "*.parquet", client=client).transform(NEW), local.transform(NEW))
