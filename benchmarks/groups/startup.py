"""The cost of starting."""

import subprocess
import sys
from functools import partial

from benchmarks.data import LOANS, Table
from benchmarks.jobs import Call, Job, Within


def importing(module: str, _: Table) -> Call:
    return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)


JOBS = [
    Job(
        "`import polars_fe` in a new interpreter",
        LOANS,
        partial(importing, "polars_fe"),
        {"`import polars`": partial(importing, "polars")},
        [Within(1.5)],
        measure_memory=False,
    )
]
