import polars as pl

from tests.dask.test_dask import assert_same_fit, write
from tests.steps.test_weights import each_weighted


@each_weighted
def test_fractional_weights_in_several_files(case, client, tmp_path):
    frame = case.table.with_columns(pl.col("w") / pl.int_range(3, 243))
    assert_same_fit(case.but(weight="w").pipeline, frame, write(frame, tmp_path / "in"), client)
