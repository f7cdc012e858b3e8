"""Neighbour search at a lender's width: twenty columns, median-filled and standardized."""

from functools import partial

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.data import NUMERIC, Table, loans
from benchmarks.groups.neighbours import K, with_brute_force
from benchmarks.groups.neighbours import ours as our_exact
from benchmarks.jobs import Call, Faster, Job, MemoryUnder, Quality, Scaled, Within

SPEARMAN = 0.99
SAMPLE = 2000


def placed_loans(rows: int) -> pl.DataFrame:
    return fe.on(fe.on(loans(rows).select(NUMERIC)).impute_median(NUMERIC)).scale_standard(NUMERIC)


def sample_rows(rows: int) -> np.ndarray:
    return np.arange(0, rows, max(rows // SAMPLE, 1))


def brute_force(points: np.ndarray) -> np.ndarray:
    """The exact scores of the sample. The nearest point is the row itself."""
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=K + 1, algorithm="brute", n_jobs=-1).fit(points)
    return index.kneighbors(points[sample_rows(len(points))])[0][:, -1]


def spearman(table: Table, scores: np.ndarray) -> float:
    from scipy.stats import spearmanr

    return spearmanr(np.asarray(scores)[sample_rows(table.rows)], brute_force(table.numpy()))[0]


def ours(table: Table) -> Call:
    frame = table.polars()
    return lambda: fe.on(frame).outlier_knn(NUMERIC, k=K, standardize=False, search="approximate")["knn_score"]


def ours_on_fewer_rows(table: Table) -> Call:
    return ours(table.with_rows(table.rows * 2 // 5))


def brute_force_of_a_sample(table: Table) -> Call:
    return Scaled(partial(brute_force, table.numpy()), table.rows / len(sample_rows(table.rows)))


def with_faiss(table: Table) -> Call:
    """An inverted file of a cell for every 1,000 rows. Finding the fewest probes that reach the goal is not timed."""
    import faiss
    from scipy.stats import spearmanr

    exact, points = brute_force(table.numpy()), table.numpy().astype(np.float32)

    def build(probes: int) -> faiss.Index:
        index = faiss.index_factory(points.shape[1], f"IVF{max(len(points) // 1000, 1)},Flat")
        index.train(points)
        index.add(points)
        index.nprobe = probes
        return index

    trial, sample = build(1), points[sample_rows(len(points))]
    while trial.nprobe < trial.nlist and spearmanr(trial.search(sample, K + 1)[0][:, -1], exact)[0] < SPEARMAN:
        trial.nprobe += 1
    probes = trial.nprobe
    return lambda: np.sqrt(build(probes).search(points, K + 1)[0][:, -1])


def with_pynndescent(table: Table) -> Call:
    """The smallest graph that holds a k-th neighbour. A small one is built first, to compile its kernels."""
    from pynndescent import NNDescent

    def scores(points: np.ndarray) -> np.ndarray:
        return NNDescent(points, n_neighbors=K + 1, random_state=0, n_jobs=-1).neighbor_graph[1][:, K]

    points = table.numpy().astype(np.float32)
    scores(points[:5000])
    return partial(scores, points)


AGREEMENT = Quality("Spearman", spearman, SPEARMAN)
APPROXIMATE = f"`outlier_knn`, approximate with the exact top 1,000, k = {K}, {{rows}} × 20"

JOBS = [
    Job(
        f"`outlier_knn`, exact, k = {K}, {{rows}} × 20",
        Table(placed_loans, 200_000),
        our_exact,
        {"scikit-learn, brute force": with_brute_force},
        [Faster(8)],
        same_answer=True,
    ),
    Job(
        APPROXIMATE,
        Table(placed_loans, 2_000_000),
        ours,
        {"brute force, from a sample": brute_force_of_a_sample, "faiss": with_faiss, "pynndescent": with_pynndescent},
        [AGREEMENT, Faster(200, "brute"), Faster(2, "faiss"), Faster(2, "pynndescent")],
        run_once=True,
    ),
    Job(
        APPROXIMATE,
        Table(placed_loans, 5_000_000),
        ours,
        {"two fifths of the rows": ours_on_fewer_rows},
        [AGREEMENT, Within(3.5), MemoryUnder(3)],
        run_once=True,
    ),
]
