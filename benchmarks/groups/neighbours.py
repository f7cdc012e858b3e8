"""The exact distance from every row to its tenth nearest other row."""

from collections.abc import Mapping

import numpy as np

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


def job(rows: int, dimensions: int, peers: Mapping[str, Contender], speedup: float) -> Job:
    title = f"`outlier_knn`, k = {K}, {{rows}} × {dimensions}"
    return Job(title, Table(blobs, rows, (dimensions,)), ours, peers, [Faster(speedup)], same_answer=True)


TREES = {"scipy": with_scipy, "pykdtree": with_pykdtree, "polars-ds": with_polars_ds}

JOBS = [
    job(1_000_000, 4, TREES, speedup=7),
    job(200_000, 8, TREES, speedup=10),
    job(50_000, 32, {"scikit-learn, brute force": with_brute_force}, speedup=1),
]
