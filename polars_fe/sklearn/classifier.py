"""A pipeline that ends in a scorecard, as a scikit-learn classifier or regressor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import validate_data

from polars_fe.columns.names import check_present
from polars_fe.columns.target import is_event
from polars_fe.engine.chain import Chain
from polars_fe.engine.tables import Tables
from polars_fe.errors import FeatureError, error_context
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import Frame, read
from polars_fe.scorecard.step import Scorecard
from polars_fe.segments.state import with_inner
from polars_fe.segments.step import Segmented
from polars_fe.sklearn import Transformer, send_whole
from polars_fe.sklearn.frames import as_columns, is_pandas
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import BinsByColumn


def estimator_class(pipeline: Any) -> type[Transformer]:
    """What a pipeline is to scikit-learn, by its last step. Nothing else here asks whether it ends in a card."""
    members = pipeline._recipe.members
    if members and isinstance(step := members[-1].step, Segmented):
        if isinstance(members[-1], Fitted):
            inner = [segment.steps for segment in members[-1].state.segments]
        else:
            inner = [recipe.members for recipe in getattr(step.pipelines, "by_key", {}).values()]
        kinds = {(_kind_of(own), own[-1].step.roles.target if own else None) for own in inner}
        return kinds.pop()[0] if len(kinds) == 1 else Transformer
    return _kind_of(members)


def _kind_of(members: Sequence[Any]) -> type[Transformer]:
    if not (members and isinstance(card := members[-1].step, Scorecard)):
        return Transformer
    # Before the fit, only the binners tell.
    is_open = card.predicts is None and not isinstance(members[-1], Fitted)
    has_means = any(isinstance(each.step, BinningStep) and each.step.writes_means for each in members)
    return Regressor if card.is_for_amount or (is_open and has_means) else Classifier


class Predictor(Transformer):
    """A `Transformer` that also predicts. `tables` and `history` are as in `transform`.

    It also takes an array, whose columns are those of the fit, or else are named x0, x1 and so on.
    """

    def _frame(self, X: Any, *, fitting: bool) -> pl.DataFrame:
        """Arrays are taken, since `permutation_importance` makes one of a polars frame."""
        if isinstance(X, Frame) or is_pandas(X):
            return super()._frame(X, fitting=fitting)
        is_named = not fitting and hasattr(self, "feature_names_in_")
        options = {"dtype": None if is_named else "numeric", "ensure_min_samples": 2 if fitting else 1}
        frame = as_columns(validate_data(self, X, reset=fitting, ensure_all_finite=False, **options))
        if fitting:
            return frame.rename(lambda place: f"x{place}")
        chain = self.pipeline_._chain
        frame.columns = list(self.feature_names_in_ if is_named else chain.columns[: frame.width])
        for name in self.pipeline_.inputs:
            dtype = chain.dtypes.get(name, pl.Null())
            if dtype.is_temporal():
                raise FeatureError(f"is {dtype}, which an array does not keep; give X as a pandas frame", column=name)
            if dtype == pl.Boolean:
                frame = frame.with_columns(frame[name].cast(pl.Float64).fill_nan(None).cast(dtype))
        return frame


class Regressor(RegressorMixin, Predictor):  # type: ignore[misc]
    """A pipeline that ends in a card for an amount."""

    def predict(self, X: Any, *, tables: Tables = None, history: Any = None) -> Floats:
        with error_context("predict"):
            result = self._result(X, tables, history)
            check_present(["prediction"], result.schema)
        return result["prediction"].to_numpy()


class Classifier(ClassifierMixin, Predictor):  # type: ignore[misc]
    """It reads the `probability` in its pipeline's result. `classes_` ascend, whichever of the two is the event."""

    _event_place: int | None = None
    """Where the event is among `classes_`."""

    @classmethod
    def of(cls, pipeline: Any, tables: Tables) -> Self:
        classifier = super().of(pipeline, tables)
        if (chain := pipeline._recipe.fitted) is not None:
            classifier._keep_classes(_saved_classes(chain))
        return classifier

    def predict_proba(self, X: Any, *, tables: Tables = None, history: Any = None) -> Floats:
        """The probability of each of `classes_`. It is NaN for a row that the card does not score."""
        with error_context("predict"):
            result = self._result(X, tables, history)
            if self._event_place is None:
                remedy = "fit it with a scorecard as its last step, or use `transform`"
                raise FeatureError(f"needs a card, and both values of that card's target; {remedy}")
        of_event = result["probability"].to_numpy()
        return np.column_stack([1 - of_event, of_event] if self._event_place else [of_event, 1 - of_event])

    def decision_function(self, X: Any, *, tables: Tables = None, history: Any = None) -> Floats:
        """The log-odds of `classes_[1]`, whichever way the card's score runs."""
        # Metrics refuse the infinity that a probability of 0 would give.
        logs = np.log(self.predict_proba(X, tables=tables, history=history).clip(np.finfo(float).tiny))
        return np.asarray(logs[:, 1] - logs[:, 0])

    def predict(self, X: Any, *, tables: Tables = None, history: Any = None) -> Any:
        """The more probable of `classes_`."""
        first, second = self.predict_proba(X, tables=tables, history=history).T
        for row in np.flatnonzero(np.isnan(first)):
            problem = f"row {row} of X has no id and no input, so the card gives it no score; leave such rows out"
            raise FeatureError(problem, verb="predict")
        return self.classes_[(second > first).astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _keep(self, pipeline: Any, X: Any, y: Any, frame: pl.DataFrame) -> None:
        super()._keep(pipeline, X, y, frame)
        if not issubclass(estimator_class(pipeline), Classifier):  # `set_params` has taken the card away.
            self._keep_classes(None)
            return
        card: Any = _with_card(pipeline._chain).steps[-1].step
        if card.target in pipeline._chain.written:
            frame = read(pipeline.transform(frame.lazy(), tables=self.tables), [card.target])
        # Where a step makes the target, or recodes it, `y` may have other words for the same outcomes.
        given = frame[card.target] if y is None else as_columns(y).to_series()
        self._keep_classes(_classes_in(given, frame[card.target], card.event) or _saved_classes(pipeline._chain))

    def _keep_classes(self, classes: tuple[Any, Any] | None) -> None:
        """`classes` are the non-event and the event, if they are known."""
        self.__dict__.pop("classes_", None)
        self._event_place = None
        if classes is not None:
            self.classes_, self._event_place = np.array(sorted(classes)), int(classes[1] > classes[0])


send_whole(Classifier)
send_whole(Regressor)


def _classes_in(given: pl.Series, target: pl.Series, event: Any) -> tuple[Any, Any] | None:
    """The value that is `given` for the non-events of `target`, and that for its events, if each has its own."""
    if given.len() != target.len() or given.dtype.is_nested():
        return None
    rows = pl.DataFrame({"given": given, "target": target}).unique().fill_nan(None).drop_nulls()
    if not rows.height == rows["given"].n_unique() == rows["target"].n_unique() == 2:
        return None
    non_event, of_event = rows["given"][is_event(rows["target"], event).arg_sort()]
    return non_event, of_event


def _with_card(chain: Chain) -> Chain:
    """The chain itself, or that of one of its segments."""
    return chain if isinstance(chain.steps[-1].step, Scorecard) else with_inner(chain)[-1]


def _saved_classes(chain: Chain) -> tuple[Any, Any] | None:
    """The non-event and the event of a card, without its rows. Its binners know the first, unless it is 0 or 1."""
    chain = _with_card(chain)
    card: Any = chain.steps[-1].step
    is_zero_or_one = card.event is None
    for fitted in chain.steps:
        if isinstance(fitted.state, BinsByColumn) and fitted.step.roles.target == card.target:
            event = getattr(fitted.step, "event", None)
            for bins in fitted.state.values():
                if bins.non_event is not None and event == card.event:
                    return bins.non_event, event
                is_zero_or_one |= bins.kind == "binary" and event is None and card.event == 1
    if not is_zero_or_one:
        return None
    return (False, True) if chain.dtypes_after(len(chain.steps) - 1).get(card.target) == pl.Boolean else (0, 1)
