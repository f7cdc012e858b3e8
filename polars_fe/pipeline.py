"""Learning a chain of steps once, and applying it to other data."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from typing import Any, Self, cast, overload

import polars as pl

from polars_fe import display
from polars_fe.columns.names import Columns, check_choice
from polars_fe.columns.target import Event
from polars_fe.engine import features as origins
from polars_fe.engine import scoring
from polars_fe.engine.chain import Chain
from polars_fe.engine.features import csv_schema
from polars_fe.engine.passes import explain
from polars_fe.engine.recipe import Recipe
from polars_fe.engine.tables import Tables, chain_with, columns_by_table
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError, error_context, optional, quote
from polars_fe.evaluation.grouping import By
from polars_fe.fitted_step import FittedStep, shown
from polars_fe.monitoring.baselines import fit_with_baselines
from polars_fe.monitoring.monitor import monitor, validate
from polars_fe.protocol.call import Call, step_names
from polars_fe.protocol.options import Finite, Names, PValue, SqlDialect, bound, checked
from polars_fe.protocol.roles import DeclaredColumns, left_open
from polars_fe.protocol.step import Step, changed
from polars_fe.protocol.verb import verb
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.runtime.progress import Progress, progress_bar
from polars_fe.scorecard import changes
from polars_fe.scorecard.samples import check_samples
from polars_fe.scorecard.table import read_card
from polars_fe.segments import samples as segments
from polars_fe.segments.state import last_segments
from polars_fe.segments.step import Recipes, segmented_recipe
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
            declared = DeclaredColumns(target=target, event=event, weight=weight, ids=ids, time=time)
        self._recipe = Recipe(declared)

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
            call = Call(changed(step, **options), chosen, left_open(type(step), given))
            return self._with(self._recipe.then(call.under(self._recipe.declared)))

    # Fitting and applying.

    def fit(self, frame: Frame, *, tables: Tables = None, progress: Progress = "auto") -> Self:
        """Learn every step, each from the output of those before it. A fit that fails changes nothing.

        `frame` holds the training rows. A LazyFrame is run once, within the memory budget of `fe.Config`. `tables` are
        the frames that the `join_` verbs name; the pipeline keeps none of their rows. `progress="auto"` shows a bar
        once the fit has taken two seconds.
        """
        self._fit(frame, tables, progress, transform=False)
        return self

    def fit_transform(self, frame: FrameT, *, tables: Tables = None, progress: Progress = "auto") -> FrameT:
        """Fit, and give the features to train a model on.

        They differ from `transform(frame)` where a row must not see itself, and where a step drops rows.

        `frame`, `tables` and `progress` are as in `fit`.
        """
        return cast(FrameT, self._fit(frame, tables, progress, transform=True))

    def explain(self, frame: Frame, *, tables: Tables = None) -> str:
        """The passes over the data that `fit(frame)` would make, and the columns that each reads. No row is read.

        `frame` and `tables` are as in `fit`.

        >>> pipe = fe.Pipeline(target="bad").impute_mean("x", by="job").bin_optimal("x")
        >>> print(pipe.explain(pl.DataFrame({"x": [1.0], "job": ["a"], "note": [""], "bad": [1]})))
        source: in memory
        pass 1: impute_mean, bin_optimal
          reads 'x', 'job', 'bad'
        """
        with error_context("explain"):
            check_frame(frame)
            rows = self._recipe.past_frozen(frame, tables)
            return explain(self._recipe.dry_run(rows, tables).calls, rows)

    def transform(self, frame: FrameT, *, history: Frame | None = None, tables: Tables = None) -> FrameT:
        """Apply what was learned. On a LazyFrame this only extends the plan, which streams.

        Columns come in the fitted order, and then any others. A label is prepared only if the frame has its sources.

        Ordered verbs (windows, forward fills) also see the rows of `history`, which are not returned. It needs only the
        columns that feed those verbs, and the ids, by which a row that is also in `frame` counts once. Rows later than
        training need it, if a window reaches back there. An empty frame says that there is no past. `tables` are as in
        `fit`.

        The frame itself can hold the past, if it has at least a quarter of what the windows should find, and more than
        the last training day. A row that is in both has the frame's values, or else the history's. Two rows are the
        same if their ids, keys and time agree. If the ids repeat, all other shared columns must agree too, and equal
        rows are paired one to one.

        >>> old, new = pl.DataFrame({"month": [1, 2], "bad": [1, 1]}), pl.DataFrame({"month": [3]})
        >>> pipe = fe.Pipeline().window_stats("bad", time="month", windows=[12], stats=["sum"]).fit(old)
        >>> pipe.transform(new, history=old).to_dicts()
        [{'month': 3, 'bad_sum_12': 2.0}]
        """
        with error_context("transform"):
            check_frame(frame)
            chain = chain_with(self._chain, tables, labels=False)
            if isinstance(frame, pl.LazyFrame):
                return scoring.transform(chain, frame, history)
            streaming = last_segments(self._chain) is None  # Each batch would run a query for every segment.
            is_costly = any(each.step.traits.costly for each in self._chain.steps)
            with progress_bar("transform", rows=frame.height) if is_costly else nullcontext():
                return scoring.transform_in_memory(chain, frame, history, streaming=streaming)

    def transform_one(self, record: Mapping[str, Any], *, tables: Tables = None) -> dict[str, Any]:
        """`transform` of one row, given as the dict `record`, in microseconds. Threads may share a pipeline.

        None and NaN are missing, and a key that is absent is an error. A pipeline with a step that has no operations
        runs on a frame of one row, which takes milliseconds. `tables` are as in `fit`.

        >>> fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]})).transform_one({"id": 7, "x": None})
        {'x': 2.5, 'id': 7}
        """
        chain = self._chain
        scorer: Callable[[Mapping[str, Any], Tables], dict[str, Any]] | None = chain.remembered("record", None)
        if scorer is None:
            from polars_fe.export.record import RecordScorer

            chain.remember("record", None, scorer := RecordScorer(chain))
        return scorer(record, tables)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the steps on `frame`, last first. Each must have an inverse."""
        with error_context("inverse_transform"):
            check_frame(frame)
            return like(frame, scoring.inverse(self._chain, frame.lazy()))

    # What it reads and gives.

    @property
    def steps(self) -> Sequence[FittedStep]:
        """The fitted steps. `steps[i].table()` is what one learned."""
        return tuple(map(shown, self._chain.steps))

    @property
    def inputs(self) -> list[str]:
        """The columns from which `transform` makes the `features`, or a card its scores.

        A feature that no step touches is among them. A column that only makes a label, or only feeds features that are
        dropped later, is not.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "branch": [1, 1]})
        >>> fe.Pipeline(ids="id").scale_minmax("branch").drop_constant(cs.all()).fit(train).inputs
        ['age']
        """
        return self._chain.in_order({*self._chain.inputs, *self._chain.untouched_inputs})

    @property
    def features(self) -> list[str]:
        """The columns of the result that a model may read, in order: no label, weight, id or time.

        After a scorecard they are the `inputs` as they were given, and the card's outputs.

        >>> train = pl.DataFrame({"id": [7, 8], "age": [20, 40], "days_late": [0, 120]})
        >>> fe.Pipeline(target="bad", ids="id").derive({"bad": "days_late >= 90"}).fit(train).features
        ['age']
        """
        return self._chain.features

    @property
    def categorical_features(self) -> list[str]:
        """The `features` that a model should treat as categories: text, and codes that have no order.

        Such codes come from `encode_ordinal` without an `order`, from bins of levels or of pairs, and from the leaves
        of trees. A code stays one through fills and lags, but not through arithmetic.

        >>> train = pl.DataFrame({"job": ["a", "b"], "risk": ["low", "high"], "town": ["x", "y"]})
        >>> pipe = fe.Pipeline().encode_ordinal(["job", "risk"], order={"risk": ["low", "high"]}).fit(train)
        >>> pipe.categorical_features
        ['job', 'town']
        """
        return origins.categorical_features(self._chain)

    @property
    def sources(self) -> dict[str, list[str]]:
        """For each of `features`, the columns of the frame that `transform` makes it from, keys included.

        A target that only the fit reads is left out. The columns of other tables are in `tables`.

        >>> train = pl.DataFrame({"debt": [1, 2], "income": [4, 5]})
        >>> fe.Pipeline().derive({"ratio": "debt / income"}).drop("debt").fit(train).sources
        {'income': ['income'], 'ratio': ['debt', 'income']}
        """
        return origins.sources_by_column(self._chain, self.features)

    @property
    def schema(self) -> dict[str, pl.DataType]:
        """The dtypes in which to read the next file, as `pl.read_csv(path, schema_overrides=pipe.schema)`.

        They are those of the fitted frame, with room for new values: an Enum is String, and integers and Decimals are
        Float64. Ids, keys, labels and numbers of over 15 digits stay exact. Columns that were empty are left out.

        >>> pipe = fe.Pipeline().encode_ordinal("postcode").fit(pl.DataFrame({"postcode": ["02134"], "age": [30]}))
        >>> pl.read_csv(b"postcode,age\\n02134,41.5", schema_overrides=pipe.schema).row(0)
        ('02134', 41.5)
        """
        return csv_schema(self._chain)

    @property
    def tables(self) -> dict[str, list[str]]:
        """The other tables that `transform` needs, each with the columns that it reads.

        >>> payments = pl.DataFrame({"id": [7], "paid": [10], "note": [""]})
        >>> pipe = fe.Pipeline().join_stats("paid", table="pay", by="id")
        >>> pipe.fit(pl.DataFrame({"id": [7]}), tables={"pay": payments}).tables
        {'pay': ['id', 'paid']}
        """
        return columns_by_table(self._chain)

    @property
    def segments(self) -> dict[Any, Self]:
        """Of a pipeline from `fe.segmented`: each segment's own pipeline, fitted and frozen.

        They read the rows as the steps before the segments leave them. So after such steps, ask `pipe["segmented":]`.
        """
        if (found := last_segments(self._chain)) is None:
            raise FeatureError("only a pipeline from `fe.segmented` has `segments`")
        if found[0]:
            raise FeatureError(
                f"the segments read rows that earlier steps have prepared; take `pipe[{found[0]}:].segments`, and give "
                f"them `pipe[:{found[0]}].transform(rows)`"
            )
        return {each.key: self._with(Recipe(each.declared).frozen_as(each.chain)) for each in found[1].segments}

    @property
    def decisions(self) -> pl.DataFrame:
        """Of a pipeline from `fe.auto`: what was done with each column, and why. It is not saved."""
        if self._recipe.decisions is None:
            raise FeatureError("only a pipeline from `fe.auto` has `decisions`, and they are not saved; see `steps`")
        return self._recipe.decisions

    # Taking it apart, and putting it together.

    def __len__(self) -> int:
        return len(self._recipe.members)

    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: int | str) -> FittedStep: ...
    def __getitem__(self, key: int | str | slice) -> Any:
        """A step by its place or its verb, or a slice as a pipeline that keeps what was fitted.

        A verb that repeats is numbered from 1, as in `"bin_optimal-2"`. Before the fit, a step has only its options,
        as `step`, and its `columns`. A slice keeps the labels of the whole pipeline. A card that is sliced from its
        binners scores WOE columns, but cannot be fitted, changed or reported.

        >>> pipe = fe.Pipeline().impute_mean("x").scale_minmax("x").fit(pl.DataFrame({"x": [0, 4, None]}))
        >>> pipe["impute_mean"].table()["fill"].item(), pipe[1:].transform_one({"x": 1})
        (2.0, {'x': 0.25})
        """
        if not isinstance(key, slice):
            return self._members[self._recipe.place_of(key)]
        if key.step not in (None, 1):
            raise FeatureError("a slice takes steps that follow each other; add two slices, as in pipe[:1] + pipe[2:]")
        ends = (self._recipe.place_of(end) if isinstance(end, str) else end for end in (key.start, key.stop))
        start, stop, _ = slice(*ends).indices(len(self))
        return self._with(self._recipe.sliced(start, max(start, stop)))

    def __iter__(self) -> Iterator[FittedStep | Call]:
        return iter(self._members)

    def __contains__(self, key: object) -> bool:
        """Whether a step has this verb or this name."""
        steps = [each.step for each in self._members]
        return key in [*step_names(steps), *(step.verb for step in steps)] or any(key is each for each in self)

    def __add__(self, other: Self) -> Self:
        """These steps and then those of `other`, with the roles that either declares. It is fitted if both are.

        A later fit gives those roles to every step that did not name its own. Two different targets, events, weights or
        times are an error, and so is a step that would leak a label of the other side. If `other` is frozen, these
        steps must be fitted, and are frozen too.

        >>> df = pl.DataFrame({"x": [0, 4, None]})
        >>> (fe.Pipeline().impute_mean("x").fit(df) + fe.Pipeline().scale_minmax("x").fit(df)).transform(df)["x"][2]
        0.5
        """
        if not isinstance(other, Pipeline):
            return NotImplemented
        with error_context("Pipeline + Pipeline"):
            return self._with(self._recipe.plus(other._recipe))

    def frozen(self) -> Self:
        """A copy whose steps stay as they are through a later `fit`, which learns only the verbs added after them.

        >>> signed = fe.Pipeline().scale_minmax("x").fit(pl.DataFrame({"x": [0, 10]})).frozen()
        >>> graded = signed.bin_quantile("x", bins=2).fit(pl.DataFrame({"x": [0, 2, 4]}))
        >>> graded.steps[1].cuts
        {'x': [0.2]}
        """
        return self._with(self._recipe.frozen_as(self._chain))

    # Changing its scorecard.

    def with_points(
        self, points: Mapping[str, Mapping[str, Finite]], frame: Frame | None = None, *, tables: Tables = None
    ) -> Self:
        """A frozen copy in which bins of the card have other `points`: `{column: {label: points}}`.

        The card's table marks them as `overridden`. `frame`, with its target, renews the score's bands for `monitor`.
        `tables` are as in `fit`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df)
        >>> pipe.with_points({"job": {"missing": 400}}).transform_one({"job": None})["score"]
        400.0
        """
        with error_context("with_points"):
            points = checked(Pipeline.with_points, "points", points)
            if frame is not None:
                check_frame(frame)
            return self._frozen_as(changes.with_points(self._with_tables(tables), points, frame))

    def recalibrated(self, frame: Frame, *, event_rate: PValue | None = None, tables: Tables = None) -> Self:
        """A frozen copy whose probabilities match the outcomes in `frame`. All points move by one straight line.

        With an `event_rate`, such as a long-run rate, it needs no outcomes: every score moves by the same points, so
        that the mean probability of `frame` is that rate. A card of whole points moves by a whole number.
        So at `pdo=20` its rate may be off by a sixtieth of itself. `tables` are as in `fit`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df)
        >>> later = pl.DataFrame({"job": list("aaaaabb"), "bad": [0, 0, 0, 0, 1, 0, 1]})
        >>> round(pipe.recalibrated(later).transform_one({"job": "a"})["probability"], 6)
        0.2
        """
        with error_context("recalibrated"):
            check_frame(frame)
            chain, rate = self._with_tables(tables), checked(Pipeline.recalibrated, "event_rate", event_rate)
            moved = changes.recalibrated(chain, frame) if rate is None else changes.at_event_rate(chain, frame, rate)
            return self._frozen_as(moved)

    def with_card(self, table: pl.DataFrame, frame: Frame, *, tables: Tables = None, **options: Any) -> Self:
        """These steps and then the card in `table`, frozen. `frame` gives the counts that `monitor` compares with.

        A row has a `column`, its `points`, and either the `lower` bound of a bin, which is included, or its `levels`.
        One row with neither is for missing values and other levels. `options` are those of `scorecard`, for the target,
        the scale and the reasons. If the table has `includes="upper"`, or labels that say so, bins include that bound.
        The `table()` of a fitted card, and the sheet "Card" of its workbook, are such tables. `tables` are as in `fit`.

        Their column `holds` is JSON for a bin's levels, special codes, missing values, first date, and whether it has a
        closed upper bound. With `unseen="worst"` or `"error"` the pooled levels are taken from `frame`, so give the
        training rows. The bins of `bin_pair`, and a sheet that hides a rare level, cannot be entered. For a card saved
        in format 1 or 2, use its workbook, since its table has no `holds`. The sheet of a card for an amount needs
        `predicts="amount"`.

        >>> table = pl.DataFrame({"column": "age", "lower": [18, 30, None], "points": [500, 560, 480]})
        >>> df = pl.DataFrame({"age": [20, 25, 40, 50], "bad": [1, 0, 0, 0]})
        >>> fe.Pipeline(target="bad").with_card(table, df).transform_one({"age": 30})["score"]
        560.0
        """
        with error_context("with_card"):
            given, base_points = read_card(table)
            for name in options.keys() & {"columns", "select", "folds", "prior", "l2"}:
                raise FeatureError(f"`{name}` is for a card that is fitted; leave it out")
        labels = {name: options[name] for name in ("target", "event", "weight") if name in options}
        options |= {} if base_points is None else {"base_apart": True}
        cuts = {name: each.cuts for name, each in given.items()}
        is_for_amount = options.get("predicts", "amount" if "estimate" in table else None) == "amount"
        pipe = self.bin_optimal(list(given), output="mean" if is_for_amount else "woe", cuts=cuts, **labels)
        pipe = pipe.scorecard(list(given), folds=None, **options)
        bins = pipe.fit(frame, tables=tables).steps[-2].bins
        with error_context("with_card"):
            points = {}
            for name, each in given.items():
                with error_context(column=name):
                    points[name] = each.by_label(bins[name])
            return self._frozen_as(changes.given_by_hand(pipe._with_tables(tables), points, base_points or 0.0, frame))

    # Comparing new rows with those of the fit.

    def check(self, frame: Frame, *, tables: Tables = None) -> pl.DataFrame:
        """Compare `frame` with the rows of the fit, in one scan: a row for each input and each untouched feature.

        `problem` is "absent", "empty", "other type", "unreadable", "new levels", "only codes", "one value" or null.
        Then come the dtype and the missing share, then and now; the share of rows with `unseen` levels, with
        `examples`; the share `out_of_range`; and the `psi`. Text that a parser reads is judged by its parsed values. A
        figure is null where it does not apply, or the pipeline does not know it. If some rows have no value at all,
        one more row has the problem "empty rows".

        `tables` are as in `fit`. They add a row for each column that is read of them, and for each that a join makes,
        whose problem may be "stopped" or "fewer matches".

        `unseen` is for text, and for integers that a step encodes or groups by. The share of new levels to expect is
        the Good-Turing estimate, and `psi` gives any excess its own bin. Ids and free text have no `unseen` or `psi`:
        they have over 100,000 levels, or 100 or more of which 99% are distinct. "only codes" is tried on up to 100
        values. "one value" needs 8 rows or more, and one date is a problem only if it is before the fitted range or far
        after it. "empty rows" is left out if every column had that share missing at fit. With `strict=False`, text is
        "unreadable" if the fit could read all text, or if the unreadable share rose by over 0.1. Parsed values are not
        checked if a formula rewrites the text first. A slice has no baseline for a column that an earlier step changed.

        >>> pipe = fe.Pipeline().encode_ordinal("job").fit(pl.DataFrame({"job": list("aabb"), "age": [20, 30, 40, 50]}))
        >>> new = pl.DataFrame({"job": ["a", "c"], "age": [35, 99]})
        >>> pipe.check(new).select("column", "unseen", "examples", "out_of_range").rows()
        [('job', 0.5, ['c'], None), ('age', None, None, 0.5)]
        """
        with error_context("check"):
            check_frame(frame)
            return segments.checks(chain_with(self._chain, tables, labels=False), frame)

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
        `transform`. `tables` are as in `fit`.

        A column is counted as its binner receives it, and only if the result uses it. One that is binned again is named
        like `score (step 3)`. Training includes the rows without an outcome, and those that a step dropped. A bin that
        is empty on one side gets 0.5 added to both counts, so the PSI is finite.

        >>> pipe = fe.Pipeline().bin_custom("x", cuts=[2]).fit(pl.DataFrame({"x": [0, 1, 2, 3]}))
        >>> pipe.monitor(pl.DataFrame({"x": [0, 5, 6, 7]})).select("label", "share", "expected_share").rows()
        [('(-inf, 2)', 0.25, 0.5), ('[2, inf)', 0.75, 0.5), ('missing', 0.0, 0.0)]
        """
        with error_context("monitor"):
            check_frame(frame)
            options = {"by": by, "target": target, "weight": weight}
            by, target, weight = (checked(Pipeline.monitor, name, value) for name, value in options.items())
            return segments.bin_counts(
                self._with_tables(tables),
                {"": frame},
                by,
                history,
                lambda chain, rows, by, past: monitor(
                    chain, rows[""], by=by, target=target, weight=weight, history=past
                ),
            )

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

        `samples` is a dict of frames by name. `by`, `target`, `weight`, `history` and `tables` are as in `monitor`.

        >>> train = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline().encode_woe("job", target="bad", min_count=1).fit(train)
        >>> table = pipe.validate({"same": train, "turned": train.with_columns(bad=1 - pl.col("bad"))})
        >>> table.filter(label="a").select("sample", "reversed").rows()
        [('same', False), ('turned', True)]
        """
        with error_context("validate"):
            options = {"by": by, "target": target, "weight": weight}
            by, target, weight = (checked(Pipeline.monitor, name, value) for name, value in options.items())
            check_samples(samples)
            return segments.bin_counts(
                self._with_tables(tables),
                samples,
                by,
                history,
                lambda chain, rows, by, past: validate(chain, rows, by, target, weight, past),
            )

    # Other forms.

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
            return cls()._with(Recipe.of(file.load(path)))

    def to_code(self) -> str:
        """One Python expression in `fe`, `pl` and `cs` that builds this pipeline again, unfitted.

        What code cannot build is refused by name: an estimator or a function, a step of your own, frozen steps, a card
        that was changed by hand, and a polars expression other than `pl.col` or a selector. Defaults and declared roles
        are left out. A slice that needs earlier steps for its labels is written with them, and ends in a slice such as
        `[1:]`.

        >>> print(fe.Pipeline(target="bad").impute_median(cs.numeric()).bin_optimal("age", max_bins=4).to_code())
        (
            fe.Pipeline(target="bad")
            .impute_median(cs.numeric())
            .bin_optimal("age", max_bins=4)
        )
        """
        with error_context("to_code"):
            from polars_fe.export.code import to_code

            declared, calls, frozen, fitted, cut_off, _ = self._recipe
            if frozen is not None and frozen.steps:
                raise FeatureError("has frozen steps, which hold what a fit learned and code cannot; use `save`")
            return to_code(declared, calls, cut_off, fitted)

    def to_sql(self, table: Names, dialect: SqlDialect = "duckdb", *, columns: Sequence[str] | None = None) -> str:
        """One SELECT on `table` with `transform`'s result. A step with no SQL form is refused by name.

        `table` is a name, `"schema.name"` or a list of such parts. `columns` are those of the table: by default the
        fitted frame's, without its labels. Those that no step removes pass through.

        `dialect` is "duckdb", "sqlite", "postgres", "bigquery", "databricks", "snowflake", "spark" or "trino".

        Floats come back as doubles. Names that differ only in case are an error, except in PostgreSQL and Snowflake.
        Over 200 levels are looked up by a join. In SQLite, text among numbers is read as its number, or else as
        missing. SQLite can misread a decimal by one bit, so its queries hold ratios such as `(1.0 / 10)`. In SQLite and
        PostgreSQL, `OFFSET 0` keeps a column from being computed again for each use. Trino fails on a sum of a thousand
        columns.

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
        """Write an ONNX graph with `transform`'s result to `path`. A step that it cannot express is refused by name.

        It has a 1-D input for each of `inputs`, and an output for each of `features`, or else for each of a card's own
        columns. An output with the name of an input is `{column}_out`. Text is strings with `""` for missing, and all
        else doubles with NaN.

        >>> fe.Pipeline().impute_mean("x").fit(pl.DataFrame({"x": [1, 4]})).to_onnx("fill.onnx")
        """
        with error_context("to_onnx"):
            optional("onnx", extra="onnx")
            from polars_fe.export.onnx import to_onnx

            to_onnx(self._chain, path)

    def to_pmml(self, path: str | os.PathLike[str]) -> None:
        """Write a pipeline that ends in a scorecard as PMML 4.4. A step that it cannot express is refused by name.

        `path` is the file to write. The outputs are `score`, `probability` and the reasons. Earlier steps are derived
        fields. A formula with `''`, and text with a control character, cannot be exported.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df).to_pmml("card.pmml")
        """
        with error_context("to_pmml"):
            from polars_fe.export.pmml import to_pmml

            to_pmml(self._chain, path)

    def to_sklearn(self, *, tables: Tables = None) -> Any:
        """These steps as a scikit-learn transformer, which takes `y` as their target.

        If they end in a scorecard it is a classifier too, with `predict_proba`, `predict` and `decision_function`, or a
        regressor if the card is for an amount.

        It is fitted if this pipeline is. Its `fit` learns again, unless it is inside a `FrozenEstimator`. `tables` are
        as in `fit`, and its `transform` also takes newer ones. Its `fit_transform` gives WOE out of five folds, unless
        a card follows, there are under 20 events, or `X` is a table of counts.

        >>> transformer = fe.Pipeline().bin_optimal("x", target="bad").to_sklearn().set_params(bin_optimal__max_bins=2)
        >>> transformer.fit_transform(pl.DataFrame({"x": [1, 2, 8, 9]}), [0, 0, 1, 1]).to_dict(as_series=False)
        {'x': [0, 0, 1, 1]}
        """
        from polars_fe.sklearn.classifier import estimator_class

        return estimator_class(self).of(self, tables)

    def report(
        self,
        path: str | os.PathLike[str],
        frame: Frame | Mapping[str, Frame] | None = None,
        *,
        by: By = None,
        period: By = None,
        title: str | None = None,
        notes: str | None = None,
        limits: Mapping[str, float] | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> None:
        """Write one offline HTML page for a model validator: the card, each column's bins and chart, and the steps.

        `frame`, which the fit should not have seen, adds stability and, if it has the scorecard's target, performance:
        in all, and for up to 60 segments of `by`. A dict of named frames is set side by side. `period`, or a date in
        `by`, adds each sample's count, PSI, AUC and event rate over time. `notes` are your own, and `history` is as in
        `transform`. The file is written atomically.

        `limits` changes any of the limits of the findings, marks and charts: `psi_watch` (0.1), `psi_shift` (0.25),
        `auc` (0.6), `auc_fall` (0.05), `rate_gap` (0.2), `p_value` (0.05), `vif` (5) and `iv` (1).

        `path` is the file to write, and `title` the heading of the page. `tables` are as in `fit`.

        If `frame` lacks the weight column, all rows count equally. A loaded pipeline gives the same page, with the
        file's SHA-256. A bin of all numbers, `(-inf, inf)`, is shown as `any value`. A bin table stops at 100 rows, but
        the card is complete. The performance section holds the score, the target and the keys in memory.

        >>> df = pl.DataFrame({"x": [0, 1, 2, 3]})
        >>> fe.Pipeline().bin_custom("x", cuts=[2]).fit(df).report("report.html", df)
        """
        with error_context("report"):
            from polars_fe.plot.report import write

            chain = self._with_tables(tables)
            write(chain, path, frame, by=by, period=period, title=title, notes=notes, limits=limits, history=history)

    def to_excel(
        self,
        path: str | os.PathLike[str],
        samples: Mapping[str, Frame] | None = None,
        *,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> None:
        """Write a workbook of the card: its points, bins, coefficients, selection and a test case for every bin.

        Named `samples` add their performance, calibration, validation, cut-offs and grades. It needs the extra `excel`.

        `path` is the file to write. `history` and `tables` are as in `transform`.

        A bin of numbers has up to three test cases: a typical value, the bound that it includes, and one just short of
        the other bound, within Excel's 15 digits. A case's other columns are drawn from the ordinary bins, as often as
        training had them. A bin of only hidden levels has no case, nor has a column without cuts or points. In
        Validation, small bins are pooled with the next smallest in one line, so that the counts add up.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df).to_excel("card.xlsx")
        """
        with error_context("to_excel"):
            optional("xlsxwriter", extra="excel")
            from polars_fe.export.excel import to_excel

            to_excel(self._with_tables(tables), path, samples, history)

    def __repr__(self) -> str:
        return display.as_text(self._recipe)

    def _repr_html_(self) -> str:
        lists = {} if self._recipe.fitted is None else {"Inputs": self.inputs, "Features": self.features}
        return display.as_html(self._recipe, lists)

    def _run(self, verb: verb, first: Sequence[Any], options: Mapping[str, Any]) -> Self:
        return self._with(self._recipe.then(verb.call(first, options, self._recipe.declared)))

    def _with(self, recipe: Recipe) -> Self:
        other = copy(self)
        other._recipe = recipe
        return other

    def _frozen_as(self, chain: Chain) -> Self:
        return self._with(self._recipe.frozen_as(chain))

    def _fit(self, frame: Frame, tables: Tables, progress: Progress, *, transform: bool) -> Frame | None:
        with error_context("fit"):
            check_frame(frame)
            checked(Pipeline.fit, "progress", progress)
        with progress_bar("fit", progress):
            rows = self._recipe.past_frozen(frame, tables)
            dry_run = self._recipe.dry_run(rows, tables)
            training = Training(rows, dry_run.calls)
            recipe = self._recipe.fitted_as(fit_with_baselines(training, dry_run))
            result = recipe.training_rows(training, frame, tables) if transform else None
        self._recipe = recipe
        return result

    @property
    def _chain(self) -> Chain:
        return self._recipe.chain

    @property
    def _members(self) -> Sequence[Any]:
        return self._recipe.members if self._recipe.fitted is None else self.steps

    def _with_tables(self, tables: Tables) -> Chain:
        """For a call that wants outcomes too."""
        return chain_with(self._chain, tables, labels=True)


def segmented(by: str, pipelines: Pipeline | Mapping[Any, Pipeline]) -> Pipeline:
    """One unfitted pipeline that learns apart on each value of the column `by`, and keeps the order of the rows.

    `pipelines` is one pipeline, of which each segment gets a copy, or a dict that gives each its own. A key is a value,
    a tuple of values that share a segment, or `...` for all others. Without `...`, a row in no segment is an error. If
    no training row is left for `...`, its pipeline learns from all rows. Selectors skip `by`.

    >>> df = pl.DataFrame({"product": ["card", "loan", "card", "loan"], "limit": [10, 500, None, None]})
    >>> fe.segmented("product", fe.Pipeline().impute_mean("limit")).fit_transform(df)["limit"].to_list()
    [10.0, 500.0, 10.0, 500.0]
    """
    with error_context("segmented"):
        given = pipelines if isinstance(pipelines, Mapping) else {...: pipelines}
        for each in (each for each in given.values() if not isinstance(each, Pipeline)):
            raise FeatureError(f"needs an fe.Pipeline, or a dict of them by segment; got {quote([each])}")
        recipes = {key: each._recipe.with_calls(each._recipe.calls) for key, each in given.items()}
        return Pipeline()._with(segmented_recipe(by, Recipes(recipes, for_each=given is not pipelines)))
