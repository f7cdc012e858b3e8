"""WOE columns out of fold: each row gets what the steps make of it when they do not see its label."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.levels import position
from polars_fe.columns.names import scratch_name
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import Frame, frame_of, height, query, read
from polars_fe.runtime.memory import column_batches
from polars_fe.runtime.threads import parallel_map
from polars_fe.scorecard.refits import Copies, refits_for, without_fold
from polars_fe.scorecard.sources import Source, woe_sources
from polars_fe.steps.binning.folds import Fold, coded_by_fold, woe_out_of_fold
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.numerics.draws import Fingerprints
from polars_fe.steps.numerics.folds import Dealt
from polars_fe.summaries.values import Values

Coded = tuple[NDArray[Any], Floats]
"""A column as a code for each row, and the WOE of each code."""

_FEWEST_EVENTS = 20


class CrossFit:
    """For the WOE columns `names` that come out of `steps`."""

    def __init__(self, steps: Sequence[Fitted[Any]], names: Collection[str], frame: Frame, copies: Copies) -> None:
        sources = woe_sources(steps)
        self._sources = {name: sources[name] for name in names}
        self._refits = refits_for(steps, names)
        self.frame, self._copies = frame, copies

    def fingerprints(self) -> Fingerprints:
        return Fingerprints.of(self._raw_columns(), height(self.frame))

    def _raw_columns(self) -> Iterator[pl.Series]:
        """Those that the WOE is made from, as they were before any step saw a label."""
        if self._only_binners:
            return self._read([(each.place, name) for each in self._sources.values() for name in each.columns])
        return self._read([(refit.place, name) for refit in self._refits for name in refit.given])

    def copies_of(self, name: str) -> set[str]:
        """The columns of the frame in which the steps get a label of this name."""
        return {self._copies[refit.place, name] for refit in self._refits if name in refit.copied}

    def woe(self, dealt: Dealt, report: Callable[[float], None] = lambda share: None) -> list[Coded]:
        members = [np.flatnonzero(dealt == fold) for fold in np.flatnonzero(np.bincount(dealt))]
        if self._only_binners:
            return parallel_map(lambda job: job(), self._recounts(dealt, members, report))
        column = scratch_name("fold", self.frame.collect_schema())
        frame, found = self.frame.with_columns(pl.Series(column, dealt)), list[list[Coded]]()
        for rows in members:
            report(len(found) / len(members))
            held_out = pl.col(column) == dealt[rows[0]]
            steps, made = without_fold(self._refits, frame, self._copies, held_out)
            sources, schema = woe_sources(steps), made.collect_schema()
            chosen = {name: sources[name] for name in self._sources if name in sources and name in schema}
            coded = dict(zip(chosen, coded_woe(made, chosen), strict=True))
            # A column that was not chosen says nothing of these rows.
            neutral = np.zeros(len(dealt), np.uint8), np.zeros(1)
            found.append([(codes[rows], woe) for codes, woe in (coded.get(name, neutral) for name in self._sources)])
        return [coded_by_fold(by_fold, members) for by_fold in zip(*found, strict=True)]

    @property
    def _only_binners(self) -> bool:
        """Whether each column's own binner is all that saw the labels. Its counts then serve every fold."""
        places = {source.place for source in self._sources.values()}
        return all(refit.place in places and not refit.learned for refit in self._refits)

    def _recounts(
        self, dealt: Dealt, members: Sequence[NDArray[np.intp]], report: Callable[[float], None]
    ) -> Iterator[Callable[[], Coded]]:
        by_step: dict[int, tuple[Labels, list[Fold]]] = {}
        raw = self._raw_columns()
        for done, (step, bins, place, names) in enumerate(self._sources.values()):
            columns = [next(raw) for _ in names]
            report(done / len(self._sources))
            if place not in by_step:
                labels = step.read_labels(frame_of(self._read([(place, name) for name in step.roles.labels])))
                if not _every_fold_can_learn(labels, dealt):
                    problem = "has one of its outcomes in one fold only; give the scorecard `folds=None`"
                    raise FeatureError(problem, column=step.target)
                by_step[place] = labels, [Fold(each, labels.at(each)) for each in members]
            if isinstance(step, BinPair):
                yield partial(step.woe_out_of_fold, [*map(step.values_of, columns)], *by_step[place])
            else:
                x = Values.read(columns[0], as_levels=step.reads_levels(names[0], columns[0].dtype))
                yield partial(woe_out_of_fold, step, bins, x, *by_step[place])

    def _read(self, keys: Sequence[tuple[int, str]]) -> Iterator[pl.Series]:
        """Copies under the names that their steps know, a few at a time."""
        names = (name for _, name in keys)
        for batch in column_batches(self.frame, [self._copies[key] for key in keys]):
            rows = read(self.frame, batch)
            for copy in batch:
                yield rows[copy].alias(next(names))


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
    """Whether there are enough events, and non-events."""
    fewest = min(int(np.count_nonzero(labels.codes == code)) for code in (0, 1))
    return fewest >= _FEWEST_EVENTS and _every_fold_can_learn(labels, dealt)


def _every_fold_can_learn(labels: Labels, dealt: Dealt) -> bool:
    """Whether both outcomes are outside every fold."""
    return all(np.ptp(dealt[labels.codes == code]) > 0 for code in (0, 1))
