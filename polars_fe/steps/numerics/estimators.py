"""Checking and copying a scikit-learn estimator, and explaining what it refuses."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from polars_fe.errors import FeatureError, optional, quote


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
    return any(not isinstance(value, int | str | None) and not takes_groups(value) for value in splitters)


def takes_groups(splitter: Any) -> bool:
    """Whether it splits by `groups`, as `GroupKFold` does."""
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with `seed` for every `random_state` that was left open."""
    model = sklearn("base").clone(estimator)
    unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unset, seed))
