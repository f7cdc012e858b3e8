import threading

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.runtime import threads
from polars_fe.runtime.frames import collect


@pytest.mark.parametrize("seconds", [-1, 1e9], ids=["slow", "quick"])
def test_short_columns_go_to_threads_once_one_is_slow(seconds, monkeypatch):
    monkeypatch.setattr(threads, "_QUICK_SECONDS", seconds)
    found = threads.parallel_map(lambda item: (item, threading.get_ident()), range(9), rows=100)
    is_shared = seconds < 0 and pl.thread_pool_size() > 1
    assert [item for item, _ in found] == list(range(9))
    assert [thread == threading.get_ident() for _, thread in found] == [True, *[not is_shared] * 8]


@pytest.mark.parametrize(("items", "rows"), [(1, 10**6), (3, 10**6), (3, 10)])
def test_a_query_is_refused_on_whichever_thread_an_item_runs(items, rows):
    with pytest.raises(fe.FeatureError, match="cannot run inside"):
        threads.parallel_map(lambda _: collect(pl.LazyFrame()), range(items), rows)
    assert collect(pl.LazyFrame({"x": [1]})).item() == 1
