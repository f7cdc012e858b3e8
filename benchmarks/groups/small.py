"""One row through a scorecard, and the first call in a new process."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Faster, Job, TimeUnder
from benchmarks.quality import MAX_BINS, MIN_BIN_SIZE

TRAINING = LOANS.with_rows(20_000)
FIRST_FIT = """
import sys
import polars as pl
import polars_fe as fe

pl.read_parquet(sys.argv[1]).fe.bin_optimal("x0", target="bad", output="woe")
"""


def our_row(table: Table) -> Call:
    frame = table.polars([*NUMERIC, "bad"])
    pipe = fe.Pipeline().bin_optimal(NUMERIC, target="bad", output="woe").scorecard(target="bad")
    pipe.fit(frame, progress=False).save("card.json")
    card, row = fe.Pipeline.load("card.json"), frame.head(1).drop("bad")
    return lambda: card.transform(row)


def optbinning_row(table: Table) -> Call:
    import pandas as pd
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    frame = pd.DataFrame(table.numpy(NUMERIC), columns=NUMERIC)
    trends = {name: {"monotonic_trend": "auto_asc_desc"} for name in NUMERIC}
    binning = BinningProcess(NUMERIC, max_n_bins=MAX_BINS, min_bin_size=MIN_BIN_SIZE, binning_fit_params=trends)
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(binning, LogisticRegression(), scaling_method="pdo_odds", scaling_method_params=scaling)
    card.fit(frame, table.numpy(["bad"]).ravel())
    row = frame.head(1)
    return lambda: card.score(row)


def first_fit(table: Table, *, cached: bool) -> Call:
    command = [sys.executable, "-c", FIRST_FIT, str(table.path())]

    # pip compiles a package's bytecode. Where that was skipped, compiling the imports would be most of the time.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path.cwd() / "bytecode")}

    def run(cache: str) -> None:
        subprocess.run(command, env={**os.environ, **bytecode, "NUMBA_CACHE_DIR": cache}, check=True)

    # The warm-up writes the bytecode, and fills the cache that is kept.
    return lambda: run(str(Path.cwd() / "cache") if cached else tempfile.mkdtemp(dir=Path.cwd()))


JOBS = [
    Job("one row through a loaded 20-column scorecard", TRAINING, our_row, {"optbinning": optbinning_row}, [Faster(1)]),
    Job(
        "a new interpreter's first `bin_optimal`, imports included, with numba's cache",
        TRAINING,
        partial(first_fit, cached=True),
        targets=[TimeUnder(2)],
        measure_memory=False,
    ),
    Job(
        "a new interpreter's first `bin_optimal`, imports included, without numba's cache",
        TRAINING,
        partial(first_fit, cached=False),
        targets=[TimeUnder(5)],
        measure_memory=False,
    ),
]
