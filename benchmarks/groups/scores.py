"""Scoring twenty columns against the target. scikit-learn takes no gaps, so both sides get them filled beforehand."""

import polars as pl

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Faster, Job


def _filled(table: Table) -> pl.DataFrame:
    return table.polars([*NUMERIC, "bad"]).fill_null(strategy="forward").fill_null(strategy="backward")


def our_f(table: Table) -> Call:
    frame = _filled(table)
    order = pl.col("column").cast(pl.Enum(NUMERIC))
    return lambda: fe.on(frame).score_features(NUMERIC, target="bad", method="f").sort(order)["score"]


def scikit_learn_f(table: Table) -> Call:
    from sklearn.feature_selection import f_classif

    frame = _filled(table)
    numbers, bad = frame[NUMERIC].to_numpy(order="c"), frame["bad"].to_numpy()
    return lambda: f_classif(numbers, bad)[0]


def our_mutual_info(table: Table) -> Call:
    frame = _filled(table)
    return lambda: fe.on(frame).score_features(NUMERIC, target="bad", method="mutual_info")


def scikit_learn_mutual_info(table: Table) -> Call:
    from joblib import parallel_config
    from sklearn.feature_selection import mutual_info_classif

    parallel_config(backend="loky", idle_worker_timeout=5)  # Or its workers keep this process alive for five minutes.

    frame = _filled(table)
    numbers, bad = frame[NUMERIC].to_numpy(order="c"), frame["bad"].to_numpy()
    # The counts and ages, which both sides then count exactly.
    discrete = [place for place in range(len(NUMERIC)) if place % 4 >= 2]
    return lambda: mutual_info_classif(numbers, bad, discrete_features=discrete, random_state=0, n_jobs=-1)


JOBS = [
    Job("`f` scores, {rows} × 20", LOANS, our_f, {"scikit-learn": scikit_learn_f}, [Faster(1)], same_answer=True),
    # The two libraries part ties differently, so their answers are not compared.
    Job(
        "`mutual_info` scores, {rows} × 20",
        LOANS.with_rows(300_000),
        our_mutual_info,
        {"scikit-learn": scikit_learn_mutual_info},
        [Faster(1)],
    ),
]
