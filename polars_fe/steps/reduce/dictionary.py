"""Sparse codes over a learned dictionary."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError, optional
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.estimators import explaining
from polars_fe.numerics.whitening import ScaledSpace
from polars_fe.records import Record
from polars_fe.runtime.blas import serial_blas, steady_product
from polars_fe.runtime.threads import parallel_map
from polars_fe.step.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.step.options import Count, Positive, Seed
from polars_fe.step.protocol import Fitted
from polars_fe.steps.reduce.base import Reducing, component_table, map_complete_rows, training_points, with_fixed_signs

_BATCH_ROWS = 2**12


class AtomDictionary(Record):
    space: ScaledSpace
    atoms: Floats

    def __post_init__(self) -> None:
        """The kernels check no index, and the atoms may come from a file."""
        if self.atoms.ndim != 2 or not len(self.atoms):
            raise ValueError("a dictionary needs rows of atoms")


class ReduceDictionary(Reducing[AtomDictionary], MatrixStep[AtomDictionary]):
    """Replace the columns with sparse codes: each row as a sum of a few of `components` learned atoms.

    The atoms (by default, one per column) come from scikit-learn's mini-batch learner, which draws batches of rows
    until they stop improving; `alpha` is its L1 penalty, in the columns' units. `algorithm` finds a row's code:
    `"omp"` and `"lars"` take `nonzero` atoms (by default a tenth of the columns, and at least one); `"lasso"` solves
    the lasso at `alpha`; `"threshold"` shrinks the row's products with the atoms by `alpha`. `split_sign` gives the
    positive parts and then the negative parts, in twice the columns. `standardize` centres and scales first.
    Gaps are as in `reduce_pca`. The fit holds its columns in memory, and needs the `models` extra.

    >>> frame = pl.DataFrame({"a": [5, 7, 0, 0], "b": [0, 0, 4, 6]})
    >>> codes = frame.fe.reduce_dictionary(["a", "b"], components=2, nonzero=1)
    >>> codes.select(pl.sum_horizontal(cs.all()).round(3)).to_series().to_list()
    [5.0, 7.0, 4.0, 6.0]
    """

    components: Count | None = None
    alpha: Positive = 1
    algorithm: Literal["omp", "lars", "lasso", "threshold"] = "omp"
    nonzero: Count | None = None
    split_sign: bool = False
    standardize: bool = False
    name: str = "atom"
    seed: Seed = 0

    sorts_columns = True

    def check(self) -> None:
        if self.nonzero is not None and self.algorithm not in ("omp", "lars"):
            raise FeatureError(f"`nonzero` is for 'omp' and 'lars'; with {self.algorithm!r}, set `alpha` instead")

    def width(self, columns: Sequence[str], state: AtomDictionary | None) -> int:
        return (self.components or len(columns)) * (1 + self.split_sign)

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> AtomDictionary:
        points = training_points(frame, columns)
        space = ScaledSpace.learn(points, standardize=self.standardize)
        learner = optional("sklearn.decomposition", extra="models").MiniBatchDictionaryLearning(
            self.components, alpha=self.alpha, fit_algorithm="cd", random_state=self.seed
        )
        with serial_blas(), explaining(), warnings.catch_warnings():
            # A rough code for one batch is good enough to move the atoms.
            warnings.simplefilter("ignore", optional("sklearn.exceptions", extra="models").ConvergenceWarning)
            atoms = learner.fit(space.place(points)).components_
        lengths = np.linalg.norm(atoms, axis=1, keepdims=True)
        return AtomDictionary(space=space, atoms=with_fixed_signs(atoms / np.where(lengths > 0, lengths, 1)))

    def apply(self, batch: pl.DataFrame, fitted: Fitted[AtomDictionary]) -> Results:
        def encode(points: Floats) -> Floats:
            codes = self._codes(fitted.state.space.place(points), fitted.state.atoms)
            return np.hstack([codes, -codes]).clip(0) + 0.0 if self.split_sign else codes

        return map_complete_rows(as_matrix(batch, fitted.columns), encode)

    def table(self, fitted: Fitted[AtomDictionary]) -> pl.DataFrame:
        return component_table(self.name, fitted.columns, fitted.state.atoms)

    def _codes(self, points: Floats, atoms: Floats) -> Floats:
        from polars_fe.kernels.sparse_codes import least_angle, matching_pursuit

        atoms = np.ascontiguousarray(atoms)
        products = np.ascontiguousarray(steady_product(atoms, points.T).T)
        if self.algorithm == "threshold":
            return np.asarray(products - products.clip(-self.alpha, self.alpha))
        gram, codes = atoms @ atoms.T, np.zeros_like(products)
        most = (
            len(atoms) if self.algorithm == "lasso" else min(self.nonzero or max(atoms.shape[1] // 10, 1), len(atoms))
        )

        def encode_from(start: int) -> None:
            rows = slice(start, start + _BATCH_ROWS)
            if self.algorithm == "omp":
                matching_pursuit(gram, products[rows], most, codes[rows])
            else:
                least_angle(gram, products[rows], most, float(self.alpha * (self.algorithm == "lasso")), codes[rows])

        parallel_map(encode_from, range(0, len(points), _BATCH_ROWS))
        return codes
