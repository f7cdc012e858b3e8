"""The cost of a call: frames so wide or so short that the work for each column, or for each call, is what counts."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Job, Scaled, Within

ROWS_PER_COLUMN = 20
SHORT_CALLS = 300
X = cs.float().as_expr()
BY_HAND = {
    "impute_mean": X.fill_null(X.mean()),
    "impute_median": X.fill_null(X.median()),
    "scale_standard": (X - X.mean()) / X.std(ddof=0),
    "scale_minmax": (X - X.min()) / (X.max() - X.min()),
}


def measurements(rows: int) -> pl.DataFrame:
    """Float64 columns, 10% null. A smoke run's table is narrow as well as short."""
    rng = np.random.default_rng(0)
    values = np.where(rng.random((rows // ROWS_PER_COLUMN, rows)) < 0.1, np.nan, rng.normal(size=rows))
    return pl.DataFrame({f"x{i}": pl.Series(each + i, nan_to_null=True) for i, each in enumerate(values)})


def many_times(call: Call) -> Call:
    """One call is too short to time, so this is the mean of many."""

    def calls() -> object:
        for _ in range(SHORT_CALLS):
            result = call()
        return result

    return Scaled(calls, 1 / SHORT_CALLS)


def eager(frame: pl.DataFrame, expr: pl.Expr) -> pl.DataFrame:
    return frame.with_columns(expr)


def lazy(frame: pl.DataFrame, expr: pl.Expr) -> pl.DataFrame:
    return frame.lazy().with_columns(expr).collect()


def our_wide(verb: str, table: Table) -> Call:
    frame = table.polars()
    return lambda: getattr(fe.on(frame), verb)(cs.float())


def wide_by_hand(verb: str, run: Callable[..., pl.DataFrame], table: Table) -> Call:
    return partial(run, table.polars(), BY_HAND[verb])


def our_group_fill(table: Table) -> Call:
    frame = table.polars([*NUMERIC[:4], "product"])
    return many_times(lambda: fe.on(frame).impute_group_mean(cs.float(), by="product"))


def group_fill_by_hand(run: Callable[..., pl.DataFrame], table: Table) -> Call:
    frame = table.polars([*NUMERIC[:4], "product"])
    return many_times(lambda: run(frame, X.fill_null(X.mean().over("product"))))


def our_fit(table: Table) -> Call:
    frame = table.polars(NUMERIC[:8])
    return many_times(lambda: fe.Pipeline().scale_standard(cs.float()).fit(frame))


def fit_with_polars_ds(table: Table) -> Call:
    from polars_ds.pipeline import Blueprint

    frame = table.polars(NUMERIC[:8])
    return many_times(lambda: Blueprint(frame).scale(cs.float(), method="standard").materialize())


def by_hand(contender: Callable[..., Call], *arguments: str) -> dict[str, Callable[[Table], Call]]:
    return {f"plain polars, {run.__name__}": partial(contender, *arguments, run) for run in (eager, lazy)}


WIDE = Table(measurements, 1_000 * ROWS_PER_COLUMN)

JOBS = [
    *(
        Job(
            f"`{verb}`, {{rows}} × 1,000", WIDE, partial(our_wide, verb), by_hand(wide_by_hand, verb), [Within(2)], True
        )
        for verb in BY_HAND
    ),
    Job(
        "`impute_group_mean`, {rows} × 5",
        LOANS.with_rows(200),
        our_group_fill,
        by_hand(group_fill_by_hand),
        [Within(5)],
    ),
    Job(
        "`Pipeline.fit` of one scaler, {rows} × 8",
        LOANS.with_rows(2_000),
        our_fit,
        {"polars-ds": fit_with_polars_ds},
        [Within(3)],
    ),
]
