"""Exact nearest neighbours: distances, the local outlier factor and fills."""

from collections.abc import Mapping

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.data import Table, blobs
from benchmarks.jobs import Call, Contender, Faster, Job

K = 10


def ours(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).outlier_knn(frame.columns, k=K, standardize=False)["knn_score"]


def with_scipy(table: Table) -> Call:
    from scipy.spatial import KDTree

    points = table.numpy()
    return lambda: np.ravel(KDTree(points).query(points, k=[K + 1], workers=-1)[0])


def with_pykdtree(table: Table) -> Call:
    from pykdtree.kdtree import KDTree

    points = table.numpy()
    return lambda: KDTree(points).query(points, k=K + 1)[0][:, K]


def with_polars_ds(table: Table) -> Call:
    import polars_ds

    frame = table.polars()
    distance = polars_ds.query_dist_from_kth_nb(*frame.columns, k=K, dist="l2", parallel=True)
    return lambda: frame.select(distance).to_series()


def with_brute_force(table: Table) -> Call:
    from sklearn.neighbors import NearestNeighbors

    points = table.numpy()
    return lambda: NearestNeighbors(n_neighbors=K, algorithm="brute", n_jobs=-1).fit(points).kneighbors()[0][:, -1]


def our_lof(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).outlier_lof(frame.columns, standardize=False)["lof_score"]


def lof_with_sklearn(table: Table) -> Call:
    from sklearn.neighbors import LocalOutlierFactor

    points = table.numpy()
    return lambda: -LocalOutlierFactor(n_jobs=-1).fit(points).negative_outlier_factor_


def gappy_blobs(rows: int, dimensions: int) -> pl.DataFrame:
    """With a tenth of the values hidden at random."""
    points = blobs(rows, dimensions).to_numpy()
    return pl.DataFrame(np.where(np.random.default_rng(1).random(points.shape) < 0.1, np.nan, points)).fill_nan(None)


def our_fill(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).impute_knn(frame.columns, using=frame.columns)


def fill_with_sklearn(table: Table) -> Call:
    from sklearn.impute import KNNImputer

    points = table.numpy()
    return lambda: KNNImputer(weights="distance").fit_transform(points)


def job(rows: int, dimensions: int, peers: Mapping[str, Contender], speedup: float) -> Job:
    title = f"`outlier_knn`, k = {K}, {{rows}} × {dimensions}"
    return Job(title, Table(blobs, rows, (dimensions,)), ours, peers, [Faster(speedup)], same_answer=True)


TREES = {"scipy": with_scipy, "pykdtree": with_pykdtree, "polars-ds": with_polars_ds}
LOF = "`outlier_lof`, k = 20, {rows} × 4"
FILL = "`impute_knn`, k = 5, {rows} × 4, a tenth missing"

JOBS = [
    job(1_000_000, 4, TREES, speedup=7),
    job(200_000, 8, TREES, speedup=10),
    job(50_000, 32, {"scikit-learn, brute force": with_brute_force}, speedup=1),
    *(
        Job(LOF, Table(blobs, rows, (4,)), our_lof, {"scikit-learn": lof_with_sklearn}, [Faster(5)], same_answer=True)
        for rows in (1_000_000, 200_000)
    ),
    Job(FILL, Table(gappy_blobs, 1_000_000, (4,)), our_fill),
    # The answers differ: scikit-learn does not standardize, and leaves out what a neighbour lacks.
    Job(FILL, Table(gappy_blobs, 20_000, (4,)), our_fill, {"scikit-learn": fill_with_sklearn}, [Faster(5)]),
]
