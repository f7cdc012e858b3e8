"""The Parquet pipeline at 100 million rows, in five files. They and the result take about 10 GB of disk."""

from benchmarks.data import Table, loans
from benchmarks.groups.parquet import COPY, NEAR_A_COPY, copy, our_fit, our_transform
from benchmarks.jobs import Job

HUGE = Table(loans, 100_000_000, files=5)

JOBS = [
    Job("fit of group fill, clip and WOE bins from Parquet, {rows} × 20", HUGE, our_fit, run_once=True),
    Job(
        "transform by that pipeline, Parquet to Parquet, {rows} × 20",
        HUGE,
        our_transform,
        {COPY: copy},
        NEAR_A_COPY,
        run_once=True,
    ),
]
