"""The rows that a card's regression learns from, with WOE that never saw their labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.names import as_list
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.numerics.folds import deal_folds
from polars_fe.runtime.frames import Frame, frame_of, read
from polars_fe.runtime.memory import column_batches
from polars_fe.runtime.threads import parallel_map
from polars_fe.step.bases import Values
from polars_fe.step.protocol import Context, Step
from polars_fe.steps.binning.folds import Fold, woe_out_of_fold
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.scorecard.logistic import Design
from polars_fe.steps.scorecard.sources import Source

_FEWEST_EVENTS = 20


class CrossFit:
    def __init__(
        self,
        card: Step[Any],
        frame: Frame,
        sources: Mapping[str, Source],
        context: Context,
        folds: int,
        fold_by: str | None,
        seed: int,
    ) -> None:
        self._card, self._sources, self._report = card, sources, context.report
        self._folds, self._fold_by, self._seed = folds, fold_by, seed
        self._frame, self._copies = frame, context.copies
        of_labels = {self._copies[each.place, name] for each in sources.values() for name in each.step.label_columns}
        self._beside = [*card.fit_only_columns, *sorted(of_labels)]

    def design(self) -> Design | None:
        """None if there are too few events, or non-events, to fold."""
        beside = read(self._frame, self._beside)
        labels = self._card.read_labels(beside)
        raw = self._columns(
            [self._copies[each.place, name] for each in self._sources.values() for name in each.columns]
        )
        dealt = deal_folds(raw, read(beside, as_list(self._fold_by)), labels, self._folds, self._seed)
        if not self._can_fold(labels, dealt):
            return None
        columns = parallel_map(lambda job: job(), self._jobs(beside, dealt))
        return Design.of([codes for codes, _ in columns], [woe for _, woe in columns], labels)

    def _jobs(
        self, rows: pl.DataFrame, dealt: NDArray[np.uint8]
    ) -> Iterator[Callable[[], tuple[NDArray[Any], Floats]]]:
        members = [each for fold in range(self._folds) if len(each := np.flatnonzero(dealt == fold))]
        by_step: dict[int, tuple[Labels, list[Fold]]] = {}
        raw = self._columns(
            [self._copies[each.place, name] for each in self._sources.values() for name in each.columns]
        )
        for done, (step, bins, place, names, *_) in enumerate(self._sources.values()):
            columns = [next(raw).alias(name) for name in names]
            self._report(done / len(self._sources) / 2)
            if place not in by_step:
                own = frame_of(rows[self._copies[place, name]].alias(name) for name in step.label_columns)
                labels = step.read_labels(own)
                if not _every_fold_can_learn(labels, dealt):
                    problem = "has one of its outcomes in one fold only; give the scorecard `folds=None`"
                    raise FeatureError(problem, column=step.target)
                by_step[place] = labels, [Fold(each, labels.at(each)) for each in members]
            if isinstance(step, BinPair):
                yield partial(step.woe_out_of_fold, [*map(step.values_of, columns)], *by_step[place])
            else:
                x = Values.read(columns[0], as_levels=step.reads_levels(names[0], columns[0].dtype))
                yield partial(woe_out_of_fold, step, bins, x, *by_step[place])

    def _columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        for batch in column_batches(self._frame, names):
            rows = read(self._frame, batch)
            yield from (rows[name] for name in batch)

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
