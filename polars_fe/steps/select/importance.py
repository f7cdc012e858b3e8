"""Selectors that ask a model how much each column matters."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.estimators import Examples, explaining, sklearn
from polars_fe.runtime.frames import Frame
from polars_fe.step.options import Finite, Rounds
from polars_fe.step.protocol import Context
from polars_fe.steps.select.base import Selection
from polars_fe.steps.select.trials import (
    ModelSelector,
    ValidatingSelector,
    defined,
    final_model,
    forest_model,
    importances,
)

_RELATIVE_THRESHOLD = re.compile(r"(\d*\.?\d+ *\* *)?(mean|median)")
_ROUNDING = 1e-12  # Of a score. Threads add up a forest's predictions in any order.


class SelectModel(ModelSelector):
    """Keep the columns that a model finds important: tree importances, or the size of its coefficients.

    A kept score is over `threshold`, which is a number, `"mean"`, `"median"` or a multiple such as `"1.5*mean"`, and
    among the `k` best. With neither option it is at least the mean or, under an L1 penalty, not zero (1e-5).
    `estimator` is copied; the default is a random forest of depth 8, which takes missing values. Coefficients compare
    only on one scale, so put a linear model in `make_pipeline(StandardScaler(), ...)`.

    `prefit=True` reads an estimator that is already fitted, and needs no `target`. If that was fitted without column
    names, list `columns` in its order. On a LazyFrame it fits when called.

    >>> from sklearn.linear_model import Lasso
    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4], "b": [1, 0, 0, 1], "y": [2.0, 4.0, 6.0, 8.0]})
    >>> frame.fe.select_model(["a", "b"], target="y", estimator=Lasso(alpha=0.1)).columns
    ['a', 'y']
    """

    sorts_columns = False  # Their order may be all that matches them to a fitted estimator.

    target: str | None = None  # type: ignore[assignment]
    threshold: Finite | str | None = None
    prefit: bool = False

    def check(self) -> None:
        super().check()
        if self.prefit and self.estimator is None:
            raise FeatureError("prefit=True needs a fitted `estimator`")
        if not self.prefit and self.target is None:
            raise FeatureError("needs a `target`, or a fitted `estimator` with prefit=True")
        if isinstance(self.threshold, str) and not _RELATIVE_THRESHOLD.fullmatch(self.threshold):
            wanted = "a number, 'mean', 'median' or a multiple such as '1.5*mean'"
            raise FeatureError(f"`threshold` must be {wanted}; got {self.threshold!r}")

    def default_estimator(self, examples: Examples) -> Any:
        return forest_model(examples)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        if self.prefit:
            with explaining():
                return self._select(self.estimator, self._fitted_columns(columns))
        with self.trial(frame, sorted(columns)) as trial:
            return self._select(trial.fit(range(len(columns))), sorted(columns))

    def _fitted_columns(self, columns: Sequence[str]) -> list[str]:
        sklearn("utils.validation").check_is_fitted(self.estimator)
        names = [str(name) for name in getattr(self.estimator, "feature_names_in_", columns)]
        for name in sorted(set(names) ^ set(columns)):
            problem = f"must be in both `columns` and the fitted estimator, which has {quote(names)}"
            raise FeatureError(f"{problem}; pass the columns that it was fitted on", column=name)
        if (width := self.estimator.n_features_in_) != len(names):
            raise FeatureError(f"the estimator was fitted on {width} columns, not {len(names)}; pass those, in order")
        return names

    def _select(self, model: Any, columns: list[str]) -> Selection:
        scores = importances(model, norm=1)
        if self.threshold is None and self.k is not None:
            return _best(columns, scores, -np.inf, self.k)
        selector = sklearn("feature_selection").SelectFromModel(final_model(model), threshold=self.threshold)
        threshold = selector.set_params(prefit=True).fit(scores[None, :]).threshold_
        # By default a lone column stays, though it is not over its own mean.
        return _best(columns, scores, threshold * (1 - _ROUNDING if self.threshold is None else 1), self.k)


class SelectPermutation(ValidatingSelector):
    """Keep the columns whose shuffling costs a model most, on rows that it was not fitted on.

    In each fold of `cv` every column is shuffled `repeats` times. `score` is the mean loss in `scoring`, and `std` its
    spread over the repeats. A kept score is over `threshold` and among the `k` best; with neither, it is over 0.
    Any scikit-learn `estimator` will do; the default is a random forest of depth 8, which takes missing values.
    `cv` and `scoring` are as in `select_rfe`. Near copies hide each other's worth, so run `select_uncorrelated` first.
    On a LazyFrame it fits when called.

    >>> from sklearn.linear_model import LogisticRegression
    >>> frame = pl.DataFrame({"a": range(20), "b": [0, 1] * 10, "y": [0] * 10 + [1] * 10})
    >>> frame.fe.select_permutation(["a", "b"], target="y", estimator=LogisticRegression()).columns
    ['a', 'y']
    """

    repeats: Rounds = 5
    threshold: Finite | None = None

    def default_estimator(self, examples: Examples) -> Any:
        return forest_model(examples)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        losses: list[Floats] = []
        with self.trial(frame, columns, self.cv, self.scoring) as trial:
            for train, test in trial.folds:
                context.report(len(losses) / len(trial.folds))
                model, x, y = trial.fit(range(len(columns)), train), trial.examples.x[test], trial.examples.y[test]
                found = sklearn("inspection").permutation_importance(
                    model, x, y, scoring=trial.scoring, n_repeats=self.repeats, random_state=self.seed
                )
                baseline = trial.score(model, range(len(columns)), test)
                losses.append(
                    np.where(abs(defined(found.importances)) > _ROUNDING * abs(baseline), found.importances, 0)
                )
        by_repeat = np.mean(losses, axis=0)
        threshold = self.threshold if self.threshold is not None else 0 if self.k is None else -np.inf
        return _best(columns, by_repeat.mean(axis=1), threshold, self.k, std=pl.Series(by_repeat.std(axis=1)))


def _best(columns: Sequence[str], scores: Floats, threshold: float, k: int | None, **figures: pl.Series) -> Selection:
    ranking = Selection.of(columns, scores, scores > threshold, ranks=None, **figures).ranking
    return Selection(ranking=ranking.with_columns(pl.col("selected") & (pl.col("rank") <= (k or len(columns)))))
