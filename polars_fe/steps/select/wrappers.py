"""Selectors that search among sets of columns, fitting a model to each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.options import Count, Finite, Within
from polars_fe.protocol.step import Context
from polars_fe.runtime.frames import Frame
from polars_fe.steps.select.base import Selection
from polars_fe.steps.select.estimators import Trial, ValidatingSelector, importances

_MOST_EXHAUSTIVE = 15


class SelectRfe(ValidatingSelector):
    """Fit a model, drop the least important columns, and repeat (recursive feature elimination).

    In the table, `score` is a column's importance in the last model that had it, and `size` is the number of columns in
    that model; `cv` adds `cv_score` and `cv_std` at that size. On a LazyFrame it fits when called.

    Options:

    - `estimator`: A scikit-learn estimator with `coef_` or `feature_importances_`, which is copied. The default is a
      logistic or ridge regression on standardized columns, with means for missing values.
    - `k`: The number of columns to keep. Without it, `cv` finds the number that scores best on held-out rows (RFECV);
      with neither, half are kept.
    - `step`: How many columns are dropped at a time. A value under 1 is a share of the columns at the start.

    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4, 5, 6], "b": [1, 0, 1, 1, 0, 1], "y": [0, 0, 0, 1, 1, 1]})
    >>> frame.fe.select_rfe(["a", "b"], target="y", k=1).columns
    ['a', 'y']
    """

    cv: Any = None
    step: Count | Annotated[float, Within(0, 1, strict=True)] = 1

    def check_options(self) -> None:
        super().check_options()
        if self.scoring is not None and self.cv is None:
            raise FeatureError("`scoring` is for held-out rows; give `cv` too, as in cv=5")

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        count = len(columns)
        least = min(self.k or (max(count // 2, 1) if self.cv is None else 1), count)
        step = max(int(self.step * count), 1) if self.step < 1 else int(self.step)
        sizes = [*range(count, least, -step), least]
        scores, last_sizes = np.zeros(count), np.zeros(count, np.int32)
        with self.trial(frame, columns, self.cv, self.scoring) as trial:
            for kept, _, weights in _eliminate(trial, sizes, slice(None)):
                scores[kept], last_sizes[kept] = weights, len(kept)
            folds: list[list[float]] = []
            for train, test in trial.folds:
                context.report((len(folds) + 1) / (len(trial.folds) + 1))
                folds.append([trial.score(model, kept, test) for kept, model, _ in _eliminate(trial, sizes, train)])
        figures = {"size": pl.Series(last_sizes)}
        if folds:
            means, places = np.mean(folds, axis=0), [sizes.index(size) for size in last_sizes]
            figures |= {"cv_score": pl.Series(means[places]), "cv_std": pl.Series(np.std(folds, axis=0)[places])}
            if self.k is None:
                least = sizes[::-1][np.argmax(means[::-1])]
        return Selection.of(columns, scores, last_sizes <= least, ranks=_ranks(last_sizes, -scores), **figures)


def _eliminate(trial: Trial, sizes: list[int], rows: Integers | slice) -> Iterator[tuple[list[int], Any, Floats]]:
    """At each size: the columns left, their model and their importances."""
    best_first = np.arange(sizes[0])
    for size in sizes:
        kept = sorted(best_first[:size].tolist())
        model = trial.fit(kept, rows)
        weights = importances(model, norm=2)
        yield kept, model, weights
        best_first = np.array(kept)[np.argsort(-weights, kind="stable")]


def _ranks(*keys: Any) -> list[int]:
    """Ranks from 1, by ascending keys and then by position."""
    return [int(place) + 1 for place in np.argsort(np.lexsort(keys[::-1]))]


class _Tried(NamedTuple):
    columns: Sequence[int]
    score: float
    std: float


class SelectSequential(ValidatingSelector):
    """Search for the set of columns with the best cross-validated score.

    With neither `k` nor `tol` it keeps the best set of any size. Going forward or backward over p columns tries p² / 2
    sets.

    In the table, `score` is that of the smallest set on the way that holds the column (exhaustive: the best such set),
    `size` is its number of columns, and `std` its spread over the folds. On a LazyFrame it fits when called.

    Options:

    - `estimator`: Any scikit-learn estimator. The default is a logistic or ridge regression, as in `select_rfe`.
    - `k`: The number of columns to keep.
    - `direction`: `"forward"` adds the column that helps most, one at a time, and `"backward"` drops the one that helps
      least. `"exhaustive"` tries every set, of up to 15 columns.
    - `tol`: Stop at the first move that gains less than this, which may be negative. It is for a forward or backward
      search without `k`.

    >>> frame = pl.DataFrame({"a": range(20), "b": [0, 1] * 10, "y": [0] * 10 + [1] * 10})
    >>> frame.fe.select_sequential(["a", "b"], target="y").columns
    ['a', 'y']
    """

    direction: Literal["forward", "backward", "exhaustive"] = "forward"
    tol: Finite | None = None

    def check_options(self) -> None:
        super().check_options()
        if self.tol is not None and (self.k is not None or self.direction == "exhaustive"):
            raise FeatureError("`tol` ends a forward or backward search that has no `k`; leave one of them out")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        super().check_schema(schema, columns)
        if self.direction == "exhaustive" and len(columns) > _MOST_EXHAUSTIVE:
            problem = f"an exhaustive search takes up to {_MOST_EXHAUSTIVE} columns; got {len(columns)}"
            raise FeatureError(f"{problem}. Use direction='forward', or `select_best` first")

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        count = len(columns)
        k = None if self.k is None else min(self.k, count)
        with self.trial(frame, columns, self.cv, self.scoring) as trial:
            if self.direction == "exhaustive":
                sizes = range(1, count + 1) if k is None else [k]
                sets = (each for size in sizes for each in combinations(range(count), size))
                tried = sorted(_try(trial, sets), key=lambda each: -each.score)
                chosen = tried[0]
            else:
                walk = self._walk(trial, k, context)
                tried = sorted(walk, key=lambda each: len(each.columns))
                chosen = max(tried, key=lambda each: each.score) if k is None and self.tol is None else walk[-1]
        places = [len(tried)] * count  # For each column, the first set that holds it.
        for at in reversed(range(len(tried))):
            for index in tried[at].columns:
                places[index] = at
        found = [tried[at] if at < len(tried) else None for at in places]
        return Selection.of(
            columns,
            [each and each.score for each in found],
            [index in chosen.columns for index in range(count)],
            ranks=_ranks(places),
            size=pl.Series([each and len(each.columns) for each in found], dtype=pl.Int32),
            std=pl.Series([each and each.std for each in found], dtype=pl.Float64),
        )

    def _walk(self, trial: Trial, k: int | None, context: Context) -> list[_Tried]:
        """The set after each move. A tie goes to the set with the first names."""
        everything = range(len(trial.examples.columns))
        forward = self.direction == "forward"
        walk = [] if forward else list(_try(trial, [everything]))
        goal = k or (len(everything) if forward else 1)
        while len(held := set(walk[-1].columns if walk else ())) != goal:
            context.report(len(walk) / len(everything))
            moves = sorted(sorted(held ^ {index}) for index in everything if (index in held) != forward)
            best = max(_try(trial, moves), key=lambda each: each.score)
            if walk and self.tol is not None and best.score - walk[-1].score < self.tol:
                break
            walk.append(best)
        return walk


def _try(trial: Trial, sets: Iterable[Sequence[int]]) -> Iterator[_Tried]:
    """Each set of columns with its cross-validated score."""
    for columns in map(list, sets):
        scores = [trial.score(trial.fit(columns, train), columns, test) for train, test in trial.folds]
        yield _Tried(columns, float(np.mean(scores)), float(np.std(scores)))
