"""The other tables of `fe.auto`: finding each one's key and time, and the joins that read its past."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_fe.automatic.calendar import days_of, extent
from polars_fe.automatic.findings import Finding
from polars_fe.columns.dtypes import DATES, NUMBERS_AND_FLAGS, SCALARS, kind_of
from polars_fe.columns.names import as_list
from polars_fe.errors import FeatureError, quote
from polars_fe.evaluation.kinds import GAP_WORDS, Parsing, judge, names_a_key, names_a_party, parsing_of
from polars_fe.pipeline import Pipeline
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.runtime.frames import Frame, frame_of, read

UNPARSED = "another table's text is not parsed"

_DAYS = (1, 7, 30, 90, 365)
_MOST_WINDOWS = 3


class Join(NamedTuple):
    """What is read of one other table."""

    table: str
    by: list[str]
    time: str
    windows: list[str]
    """Empty if the table has one row for each key."""
    numbers: list[str]
    levels: list[str]
    left_out: list[Finding]

    def added_to(self, pipe: Pipeline) -> Pipeline:
        def with_stats(pipe: Pipeline, columns: list[str], windows: list[str], *stats: str) -> Pipeline:
            if not (columns and windows):
                return pipe
            return pipe.join_stats(
                columns, table=self.table, by=self.by, table_time=self.time, windows=windows, stats=list(stats)
            )

        pipe = with_stats(pipe, [self.time], self.windows, "count")
        pipe = with_stats(pipe, [self.time], ["all"], "since")
        pipe = with_stats(pipe, self.numbers, self.windows, "sum", "mean", "max")
        pipe = with_stats(pipe, self.levels, self.windows, "n_unique")
        if latest := [*self.numbers, *self.levels]:
            pipe = pipe.join_latest(latest, table=self.table, by=self.by, table_time=self.time)
        return pipe


class Joins(NamedTuple):
    """The first steps of the pipeline. There are none without other tables."""

    each: Sequence[Join] = ()
    time: str = ""
    parsing: Parsing | None = None
    """How to read the frame's time, if that is text."""

    @classmethod
    def of(cls, frame: Frame, tables: Mapping[str, Frame], declared: DeclaredColumns) -> "Joins":
        if not tables:
            return cls()
        if declared.time is None:
            problem = "`tables` needs `time`, so that no row is given what came after it"
            raise FeatureError(f"{problem}; name the column that says when each row was asked about")
        times = read(frame, [declared.time]).to_series()
        parsing = parsing_of(times, numbers=False) if kind_of(times.dtype) == "text" else None
        if parsing is not None and parsing.has_offsets:  # In UTC, an evening in New York would see the next day.
            problem = "has offsets from UTC, so it cannot be compared with another table's days and local times"
            raise FeatureError(
                f"{problem}; convert it first, with `parse_dates` and its `time_zone`", column=declared.time
            )
        return cls([_join(frame, name, table, declared) for name, table in tables.items()], declared.time, parsing)

    def added_to(self, pipe: Pipeline) -> Pipeline:
        if (parsing := self.parsing) is not None:
            pipe = pipe.set_missing([self.time], values=[*GAP_WORDS, *parsing.unreadable])
            pipe = getattr(pipe, parsing.verb)([self.time], **parsing.options)
        for join in self.each:
            pipe = join.added_to(pipe)
        return pipe


def _join(frame: Frame, name: str, table: Frame, declared: DeclaredColumns) -> Join:
    schema = table.collect_schema()
    by, time = _key(frame, name, table, declared), _time(name, table, str(declared.time))
    numbers, levels, left_out = [], [], []
    for column, dtype in schema.items():
        if column in (*by, time):
            continue
        finding = Finding(f"{name}.{column}", "unusable", f"no join reads {dtype.base_type()}", dtype)
        if declared.target in schema:  # Such as earlier loans, whose rows are completed when they end.
            reason = f"its table holds {declared.target!r}, so a row may have been filled in after its time"
            left_out.append(finding._replace(kind="leak", reason=reason))
        elif kind_of(dtype) not in SCALARS or dtype.is_temporal():
            left_out.append(finding)
        else:
            kind, reason, _, parsing = judge(read(table, [column]).to_series())
            if parsing is not None and parsing.verb == "parse_dates":
                problem = f"holds dates as text in {name!r}, which may say that a row became known after {time!r}"
                raise FeatureError(f"{problem}; convert it with `parse_dates` first, or drop it", column=column)
            if parsing is not None:
                left_out.append(finding._replace(reason=f"{UNPARSED}; give it to `{parsing.verb}` first"))
            elif column in as_list(declared.ids):
                left_out.append(finding._replace(kind="id", reason="it is declared in `ids`"))
            elif kind not in ("quantitative", "qualitative"):
                left_out.append(finding._replace(kind=kind, reason=reason))
            elif kind_of(dtype) in NUMBERS_AND_FLAGS and not names_a_key(column):
                numbers.append(column)
            else:
                levels.append(column)
    keys = read(table, by)
    windows = _windows(read(table, [time]).to_series()) if _distinct(keys, by) < keys.height else []
    if not windows and time != declared.time:  # Such as today's balances, beside the day of opening.
        problem = f"{name!r} has one row for each key, so it may hold values from after {time!r}"
        remedy = f"if each row was known by then, name that column {declared.time!r}"
        raise FeatureError(f"{problem}; {remedy}. If the table never changes, join it first")
    return Join(name, by, time, windows, numbers, levels, left_out)


def _key(frame: Frame, name: str, table: Frame, declared: DeclaredColumns) -> list[str]:
    """The declared ids that the table has, or else its keys of customers and accounts, or else its only key."""
    schema = table.collect_schema()
    shared = [column for column in frame.collect_schema() if column in schema and not _is_own_id(table, column)]
    named = [column for column in shared if column not in declared.names and names_a_key(column)]
    keys = [column for column in shared if column in as_list(declared.ids)]
    keys = keys or [column for column in named if names_a_party(column)] or (named if len(named) == 1 else [])
    if not keys:
        problem = f"cannot tell whose each row of {name!r} is, among its columns {quote(schema)}"
        raise FeatureError(f"{problem}; give the key one name in both tables, and declare it in `ids`")
    rows = read(frame, keys)
    counts = {key: _distinct(rows, [key]) for key in keys}
    if _distinct(rows, keys) > max(counts.values()):  # Only together do they tell who it is.
        return keys
    # A new loan has no past, but its customer has. The table tells them apart where each customer has one row.
    others = read(table, keys)
    return [min(keys, key=lambda key: (counts[key], _distinct(others, [key])))]


def _is_own_id(table: Frame, column: str) -> bool:
    """Whether it is an `id` that only numbers the table's rows, beside a `loan_id` or the like that repeats."""
    if column.lower() != "id":
        return False
    keys = read(table, [name for name in table.collect_schema() if names_a_party(name)])
    return _distinct(keys, [column]) == keys.height and any(each.n_unique() < keys.height for each in keys)


def _distinct(rows: pl.DataFrame, names: Sequence[str]) -> int:
    return frame_of(rows[name].alias(str(place)) for place, name in enumerate(names)).n_unique()


def _time(name: str, table: Frame, time: str) -> str:
    """The column that has the name of the frame's time, or else the only one of dates."""
    schema = table.collect_schema()
    dates = [column for column, dtype in schema.items() if kind_of(dtype) in DATES - {"null"}]
    if time in schema and kind_of(schema[time]) == "text":
        raise FeatureError(f"is text in {name!r}; convert it with `parse_dates` first", column=time)
    if time not in schema and not dates:
        problem = f"{name!r} has no dates and no column {time!r}, so its past cannot be told from its future"
        remedy = f"parse its dates with `parse_dates`, or name its time {time!r}. If it never changes, join it first"
        raise FeatureError(f"{problem}; {remedy}")
    remedy = "keep only the one that says when each row became known"
    if time not in schema and len(dates) > 1:
        raise FeatureError(f"cannot tell which of {quote(dates)} is the time of {name!r}; {remedy}")
    found = time if time in schema else dates[0]
    for other in dates if found in dates else ():
        own, others = (days_of(read(table, [each]).to_series()) for each in (found, other))
        if (others > own).any():
            problem = f"is later than {found!r} in some rows of {name!r}, which may have been filled in only then"
            raise FeatureError(f"{problem}; of the two, {remedy}", column=other)
    return found


def _windows(times: pl.Series) -> list[str]:
    """The longest usual lengths that the table outlasts, and the whole past. A time in numbers has no known unit."""
    first, last = extent(days_of(times)) if kind_of(times.dtype) in DATES - {"null"} else (0, 0)
    return [*[f"{days}d" for days in _DAYS if days < last - first][-_MOST_WINDOWS:], "all"]
