"""WOE columns out of fold: each row gets what the earlier steps make of it when they do not see its label.

If only the columns' own binners saw the labels, each fold's counts are subtracted from those of all rows. Otherwise
every step through which the labels reached the columns is fitted again for each fold.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.levels import position
from polars_fe.columns.names import scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.columns.row_finder import RowFinder
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import is_table_of_counts
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.bases.final import FinalStep, carried_by
from polars_fe.protocol.call import Call
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Context, Fitted, Step, sources_of
from polars_fe.runtime.frames import Frame, frame_of, height, query, read
from polars_fe.runtime.memory import column_batches, reusing_arrays
from polars_fe.runtime.tasks import Held, Parts, shares_of
from polars_fe.runtime.threads import parallel_map
from polars_fe.scorecard.blocks import Block, Outcomes, in_blocks
from polars_fe.scorecard.logistic import Coded
from polars_fe.scorecard.sources import Source, is_joint, woe_sources
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.folds import FoldedLabels, bins_out_of_fold
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.binning.partitions import Intervals
from polars_fe.steps.numerics.draws import Fingerprints, Keys
from polars_fe.steps.numerics.folds import Dealt, deal_entities, deal_rows, entity_keys
from polars_fe.summaries.values import Values

Copies = Mapping[tuple[int, str], str]
"""For the place of a step and a column that it read, the name under which a frame holds what the step got."""

OUT_OF_FOLD = "out of fold"
_FEWEST_EVENTS = 20


class OutOfFold(NamedTuple):
    """A column as a code for each row. Every fold has codes of its own."""

    codes: NDArray[Any]
    woe: Floats
    published: Floats | None = None
    """The WOE of each code by the bins of all rows, if the codes tell that."""


def coded_woe(frame: Frame, sources: Mapping[str, Source]) -> list[Coded]:
    """The WOE columns of a frame, from one scan, at a byte a cell unless a column has over 256 bins."""
    schema, values, places = frame.collect_schema(), list[Floats](), list[pl.Expr]()
    for name, source in sources.items():
        values.append(np.unique(source.bins.evidence))
        place = position(Column.of(name, schema), pl.Series(values[-1]))
        places.append(place.cast(pl.UInt8 if len(values[-1]) <= 256 else pl.UInt32).alias(str(len(places))))
    coded = query(frame, frame.lazy().select(places))
    return [(codes.to_numpy(), woe) for codes, woe in zip(coded, values, strict=True)]


def can_fold(labels: Labels, dealt: Dealt) -> bool:
    """Whether there are enough events and non-events for these folds, or enough amounts that differ."""
    if labels.codes is None:
        known = labels.used(len(dealt))
        amounts, dealt = labels.numbers()[known], dealt[known]
        others = (amounts[dealt != fold] for fold in np.flatnonzero(np.bincount(dealt)))
        return len(amounts) >= 2 * _FEWEST_EVENTS and all(len(each) and np.ptp(each) > 0 for each in others)
    fewest = min(int(np.count_nonzero(labels.codes == code)) for code in (0, 1))
    return fewest >= _FEWEST_EVENTS and _every_fold_can_learn(labels, dealt)


def _every_fold_can_learn(labels: Labels, dealt: Dealt) -> bool:
    """Whether both outcomes are outside every fold."""
    outcomes = (np.asarray(labels.codes == code) for code in (0, 1))
    return all((rows & (dealt != dealt[rows.argmax()])).any() for rows in outcomes)


class CrossFit:
    """Makes the WOE columns `names` of `steps` out of fold. The `frame` has `copies` of what those steps read."""

    def __init__(self, steps: Sequence[Fitted[Any]], names: Collection[str], frame: Frame, copies: Copies) -> None:
        sources = woe_sources(steps)
        self._sources = {name: sources[name] for name in names}
        self._refits = refits_for(steps, names)
        self._copies, self.frame = copies, frame

    @cached_property
    def _copied(self) -> Frame:
        """The copies are wanted twice, so they are read once if they fit."""
        names = self._copies_in_use
        return read(self.frame, names) if len(column_batches(self.frame, names)) == 1 else self.frame

    @property
    def _copies_in_use(self) -> list[str]:
        keys = [(refit.place, name) for refit in self._refits for name in refit.fitted.step.roles.fit_only]
        return [self._copies[key] for key in dict.fromkeys([*self._raw_keys, *keys]) if key in self._copies]

    def of_lines(self, outcomes: Outcomes, weight: str | None) -> Self:
        """On the parts of a table's lines, if it was split. Their counts stand in for the `weight`."""
        if outcomes.lines is None:
            return self
        names = {self._copies[refit.place, weight] for refit in self._refits if weight and weight in refit.copied}
        split, counts = copy(self), pl.Series(outcomes.labels.weights).cast(pl.Int64)
        rows = read(self._copied, self._copies_in_use)[outcomes.lines]
        split.frame = split._copied = rows.with_columns(counts.alias(name) for name in names)
        return split

    def published(self, folded: Sequence[OutOfFold] = ()) -> list[Coded]:
        """Each column with the WOE of all rows. It is made only where the codes of the `folded` ones do not tell it."""
        found = zip(self._sources, folded, strict=False)
        coded = {name: (each.codes, each.published) for name, each in found if each.published is not None}
        if others := {name: source for name, source in self._sources.items() if name not in coded}:
            coded |= zip(others, coded_woe(self.frame, others), strict=True)
        return [coded[name] for name in self._sources]

    def fingerprints(self) -> Fingerprints:
        return Fingerprints.of(self._read(self._raw_keys), height(self._copied))

    @property
    def _raw_keys(self) -> list[tuple[int, str]]:
        """The columns that the WOE is made from, as they were before any step saw a label."""
        if self.only_binners:
            return [(each.place, name) for each in self._sources.values() for name in each.columns]
        return [(refit.place, name) for refit in self._refits for name in refit.given]

    @reusing_arrays()
    def recounted(self, dealt: Dealt, report: Callable[[float], None]) -> list[OutOfFold]:
        """Each column out of fold, if `only_binners` saw the labels."""
        return parallel_map(lambda job: job(), self._recounts(dealt, report))

    @reusing_arrays()
    def refitted(self, dealt: Dealt, fold: int) -> list[Coded]:
        """Each column in the rows of one fold, from steps that are fitted without them. Nothing if it has no rows."""
        column, rows = scratch_name("fold", self.frame.collect_schema()), np.flatnonzero(dealt == fold)
        if not len(rows):
            return []
        frame = self.frame.with_columns(pl.Series(column, dealt))
        steps, made = _without_fold(self._refits, frame, self._copies, pl.col(column) == fold)
        sources, schema = woe_sources(steps), made.collect_schema()
        chosen = {name: sources[name] for name in self._sources if name in sources and name in schema}
        coded = dict(zip(chosen, coded_woe(made, chosen), strict=True))
        # A column that was not chosen says nothing of these rows.
        for name in self._sources.keys() - coded.keys():
            coded[name] = np.zeros(len(dealt), np.uint8), np.full(1, self._sources[name].bins.neutral)
        return [(coded[name][0][rows], coded[name][1]) for name in self._sources]

    @property
    def only_binners(self) -> bool:
        """Whether each column's own binner is all that saw the labels, and its counts of events serve every fold."""
        if any(source.bins.woe is None for source in self._sources.values()):
            return False
        places = {source.place for source in self._sources.values() if not is_joint(source.step)}
        return all(refit.place in places and not refit.learned for refit in self._refits)

    def _recounts(self, dealt: Dealt, report: Callable[[float], None]) -> Iterator[Callable[[], OutOfFold]]:
        """A job for each column, which a worker thread can run."""
        by_step: dict[int, FoldedLabels] = {}
        raw = self._read(self._raw_keys)
        for done, source in enumerate(self._sources.values()):
            step, place, names = source.step, source.place, source.columns
            columns = [next(raw) for _ in names]
            report(done / len(self._sources))
            if place not in by_step:
                labels = step.read_labels(frame_of(self._read([(place, name) for name in step.roles.labels])))
                if not _every_fold_can_learn(labels, dealt):
                    problem = "has one of its outcomes in one fold only; give the scorecard `folds=None`"
                    raise FeatureError(problem, column=step.target)
                by_step[place] = FoldedLabels(labels, dealt)
            if isinstance(step, BinPair):
                yield partial(_pair_out_of_fold, step, [*map(step.values_of, columns)], by_step[place].labels, dealt)
            else:
                # Levels take a query, so only numbers are left for the worker to read.
                x = Values.read(columns[0], as_levels=True) if step.reads_levels(names[0], columns[0].dtype) else None
                yield partial(_binner_out_of_fold, step, source.bins, x or columns[0], by_step[place])

    def _read(self, keys: Sequence[tuple[int, str]]) -> Iterator[pl.Series]:
        """These copies under the names that their steps know. They are read a few at a time."""
        names = (name for _, name in keys)
        for batch in column_batches(self._copied, [self._copies[key] for key in keys]):
            rows = read(self._copied, batch)
            for own in batch:
                yield rows[own].alias(next(names))


def out_of_fold(
    fits: Sequence[CrossFit], outcomes: Held, folds: int, weight: str | None, context: Context
) -> list[Held]:
    """For each of the `fits`, its columns as `OutOfFold`. There is only one, unless `only_binners` saw the labels."""
    tasks, report = context.tasks, context.report

    def recounted(fit: CrossFit, rows: Held) -> list[OutOfFold]:
        return fit.of_lines(rows, weight).recounted(rows.dealt, lambda share: report(share / 2))

    def refitted(fold: int, rows: Held) -> list[Coded]:
        report(fold / folds / 2)
        return fits[0].of_lines(rows, weight).refitted(rows.dealt, fold)

    def joined(by_fold: list[list[Coded]], rows: Held) -> list[OutOfFold]:
        return [*map(_joined, zip(*filter(None, by_fold), strict=True), repeat(_members(rows.dealt)))]

    if fits[0].only_binners:
        return tasks.spread(recounted, fits, repeat(outcomes))
    return [tasks.start(joined, tasks.spread(refitted, range(folds), repeat(outcomes)), outcomes)]


def card_rows(
    card: Step[Any], frame: Frame, sources: Mapping[str, Source], folds: int | None, seed: int, context: Context
) -> tuple[Held, Parts[Block], Parts[Block] | None, str]:
    """The rows' `Outcomes` and published WOE; the rows of the regression, if they differ; and how those were made.

    With too few events, the regression has the published WOE too.
    """
    tasks, names = context.tasks, list(sources)
    outcomes = tasks.start(lambda: Outcomes(card.read_labels(read(frame, card.roles.labels))))
    shares = shares_of(names, tasks.count)
    if folds is None:
        published = tasks.spread(lambda share: coded_woe(frame, {name: sources[name] for name in share}), shares)
        return outcomes, in_blocks(tasks, outcomes, published), None, "in sample"
    whole = CrossFit(context.earlier, names, frame, context.copies)
    fits = [CrossFit(context.earlier, own, frame, context.copies) for own in shares] if whole.only_binners else [whole]

    dealt, prints = tasks.start(partial(_dealt_by_ids, card, frame, folds, seed), outcomes), None
    if tasks.results([tasks.start(_needs_fingerprints, dealt)])[0]:
        prints = reduce(partial(tasks.start, _added), tasks.spread(CrossFit.fingerprints, fits))
    dealt = tasks.start(partial(_dealt, folds, seed), dealt, prints)
    [(is_folded, is_split)] = tasks.results([tasks.start(lambda o: (o.dealt is not None, o.lines is not None), dealt)])
    folded = out_of_fold(fits, dealt, folds, card.roles.weight, context) if is_folded else []
    published = tasks.spread(CrossFit.published, fits, folded if is_folded and not is_split else repeat(()))
    how = OUT_OF_FOLD if is_folded else "in sample: too few events to fold"
    return outcomes, in_blocks(tasks, outcomes, published), in_blocks(tasks, dealt, folded or published), how


def _dealt_by_ids(card: Step[Any], frame: Frame, folds: int, seed: int, outcomes: Outcomes) -> Outcomes:
    ids = read(frame, card.roles.named(Role.FOLD))
    if not ids.width:
        return outcomes
    dealt = deal_entities(ids, folds, seed)
    if dealt.min() == dealt.max():
        problem = "has one value, so every row is in one fold; give `fold_by` a column with more, or None"
        raise FeatureError(problem, column=ids.columns[0])
    return Outcomes(outcomes.labels, dealt, _repeated_entities(ids, outcomes.labels))


def _needs_fingerprints(outcomes: Outcomes) -> bool:
    """To deal the rows, or to tell whether they are a table of counts."""
    return outcomes.dealt is None or (outcomes.labels.weights is not None and outcomes.entities is None)


def _added(left: Fingerprints, right: Fingerprints) -> Fingerprints:
    return Fingerprints(left.plain + right.plain, left.named + right.named)


def _dealt(folds: int, seed: int, outcomes: Outcomes, prints: Fingerprints) -> Outcomes:
    """The rows of the regression. They have no folds if the events are too few."""
    labels, dealt, entities, *_ = outcomes
    dealt = deal_rows(prints.keys(labels, seed), folds) if dealt is None else dealt
    are_counts = labels.weights is not None and entities is None and is_table_of_counts(labels, prints.named)
    is_sample = labels.weights is not None and not are_counts
    if not can_fold(labels, dealt):
        return Outcomes(labels, None, entities, is_sample)
    if are_counts:
        return _split_counts(labels, prints.keys(labels, seed), folds, seed)
    return Outcomes(labels, dealt, entities, is_sample)


def _repeated_entities(ids: pl.DataFrame, labels: Labels) -> Integers | None:
    """A number from 0 up for the entity of each row that has a target, unless no entity has two."""
    firsts = RowFinder(entity_keys(ids, 0)[labels.used(ids.height), None]).firsts
    is_first = firsts == np.arange(len(firsts))
    return None if is_first.all() else (is_first.cumsum() - 1)[firsts]


def _split_counts(labels: Labels, keys: Keys, folds: int, seed: int) -> Outcomes:
    """Deal out the rows that each line of a table of counts stands for.

    A line that stayed whole would be held out together with all the evidence of its kind.
    """
    assert labels.weights is not None
    lines = np.argsort(keys)
    lines = lines[labels.used(len(keys))[lines]]
    generator = np.random.RandomState(seed)  # Its draws are the same in every version of numpy.
    left, parts = labels.weights[lines].astype(np.int64), []
    for fold in range(folds):
        parts.append(generator.binomial(left, 1 / (folds - fold)))
        left = left - parts[-1]
    dealt, places = np.nonzero(parts)
    labels = labels.at(lines[places])._replace(weights=np.array(parts, np.float64)[dealt, places])
    return Outcomes(labels, dealt.astype(np.uint8), lines=lines[places])


def _binner_out_of_fold(step: BinningStep, published: Bins, x: Values | pl.Series, folded: FoldedLabels) -> OutOfFold:
    x = step.as_meant(x if isinstance(x, Values) else Values.read(x, as_levels=False))
    by_fold, final = bins_out_of_fold(step, published, x, folded), None
    partitions: list[Any] = [bins.partition for bins in by_fold]
    woe = [bins.evidence[bins.bin_of_slot] for bins in by_fold]
    whole = published.partition
    if isinstance(whole, Intervals) and whole.time is None and published.unseen != "error":
        # Cut at the published cuts too, a fold's intervals tell both WOEs.
        partitions = [replace(each, cuts=sorted({*each.cuts, *whole.cuts})) for each in partitions]
        woe = [_woe_within(bins, finer) for bins, finer in zip(by_fold, partitions, strict=True)]
        final = np.concatenate([_woe_within(published, finer) for finer in partitions])
    codes = whole.slots_by_fold(partitions, x, folded.dealt, np.min_scalar_type(sum(map(len, woe))))
    return OutOfFold(codes, np.concatenate(woe), final)


def _woe_within(bins: Bins, finer: Intervals) -> Floats:
    """The WOE in each slot of intervals that have the cuts of these bins, and others."""
    cuts, by_slot = bins.partition.cuts, bins.evidence[bins.bin_of_slot]
    ordinary = np.append(0, np.searchsorted(np.array(cuts), finer.cuts, side="right"))
    return np.append(by_slot[ordinary], by_slot[len(cuts) + 1 :])


def _pair_out_of_fold(step: BinPair, values: Sequence[Values], labels: Labels, dealt: Dealt) -> OutOfFold:
    members = _members(dealt)
    return _joined([step.woe_without(values, labels, rows) for rows in members], members)


def _members(dealt: Dealt) -> list[Integers]:
    """The rows of each fold that has any."""
    return [np.flatnonzero(dealt == fold) for fold in np.flatnonzero(np.bincount(dealt))]


def _joined(by_fold: Sequence[Coded], members: Sequence[Integers]) -> OutOfFold:
    """One column of all rows, from those of the `members` of each fold."""
    starts = np.cumsum([0, *(len(woe) for _, woe in by_fold)])
    coded = np.zeros(sum(map(len, members)), np.min_scalar_type(starts[-1]))
    for rows, start, (codes, _) in zip(members, starts, by_fold, strict=False):
        coded[rows] = codes + np.int32(start)
    return OutOfFold(coded, np.concatenate([woe for _, woe in by_fold]))


class Refit(NamedTuple):
    """A step whose result depends on the labels: it saw them, or it reads what such a step made or chose."""

    place: int
    fitted: Fitted[Any]
    columns: Sequence[str]
    learned: frozenset[str]
    """Its inputs that depend on the labels."""
    results: frozenset[str]
    """The columns that it makes or chooses, and that depend on the labels."""

    @property
    def given(self) -> list[str]:
        """Its other inputs, which are the same in every fold."""
        return [name for name in self.fitted.step.roles.inputs(self.columns) if name not in self.learned]

    @property
    def copied(self) -> list[str]:
        return [*self.given, *(name for name in self.fitted.step.roles.fit_only if name not in self.learned)]


def refits_of(steps: Sequence[Fitted[Any]]) -> list[Refit]:
    """The steps whose results depend on the labels, in order."""
    refits, learned = [], set[str]()
    for place, fitted in enumerate(steps):
        step, columns, written = fitted.step, fitted.columns, {output.name for output in fitted.outputs}
        results = set()
        if step.traits.learns_from_target:
            results = written.union(fitted.passed)
        elif learned:
            outputs = [each for each in fitted.outputs if not learned.isdisjoint(sources_of(step, each, columns))]
            results, sources = {each.name for each in outputs}, {each.source for each in outputs}
            if step.traits.by_column and None not in sources:
                columns = [name for name in columns if name in sources]
        if results:
            own = learned.intersection(step.roles.inputs(columns))
            refits.append(Refit(place, fitted, columns, frozenset(own), frozenset(results)))
        learned -= written
        if carried_by(fitted) is not None:  # The other columns are as they were given again.
            learned.clear()
        learned |= results
    return refits


def refits_for(steps: Sequence[Fitted[Any]], names: Collection[str]) -> list[Refit]:
    """The refits of only those steps that these columns come through."""
    needed, wanted = [], set(names)
    for refit in reversed(refits_of(steps)):
        if not wanted.isdisjoint(refit.results):
            needed.append(refit)
            wanted -= refit.results
            wanted |= refit.learned
    return needed[::-1]


def _without_fold(
    refits: Sequence[Refit], frame: Frame, copies: Copies, held_out: pl.Expr
) -> tuple[list[Fitted[Any]], pl.LazyFrame]:
    """The steps as they are fitted when the `held_out` rows have no target, and what they make of all rows.

    A column is absent if a selector does not choose it this time.
    """
    schema = frame.collect_schema()
    plan, steps = Plan(schema, schema.names()), []
    if any(refit.fitted.step.traits.reads_whole_rows for refit in refits):
        # Such a step must tell apart all rows that later steps do.
        names = [copies[refit.place, name] for refit in refits for name in refit.given]
        plan.write({f"{name}_seen": plan.column(name).expr for name in names})
    for refit in refits:
        step = refit.fitted.step
        # A copy may share its name with a column that an earlier step made, and that a later one still reads.
        shadowed = {name: plan.column(name).expr for name in refit.copied if name in plan.schema}
        given = {name: plan.column(copies[refit.place, name]).expr for name in refit.copied}
        given |= {name: pl.lit(None, refit.fitted.schema[name]) for name in refit.fitted.empty if name in given}
        plan.write(given | {name: pl.when(~held_out).then(given[name]) for name in step.roles.named(Role.TARGET)})
        fitted = _fit(refit, plan, frame)
        made = set() if fitted is None else {*fitted.passed, *(output.name for output in fitted.outputs)}
        if fitted is not None and fitted.outputs:
            fitted.extend(plan, training=True)
            steps.append(fitted)
        plan.write({name: expr for name, expr in shadowed.items() if name not in refit.results})
        plan.drop(refit.results - made)
    return steps, plan.apply(frame)


def _fit(refit: Refit, plan: Plan, frame: Frame) -> Fitted[Any] | None:
    """The step fitted on what the plan makes of the frame, or None if it needs an input that is absent."""
    columns = [name for name in refit.columns if name in plan.schema]
    call = Call(refit.fitted.step.narrowed(columns=columns), columns if refit.columns else None)
    cause = "it stands on steps with folds of their own"
    if not isinstance(call.step, FinalStep):
        try:
            bound = call.prepared(dict(plan.schema), Context())
            return None if bound.idle else bound.with_state(bound.step.fit(plan.apply(frame), bound.columns, Context()))
        except FeatureError as error:
            if not refit.learned <= plan.schema.keys():
                return None
            cause = error.problem if error.column is None else f"{error.column!r}: {error.problem}"
    problem = f"the earlier {call.step.verb} saw the labels, and cannot be fitted without one fold ({cause})"
    raise FeatureError(f"{problem}; fit it on other rows, as in `steps.fit(other_rows).frozen() + card`")
