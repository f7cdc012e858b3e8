"""What the selectors that fit models share: the model, its folds, its score and its importances."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from polars_fe.columns.names import Schema
from polars_fe.columns.target import Event
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.options import Count, Names, Seed, lost_options
from polars_fe.protocol.roles import Role
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.numerics.estimators import (
    Examples,
    Scorer,
    Split,
    check_estimator,
    check_weight,
    fit_copy,
    scorer_of,
    seeded,
    sklearn,
    splits,
    splits_by_position,
    takes_groups,
)
from polars_fe.steps.select.base import Selector


class Trial(NamedTuple):
    """A model to try on subsets of the rows and columns."""

    examples: Examples
    model: Any
    folds: list[Split]
    scorer: Scorer

    def fit(self, columns: Sequence[int], rows: Integers | slice = slice(None)) -> Any:
        return fit_copy(self.model, self.examples.only(columns).at(rows))

    def score(self, model: Any, columns: Sequence[int], rows: Integers) -> float:
        return float(check_defined(np.asarray(self.scorer(model, self.examples.only(columns).at(rows)))))


class ModelSelector(Selector, targets=frozenset({"classes", "continuous"})):
    """A selector that asks an estimator. Its fit holds the candidates in memory.

    Options:

    - `weight`: The column that says how many rows each row counts for. The estimator and the scorer get it as
      `sample_weight`, and are refused if they take none. In a scikit-learn pipeline, the last step must take it.
    """

    object_options: ClassVar[tuple[str, ...]] = ("estimator",)

    target: str
    estimator: Any = None
    k: Count | None = None
    event: Event | None = None
    weight: str | None = None
    fold_by: Names | None = None
    seed: Seed = 0

    def check_options(self) -> None:
        if self.estimator is not None:
            check_estimator("estimator", self.estimator)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if self.estimator is not None and not lost_options(self):
            check_weight(self.estimator, self.weight)

    def default_estimator(self, examples: Examples) -> Any:
        """A logistic or ridge regression on standardized columns, so that its coefficients compare."""
        linear = sklearn("linear_model")
        imputer, scaler = sklearn("impute").SimpleImputer, sklearn("preprocessing").StandardScaler
        filling = [imputer(keep_empty_features=True)]
        if examples.weights is not None:  # The imputer takes no weights, but the mean of a centred column is 0.
            filling = [scaler(with_std=False), imputer(strategy="constant", keep_empty_features=True)]
        model = linear.LogisticRegression(max_iter=1000) if examples.classes else linear.Ridge()
        return sklearn("pipeline").make_pipeline(*filling, scaler(), model)

    @contextmanager
    def trial(self, frame: Frame, columns: Sequence[str], cv: Any = None, scoring: Any = None) -> Iterator[Trial]:
        """A block with the model, its rows and its folds. Errors of the estimator within it become ours."""
        frame, ids = read(frame, [*columns, *self.roles.fit_only]), self.roles.named(Role.FOLD)
        if takes_groups(cv) and not ids:
            raise FeatureError(f"{type(cv).__name__} needs groups; name them with `fold_by`, or declare the `ids`")
        positional = not (isinstance(cv, int | None) or takes_groups(cv)) or splits_by_position(self.estimator)
        labels = self.read_labels(frame)
        examples = Examples.of(frame, columns, labels, self.seed, ids=ids, shuffle=not positional)
        # The default model's scaler divides by zero on an empty column, which is then filled.
        with examples.explaining(), np.errstate(invalid="ignore" if self.estimator is None else None):
            model = seeded(self.default_estimator(examples) if self.estimator is None else self.estimator, self.seed)
            if isinstance(cv, list | tuple):
                folds = _among_examples(cv, labels.used(frame.height))
            else:
                folds = [] if cv is None else splits(cv, examples, model, self.seed)
            yield Trial(examples, model, folds, self.scorer(model, examples, scoring))

    def scorer(self, model: Any, examples: Examples, scoring: Any) -> Scorer:
        """By default AUC for two classes: where events are rare, accuracy cannot tell a good column from none."""
        ranks = hasattr(model, "decision_function") or hasattr(model, "predict_proba")
        if scoring is None and sklearn("base").is_classifier(model) and ranks and examples.classes == 2:
            scoring = "roc_auc"
        return scorer_of(scoring, self.weight)


class ValidatingSelector(ModelSelector):
    """A selector that scores the estimator on held-out rows.

    Options:

    - `cv`: A number of folds, shuffled by `seed`; a scikit-learn splitter, which gets `fold_by` as its `groups`, or
      else splits the rows in the frame's order; or a list of (train, test) row numbers.
    - `scoring`: A scikit-learn scorer or its name, for the held-out rows. By default it is AUC for two classes, and
      otherwise the estimator's own score.
    """

    object_options = ("estimator", "cv", "scoring")

    cv: Any = 5
    scoring: Any = None

    def check_options(self) -> None:
        super().check_options()
        splits = isinstance(self.cv, list | tuple) and len(self.cv) > 0
        folds = isinstance(self.cv, int) and 2 <= self.cv <= 1000
        if not (folds or splits or hasattr(self.cv, "get_n_splits") or self.cv is type(self).cv):
            wanted = "a number of folds (2 to 1,000), a scikit-learn splitter or a list of (train, test) row numbers"
            raise FeatureError(f"`cv` must be {wanted}; got {quote([self.cv])}")
        if not (isinstance(self.scoring, str | None) or callable(self.scoring)):
            raise FeatureError(f"`scoring` must be a name such as 'roc_auc', or a scorer; got {quote([self.scoring])}")


def final_model(model: Any) -> Any:
    """The fitted model inside a search or a scikit-learn pipeline, if it still sees the same columns."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, sklearn("pipeline").Pipeline):
        return model
    if len(model) > 1:
        names = list(getattr(model, "feature_names_in_", (f"x{index}" for index in range(model.n_features_in_))))
        if list(model[:-1].get_feature_names_out(names)) != names:
            problem = "the estimator's first steps change the columns, so its importances are not theirs"
            raise FeatureError(f"{problem}; use `select_permutation` or `select_sequential`")
    return final_model(model[-1])


def importances(model: Any, *, norm: int) -> Floats:
    """A fitted model's importances, or the size of its coefficients: their `norm` over the classes."""
    model = final_model(model)
    for attribute in ("coef_", "feature_importances_"):
        if hasattr(model, attribute):
            sizes: Floats = np.linalg.norm(np.atleast_2d(getattr(model, attribute)), norm, axis=0)
            return np.nan_to_num(sizes)
    problem = f"{type(model).__name__} has neither `coef_` nor `feature_importances_`"
    raise FeatureError(f"{problem}; use `select_permutation` or `select_sequential`, which take any estimator")


def check_defined(scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        problem = "the score of a fold is undefined, as when it has too few rows or only one class"
        raise FeatureError(f"{problem}; use fewer folds in `cv`, or another `scoring`")
    return scores


def _among_examples(given: Iterable[Any], labelled: Any) -> list[Split]:
    """The user's folds, renumbered from the rows of the frame to the rows that have a target."""
    places = np.where(labelled, np.cumsum(labelled) - 1, -1)
    return [(places[train][labelled[train]], places[test][labelled[test]]) for train, test in given]
