"""Fills and scalers. Hand-written polars comes in two forms, and the faster one sets the target."""

import polars as pl

import polars_fe as fe
from benchmarks.data import KEYS, LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Job, Within

VALUES = pl.col(NUMERIC)
ONE_PLAN = "hand-written polars, one plan"
TWO_PASSES = "hand-written polars, two passes"


def one_plan(table: Table, expression: pl.Expr) -> Call:
    frame = table.polars()
    return lambda: frame.lazy().select(expression).collect()


def our_group_mean(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).impute_group_mean(NUMERIC, by=KEYS).select(NUMERIC)


def window_group_mean(table: Table) -> Call:
    return one_plan(table, VALUES.fill_null(VALUES.mean().over(KEYS)))


def joined_group_mean(table: Table) -> Call:
    frame = table.polars().lazy()

    def fill() -> pl.DataFrame:
        means = frame.group_by(KEYS).agg(VALUES.mean()).collect()
        joined = frame.join(means.lazy(), on=KEYS, how="left", suffix="_mean", maintain_order="left")
        return joined.select(pl.col(name).fill_null(pl.col(f"{name}_mean")) for name in NUMERIC).collect()

    return fill


def pandas_group_mean(table: Table) -> Call:
    import pandas as pd

    frame = pd.read_parquet(table.path())
    return lambda: frame[NUMERIC].fillna(frame.groupby(KEYS, sort=False)[NUMERIC].transform("mean"))


def our_standard(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).scale_standard(NUMERIC).select(NUMERIC)


def one_plan_standard(table: Table) -> Call:
    return one_plan(table, (VALUES - VALUES.mean()) / VALUES.std(ddof=0))


def two_pass_standard(table: Table) -> Call:
    frame = table.polars()

    def scale() -> pl.DataFrame:
        learned = frame.select(VALUES.mean(), VALUES.std(ddof=0).name.suffix("_std")).row(0, named=True)
        return frame.select((pl.col(name) - learned[name]) / learned[f"{name}_std"] for name in NUMERIC)

    return scale


def sklearn_standard(table: Table) -> Call:
    from sklearn.preprocessing import StandardScaler

    matrix = table.numpy(NUMERIC)
    return lambda: StandardScaler().fit_transform(matrix)


def our_median(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).impute_median(NUMERIC).select(NUMERIC)


def one_plan_median(table: Table) -> Call:
    return one_plan(table, VALUES.fill_null(VALUES.median()))


def two_pass_median(table: Table) -> Call:
    frame = table.polars()

    def fill() -> pl.DataFrame:
        medians = frame.select(VALUES.median()).row(0, named=True)
        return frame.select(pl.col(name).fill_null(median) for name, median in medians.items())

    return fill


def sklearn_median(table: Table) -> Call:
    from sklearn.impute import SimpleImputer

    matrix = table.numpy(NUMERIC)
    return lambda: SimpleImputer(strategy="median").fit_transform(matrix)


JOBS = [
    Job(
        "`impute_group_mean`, {rows} × 20, 2 keys",
        LOANS,
        our_group_mean,
        {ONE_PLAN: window_group_mean, TWO_PASSES: joined_group_mean, "pandas": pandas_group_mean},
        [Within(0.5, "hand-written")],
        same_answer=True,
    ),
    Job(
        "`scale_standard`, {rows} × 20",
        LOANS,
        our_standard,
        {ONE_PLAN: one_plan_standard, TWO_PASSES: two_pass_standard, "scikit-learn": sklearn_standard},
        [Within(1, "hand-written")],
        same_answer=True,
    ),
    Job(
        "`impute_median`, {rows} × 20",
        LOANS,
        our_median,
        {ONE_PLAN: one_plan_median, TWO_PASSES: two_pass_median, "scikit-learn": sklearn_median},
        [Within(1, "hand-written")],
        same_answer=True,
    ),
]
