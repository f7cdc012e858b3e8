"""A pipeline as a scikit-learn transformer.

`Pipeline.to_sklearn` imports this module, so this module does not import `Pipeline`: it knows one by its `Recipe`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self
from uuid import uuid4

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import as_list, check_choice, check_present
from polars_fe.engine.recipe import Recipe
from polars_fe.engine.tables import Tables, calls_with, chain_with, checked_tables
from polars_fe.errors import FeatureError, error_context, optional, quote
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.call import Call, step_names
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Fitted, planned_outputs
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame
from polars_fe.scorecard.sources import writes_woe
from polars_fe.sklearn.frames import as_frame, categories_of, is_pandas, to_pandas, with_label
from polars_fe.sklearn.history import TrainingRows
from polars_fe.sklearn.training import training_features

optional("sklearn", extra="models")

from joblib.externals.loky.backend.reduction import register  # type: ignore[import-untyped]  # noqa: E402
from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin, clone  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402


class Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What `Pipeline.to_sklearn` gives. It fits a copy of `pipeline`, which it keeps as `pipeline_`.

    That of a fitted pipeline is fitted already. As with any estimator, `fit` learns again and `clone` is unfitted.

    Each step's `columns` and options are parameters, as in `bin_optimal__max_bins`. A verb that repeats is numbered
    from 1: `bin_optimal-2__max_bins`. A step that is set to `"passthrough"` is switched off, and the parameter of that
    name lists such steps. The result is the kind of frame that came in, unless `set_output` names one.

    A pickle holds no `tables`, and only the training rows that the windows of later rows can reach.
    """

    _is_wrapped = False

    def __init__(self, pipeline: Any, tables: Tables = None, passthrough: Sequence[str] = ()) -> None:
        self.pipeline, self.tables, self.passthrough = pipeline, tables, passthrough

    @classmethod
    def of(cls, pipeline: Any, tables: Tables) -> Self:
        """With what the pipeline has learned, if anything. The constructor must leave that out, for `clone`."""
        transformer = cls(pipeline, tables)
        if (chain := pipeline._recipe.fitted) is not None:
            transformer.pipeline_, transformer._is_wrapped = copy(pipeline), True
            transformer.feature_names_in_ = np.array(pipeline.inputs, dtype=object)
            transformer.n_features_in_ = len(pipeline.inputs)
            transformer._made, transformer._training = [], None
            transformer._categories = categories_of(chain, None, None)
        return transformer

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` and `sample_weight` become the steps' `target` and `weight` columns, row by row."""
        frame = self._labelled(X, y, sample_weight)
        self._keep(self._unfitted().fit(frame, tables=self.tables, progress=False), X, y, frame)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give every row of `X` its features out of fold, WOE too, even if a step drops it from the fit."""
        frame, pipeline = self._labelled(X, y, sample_weight), self._unfitted()
        recipe = self._recipe()
        if any(call.step.traits.drops_rows or writes_woe(call.step) for call in recipe.calls):
            pipeline.fit(frame, tables=self.tables, progress=False)
            result = training_features(pipeline._with_tables(self.tables).steps, frame, as_list(recipe.declared.ids))
        else:
            result = pipeline.fit_transform(frame, tables=self.tables, progress=False)
        self._keep(pipeline, X, y, frame)
        return self._features(result, X)

    def transform(self, X: Any, *, tables: Tables = None, history: Any = None) -> Any:
        """The columns of `get_feature_names_out`, in that order.

        For this call, `tables` take the place of those of the same names. Windows see the rows of `history`, or else
        those that this transformer was fitted on.
        """
        with error_context("transform"):
            return self._features(self._result(X, tables, history), X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        # A pipeline that was fitted elsewhere has seen no `X`, so any will do that has its inputs.
        if input_features is None or (self._is_wrapped and set(self.feature_names_in_) <= set(input_features)):
            return np.array(self.pipeline_.features, dtype=object)
        fitted = list(getattr(self, "feature_names_in_", input_features))
        if list(input_features) != fitted or len(fitted) != self.n_features_in_:
            problem = f"`input_features` must be the fitted columns, {quote(self.pipeline_._chain.columns)}"
            raise FeatureError(f"{problem}; got {quote(input_features)}")
        # scikit-learn makes up names for columns whose labels are not text.
        names = dict(zip(self.pipeline_._chain.columns, input_features, strict=False))
        return np.array([names.get(name, name) for name in self.pipeline_.features], dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = {"pipeline": self.pipeline, "tables": self.tables, "passthrough": self.passthrough}
        if deep and _is_pipeline(self.pipeline):
            for name, call in _named_calls(self.pipeline._recipe.calls).items():
                params[name] = "passthrough" if name in as_list(self.passthrough) else call
                params |= {f"{name}__{option}": value for option, value in _options_of(call).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """The pipeline is replaced, never changed. The options of one step are checked together."""
        # Another pipeline comes with all its steps on, as do the new `steps` of a scikit-learn Pipeline.
        off = params.pop(
            "passthrough", self.passthrough if params.get("pipeline", self.pipeline) is self.pipeline else ()
        )
        pipeline = params.pop("pipeline", self.pipeline)
        self.tables = params.pop("tables", self.tables)
        if params:
            calls = _named_calls(pipeline._recipe.calls)
            changes: dict[str, dict[str, Any]] = defaultdict(dict)
            for key, value in params.items():
                name, _, option = key.partition("__")
                if name not in calls:
                    problem = f"{key!r} names no step; start it with one of {quote(calls, len(calls))}"
                    raise FeatureError(problem, verb="set_params")
                if key != name:
                    changes[name][option] = value
                elif value is None or (isinstance(value, str) and value == "passthrough"):
                    off = tuple(dict.fromkeys([*as_list(off), name]))
                else:
                    calls[name] = _as_call(name, value, calls[name]).under(pipeline._recipe.declared)
                    off = tuple(each for each in as_list(off) if each != name)
            new_calls = [_with_parameters(call, changes[name]) for name, call in calls.items()]
            pipeline = pipeline._with(pipeline._recipe.with_calls(new_calls))
        self.pipeline, self.passthrough = pipeline, off
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.tables is not None:
            # joblib's cache knows a transformer by its pickle, which must not pass for that of one with other tables.
            state |= {"tables": None, "_pickle": uuid4().int}
        if state.get("_training") is not None:
            state["_training"] = state["_training"].recent(self.pipeline_._chain)
        return state

    def __copy__(self) -> Any:
        return _restored(type(self), dict(vars(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _restored(type(self), deepcopy(dict(vars(self)), memo))

    def _frame(self, X: Any, *, fitting: bool) -> pl.DataFrame:
        return as_frame(X)

    def _result(self, X: Any, tables: Tables, history: Any) -> pl.DataFrame:
        """All that the fitted pipeline makes of `X`."""
        check_is_fitted(self)
        frame = self._frame(X, fitting=False).drop(cs.by_name(self._made, require_all=False))
        self._check_tables(list(self.pipeline_.tables) if tables is None else [])
        tables = {**checked_tables(self.tables), **checked_tables(tables)}
        if self._training is None or history is not None:
            past = history if history is None or isinstance(history, Frame) else as_frame(history)
            result: pl.DataFrame = self.pipeline_.transform(frame, tables=tables, history=past)
            return result
        return self._training.transform(chain_with(self.pipeline_._chain, tables, labels=False), frame)

    def _check_tables(self, names: Sequence[str]) -> None:
        if names and self.tables is None:
            remedy = f"give them with `set_params(tables={{{names[0]!r}: frame}})`, which keeps what was fitted"
            raise FeatureError(f"needs the rows of {quote(names)}, which a pickle leaves out; {remedy}")

    def _recipe(self) -> Recipe:
        """The steps of `pipeline` that are on, without anything that they have learned."""
        if not _is_pipeline(self.pipeline):
            raise FeatureError(f"`pipeline` must be an fe.Pipeline; got {quote([self.pipeline])}")
        recipe: Recipe = self.pipeline._recipe
        if recipe.frozen is not None:
            remedy = "to keep what they learned, put `FrozenEstimator(pipe.to_sklearn())` before the other steps"
            raise FeatureError(f"has frozen steps, but scikit-learn refits every step; {remedy}")
        calls, off = _named_calls(recipe.calls), as_list(self.passthrough)
        if unknown := [name for name in off if name not in calls]:
            raise FeatureError(f"`passthrough` has {quote(unknown)}; choose from {quote(calls, len(calls))}")
        return recipe.with_calls([call for name, call in calls.items() if name not in off])

    def _unfitted(self) -> Any:
        return self.pipeline._with(self._recipe())

    def _named(self, role: Role) -> list[str]:
        """The columns that the pipeline or any step names as a target, or as a weight."""
        recipe = self._recipe()
        names = set(as_list(recipe.declared.target if role is Role.TARGET else recipe.declared.weight))
        for call in recipe.calls:
            names.update(call.step.roles.named(role))
        return sorted(names)

    def _made_targets(self, frame: pl.DataFrame) -> list[str]:
        """The targets that a step makes from other columns or tables. `y` does not stand for those."""
        targets, schema = self._named(Role.TARGET), frame.schema
        made, read_first = list[str](), set[str]()
        for call in calls_with(self._recipe().calls, self.tables):
            with suppress(FeatureError):  # The fit will raise it, unless an earlier step makes the column.
                step, columns = call.resolve(schema, targets)
                own = {name: schema.get(name, pl.Float64()) for name in step.roles.inputs(columns)}
                read_first.update(own)
                written = {output.name for output in planned_outputs(step, own, columns)}
                made += [name for name in targets if name in written - read_first]
        return made

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> pl.DataFrame:
        """`X` as a polars frame, with `y` and `sample_weight` under the names that the steps use."""
        with error_context("fit"):
            frame = self._frame(X, fitting=True)
            self._check_tables(
                [str(call.step.table) for call in self._recipe().calls if isinstance(call.step, TableStep)]
            )
            made = self._made_targets(frame)
            frame = frame.drop(cs.by_name(made, require_all=False))
            if y is not None and (targets := [name for name in self._named(Role.TARGET) if name not in made]):
                frame = with_label(frame, "y", y, targets)
            if sample_weight is not None:
                if not (weights := self._named(Role.WEIGHT)):
                    raise FeatureError('no step would use `sample_weight`; declare it, as in Pipeline(weight="weight")')
                frame = with_label(frame, "sample_weight", sample_weight, weights)
        return frame

    def _keep(self, pipeline: Any, X: Any, y: Any, frame: pl.DataFrame) -> None:
        """Set the attributes of a fitted transformer."""
        self.pipeline_, self._is_wrapped = pipeline, False
        if isinstance(X, Frame) or is_pandas(X):
            labels = list(X.collect_schema() if isinstance(X, Frame) else X.columns)
            self.n_features_in_ = len(labels)
            self.__dict__.pop("feature_names_in_", None)
            if all(isinstance(label, str) for label in labels):
                self.feature_names_in_ = np.array(labels, dtype=object)
        self._made = self._made_targets(frame)
        self._training = TrainingRows.of(pipeline._chain, frame)
        self._categories = categories_of(pipeline._chain, X, pipeline.transform(frame.lazy(), tables=self.tables))

    def _features(self, result: pl.DataFrame, X: Any) -> Any:
        features = self.pipeline_.features
        check_present(features, result.schema)
        result = result.select(cs.by_name(features))
        # scikit-learn would convert between the libraries through one array, and lose the dtypes.
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if wanted == "polars" or not (is_pandas(X) or wanted == "pandas"):
            return result
        untouched = set(features) - self.pipeline_._chain.made
        return to_pandas(result, X if is_pandas(X) else None, untouched, self._categories)


def _restored(cls: Any, state: dict[str, Any]) -> Any:
    transformer = cls.__new__(cls)
    vars(transformer).update(state)
    return transformer


def send_whole(cls: type) -> None:
    """To and from the worker processes of `n_jobs`, an estimator of this class goes with its tables and rows."""
    register(cls, lambda estimator: (_restored, (cls, vars(estimator))))


send_whole(Transformer)


def _is_pipeline(value: object) -> bool:
    return isinstance(getattr(value, "_recipe", None), Recipe)


def _named_calls(calls: Sequence[Call]) -> dict[str, Call]:
    return dict(zip(step_names([call.step for call in calls]), calls, strict=True))


def _as_call(name: str, value: object, old: Call) -> Call:
    """What a step is set to, which switches it on. It keeps its verb, on which the names of steps depend."""
    if not (isinstance(value, Call | Fitted) and type(value.step) is type(old.step)):
        problem = f'`{name}` must be "passthrough", or a step of its verb such as pipe[{name!r}]; got {quote([value])}'
        raise FeatureError(problem, verb="set_params")
    return value if isinstance(value, Call) else Call(value.step, value.columns or old.columns)


def _options_of(call: Call) -> dict[str, Any]:
    """The parameters of one step: its columns, its options, and the parameters of any option that is an estimator."""
    options = {"columns": call.columns, **contents(call.step)}
    for name in call.step.object_options:
        if hasattr(options[name], "get_params"):
            options |= {f"{name}__{key}": value for key, value in options[name].get_params().items()}
    return options


def _with_parameters(call: Call, changes: Mapping[str, Any]) -> Call:
    with error_context(call.step.verb):
        known = {"columns": call.columns, **contents(call.step)}
        options = {key: value for key, value in changes.items() if key in known}
        for key in changes:
            if key in known:
                continue
            name, _, inner = key.partition("__")
            owner = options.get(name, known.get(name))
            if not hasattr(owner, "get_params"):
                raise FeatureError(f"has no option {key!r}; choose from {quote(known, len(known))}")
            options[name] = clone(owner).set_params(**{inner: changes[key]})
        columns = options.pop("columns", call.columns)
        chosen = None if columns is None else check_choice(columns)
        inherited = tuple(option for option in call.inherited if option not in options)
        return Call(replace(call.step, **options), chosen, inherited)
