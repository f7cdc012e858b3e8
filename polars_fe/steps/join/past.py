"""Features from the rows of another table that were known at the time, and the check that the table has not stopped."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from polars_fe.columns.column import Column, present
from polars_fe.columns.last_time import last_time
from polars_fe.columns.names import Columns, Schema, as_list, check_choice, is_selector, names_in
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Names, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import changed
from polars_fe.runtime.frames import collect, frame_of
from polars_fe.steps.join.base import JoinStep, OtherTable
from polars_fe.steps.join.tables import Condition, TableColumns, columns_read, sweep_of, sweep_to
from polars_fe.steps.numerics.statistics import COUNTS, IN_TIME, PICKED, check_statistics, statistic_dtype, suits
from polars_fe.steps.window.spans import Length, Span, listed_lengths
from polars_fe.steps.window.statistics import Sweep

_CHANCE = 1e-6
_MOST_ACTIVE = 0.9
"""However busy the training keys were, one in ten may have lapsed since."""
_FEWEST_KEYS = math.floor(math.log(_CHANCE, 1 - _MOST_ACTIVE))


WindowStatistics = Callable[[pl.Series, Sequence[str]], list[pl.Series]]
"""From a column of the events and the names of statistics, computes each one for each window in turn."""


class Feature(NamedTuple):
    """An output of a join, with the window that it reads."""

    name: str
    dtype: pl.DataType
    window: Span | None


class PastJoin(JoinStep):
    """A join that reads earlier events. The verb supplies `lengths`, `features` and `of_column`.

    Options:

    - `columns`: The columns of the other table to read: a name, a list of names or a selector.
    - `name`: The text that the new columns' names begin with. By default it is the table's name in a pipeline, and
      nothing on a frame.
    - `where`: Named conditions on the other table's rows. `{"late": "days_late > 0"}` adds the same features of the
      matching rows, with `_late` on the end.
    """

    columns: Columns = field(kw_only=False)
    name: str | None = None
    where: Mapping[str, Condition] | None = None

    def lengths(self) -> list[Span | None]:
        """The lengths of the windows. None is the whole past."""
        raise NotImplementedError

    def features(self, at_fit: pl.DataType, received: pl.DataType) -> Iterator[Feature]:
        """What is made of one column, window by window. Each name is only what follows the column's own."""
        raise NotImplementedError

    def of_column(self, values: pl.Series, at_fit: pl.DataType, statistics: WindowStatistics) -> list[pl.Series]:
        """The values of the `features` of one column of the events."""
        raise NotImplementedError

    def check_options(self) -> None:
        chosen = check_choice(self.columns)
        if self.rows is not None or not is_selector(chosen):
            # As the fitted step is saved, its choice must become names.
            skipped = self.read_with([], []).columns()
            schema = {} if self.rows is None else self.rows.collect_schema()
            object.__setattr__(self, "columns", names_in(chosen, schema, skip=skipped))
        super().check_options()

    def reading(self) -> TableColumns:
        return self.read_with(self._columns, list((self.where or {}).values()))

    def written(self, at_fit: Schema, received: Schema) -> list[Output]:
        return [Output(name, dtype) for name, dtype, _ in self._all_features(at_fit, received)]

    def table_sources(self, output: str) -> list[str]:
        tests = [test for label, test in (self.where or {}).items() if output.endswith(f"_{label}")]
        return [*self._columns_for(output), *(name for test in tests for name in columns_read(test))]

    def narrowed(self, *, columns: Collection[str] | None = None, outputs: Collection[str] | None = None) -> Self:
        if outputs is None:
            return self
        read = {name for output in outputs for name in self._columns_for(output)}
        return changed(self, columns=[name for name in self._columns if name in read])

    def along(self, rows: pl.DataFrame, events: pl.DataFrame, at_fit: Schema) -> Iterator[pl.Series]:
        sweep = self._sweep(rows, events)
        gap, asking = self.gap_span, sweep.asking
        edges = [gap.before(asking), *(span.before(asking, gap=gap) for span in self.spans())]
        highs, *openings = sweep.map(sweep.locate, edges)
        lows = [asking.starts if span is None else openings.pop(0) for span in self.lengths()]
        arranged = frame_of(each for each in events if each.name.startswith(("value", "where"))).rechunk()[sweep.rows]

        def statistics(matching: pl.Series | None, values: pl.Series, stats: Sequence[str]) -> list[pl.Series]:
            if matching is not None:
                values = pl.select(pl.when(pl.lit(matching)).then(pl.lit(values))).to_series()
            return sweep.statistics(values, stats, lows, highs)

        for matching in [None, *(each for each in arranged if each.name.startswith("where"))]:
            for place, name in enumerate(self._columns):
                results = self.of_column(arranged[f"value{place}"], at_fit[name], partial(statistics, matching))
                yield from asking.restore(results)

    def spans(self) -> list[Span]:
        return [span for span in self.lengths() if span is not None]

    def stop_in(self, rows: pl.DataFrame, found: pl.DataFrame, state: OtherTable) -> str | None:
        if self.time is None or not (state.entities and self.spans()) or rows.height < _FEWEST_KEYS:
            return None
        asked = _asked_about(rows, as_list(self.by), self.time)
        latest = found[asked.top_k(_FEWEST_KEYS, by="time")["row"]]
        # The table is read again only if the latest rows found nothing in some window.
        suspects: dict[Span, float] = {}
        for name, _, window in self._all_features(state.schema, state.schema):
            if window is not None and name in latest.schema and _is_blank(latest[name]):
                suspects[window] = max(suspects.get(window, 0), state.coverage[name])
        if not any(suspects.values()):
            return None
        last = last_time(self.reading().plan(self, self.other_rows().lazy(), state.schema), "time")
        for window, coverage in suspects.items() if last.len() else ():
            late = _keys_after(asked, last, self.clock(asked.schema["time"], last.dtype), window, self.gap_span)
            if is_beyond_chance(late, coverage, state.entities):
                return (
                    f"{self.table!r} stops at {last.item()}, so {late:,} keys find nothing in their window of "
                    f"{window.given}, where {coverage:.0%} of the training rows found a value"
                )
        return None

    def _all_features(self, at_fit: Schema, received: Schema) -> Iterator[Feature]:
        for ending, column in product(self._endings, self._columns):
            for feature in self.features(at_fit[column], received[column]):
                yield feature._replace(name=f"{self._prefix}{column}{feature.name}{ending}")

    def _columns_for(self, output: str) -> list[str]:
        return [name for name in self._columns if output.startswith(self._prefix + name)]

    def _sweep(self, rows: pl.DataFrame, events: pl.DataFrame) -> Sweep:
        own = rows["time"].dtype
        clock = self.clock(own, events["time"].dtype)
        if self.known_at is None:
            return sweep_of(rows, events, clock)
        # So that both clocks give one order of rows, and of two events of one time the later known is the last.
        by_time, by_known = _order(rows["time"]), _order(events["known"])
        rows, events = rows[by_time], events.select("entity", "time", "known")[by_known]
        asking, order, times, *_ = sweep_of(rows, events, clock)
        late = sweep_of(rows, events, self.clock(own, events.schema["known"]), "known")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        asking = asking._replace(rows=by_time[asking.rows])
        return Sweep(asking, by_known[order], times, places[late.rows], late.locate(late.asking.times))

    @property
    def _columns(self) -> list[str]:
        return [] if is_selector(self.columns) else names_in(self.columns, {})

    @property
    def _prefix(self) -> str:
        name = self.table if self.name is None and isinstance(self.table, str) else self.name
        return f"{name}_" if name else ""

    @property
    def _endings(self) -> list[str]:
        return ["", *(f"_{label}" for label in self.where or {})]


class JoinStats(PastJoin, Widening[OtherTable]):
    """Add `{name}_{column}_{stat}_{window}`: statistics of another table's rows with the same keys, in [t - window, t).

    The statistics are computed as in `window_stats`. Text and dates get those that suit them.

    `transform` refuses a table that has stopped: one that ends before the windows of more keys than chance explains, at
    one in a million. It never does so with `windows="all"`, or if the table had stopped for the training rows too; the
    fit then warns.

    Options:

    - `windows`: One length or a list, such as "7d" or "3mo", or numbers if `time` is a number. "all" is the whole past.
    - `stats`: One or a list of the statistics of `window_stats`, such as count, sum, mean, max, last and since.

    >>> payments = pl.DataFrame({"id": [1, 1, 1], "day": [1, 5, 9], "paid": [10, 20, 40]})
    >>> loans = pl.DataFrame({"id": [1, 2], "day": [9, 9]})
    >>> loans.fe.join_stats("paid", table=payments, by="id", time="day", stats="sum")["paid_sum_all"].to_list()
    [30.0, 0.0]
    """

    windows: Length | Sequence[Length] | None = "all"
    stats: Names = ("count", "mean")

    def check_options(self) -> None:
        check_statistics(as_list(self.stats), IN_TIME)
        check_listed("windows", list(map(_label, self.lengths())))
        if self.time is None and (self.spans() or {"since", "slope"} & set(as_list(self.stats))):
            raise FeatureError("`windows`, 'since' and 'slope' need `time`, which says when each row is asked about")
        super().check_options()
        count = len(self._columns) * len(self.lengths()) * len(as_list(self.stats)) * len(self._endings)
        self.check_width(count, "take fewer columns, windows, stats or conditions")

    def lengths(self) -> list[Span | None]:
        given = listed_lengths("all" if self.windows is None else self.windows)
        return [None if each == "all" else Span.of("windows", each) for each in given]

    def written(self, at_fit: Schema, received: Schema) -> list[Output]:
        for name in self._columns:
            if not self._suited(at_fit[name]):
                problem = f"is {at_fit[name]}, which has no {' or '.join(as_list(self.stats))}"
                raise FeatureError(f"{problem}; ask for count, n_unique, mode, first, last or since", column=name)
        return super().written(at_fit, received)

    def features(self, at_fit: pl.DataType, received: pl.DataType) -> Iterator[Feature]:
        for window, stat in product(self.lengths(), self._suited(at_fit)):
            dtype = statistic_dtype(stat, received if stat in PICKED else at_fit)
            yield Feature(f"_{stat}_{_label(window)}", dtype, window)

    def of_column(self, values: pl.Series, at_fit: pl.DataType, statistics: WindowStatistics) -> list[pl.Series]:
        return statistics(values, self._suited(at_fit))

    def covered(self, rows: pl.DataFrame, state: OtherTable) -> pl.DataFrame:
        """An empty window has a count and a sum too, of 0. So those are covered where the count is over 0."""
        totals, flags = (*COUNTS, "sum"), []
        others = [stat for stat in as_list(self.stats) if stat not in totals]
        found = changed(self, stats=["count", *others], max_columns=10**6).joined(rows, state)
        for ending, column, span in product(self._endings, self._columns, self.lengths()):
            stem, tail = self._prefix + column, f"{_label(span)}{ending}"
            counted = found[f"{stem}_count_{tail}"].alias("") > 0
            for stat in self._suited(state.schema[column]):
                name = f"{stem}_{stat}_{tail}"
                flags.append((counted if stat in totals else found[name].alias("").is_not_null()).alias(name))
        return frame_of(flags)

    def _suited(self, dtype: pl.DataType) -> list[str]:
        return [stat for stat in as_list(self.stats) if suits(stat, dtype)]


class JoinLatest(PastJoin):
    """Add `{name}_{column}` from the latest earlier row of another table that has the same keys.

    Of rows with one time, the last known is taken, and then the last in the table. So without `time` it looks up a
    key's last row. With `max_age`, a table that has stopped is refused as in `join_stats`.

    Options:

    - `max_age`: How far back to look, such as "90d". The result is null if there is no row within it; None is no limit.

    >>> ratings = pl.DataFrame({"id": [1, 1], "day": [1, 9], "grade": ["B", "D"]})
    >>> loans = pl.DataFrame({"id": [1, 1], "day": [9, 1]})
    >>> loans.fe.join_latest("grade", table=ratings, by="id", time="day", name="bureau")["bureau_grade"].to_list()
    ['B', None]
    """

    max_age: Length | None = None

    needs_time: ClassVar[tuple[str, ...]] = ("max_age",)

    def lengths(self) -> list[Span | None]:
        return [None if self.max_age is None else Span.of("max_age", self.max_age)]

    def features(self, at_fit: pl.DataType, received: pl.DataType) -> Iterator[Feature]:
        yield Feature("", received, self.lengths()[0])

    def of_column(self, values: pl.Series, at_fit: pl.DataType, statistics: WindowStatistics) -> list[pl.Series]:
        [latest] = statistics(pl.arange(values.len(), eager=True), ["last"])
        return [present(values).gather(latest)]


def _label(window: Span | None) -> str | float:
    return "all" if window is None else window.given


def _order(times: pl.Series) -> Integers:
    rows = times.to_frame("time").with_row_index().sort("time", maintain_order=True)
    return rows["index"].cast(pl.Int64).to_numpy()


def _asked_about(rows: pl.DataFrame, by: Sequence[str], time: str) -> pl.DataFrame:
    """The rows that can have a past: the place of each as `row`, its keys as `key0`..., and its `time`."""
    keys = {f"key{place}": Column.of(name, rows.schema).value for place, name in enumerate(by)}
    asked = rows.lazy().select(**keys, time=Column.of(time, rows.schema).finite.expr)
    return collect(asked.with_row_index("row").drop_nulls())


def _is_blank(values: pl.Series) -> bool:
    """Whether all the values are what an empty window gives: null or 0."""
    values = values.alias("").drop_nulls()
    is_count = values.dtype.is_numeric() or values.dtype == pl.Boolean
    return values.is_empty() or (is_count and not values.cast(pl.Float64).to_numpy().any())


def _keys_after(asked: pl.DataFrame, last: pl.Series, clock: pl.DataType, window: Span, gap: Span) -> int:
    """How many different keys have a row whose window opens after the `last` time."""
    sweep = sweep_to(asked, last, clock)
    is_late = sweep.locate(window.before(sweep.asking, gap=gap)) > sweep.asking.starts
    return asked[sweep.asking.rows[is_late]].drop("row", "time").n_unique()


def is_beyond_chance(silent: int, coverage: float, entities: int) -> bool:
    """Whether so many `silent` keys are too many for chance, given the `coverage` of training's `entities`."""
    active = min(coverage * entities / (entities + 2), _MOST_ACTIVE)
    return bool((1 - active) ** silent < _CHANCE)
