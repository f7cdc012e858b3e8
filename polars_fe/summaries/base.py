"""What a fit asks to know of its rows, and the two ways to find it out: by whole columns, or by parts that merge."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import polars as pl

from polars_fe.columns.target import Labels, read_labels
from polars_fe.columns.weights import weighted_part
from polars_fe.errors import error_context
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import Frame, frame_of, read, row_batches
from polars_fe.runtime.memory import column_batches, set_aside
from polars_fe.summaries.groups import Grouped, group_rows

Part = TypeVar("Part")
Found = Mapping[str, Any]
"""What a summary found, by column."""
Finite = dict[str, tuple[float, float]]
"""The columns in which a summary saw no NaN and no infinity, with their ranges. One that is not known is infinite."""

_PART_CELLS = 2**23
_REMEMBERED = 4


class Beside:
    """The keys and labels of a frame, read once for all the columns and steps that go with them."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._groups: dict[tuple[str, ...], Grouped] = {}
        self._labels: dict[object, Labels] = {}

    def grouped(self, *keys: str) -> Grouped:
        def find() -> Grouped:
            groups, places = group_rows(self.frame, keys)
            return Grouped(groups, places if isinstance(self.frame, pl.DataFrame) else set_aside(places))

        return _remembered(self._groups, keys, find)

    def labels(self, reader: Callable[[pl.DataFrame], Labels], *names: str) -> Labels:
        return _remembered(self._labels, (reader, *names), lambda: reader(read(self.frame, names)))


def _remembered(known: dict[Any, Part], key: object, find: Callable[[], Part]) -> Part:
    """Only the last few stay, as each is as long as the frame."""
    found = known.pop(key, None) or find()
    known[key] = found
    for old in list(known)[:-_REMEMBERED]:
        known.pop(old, None)
    return found


class Rows:
    """Some whole columns, in memory."""

    def __init__(self, frame: pl.DataFrame, beside: Beside, done: Callable[[int], None] = lambda columns: None) -> None:
        self.frame, self.beside = frame, beside
        self.done = done
        """Tells the progress bar that so many more columns are summarized."""
        self.spare: set[str] = set()
        """The columns that nothing will read again."""
        self.finite: Finite = {}

    def note_extremes(self, column: pl.Series, low: float, high: float, missing: float) -> None:
        """Add a column to `finite`, if these extremes and its number of missing values show that it is."""
        if math.isfinite(low) and math.isfinite(high) and missing == column.null_count():
            self.finite[column.name] = low, high

    def take(self, name: str) -> pl.Series:
        """A column, which is let go here if it is spare."""
        return self.frame.drop_in_place(name) if name in self.spare else self.frame[name]


class Summary(Generic[Part]):
    """A kind supplies `of`. One that `merges` also supplies `part`, `merge` and `found`, which give the same."""

    verb: str | None = None
    """That of the step which asked, for errors."""
    merges = False
    streams = False
    """Whether parts stay small, so that reading by parts saves memory on one machine too."""
    by_column = True
    """Whether each column can be summarized alone. Otherwise it merges, and has no `of`."""
    merged_at_once = 16
    least_part_rows = 2**12

    def __init__(self, columns: Sequence[str], beside: Sequence[str] = ()) -> None:
        self.columns = list(columns)
        self.beside = list(beside)
        """The keys and labels that it reads."""

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        """For some of its columns."""
        raise NotImplementedError

    def part(self, rows: pl.DataFrame) -> Part | None:
        """None, also from `merge`, if it is so large that whole columns are the better way. Not if it `streams`."""
        raise NotImplementedError

    def merge(self, parts: Sequence[Part]) -> Part | None:
        raise NotImplementedError

    def found(self, whole: Part) -> Found:
        raise NotImplementedError


class EachColumn(Summary[None]):
    """Whatever a function finds in a whole column, which it gets as a frame. It may run queries."""

    def __init__(self, columns: Sequence[str], function: Callable[[pl.DataFrame, str], Any]) -> None:
        super().__init__(columns)
        self._function = function

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        found = {}
        for name in columns:
            with error_context(column=name):
                found[name] = self._function(frame_of([rows.frame[name]]), name)
            rows.done(1)
        return found


def parts_of(frame: Frame, summaries: Sequence[Summary[Any]]) -> list[Any]:
    """The merged part of each summary, from one scan. Batches have a set size and order, so the bits never vary."""
    schema = frame.collect_schema()
    names = list(dict.fromkeys(name for each in summaries for name in [*each.columns, *each.beside]))
    rows = max(_PART_CELLS // len(names), *(each.least_part_rows for each in summaries))
    waiting: list[list[Any]] = []
    for batch in row_batches(frame, names, rows):
        waiting.append([_part(summary, batch) for summary in summaries])
        if any(part is None for part in waiting[-1]):
            return waiting[-1]
        if len(waiting) == min(each.merged_at_once for each in summaries):
            waiting = [merged(summaries, waiting)]
    if not waiting:
        return [_part(summary, pl.DataFrame(schema={name: schema[name] for name in names})) for summary in summaries]
    return merged(summaries, waiting)


def merged(summaries: Sequence[Summary[Any]], parts: Sequence[Sequence[Any]]) -> list[Any]:
    """Each of `parts` has a part for every summary."""
    if any(part is None for own in parts for part in own):
        return [None] * len(summaries)
    return [summary.merge(own) for summary, own in zip(summaries, zip(*parts, strict=True), strict=True)]


def summarize(frame: Frame, summary: Summary[Any], rows: Rows | None = None) -> Found:
    """One summary by itself, of `rows` if the frame has been loaded. A pipeline shares its reads among several."""
    if not summary.columns:
        return {}
    if not summary.by_column:
        return summary.found(parts_of(frame, [summary])[0])
    if rows is not None:
        return summary.of(rows, summary.columns)
    beside, found = Beside(frame), dict[str, Any]()
    for columns in column_batches(frame, summary.columns):
        found.update(summary.of(Rows(read(frame, columns), beside), columns))
    return found


def _part(summary: Summary[Part], rows: pl.DataFrame) -> Part | None:
    with error_context(summary.verb):
        return summary.part(rows)


def weights_of(rows: pl.DataFrame | Rows, weight: str | None) -> Floats | None:
    """The checked weights of a part of the rows, or those beside whole columns."""
    if weight is None:
        return None
    labels = (
        rows.beside.labels(_only_weights, weight) if isinstance(rows, Rows) else _only_weights(rows[weight].to_frame())
    )
    return labels.weights


def without_weightless(summary: Summary[Any], weight: str | None) -> Summary[Any]:
    """A summary without keys, of the rows whose weight is over 0. It is for what no other weight could change."""
    return summary if weight is None else _WithoutWeightless(summary, weight)


class _WithoutWeightless(Summary[Any]):
    def __init__(self, summary: Summary[Any], weight: str) -> None:
        super().__init__(summary.columns, [weight])
        self._summary, self._weight = summary, weight
        self.merges, self.streams = summary.merges, summary.streams

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        return self._summary.of(Rows(self._kept(rows, columns), rows.beside, rows.done), columns)

    def part(self, rows: pl.DataFrame) -> Any:
        return self._summary.part(self._kept(rows, self.columns))

    def merge(self, parts: Sequence[Any]) -> Any:
        return self._summary.merge(parts)

    def found(self, whole: Any) -> Found:
        return self._summary.found(whole)

    def _kept(self, rows: pl.DataFrame | Rows, columns: Sequence[str]) -> pl.DataFrame:
        weights, frame = weights_of(rows, self._weight), rows.frame if isinstance(rows, Rows) else rows
        return weighted_part(frame_of(frame[name] for name in columns), weights)[0]


def _only_weights(frame: pl.DataFrame) -> Labels:
    return read_labels(frame, target=None, event=None, weight=frame.columns[0], kinds=())
