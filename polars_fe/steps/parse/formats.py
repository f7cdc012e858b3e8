"""The shapes of dates and times, as formats such as `%d/%m/%Y %H:%M`. `%zH` and `%zM` are an offset from UTC."""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl

from polars_fe.ops.core import FLOAT, Op, as_op, case, named
from polars_fe.ops.dates import SECOND, civil
from polars_fe.ops.tables import look_up
from polars_fe.ops.text import DIGIT, Pattern, decimal, joined, literally, number, one_of, split, struck
from polars_fe.steps.parse.spellings import MONTHS

_CODE = "%z?[A-Za-z]"
_LONGEST = 64
PACKED = {6: "%Y%m", 8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_OFFSETS = {2: "%zH", 4: "%zH%zM", 5: "%zH:%zM"}
_MORNING, _AFTERNOON = r"[aA](?=\.?[mM])|上(?=午)", r"[pP](?=\.?[mM])|下(?=午)"
_TWINS = str.maketrans("apAP上下+-", "paPA下上-+")
_EXAMPLES = {
    "%Y": ("2019", "1987"),
    "%y": ("19", "87"),
    "%m": ("11", "2"),
    "%b": ("Nov", "FEBRUARY"),
    "%d": ("25", "3"),
    "%H": ("10", "9"),
    "%M": ("37", "05"),
    "%S": ("48", "06"),
    "%f": ("25", "000007999"),
    "%zH": ("00", "00"),
    "%zM": ("00", "00"),
}


def formats_of(text: str, *, with_day: bool = True, day_first: bool | None = None) -> list[str]:
    """The format of a text if it has one, and its twins: "am" for "pm", the opposite offset, and whole seconds."""
    offset = re.search("(?<=[-+])[0-9]{2}(:?[0-9]{2})?$", text) if ":" in text[:-3] else None
    tokens = re.findall("[0-9]+|[A-Za-z]+|.", text[: offset.start()] if offset else text)
    runs = [token for token in tokens if re.match(DIGIT, token)]
    if not runs or "%" in text or len(text) > _LONGEST or not text.isprintable():
        return []
    codes = _day_codes(runs, any(token.lower() in MONTHS for token in tokens), day_first) if with_day else []
    is_packed = len(codes) < len(runs) and len(runs[len(codes)]) == 6
    codes += ["%f"] if "%S" in "".join(codes) else ["%H%M%S", "%f"] if is_packed else ["%H", "%M", "%S", "%f"]
    if len(codes) < len(runs) or "" in codes:
        return []
    written = (codes.pop(0) if token in runs else "%b" if token.lower() in MONTHS else token for token in tokens)
    formats = ["".join(written) + (_OFFSETS[len(offset[0])] if offset else "")]
    # A letter after a month's name would also be found inside it.
    if re.search(f"%b({_CODE})*[A-Za-z]", formats[0]) or not re.fullmatch(pattern_of(formats[0]).regex, text):
        return []
    for varying in (f"{_MORNING}|{_AFTERNOON}", "[-+](?=%zH)"):
        formats += [re.sub(varying, lambda found: found[0].translate(_TWINS), each) for each in formats]
    formats += [re.sub("[.,]%f", "", each) for each in formats]  # Python and Java leave out a fraction of zero.
    return list(dict.fromkeys(formats))


def _day_codes(runs: Sequence[str], has_name: bool, day_first: bool | None) -> list[str]:
    """A code for each of the runs of digits that make the day. It is "" where that is not known."""
    if len(runs[0]) in PACKED:
        return [PACKED[len(runs[0])]]
    others = ["%d"] if has_name else ["%m", "%d"]
    others = others[: len(runs) - 1]
    if len(runs[0]) == 4:
        return ["%Y", *others]
    if len(others) == 2:
        others = [""] * 2 if day_first is None else others[::-1] if day_first else others
    return [*others, "%Y" if len(runs[len(others)]) == 4 else "%y"]


def _pieces(format: str) -> list[str]:
    """Text as it stands, then codes that touch each other, and so on in turn."""
    return re.split(f"((?:{_CODE})+)", format)


def _widths(format: str) -> dict[str, tuple[int, int]]:
    widths = {"%Y": (4, 4), "%b": (3, 9), "%f": (1, 9)}
    for piece in _pieces(format)[1::2]:
        codes = re.findall(_CODE, piece)
        # The number 2019.10 is written 2019.1.
        may_be_short = len(codes) == 1 and ("%d" in format or piece != "%m" or "." not in format)
        for code in codes:
            widths.setdefault(code, (1, 2) if may_be_short and code in ("%m", "%d", "%H") else (2, 2))
    return widths


def pattern_of(format: str) -> Pattern:
    widths, parts = _widths(format), []
    for part in filter(None, re.split(f"({_CODE})", format)):
        characters = one_of("[A-Za-z]" if part == "%b" else DIGIT)
        parts.append(characters.times(*widths[part]) if part in widths else literally(part))
    return reduce(operator.add, parts)


def examples_of(format: str) -> list[str]:
    widths = _widths(format)

    def example(which: int) -> str:
        return re.sub(_CODE, lambda code: _EXAMPLES[code[0]][which].zfill(widths[code[0]][0]), format)

    return [example(0), example(1)]


def fields_of(text: Op, format: str) -> dict[str, Op]:
    """The number for each code, from a text of this format. A month's name gives `%m`, and `%f` is in microseconds."""
    opening, *pieces = _pieces(format)
    rest, fields = split(text, opening)[1] if opening else text, dict[str, Op]()
    for codes, after in zip(pieces[::2], pieces[1::2], strict=True):
        piece, rest = split(rest, after) if after else (rest, rest)
        if "%b" in codes:
            name, codes = piece if codes == "%b" else struck(piece, "0-9"), codes.replace("%b", "")
            months = pl.Series([*MONTHS.values(), None], dtype=FLOAT)
            fields["%m"], piece = (
                named("month", look_up(name, pl.Series(list(MONTHS)), months)),
                struck(piece, "A-Za-z"),
            )
        if codes == "%f":
            fields[codes] = (decimal(joined("0.", piece), 9) / 1000).floor()
        elif codes:
            left, (first, *others) = number(piece), re.findall(_CODE, codes)
            for code in reversed(others):
                size = 10_000 if code == "%Y" else 100
                higher = (left / size).floor()
                fields[code], left = left - higher * size, higher
            fields[first] = left
    return {code: named(f"field {code}", field) for code, field in fields.items()}


def days_in(fields: Mapping[str, Op], format: str, first_year: int | None) -> Op:
    """Missing where there is no such day."""
    year = fields.get("%Y", as_op(None, FLOAT))
    if "%y" in fields and first_year is not None:
        century = first_year - first_year % 100
        year = fields["%y"] + case([(fields["%y"] < first_year % 100, century + 100.0)], float(century))
    if "%Y%m%d" in format:  # Any other number is no date.
        year = year.only_if(((year >= 1800) & (year < 3000)) | (year >= 9900))
    return civil(year, fields.get("%m", as_op(None, FLOAT)), fields.get("%d", as_op(1.0)))


def clock_in(fields: Mapping[str, Op], format: str) -> Op:
    """The microseconds since midnight; missing where there is no such time."""
    if "%H" not in fields:
        return as_op(0.0)
    hour = fields["%H"]
    if re.search(_AFTERNOON, format):
        hour = case([(hour.eq(12), hour), (hour >= 1, hour + 12)])
    elif re.search(_MORNING, format):  # 上午12点 is midnight to a computer and noon to a person.
        hour = case([(hour.eq(12), None if "上午" in format else 0.0), ((hour >= 1) & (hour < 12), hour)])
    clock = hour.only_if(hour < 24)
    for code in ("%M", "%S"):
        clock = clock * 60 + fields[code].only_if(fields[code] < 60) if code in fields else clock * 60
    return clock * SECOND + fields["%f"] if "%f" in fields else clock * SECOND


def offset_in(fields: Mapping[str, Op], format: str) -> Op | None:
    """The microseconds ahead of UTC, if the format tells them; missing where there is no such offset."""
    if "%zH" not in fields:
        return as_op(0.0) if re.search("(?i)(?<!%)(z|utc|gmt)$", format) else None
    hours, minutes = fields["%zH"], fields.get("%zM", as_op(0.0))
    return (hours * 60 + minutes).only_if((hours <= 14) & (minutes < 60)) * (-60e6 if "-%zH" in format else 60e6)
