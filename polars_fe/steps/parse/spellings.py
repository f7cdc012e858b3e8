"""The spellings of a day and of a time of day."""

from typing import NamedTuple

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.steps.parse.base import Captures, tidy
from polars_fe.steps.parse.chinese import with_digits

_NAMES = "january february march april may june july august september october november december"
MONTHS = {spelled: n for n, name in enumerate(_NAMES.split(), 1) for spelled in (name, name[:3])} | {"sept": 9}
_WEEKDAY = (
    r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?[, ]+"
    r"| *\(?(?:星期|周|週)[一二三四五六日天]\)?"
)
_ISO = "^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
_ISO_OFFSET = "(?:Z|[-+](?:0[0-9]|1[0-4]):(?:00|15|30|45))"
_OFFSETS = {"Z": 0} | {
    f"{sign}{minutes // 60:02}:{minutes % 60:02}": minutes * direction
    for sign, direction in (("+", 1), ("-", -1))
    for minutes in range(0, 15 * 60, 15)
}
_COMPACT_TIME = "^([0-9]{8})[t ]?([0-9]{2})([0-9]{2})([0-9]{2})"
_TIME = (
    "(?P<period>上午|下午)? *"
    "(?P<hour>[0-9]{1,2})(?:(?::|[时時点點])(?P<minute>[0-5][0-9]|[0-9]分)"
    "(?:[:分](?P<second>[0-5][0-9]|[0-9]秒)(?:[.,](?P<fraction>[0-9]+))?)?[分秒]?|(?P<sharp>[时時点點]))?"
    r" *(?:(?P<half>[ap])\.?m\.?)?"
)
_OTHER_TIMES = {
    "^(?:12 *)?noon$": "12:00",
    "^(?:12 *)?midnight$": "0:00",
    "^([0-9]{1,2}) *h *([0-9]{2})$": "${1}:${2}",
    r"^([0-9]{1,2})\.([0-9]{2} *[ap])": "${1}:${2}",
    "([点點])半$": "${1}30",
}
_CLOCK = (
    "^(?P<day>[^:]{5,}?)(?:t|,? +(?:at +)?|[,日号號] *)"
    f"{_TIME}"
    " *(?P<utc>z|utc|gmt)?(?: *(?P<sign>[-+])(?P<hours>0?[0-9]|1[0-4])(?::?(?P<minutes>[0-5][0-9]))?)?$"
)
_GAP = "(?: *[-/.,] *| +|\\. +)"
_DAYS = [
    "(?P<y0>[0-9]{4})(?: *[-/.年] *| +)(?P<m0>[0-9]{1,2})(?: *[-/.月] *| +)(?P<d0>[0-9]{1,2}) *[日号號.]?",
    "(?P<y1>(?:1[89]|2[0-9]|99)[0-9]{2})(?P<m1>[0-9]{2})(?P<d1>[0-9]{2})(?:\\.0+)?",
    f"(?P<first>[0-9]{{1,2}}){_GAP}(?P<second>[0-9]{{1,2}}){_GAP}(?P<y2>[0-9]{{4}}|[0-9]{{2}})",
    f"(?P<d3>[0-9]{{1,2}})(?:st|nd|rd|th)?(?: of)?{_GAP}?(?P<n3>[a-z]+)\\.?{_GAP}?(?P<y3>[0-9]{{4}}|[0-9]{{2}})",
    f"(?P<n4>[a-z]+){_GAP}?(?P<d4>[0-9]{{1,2}})(?:st|nd|rd|th)?{_GAP}(?P<y4>[0-9]{{4}}|[0-9]{{2}})",
    f"(?P<y5>[0-9]{{4}}){_GAP}?(?P<n5>[a-z]+){_GAP}?(?P<d5>[0-9]{{1,2}})",
]
# A dot needs both digits, since the number 2019.10 is written 2019.1.
_WHOLE_MONTHS = {
    "^([0-9]{4}) *[-/年] *([0-9]{1,2}) *月?$": "${1}-${2}-1",
    r"^([0-9]{4})\.?([0-9]{2})(?:\.0+)?$": "${1}-${2}-1",
    f"^([0-9]{{1,2}}){_GAP}([0-9]{{4}})$": "${2}-${1}-1",
    f"^([a-zA-Z]+){_GAP}?([0-9]{{4}}|[0-9]{{2}})$": "1 ${1} ${2}",
    f"^([0-9]{{4}}){_GAP}?([a-zA-Z]+)$": "1 ${2} ${1}",
}


class Spelling(NamedTuple):
    """What a text says, before the order of day and month is chosen."""

    present: pl.Expr
    day_first: pl.Expr
    """The date, if the day of a year-last date comes first. Null where that gives none."""
    month_first: pl.Expr
    time: pl.Expr
    """Since midnight; zero if there is none."""
    offset: pl.Expr
    """From UTC; null if there is none."""
    short_year: pl.Expr
    """Whether only its century keeps it from being read."""


def with_first_day(text: pl.Expr) -> pl.Expr:
    """The text with a month such as `2019-07` written as its first day. Other text stays."""
    text = tidy(text)
    for month, day in _WHOLE_MONTHS.items():
        text = text.str.replace(month, day)
    return text


def spell(raw: pl.Expr, plan: Plan, first_year: int | None) -> Spelling:
    """Read every part of a date and its time from text."""
    raw = plan.keep(raw)
    iso_day, iso_time, iso_offset = _read_iso(raw, plan)
    text = plan.keep(tidy(pl.when(iso_day.is_null()).then(raw)).str.to_lowercase())
    plain = with_digits(text.str.replace(_WEEKDAY, "")).str.replace(_COMPACT_TIME, "${1} ${2}:${3}:${4}")
    plain = plan.keep(plain)
    clock = Captures(plan, pl.when(plain.str.contains(r"[:时時点點]|[0-9] *[ap]\.?m")).then(plain), _CLOCK)
    time = plan.keep(_time(clock))
    parts = Captures(plan, pl.when(time.is_null()).then(plain).otherwise(clock["day"]), f"^(?:{'|'.join(_DAYS)})$")

    def first_of(*names: str) -> pl.Expr:
        return pl.coalesce(parts[name] for name in names)

    written_year = plan.keep(first_of("y0", "y1", "y2", "y3", "y4", "y5"))
    short, year = written_year.str.len_bytes() == 2, written_year.cast(pl.Int64)
    century = first_year or 2000
    year = plan.keep(pl.when(short).then(century + (year - century) % 100).otherwise(year))
    named = first_of("n3", "n4", "n5").replace_strict(MONTHS, default=None, return_dtype=pl.Int64)
    month, day = pl.coalesce(first_of("m0", "m1").cast(pl.Int64), named), first_of("d0", "d1", "d3", "d4", "d5")
    first, second = plan.keep(parts.integer("first")), plan.keep(parts.integer("second"))
    fixed = plan.keep(pl.coalesce(iso_day, _date(year, month, day.cast(pl.Int64), plan)))
    day_first = plan.keep(pl.coalesce(fixed, _date(year, second, first, plan)))
    month_first = plan.keep(pl.coalesce(fixed, _date(year, first, second, plan)))
    offset = pl.coalesce(iso_offset, _offset(clock))
    microseconds = pl.coalesce(iso_time, time, 0)
    return Spelling(
        present=text != "",
        day_first=day_first,
        month_first=month_first,
        time=microseconds.cast(pl.Duration("us")),
        offset=plan.keep((offset * 60_000_000).cast(pl.Duration("us"))),
        short_year=short & pl.lit(first_year is None) & pl.coalesce(day_first, month_first).is_not_null(),
    )


def is_iso(raw: pl.Expr) -> pl.Expr:
    return raw.str.contains(f"{_ISO}(?:{_ISO_TIME}{_ISO_OFFSET}?)?$")


def spell_iso(raw: pl.Expr, plan: Plan) -> Spelling:
    """As `spell`, for the text that `is_iso`. Other text gives no date."""
    day, time, offset = _read_iso(raw, plan)
    return Spelling(
        present=raw.is_not_null(),
        day_first=day,
        month_first=day,
        time=time.fill_null(0).cast(pl.Duration("us")),
        offset=plan.keep((offset * 60_000_000).cast(pl.Duration("us"))),
        short_year=pl.lit(False),
    )


def time_of_day(text: pl.Expr, plan: Plan) -> pl.Expr:
    """Read tidy, lower-case text that holds a time alone, as microseconds since midnight. Other text gives null."""
    text = with_digits(text)
    for other, usual in _OTHER_TIMES.items():
        text = text.str.replace(other, usual)
    return _time(Captures(plan, text, f"^{_TIME}$"))


def _read_iso(raw: pl.Expr, plan: Plan) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """The day, time and offset of plain ISO 8601, which is common and needs none of the slower patterns."""
    iso = plan.keep(pl.when(is_iso(raw)).then(raw))
    day = plan.keep(iso.str.head(10).str.to_date("%Y-%m-%d", strict=False, cache=False))
    clock = plan.keep(pl.when(iso.str.len_bytes() > 10).then(iso).str.slice(11))
    zone = plan.keep(clock.str.strip_chars_start("0123456789:."))
    time = clock.str.strip_suffix(zone).str.to_time("%H:%M:%S%.f", strict=False)
    offset = zone.replace_strict(_OFFSETS, default=None, return_dtype=pl.Int64)
    return day, time.to_physical() // 1000, offset


def _offset(clock: Captures) -> pl.Expr:
    """Minutes ahead of UTC."""
    minutes = clock.integer("hours") * 60 + clock.integer("minutes").fill_null(0)
    signed = pl.when(clock["sign"] == "-").then(-minutes).otherwise(minutes)
    return pl.coalesce(signed, pl.when(clock.has("utc")).then(0))


def _date(year: pl.Expr, month: pl.Expr, day: pl.Expr, plan: Plan) -> pl.Expr:
    """The date, or null where there is no such day; `pl.date` would raise."""
    start = plan.keep(pl.date(year, pl.when(month.is_between(1, 12) & (year >= 1)).then(month), 1))
    return pl.when(day.is_between(1, start.dt.days_in_month())).then(start.to_physical() + day - 1).cast(pl.Date)


def _time(clock: Captures) -> pl.Expr:
    """Microseconds since midnight; null where there is no such time."""
    hour, half = clock.integer("hour"), pl.coalesce(clock["half"], clock["period"])
    minute, second = (clock[name].str.strip_chars_end("分秒").cast(pl.Int64) for name in ("minute", "second"))
    afternoon = pl.when(half.is_in(["p", "下午"])).then(12).otherwise(0)
    # 上午12点 is midnight to a computer and noon to a person.
    twelve_hour = hour.is_between(1, 12) & ~(clock["period"].eq_missing("上午") & (hour == 12))
    hours = pl.when(half.is_null() & (hour < 24)).then(hour).when(twelve_hour).then(hour % 12 + afternoon)
    fraction = clock["fraction"].str.pad_end(6, "0").str.head(6).cast(pl.Int64)
    is_time = clock.has("minute") | clock.has("sharp") | half.is_not_null()
    seconds = hours * 3600 + minute.fill_null(0) * 60 + second.fill_null(0)
    return pl.when(is_time).then(seconds * 1_000_000 + fraction.fill_null(0))
