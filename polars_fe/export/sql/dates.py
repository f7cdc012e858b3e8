"""Dates and times in SQL: how each engine takes a moment apart into its day and its clock, and puts it together."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from polars_fe.columns.dtypes import kind_of
from polars_fe.export.sql.dialects import Dialect, Term, closed
from polars_fe.ops.core import FLOAT, WHOLE
from polars_fe.ops.dates import Calendar, Moment


class _Templates(NamedTuple):
    """A datetime here has no zone. Days and clocks are whole numbers."""

    days: str
    """Of a date."""
    clock: str
    """Of a datetime."""
    date: str
    datetime: str
    """Of a date and a clock."""
    in_utc: str
    """The datetime of an instant."""
    instant: str
    """Of a datetime in UTC."""
    dated: str
    """A datetime with this time of day."""
    time: str = "CAST({} AS TIME)"
    date_of: str = "CAST({} AS DATE)"
    part: str = "EXTRACT({part} FROM {{}})"
    after_1970: str = "(TIMESTAMP '1970-01-01 00:00:00' + {})"
    """The datetime that a duration leads to."""


_EPOCH = "DATE '1970-01-01'"
_HOURS = "(EXTRACT(HOUR FROM {0}) * 60 + EXTRACT(MINUTE FROM {0})) * 60e6"
_POSTGRES = _Templates(
    days=f"({{}} - {_EPOCH})",
    clock=f"({_HOURS} + EXTRACT(MICROSECONDS FROM {{0}}))",
    date=f"({_EPOCH} + CAST({{}} AS INTEGER))",
    datetime="({} + {} * INTERVAL '1 microsecond')",
    in_utc="TIMEZONE('UTC', {})",
    instant="TIMEZONE('UTC', {})",
    dated=f"({_EPOCH} + CAST({{}} AS TIME))",
)
# Spark and SQLite hold a time of day as text.
_SPARK = _Templates(
    days="UNIX_DATE({})",
    clock=f"({_HOURS} + EXTRACT(SECOND FROM {{0}}) * 1000000)",
    date="DATE_FROM_UNIX_DATE(CAST({} AS INTEGER))",
    datetime="(CAST({} AS TIMESTAMP_NTZ) + {} * INTERVAL '0.000001' SECOND)",
    in_utc="(TIMESTAMP_NTZ '1970-01-01 00:00:00' + UNIX_MICROS({}) * INTERVAL '0.000001' SECOND)",
    instant="CAST(CAST({} AS STRING) || 'Z' AS TIMESTAMP)",
    dated="CAST('1970-01-01 ' || CAST({} AS STRING) AS TIMESTAMP_NTZ)",
    time="SUBSTR(CAST({} AS STRING), 12)",
    after_1970="(TIMESTAMP_NTZ '1970-01-01 00:00:00' + {})",
)
# SQLite's own functions round to milliseconds, so they get the text without its fraction.
_FRACTION = "CASE WHEN SUBSTR({0}, 20, 1) = '.' THEN CAST(SUBSTR({0}, 20, 7) AS REAL) ELSE 0 END"
_SQLITE = _Templates(
    days="(JULIANDAY({}) - 2440587.5)",
    clock=f"(STRFTIME('%s', '1970-01-01' || SUBSTR({{0}}, 11, 9)) * 1e6 + ROUND({_FRACTION} * 1e6))",
    date="DATE({} + 2440587.5)",
    datetime=(
        "({0} || ' ' || TIME({1} / 1000000, 'unixepoch') || REPLACE(PRINTF('.%06d', {1} % 1000000), '.000000', ''))"
    ),
    in_utc=(
        "(DATETIME(SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789'))"
        f" || PRINTF('.%06d', ROUND({_FRACTION} * 1e6)))"
    ),
    instant="({} || '+00:00')",
    dated="('1970-01-01 ' || {})",
    time="SUBSTR({}, 12)",
    date_of="DATE(SUBSTR({}, 1, 10))",
    part="CAST(STRFTIME('{code}', {{}}) AS INTEGER)",
    # It has no intervals, so a duration is a whole number of microseconds.
    after_1970=(
        "(DATETIME(({0} - ({0} % 1000000 + 1000000) % 1000000) / 1000000, 'unixepoch')"
        " || PRINTF('.%06d', ({0} % 1000000 + 1000000) % 1000000))"
    ),
)
_TEMPLATES: Mapping[str, _Templates] = {
    "postgres": _POSTGRES,
    "duckdb": _POSTGRES._replace(datetime="({} + TO_MICROSECONDS({}))"),
    "sqlite": _SQLITE,
    "spark": _SPARK,
    "databricks": _SPARK,
    # Its date functions stop at milliseconds, and before 1970 a cast to TIME is a second off. Its text is right.
    "trino": _Templates(
        days=f"DATE_DIFF('day', {_EPOCH}, {{}})",
        clock=f"({_HOURS} + CAST(SUBSTR(CAST(CAST({{0}} AS TIMESTAMP(6)) AS VARCHAR), 18) AS DECIMAL(8, 6)) * 1000000)",
        date=f"DATE_ADD('day', {{}}, {_EPOCH})",
        datetime=(
            "DATE_ADD('second', {1} / 1000000, CAST(CAST({0} AS VARCHAR) || ' 00:00:00.'"
            " || LPAD(CAST({1} % 1000000 AS VARCHAR), 6, '0') AS TIMESTAMP(6)))"
        ),
        in_utc="CAST(AT_TIMEZONE({}, 'UTC') AS TIMESTAMP(6))",
        instant="WITH_TIMEZONE({}, 'UTC')",
        dated="CAST({} AS TIMESTAMP(6))",
        time="CAST({} AS TIME(6))",
    ),
    "bigquery": _Templates(
        days="UNIX_DATE({})",
        clock="DATETIME_DIFF({0}, DATETIME_TRUNC({0}, DAY), MICROSECOND)",
        date="DATE_FROM_UNIX_DATE({})",
        datetime="DATETIME_ADD(DATETIME({}), INTERVAL {} MICROSECOND)",
        in_utc="DATETIME({}, 'UTC')",
        instant="TIMESTAMP({}, 'UTC')",
        dated=f"DATETIME({_EPOCH}, {{}})",
        after_1970="(DATETIME '1970-01-01 00:00:00' + {})",
    ),
    "snowflake": _Templates(
        days=f"DATEDIFF(DAY, {_EPOCH}, {{}})",
        clock="DATEDIFF(MICROSECOND, DATE_TRUNC(DAY, {0}), {0})",
        date=f"DATEADD(DAY, {{}}, {_EPOCH})",
        datetime="DATEADD(MICROSECOND, {1}, CAST({0} AS TIMESTAMP_NTZ))",
        in_utc="CAST(CONVERT_TIMEZONE('UTC', {}) AS TIMESTAMP_NTZ)",
        instant="TO_TIMESTAMP_TZ(TO_VARCHAR({}, 'YYYY-MM-DD HH24:MI:SS.FF6') || ' +00:00')",
        dated=f"TIMESTAMP_NTZ_FROM_PARTS({_EPOCH}, {{}})",
        after_1970="(CAST('1970-01-01' AS TIMESTAMP_NTZ) + {})",
    ),
}
_CODES = {"year": "%Y", "month": "%m", "day": "%d"}


def taken_apart(op: Calendar, x: Term, dialect: Dialect) -> Term | None:
    """`x` is a working column. None leaves a part to arithmetic."""
    sql, kind = _TEMPLATES[dialect.name], kind_of(op.operands[0].dtype)
    if kind in ("zoned datetime", "time"):
        x = closed(sql.dated if kind == "time" else sql.in_utc, x)
    if kind == "duration":
        x = closed(sql.after_1970, x)
    if op.part == "clock":
        return dialect.cast(closed(sql.clock, x), FLOAT)
    if op.part == "days":
        return dialect.cast(closed(sql.days, closed(sql.date_of, x)), FLOAT)
    if op.part in _CODES:
        template = sql.part.format(part=op.part.upper(), code=_CODES[op.part])
        return dialect.cast(closed(template, closed(sql.date_of, x)), WHOLE)
    return None


def put_together(op: Moment, operands: Sequence[Term], dialect: Dialect) -> Term:
    """`operands` are working columns."""
    sql, kind = _TEMPLATES[dialect.name], kind_of(op.dtype)
    days, clock = (dialect.cast(each, WHOLE) for each in operands)
    date = closed(sql.date, days)
    if kind == "date":
        return date
    datetime = closed(sql.datetime, date, clock)
    return datetime if kind == "datetime" else closed(sql.time if kind == "time" else sql.instant, datetime)
