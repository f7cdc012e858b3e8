import threading

import polars as pl
import pytest


@pytest.fixture(autouse=True)
def no_query_on_a_worker_thread(monkeypatch):
    """Inside a plan such a query deadlocks only now and then. Many methods of Series run one."""

    def guarded(run):
        def call(*arguments, **options):
            assert not threading.current_thread().name.startswith("ThreadPoolExecutor"), "see `parallel_map`"
            return run(*arguments, **options)

        return call

    for name in ("collect", "_collect_eager"):
        monkeypatch.setattr(pl.LazyFrame, name, guarded(getattr(pl.LazyFrame, name)))
