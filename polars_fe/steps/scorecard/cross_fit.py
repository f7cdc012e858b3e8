"""The rows that a card's regression learns from, with WOE that never saw their labels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.names import col, scratch_name
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.folds import deal_folds
from polars_fe.runtime.frames import Frame, column_batches, frame_of, read
from polars_fe.runtime.threads import parallel_map
from polars_fe.step.bases import Values
from polars_fe.step.protocol import Context, Step, keeping_scratch
from polars_fe.steps.binning.folds import Fold, woe_out_of_fold
from polars_fe.steps.scorecard.logistic import Design
from polars_fe.steps.scorecard.sources import Source

_FEWEST_EVENTS = 20

Copies = dict[tuple[int, str], str]
"""The working column that holds each column as the step at some place received it."""


class CrossFit:
    def __init__(
        self,
        card: Step[Any],
        sources: Mapping[str, Source],
        context: Context,
        folds: int,
        fold_by: str | None,
        seed: int,
    ) -> None:
        self._card, self._sources, self._report = card, sources, context.report
        self._folds, self._fold_by, self._seed = folds, fold_by, seed
        self._frame, self._copies = _as_binners_saw_it(card, list(sources.values()), context)
        of_labels = {self._copies[each.place, name] for each in sources.values() for name in each.step.label_columns}
        self._beside = [*card.fit_only_columns, *sorted(of_labels)]

    def design(self) -> Design | None:
        """None if there are too few events, or non-events, to fold."""
        names = list(self._sources)
        batches = list(column_batches(self._frame, names))
        columns: list[tuple[NDArray[Any], Floats]] = []
        first: pl.DataFrame | None = None
        while batches:
            batch = batches.pop(0)
            raw = [self._copies[self._sources[name].place, self._sources[name].column] for name in batch]
            rows = read(self._frame, [*self._beside, *raw])
            beside = read(rows, self._beside)
            if first is not None and not beside.equals(first):
                # This scan gave the rows in another order, so all columns must come from one.
                batches, columns, first = [names], [], None
                continue
            first, labels = beside, self._card.read_labels(rows)
            dealt = deal_folds(rows, self._folds, self._fold_by, self._seed)
            if not self._can_fold(labels, dealt):
                return None
            columns += parallel_map(lambda job: woe_out_of_fold(*job), self._jobs(batch, rows, dealt))
            self._report(len(columns) / len(names) / 2)
        return Design.of([codes for codes, _ in columns], [woe for _, woe in columns], labels)

    def _jobs(self, names: Sequence[str], rows: pl.DataFrame, dealt: NDArray[np.uint8]) -> Iterator[tuple[Any, ...]]:
        members = [each for fold in range(self._folds) if len(each := np.flatnonzero(dealt == fold))]
        by_step: dict[int, tuple[Labels, list[Fold]]] = {}
        for step, bins, place, column, _ in (self._sources[name] for name in names):
            if place not in by_step:
                own = frame_of(rows[self._copies[place, name]].alias(name) for name in step.label_columns)
                labels = step.read_labels(own)
                if not _every_fold_can_learn(labels, dealt):
                    problem = "has one of its outcomes in one fold only; give the scorecard `folds=None`"
                    raise FeatureError(problem, column=step.target)
                by_step[place] = labels, [Fold(each, labels.at(each)) for each in members]
            values = rows[self._copies[place, column]].alias(column)
            yield step, bins, Values.read(values, as_levels=step.as_levels(values.dtype)), *by_step[place]

    def _can_fold(self, labels: Labels, dealt: NDArray[np.uint8]) -> bool:
        assert labels.codes is not None
        if self._fold_by is not None and dealt.min() == dealt.max():
            problem = "has one value, so every row is in one fold; give `fold_by` a column with more"
            raise FeatureError(problem, column=self._fold_by)
        fewest = min(int(np.count_nonzero(labels.codes == code)) for code in (0, 1))
        return fewest >= _FEWEST_EVENTS and _every_fold_can_learn(labels, dealt)


def _every_fold_can_learn(labels: Labels, dealt: NDArray[np.uint8]) -> bool:
    """Whether both outcomes are outside every fold."""
    return all(np.ptp(dealt[labels.codes == code]) > 0 for code in (0, 1))


def _as_binners_saw_it(card: Step[Any], sources: Sequence[Source], context: Context) -> tuple[Frame, Copies]:
    """The card's training rows, with its labels and with a copy of what each binner read."""
    wanted: dict[int, dict[str, None]] = {}
    for source in sources:
        wanted.setdefault(source.place, {}).update(dict.fromkeys([source.column, *source.step.label_columns]))
    # The steps after the last binner need to run only if they change the rows, or what the card reads beside them.
    end = max(wanted)
    for place, fitted in enumerate(context.earlier):
        if fitted.step.drops_rows or any(output.name in card.fit_only_columns for output in fitted.outputs):
            end = max(end, place + 1)
    start = context.received[min(wanted)]
    plan, schema = start.lazy(), start.collect_schema()
    copies: Copies = {}
    for place in range(min(wanted), end + 1):
        own = {name: scratch_name(f"binned{place}_{name}_", schema) for name in wanted.get(place, ())}
        copies |= {(place, name): copy for name, copy in own.items()}
        plan = plan.with_columns(col(name).alias(copy) for name, copy in own.items())
        if place < end:
            fitted = context.earlier[place]
            plan = keeping_scratch(fitted, plan, fitted.transform_training)
    return read(plan, [*card.fit_only_columns, *copies.values()]) if isinstance(start, pl.DataFrame) else plan, copies
