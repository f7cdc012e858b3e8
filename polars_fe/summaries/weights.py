"""How a summary reads the weights of its rows."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.columns.target import Labels, read_labels
from polars_fe.columns.weights import weighted_part
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import frame_of
from polars_fe.summaries.base import Found, Rows, Summary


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
