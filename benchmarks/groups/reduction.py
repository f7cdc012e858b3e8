"""Principal components, in memory and from a Parquet file that is never collected."""

import numpy as np

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table, blobs
from benchmarks.jobs import Call, Faster, Job, MemoryUnder

COMPONENTS = 5
BLOBS = Table(blobs, 5_000_000, (20,))


def our_fit(table: Table) -> Call:
    frame = table.polars()
    pipe = fe.Pipeline().reduce_pca(frame.columns, components=COMPONENTS)
    return lambda: pipe.fit(frame, progress=False).steps[0].table()["variance"]


def scikit_learn_fit(table: Table) -> Call:
    from sklearn.decomposition import PCA

    points = table.numpy()
    return lambda: np.asarray(PCA(COMPONENTS).fit(points).explained_variance_)


def ours(table: Table) -> Call:
    frame = table.polars()
    return lambda: frame.fe.reduce_pca(frame.columns, components=COMPONENTS)


def scikit_learn(table: Table) -> Call:
    from sklearn.decomposition import PCA

    points = table.numpy()
    return lambda: PCA(COMPONENTS).fit_transform(points)


def our_fit_from_parquet(table: Table) -> Call:
    scan, pipe = table.scan(), fe.Pipeline().impute_mean(NUMERIC)
    return lambda: pipe.reduce_pca(NUMERIC, components=COMPONENTS, standardize=True).fit(scan, progress=False)


JOBS = [
    Job(
        "`reduce_pca` fit, {rows} × 20",
        BLOBS,
        our_fit,
        {"scikit-learn": scikit_learn_fit},
        [Faster(1)],
        same_answer=True,
    ),
    Job(
        "`reduce_pca` fit and transform, {rows} × 20",
        BLOBS,
        ours,
        {"scikit-learn": scikit_learn},
        [Faster(1)],
        same_answer=True,
    ),
    Job(
        "fit of mean fill and `reduce_pca` from Parquet, {rows} × 20",
        LOANS.with_rows(20_000_000),
        our_fit_from_parquet,
        targets=[MemoryUnder(1.5)],
    ),
]
