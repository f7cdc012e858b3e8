"""Binners. Sorting the columns is the floor for any method that orders the data."""

from functools import partial

import numpy as np

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Faster, Job, Within
from benchmarks.quality import peer_binner
from polars_fe.runtime.threads import parallel_map

SORT = "np.sort of the columns"


def our_fit(verb: str, columns: list[str], table: Table) -> Call:
    frame = table.polars([*columns, "bad"])
    return lambda: getattr(fe.Pipeline(), verb)(columns, target="bad").fit(frame, progress=False)


def sort(table: Table) -> Call:
    columns = [column.to_numpy() for column in table.polars(NUMERIC)]
    # Keeping no sorted copy spares it page faults that a binner need not pay either.
    return lambda: parallel_map(lambda column: np.sort(column)[0], columns)


def toad_chimerge(table: Table) -> Call:
    """toad also starts from every distinct value, but weighs and stops otherwise, so its cuts are not compared."""
    from toad.merge import ChiMerge

    values, target = (column.to_numpy() for column in table.polars(["x0", "bad"]))
    return lambda: ChiMerge(values, target, n_bins=10)


def optbinning_fit(table: Table) -> Call:
    """The cuts are compared by `benchmarks.quality`."""
    *columns, target = (column.to_numpy() for column in table.polars([*NUMERIC[:4], "bad"]))
    return lambda: parallel_map(lambda column: peer_binner("numerical").fit(column, target), columns)


def beside_sort(verb: str, factor: float) -> Job:
    ours = partial(our_fit, verb, NUMERIC)
    return Job(f"`{verb}` fit, {{rows}} × 20", LOANS, ours, {SORT: sort}, [Within(factor)])


JOBS = [
    *(beside_sort(verb, 1.25) for verb in ("bin_optimal", "bin_ks", "bin_tree", "bin_quantile")),
    beside_sort("bin_chimerge", 3),
    Job(
        "`bin_optimal` fit, {rows} × 4",
        LOANS,
        partial(our_fit, "bin_optimal", NUMERIC[:4]),
        {"optbinning": optbinning_fit},
        [Faster(20)],
    ),
    Job(
        "`bin_joint` fit, {rows} × 20",
        LOANS.with_rows(1_000_000),
        partial(our_fit, "bin_joint", NUMERIC),
        {"`bin_optimal`": partial(our_fit, "bin_optimal", NUMERIC)},
    ),
    Job(
        "`bin_chimerge` fit, {rows} × 1",
        LOANS.with_rows(100_000),
        partial(our_fit, "bin_chimerge", ["x0"]),
        {"toad": toad_chimerge},
        [Faster(1000)],
    ),
]
