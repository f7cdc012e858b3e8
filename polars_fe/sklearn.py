"""A pipeline as a scikit-learn transformer."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.core.call import Call
from polars_fe.core.columns import check_choice, check_present
from polars_fe.core.errors import FeatureError, blame, optional, quote
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import Frame, collect, frame_of, scratch_name
from polars_fe.core.records import contents
from polars_fe.pipeline import Pipeline

optional("sklearn", extra="models")

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin, clone  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402


class Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What `Pipeline.to_sklearn` gives. It fits a copy of `pipeline`, which it keeps as `pipeline_`.

    Each step's `columns` and options are parameters, as in `bin_optimal__max_bins`. A verb that repeats is numbered
    from 1: `bin_optimal-2__max_bins`. The result is the kind of frame that came in, unless `set_output` names one.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` and `sample_weight` become the steps' `target` and `weight` columns, row by row."""
        frame = self._labelled(X, y, sample_weight)
        self._keep(_pipeline_of(self.pipeline._calls).fit(frame, progress=False), X, frame)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give cross-fitted features for every row of `X`, even one that a step drops from the fit."""
        frame, pipeline = self._labelled(X, y, sample_weight), _pipeline_of(self.pipeline._calls)
        if any(call.step.drops_rows for call in pipeline._calls):
            result = _with_dropped_rows(pipeline.fit(frame, progress=False).steps, frame)
        else:
            result = pipeline.fit_transform(frame, progress=False)
        self._keep(pipeline, X, frame)
        return self._features(result, X)

    def transform(self, X: Any) -> Any:
        """The columns of `get_feature_names_out`, in that order."""
        check_is_fitted(self)
        with blame("transform"):
            return self._features(self.pipeline_.transform(_as_frame(X)), X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        if input_features is not None and list(input_features) != list(self.feature_names_in_):
            fitted = quote(self.feature_names_in_)
            raise FeatureError(f"`input_features` must be the fitted columns, {fitted}; got {quote(input_features)}")
        return np.array(self._names_out, dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = {"pipeline": self.pipeline}
        if deep:
            for name, call in _named(self.pipeline._calls).items():
                params |= {f"{name}__{option}": value for option, value in _options(call).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """The pipeline is replaced, never changed. The options of one step are checked together."""
        calls = _named(params.pop("pipeline", self.pipeline)._calls)
        changes: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in params.items():
            name, _, option = key.partition("__")
            if name not in calls:
                problem = f"{key!r} names no step; start it with one of {quote(calls, len(calls))}"
                raise FeatureError(problem, verb="set_params")
            changes[name][option] = value
        self.pipeline = _pipeline_of([_changed(call, changes[name]) for name, call in calls.items()])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _named_by(self, option: str) -> list[str]:
        names = (getattr(call.step, option, None) for call in self.pipeline._calls)
        return sorted({name for name in names if name is not None})

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> pl.DataFrame:
        with blame("fit"):
            frame = _as_frame(X)
            if y is not None and (targets := self._named_by("target")):
                frame = _with_label(frame, "y", y, targets)
            if sample_weight is not None:
                if not (weights := self._named_by("weight")):
                    raise FeatureError('no step would use `sample_weight`; give those that should weight="weight"')
                frame = _with_label(frame, "sample_weight", sample_weight, weights)
        return frame

    def _keep(self, pipeline: Pipeline, X: Any, frame: pl.DataFrame) -> None:
        schema = dict(frame.schema)
        for fitted in pipeline.steps:
            schema = fitted.layout(schema)
        labels = {*self._named_by("target"), *self._named_by("weight")}
        self.pipeline_ = pipeline
        self._names_out = [name for name in schema if name not in labels]
        self.n_features_in_ = len(X.collect_schema() if isinstance(X, Frame) else X.columns)
        self.feature_names_in_ = np.array(frame.columns[: self.n_features_in_], dtype=object)

    def _features(self, result: pl.DataFrame, X: Any) -> Any:
        check_present(self._names_out, result.schema)
        result = result.select(cs.by_name(self._names_out))
        # scikit-learn would convert between the libraries through one array, and lose the dtypes.
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if isinstance(X, Frame):
            return result.to_pandas() if wanted == "pandas" else result
        return result if wanted == "polars" else result.to_pandas().set_axis(X.index)


def _pipeline_of(calls: Sequence[Call]) -> Pipeline:
    pipeline = Pipeline()
    for call in calls:
        pipeline = pipeline.add(*call)
    return pipeline


def _named(calls: Sequence[Call]) -> dict[str, Call]:
    """Named as by scikit-learn's `make_pipeline`."""
    totals, seen, named = Counter(call.step.verb for call in calls), Counter[str](), {}
    for call in calls:
        verb = call.step.verb
        seen[verb] += 1
        named[verb if totals[verb] == 1 else f"{verb}-{seen[verb]}"] = call
    return named


def _options(call: Call) -> dict[str, Any]:
    """With those of any estimator among them."""
    options = {"columns": call.columns, **contents(call.step)}
    for name in call.step.object_options:
        if hasattr(options[name], "get_params"):
            options |= {f"{name}__{key}": value for key, value in options[name].get_params().items()}
    return options


def _changed(call: Call, changes: Mapping[str, Any]) -> Call:
    with blame(call.step.verb):
        known = {"columns": call.columns, **contents(call.step)}
        options = {key: value for key, value in changes.items() if key in known}
        for key in (key for key in changes if key not in known):
            name, _, inner = key.partition("__")
            owner = options.get(name, known.get(name))
            if not hasattr(owner, "get_params"):
                raise FeatureError(f"has no option {key!r}; choose from {quote(known, len(known))}")
            options[name] = clone(owner).set_params(**{inner: changes[key]})
        columns = options.pop("columns", call.columns)
        return Call(call.step.changed(**options), None if columns is None else check_choice(columns))


def _is_pandas(data: object) -> bool:
    return hasattr(data, "iloc")


def _as_frame(X: Any) -> pl.DataFrame:
    if isinstance(X, Frame):
        return collect(X)
    if _is_pandas(X) and X.ndim == 2:
        return pl.DataFrame(pl.from_pandas(X))
    remedy = 'after another transformer, call its set_output(transform="polars")'
    raise FeatureError(f"X must be a polars or pandas frame, as steps name columns; got {type(X).__name__}. {remedy}")


def _with_label(frame: pl.DataFrame, argument: str, values: Any, names: Sequence[str]) -> pl.DataFrame:
    """One column of `values` takes the one name that there is. Several are matched by their own names."""
    given = _as_columns(values)
    if given.height != frame.height:
        raise FeatureError(f"`{argument}` has {given.height:,} rows but X has {frame.height:,}; give one for each")
    if given.width == len(names) == 1:
        return frame.with_columns(given.to_series().alias(names[0]))
    if not set(names) <= set(given.columns):
        problem = f"the steps name {quote(names)}, but `{argument}` has {given.width} column(s)"
        raise FeatureError(f"{problem}; give it as a frame with those names")
    return frame.with_columns(given[name] for name in names)


def _as_columns(values: Any) -> pl.DataFrame:
    if isinstance(values, pl.Series) or (_is_pandas(values) and values.ndim == 1):
        values = values.to_frame()
    if isinstance(values, Frame) or _is_pandas(values):
        return _as_frame(values)
    array = np.asarray(values)
    columns = array.T if array.ndim == 2 else [array]
    return frame_of(pl.Series(str(place), _without_objects(each)) for place, each in enumerate(columns))


def _without_objects(array: Any) -> Any:
    """pandas leaves NaN for the missing values of an array of text."""
    return [value if value == value else None for value in array] if array.dtype == object else array


def _with_dropped_rows(steps: Sequence[Fitted[Any]], frame: pl.DataFrame) -> pl.DataFrame:
    """Every row, in order: as a training row in the steps that learned from it, and as a new row once dropped.

    Plain `transform` would not do for a dropped row, whose label an earlier step may have learned.
    """
    training, rows = frame, np.arange(frame.height)
    for fitted in steps:
        if fitted.step.drops_rows:
            index = scratch_name("row", training.schema)
            training = fitted.transform_training(training.with_row_index(index))
            rows, training = rows[training[index].to_numpy()], training.drop(index)
        else:
            training = fitted.transform_training(training)
        sources = np.arange(frame.height)
        sources[rows] = frame.height + np.arange(len(rows))
        frame = training if len(rows) == frame.height else pl.concat([fitted.transform(frame), training])[sources]
    return frame
