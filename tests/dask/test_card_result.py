"""A card gives the columns back on a cluster as it does on one machine."""

import polars as pl
from polars.testing import assert_frame_equal

from polars_fe.dask import fit, transform
from tests.pipeline.test_card_result import LOANS, SELECTED


def test_later_steps_and_the_result_have_the_given_columns(client, tmp_path):
    rows = pl.concat([LOANS, LOANS.clear(1)])
    for number, part in enumerate(rows.iter_slices(500)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    pipe = fit(SELECTED.scorecard().scale_minmax("debt", suffix="_unit"), tmp_path / "*.parquet", client=client)
    scored = pl.read_parquet(transform(pipe, tmp_path / "*.parquet", tmp_path / "scored", client=client))
    assert_frame_equal(scored.drop("score", "probability"), rows.fe.scale_minmax("debt", suffix="_unit"))
    assert scored["score"].is_null().arg_true().to_list() == [LOANS.height]
