import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from polars_fe.columns.row_finder import RowFinder


@given(size=st.integers(0, 300), dimensions=st.integers(1, 4))
def test_rows_are_found_at_their_first_copy(size, dimensions):
    points, wanted = np.random.default_rng(size).integers(0, 6, (2, size, dimensions)).astype(float)
    known = points.tolist()
    expected = [known.index(row) if row in known else -1 for row in wanted.tolist()]
    assert RowFinder(points).find(wanted).tolist() == expected
    assert RowFinder(points).firsts.tolist() == list(map(known.index, known))
