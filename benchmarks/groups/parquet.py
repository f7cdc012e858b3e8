"""A pipeline over a Parquet file that is never collected. Each contender works in a scratch folder."""

import polars_fe as fe
from benchmarks.data import KEYS, NUMERIC, Table
from benchmarks.groups.plans import HUGE, LARGE
from benchmarks.jobs import Call, Job, Within
from benchmarks.processes import in_new_process

TRAINING_ROWS = 1_000_000
COPY = "plain scan and sink"
QUARTER = "polars_fe, a quarter of the rows"
NEAR_A_COPY = [Within(2, COPY), Within(2, COPY, of="memory")]


def pipeline() -> fe.Pipeline:
    filled = fe.Pipeline().impute_group_mean(NUMERIC, by=KEYS)
    return filled.outlier_clip(NUMERIC).bin_chimerge(NUMERIC, target="bad", output="woe")


def fit_and_save(table: Table) -> None:
    pipeline().fit(table.scan().head(TRAINING_ROWS), progress=False).save("pipeline.json")


def our_transform(table: Table) -> Call:
    in_new_process(fit_and_save, table)
    fitted, scan = fe.Pipeline.load("pipeline.json"), table.scan()
    return lambda: fitted.transform(scan).sink_parquet("out.parquet")


def our_transform_of_a_quarter(table: Table) -> Call:
    return our_transform(table.with_rows(table.rows // 4))


def copy(table: Table) -> Call:
    scan = table.scan()
    return lambda: scan.sink_parquet("out.parquet")


JOBS = [
    Job(
        "transform by group fill, clip and ChiMerge bins, Parquet to Parquet, {rows} × 20",
        LARGE,
        our_transform,
        {COPY: copy, QUARTER: our_transform_of_a_quarter},
        # Flat in rows: four times the rows may take a quarter more memory.
        [*NEAR_A_COPY, Within(1.25, QUARTER, of="memory")],
    ),
    Job("the same, {rows} × 20", HUGE, our_transform, {COPY: copy}, NEAR_A_COPY, run_once=True),
]
