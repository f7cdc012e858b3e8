"""Fitting Box-Cox to a column of amounts. Two optimisers agree on λ less closely than answers are compared here."""

import numpy as np

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Faster, Job

AMOUNT = NUMERIC[1]


def ours(table: Table) -> Call:
    frame = table.polars([AMOUNT])
    return lambda: fe.Pipeline().scale_boxcox(AMOUNT).fit(frame).steps[0].table()["lambda"]


def scikit_learn(table: Table) -> Call:
    from sklearn.preprocessing import PowerTransformer

    amounts = table.numpy([AMOUNT])
    return lambda: np.asarray(PowerTransformer(method="box-cox").fit(amounts).lambdas_)


JOBS = [Job("`scale_boxcox` fit, {rows} × 1", LOANS, ours, {"scikit-learn": scikit_learn}, [Faster(20)])]
