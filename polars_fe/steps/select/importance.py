"""Selectors that ask a model how much each column matters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.protocol.options import Finite, Positive, Rounds
from polars_fe.protocol.step import Context
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.numerics.draws import splitmix64, uniform
from polars_fe.steps.numerics.estimators import Examples, Scorer, draws, explaining, fit_copy, leaf_size, sklearn
from polars_fe.steps.select.base import Selection, check_threshold, threshold_value
from polars_fe.steps.select.estimators import (
    ModelSelector,
    Trial,
    ValidatingSelector,
    check_defined,
    final_model,
    importances,
)

_ROUNDING = 1e-12  # Of a score. Threads add up a forest's predictions in any order.


class SelectModel(ModelSelector, sorts_columns=False):
    """Keep the columns that a model finds important: tree importances, or the size of its coefficients.

    With neither `threshold` nor `k`, the threshold is the mean or, under an L1 penalty, 1e-5. Coefficients compare only
    on one scale, so put a linear model in `make_pipeline(StandardScaler(), ...)`. On a LazyFrame it fits when called.

    Options:

    - `estimator`: A scikit-learn estimator with importances or coefficients, which is copied. The default is a random
      forest of depth 8, which takes missing values.
    - `k`: Keep at most this many of the best columns.
    - `threshold`: The least score that is kept: a number, `"mean"`, `"median"` or a multiple such as `"1.5*mean"`. The
      table shows it as a number.
    - `penalties`: Other values to try for the estimator's `alpha` or `C`; the selection still uses its own value. The
      fitted step's `penalty_path()` has the columns that each would keep, and its `plot()` draws their number.
    - `prefit`: If True, read an estimator that is already fitted, which needs no `target`. If it was fitted without
      column names, list `columns` in its order.

    >>> from sklearn.linear_model import Lasso
    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4], "b": [1, 0, 0, 1], "y": [2.0, 4.0, 6.0, 8.0]})
    >>> frame.fe.select_model(["a", "b"], target="y", estimator=Lasso(alpha=0.1)).columns
    ['a', 'y']
    """

    target: str | None = None  # type: ignore[assignment]
    threshold: Finite | str | None = None
    penalties: Sequence[Positive] | None = None
    prefit: bool = False

    def check_options(self) -> None:
        super().check_options()
        _check_prefit(self.prefit, self.estimator)
        check_threshold(self.threshold)
        if not self.prefit and self.target is None:
            raise FeatureError("needs a `target`, or a fitted `estimator` with prefit=True")
        if self.penalties is not None:
            if self.prefit or not self.penalties:
                raise FeatureError("`penalties` lists values to fit with; give at least one, and leave out `prefit`")
            _penalty_option(self.estimator)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if not self.prefit:
            super().check_schema(schema, columns)

    def default_estimator(self, examples: Examples) -> Any:
        return _forest(examples)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        if self.prefit:
            with explaining():
                return self._select(self.estimator, _fitted_columns(self.estimator, columns))
        with self.trial(frame, sorted(columns)) as trial:
            selection = self._select(trial.fit(range(len(columns))), sorted(columns))
            return replace(selection, by_penalty=self._by_penalty(trial, context))

    def _by_penalty(self, trial: Trial, context: Context) -> pl.DataFrame | None:
        if self.penalties is None:
            return None
        option, columns = _penalty_option(trial.model), list(trial.examples.columns)
        rows: list[tuple[float, int, list[str]]] = []
        for penalty in sorted(set(self.penalties)):
            context.report(len(rows) / len(self.penalties))
            model = sklearn("base").clone(trial.model).set_params(**{option: penalty})
            kept = self._select(fit_copy(model, trial.examples), columns).selected
            rows.append((float(penalty), len(kept), kept))
        name = option.rpartition("__")[2]
        return pl.DataFrame(rows, {name: pl.Float64, "kept": pl.Int32, "columns": pl.List(pl.String)}, orient="row")

    def _select(self, model: Any, columns: list[str]) -> Selection:
        scores = importances(model, norm=1)
        threshold = self._threshold(model, scores)
        # Equal scores may all fall short of their own mean by rounding.
        passing = scores >= (-np.inf if threshold is None else threshold * (1 - _ROUNDING))
        return _best(columns, scores, passing, self.k, threshold=pl.Series([threshold] * len(scores), dtype=pl.Float64))

    def _threshold(self, model: Any, scores: Floats) -> float | None:
        if self.threshold is not None:
            return threshold_value(self.threshold, scores)
        if self.k is not None:
            return None
        # scikit-learn knows which of its models have an L1 penalty.
        selector = sklearn("feature_selection").SelectFromModel(final_model(model), prefit=True)
        return float(selector.fit(scores[None, :]).threshold_)


# The order of the columns may be all that matches them to a fitted estimator, here and in `SelectModel`.
class SelectPermutation(ValidatingSelector, sorts_columns=False):
    """Keep the columns whose shuffling costs a model most, on rows that it was not fitted on.

    In the table, `score` is the mean loss in `scoring`, and `std` its spread over the repeats. With neither `threshold`
    nor `k`, a kept score is over 0. Columns that are nearly copies make each other look useless, so run
    `select_uncorrelated` first. On a LazyFrame it fits when called. With weights, each value is drawn in proportion to
    its row's weight, in place of a shuffle.

    Options:

    - `estimator`: Any scikit-learn estimator. The default is a random forest of depth 8, which takes missing values.
    - `k`: Keep at most this many of the best columns.
    - `repeats`: How many times each column is shuffled in each fold.
    - `threshold`: Keep the columns whose score is over this.
    - `prefit`: If True, judge an estimator that is already fitted, without folds, so give it rows that it has not seen.
      If it was fitted without column names, list `columns` in its order.

    >>> from sklearn.linear_model import LogisticRegression
    >>> frame = pl.DataFrame({"a": range(20), "b": [0, 1] * 10, "y": [0] * 10 + [1] * 10})
    >>> frame.fe.select_permutation(["a", "b"], target="y", estimator=LogisticRegression()).columns
    ['a', 'y']
    """

    repeats: Rounds = 5
    threshold: Finite | None = None
    prefit: bool = False

    def check_options(self) -> None:
        super().check_options()
        _check_prefit(self.prefit, self.estimator)
        if self.prefit and self.cv != SelectPermutation.cv:
            raise FeatureError("prefit=True scores the estimator on all the rows, without folds; leave out `cv`")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if not self.prefit:
            super().check_schema(schema, columns)

    def default_estimator(self, examples: Examples) -> Any:
        return _forest(examples)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        if self.prefit:
            with explaining():
                columns = _fitted_columns(self.estimator, columns)
            losses = self._losses_of_fitted(frame, columns)
        else:
            columns = sorted(columns)
            losses = self._losses_by_folds(frame, columns, context)
        scores = losses.mean(axis=1)
        threshold = self.threshold if self.threshold is not None else 0 if self.k is None else -np.inf
        return _best(columns, scores, scores > threshold, self.k, std=pl.Series(losses.std(axis=1)))

    def _losses_by_folds(self, frame: Frame, columns: Sequence[str], context: Context) -> Floats:
        losses: list[Floats] = []
        with self.trial(frame, columns, self.cv, self.scoring) as trial:
            for train, test in trial.folds:
                context.report(len(losses) / len(trial.folds))
                model = trial.fit(range(len(columns)), train)
                losses.append(self._losses(model, trial.scorer, trial.examples.at(test)))
        return np.asarray(np.mean(losses, axis=0))

    def _losses_of_fitted(self, frame: Frame, columns: Sequence[str]) -> Floats:
        frame, model = read(frame, [*columns, *self.roles.labels]), self.estimator
        labels = self.read_labels(frame)
        examples = Examples.of(frame, columns, labels, self.seed)
        # Two classes have become 0 and 1, but the estimator may know them by their names.
        names = labels.classes.to_list() if labels.classes is not None and labels.kind == "binary" else None
        if names is not None and set(names) == set(getattr(model, "classes_", ())):
            examples = examples._replace(y=np.array(names)[examples.y])
        with examples.explaining():
            scorer = self.scorer(model, examples, self.scoring)

            def score_with_names(model: Any, rows: Examples) -> float:
                named: Any = pl.from_numpy(rows.x, list(columns), orient="row")
                return scorer(model, rows._replace(x=named))

            return self._losses(model, score_with_names if hasattr(model, "feature_names_in_") else scorer, examples)

    def _losses(self, model: Any, scorer: Scorer, held: Examples) -> Floats:
        """For each column and repeat, how much the score falls when that column is shuffled."""

        def score(model: Any, x: Floats, _: Any) -> float:
            return scorer(model, held._replace(x=x))

        baseline = check_defined(np.asarray(scorer(model, held)))
        if held.weights is None:
            options = {"scoring": score, "n_repeats": self.repeats, "random_state": self.seed}
            losses = sklearn("inspection").permutation_importance(model, held.x, held.y, **options).importances
        else:
            losses = baseline - self._redrawn_scores(model, scorer, held, held.weights)
        return np.where(abs(check_defined(losses)) > _ROUNDING * abs(baseline), losses, 0)

    def _redrawn_scores(self, model: Any, scorer: Scorer, held: Examples, weights: Floats) -> Floats:
        """Each row takes the value of one that is drawn by its weight. A shuffle would ignore how common values are."""
        ends, x = np.cumsum(weights), held.x.copy()
        shares = uniform(splitmix64(self.repeats * len(x), self.seed)).reshape(self.repeats, -1)
        donors = np.searchsorted(ends, shares * ends[-1])
        scores = np.empty((x.shape[1], self.repeats))
        for place, column in enumerate(held.x.T):
            for repeat, rows in enumerate(donors):
                x[:, place] = column[rows]
                scores[place, repeat] = scorer(model, held._replace(x=x))
            x[:, place] = column
        return scores


def _forest(examples: Examples) -> Any:
    ensemble = sklearn("ensemble")
    forest = ensemble.RandomForestClassifier if examples.classes else ensemble.RandomForestRegressor
    drawn = None if examples.weights is None else draws(examples)
    # Deeper trees spend their splits on noise, and credit it to the columns with the most distinct values.
    return forest(max_depth=8, max_samples=drawn, n_jobs=pl.thread_pool_size(), **leaf_size(examples, 5))


def _check_prefit(prefit: bool, estimator: Any) -> None:
    if prefit and estimator is None:
        raise FeatureError("prefit=True needs a fitted `estimator`")


def _fitted_columns(estimator: Any, columns: Sequence[str]) -> list[str]:
    """The columns in the order that the estimator was fitted on. Any other set of columns is refused."""
    sklearn("utils.validation").check_is_fitted(estimator)
    names = [str(name) for name in getattr(estimator, "feature_names_in_", columns)]
    for name in sorted(set(names) ^ set(columns)):
        problem = f"must be in both `columns` and the fitted estimator, which has {quote(names)}"
        raise FeatureError(f"{problem}; pass the columns that it was fitted on", column=name)
    if (width := estimator.n_features_in_) != len(names):
        raise FeatureError(f"the estimator was fitted on {width} columns, not {len(names)}; pass those, in order")
    return names


def _penalty_option(estimator: Any) -> str:
    """The name by which `set_params` sets the penalty. That of a scikit-learn pipeline is in its last step."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_penalty_option(last)}"
    for option in ("C", "alpha"):
        if estimator is not None and option in estimator.get_params():
            return option
    raise FeatureError("`penalties` needs an `estimator` that has `alpha` or `C`, such as Lasso()")


def _best(columns: Sequence[str], scores: Floats, passing: Flags, k: int | None, **figures: pl.Series) -> Selection:
    """A selection of the columns that are `passing`, and among the best `k`."""
    ranking = Selection.of(columns, scores, passing, ranks=None, **figures).ranking
    return Selection(ranking=ranking.with_columns(pl.col("selected") & (pl.col("rank") <= (k or len(columns)))))
