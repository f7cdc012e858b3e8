"""The binners that cut numbers, and the outputs that they give."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.rounding import is_flat
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op, named
from polars_fe.ops.tables import Closed
from polars_fe.protocol.options import Names
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted, changed
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.partitions import (
    CutPlacer,
    Intervals,
    LevelGroups,
    roundest,
)
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import Values

_MOST_FLAGS = 5000


class Binner(BinningStep, targets=frozenset({"binary", "classes", "continuous"})):
    """A verb that cuts numbers. It supplies `find_cuts`, and gets special codes, WOE and the exports.

    The `tally` has the column's distinct `values` in order, and their `sizes`. `placer.before(values, places)` gives
    the cuts that start a bin at those places.

    Options:

    - `closed`: The side of a bin that includes its cut: `"left"` gives [a, b), and `"right"` gives (a, b]. Infinities
      go to the outer bins. Cuts and special codes are compared as floats, so integers beyond 2⁵³ may share a bin.
    - `output`: `"index"` gives the bin's number from 0, with -1, -2, ... for special codes and null for missing values.
      `"label"` gives its name, `"woe"` its weight of evidence, and `"mean"` its mean of a continuous target. A mean is
      neutral where it is that of all rows, and the highest is the worst. `"onehot"` gives a UInt8 column for each bin,
      named by its number: `age_0` and, if training had such rows, `age_special_1`, `age_missing` and `age_unlisted`.
      With it, a binner on a LazyFrame fits when called.

    >>> class BinGap(fe.Binner):
    ...     def find_cuts(self, tally, placer):
    ...         gaps = tally.values[1:] - tally.values[:-1]
    ...         return placer.before(tally.values, gaps.argmax(keepdims=True) + 1)
    >>> rows = pl.DataFrame({"x": [1, 2, 8, 9]})
    >>> fe.testing.check_step(BinGap(), rows, "x")
    >>> fe.Pipeline().add(BinGap(), "x").fit(rows).steps[0].cuts
    {'x': [5.0]}
    """

    closed: Closed = "left"
    output: Literal["index", "label", "woe", "mean", "onehot"] = "index"

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        """Ascending cuts, from a tally of at least two values, all finite."""
        raise NotImplementedError

    @property
    def writes_woe(self) -> bool:
        return self.output == "woe"

    @property
    def writes_means(self) -> bool:
        return self.output == "mean"

    def divide(self, tally: Tally) -> Intervals | LevelGroups:
        if tally.levels is not None:
            return super().divide(tally)
        closed, special = self.option_for("closed", tally.name), self.settings(tally.name).codes(tally.dtype)
        cuts, placer = self.fixed_cuts(tally.name, tally.dtype), CutPlacer(closed, tally.dtype == pl.Float32)
        time = tally.dtype if tally.dtype.is_temporal() else None
        if cuts is None:
            tally = tally.finite(absorb=self.supervised)
            table = tally.table
            varies = table.height > 1 and not is_flat(*tally.span, tally.dtype)
            cuts = placer.written(self.find_cuts(tally, placer)) if varies else []
            cuts = cuts if time is None else roundest(np.array(cuts), table.near(np.array(cuts)).values, time, closed)
        return Intervals(cuts=cuts, special=special, closed=closed, float32=placer.float32, time=time)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return {"index": pl.Int32(), "label": pl.Categorical()}.get(self.output, pl.Float64())

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return self.output == "onehot"

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        counted = [name for name in columns if not context.used_once or self._needs_rows(name, schema[name])]
        return super().request(schema, counted, context)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> BinsByColumn:
        found = {name: found[name] if name in found else self._from_no_rows(name, schema[name]) for name in columns}
        state = super().finish(found, schema, columns, context)
        if self.output == "onehot" and (count := sum(len(bins.flags) for bins in state.values())) > _MOST_FLAGS:
            raise FeatureError(f"would add {count:,} columns, but the limit is {_MOST_FLAGS:,}; make fewer bins")
        return state

    def outputs(self, schema: Schema, columns: Sequence[str], state: Mapping[str, Bins] | None) -> list[Output]:
        if self.output != "onehot":
            return super().outputs(schema, columns, state)
        if state is None:
            raise FeatureError('output="onehot" gives several columns; call it on a frame, or in a pipeline')
        outputs = []
        for name in columns:
            stem, replaces = self.output_name(name), None if self.suffix else name
            outputs += [Output(f"{stem}_{ending}", pl.UInt8(), replaces, name) for ending in state[name].flags.values()]
        return outputs

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Mapping[str, Bins]]) -> Mapping[str, Op]:
        if self.output != "onehot":
            return super().operations(inputs, fitted)
        flags = []
        for name in fitted.columns:
            place = named(name, fitted.state[name].place(inputs[name]))
            flags += [place.eq(each).cast(pl.UInt8()) for each in fitted.state[name].flags]
        return {output.name: flag for output, flag in zip(fitted.outputs, flags, strict=True)}

    def native(self, x: Column) -> pl.Expr | None:
        return None if self._needs_rows(x.name, x.dtype) else self.express(x, self._from_no_rows(x.name, x.dtype))

    def _needs_rows(self, name: str, dtype: pl.DataType) -> bool:
        """The index among cuts that are given by hand does not. Only a table shows the counts."""
        if self.output != "index" or self.roles.labels or self.reads_levels(name, dtype) or dtype == pl.Null:
            return True
        return self.fixed_cuts(name, dtype) is None

    def _from_no_rows(self, name: str, dtype: pl.DataType) -> Bins:
        return self.learn(Values(name, dtype, np.empty(0), None), Labels())

    def operate(self, x: Field, learned: Bins) -> Op:
        if self.output in ("woe", "mean"):
            return learned.score(x)
        if self.output == "index":
            return learned.map(x, learned.index)
        return learned.map(x, learned.shown_labels)


class TakingCodes(Binner):
    """A verb that can cut numbers or group levels.

    Options:

    - `categorical`: The columns whose numbers are codes rather than quantities. Their values are grouped as levels are.
    """

    categorical: Names = ()

    def reads_levels(self, column: str, dtype: pl.DataType) -> bool:
        has_codes = bool(self.settings(column).with_cuts.get("categorical")) and not dtype.is_temporal()
        return self.as_levels(dtype) or column in as_list(self.categorical) or has_codes

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in as_list(self.categorical):
            if name not in columns or schema[name].is_temporal():
                raise FeatureError("is in `categorical`, but is none of this step's columns of codes", column=name)
        super().check_schema(schema, columns)

    def narrowed(self, *, columns: Collection[str] | None = None, outputs: Collection[str] | None = None) -> Self:
        if columns is None:
            return self
        kept = tuple(name for name in as_list(self.categorical) if name in columns)
        return changed(super().narrowed(columns=columns), categorical=kept)
