"""Learning a chain of steps once, and applying it to other data."""

import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import polars as pl

from polars_fe.columns.names import Columns, check_choice
from polars_fe.columns.target import Event
from polars_fe.engine import cards, scoring
from polars_fe.engine.card_table import read_card
from polars_fe.engine.chain import Chain
from polars_fe.engine.explain import explain
from polars_fe.engine.fitting import fit_chain
from polars_fe.engine.frozen import declared_after, joined
from polars_fe.engine.passes import Stops
from polars_fe.engine.rehearsal import rehearse
from polars_fe.engine.tables import Tables, calls_with, chain_with, columns_by_table, without_tables
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError, error_context, optional, quote
from polars_fe.records import contents
from polars_fe.reports import monitoring
from polars_fe.reports.grouping import By
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.runtime.progress import Progress, progress_bar
from polars_fe.step.call import Call
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.kinds import Joining
from polars_fe.step.options import Finite, Names, SqlDialect, checked
from polars_fe.step.protocol import Fitted, Step
from polars_fe.storage import file
from polars_fe.verbs import PipelineVerbs


class Pipeline(PipelineVerbs):
    """Steps that learn once, apply to other data and save as JSON. Each verb returns a new, unfitted pipeline.

    `target` is the outcome, and `event` its value that counts as 1. `weight` says how many rows a row stands for, `ids`
    name the rows, and `time` orders them. A step takes these unless it names its own, and selectors skip them.

    >>> train, new = pl.DataFrame({"x": [0, 10, None], "bad": [0, 1, 0]}), pl.DataFrame({"x": [None, 20]})
    >>> pipe = fe.Pipeline(target="bad").impute_mean(cs.numeric()).scale_minmax(cs.numeric()).fit(train)
    >>> pipe.transform(new)["x"].to_list()
    [0.5, 2.0]
    """

    def __init__(
        self,
        *,
        target: str | None = None,
        event: Event | None = None,
        weight: str | None = None,
        ids: Names | None = None,
        time: str | None = None,
    ) -> None:
        with error_context("Pipeline"):
            self._declared = DeclaredColumns(target=target, event=event, weight=weight, ids=ids, time=time)
        self._calls: tuple[Call, ...] = ()
        self._frozen: Chain | None = None
        """The steps that come before the calls, and that no fit changes."""
        self._fitted: Chain | None = None

    def add(self, step: Step[Any], columns: Columns | None = None) -> Self:
        """A new, unfitted pipeline that ends in a step of your own, applied to `columns` if it takes any.

        Its options for a target, event, weight or time take what the pipeline declares, if they are None.
        """
        with error_context("add"):
            if not isinstance(step, Step):
                raise FeatureError(f"needs an instance of a subclass of fe.Step; got {quote([step])}")
            given = {option: value for option, value in contents(step).items() if value is not None}
            inherited = self._declared.options_for(type(step), given)
            chosen = None if columns is None else check_choice(columns)
            return self._run(Call(step.changed(**inherited), chosen, frozenset(inherited)))

    @property
    def steps(self) -> Sequence[Fitted[Any]]:
        """The fitted steps. `steps[i].table()` is what one learned."""
        return self._chain.steps

    @property
    def inputs(self) -> list[str]:
        """The columns that `transform` needs: none that only makes a label, or only feeds features dropped later.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "branch": [1, 1]})
        >>> fe.Pipeline().scale_minmax(["age", "branch"]).drop_constant(cs.all()).fit(train).inputs
        ['age']
        """
        return list(self._chain.inputs)

    @property
    def features(self) -> list[str]:
        """The columns of the result that a model may read, in order: no label, weight, id or time.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "days_late": [0, 120]})
        >>> fe.Pipeline(target="bad", ids="id").derive({"bad": "days_late >= 90"}).fit(train).features
        ['age']
        """
        return self._chain.features

    @property
    def tables(self) -> dict[str, list[str]]:
        """The other tables that `transform` needs, each with the columns that it reads.

        >>> payments = pl.DataFrame({"id": [7], "paid": [10], "note": [""]})
        >>> pipe = fe.Pipeline().join_stats("paid", table="pay", by="id")
        >>> pipe.fit(pl.DataFrame({"id": [7]}), tables={"pay": payments}).tables
        {'pay': ['id', 'paid']}
        """
        return columns_by_table(self._chain)

    def fit(self, frame: Frame, *, tables: Tables = None, progress: Progress = "auto") -> Self:
        """Learn every step, each from the output of those before it. A fit that fails changes nothing.

        A LazyFrame is run once, within the memory budget of `fe.Config`.
        `tables` are the frames that the `join_` verbs name; the pipeline keeps none of their rows.
        `progress="auto"` shows a bar once the fit has taken two seconds.
        """
        with self._fitting(frame, tables, progress) as training:
            self._fitted = joined(self._frozen, fit_chain(training, self._declared_for_calls))
        return self

    def fit_transform(self, frame: FrameT, *, tables: Tables = None, progress: Progress = "auto") -> FrameT:
        """Fit, and give the features to train a model on.

        They differ from `transform(frame)` where a row must not see itself, and where a step drops rows.
        """
        with self._fitting(frame, tables, progress) as training:
            chain = fit_chain(training, self._declared_for_calls)
            if isinstance(frame, pl.LazyFrame):
                result: Frame = scoring.transform_training(training.steps, self._past_frozen(frame, tables).lazy())
            else:
                result = training.result()
        self._fitted = joined(self._frozen, chain)
        return result  # type: ignore[return-value]

    def explain(self, frame: Frame, *, tables: Tables = None) -> str:
        """The passes over the data that `fit(frame)` would make, and the columns that each reads. No row is read.

        >>> pipe = fe.Pipeline(target="bad").impute_mean("x", by="job").bin_optimal("x")
        >>> print(pipe.explain(pl.DataFrame({"x": [1.0], "job": ["a"], "note": [""], "bad": [1]})))
        source: in memory
        pass 1: impute_mean, bin_optimal
          reads 'x', 'job', 'bad'
        """
        with error_context("explain"):
            check_frame(frame)
            frame = self._past_frozen(frame, tables)
            return explain(self._stops(frame, tables), frame)

    def transform(self, frame: FrameT, *, history: Frame | None = None, tables: Tables = None) -> FrameT:
        """Apply what was learned. On a LazyFrame this only extends the plan, which streams.

        Columns come in the fitted order, and then any others. A label is prepared only if the frame has its sources.

        Ordered verbs (windows, forward fills) also see the rows of `history`, which are not returned. It needs only
        the columns that feed those verbs, and should not repeat rows of `frame`. Rows that are all later than
        training need it, if a window reaches back there. An empty frame says that there is no past.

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
        """`transform` of one row, given as a dict, in microseconds. Threads may share a pipeline.

        None and NaN are missing, and a key that is absent is an error. A pipeline with a step that has no operations
        runs on a frame of one row, which takes milliseconds.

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
        """Undo the steps, last first. Each must have an inverse."""
        with error_context("inverse_transform"):
            check_frame(frame)
            return like(frame, scoring.inverse(self._chain, frame.lazy()))

    def frozen(self) -> Self:
        """A copy whose steps stay as they are through a later `fit`, which learns only the verbs added after them.

        >>> signed = fe.Pipeline().scale_minmax("x").fit(pl.DataFrame({"x": [0, 10]})).frozen()
        >>> graded = signed.bin_quantile("x", bins=2).fit(pl.DataFrame({"x": [0, 2, 4]}))
        >>> graded.steps[1].cuts
        {'x': [0.2]}
        """
        other = self._with_calls([])
        other._frozen = other._fitted = self._chain
        return other

    def with_points(
        self, points: Mapping[str, Mapping[str, Finite]], frame: Frame | None = None, *, tables: Tables = None
    ) -> Self:
        """A frozen copy in which bins of the card have other points: `{column: {label: points}}`.

        The card's table marks them as `overridden`. `frame`, with its target, renews the score's bands for `monitor`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df)
        >>> pipe.with_points({"job": {"missing": 400}}).transform_one({"job": None})["score"]
        400.0
        """
        with error_context("with_points"):
            points = checked(Pipeline.with_points, "points", points)
            if frame is not None:
                check_frame(frame)
            return self._of(cards.with_points(self._with_tables(tables), points, frame)).frozen()

    def recalibrated(self, frame: Frame, *, tables: Tables = None) -> Self:
        """A frozen copy whose probabilities match the outcomes in `frame`. All points move by one straight line.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df)
        >>> later = pl.DataFrame({"job": list("aaaaabb"), "bad": [0, 0, 0, 0, 1, 0, 1]})
        >>> round(pipe.recalibrated(later).transform_one({"job": "a"})["probability"], 6)
        0.2
        """
        with error_context("recalibrated"):
            check_frame(frame)
            return self._of(cards.recalibrated(self._with_tables(tables), frame)).frozen()

    def with_card(self, table: pl.DataFrame, frame: Frame, *, tables: Tables = None, **options: Any) -> Self:
        """These steps and then the card in `table`, frozen. `frame` gives the counts that `monitor` compares with.

        A row has a `column`, its `points`, and either the `lower` bound of a bin, which is included, or its `levels`.
        One row with neither is for missing values and other levels. `options` are those of `scorecard`, for the target,
        the scale and the reasons. If the table has `includes="upper"`, or labels that say so, bins include that bound.

        >>> table = pl.DataFrame({"column": "age", "lower": [18, 30, None], "points": [500, 560, 480]})
        >>> df = pl.DataFrame({"age": [20, 25, 40, 50], "bad": [1, 0, 0, 0]})
        >>> fe.Pipeline(target="bad").with_card(table, df).transform_one({"age": 30})["score"]
        560.0
        """
        with error_context("with_card"):
            binning, given = read_card(table)
            for name in options.keys() & {"columns", "select", "folds", "prior", "l2"}:
                raise FeatureError(f"`{name}` is for a card that is fitted; leave it out")
        labels = {name: options[name] for name in ("target", "event", "weight") if name in options}
        pipe = self.bin_optimal(list(given), output="woe", **binning, **labels).scorecard(
            list(given), folds=None, **options
        )
        bins = pipe.fit(frame, tables=tables).steps[-2].bins
        with error_context("with_card"):
            points = {name: dict(zip(bins[name].labels, each, strict=True)) for name, each in given.items()}
            return self._of(cards.given_by_hand(pipe._with_tables(tables), points, frame)).frozen()

    def monitor(
        self,
        frame: Frame,
        *,
        by: By = None,
        target: str | None = None,
        weight: str | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> pl.DataFrame:
        """Count `frame` in the saved bins and score bands, beside what training saw, in one streaming scan.

        There is a row per bin and group of `by`. The `psi` of a column is the sum over its bins. `target` adds event
        rates, among the rows whose outcome is known; the event is the one that the pipeline was fitted with. By default
        `target` is the declared one, and `weight` that of the fit, if the frame has them. `history` is as in
        `transform`.

        >>> pipe = fe.Pipeline().bin_custom("x", cuts=[2]).fit(pl.DataFrame({"x": [0, 1, 2, 3]}))
        >>> pipe.monitor(pl.DataFrame({"x": [0, 5, 6, 7]})).select("label", "share", "expected_share").rows()
        [('(-inf, 2)', 0.25, 0.5), ('[2, inf)', 0.75, 0.5), ('missing', 0.0, 0.0)]
        """
        with error_context("monitor"):
            check_frame(frame)
            options = {"by": by, "target": target, "weight": weight}
            options = {name: checked(Pipeline.monitor, name, value) for name, value in options.items()}
            return monitoring.monitor(self._with_tables(tables), frame, history=history, **options)  # type: ignore[arg-type]

    def validate(
        self,
        samples: Mapping[str, Frame],
        *,
        by: By = None,
        target: str | None = None,
        weight: str | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> pl.DataFrame:
        """`monitor` of each named `sample`, with its `woe` beside training's, its `iv` and whether it is `reversed`.

        `iv` weighs the sample's shares by the training WOE, so its sum is negative for a column that has turned round.
        `reversed` is true in every row of a column whose event rates now fall as the training WOE rises. The target is
        that of the fit. A sample without it, or with one class, has nulls in those figures.

        >>> train = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline().encode_woe("job", target="bad", min_count=1).fit(train)
        >>> table = pipe.validate({"same": train, "turned": train.with_columns(bad=1 - pl.col("bad"))})
        >>> table.filter(label="a").select("sample", "reversed").rows()
        [('same', False), ('turned', True)]
        """
        with error_context("validate"):
            options = {"by": by, "target": target, "weight": weight}
            by, target, weight = (checked(Pipeline.monitor, name, value) for name, value in options.items())
            return monitoring.validate(self._with_tables(tables), samples, by, target, weight, history)

    def to_sql(self, table: Names, dialect: SqlDialect = "duckdb", *, columns: Sequence[str] | None = None) -> str:
        """One SELECT on `table` with `transform`'s result. A step with no SQL form is refused by name.

        `table` is a name, `"schema.name"` or a list of such parts. `columns` are those of the table: by default the
        fitted frame's, without its labels. Those that no step removes pass through.

        >>> import sqlite3
        >>> pipe = fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]}))
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.executescript("CREATE TABLE new (x); INSERT INTO new VALUES (7), (NULL)")
        >>> database.execute(pipe.to_sql("new", "sqlite")).fetchall()
        [(7.0,), (2.5,)]
        """
        with error_context("to_sql"):
            from polars_fe.export.sql import to_sql

            options = {"table": table, "dialect": dialect, "columns": columns}
            return to_sql(self._chain, *(checked(Pipeline.to_sql, name, value) for name, value in options.items()))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph with `transform`'s result. A step that it cannot express is refused by name.

        It has a 1-D input for each of `inputs`, and an output for each column that the steps make. One that replaces an
        input is named `{column}_out`. Text is strings with `""` for missing, and all else doubles with NaN.

        >>> fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]})).to_onnx("fill.onnx")
        """
        with error_context("to_onnx"):
            optional("onnx", extra="onnx")
            from polars_fe.export.onnx import to_onnx

            to_onnx(self._chain, path)

    def to_pmml(self, path: str | os.PathLike[str]) -> None:
        """Write a pipeline that ends in a scorecard as PMML 4.4. A step that it cannot express is refused by name.

        The outputs are `score`, `probability` and the reasons. Earlier steps are derived fields.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df).to_pmml("card.pmml")
        """
        with error_context("to_pmml"):
            from polars_fe.export.pmml import to_pmml

            to_pmml(self._chain, path)

    def to_sklearn(self, *, tables: Tables = None) -> Any:
        """These steps as an unfitted scikit-learn transformer, which takes `y` as their target.

        >>> transformer = fe.Pipeline().bin_optimal("x", target="bad").to_sklearn().set_params(bin_optimal__max_bins=2)
        >>> transformer.fit_transform(pl.DataFrame({"x": [1, 2, 8, 9]}), [0, 0, 1, 1]).to_dict(as_series=False)
        {'x': [0, 0, 1, 1]}
        """
        from polars_fe.sklearn import Transformer

        return Transformer(self, tables)

    def report(
        self,
        path: str | os.PathLike[str],
        frame: Frame | Mapping[str, Frame] | None = None,
        *,
        by: By = None,
        period: By = None,
        title: str | None = None,
        notes: str | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> None:
        """Write one offline HTML page for a model validator: the card, each column's bins and chart, and the steps.

        `frame`, which the fit should not have seen, adds stability and, if it has the scorecard's target, performance:
        in all, and for up to 60 segments of `by`, or periods of `period` or of a date in `by`. A dict of named frames
        is set side by side. `notes` are your own, and `history` is as in `transform`. The file is written atomically.

        >>> df = pl.DataFrame({"x": [0, 1, 2, 3]})
        >>> fe.Pipeline().bin_custom("x", cuts=[2]).fit(df).report("report.html", df)
        """
        with error_context("report"):
            from polars_fe.plot.report import write

            write(
                self._with_tables(tables), path, frame, by=by, period=period, title=title, notes=notes, history=history
            )

    def to_excel(
        self,
        path: str | os.PathLike[str],
        samples: Mapping[str, Frame] | None = None,
        *,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> None:
        """Write a workbook of the card: its points, bins, coefficients, selection and a test case for every bin.

        Named `samples` add their performance, validation and cut-offs. It needs the extra `excel`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df).to_excel("card.xlsx")
        """
        with error_context("to_excel"):
            optional("xlsxwriter", extra="excel")
            from polars_fe.export.excel import to_excel

            to_excel(self._with_tables(tables), path, samples, history)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted pipeline as one JSON file. An existing file is replaced whole or not at all."""
        with error_context("save"):
            file.save(self._chain, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved pipeline. No code in the file is run. Selectors come back as the names that they matched."""
        with error_context("load"):
            return cls._of(file.load(path))

    @classmethod
    def _of(cls, chain: Chain) -> Self:
        chain = without_tables(chain)
        calls = [Call(each.step, each.columns or ([] if each.idle else None)) for each in chain.steps]
        pipeline = cls(**contents(chain.declared))._with_calls(calls)
        pipeline._fitted = chain
        return pipeline

    def __len__(self) -> int:
        return len(self._calls) + (len(self._frozen.steps) if self._frozen else 0)

    def __repr__(self) -> str:
        known = self._fitted or self._frozen
        calls = [Call(each.step, each.columns or None) for each in (known.steps if known else ())]
        calls += self._calls if self._fitted is None else ()
        notes = ["not fitted" if self._fitted is None else "fitted", self._declared.describe()]
        lines = [f"Pipeline ({', '.join(filter(None, notes))})"]
        for index, call in enumerate(calls):
            lines += textwrap.wrap(f"  {index}: {call!r}", 100, subsequent_indent=" " * 7, max_lines=4)
        return "\n".join(lines)

    @property
    def _chain(self) -> Chain:
        if self._fitted is None:
            raise FeatureError("this pipeline is not fitted; call `fit` or `fit_transform` first")
        return self._fitted

    def _with_tables(self, tables: Tables) -> Chain:
        """For a call that wants outcomes too."""
        return chain_with(self._chain, tables, labels=True)

    def _run(self, call: Call) -> Self:
        if isinstance(call.step, Joining) and not isinstance(call.step.table, str):
            remedy = 'write table="pay", and give `fit` and `transform` tables={"pay": frame}'
            raise FeatureError(f"in a pipeline `table` is a name; {remedy}", verb=call.step.verb)
        return self._with_calls([*self._calls, call])

    def _with_calls(self, calls: Sequence[Call]) -> Self:
        """An unfitted pipeline that declares the same."""
        other = type(self)()
        other._declared, other._calls, other._frozen = self._declared, tuple(calls), self._frozen
        return other

    @contextmanager
    def _fitting(self, frame: Frame, tables: Tables, progress: Progress) -> Iterator[Training]:
        with error_context("fit"):
            check_frame(frame)
            checked(Pipeline.fit, "progress", progress)
        with progress_bar("fit", progress):
            frame = self._past_frozen(frame, tables)
            yield Training(frame, self._stops(frame, tables))

    def _stops(self, frame: Frame, tables: Tables) -> Stops:
        return rehearse(calls_with(self._calls, tables), self._declared_for_calls, frame.collect_schema())

    def _past_frozen(self, frame: Frame, tables: Tables) -> Frame:
        if self._frozen is None:
            return frame
        plan = scoring.transform(chain_with(self._frozen, tables, labels=True), frame)
        return like(frame, plan)  # type: ignore[type-var]

    @property
    def _declared_for_calls(self) -> DeclaredColumns:
        return declared_after(self._frozen, self._declared)
