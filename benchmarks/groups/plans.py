"""One chain of verbs, lazily and as a pipeline, from each kind of source. Each job is run once, in a new process."""

from dataclasses import replace
from pathlib import Path

import polars as pl

import polars_fe as fe
from benchmarks.data import CACHE, KEYS, LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Job, MemoryUnder, Within
from benchmarks.processes import in_new_process

LARGE = LOANS.with_rows(20_000_000)
HUGE = replace(LOANS, rows=100_000_000, files=5)
CHAIN = "group fill, clip and WOE bins"
COLLECT = "collecting it"


def pipeline() -> fe.Pipeline:
    filled = fe.Pipeline().impute_group_mean(NUMERIC, by=KEYS)
    return filled.outlier_clip(NUMERIC).bin_optimal(NUMERIC, target="bad", output="woe")


def chain(plan: pl.LazyFrame, columns: list[str] = NUMERIC) -> pl.LazyFrame:
    clipped = fe.on(fe.on(plan).impute_group_mean(columns, by=KEYS)).outlier_clip(columns)
    return fe.on(clipped).bin_optimal(columns, target="bad", output="woe")


def lazy_chain(table: Table) -> Call:
    scan = table.scan()
    return lambda: chain(scan).sink_parquet("out.parquet")


def fit_and_transform(table: Table) -> Call:
    scan = table.scan()
    return lambda: pipeline().fit(scan, progress=False).transform(scan).sink_parquet("out.parquet")


def one_selected(table: Table) -> Call:
    scan = table.scan()
    return lambda: chain(scan).select("x0").sink_parquet("out.parquet")


def one_alone(table: Table) -> Call:
    scan = table.scan()
    return lambda: chain(scan.select("x0", *KEYS, "bad"), ["x0"]).select("x0").sink_parquet("out.parquet")


def write_csv(table: Table, path: Path) -> None:
    table.scan().sink_csv(path.with_suffix(".unfinished"))
    path.with_suffix(".unfinished").replace(path)


def csv(table: Table) -> pl.LazyFrame:
    path = CACHE / table.path().with_suffix(".csv").name
    if not path.exists():
        in_new_process(write_csv, table, path)
    return pl.scan_csv(path)


def join(table: Table) -> pl.LazyFrame:
    """The region comes from a table of branches."""
    branches = pl.LazyFrame(
        {"branch": [f"b{each}" for each in range(10_000)], "region": [f"r{each % 50}" for each in range(10_000)]}
    )
    return table.scan().drop("region").join(branches, on="branch", how="left")


def fitting(source: pl.LazyFrame) -> Call:
    return lambda: pipeline().fit(source, progress=False)


def fit_parquet(table: Table) -> Call:
    return fitting(table.scan())


def fit_csv(table: Table) -> Call:
    return fitting(csv(table))


def fit_join(table: Table) -> Call:
    return fitting(join(table))


def collect_parquet(table: Table) -> Call:
    return table.scan().collect


def collect_csv(table: Table) -> Call:
    return csv(table).collect


def collect_join(table: Table) -> Call:
    return join(table).collect


JOBS = [
    replace(job, run_once=True)
    for job in [
        Job(
            f"{CHAIN} as a lazy chain, Parquet to Parquet, {{rows}} × 20",
            LARGE,
            lazy_chain,
            {"a pipeline's fit and transform": fit_and_transform},
            [MemoryUnder(1.5), Within(1.2)],
        ),
        Job(
            "the same, selecting one column at the end",
            LARGE,
            one_selected,
            {"the chain on that column": one_alone},
            [Within(1.5)],
        ),
        Job(
            "their fit from Parquet, {rows} × 20",
            LARGE,
            fit_parquet,
            {COLLECT: collect_parquet},
            [Within(2), MemoryUnder(1.5)],
        ),
        Job("their fit from CSV, {rows} × 20", LARGE, fit_csv, {COLLECT: collect_csv}, [Within(3)]),
        Job("their fit from a join, {rows} × 20", LARGE, fit_join, {COLLECT: collect_join}, [Within(3)]),
        Job("their fit from Parquet, {rows} × 20", HUGE, fit_parquet, targets=[MemoryUnder(1.5)]),
        Job("the lazy chain, Parquet to Parquet, {rows} × 20", HUGE, lazy_chain, targets=[MemoryUnder(1.5)]),
    ]
]
