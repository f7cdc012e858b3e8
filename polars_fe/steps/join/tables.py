"""Reading the other table of a join, and matching its keys and times with those of the frame.

The table is read under working names, a range of keys at a time. The times of both are put on one clock, so that no
later row can pass for an earlier one.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.checks import in_unit
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.levels import as_written, levels_of, plain_spelling, plain_word, position
from polars_fe.columns.names import Schema, absence_errors, as_list, kind_errors, scratch_name
from polars_fe.columns.plan import Apply, Plan
from polars_fe.columns.row_finder import RowFinder
from polars_fe.columns.timeline import Timeline, by_entity_and_time, ticks_of
from polars_fe.errors import FeatureError, quote, raise_all
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.bases.ordered import spelled_once
from polars_fe.protocol.call import Call
from polars_fe.protocol.inputs import Inputs
from polars_fe.protocol.step import Context, Step
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import collect, column_of
from polars_fe.runtime.memory import budget, bytes_of
from polars_fe.runtime.store import in_parts
from polars_fe.steps.derive.formulas import Derive
from polars_fe.steps.window.statistics import Sweep

Condition = str | pl.Expr

_BYTES_TO_SORT = 128
"""For each event, while it is arranged and swept."""
_EVENTS_IN_CACHE = 2**19
"""A part of this size is sorted faster than one that fills the budget."""
_FEW_PARTS = 64
"""Each batch of events is cut into all the parts, so more are made only if the budget needs them."""
_ENOUGH_KEYS = 5
"""So many keys show how a column is spelled."""
_FINEST_FIRST = ("ns", "us", "ms")


class TableColumns(NamedTuple):
    """The columns that a join reads. Its `plan` names them `key0`..., `time`, `known`, `value0`... and `where0`..."""

    keys: Sequence[str]
    time: str | None
    known: str | None
    values: Sequence[str]
    conditions: Sequence[Condition]

    @property
    def key_names(self) -> list[str]:
        return [f"key{place}" for place in range(len(self.keys))]

    def columns(self) -> list[str]:
        tested = [name for each in self.conditions for name in columns_read(each)]
        return list(dict.fromkeys([*self.keys, *as_list(self.time), *as_list(self.known), *self.values, *tested]))

    def schema_in(self, table: Schema) -> dict[str, pl.DataType]:
        """The dtypes of these columns in a table. A column that is absent, or of the wrong kind, is refused."""
        errors = absence_errors(self.columns(), table, "the other table")
        for place, error in enumerate(errors):
            problem = error.problem
            if error.column == self.time or error.column in self.keys:
                problem += f". `{'table_time' if error.column == self.time else 'table_by'}` gives its name there"
            errors[place] = FeatureError(problem, column=error.column)
            errors[place].cause = error.cause
        raise_all(errors + kind_errors([*self.keys, *self.values], table, SCALARS))
        return {name: table[name] for name in self.columns()}

    def plan(self, step: Step[Any], table: pl.LazyFrame, at_fit: Schema) -> pl.LazyFrame:
        """The table under the working names, with its columns read as at fit. Without a time, every time is 0."""
        return self.compiled(step, table.collect_schema(), at_fit)(table)

    def compiled(self, step: Step[Any], schema: Schema, at_fit: Schema) -> Apply:
        """What gives the `plan` of any table with this schema."""
        plan = Plan(schema)
        self.schema_in(plan.schema)
        plan.write(Inputs(step, [], {name: at_fit[name] for name in self.columns()}, (), True).read(plan).expressions)
        made = {}
        for key, name in zip(self.key_names, self.keys, strict=True):
            x = plan.column(name)
            made[key] = x.value.cast(pl.String) if x.dtype in (pl.Categorical, pl.Enum) else x.value
        made["time"] = pl.lit(0, pl.Int64) if self.time is None else plan.column(self.time).finite.expr
        if self.known is not None:
            made["known"] = plan.column(self.known).finite.expr
        made |= {f"value{place}": plan.column(name).expr for place, name in enumerate(self.values)}
        made |= {f"where{place}": _test(each, plan) for place, each in enumerate(self.conditions)}
        plan.write(made)
        return plan.compiled(made)

    def received(self, plan: pl.LazyFrame) -> dict[str, pl.DataType]:
        """The dtypes that the value columns have in a result of `plan`."""
        schema = plan.collect_schema()
        return {name: schema[f"value{place}"] for place, name in enumerate(self.values)}


class Matches(NamedTuple):
    keys: pl.DataFrame
    """The table's distinct keys, as it spells them, with the number of their `entity`, or null if no row has it."""
    sizes: Integers
    """How many rows each entity has in the table."""
    of_rows: pl.Series
    """For each row of the frame, its entity, or null."""


def by_ranges(
    rows: pl.DataFrame, table: pl.LazyFrame, matches: Matches, keys: Sequence[str]
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Pairs of some rows, numbered as `row`, and all the events of their entities. Each pair fits the budget."""
    schema, rows, counts = table.collect_schema(), rows.with_row_index("row"), matches.sizes
    events = table.drop_nulls([name for name in (*keys, "time", "known") if name in schema])
    events = events.with_columns(entity=_entity_of(matches.keys, keys)).drop(keys).drop_nulls("entity")
    before = np.cumsum(counts) - counts
    most = max(budget() // (_BYTES_TO_SORT + 2 * sum(bytes_of(dtype, 1) for dtype in schema.dtypes())), 1)
    if before.max(initial=0) < most:
        yield rows, collect(events, streaming=True)
        return
    most = min(most, max(_EVENTS_IN_CACHE, before[-1] // _FEW_PARTS))
    _, firsts, parts = np.unique(before // most, return_index=True, return_inverse=True)
    part = pl.lit(pl.Series(parts, dtype=pl.UInt32)).gather(pl.col("entity")).fill_null(0).alias("part")
    own = rows.with_columns(part).partition_by("part", as_dict=True)
    for number, some in enumerate(in_parts(events.with_columns(part), "part", len(firsts))):
        # A sweep has arrays as long as its greatest entity's number.
        from_zero = pl.col("entity") - int(firsts[number])
        yield own.pop((number,)).with_columns(from_zero), some.with_columns(from_zero)


def _entity_of(distinct: pl.DataFrame, keys: Sequence[str]) -> pl.Expr:
    """Each event's `entity`, from the table's `distinct` keys. A join that keeps the order takes four times as long.

    Keys are looked up by their hashes. That is exact, because the seed is one that gives no two of them the same.
    """
    for seed in count():
        hashes = {key: pl.col(key).hash(seed) for key in keys}
        finder = RowFinder(distinct.select(**hashes).to_numpy())
        if np.array_equal(finder.firsts, np.arange(distinct.height)):
            break
    entities = distinct["entity"].extend_constant(None, 1).rechunk()  # The last is for a key that is not found.
    return map_columns("", lambda batch: entities[finder.find(batch.to_numpy())], hashes, pl.UInt32(), rowwise=True)


def columns_read(condition: Condition) -> list[str]:
    try:
        return Derive({"where": condition}).reads("where")
    except FeatureError as error:
        raise FeatureError(f"`where`: {error.problem}") from None


def _test(condition: Condition, plan: Plan) -> pl.Expr:
    """A `where` condition as an expression. It is False where the answer is not known."""
    name = scratch_name("where", plan.schema)
    try:
        Call(Derive({name: condition}), None).prepared(plan.schema, Context()).finished({}).extend(plan)
    except FeatureError as error:
        raise FeatureError(f"`where`: {error.problem}") from None
    if plan.schema[name] not in (pl.Boolean, pl.Null):
        problem = f"`where` must be true or false, but {quote([str(condition)])} is {plan.schema[name]}"
        raise FeatureError(f"{problem}; compare it with something, as in 'days_late > 0'")
    return plan.column(name).expr.cast(pl.Boolean).fill_null(False)


def check_comparable(name: str, own: pl.DataType, other_name: str, other: pl.DataType) -> None:
    kinds = {kind_of(own), kind_of(other)} - {"null"}
    if len(kinds) > 1 and kinds != {"date", "datetime"}:
        problem = f"is {own}, but the other table's {other_name!r} is {other}, so no key could match"
        raise FeatureError(f"{problem}; convert one of them", column=name)


def loose_keys(rows: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """The text keys in which no two values differ only by spelling. There, all spellings of a value are one entity."""
    return [name for name in names if kind_of(rows.schema[name]) == "text" and spelled_once(rows, name)]


def has_key(key: str, value: object, *, is_loose: bool) -> pl.Expr:
    """Whether an event's key is this value. A loose key may be spelled otherwise."""
    if not (is_loose and isinstance(value, str)):
        return pl.col(key) == pl.lit(value)
    spellings = pl.col(key).unique().implode().list.filter(plain_spelling(pl.element()) == plain_word(value))
    return pl.col(key).is_in(spellings)


def match(
    rows: pl.DataFrame, names: Sequence[str], loose: Collection[str], table: pl.LazyFrame, keys: Sequence[str]
) -> Matches:
    """Number the entities that both have. `names` are keys of `rows`, and `keys` of `table`. Null matches nothing."""
    counts = collect(table.group_by(keys).agg(rows=pl.len().cast(pl.Int64)).drop_nulls(), streaming=True)
    ours, theirs = [], []
    for name, key in zip(names, keys, strict=True):
        own, others = rows[name].to_frame("key"), counts[key].to_frame("key")
        is_text = kind_of(own["key"].dtype) == kind_of(others["key"].dtype) == "text"
        if is_text and name in loose:
            own, others = (each.select(plain_spelling(pl.col("key").cast(pl.String))) for each in (own, others))
        levels = levels_of(others, "key")
        ours.append(_places(own, levels))
        theirs.append(_places(others, levels))
        if is_text and ours[-1].null_count() == rows.height:
            _check_spelling(name, levels_of(rows, name).drop_nulls(), levels_of(counts, key), is_loose=name in loose)
    finder = RowFinder(_as_words(theirs))
    found = finder.find(_as_words(ours))
    # In the frame's order: the results for a frame that is sorted by key then need no moving.
    shared = pl.Series(found[found >= 0]).unique(maintain_order=True).to_numpy()
    numbers = np.full(counts.height + 1, np.nan)  # The last is for a key that is not found.
    numbers[shared] = np.arange(len(shared))
    entities = pl.Series(numbers, nan_to_null=True).cast(pl.UInt32)
    sizes = np.bincount(finder.firsts, counts["rows"].to_numpy()).astype(np.int64)[shared]
    return Matches(counts.select(*keys, entity=entities[finder.firsts]), sizes, entities[found])


def _as_words(places: Sequence[pl.Series]) -> NDArray[np.uint64]:
    """The places of keys, as the columns of an array. Null becomes a number that is no place."""
    return np.column_stack([each.cast(pl.UInt64).fill_null(2**32).to_numpy() for each in places])


def _places(values: pl.DataFrame, levels: pl.Series) -> pl.Series:
    if levels.is_empty() or values["key"].dtype == pl.Null:
        return pl.Series(dtype=pl.UInt32).extend_constant(None, values.height)
    return column_of(values, position(Column.of("key", values.schema), levels))


def _check_spelling(name: str, own: pl.Series, others: pl.Series, *, is_loose: bool) -> None:
    """When no key matches, refuse tables that seem to write their keys differently. New customers are no fault."""
    ours, theirs = _forms(own), _forms(others)

    def shared(form: str, other_form: str | None = None) -> pl.Series:
        return ours[form].is_in(theirs[other_form or form].implode())

    many = min(own.len(), others.len()) >= _ENOUGH_KEYS
    if not (is_loose or many) and shared("plain").any():  # The fit showed that case and spaces tell keys apart.
        return
    if shared("signs").any():
        respelled = shared("parts").any() or (many and not shared("prefix").any() and shared("ending").all())
    else:
        forms = [("parts", "parts"), ("bare", "bare"), ("parts", "ending"), ("ending", "parts")]
        respelled = many or any(shared(*pair).any() for pair in forms)
    if respelled:
        problem = f"no key matches the other table's: it has {quote(own, 3)}, and the table has {quote(others, 3)}"
        raise FeatureError(f"{problem}; spell them alike, with the same prefix, zeros and signs", column=name)


def _forms(keys: pl.Series) -> pl.DataFrame:
    """Each key's words and numbers without leading zeros, and which `signs` it has: digits, letters and others."""
    plain = plain_spelling(pl.col("key")).str.replace(r"\.0+$", "")
    parts = plain.str.replace_all(r"(^|[^0-9])0+([0-9])", "${1}${2}").str.extract_all(r"[0-9]+|\p{L}+")
    forms = {
        "plain": plain_spelling(pl.col("key")),
        "parts": parts.list.join(" "),
        "prefix": parts.list.first(),
        "ending": parts.list.last(),
        "bare": plain.str.replace_all(r"[\W_]", ""),
        "signs": plain.str.contains("[0-9]") + 2 * plain.str.contains(r"\p{L}") + 4 * plain.str.contains(r"[\W_]"),
    }
    return collect(keys.to_frame("key").lazy().select(**forms))


def common_clock(name: str, own: pl.DataType, other: pl.DataType, *, by_day: bool = False) -> pl.DataType:
    """The dtype in which the frame's time `name` is compared with the table's.

    A row with only a date may be from late in that day, so the frame's times then count as dates too. A frame's date
    is the start of its day, unless `by_day`.
    """
    if pl.Null in (own, other):
        return other if own == pl.Null else own
    if own == pl.Date and isinstance(other, pl.Datetime):
        return pl.Date() if by_day else pl.Datetime(other.time_unit)
    if isinstance(own, pl.Datetime) and other == pl.Date:
        return pl.Date()
    if kind_of(own) != kind_of(other):
        remedy = "convert one of them"
        if isinstance(own, pl.Datetime) and isinstance(other, pl.Datetime):
            remedy = "give both a time zone with `.dt.replace_time_zone`"
        raise FeatureError(f"is {own}, which cannot be compared with {other}; {remedy}", column=name)
    if isinstance(own, pl.Datetime | pl.Duration):
        unit = min(own.time_unit, other.time_unit, key=_FINEST_FIRST.index)  # type: ignore[attr-defined]
        return pl.Datetime(unit, own.time_zone) if isinstance(own, pl.Datetime) else pl.Duration(unit)
    return pl.concat([pl.DataFrame(schema={"t": each}) for each in (own, other)], how="vertical_relaxed").dtypes[0]


def on_clock(times: pl.Series, clock: pl.DataType) -> pl.Series:
    """The times in the dtype `clock`. An instant that is compared with a date has the date of its own time zone."""
    if times.dtype == clock:
        return times.alias("t")
    x, zone = Column(times.name, pl.col("t"), times.dtype), getattr(clock, "time_zone", None)
    if x.dtype == pl.Float32 and clock != pl.Float32:
        x = Column(x.name, as_written(x.expr), pl.Float64())
    elif isinstance(x.dtype, pl.Datetime) and x.dtype.time_zone != zone:
        local = x.expr.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        local = x.expr.dt.convert_time_zone(zone) if zone and x.dtype.time_zone else local
        x = Column(x.name, local, pl.Datetime(x.dtype.time_unit, zone))
    return column_of(times.to_frame("t"), in_unit("", x, clock))


def sweep_to(rows: pl.DataFrame, last: pl.Series, clock: pl.DataType) -> Sweep:
    """A sweep whose only event is a table's `last` time, if it has one, and which every row sees."""
    one_entity = pl.lit(0, pl.UInt32).alias("entity")
    return sweep_of(rows.with_columns(one_entity), last.to_frame("time").drop_nulls().with_columns(one_entity), clock)


def sweep_of(rows: pl.DataFrame, events: pl.DataFrame, clock: pl.DataType, time: str = "time") -> Sweep:
    """The rows and the events, arranged by `entity` and time on one clock. `time` is the events' column."""
    own, others, scale = on_clock(rows["time"], clock), on_clock(events[time], clock), 1
    if clock.is_temporal():  # This needs no query.
        own, others = own.cast(pl.Int64), others.cast(pl.Int64)
    else:
        both = pl.concat([own, others]).to_frame("time")
        counted, scale = ticks_of(both, "time", as_typed=True)
        ticks = column_of(both, counted)
        own, others = ticks[: rows.height], ticks[rows.height :]
    entities = events["entity"].to_numpy().astype(np.int64)
    places, times, _ = by_entity_and_time(entities, others.to_numpy(writable=True))
    # A row without an entity or a time comes last, where there are no events.
    askers = _filled(rows["entity"].cast(pl.Int64), -1)
    known = (askers >= 0) & own.is_not_null().to_numpy() if own.has_nulls() else askers >= 0
    last = max(askers[known].max(initial=0), entities.max(initial=0)) + 1
    askers[~known] = last
    asking = Timeline.of_codes(askers, _filled(own, 0), clock, scale)
    bounds = np.append(0, np.cumsum(np.bincount(entities, minlength=last + 1)))
    arranged = askers[asking.rows]
    return Sweep(asking._replace(starts=bounds[arranged], stops=bounds[arranged + 1]), places, times)


def _filled(numbers: pl.Series, fill: int) -> NDArray[Any]:
    """A writable array. `fill_null` runs a query, which for one row takes longer than the sweep."""
    return (numbers.fill_null(fill) if numbers.has_nulls() else numbers).to_numpy(writable=True)
