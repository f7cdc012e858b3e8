"""Four times the steps, formulas or columns, on few rows: each job beside itself at a quarter of its size."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.data import Table
from benchmarks.jobs import Call, Job, Within

QUARTER = "a quarter of the size"
RUNS = count(1)
"""A formula differs on each run, since polars_fe remembers those that it has parsed."""


def panel(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    x = pl.Series(np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)), nan_to_null=True)
    level = pl.Series(rng.integers(0, 4, rows)).cast(pl.String)
    return pl.DataFrame({"x": x, "level": level, "key": np.arange(rows) % 50, "time": np.arange(rows) // 50})


def copies(frame: pl.DataFrame, name: str, size: int) -> pl.DataFrame:
    return frame.select(pl.col(name).alias(f"c{place}") for place in range(size))


def long_sum(frame: pl.DataFrame, size: int) -> Call:
    return lambda: fe.on(frame).derive({"y": " + ".join([*["x"] * size, str(next(RUNS))])})


def long_or(frame: pl.DataFrame, size: int) -> Call:
    return lambda: fe.on(frame).derive({"y": " or ".join(f"x > {next(RUNS)}" for _ in range(size))})


def formulas_apart(frame: pl.DataFrame, size: int) -> Call:
    return lambda: fe.on(frame).derive({f"y{place}": f"x * {next(RUNS)}" for place in range(size)})


def formulas_chained(frame: pl.DataFrame, size: int) -> Call:
    names = ["x", *(f"y{place}" for place in range(size))]
    return lambda: fe.on(frame).derive({names[at + 1]: f"{names[at]} + {next(RUNS)}" for at in range(size)})


def scalers(size: int) -> fe.Pipeline:
    pipe = fe.Pipeline()
    for _ in range(size):
        pipe = pipe.scale_standard("x")
    return pipe


def scalers_fitted(frame: pl.DataFrame, size: int) -> Call:
    return partial(scalers(size).fit, frame.lazy())


def first_call(pipe: fe.Pipeline, use: Callable[[fe.Pipeline], object], name: str) -> Call:
    """A pipeline keeps the expressions that it has built, so each run gets one that is newly loaded."""
    pipe.save(f"{name}.json")
    unused = [fe.Pipeline.load(f"{name}.json") for _ in range(4)]
    return lambda: use(unused.pop())


def scalers_applied(frame: pl.DataFrame, size: int) -> Call:
    return first_call(scalers(size).fit(frame), lambda pipe: pipe.transform(frame), "scalers")


def lazy_scalers(frame: pl.DataFrame, size: int) -> Call:
    def run() -> pl.DataFrame:
        plan = frame.lazy()
        for _ in range(size):
            plan = fe.on(plan).scale_standard("x")
        return plan.collect()

    return run


def lags(frame: pl.DataFrame, size: int) -> Call:
    pipe, (old, new) = fe.Pipeline(time="time"), frame.iter_slices(frame.height // 2)
    for lag in range(size):
        pipe = pipe.window_lag("x", by="key", lags=[lag + 1])
    return partial(pipe.fit(old).transform, new, history=old)


def wide(verb: str, name: str, frame: pl.DataFrame, size: int, **options: int) -> Call:
    return partial(getattr(fe.on(copies(frame, name, size)), verb), cs.all(), **options)


def step_per_column(frame: pl.DataFrame, size: int) -> fe.Pipeline:
    pipe, columns = fe.Pipeline(), copies(frame, "x", size)
    for name in columns.columns:
        pipe = pipe.impute_mean(name)
    return pipe.fit(columns)


def saved(frame: pl.DataFrame, size: int) -> Call:
    pipe = step_per_column(frame, size)
    return lambda: (pipe.save("pipe.json"), Path("pipe.json").read_bytes())


def as_sql(frame: pl.DataFrame, size: int) -> Call:
    return first_call(step_per_column(frame, size), lambda pipe: pipe.to_sql("loans"), "sql")


def sized(prepare: Callable[[pl.DataFrame, int], Call], size: int, table: Table) -> Call:
    # A smoke run has fewer rows, and then takes a smaller size too.
    return prepare(table.polars(), size if table == TABLE else size // 16 + 2)


TABLE = Table(panel, 4_000)
SIZES = [
    ("one formula, a sum of {} terms", long_sum, 400),
    ("one formula, {} tests joined by `or`", long_or, 400),
    ("{} formulas in one `derive`, apart", formulas_apart, 160),
    ("{} formulas in one `derive`, chained", formulas_chained, 160),
    ("{} `scale_standard` steps, a lazy fit", scalers_fitted, 320),
    ("{} `scale_standard` steps, a transform", scalers_applied, 320),
    ("{} `scale_standard` verbs in a lazy chain", lazy_scalers, 320),
    ("{} `window_lag` steps with `history=`", lags, 64),
    ("`impute_forward` of {} columns", partial(wide, "impute_forward", "x"), 2000),
    ("`encode_ordinal` of {} columns", partial(wide, "encode_ordinal", "level"), 2000),
    ("`encode_onehot` of {} columns", partial(wide, "encode_onehot", "level", max_columns=10_000), 2000),
    ("{} steps of one column each, `save`", saved, 400),
    ("{} steps of one column each, `to_sql`", as_sql, 400),
]
JOBS = [
    Job(
        title.format(f"{size:,}"),
        TABLE,
        partial(sized, prepare, size),
        {QUARTER: partial(sized, prepare, size // 4)},
        [Within(5)],
        measure_memory=False,
    )
    for title, prepare, size in SIZES
]
