"""The mean target of each level, cross-fitted on the training rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Annotated, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.codes import repeated_texts
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, SCALARS, TEMPORAL, kind_of
from polars_fe.columns.levels import position
from polars_fe.columns.names import Schema, as_list, check_kinds, check_present, scratch_name
from polars_fe.columns.plan import Plan, Results
from polars_fe.columns.target import Event, Labels, read_labels
from polars_fe.columns.timeline import Timeline
from polars_fe.columns.weights import is_table_of_counts
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.ops import tables
from polars_fe.ops.core import Field, Op, named
from polars_fe.protocol.bases.kernel import KernelStep
from polars_fe.protocol.options import Names, Seed, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Role, Roles, names_by_role
from polars_fe.protocol.step import Context, Fitted, changed
from polars_fe.protocol.traits import Delay
from polars_fe.records import Record
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import column_of
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.derive.base import check_several
from polars_fe.steps.encode.levels import CombinationCounts, Combinations, as_text, with_missing
from polars_fe.steps.numerics.draws import Fingerprints
from polars_fe.steps.numerics.folds import Dealt, Folds, deal_entities, deal_rows
from polars_fe.steps.window.spans import Length, Span
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import Values

Delays = Sequence[Sequence[Length]]
"""The `lengths` of each `Delay` of the target."""
Amounts = Floats | Flags
"""A number for each row. Flags stand for 0 and 1, in an eighth of the memory."""

_MANY_ROWS = 100
_FOLDS_AT_ONCE = 5  # Bounds the memory, as each holds totals and a mean for every level.


class TargetMeans(Record):
    """What one column's levels stand for. Missing is the last level, whether or not a row had it."""

    present: pl.Series
    counts: Floats
    means: Floats
    """With `classes`, a row for each."""
    prior: float | list[float]
    classes: list[str] | None = None
    combinations: Combinations | None = None
    """For several columns together, whose levels are then the numbers of combinations."""
    delays: Delays = ()

    @property
    def levels(self) -> pl.Series:
        return with_missing(self.present)

    @property
    def by_output(self) -> Floats:
        """A row for each output: the mean of each level, and then the prior."""
        return np.column_stack([np.atleast_2d(self.means), np.atleast_1d(self.prior)])


Means = Mapping[str, TargetMeans]
"""By the name of the column, or of the combination."""


class EncodeTarget(
    KernelStep[TargetMeans],
    accepts=SCALARS,
    cross_fits=True,
    matches_values=True,
    targets=frozenset({"binary", "continuous", "classes"}),
    encodes=True,
    differs_in_training=True,
    by_column=lambda step: not step.combine,
    reads_whole_rows=lambda step: step.fold_by is None and step.time is None,
    learns_from_target=lambda step: step.time is None,
):
    """Replace each level with the smoothed mean of the target in its rows, as Float64.

    That is (its sum of `target` + `smoothing` × prior) / (its count + `smoothing`). The prior is the mean over all
    levels, and is what an unseen level gets. Missing is a level of its own.

    In `fit_transform`, on frames and in expressions the rows are split into folds, and a row's sum, count and prior
    come from the other folds, so its own label never reaches its feature. `transform` uses all the fitted rows. On a
    LazyFrame it fits when called if the target is text and there is no `event`.

    Folds are not stratified, as they would then depend on the labels. The lines of a table of counts cannot be held
    out: a level of 100 rows or more gets its mean, and a smaller one the prior. An expression refuses classes. On a
    LazyFrame, cast integer classes to text.

    Options:

    - `target`: The column of outcomes: binary, continuous, or of several classes. With classes, `{column}_{class}`
      holds each class's share.
    - `smoothing`: How many rows the prior counts for. A higher value pulls small levels closer to it.
    - `folds`: The number of folds that the training rows are split into.
    - `seed`: The seed of the hash that assigns rows to folds: by their `fold_by`, or else by all that they hold.
    - `time`: A column of times, which a pipeline may declare. A training row then learns only from strictly earlier
      times, and the rows of the first time get null.
    - `gap`: With `time`, how long it takes until an outcome is known, such as "90d". A row does not learn from those
      that were still open. For a label from `join_outcome`, this is added to its horizon.
    - `combine`: If True, keep the columns, and add one encoding of their combination, named as `a_x_b`.

    >>> train = pl.DataFrame({"job": list("aaab"), "bad": [1, 1, 0, 0], "month": [1, 1, 2, 3]})
    >>> pipe = fe.Pipeline().encode_target("job", target="bad", smoothing=1).fit(train)
    >>> pipe.transform(pl.DataFrame({"job": ["a", "b", "new"]}))["job"].to_list()
    [0.625, 0.25, 0.5]
    >>> train.fe.encode_target("job", target="bad", time="month")["job"].round(2).to_list()
    [None, None, 1.0, 0.67]
    """

    target: str
    event: Event | None = None
    weight: str | None = None
    smoothing: Annotated[float, Within(0, 1e15)] = 20
    folds: Folds = 5
    fold_by: Names | None = None
    seed: Seed = 0
    time: str | None = None
    gap: Length | None = None
    combine: bool = False

    learns_from_counts = True

    @cached_property
    def roles(self) -> Roles:
        """The time orders only the training rows, so `transform` does without it."""
        roles = Roles.of(names_by_role(self))
        return replace(roles, keys=[], beside=[], fit_only=roles.named(Role.TARGET, Role.WEIGHT, Role.FOLD, Role.TIME))

    def check_options(self) -> None:
        if self.time == self.target:
            problem = "is the target, so it cannot also be the `time`, whose order would give it away"
            raise FeatureError(problem, column=self.target)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds(as_list(self.time), schema, NUMBERS | TEMPORAL)
        if self.gap is not None:
            if self.time is None:
                raise FeatureError("`gap` goes with `time`; name the column of times, or leave it out")
            Span.of("gap", self.gap, may_be_zero=True).check(schema[self.time])
        if self.combine:
            check_several(columns)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return self.event is None and kind_of(schema.get(self.target, pl.Null())) == "text"

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        labels = super().read_labels(frame)
        if labels.kind == "classes" and labels.classes is not None and labels.classes.len() == 2:
            # Two classes need one column, and this asks which of them is the event.
            return read_labels(frame, target=self.target, event=None, weight=self.weight, kinds={"binary"})
        return labels

    def as_levels(self, dtype: pl.DataType) -> bool:
        return True

    def outputs(self, schema: Schema, columns: Sequence[str], state: Means | None) -> list[Output]:
        outputs = []
        for name in self._sources(columns):
            source = None if self.combine else name
            for output in self._output_names(name, None if state is None else state[name]):
                outputs.append(Output(output, pl.Float64(), replaces=None if self.suffix else source, source=source))
        return outputs

    def dropped(self, present: Collection[str], columns: Sequence[str], state: Means | None) -> Collection[str]:
        has_classes = state is not None and any(learned.classes for learned in state.values())
        return columns if has_classes and not (self.suffix or self.combine) else ()

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return CombinationCounts(self, columns) if self.combine else super().request(schema, columns, context)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Means:
        delays = self._delays(context.delays.get(self.target, ()))
        if not self.combine:
            return {name: replace(found[name], delays=delays) for name in columns}
        rows = found["rows"]
        combinations, labels = Combinations.of(rows, columns), changed(self, weight=rows.columns[-1]).read_labels(rows)
        learned = self.learn(Values.read(combinations.numbers_of(rows, columns), as_levels=True), labels)
        return dict.fromkeys(self._sources(columns), replace(learned, combinations=combinations, delays=delays))

    def learn(self, x: Values, labels: Labels) -> TargetMeans:
        assert x.levels is not None
        codes = np.empty(len(x.array), np.intp)
        np.fmin(x.array, x.levels.len(), out=codes, casting="unsafe")  # NaN takes the last place.
        classes = as_text(labels.classes).to_list() if labels.kind == "classes" and labels.classes is not None else None
        smoothed, width = [], x.levels.len() + 1
        for event in _events(classes):
            sums, counts = (_by_level(codes, each, width) for each in _amounts_and_weights(labels, event))
            smoothed.append(self._smooth(sums, counts))
        means, priors = zip(*smoothed, strict=True)
        return TargetMeans(
            present=x.levels,
            counts=counts.astype(np.float64),
            means=np.array(means) if classes else means[0],
            prior=list(priors) if classes else priors[0],
            classes=classes,
        )

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Means]) -> Mapping[str, Op]:
        results: dict[str, Op] = {}
        for name in self._sources(fitted.columns):
            learned = fitted.state[name]
            combined = learned.combinations
            x = inputs[name] if combined is None else combined.number([inputs[each] for each in fitted.columns])
            names, means = self._output_names(name, learned), [pl.Series(each) for each in learned.by_output]
            if learned.classes:
                place = named(name, tables.position(x, learned.levels).fill(learned.levels.len()))
                results |= {output: tables.pick(each, place) for output, each in zip(names, means, strict=True)}
            else:
                results[names[0]] = tables.look_up(x, learned.levels, means[0])
        return results

    def summary(self, learned: TargetMeans) -> pl.DataFrame:
        combined, parts = learned.combinations, []
        levels = as_text(learned.levels) if combined is None else combined.labels(learned.levels)
        for place, means in enumerate(learned.by_output):
            rows = pl.DataFrame({"level": levels, "count": learned.counts, "value": means[:-1], "prior": means[-1]})
            if learned.classes:
                rows.insert_column(1, pl.lit(learned.classes[place]).alias("class"))
            parts.append(rows.filter(pl.col("count") > 0))
        return pl.concat(parts)

    def build(self, plan: Plan, fitted: Fitted[Means]) -> Results:
        if not plan.training:
            return super().build(plan, fitted)
        check_present(self.roles.fit_only, plan.schema)
        roles = {name: plan.column(name).expr for name in self.roles.labels}
        code, fold = (scratch_name(each, self.roles.fit_only) for each in ("code", "fold"))
        if self.time is None or self.fold_by is not None:
            roles[fold] = self._folds(plan)
        roles |= {name: plan.column(name).expr for name in as_list(self.time)}
        results = {}
        for name in self._sources(fitted.columns):
            learned = fitted.state[name]
            if learned.combinations is None:
                x, held = plan.column(name), plan.values([name])
            else:
                numbers = learned.combinations.number_in_polars([*map(plan.column, fitted.columns)])
                x, held = plan.kept(name, numbers), None
            inputs = {code: plan.keep(_codes(x, learned.levels, None if held is None else held.to_series())), **roles}
            # Labels are read again beside the values, as a second scan may order the rows differently. Each output has
            # its own call, so a query that needs one of them does not compute the others.
            for output, event in zip(self._output_names(name, learned), _events(learned.classes), strict=True):
                call = partial(self._for_training, code, fold, event, learned.delays)
                results[output] = plan.keep(map_columns(self.verb, call, inputs, pl.Float64(), rowwise=False))
        return results

    def _sources(self, columns: Sequence[str]) -> Sequence[str]:
        """The names under which the state holds its means."""
        return ["_x_".join(columns)] if self.combine else columns

    def _output_names(self, source: str, learned: TargetMeans | None) -> list[str]:
        stem = self.output_name(source)
        return [f"{stem}_{each}" for each in learned.classes] if learned and learned.classes else [stem]

    def _delays(self, delays: Sequence[Delay]) -> list[Sequence[Length]]:
        """What a row must wait for, of a target that the pipeline makes from later events."""
        for delay in delays if self.time is not None else ():
            if delay.time != self.time:
                problem = f"is known a while after {delay.time!r}, but this step goes by {self.time!r}"
                raise FeatureError(f"{problem}; give it time={delay.time!r}", column=self.target)
            if delay.is_open_ended and self.gap is None:
                problem = "is made from events that become known late, so its horizon does not say when it is known"
                raise FeatureError(f"{problem}; give the longest such lag as `gap`", column=self.target)
        return [list(delay.lengths) for delay in delays]

    def _folds(self, plan: Plan) -> pl.Expr:
        """Each row's fold."""
        if ids := {name: plan.column(name).expr for name in self.roles.named(Role.FOLD)}:
            deal = partial(deal_entities, folds=self.folds, seed=self.seed)
            return plan.keep(map_columns(self.verb, lambda rows: pl.Series(deal(rows)), ids, pl.UInt8(), rowwise=False))
        # Rows are hashed as they stream by, so that only the hashes are held.
        labels = {name: plan.column(name).expr for name in self.roles.labels}
        others = [name for name, dtype in plan.schema.items() if name not in labels and kind_of(dtype) in SCALARS]
        names = [scratch_name(each, labels) for each in Fingerprints._fields]

        def fingerprint(rows: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame(dict(zip(names, Fingerprints.of(rows, rows.height), strict=True)))

        def by_contents(rows: pl.DataFrame) -> pl.Series:
            keys = Fingerprints(*(rows[name].to_numpy() for name in names)).keys(self.read_labels(rows), self.seed)
            return pl.Series(deal_rows(keys, self.folds))

        inputs = {name: plan.column(name).expr for name in others}
        hashes = plan.call(self.verb, fingerprint, inputs, dict.fromkeys(names, pl.UInt64()), rowwise=True)
        return plan.keep(map_columns(self.verb, by_contents, hashes | labels, pl.UInt8(), rowwise=False))

    def _for_training(self, code: str, fold: str, event: int, delays: Delays, rows: pl.DataFrame) -> pl.Series:
        """One output for the training rows. `code` and `fold` name the columns with each row's level and fold."""
        from polars_fe.kernels.target_means import means_before

        labels, codes = self.read_labels(rows), rows[code].to_numpy(writable=True)
        amounts, weights = _amounts_and_weights(labels, event)
        folds = rows[fold].to_numpy(writable=True) if fold in rows.schema else None
        if self.time is None and is_table_of_counts(labels, codes):
            return pl.Series(self._of_counts(codes, amounts, weights))
        if self.time is None:
            assert folds is not None
            return pl.Series(self._from_other_folds(codes, amounts, weights, folds))
        order = _in_time_order(rows, self.time, delays, self.gap)
        if folds is None:
            return pl.Series(means_before(codes, amounts, weights, *order, float(self.smoothing)), nan_to_null=True)
        result = np.empty(rows.height)
        for held_out in np.unique(folds):
            outside = folds != held_out
            means = means_before(codes, amounts * outside, weights * outside, *order, float(self.smoothing))
            np.copyto(result, means, where=~outside)
        return pl.Series(result, nan_to_null=True)

    def _of_counts(self, codes: NDArray[np.uint32], amounts: Amounts, weights: Amounts) -> Floats:
        """The values for a table of counts: a level's mean if one row hardly moves that, and otherwise the prior.

        No line is held out, as it would learn from the lines of the other outcomes and get the opposite of its own.
        """
        counts = np.bincount(codes, weights)
        means, prior = self._smooth(np.bincount(codes, amounts), counts)
        return np.where(counts >= _MANY_ROWS, means, prior)[codes]

    def _from_other_folds(self, codes: NDArray[np.uint32], amounts: Amounts, weights: Amounts, folds: Dealt) -> Floats:
        from polars_fe.kernels.target_means import add_by_fold, fill_folds

        levels, result = int(codes.max()) + 1, np.zeros(len(codes))

        def means_outside(totals: Floats, held_out: int) -> Floats:
            # Subtracting the held-out rows from a total would leave their trace in its rounding.
            sums, counts = reduce(np.add, [each for line, each in enumerate(totals) if line != held_out]).T
            if not counts.any():
                remedy = "fit on more rows" if self.fold_by is None else "give `fold_by` a column with more values"
                problem = f"every row with a target is in one fold, which has no other to learn from; {remedy}"
                raise FeatureError(problem, column=[*as_list(self.fold_by), self.target][0])
            return self._smooth(sums, counts)[0]

        for first in range(0, self.folds, _FOLDS_AT_ONCE):
            count = min(_FOLDS_AT_ONCE, self.folds - first)
            totals = np.zeros((count + (count < self.folds), levels, 2))
            add_by_fold(codes, amounts, weights, folds, first, totals)
            means = parallel_map(partial(means_outside, totals), range(count))
            fill_folds(result, np.array(means), codes, folds, first)
        return result

    def _smooth(self, sums: NDArray[np.number], counts: NDArray[np.number]) -> tuple[Floats, float]:
        """Each level's mean, and the prior."""
        prior = float(sums.sum() / counts.sum())
        means = np.full(len(sums), prior)
        np.divide(sums + self.smoothing * prior, counts + self.smoothing, out=means, where=counts > 0)
        return means, prior


def _codes(x: Column, levels: pl.Series, values: pl.Series | None) -> pl.Expr:
    """Each row's place among `levels`. If its `values` are in memory, each distinct text is looked up only once."""
    if values is None or (texts := repeated_texts([values])[0]) is None:
        return position(x, levels).fill_null(levels.len())
    distinct = values[texts.firsts].to_frame("text")
    return pl.lit(column_of(distinct, _codes(Column.of("text", distinct.schema), levels, None)).gather(texts.codes))


def _events(classes: Sequence[str] | None) -> Sequence[int]:
    """The code of the class that each output is the share of."""
    return range(len(classes)) if classes else [1]


def _amounts_and_weights(labels: Labels, event: int) -> tuple[Amounts, Amounts]:
    """Each row's weight × target, and its weight; both are 0 where the row is ignored. `event` is a class's code."""
    if labels.codes is None:
        used = ~np.isnan(labels.numbers())
        amounts = np.where(used, labels.numbers(), 0.0)
    else:
        used, amounts = labels.codes >= 0, labels.codes == event
    if labels.weights is None:
        return amounts, used
    return amounts * labels.weights, used * labels.weights


def _by_level(codes: Integers, amounts: Amounts, levels: int) -> NDArray[np.number]:
    """The total amount of each level."""
    if amounts.dtype != bool:
        return np.bincount(codes, amounts, levels)
    return np.bincount(codes if amounts.all() else codes[amounts.view(np.bool_)], minlength=levels)


def _in_time_order(
    rows: pl.DataFrame, time: str, delays: Delays, gap: Length | None
) -> tuple[Integers, Integers, Integers]:
    """The rows by time; the same rows as their outcomes become known; and for each row, how many were known before it.

    An outcome is known once the longest of the `delays` has passed, and then the `gap`. Undated rows are left out.
    """
    timeline = Timeline.of(rows, [], time, as_typed=bool(delays) or gap is not None)
    dated = slice(timeline.stops[0] if rows.height else 0)  # A row without a time is an entity of its own.
    timeline = timeline._replace(rows=timeline.rows[dated], times=timeline.times[dated])
    if not len(timeline.times) or timeline.times[0] == timeline.times[-1]:
        problem = "has fewer than two different times, so no row has an earlier one to learn from"
        raise FeatureError(f"{problem}; give `time=None` to use folds", column=time)
    ends = timeline
    if delays:
        ends = ends._replace(times=np.max([_horizon_end(timeline, lengths).times for lengths in delays], axis=0))
    if gap is not None:
        ends = ends._replace(times=Span.of("gap", gap, may_be_zero=True).after(ends))
    order = np.argsort(ends.times, kind="stable")
    return timeline.rows, timeline.rows[order], np.searchsorted(ends.times[order], timeline.times)


def _horizon_end(timeline: Timeline, lengths: Sequence[Length]) -> Timeline:
    spans = [Span.of("horizon", length, may_be_zero=True) for length in lengths]
    for span in spans:
        timeline = timeline._replace(times=span.after(timeline))
    if isinstance(timeline.dtype, pl.Datetime) and not any(span.nanoseconds for span in spans):
        # If the events have only dates, the horizon takes in the whole of its last day.
        days = pl.Series(timeline.times).cast(timeline.dtype).dt.truncate("1d").dt.offset_by("1d")
        timeline = timeline._replace(times=days.to_physical().to_numpy() - 1)
    return timeline
