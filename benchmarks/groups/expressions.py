"""Verbs as expressions under `.over()`, with many groups."""

from functools import partial

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.data import Table
from benchmarks.jobs import Call, Job, Within

PLAIN = "plain polars"
X, LEVEL = pl.col("x"), pl.col("level")


def accounts(rows: int, groups: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    x = pl.Series(np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)), nan_to_null=True)
    # A smoke run's groups are few, and not small.
    group = rng.integers(0, min(groups, rows // 100), rows)
    return pl.DataFrame({"x": x, "group": group, "time": rng.permutation(rows), "level": rng.integers(0, 20, rows)})


def chained() -> list[pl.Expr]:
    return [fe.on(fe.on(fe.on(X).impute_median()).outlier_clip()).scale_standard()]


def apart() -> list[pl.Expr]:
    return [fe.on(X).impute_median(), fe.on(X).outlier_clip(), fe.on(X).scale_standard()]


EXPRESSIONS = {
    "chained": chained,
    "apart": apart,
    "log": lambda: [fe.on(X.abs()).scale_log()],
    "plain log": lambda: [X.abs().log1p()],
    "bins": lambda: [fe.on(X).bin_custom(cuts=[-1, 0, 1])],
    "plain bins": lambda: [sum(X.ge(cut).cast(pl.Int32) for cut in (-1, 0, 1))],
    "constant": lambda: [fe.on(X).impute_constant(value=0)],
    "plain constant": lambda: [X.fill_nan(None).fill_null(0)],
    "forward": lambda: [fe.on(X).impute_forward()],
    "plain forward": lambda: [X.fill_nan(None).forward_fill()],
    "timed": lambda: [fe.on(X).impute_forward(time="time")],
    "line": lambda: [fe.on(X).impute_interpolate()],
    "plain line": lambda: [X.fill_nan(None).interpolate()],
    "standard": lambda: [fe.on(X).scale_standard()],
    "plain standard": lambda: [(X - X.mean()) / X.std(ddof=0)],
    "minmax": lambda: [fe.on(X).scale_minmax()],
    "plain minmax": lambda: [(X - X.min()) / (X.max() - X.min())],
    "robust": lambda: [fe.on(X).scale_robust()],
    "plain robust": lambda: [(X - X.median()) / (X.quantile(0.75, "linear") - X.quantile(0.25, "linear"))],
    "deciles": lambda: [fe.on(X).bin_quantile()],
    "plain deciles": lambda: [(X.rank("min") - 1) * 10 // X.count()],
    "frequency": lambda: [fe.on(LEVEL).encode_frequency()],
}


def over_groups(name: str, table: Table) -> Call:
    frame = table.polars()
    return lambda: frame.select(each.over("group").alias(str(at)) for at, each in enumerate(EXPRESSIONS[name]()))


def plain_timed(table: Table) -> Call:
    frame = table.polars()
    return lambda: frame.select(X.fill_nan(None).forward_fill().over("group", order_by="time"))


def plain_frequency(table: Table) -> Call:
    frame = table.polars()
    return lambda: frame.select(pl.len().over("group", "level") / pl.len().over("group"))


def on_a_million(verb: str, name: str, groups: int, factor: float) -> Job:
    plain = plain_frequency if name == "frequency" else partial(over_groups, f"plain {name}")
    return Job(
        f"`{verb}` under `.over()`, {{rows}} rows in {groups:,} groups",
        Table(accounts, 1_000_000, (groups,)),
        partial(over_groups, name),
        {PLAIN: plain},
        [Within(factor)],
        # A rank and an interpolated quantile may put the row at a cut on different sides of it.
        same_answer=name != "deciles",
    )


def beside_plain(verb: str, name: str) -> Job:
    plain = plain_timed if name == "timed" else partial(over_groups, f"plain {name}")
    return Job(
        f"{verb} under `.over()`", TABLE, partial(over_groups, name), {PLAIN: plain}, [Within(5)], same_answer=True
    )


TABLE = Table(accounts, 500_000, (5_000,))
JOBS = [
    Job(
        "median fill, clip and scale, chained under `.over()`, {rows} rows in 5,000 groups",
        TABLE,
        partial(over_groups, "chained"),
        {"the verbs apart": partial(over_groups, "apart")},
        [Within(20)],
    ),
    beside_plain("`impute_constant`", "constant"),
    beside_plain("`scale_log`", "log"),
    beside_plain("`bin_custom`", "bins"),
    beside_plain("`impute_forward`", "forward"),
    beside_plain("`impute_forward` by `time`", "timed"),
    beside_plain("`impute_interpolate`", "line"),
    *(
        on_a_million(f"scale_{name}", name, groups, 2)
        for name in ("standard", "minmax", "robust")
        for groups in (50, 2_000)
    ),
    on_a_million("bin_quantile", "deciles", 1_000, 5),
    on_a_million("encode_frequency", "frequency", 1_000, 5),
]
