"""Learning a dictionary, and finding the sparse codes of rows over it."""

from typing import Literal

import numpy as np

from polars_fe.columns.weights import rows_at
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.blas import steady_product
from polars_fe.runtime.threads import parallel_map

Algorithm = Literal["omp", "lars", "lasso", "threshold"]

_BATCH_ROWS = 2**10
_LONGEST = 1e4


def sparse_codes(points: Floats, atoms: Floats, algorithm: Algorithm, alpha: float, nonzero: int) -> Floats:
    """`alpha` is for `"lasso"` and `"threshold"`, and `nonzero` for the others."""
    from polars_fe.kernels.sparse_codes import least_angle, matching_pursuit

    atoms = np.ascontiguousarray(atoms)
    products = np.ascontiguousarray(steady_product(atoms, points.T).T)
    if algorithm == "threshold":
        return np.asarray(products - products.clip(-alpha, alpha))
    gram, codes = atoms @ atoms.T, np.zeros_like(products)
    most = len(atoms) if algorithm == "lasso" else min(nonzero, len(atoms))

    def encode_from(start: int) -> None:
        rows = slice(start, start + _BATCH_ROWS)
        if algorithm == "omp":
            matching_pursuit(gram, products[rows], most, codes[rows])
        else:
            least_angle(gram, products[rows], most, float(alpha * (algorithm == "lasso")), codes[rows])

    parallel_map(encode_from, range(0, len(points), _BATCH_ROWS))
    return codes


def learn_atoms(
    points: Floats, copies: Floats, count: int, alpha: float, iterations: int, tol: float, rng: np.random.Generator
) -> Floats:
    """From the singular vectors on, find the best codes for the atoms and the best atoms for the codes, in turn.

    Each point counts for its `copies`, at least 1.
    """
    size = float(np.abs(points).max()) or 1.0  # In this unit no square overflows.
    points, alpha = points / size, alpha / size
    _, lengths, directions = np.linalg.svd(points * np.sqrt(copies)[:, None], full_matrices=False)
    # At these lengths every atom is used in the first turn. At length 1 the fit ends in a worse minimum more often.
    atoms = directions[:count] * (lengths[:count, None] * min(size, _LONGEST)).clip(1, _LONGEST)
    atoms = np.vstack([atoms, *(_fresh_atom(points, copies, rng) for _ in range(count - len(atoms)))])
    previous = np.inf
    for _ in range(iterations):
        codes = sparse_codes(points, atoms, "lasso", alpha, count)
        if not codes.any():
            break
        _move_atoms(atoms, codes, points, copies, rng)
        cost = (copies @ np.square(points - codes @ atoms)).sum() / 2 + alpha * (copies @ np.abs(codes)).sum()
        if previous - cost <= tol * cost:
            break
        previous = cost
    return np.asarray(atoms / np.linalg.norm(atoms, axis=1, keepdims=True))


def _move_atoms(atoms: Floats, codes: Floats, points: Floats, copies: Floats, rng: np.random.Generator) -> None:
    """Each in turn goes to the direction that fits best, while the codes and the other atoms stay."""
    weighted = codes.T * copies
    overlaps, sums = weighted @ codes, weighted @ points
    for place in range(len(atoms)):
        direction = sums[place] - overlaps[place] @ atoms + overlaps[place, place] * atoms[place]
        length = np.linalg.norm(direction)
        atoms[place] = direction / length if length > 0 else _fresh_atom(points, copies, rng)


def _fresh_atom(points: Floats, copies: Floats, rng: np.random.Generator) -> Floats:
    """Near a random row, but not on it, so that no two atoms are equal."""
    row = points[rows_at(copies, rng.integers(int(min(copies.sum(), 2**62)), size=1))[0]]
    atom = row / (np.abs(row).max() or 1) + rng.normal(0, 0.01, len(row))
    return np.asarray(atom / np.linalg.norm(atom))
