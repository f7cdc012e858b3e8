"""Learning a chain of steps once, and applying it to other data."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import polars as pl

from polars_fe.columns.names import Columns, check_choice
from polars_fe.engine import scoring
from polars_fe.engine.tables import Tables, chain_with
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.pipeline.cards import CardChanges
from polars_fe.pipeline.columns import ColumnLists
from polars_fe.pipeline.display import Display
from polars_fe.pipeline.exports import Exports
from polars_fe.pipeline.pieces import Pieces
from polars_fe.pipeline.watching import Watching
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.runtime.progress import progress_bar
from polars_fe.step.call import Call
from polars_fe.step.declared import left_open
from polars_fe.step.options import bound
from polars_fe.step.protocol import Fitted, Step
from polars_fe.storage import file


class Pipeline(Display, ColumnLists, CardChanges, Watching, Exports, Pieces):
    """Steps that learn once, apply to other data and save as JSON. Each verb returns a new, unfitted pipeline.

    `target` is the outcome, and `event` its value that counts as 1. `weight` says how many rows a row stands for, `ids`
    name the rows, and `time` orders them. A step takes these unless it names its own, and selectors skip them.

    >>> train, new = pl.DataFrame({"x": [0, 10, None], "bad": [0, 1, 0]}), pl.DataFrame({"x": [None, 20]})
    >>> pipe = fe.Pipeline(target="bad").impute_mean(cs.numeric()).scale_minmax(cs.numeric()).fit(train)
    >>> pipe.transform(new)["x"].to_list()
    [0.5, 2.0]
    """

    def add(self, step: Step[Any], columns: Columns | None = None, **options: Any) -> Self:
        """A new, unfitted pipeline that ends in a `step` of your own, applied to `columns` if it takes any.

        Its options for a target, event, weight, time or folds take what the pipeline declares, if they are None.
        `options` replace the step's own, and so `weight=None` here keeps the declared weight away.
        """
        with error_context("add"):
            if not isinstance(step, Step):
                raise FeatureError(f"needs an instance of a subclass of fe.Step; got {quote([step])}")
            bound(type(step), **contents(step) | options)
            given = [*options, *(option for option, value in contents(step).items() if value is not None)]
            chosen = None if columns is None else check_choice(columns)
            return self._run(Call(step.changed(**options), chosen, left_open(type(step), given)).under(self._declared))

    @property
    def steps(self) -> Sequence[Fitted[Any]]:
        """The fitted steps. `steps[i].table()` is what one learned."""
        return self._chain.steps

    def transform(self, frame: FrameT, *, history: Frame | None = None, tables: Tables = None) -> FrameT:
        """Apply what was learned. On a LazyFrame this only extends the plan, which streams.

        Columns come in the fitted order, and then any others. A label is prepared only if the frame has its sources.

        Ordered verbs (windows, forward fills) also see the rows of `history`, which are not returned. It needs only the
        columns that feed those verbs, and the ids, by which a row that is also in `frame` counts once. Rows later than
        training need it, if a window reaches back there. An empty frame says that there is no past. `tables` are as in
        `fit`.

        >>> old, new = pl.DataFrame({"month": [1, 2], "bad": [1, 1]}), pl.DataFrame({"month": [3]})
        >>> pipe = fe.Pipeline().window_stats("bad", time="month", windows=[12], stats=["sum"]).fit(old)
        >>> pipe.transform(new, history=old).to_dicts()
        [{'month': 3, 'bad_sum_12': 2.0}]
        """
        with error_context("transform"):
            check_frame(frame)
            plan = scoring.transform(chain_with(self._chain, tables, labels=False), frame, history)
            if isinstance(frame, pl.LazyFrame) or not any(each.step.costly for each in self.steps):
                return like(frame, plan)
            with progress_bar("transform", rows=frame.height):
                return like(frame, plan)

    def transform_one(self, record: Mapping[str, Any], *, tables: Tables = None) -> dict[str, Any]:
        """`transform` of one row, given as the dict `record`, in microseconds. Threads may share a pipeline.

        None and NaN are missing, and a key that is absent is an error. A pipeline with a step that has no operations
        runs on a frame of one row, which takes milliseconds. `tables` are as in `fit`.

        >>> fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]})).transform_one({"id": 7, "x": None})
        {'x': 2.5, 'id': 7}
        """
        chain = self._chain if tables is None else chain_with(self._chain, tables, labels=False)
        scorer: Callable[[Mapping[str, Any]], dict[str, Any]] | None = chain.remembered("record", None)
        if scorer is None:
            from polars_fe.export.record import RecordScorer

            chain.remember("record", None, scorer := RecordScorer(chain))
        return scorer(record)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the steps on `frame`, last first. Each must have an inverse."""
        with error_context("inverse_transform"):
            check_frame(frame)
            return like(frame, scoring.inverse(self._chain, frame.lazy()))

    def to_sklearn(self, *, tables: Tables = None) -> Any:
        """These steps as an unfitted scikit-learn transformer, which takes `y` as their target.

        `tables` are as in `fit`.

        >>> transformer = fe.Pipeline().bin_optimal("x", target="bad").to_sklearn().set_params(bin_optimal__max_bins=2)
        >>> transformer.fit_transform(pl.DataFrame({"x": [1, 2, 8, 9]}), [0, 0, 1, 1]).to_dict(as_series=False)
        {'x': [0, 0, 1, 1]}
        """
        from polars_fe.sklearn import Transformer

        return Transformer(self, tables)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted pipeline as one JSON file at `path`. An existing file is replaced whole or not at all."""
        with error_context("save"):
            file.save(self._chain, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the pipeline that was saved at `path`.

        No code in the file is run. Selectors come back as the names that they matched.
        """
        with error_context("load"):
            return cls._of(file.load(path))
