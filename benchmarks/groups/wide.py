"""Two thousand columns through fill, optimal bins, IV selection and a scorecard."""

from functools import reduce

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.data import Table
from benchmarks.jobs import Call, Job, MemoryUnder, Within

ROWS_PER_COLUMN = 100


def attributes(rows: int) -> pl.DataFrame:
    """Float32 columns, 5% null, each a little shifted where `bad`. A smoke run's table is narrow as well as short."""
    rng = np.random.default_rng(0)
    bad = rng.random(rows) < 0.1
    columns = {}
    for i in range(rows // ROWS_PER_COLUMN):
        values = rng.normal(size=rows) + rng.uniform(0.1, 0.3) * bad
        values[rng.random(rows) < 0.05] = np.nan
        columns[f"x{i}"] = pl.Series(values.astype(np.float32), nan_to_null=True)
    return pl.DataFrame({**columns, "bad": bad.astype(np.int8)})


WIDE = Table(attributes, 2_000 * ROWS_PER_COLUMN)


def pipeline() -> fe.Pipeline:
    features = cs.starts_with("x")
    return (
        fe.Pipeline()
        .impute_median(features)
        .bin_optimal(features, target="bad", output="woe")
        .select_best(features, target="bad", method="iv", k=50)
        .scorecard(target="bad")
    )


def build_plan(table: Table) -> Call:
    """The plan's size depends on the columns and bins alone, so a tenth of the rows serves to fit it."""
    frame = table.scan().head(max(table.rows // 10, 2_000)).collect()
    pipeline().fit(frame, progress=False).save("wide.json")
    # A pipeline keeps the expressions that it has built, so each run gets a new one.
    unused = [fe.Pipeline.load("wide.json") for _ in range(2)]

    def build() -> pl.Schema:
        # Step by step, as a fit does. The pipeline's own `transform` would leave out all but the selected columns.
        return reduce(lambda plan, step: step.transform(plan), unused.pop().steps, frame.lazy()).collect_schema()

    return build


def whole_run(table: Table) -> Call:
    frame = table.polars()
    pipeline().fit(frame.head(2_000).select(*frame.columns[:4], "bad"), progress=False)  # Loads the kernels.
    return lambda: pipeline().fit(frame, progress=False).transform(frame)


JOBS = [
    Job(
        "building the plan of fill, optimal bins, IV selection and a scorecard, {rows} × 2,000",
        WIDE,
        build_plan,
        {"the whole run: fit and transform": whole_run},
        [Within(0.1)],
        run_once=True,
    ),
    Job("that whole run, {rows} × 2,000", WIDE, whole_run, targets=[MemoryUnder(4)], run_once=True),
]
