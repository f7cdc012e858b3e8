import numpy as np
import pytest

from polars_fe.kernels.bit_sets import BitSet
from polars_fe.kernels.sorted_rows import keep_firsts


def words_of(flags):
    return np.packbits(np.append(flags, np.zeros(64 + -len(flags) % 64, bool)), bitorder="little").view(np.uint64)


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
@pytest.mark.parametrize("rows", [0, 1, 64, 65, 5000])
def test_members_and_rows_are_those_of_the_flags(rows, share):
    rng = np.random.default_rng(rows)
    flags = rng.random(rows) < share
    members, found = np.flatnonzero(flags), BitSet.of(words_of(flags))
    assert found.size == len(members)
    assert found.count_before(np.arange(rows + 1)).tolist() == [0, *flags.cumsum()]
    for order in np.arange(len(members)), rng.permutation(len(members)):
        assert found.rows_of(order).tolist() == members[order].tolist()
    assert found.count_before(found.rows_of(np.array([found.size]))).tolist() == [found.size]


@pytest.mark.parametrize("kept_share", [0, 0.005, 0.8, 1])
@pytest.mark.parametrize("new_share", [0.005, 0.3, 1])
def test_a_value_starts_at_its_first_kept_row(new_share, kept_share):
    rng = np.random.default_rng(0)
    new, kept = np.append(True, rng.random(4999) < new_share), rng.random(5000) < kept_share
    expected, words = np.zeros(5000, bool), words_of(new)
    expected[np.flatnonzero(kept)[np.unique(new.cumsum()[kept], return_index=True)[1]]] = True
    keep_firsts(words, words_of(kept))
    assert words.tolist() == words_of(expected).tolist()
