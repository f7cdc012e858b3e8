"""The rows that an estimator learns from, with their weights and their folds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.sampling import inflation
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.protocol.bases.matrix import as_matrix
from polars_fe.steps.numerics.estimators import explaining
from polars_fe.steps.numerics.fingerprints import Fingerprints
from polars_fe.steps.numerics.folds import entity_keys

Split = tuple[Integers, Integers]
"""The rows to train on and the rows to score."""


class Examples(NamedTuple):
    """The rows that have a target, and a weight over 0."""

    columns: Sequence[str]
    x: Floats
    y: NDArray[Any]
    classes: int
    """How many the target has; 0 if it is continuous."""
    weights: Floats | None
    entities: Integers
    """A number for each id, or else for each row. Their order is random, and owes nothing to that of the frame."""
    inflation: float
    """How much weight is worth one row as evidence."""

    @classmethod
    def of(
        cls,
        frame: pl.DataFrame,
        columns: Sequence[str],
        labels: Labels,
        seed: int,
        *,
        ids: Sequence[str] = (),
        shuffle: bool = True,
    ) -> Self:
        """With `shuffle`, the order of the rows follows from their values and the `seed` alone."""
        rows = np.flatnonzero(labels.used(frame.height))
        x, labels = as_matrix(frame, columns)[rows], labels.at(rows)
        # Named by their places, since an estimator sees no names either.
        contents = Fingerprints.of((pl.Series(str(place), each) for place, each in enumerate(x.T)), len(x))
        keys = contents.keys(labels, seed)
        entities = keys
        if ids:
            entities = entity_keys(pl.DataFrame({name: frame[name].gather(rows) for name in ids}), seed)
            keys = Fingerprints(contents.plain + entities, contents.named + entities).keys(labels, seed)
        y, classes = _outcomes(labels), 0 if labels.classes is None else len(labels.classes)
        numbers = np.unique(entities, return_inverse=True)[1]
        examples = cls(columns, x, y, classes, labels.weights, numbers, inflation(labels, contents.named))
        return examples.at(np.argsort(keys)) if shuffle else examples

    def at(self, rows: Integers | slice) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(x=self.x[rows], y=self.y[rows], weights=weights, entities=self.entities[rows])

    def only(self, columns: Sequence[int]) -> Self:
        return self._replace(columns=[self.columns[place] for place in columns], x=self.x[:, columns])

    @property
    def seen(self) -> float:
        """How many rows without weights would be as much evidence."""
        return len(self.y) if self.weights is None else float(self.weights.sum()) / self.inflation

    @property
    def shares_ids(self) -> bool:
        return bool(np.bincount(self.entities).max() > 1)

    def folds(self, count: int, *, stratified: bool) -> list[Split]:
        """Entities are dealt out in turn. If `stratified`, those with the rarest class go first, and so on."""
        entities, places = np.unique(self.entities, return_inverse=True)
        if len(entities) < count:
            found = f"{len(entities)} different ids" if self.shares_ids else f"{len(entities)} rows"
            remedy = "lower `cv`, or give the step `fold_by=None`" if self.shares_ids else "lower `cv`"
            raise FeatureError(f"cannot make {count} folds of {found}; {remedy}")
        strata = np.full(len(entities), len(self.y))
        if stratified:
            _, codes, sizes = np.unique(self.y, return_inverse=True, return_counts=True)
            np.minimum.at(strata, places, _ranks(sizes)[codes])
        dealt = (_ranks(strata) % count)[places]
        return [(np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)) for fold in range(count)]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn an estimator's error into one of ours, which names the column at fault if there is one."""
        with explaining():
            try:
                yield
            except ValueError as error:
                if "contains NaN" in str(error):
                    self._refuse(np.isnan(self.x), "missing", "fill them first, as with `impute_median`")
                if "contains infinity" in str(error):
                    huge = np.abs(self.x) > np.finfo(np.float32).max
                    self._refuse(huge, "infinite or huge", "cap them first, as with `outlier_clip`")
                raise

    def _refuse(self, wrong: Flags, kind: str, remedy: str) -> None:
        for name, count in zip(self.columns, wrong.sum(axis=0), strict=True):
            if count:
                raise FeatureError(f"has {kind} values ({count:,}), which the model cannot take; {remedy}", column=name)


def _outcomes(labels: Labels) -> NDArray[Any]:
    if labels.classes is None:
        return labels.numbers()
    codes, dtype = labels.numbers().astype(np.int64), labels.classes.dtype
    # The estimator may name classes in `class_weight`, or be a regressor of whole numbers.
    named = labels.kind == "classes" and (dtype.is_integer() or kind_of(dtype) == "text")
    return np.array(labels.classes.to_list())[codes] if named else codes


def _ranks(values: Integers) -> Integers:
    """From 0, and by position among equals."""
    return np.argsort(np.argsort(values, kind="stable"))
