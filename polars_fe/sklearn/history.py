"""The training rows as the history of other rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import plain_spelling
from polars_fe.columns.names import Schema, col
from polars_fe.columns.timeline import Timeline
from polars_fe.engine import scoring
from polars_fe.engine.chain import Chain
from polars_fe.engine.history import columns_of_history, comparable, equal_rows
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags
from polars_fe.protocol.bases.ordered import Past
from polars_fe.protocol.roles import Role
from polars_fe.runtime.frames import collect, column_of
from polars_fe.steps.numerics.draws import Fingerprints, Keys
from polars_fe.steps.window.base import WindowStep
from polars_fe.summaries.baselines import kept_dtypes


@dataclass(frozen=True)
class TrainingRows:
    """The training rows, with just the columns that feed an ordered step.

    The other columns only tell rows apart, and for that a hash is enough.
    """

    rows: pl.DataFrame
    others: dict[str, pl.DataType]
    marks: Keys
    """The hash of the `others` in each row."""
    last: pl.Series | None = None
    """Once old rows are left out, the time from which a row's windows are whole, named as its column."""
    left_out: tuple[int, int] = (0, 0)
    """How many they are, and the sum of their hashes."""

    @classmethod
    def of(cls, chain: Chain, frame: pl.DataFrame) -> Self | None:
        """None unless an ordered step has a time."""
        steps = [fitted.step for fitted in chain.steps if not fitted.idle]
        if not any(step.traits.ordered and step.roles.named(Role.TIME) for step in steps):
            return None
        kept = columns_of_history(chain.whole.stages)[0]
        labels = chain.labels[0] - set(chain.declared.identifiers)
        others = {name: dtype for name, dtype in kept_dtypes(frame.schema).items() if name not in kept | labels}
        return cls(frame.select(cs.by_name(chain.in_order(kept))), others, _hashes(frame, others))

    def recent(self, chain: Chain) -> Self:
        """Without the rows that no window reaches from the end of training on."""
        if self.last is not None or (found := _out_of_reach(chain, self.rows)) is None:
            return self
        last, is_old = found
        left_out = int(is_old.sum()), int(_hashes(self.rows.filter(is_old), self.rows.schema).sum())
        return replace(self, rows=self.rows.filter(~is_old), marks=self.marks[~is_old], last=last, left_out=left_out)

    def transform(self, chain: Chain, frame: pl.DataFrame) -> pl.DataFrame:
        """A training row counts once, as scikit-learn also transforms the rows that it fitted on.

        If all its rows are training rows, `frame` gets their labels back, for windows of past outcomes.
        """
        self._check_reach(chain, frame)
        pairs, training = self._pairs(frame), self.rows
        if pairs.height == frame.height:
            frame = frame.with_columns(each[pairs["old"]] for each in training if each.name not in frame.schema)
        history = training.filter(pl.repeat(True, training.height, eager=True).scatter(pairs["old"], False))
        # The rows that are left are other rows, however like these they look without the other columns.
        steps = [
            replace(each, state=replace(each.state, counts_once=False)) if isinstance(each.state, Past) else each
            for each in chain.steps
        ]
        apart = replace(chain, steps=steps) if chain.declared.ids else chain
        return collect(scoring.transform(apart, frame, history), streaming=True)

    def _pairs(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows of `frame` that are training rows, each with its place in training as `old`."""
        shared = {name: dtype for name, dtype in self.rows.schema.items() if name in frame.schema}
        old, new = (dict[str, Any](own=_hashes(each, shared)) for each in (self.rows, frame))
        # A hash takes floats at the precision of Float32, which is too little for a time in seconds.
        for place, name in enumerate(name for name, dtype in shared.items() if dtype.is_float()):
            for side, rows, other in ((old, self.rows, frame), (new, frame, self.rows)):
                side[str(place)] = column_of(rows, comparable(Column.of(name, rows.schema), other.schema[name]))
        if self.others.keys() <= set(frame.columns):
            old["others"], new["others"] = self.marks, _hashes(frame, self.others)
        return equal_rows(pl.DataFrame(old).with_row_index("row"), pl.DataFrame(new).with_row_index("row"), list(old))

    def _check_reach(self, chain: Chain, frame: pl.DataFrame) -> None:
        """A row from within training needs the rows that were left out, unless `frame` brings them all."""
        if self.last is None or (time := self.last.name) not in frame.schema:
            return
        own, last = frame[time].alias("t").to_frame(), self.last.alias("t").to_frame()
        times = column_of(own, comparable(Column.of("t", own.schema), self.last.dtype))
        if not (times < column_of(last, comparable(Column.of("t", last.schema), own["t"].dtype))).any():
            return
        if set(self.rows.columns) <= set(frame.columns) and (found := _out_of_reach(chain, frame)):
            old = frame.filter(found[1])
            if (old.height, int(_hashes(old, self.rows.schema).sum())) == self.left_out:
                return
        raise FeatureError(
            f"has rows before the end of training, {self.last.item()}, but a pickle keeps only the history of later "
            "rows; fit again, or call `pipeline_.transform(X, history=earlier_rows)`",
            column=time,
        )


def _out_of_reach(chain: Chain, rows: pl.DataFrame) -> tuple[pl.Series, Flags] | None:
    """The end of training, and the rows that no window reaches from there. None if there may be no such rows."""
    stages = chain.whole.stages
    ordered: list[tuple[WindowStep, bool]] = []
    last = None
    for (fitted, live, *_), wanted in zip(stages, columns_of_history(stages)[1:], strict=True):
        step, past = fitted.step, fitted.state
        if step.traits.ordered and live:
            if not (isinstance(step, WindowStep) and isinstance(past, Past) and past.last is not None):
                return None
            if step.time is None or step.time in chain.written or (last is not None and last.name != step.time):
                return None
            last = past.last.alias(step.time)
            ordered.append((step, bool(live & wanted)))
    if last is None:
        return None
    times = pl.concat([each.alias("t").to_frame() for each in (last, rows[last.name])], how="vertical_relaxed")
    timeline = Timeline.of(times, [], "t", as_typed=True)
    ticks = timeline.restore([pl.Series(timeline.times)])[0].to_numpy()
    earliest = ticks[:1]
    for step, feeds_another in reversed(ordered):
        oldest = step.oldest(timeline._replace(times=earliest if feeds_another else ticks[:1]))
        if oldest is None:
            return None
        earliest = np.minimum(earliest, oldest)
    is_old = (ticks < earliest)[1:] & times["t"].is_not_null().to_numpy()[1:]
    return (last, is_old) if is_old.any() else None


def _hashes(rows: pl.DataFrame, fitted: Schema) -> Keys:
    """A hash of the `fitted` columns for each row. It is the same in any dtype or spelling that they may come in."""
    values = [_as_fitted(name, dtype).alias(name) for name, dtype in kept_dtypes(fitted).items()]
    return Fingerprints.of(collect(rows.lazy().select(values)), rows.height).named


def _as_fitted(name: str, then: pl.DataType) -> pl.Expr:
    if kind_of(then) == "text":
        return plain_spelling(col(name).cast(pl.String))
    return col(name).cast(pl.Float32 if then.is_float() else then, strict=False)
