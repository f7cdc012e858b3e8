"""`Pipeline.check`: comparing the columns of a frame, and of its other tables, with the baselines of the fit."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, SCALARS, kind_of
from polars_fe.columns.levels import exactly, plain_word
from polars_fe.columns.names import Schema, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import Lineage
from polars_fe.errors import FeatureError
from polars_fe.monitoring.inputs import Route, are_all_codes, routes_of
from polars_fe.protocol.inputs import CONVERTIBLE
from polars_fe.runtime.frames import GLANCE, Frame, column_of, frame_of, interruptible, like, read, row_batches
from polars_fe.runtime.memory import budget
from polars_fe.steps.binning.stability import psi_terms
from polars_fe.steps.join.base import JoinStep, shares_of
from polars_fe.steps.join.past import is_beyond_chance
from polars_fe.summaries.baselines import Baseline, Sketch, count_levels, count_numbers, holds, level_hashes

Row = dict[str, Any]

_EXAMPLES = 5
_CANDIDATES = 1000
"""The unseen levels that are counted on, from batch to batch, as possible examples."""
_MORE_UNREADABLE = 0.1
"""The rise in the share of unreadable text that is a problem, where the fit too had some."""
_FEW_VALUES = 100
"""A column with more different values is not all codes."""
_CHANCE = 1e-6
_FAR = 10
"""A date is a placeholder so many times the fitted range after its end."""
_SCHEMA: dict[str, Any] = {
    "column": pl.String,
    "problem": pl.String,
    "dtype_then": pl.String,
    "dtype_now": pl.String,
    "missing_then": pl.Float64,
    "missing_now": pl.Float64,
    "unseen": pl.Float64,
    "examples": pl.List(pl.String),
    "out_of_range": pl.Float64,
    "psi": pl.Float64,
}


def check(chain: Chain, frame: Frame) -> pl.DataFrame:
    """See `Pipeline.check`. The tables that are to be checked have been lent to `chain`."""
    tables: dict[str, tuple[Frame, dict[str, pl.DataType]]] = {}
    joins = []
    for place, (fitted, live, *_) in enumerate(chain.least.stages):
        if live and isinstance(step := fitted.step, JoinStep) and step.rows is not None:
            _, dtypes = tables.setdefault(str(step.table), (step.rows, {}))
            dtypes.update({name: fitted.state.schema[name] for name in step.table_columns()})
            joins.append((place, step))
    rows = _of_frame(chain, frame)
    for name, (table, dtypes) in tables.items():
        rows += _of_table(name, table, dtypes)
    for place, step in joins:
        try:
            rows += _of_join(chain, frame, place, step)
        except FeatureError as error:
            rows.append({"column": str(step.table), "problem": "refused", "examples": [str(error)]})
    return pl.DataFrame(rows, schema=_SCHEMA)


def _of_frame(chain: Chain, frame: Frame) -> list[Row]:
    """A row for each checked column, and one more if the frame has rows that are wholly empty."""
    schema, dtypes = frame.collect_schema(), chain.dtypes_after(0)
    parsed = {name for fitted in chain.steps if fitted.step.traits.parses for name in fitted.columns}
    routes, comparisons = routes_of(chain), dict[str, _Comparison]()
    for name in chain.checked:
        then, now, baseline, route = dtypes.get(name), schema.get(name), chain.baselines.get(name), routes.get(name)
        if baseline is not None and baseline.parsed != (route.dtype if route else None):
            baseline = None  # Text and parsed values do not compare: the file is old, or the parser was cut off.
        if route is None:
            comparisons[name] = _Comparison(then, now, baseline, name in parsed, partial(are_all_codes, chain, name))
        else:
            comparisons[name] = _ParsedComparison(route, now, baseline)
    # With one column, an empty row is only a missing value.
    blank = [_is_blank(Column.of(name, schema)) for name in schema] if len(schema) > 1 else [pl.lit(False)]
    flag, empty, height = scratch_name("empty", schema), 0, 0
    flagged = like(frame, frame.lazy().with_columns(pl.all_horizontal(blank).alias(flag)))  # type: ignore[type-var]
    for batch in _batches(flagged, [*(name for name in comparisons if name in schema), flag]):
        empty, height = empty + int(batch[flag].sum()), height + batch.height
        for values in batch.drop(flag):
            comparisons[values.name].add(values.alias("x"))
    rows = [_row(name, dtypes.get(name), schema.get(name), each) for name, each in comparisons.items()]
    # If every column had gaps at fit, they may have fallen together then too.
    usual = min((each.missing / each.rows if each else 0 for each in map(chain.baselines.get, schema)), default=0)
    if 0 < empty < height and empty / height > usual:
        rows.append({"column": None, "problem": "empty rows", "missing_now": empty / height})
    return rows


def _of_table(table: str, rows: Frame, dtypes: Schema) -> list[Row]:
    """A row for each column that the joins read of another table. `dtypes` are those of the fit."""
    schema = rows.collect_schema()
    comparisons = {name: _Comparison(dtype, schema.get(name), None, parsed=False) for name, dtype in dtypes.items()}
    for batch in _batches(rows, [name for name in dtypes if name in schema]):
        for values in batch:
            comparisons[values.name].add(values.alias("x"))
    return [_row(f"{table}.{name}", dtypes[name], schema.get(name), each) for name, each in comparisons.items()]


def _of_join(chain: Chain, frame: Frame, place: int, step: JoinStep) -> Iterator[Row]:
    """For each output of the join at this place, the share of rows that get no value from its table, then and now."""
    fitted, live, *_ = chain.least.stages[place]
    state, plan = fitted.state, Plan(frame.collect_schema())
    for stage in Lineage.of(chain.scored[:place], only=step.roles.keys).stages:
        stage.extend(plan)
    keys = read(fitted.reading(plan).apply(frame, step.roles.keys), step.roles.keys)
    covered = step.covered(keys, state)
    for name, share in shares_of(covered).items():
        if name in live:
            then, problem = state.coverage[name], None
            if step.stop_in(keys, frame_of([covered[name]]), state):
                problem = "stopped"
            elif not share and is_beyond_chance(step.entities_in(keys), then, state.entities):
                problem = "empty"
            elif _has_fallen(then, state.entities, share, step.entities_in(keys)):
                problem = "fewer matches"
            now = 1 - share if keys.height else None
            yield {"column": name, "problem": problem, "missing_then": 1 - then, "missing_now": now}


def _has_fallen(then: float, keys_then: int, now: float, keys_now: int) -> bool:
    """Whether a coverage fell by over 0.2, and by five standard errors."""
    return bool(keys_then and keys_now) and then - now > max(0.2, 2.5 * (1 / keys_then + 1 / keys_now) ** 0.5)


def _row(name: str, then: pl.DataType | None, now: pl.DataType | None, comparison: "_Comparison") -> Row:
    return {"column": name, "dtype_then": _name(then), "dtype_now": _name(now), **comparison.row()}


def _is_blank(x: Column) -> pl.Expr:
    return x.missing | (x.expr == "") if x.dtype == pl.String else x.missing


def _batches(frame: Frame, names: list[str]) -> Iterator[pl.DataFrame]:
    if names:
        rows = 2**20 if isinstance(frame, pl.DataFrame) else int(np.clip(budget() / 128 / len(names), 2**10, 2**18))
        yield from interruptible(row_batches(frame, names, rows))


class _Comparison:
    """One column beside its baseline, counted batch by batch.

    `then` and `now` are its dtypes at fit and in the frame, or None if the pipeline or the frame does not have it.
    """

    def __init__(
        self,
        then: pl.DataType | None,
        now: pl.DataType | None,
        baseline: Baseline | None,
        parsed: bool,
        are_codes: Callable[[pl.Series], bool] | None = None,
    ) -> None:
        self._then, self._now, self._baseline, self._parsed = then, now, baseline, parsed
        self._are_codes = are_codes
        self._was_empty = then == pl.Null or (baseline is not None and baseline.missing == baseline.rows)
        self._was_constant = baseline is not None and baseline.was_constant
        self._values = pl.DataFrame(schema={"x": now}) if now is not None and kind_of(now) in SCALARS else None
        """Its different values, while they are few."""
        self._rows = self._missing = self._unseen = self._outside = 0
        self._counts = np.zeros(len(baseline.counts) - 1 if baseline and baseline.counts else 0, np.int64)
        self._examples = Counter[str]()

    def add(self, values: pl.Series) -> None:
        """Count a batch of the column, under the name `x`."""
        batch, x, baseline = values.to_frame(), Column.of("x", {"x": values.dtype}), self._baseline
        missing = int(column_of(batch, x.missing.sum()).item())
        self._rows += batch.height
        self._missing += missing
        if missing < batch.height:
            self._add_values(batch, x)
        if baseline is None or not baseline.counts or missing == batch.height:
            return
        if self._was_empty:
            self._counts += batch.height - missing
        elif self._then is None or not self._is_same_kind:
            return
        elif baseline.seen is not None:
            self._add_levels(column_of(batch, _as_levels(x, self._then).drop_nulls()), baseline, baseline.seen)
        else:
            self._add_numbers(column_of(batch, _as_numbers(x, self._then)), baseline)

    def row(self) -> Row:
        baseline, rows = self._baseline, self._rows
        row: Row = {"problem": self._problem}
        row["missing_then"] = None if baseline is None else baseline.missing / baseline.rows
        row["missing_now"] = 1.0 if self._now is None else self._missing / rows if rows else None
        if baseline is None or not baseline.counts or not rows or self._counts.sum() + self._missing < rows:
            return row
        if baseline.seen is not None:
            row |= {"unseen": self._unseen / rows, "examples": list(self._commonest(_EXAMPLES))}
        elif baseline.low is not None:
            row["out_of_range"] = self._outside / rows
        return row | {"psi": self._psi(baseline)}

    def _psi(self, baseline: Baseline) -> float:
        then, now = [float(count) for count in baseline.counts], [*self._counts.tolist(), self._missing]
        # Unseen levels lie in the bin of the rare ones. They get their own if they take more of it than a long tail
        # explains. At just that share the split changes nothing, so the PSI makes no jump.
        expected, unseen = baseline.expected_unseen * sum(then[:-1]), min(self._unseen, now[-2])
        if unseen * then[-2] > expected * now[-2]:
            then[-2:-1] = then[-2] - expected, expected
            now[-2:-1] = now[-2] - unseen, unseen
        return float(psi_terms(np.array(then, np.float64), np.array(now, np.float64)).sum())

    def _add_values(self, batch: pl.DataFrame, x: Column) -> None:
        for rows in (batch.head(GLANCE), batch):
            if self._values is not None:
                found = column_of(rows, x.value.unique().drop_nulls()).to_frame("x")
                values = pl.concat([self._values, found], how="vertical_relaxed").unique()
                self._values = values if values.height <= _FEW_VALUES else None

    def _add_levels(self, levels: pl.Series, baseline: Baseline, seen: Sketch) -> None:
        counted = levels.value_counts()
        hashes = level_hashes(counted["value"], any_spelling=baseline.any_spelling)
        sizes = counted["count"].to_numpy().astype(np.int64)
        for place in np.flatnonzero(~holds(seen, hashes)).tolist():
            level, size = counted["value"][place], int(sizes[place])
            if baseline.any_spelling and not plain_word(level):  # The steps read a blank as missing.
                self._missing += size
                sizes[place] = 0
            else:
                self._unseen += size
                self._examples[level] += size
        self._counts += count_levels(hashes, sizes, baseline.common)
        self._examples = Counter(self._commonest(_CANDIDATES))

    def _add_numbers(self, values: pl.Series, baseline: Baseline) -> None:
        numbers = np.sort(values.drop_nulls().to_numpy())
        self._counts += count_numbers(numbers, baseline.cuts)
        # 3.99 is the same number in Float32 and in Float64.
        precision = np.float32 if pl.Float32 in (self._then, self._now) else np.float64
        with np.errstate(over="ignore"):
            rounded, (low, high) = numbers.astype(precision), np.array([baseline.low, baseline.high], precision)
        self._outside += int(np.count_nonzero((rounded < low) | (rounded > high)))

    def _commonest(self, most: int) -> dict[str, int]:
        return dict(sorted(self._examples.items(), key=lambda each: (-each[1], each[0]))[:most])

    @property
    def _is_same_kind(self) -> bool:
        if self._then is None or self._now is None:
            return True
        kinds = kind_of(self._then), kind_of(self._now)
        return kinds[0] == kinds[1] or kinds in CONVERTIBLE or kinds[::-1] in CONVERTIBLE

    @property
    def _problem(self) -> str | None:
        if self._now is None:
            return "absent"
        if self._missing == self._rows:
            return "empty" if self._rows and not self._was_empty else None
        # More than half of the values that should have been known.
        if self._baseline and self._unseen / (self._rows - self._missing) > (1 + self._baseline.expected_unseen) / 2:
            return "new levels"
        if not (self._is_same_kind or self._parsed or self._was_empty):
            return "other type"
        if self._values is None or self._was_empty or (self._was_constant and not self._unseen + self._outside):
            return None
        if self._are_codes is not None and self._are_codes(self._values["x"]):
            return "only codes"
        return "one value" if self._values.height == 1 and self._is_stuck(self._values) else None

    def _is_stuck(self, value: pl.DataFrame) -> bool:
        """Whether so many rows cannot have this one value by chance. All of today's rows may well have one date."""
        baseline, rows = self._baseline, self._rows - self._missing
        if baseline is None or self._then is None or self._was_constant:
            return False
        if kind_of(self._then) in DATES and baseline.low is not None and baseline.high is not None:
            time = column_of(value, _as_numbers(Column.of("x", value.schema), self._then)).item()
            if baseline.low <= time <= baseline.high + _FAR * (baseline.high - baseline.low):
                return False
        # The value was at most as common as its bin. Ids have no bins, and a value outside the range was in none.
        alike = 0 if self._outside or not self._counts.any() else baseline.counts[int(self._counts.argmax())]
        known = sum(baseline.counts[:-1]) or baseline.rows - baseline.missing
        return bool(max((alike + 1) / (known + 1), 0.1) ** (rows - 1) < _CHANCE)


class _ParsedComparison(_Comparison):
    """A column of text, by the values that its parser makes of it."""

    def __init__(self, route: Route, now: pl.DataType | None, baseline: Baseline | None) -> None:
        self._route, self._is_taken = route, now is not None and route.takes(now)
        super().__init__(route.dtype, route.dtype if self._is_taken else now, baseline, parsed=False)
        self._unreadable = self._refused = 0

    def add(self, values: pl.Series) -> None:
        if not self._is_taken:
            super().add(values)
            return
        parsed = self._route.read(values)
        super().add(parsed["value"].alias("x"))
        self._refused += int(parsed["refused"].sum())
        unreadable = values.filter(parsed["unreadable"]).cast(pl.String)
        self._unreadable += unreadable.len()
        commonest = unreadable.drop_nulls().value_counts().sort("count", "x", descending=[True, False])
        self._examples.update(dict(commonest.head(_CANDIDATES).rows()))
        self._examples = Counter(self._commonest(_CANDIDATES))

    def row(self) -> Row:
        return super().row() | {"examples": list(self._commonest(_EXAMPLES)) or None}

    @property
    def _is_same_kind(self) -> bool:
        return self._is_taken

    @property
    def _problem(self) -> str | None:
        # With `strict=False`, some such text may be usual.
        usual = self._baseline.unreadable / self._baseline.rows if self._baseline else 0
        allowed = (usual + _MORE_UNREADABLE) * self._rows if usual else 0
        return "unreadable" if self._refused or self._unreadable > allowed else super()._problem


def _as_levels(x: Column, then: pl.DataType) -> pl.Expr:
    """The values as the text that is hashed. The code 7.0 is the code 7."""
    if kind_of(x.dtype) == "text":
        return x.expr.cast(pl.String)
    return pl.coalesce(exactly(x._replace(expr=x.value), then).cast(pl.String), x.value.cast(pl.String))


def _as_numbers(x: Column, then: pl.DataType) -> pl.Expr:
    """The values as numbers, in the unit of the fit. Beside a Date, the time of day is left out."""
    if pl.Date in (then, x.dtype):
        return x.cast(then).number
    return x.counted_as(then) if then.is_temporal() else x.number


def _name(dtype: pl.DataType | None) -> str | None:
    if dtype is None:
        return None
    if isinstance(dtype, pl.Datetime):
        return f"Datetime({', '.join(filter(None, [dtype.time_unit, dtype.time_zone]))})"
    return dtype.base_type().__name__
