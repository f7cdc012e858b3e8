"""Handing rows to a scikit-learn estimator, and explaining what it refuses."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError, optional, quote
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.numerics.draws import splitmix64
from polars_fe.step.bases.matrix import as_matrix


class Examples(NamedTuple):
    """The rows that have a target."""

    columns: Sequence[str]
    x: Floats
    y: NDArray[Any]
    classes: int
    """How many the target has; 0 if it is continuous."""

    @classmethod
    def of(cls, frame: pl.DataFrame, columns: Sequence[str], labels: Labels, *, shuffle: int | None) -> Self:
        """With a seed to `shuffle` by, the order of the rows follows from their values and that seed alone."""
        y = labels.numbers()
        rows = np.flatnonzero(~np.isnan(y))
        x = as_matrix(frame, columns)
        if shuffle is not None:
            keys = pl.from_numpy(np.column_stack([x, y])[rows], orient="row")
            rows = rows[keys.with_row_index().sort(keys.columns)["index"].to_numpy()]
            rows = rows[np.argsort(splitmix64(len(rows), shuffle))]
        if labels.classes is None:
            return cls(columns, x[rows], y[rows], 0)
        codes, dtype = y[rows].astype(np.int64), labels.classes.dtype
        # The estimator may name classes in `class_weight`, or be a regressor of whole numbers.
        named = labels.kind == "classes" and (dtype.is_integer() or kind_of(dtype) == "text")
        return cls(columns, x[rows], np.array(labels.classes.to_list())[codes] if named else codes, len(labels.classes))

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


@contextmanager
def explaining() -> Iterator[None]:
    """Turn an estimator's error into one of ours."""
    try:
        yield
    except (FeatureError, MemoryError):
        raise
    except Exception as error:
        raise FeatureError(f"the model failed with {type(error).__name__}: {error}") from error


def sklearn(module: str) -> Any:
    return optional(f"sklearn.{module}", extra="models")


def check_estimator(option: str, value: object) -> None:
    if isinstance(value, type) or not (hasattr(value, "fit") and hasattr(value, "get_params")):
        example = "an instance such as RandomForestClassifier()"
        raise FeatureError(f"`{option}` must be a scikit-learn estimator, {example}; got {quote([value])}")


def check_model(step: Any, built_in: Sequence[str], their_options: Sequence[str]) -> None:
    """A step's `model` names one that is built in, or is an estimator, to which their options mean nothing."""
    if isinstance(step.model, str):
        if step.model not in built_in:
            raise FeatureError(f"`model` must be {quote(built_in)} or a scikit-learn estimator; got {step.model!r}")
        return
    check_estimator("model", step.model)
    for option in their_options:
        if getattr(step, option) != getattr(type(step), option):
            raise FeatureError(f"`{option}` does not change an estimator; set it on `model` itself")


def splits_by_position(estimator: Any) -> bool:
    """Whether it holds a splitter of its own, such as `TimeSeriesSplit`, to which the order of the rows matters."""
    options = estimator.get_params() if hasattr(estimator, "get_params") else {}
    splitters = (value for name, value in options.items() if name.rpartition("__")[2] == "cv")
    return any(not isinstance(value, int | str | None) for value in splitters)


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with `seed` for every `random_state` that was left open."""
    model = sklearn("base").clone(estimator)
    unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unset, seed))
