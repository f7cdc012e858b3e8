"""Runs one contender in another process, and watches its memory from outside."""

import gc
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

import polars_fe as fe
from benchmarks.data import Table
from benchmarks.jobs import Contender, Job, Quality, Scaled
from benchmarks.processes import proc_gigabytes

SLOW_SECONDS = 10
SAMPLE_SECONDS = 0.01
COMPARED_ROWS = 100_000


@dataclass(frozen=True)
class Measurement:
    time: float
    memory: float  # GB; 0 where it was not measured
    timed_once: bool
    answer: np.ndarray | None
    quality: float | None

    def agrees_with(self, other: "Measurement") -> bool:
        assert self.answer is not None and other.answer is not None
        same_shape = self.answer.shape == other.answer.shape
        return same_shape and np.allclose(self.answer, other.answer, rtol=1e-7, atol=1e-9, equal_nan=True)


def measure(job: Job, contender: Contender, process: ProcessPoolExecutor, repeats: int) -> Measurement:
    """Warm up, then take the best of `repeats` runs. A slow peer's first run is its only one."""
    with tempfile.TemporaryDirectory() as scratch:
        pid = process.submit(_prepare, contender, job.table, scratch).result()
        first_time, first_peak = _watch_run(process, pid)
        timed_once = job.run_once or (contender is not job.ours and first_time > SLOW_SECONDS)
        runs = [] if timed_once else [_watch_run(process, pid) for _ in range(repeats)]
        answer = process.submit(_answer).result() if job.same_answer else None
        goal = next((each for each in job.targets if isinstance(each, Quality)), None)
        quality = goal and process.submit(_quality, goal, job.table).result()
    best_time = min((seconds for seconds, _ in runs), default=first_time)
    # The first run may hold a compiler, and later ones what the allocator kept, so the least peak is the job's own.
    least_peak = min([first_peak, *(peak for _, peak in runs)])
    return Measurement(best_time, least_peak if job.measure_memory else 0, timed_once, answer, quality)


def _watch_run(process: ProcessPoolExecutor, pid: int) -> tuple[float, float]:
    process.submit(_forget_result).result()
    run = process.submit(_run)
    peak, finished = 0.0, False
    while not finished:
        finished = bool(wait([run], timeout=SAMPLE_SECONDS).done)
        # RssAnon leaves out the input files that polars maps.
        peak = max(peak, proc_gigabytes(f"{pid}/status", "RssAnon"))
    return run.result(), peak


# The rest runs in the contender's process.
_held: dict[str, Any] = {}


def _prepare(contender: Contender, table: Table, scratch: str) -> int:
    os.chdir(scratch)
    fe.Config(progress=False)
    _held["call"] = contender(table)
    return os.getpid()


def _forget_result() -> None:
    _held.pop("result", None)
    gc.collect()


def _run() -> float:
    start = time.perf_counter()
    _held["result"] = _held["call"]()
    return (time.perf_counter() - start) * (_held["call"].factor if isinstance(_held["call"], Scaled) else 1)


def _quality(goal: Quality, table: Table) -> float | None:
    return goal.measure(table, _held["result"]) if len(_held["result"]) == table.rows else None


def _answer() -> np.ndarray:
    result = _held["result"]
    return np.asarray(result[:: max(1, len(result) // COMPARED_ROWS)], dtype=float)
