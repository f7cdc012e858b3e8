"""Learning a dictionary of atoms, and writing each row as a sparse sum of them."""

from collections.abc import Mapping, Sequence
from operator import mul
from typing import Literal

import numpy as np
import polars as pl

from polars_fe.columns.target import Labels
from polars_fe.columns.weights import as_counts, rows_at
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op, case, extreme, named
from polars_fe.ops.models import total
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.tables import pick
from polars_fe.protocol.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.protocol.options import Count, NonNegative, Positive, Rounds, Seed
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record
from polars_fe.runtime.blas import serial_blas, steady_product
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.points import ScaledSpace, row_slices
from polars_fe.steps.reduce.base import Reducing, component_table, map_complete_rows, training_points, with_fixed_signs

Algorithm = Literal["omp", "lars", "lasso", "threshold"]

_BATCH_ROWS = 2**10
_LONGEST_ATOM = 1e4
_MOST_TERMS = 2000
_NOISE = 1e-12


class AtomDictionary(Record):
    space: ScaledSpace
    atoms: Floats

    def __post_init__(self) -> None:
        """The kernels check no index, and the atoms may come from a file."""
        if self.atoms.ndim != 2 or not len(self.atoms):
            raise ValueError("a dictionary needs rows of atoms")


class ReduceDictionary(Reducing[AtomDictionary], MatrixStep[AtomDictionary], sorts_columns=True):
    """Replace the columns with sparse codes: each row as a sum of a few learned patterns, called atoms.

    The atoms make the squared error least, under an L1 penalty on the codes. The fit improves codes and atoms in turn,
    and holds its columns in memory. Missing values are treated as in `reduce_pca`. The cost of a row x with code c is
    ½‖x - cD‖² + `alpha` × ‖c‖₁, where the atoms D have length 1.

    Options:

    - `components`: The number of atoms. By default there is one per column.
    - `alpha`: The L1 penalty on the codes, in the columns' units. A higher one gives sparser codes.
    - `algorithm`: How a row's code is found. `"omp"` and `"lars"` take `nonzero` atoms, `"lasso"` solves the lasso at
      `alpha`, and `"threshold"` shrinks the row's products with the atoms by `alpha`.
    - `nonzero`: The number of atoms in a row's code, for `"omp"` and `"lars"`. By default it is a tenth of the columns,
      and at least one.
    - `split_sign`: Whether to give the positive parts and then the negative parts, in twice the columns.
    - `standardize`: Whether to centre and scale each column first.
    - `iterations`: The greatest number of turns in the fit.
    - `tol`: The fit stops when a turn saves less than this share of the cost.
    - `fit_rows`: The fit learns from a sample of up to this many rows (None: all), drawn in proportion to any
      weights.

    >>> frame = pl.DataFrame({"a": [5, 7, 0, 0], "b": [0, 0, 4, 6]})
    >>> codes = frame.fe.reduce_dictionary(["a", "b"], components=2, nonzero=1)
    >>> codes.select(pl.sum_horizontal(cs.all()).round(3)).to_series().to_list()
    [5.0, 7.0, 4.0, 6.0]
    """

    components: Count | None = None
    alpha: Positive = 1
    algorithm: Algorithm = "omp"
    nonzero: Count | None = None
    split_sign: bool = False
    standardize: bool = False
    iterations: Rounds = 200
    tol: NonNegative = 1e-6
    fit_rows: Count | None = 10_000
    name: str = "atom"
    seed: Seed = 0

    def check_options(self) -> None:
        if self.nonzero is not None and self.algorithm not in ("omp", "lars"):
            raise FeatureError(f"`nonzero` is for 'omp' and 'lars'; with {self.algorithm!r}, set `alpha` instead")

    def width(self, columns: Sequence[str], state: AtomDictionary | None) -> int:
        return (self.components or len(columns)) * (1 + self.split_sign)

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> AtomDictionary:
        points, weights = training_points(frame, columns, labels.weights)
        space = ScaledSpace.learn(points, weights, standardize=self.standardize)
        counts = np.ones(len(points)) if weights is None else as_counts(weights)
        rng = np.random.default_rng(self.seed)
        if self.fit_rows is not None and len(points) > self.fit_rows:
            places = rng.choice(int(min(counts.sum(), 2**62)), self.fit_rows, replace=False)
            points, counts = points[rows_at(counts, places)], np.ones(self.fit_rows)
        count = self.components or len(columns)
        with serial_blas():
            atoms = _learn_atoms(space.place(points), counts, count, self.alpha, self.iterations, self.tol, rng)
        return AtomDictionary(space=space, atoms=with_fixed_signs(atoms))

    def apply(self, batch: pl.DataFrame, fitted: Fitted[AtomDictionary]) -> Results:
        state, nonzero = fitted.state, self.nonzero or max(len(fitted.columns) // 10, 1)

        def encode(points: Floats) -> Floats:
            codes = _sparse_codes(state.space.place(points), state.atoms, self.algorithm, self.alpha, nonzero)
            return np.hstack([codes, -codes]).clip(0) + 0.0 if self.split_sign else codes

        return map_complete_rows(as_matrix(batch, fitted.columns), encode)

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[AtomDictionary]) -> Mapping[str, Op]:
        atoms, nonzero = fitted.state.atoms, self.nonzero or max(len(fitted.columns) // 10, 1)
        if self.algorithm not in ("omp", "threshold"):
            raise NoForm(f"the path of {self.algorithm!r}")
        point = [named("coordinate", x) for x in fitted.state.space.operations([inputs[x] for x in fitted.columns])]
        products = [named("product", total([*map(mul, point, atom)])) for atom in atoms.tolist()]
        if self.algorithm == "omp":
            codes = _pursuit(products, atoms @ atoms.T, min(nonzero, len(atoms)))
        else:
            codes = [each - each.clip(-self.alpha, self.alpha) for each in products]
        codes = [named("code", each.only_if(products[0].finite)) for each in codes]
        codes = [(sign * each).clip(0) for sign in (1, -1) for each in codes] if self.split_sign else codes
        return {each.name: code.cast(each.dtype) for each, code in zip(fitted.outputs, codes, strict=True)}

    def learned_table(self, fitted: Fitted[AtomDictionary]) -> pl.DataFrame:
        return component_table(self.name, fitted.columns, fitted.state.atoms)


def _sparse_codes(points: Floats, atoms: Floats, algorithm: Algorithm, alpha: float, nonzero: int) -> Floats:
    """Each point's weight on each atom. `alpha` is for `"lasso"` and `"threshold"`, and `nonzero` for the others."""
    from polars_fe.kernels.sparse_codes import least_angle, matching_pursuit

    atoms = np.ascontiguousarray(atoms)
    products = np.ascontiguousarray(steady_product(atoms, points.T).T)
    if algorithm == "threshold":
        return np.asarray(products - products.clip(-alpha, alpha))
    gram, codes = atoms @ atoms.T, np.zeros_like(products)
    most = len(atoms) if algorithm == "lasso" else min(nonzero, len(atoms))

    def encode(rows: slice) -> None:
        if algorithm == "omp":
            matching_pursuit(gram, products[rows], most, codes[rows])
        else:
            least_angle(gram, products[rows], most, float(alpha * (algorithm == "lasso")), codes[rows])

    parallel_map(encode, row_slices(len(points), _BATCH_ROWS))
    return codes


def _pursuit(products: Sequence[Op], gram: Floats, most: int) -> list[Op]:
    """`matching_pursuit` with its turns written out. Each turn adds a direction at right angles to those before."""
    if most**2 * len(gram) > _MOST_TERMS:
        raise NoForm(f"a pursuit of {most} among {len(gram)} atoms")
    left, floor = list(products), named("floor", _NOISE * extreme("greatest", [abs(each) for each in products]))
    turns: list[tuple[Op, list[Op], Op, Op]] = []
    atom: Op
    inverse: Op
    step: Op
    for _ in range(most):
        best = named("best", extreme("greatest", [abs(each) for each in left]))
        atom = named("atom", case([(abs(each) * (1 + _NOISE) >= best, place) for place, each in enumerate(left)]))
        # Every atom's part along the new direction, before that has the length 1.
        parts = [pick(pl.Series(line), atom) for line in gram]
        for _, earlier, *_ in turns:
            own = _of_atom(earlier, atom)
            parts = [named("part", part - own * each) for part, each in zip(parts, earlier, strict=True)]
        square = _of_atom(parts, atom)
        inverse = named("inverse", case([((best > floor) & (square > _NOISE), 1 / square.sqrt())], 0.0))
        parts, step = [named("part", each * inverse) for each in parts], named("step", _of_atom(left, atom) * inverse)
        left = [named("left", each - step * part) for each, part in zip(left, parts, strict=True)]
        turns.append((atom, parts, step, inverse))
    weights: list[tuple[Op, Op]] = []
    for atom, parts, step, inverse in reversed(turns):
        rest = total([step, *(-_of_atom(parts, later) * weight for later, weight in weights)])
        weights.append((atom, named("weight", rest * inverse)))
    return [total([case([(atom.eq(at), weight)], 0.0) for atom, weight in weights]) for at in range(len(gram))]


def _of_atom(values: Sequence[Op], atom: Op) -> Op:
    return named("of the atom", case([(atom.eq(place), each) for place, each in enumerate(values)]))


def _learn_atoms(
    points: Floats, copies: Floats, count: int, alpha: float, iterations: int, tol: float, rng: np.random.Generator
) -> Floats:
    """From the singular vectors on, find the best codes for the atoms and the best atoms for the codes, in turn.

    Each point counts for its `copies`, at least 1.
    """
    size = float(np.abs(points).max()) or 1.0  # In this unit no square overflows.
    points, alpha = points / size, alpha / size
    _, lengths, directions = np.linalg.svd(points * np.sqrt(copies)[:, None], full_matrices=False)
    # At these lengths every atom is used in the first turn. At length 1 the fit ends in a worse minimum more often.
    atoms = directions[:count] * (lengths[:count, None] * min(size, _LONGEST_ATOM)).clip(1, _LONGEST_ATOM)
    atoms = np.vstack([atoms, *(_fresh_atom(points, copies, rng) for _ in range(count - len(atoms)))])
    previous = np.inf
    for _ in range(iterations):
        codes = _sparse_codes(points, atoms, "lasso", alpha, count)
        if not codes.any():
            break
        _move_atoms(atoms, codes, points, copies, rng)
        cost = (copies @ np.square(points - codes @ atoms)).sum() / 2 + alpha * (copies @ np.abs(codes)).sum()
        if previous - cost <= tol * cost:
            break
        previous = cost
    return np.asarray(atoms / np.linalg.norm(atoms, axis=1, keepdims=True))


def _move_atoms(atoms: Floats, codes: Floats, points: Floats, copies: Floats, rng: np.random.Generator) -> None:
    """Move each atom in turn to the direction that fits best, while the codes and the other atoms stay."""
    weighted = codes.T * copies
    overlaps, sums = weighted @ codes, weighted @ points
    for place in range(len(atoms)):
        direction = sums[place] - overlaps[place] @ atoms + overlaps[place, place] * atoms[place]
        length = np.linalg.norm(direction)
        atoms[place] = direction / length if length > 0 else _fresh_atom(points, copies, rng)


def _fresh_atom(points: Floats, copies: Floats, rng: np.random.Generator) -> Floats:
    """A new atom near a random row. It is not on the row, so that no two atoms are equal."""
    row = points[rows_at(copies, rng.integers(int(min(copies.sum(), 2**62)), size=1))[0]]
    atom = row / (np.abs(row).max() or 1) + rng.normal(0, 0.01, len(row))
    return np.asarray(atom / np.linalg.norm(atom))
