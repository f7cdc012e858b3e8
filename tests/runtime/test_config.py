"""Which setting each thread goes by, and when it ends."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.engine.lazy import on_plan
from polars_fe.protocol.call import Call
from polars_fe.runtime import config
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.config import memory_mb, shows_progress
from polars_fe.runtime.threads import parallel_map


@pytest.fixture(autouse=True)
def defaults(monkeypatch):
    monkeypatch.setattr(config, "_in_force", [])


@contextmanager
def in_another_thread(**options):
    with ThreadPoolExecutor(1) as other:
        block = other.submit(lambda: fe.Config(**options).__enter__()).result()
        yield other
        other.submit(block.__exit__).result()


def test_blocks_that_overlap_end_in_any_order():
    first = fe.Config(memory_mb=1).__enter__()
    with in_another_thread(progress=False) as other:
        first.__exit__()
        assert (memory_mb(), other.submit(memory_mb).result(), shows_progress()) == (1024, 1024, False)
    assert (memory_mb(), shows_progress()) == (1024, True)


def test_no_block_is_left_when_many_threads_race():
    start, seen = threading.Barrier(4), set()

    def work(size):
        start.wait()
        for _ in range(2000):
            with fe.Config(memory_mb=size):
                seen.add(memory_mb() == size)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))
    assert (seen, memory_mb()) == ({True}, 1024)


def test_a_call_without_a_block_lasts_unless_it_is_inside_one():
    fe.Config(memory_mb=1)
    with fe.Config(memory_mb=2):
        with fe.Config(progress=False):
            fe.Config(memory_mb=3)
            assert memory_mb() == 3
        assert memory_mb() == 2
        with ThreadPoolExecutor(1) as other:
            assert other.submit(memory_mb).result() == 2
            other.submit(fe.Config, memory_mb=4).result()
        assert memory_mb() == 2
    assert memory_mb() == 4


def test_the_threads_of_polars_and_of_kernels_go_by_the_block_that_started_their_work():
    seen = []

    def look(_):
        seen.extend([memory_mb(), *parallel_map(lambda _: memory_mb(), range(3))])
        return pl.Series([0])

    class Looking(fe.KernelStep):
        def learn(self, x, labels):
            look(x)

        def operate(self, x, learned):
            return x

    rows = pl.LazyFrame({"x": [1.0]})
    plans = [
        rows.select(map_columns("look", look, {"x": pl.col("x")}, pl.Int64(), rowwise=True)),
        on_plan(Call(Looking(), "x"), rows),
    ]
    with fe.Config(memory_mb=7), in_another_thread(memory_mb=9) as other:
        look(None)
        pl.collect_all(plans, engine="streaming")
        assert other.submit(memory_mb).result() == 9
    assert seen == [7] * 12
