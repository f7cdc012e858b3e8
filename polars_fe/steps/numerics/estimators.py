"""Checking, fitting and scoring a scikit-learn estimator, so that the weights and the ids reach every part of it."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import inflation, refuse_weight
from polars_fe.errors import FeatureError, optional, quote
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.protocol.bases.matrix import as_matrix
from polars_fe.steps.numerics.draws import Fingerprints
from polars_fe.steps.numerics.folds import entity_keys

Split = tuple[Integers, Integers]
"""The rows to train on and the rows to score."""


_USUAL_FOLDS = 5
_STOPS_EARLY_ROWS = 10_000
"""Over so many rows, `early_stopping="auto"` holds some out."""
_MOST_DRAWS = 200_000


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
    """Check that `step.model` is one of the `built_in` names, or else an estimator without `their_options`."""
    if isinstance(step.model, str):
        if step.model not in built_in:
            raise FeatureError(f"`model` must be {quote(built_in)} or a scikit-learn estimator; got {step.model!r}")
        return
    check_estimator("model", step.model)
    for option in their_options:
        if getattr(step, option) != getattr(type(step), option):
            raise FeatureError(f"`{option}` does not change an estimator; set it on `model` itself")


def splits_by_position(estimator: Any) -> bool:
    """Whether the estimator holds a splitter, such as `TimeSeriesSplit`, to which the order of the rows matters."""
    options = estimator.get_params() if hasattr(estimator, "get_params") else {}
    splitters = (value for name, value in options.items() if name.rpartition("__")[2] == "cv")
    return any(not isinstance(value, int | str | None) and not takes_groups(value) for value in splitters)


def takes_groups(splitter: Any) -> bool:
    """Whether the splitter splits by `groups`, as `GroupKFold` does."""
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with `seed` for every `random_state` that was left open."""
    model = sklearn("base").clone(estimator)
    unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unset, seed))


class Examples(NamedTuple):
    """The rows that an estimator learns from: those with a target, and a weight over 0."""

    columns: Sequence[str]
    x: Floats
    y: NDArray[Any]
    classes: int
    """How many classes the target has; 0 if it is continuous."""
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
        """Read the examples of a frame. With `shuffle`, their order follows from their values and `seed` alone."""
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
        """Split the rows, dealing whole entities out in turn. If `stratified`, rarer classes are dealt first."""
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


Scorer = Callable[[Any, Examples], float]


def _outcomes(labels: Labels) -> NDArray[Any]:
    if labels.classes is None:
        return labels.numbers()
    codes, dtype = labels.numbers().astype(np.int64), labels.classes.dtype
    # The estimator may name classes in `class_weight`, or be a regressor of whole numbers.
    named = labels.kind == "classes" and (dtype.is_integer() or kind_of(dtype) == "text")
    return np.array(labels.classes.to_list())[codes] if named else codes


def _ranks(values: Integers) -> Integers:
    """The rank of each value, from 0. Equal values are ranked by position."""
    return np.argsort(np.argsort(values, kind="stable"))


def check_weight(estimator: Any, weight: str | None) -> None:
    """The last step of a pipeline must take the weight. Of the steps before it, those that can are given it."""
    if weight is not None and not _takes_weight(last := list(_parts(estimator))[-1][1]):
        refuse_weight(weight, f"{type(last).__name__}, whose `fit` takes no `sample_weight`,")


def fit_copy(estimator: Any, examples: Examples) -> Any:
    """Fit a copy of the estimator, with the weights, and with folds that keep each id's rows together."""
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
    """A function that scores a model on weighted examples. `weight` is the column's name, for an error."""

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
    """The splits that `cv` makes. It is a number of folds, or a splitter that gets the ids as `groups`."""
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
