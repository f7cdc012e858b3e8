import numpy as np
import polars as pl
import polars.selectors as cs
import pytest


@pytest.mark.parametrize("verb", ["outlier_lof", "outlier_cluster"])
def test_column_order_breaks_no_tie(verb):
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 6, (150, 3)))
    forward, backward = (getattr(each.fe, verb)(cs.all()) for each in (frame, frame[frame.columns[::-1]]))
    assert forward[:, -1].equals(backward[:, -1])
