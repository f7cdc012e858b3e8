"""Keeping, dropping and renaming whole columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.weights import rounded_totals, weighted_part
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.bases.removing import DroppedColumns, Dropping, Removing
from polars_fe.protocol.options import Share
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.runtime.frames import GLANCE, Frame, frame_of, read
from polars_fe.summaries.base import EachColumn, Found, Summary, summarize, weights_of, without_weightless
from polars_fe.summaries.survey import ID_THRESHOLD

_FEWEST_IDS = 20

_SIGNS_AS_WORDS = {"<=": "_le_", ">=": "_ge_", "<": "_lt_", ">": "_gt_", "+": "_plus_", "%": "_pct_"}

Renaming = dict[str, str]


class Keep(Removing[list[str]], selects=True, drops_for_good=True, drops_others=True):
    """Keep only these columns, in the frame's order, and a pipeline's target, weight, ids and time where present.

    `transform` drops every other column, also one that the fit never saw, so nothing new can reach a model.
    A choice that matches no column is an error.

    Options:

    - `columns`: The columns to keep: a name, a list of names or a selector.

    >>> pl.DataFrame({"a": [1], "b": [2], "c": [3]}).fe.keep(["a", "c"]).columns
    ['a', 'c']
    """

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> list[str]:
        return sorted(context.carried)

    def needed(self, columns: Sequence[str], state: list[str]) -> list[str]:
        return [name for name in columns if name not in state]

    def dropped(self, present: Collection[str], columns: Sequence[str], state: list[str] | None) -> Collection[str]:
        return set(present).difference(columns, state or ())


class Drop(Dropping, takes_label_sources=True):
    """Drop these columns.

    In `transform` they may be absent.

    >>> pl.DataFrame({"a": [1], "b": [2], "c": [3]}).fe.drop("b").columns
    ['a', 'c']
    """

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> DroppedColumns:
        return DroppedColumns(dropped=list(columns), evidence={})


def may_be_id(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or kind_of(dtype) == "text"


class Census(NamedTuple):
    """The counts of a column's values, and the rules that make it a constant or an id."""

    dtype: pl.DataType
    present: int
    missing: int
    distinct: int | None
    """How many of the values present differ. None for Python objects, which polars cannot compare."""
    span: int
    """How many integers lie from the least to the greatest value. 0 for other dtypes."""

    @classmethod
    def of(cls, values: pl.Series) -> "Census":
        alone = values.alias("x").to_frame()
        x = Column.of("x", alone.schema)
        missing = alone.select(x.missing.sum()).item()
        present = alone.height - missing
        if not present or x.dtype == pl.Object:
            return cls(x.dtype, present, missing, None if present else 0, 0)
        distinct = alone.select(x.value.n_unique()).item() - bool(missing)
        low, high = alone.select(low=x.expr.min(), high=x.expr.max()).row(0) if x.dtype.is_integer() else (1, 0)
        return cls(x.dtype, present, missing, distinct, high - low + 1)

    @property
    def is_constant(self) -> bool:
        """Missing counts as a value: a column of "yes" and null tells rows apart."""
        return self.distinct is not None and self.distinct + bool(self.missing) == 1

    @property
    def distinct_share(self) -> float | None:
        return self.distinct / self.present if self.distinct else None

    def is_id(self, threshold: float = ID_THRESHOLD) -> bool:
        if not self.distinct or self.present < _FEWEST_IDS or not may_be_id(self.dtype):
            return False
        return self.distinct / self.present >= threshold and 2 * self.distinct >= self.span


def _census(columns: Sequence[str]) -> EachColumn:
    return EachColumn(columns, lambda rows, name: Census.of(rows[name]))


def _top_share(values: pl.Series, weights: Floats | None) -> float | None:
    """That of the commonest value, which may be missing. Python objects count as all different."""
    rows = frame_of([values.alias("x"), *([] if weights is None else [pl.Series("weight", weights)])])
    x = Column.of("x", rows.schema)
    key = pl.when(~x.missing).then(pl.int_range(pl.len())) if x.dtype == pl.Object else x.value
    sizes = rows.group_by(key.alias("x")).agg(size=pl.len() if weights is None else pl.sum("weight"))["size"]
    return float(rounded_totals(sizes / sizes.sum()).to_numpy().max()) if sizes.sum() else None


class DropConstant(Dropping):
    """Drop the columns in which every row, or nearly every row, has the same value.

    Missing counts as a value: an all-missing column is dropped, and a column of one value with gaps stays. On a
    LazyFrame it fits when called.

    Options:

    - `share`: Drop a column if one value has at least this share of the rows. Under 1, the table has each `top_share`.

    >>> pl.DataFrame({"same": [1, 1], "gaps": [1, None], "none": [None, None]}).fe.drop_constant(cs.all()).columns
    ['gaps']
    """

    share: Share = 1
    weight: str | None = None

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> DroppedColumns:
        if self.share < 1:
            weights = weights_of(read(frame, self.roles.labels), self.weight)
            shares = summarize(frame, EachColumn(columns, lambda rows, name: _top_share(rows[name], weights)))
            dropped = [name for name in columns if shares[name] is not None and shares[name] >= self.share]
            return DroppedColumns(dropped=dropped, evidence={"top_share": [shares[name] for name in columns]})
        # The first rows clear most columns, which then need not be read.
        first = read(frame.head(GLANCE), [*columns, *self.roles.labels])
        first, _ = weighted_part(first, weights_of(first, self.weight))
        suspects = [name for name in columns if first.is_empty() or Census.of(first[name]).is_constant]
        # With no suspect, one column is still read to check any weights.
        suspects = suspects or list(columns[: len(self.roles.labels)])
        counted = summarize(frame, without_weightless(_census(suspects), self.weight))
        return DroppedColumns(dropped=[name for name in suspects if counted[name].is_constant], evidence={})


class DropIds(Dropping):
    """Drop the columns that identify rows rather than describe them.

    An id has at least 20 values that are not missing, and nearly all are distinct. It is text, or integers that fill
    half their range, so amounts are not ids. On a LazyFrame it fits when called.

    Options:

    - `threshold`: The least share of a column's values that must be distinct for it to be an id.
    - `weight`: The column of weights. A row of weight 0 is left out, and any other counts once, since an id stays one
      whatever its row stands for.

    >>> frame = pl.DataFrame({"loan": range(100, 130), "amount": range(1000, 4000, 100)})
    >>> frame.fe.drop_ids(cs.all()).columns
    ['amount']
    """

    threshold: Share = ID_THRESHOLD
    weight: str | None = None

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return without_weightless(_census([name for name in columns if may_be_id(schema[name])]), self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> DroppedColumns:
        return DroppedColumns(
            dropped=[name for name in columns if name in found and found[name].is_id(self.threshold)],
            evidence={"distinct_share": [found[name].distinct_share if name in found else None for name in columns]},
        )


class CleanNames(Step[Renaming], accepts=SCALARS, reads_values=False):
    """Rename columns so that LightGBM and XGBoost accept them: `income_[52000, 82000)` becomes `income_52000_82000`.

    Letters, digits and underscores stay, in any script. Comparisons, plus, minus and percent signs become words, and
    other signs an underscore. A name that is taken gets a number, also if the two differ by letter case, which most
    databases ignore. The table has each `column` and its new `name`.

    >>> pl.DataFrame({"age <= 30": [1], "income [k]": [2]}).fe.clean_names(cs.all()).columns
    ['age_le_30', 'income_k']
    """

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Renaming:
        return plain_names(columns, schema)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def outputs(self, schema: Schema, columns: Sequence[str], state: Renaming | None) -> list[Output]:
        return [Output(name, schema[old], replaces=old, source=old) for old, name in (state or {}).items()]

    def needed(self, columns: Sequence[str], state: Renaming) -> list[str]:
        return list(state)

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Renaming]) -> Mapping[str, Op]:
        return {name: inputs[old] for old, name in fitted.state.items()}

    def learned_table(self, fitted: Fitted[Renaming]) -> pl.DataFrame:
        rows = [(old, fitted.state.get(old, old)) for old in fitted.columns]
        return pl.DataFrame(rows, {"column": pl.String, "name": pl.String}, orient="row")


def plain_names(columns: Sequence[str], others: Collection[str]) -> Renaming:
    """The new name of each column that needs one. None of them is among the `others`."""
    kept = {name.lower(): name for name in sorted(columns, reverse=True) if re.fullmatch(r"\w+", name)}
    taken, renaming = {name.lower() for name in others}, {}
    for column in sorted(set(columns).difference(kept.values())):
        name = stem = _cleaned(column)
        number = 1
        while name.lower() in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name.lower())
        renaming[column] = name
    return renaming


def _cleaned(name: str) -> str:
    name = re.sub(r"(?<![^\W_])-(?=[0-9]|inf)", "_minus_", name)
    for sign, word in _SIGNS_AS_WORDS.items():
        name = name.replace(sign, word)
    return re.sub(r"[\W_]+", "_", name).strip("_") or "column"
