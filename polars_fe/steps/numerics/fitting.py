"""Fitting and scoring a scikit-learn estimator, so that the weights and the ids reach every part of it."""

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from polars_fe.columns.weights import refuse_weight
from polars_fe.errors import FeatureError, optional
from polars_fe.steps.numerics.estimators import sklearn, takes_groups
from polars_fe.steps.numerics.examples import Examples, Split

Scorer = Callable[[Any, Examples], float]

_USUAL_FOLDS = 5
_STOPS_EARLY_ROWS = 10_000
"""Over so many rows, `early_stopping="auto"` holds some out."""
_MOST_DRAWS = 200_000


def check_weight(estimator: Any, weight: str | None) -> None:
    """The last step of a pipeline must take the weight. Of the steps before it, those that can are given it."""
    if weight is not None and not _takes_weight(last := list(_parts(estimator))[-1][1]):
        refuse_weight(weight, f"{type(last).__name__}, whose `fit` takes no `sample_weight`,")


def fit_copy(estimator: Any, examples: Examples) -> Any:
    model = sklearn("base").clone(estimator)
    arguments: dict[str, Any] = {}
    if examples.shares_ids:
        examples, arguments = _keep_ids_together(model, examples)
    if examples.weights is not None:
        arguments |= {f"{path}sample_weight": examples.weights for path, part in _parts(model) if _takes_weight(part)}
    if not arguments:
        return model.fit(examples.x, examples.y)
    # With routing, a pipeline would refuse arguments that name their step.
    with optional("sklearn", extra="models").config_context(enable_metadata_routing=False):
        return model.fit(examples.x, examples.y, **arguments)


def scorer_of(scoring: Any, weight: str | None) -> Scorer:
    """`weight` is the name of the weights' column."""

    def score(model: Any, examples: Examples) -> float:
        scorer = sklearn("metrics").check_scoring(model, scoring)
        if examples.weights is None:
            return float(scorer(model, examples.x, examples.y))
        try:
            return float(scorer(model, examples.x, examples.y, sample_weight=examples.weights))
        except (TypeError, ValueError) as error:
            if "sample_weight" in str(error):
                refuse_weight(weight, "this `scoring`, which takes no `sample_weight`,")
            raise

    return score


def splits(cv: Any, examples: Examples, model: Any, seed: int) -> list[Split]:
    """By a number of folds or a splitter, which gets the ids as `groups`."""
    classifier = sklearn("base").is_classifier(model)
    if isinstance(cv, int):
        return examples.folds(cv, stratified=classifier and examples.classes > 0)
    splitter = copy.deepcopy(sklearn("model_selection").check_cv(cv, examples.y, classifier=classifier))
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter.random_state = seed
    if not (examples.shares_ids or takes_groups(splitter)):
        return list(splitter.split(examples.x, examples.y))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored by TimeSeriesSplit")
        return list(splitter.split(examples.x, examples.y, examples.entities))


def leaf_size(examples: Examples, rows: int) -> dict[str, Any]:
    """The options by which a leaf of a tree holds the evidence of at least so many rows."""
    if examples.weights is None:
        return {"min_samples_leaf": rows}
    return {"min_weight_fraction_leaf": min(rows / examples.seen, 0.5)}


def draws(examples: Examples) -> int:
    """How many rows a tree of a forest draws, each by its weight."""
    return min(round(examples.seen), max(len(examples.y), _MOST_DRAWS))


def _parts(model: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The steps of a pipeline, each with the prefix of its arguments; or else the estimator itself."""
    if not isinstance(model, sklearn("pipeline").Pipeline):
        yield path, model
        return
    for name, step in model.steps:
        if hasattr(step, "fit"):
            yield from _parts(step, f"{path}{name}__")


def _takes_weight(model: Any) -> bool:
    # A search of options hands `sample_weight` to its scorer and to its estimator.
    is_search = hasattr(model, "refit") and hasattr(model, "estimator")
    return bool(sklearn("utils.validation").has_fit_parameter(model.estimator if is_search else model, "sample_weight"))


def _keep_ids_together(model: Any, examples: Examples) -> tuple[Examples, dict[str, Any]]:
    """Set the folds that the model would make for itself. Gives the rows to fit on, and the arguments of `fit`."""
    if _stops_early(model, examples) and sklearn("utils.validation").has_fit_parameter(model, "X_val"):
        train, test = examples.folds(max(round(1 / model.validation_fraction), 2), stratified=examples.classes > 0)[0]
        model.set_params(early_stopping=True)
        held = examples.at(test)
        return examples.at(train), {"X_val": held.x, "y_val": held.y, "sample_weight_val": held.weights}
    for _, part in _parts(model):
        if _stops_early(part, examples):
            problem = f"{type(part).__name__} stops early by rows that it picks itself, which would split an id's rows"
            raise FeatureError(f"{problem}; turn its early stopping off, or give this step `fold_by=None`")
        cv = part.get_params(deep=False).get("cv", "none")
        if isinstance(cv, int | None) or takes_groups(cv):
            part.set_params(cv=splits(cv or _USUAL_FOLDS, examples, model, 0))
    return examples, {}


def _stops_early(model: Any, examples: Examples) -> bool:
    options = model.get_params(deep=False)
    stops = options.get("early_stopping", options.get("n_iter_no_change") is not None)
    holds_out = isinstance(options.get("validation_fraction"), float)
    return holds_out and (len(examples.y) > _STOPS_EARLY_ROWS if stops == "auto" else bool(stops))
