"""Learning a chain of steps once, and applying it to other data."""

import os
import textwrap
from collections.abc import Sequence
from typing import Any, Literal, Self

import polars as pl
from tqdm import tqdm

from polars_fe import storage
from polars_fe.core.call import Call
from polars_fe.core.columns import Columns, check_choice
from polars_fe.core.errors import FeatureError, blame, optional, quote
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import Frame, FrameT, check_frame, like
from polars_fe.core.history import transform_with_history
from polars_fe.core.lineage import Lineage
from polars_fe.core.options import Names, SqlDialect, checked
from polars_fe.core.step import Context, Step
from polars_fe.reports import monitoring
from polars_fe.reports.grouping import By
from polars_fe.verbs import PipelineVerbs

Progress = bool | Literal["auto"]

_SECONDS_BEFORE_PROGRESS = 2


class Pipeline(PipelineVerbs):
    """Steps that learn once, apply to other data and save as JSON. Each verb returns a new, unfitted pipeline.

    >>> train, new = pl.DataFrame({"x": [0, 10, None]}), pl.DataFrame({"x": [None, 20]})
    >>> pipe = fe.Pipeline().impute_mean("x").scale_minmax("x").fit(train)
    >>> pipe.transform(new)["x"].to_list()
    [0.5, 2.0]
    """

    def __init__(self) -> None:
        self._calls: tuple[Call, ...] = ()
        self._steps: tuple[Fitted[Any], ...] | None = None
        self._traced: Lineage | None = None

    def add(self, step: Step[Any], columns: Columns | None = None) -> Self:
        """A new, unfitted pipeline that ends in a step of your own, applied to `columns` if it takes any."""
        with blame("add"):
            if not isinstance(step, Step):
                raise FeatureError(f"needs an instance of a subclass of fe.Step; got {quote([step])}")
            return self._run(Call(step, None if columns is None else check_choice(columns)))

    @property
    def steps(self) -> Sequence[Fitted[Any]]:
        """The fitted steps. `steps[i].table()` is what one learned."""
        if self._steps is None:
            raise FeatureError("this pipeline is not fitted; call `fit` or `fit_transform` first")
        return self._steps

    @property
    def inputs(self) -> list[str]:
        """The columns that `transform` needs. One that only feeds features dropped later is not among them.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "branch": [1, 1]})
        >>> fe.Pipeline().scale_minmax(["age", "branch"]).drop_constant(cs.all()).fit(train).inputs
        ['age']
        """
        return list(self._lineage.inputs)

    def fit(self, frame: Frame, *, progress: Progress = "auto") -> Self:
        """Learn every step, each from the output of those before it. A fit that fails changes nothing.

        A LazyFrame is never collected whole. `progress="auto"` shows a bar once the fit has taken two seconds.
        """
        self._steps, _ = self._fit(frame, progress)
        return self

    def fit_transform(self, frame: FrameT, *, progress: Progress = "auto") -> FrameT:
        """Fit, and give the features to train a model on.

        They differ from `transform(frame)` where a row must not see itself, and where a step drops rows.
        """
        steps, before_last = self._fit(frame, progress)
        result = like(frame, steps[-1].transform_training(before_last.lazy())) if steps else frame
        self._steps = steps
        return result

    def transform(self, frame: FrameT, *, history: Frame | None = None) -> FrameT:
        """Apply what was learned. On a LazyFrame this only extends the plan, which streams.

        Ordered verbs (windows, forward fills) also see the rows of `history`, which are not returned. It needs only
        the columns that feed those verbs, and should not repeat rows of `frame`.

        >>> old, new = pl.DataFrame({"month": [1, 2], "bad": [1, 1]}), pl.DataFrame({"month": [3]})
        >>> pipe = fe.Pipeline().window_stats("bad", time="month", windows=[12], stats=["sum"]).fit(old)
        >>> pipe.transform(new, history=old).to_dicts()
        [{'month': 3, 'bad_sum_12': 2.0}]
        """
        with blame("transform"):
            check_frame(frame)
            plan = frame.lazy()
            if history is not None:
                check_frame(history)
                return like(frame, transform_with_history(self._lineage.stages, plan, history.lazy()))
            for stage in self._lineage.stages:
                plan = stage.transform(plan)
        return like(frame, plan)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the steps, last first. Each must have an inverse."""
        with blame("inverse_transform"):
            check_frame(frame)
            plan = frame.lazy()
            for step in reversed(self.steps):
                plan = step.inverse_transform(plan)
        return like(frame, plan)

    def monitor(
        self, frame: Frame, *, by: By = None, target: str | None = None, weight: str | None = None
    ) -> pl.DataFrame:
        """Count `frame` in the saved bins and score bands, beside what training saw, in one streaming scan.

        There is a row per bin and group of `by`. The `psi` of a column is the sum over its bins. `target` adds event
        rates, among the rows whose outcome is known; the event is the one that the pipeline was fitted with.

        >>> pipe = fe.Pipeline().bin_custom("x", cuts=[2]).fit(pl.DataFrame({"x": [0, 1, 2, 3]}))
        >>> pipe.monitor(pl.DataFrame({"x": [0, 5, 6, 7]})).select("label", "share", "expected_share").rows()
        [('(-inf, 2)', 0.25, 0.5), ('[2, inf)', 0.75, 0.5), ('missing', 0.0, 0.0)]
        """
        with blame("monitor"):
            check_frame(frame)
            options = {"by": by, "target": target, "weight": weight}
            options = {name: checked(Pipeline.monitor, name, value) for name, value in options.items()}
            return monitoring.monitor(self.steps, frame, **options)  # type: ignore[arg-type]

    def to_sql(self, table: Names, dialect: SqlDialect = "duckdb", *, columns: Sequence[str] | None = None) -> str:
        """One SELECT on `table` with `transform`'s result. A step with no SQL form is refused by name.

        `table` is a name, `"schema.name"` or a list of such parts. `columns` are those of the table: by default the
        fitted frame's, without targets and weights. Those that no step removes pass through.

        >>> import sqlite3
        >>> pipe = fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]}))
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.executescript("CREATE TABLE new (x); INSERT INTO new VALUES (7), (NULL)")
        >>> database.execute(pipe.to_sql("new", "sqlite")).fetchall()
        [(7.0,), (2.5,)]
        """
        with blame("to_sql"):
            optional("sqlglot", extra="sql")
            from polars_fe.sql.select import to_sql

            options = {"table": table, "dialect": dialect, "columns": columns}
            return to_sql(self._lineage, *(checked(Pipeline.to_sql, name, value) for name, value in options.items()))

    def to_sklearn(self) -> Any:
        """These steps as an unfitted scikit-learn transformer, which takes `y` as their target.

        >>> transformer = fe.Pipeline().bin_optimal("x", target="bad").to_sklearn().set_params(bin_optimal__max_bins=2)
        >>> transformer.fit_transform(pl.DataFrame({"x": [1, 2, 8, 9]}), [0, 0, 1, 1]).to_dict(as_series=False)
        {'x': [0, 0, 1, 1]}
        """
        from polars_fe.sklearn import Transformer

        return Transformer(self)

    def report(
        self, path: str | os.PathLike[str], frame: Frame | None = None, *, by: By = None, title: str | None = None
    ) -> None:
        """Write one offline HTML page for a model validator: the card, each column's bins and chart, and the steps.

        `frame`, which the fit should not have seen, adds stability and, if it has the scorecard's target, performance:
        in all, and for up to 60 groups of `by`. An existing file is replaced whole or not at all.

        >>> df = pl.DataFrame({"x": [0, 1, 2, 3]})
        >>> fe.Pipeline().bin_custom("x", cuts=[2]).fit(df).report("report.html", df)
        """
        with blame("report"):
            from polars_fe.plot.report import write

            write(self.steps, path, frame, by=by, title=title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted pipeline as one JSON file. An existing file is replaced whole or not at all."""
        with blame("save"):
            storage.save(self.steps, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved pipeline. No code in the file is run. Selectors come back as the names that they matched."""
        pipeline = cls()
        with blame("load"):
            pipeline._steps = storage.load(path)
        pipeline._calls = tuple(
            Call(each.step, each.columns or ([] if each.idle else None)) for each in pipeline._steps
        )
        return pipeline

    def __len__(self) -> int:
        return len(self._calls)

    def __repr__(self) -> str:
        calls = self._calls if self._steps is None else [Call(each.step, each.columns or None) for each in self._steps]
        lines = [f"Pipeline ({'not fitted' if self._steps is None else 'fitted'})"]
        for index, call in enumerate(calls):
            lines += textwrap.wrap(f"  {index}: {call!r}", 100, subsequent_indent=" " * 7, max_lines=4)
        return "\n".join(lines)

    @property
    def _lineage(self) -> Lineage:
        traced = self._traced
        if traced is None or traced.steps is not self.steps:
            traced = self._traced = Lineage.of(self.steps)
        return traced

    def _run(self, call: Call) -> Self:
        extended = type(self)()
        extended._calls = (*self._calls, call)
        return extended

    def _fit(self, frame: Frame, progress: Progress) -> tuple[tuple[Fitted[Any], ...], Frame]:
        """The fitted steps, and the input of the last."""
        with blame("fit"):
            check_frame(frame)
            checked(Pipeline.fit, "progress", progress)
        labels = {name for call in self._calls for name in call.step.label_columns}
        steps: list[Fitted[Any]] = []
        delay = _SECONDS_BEFORE_PROGRESS if progress == "auto" else 0
        shape = "{l_bar}{bar}| {elapsed}"
        with tqdm(total=len(self), disable=not progress, delay=delay, leave=False, miniters=0, bar_format=shape) as bar:

            def report(share: float) -> None:
                bar.update(len(steps) + share - bar.n)

            for call in self._calls:
                bar.set_description(call.step.verb, refresh=False)
                report(0)
                if steps:
                    frame = steps[-1].transform_training(frame)  # type: ignore[type-var]
                steps.append(call.fit(frame, Context(earlier=tuple(steps), labels=labels, report=report)))
        return tuple(steps), frame
