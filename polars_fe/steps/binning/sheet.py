"""A binning as a flat table that a modeller edits in a spreadsheet, and such a table as the `cuts` that it stands for.

Each row has a `key`: its place among the rows of its column, and a checksum of its value. From that the reader knows
the order of the rows, and which levels were typed by hand or deleted.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.errors import FeatureError, quote
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.labels import special_label
from polars_fe.steps.binning.partitions import Intervals
from polars_fe.steps.binning.settings import Code
from polars_fe.steps.binning.sheet_values import TYPES, cell_of, has_decimal_comma, unquoted, value_of

Row = dict[str, Any]
"""The cells of a row by their heading, and its number as `row`."""

FIRST_ROW = 2
"""A spreadsheet has the headings in row 1."""

_HEADINGS = ("column", "type", "holds", "lower", "upper", "includes", "value", "name", "bin", "key")
_REQUIRED = ("column", "type", "holds", "bin")
_CELLS = {
    "interval": ("lower", "upper", "includes", "bin"),
    "level": ("value", "bin"),
    "other": ("bin",),
    "special": ("value", "name", "bin"),
    "missing": ("bin",),
    "unseen": ("value",),
}
"""What a row may hold, and the cells that it may then fill."""
_KEY = re.compile(r"k(\d+)_[0-9a-f]{8}")


def write_sheet(by_column: Mapping[str, Bins], names: Mapping[str, Mapping[str, Sequence[Code]]]) -> pl.DataFrame:
    """`names` has each column's named special codes."""
    rows: list[Row] = []
    for column, bins in by_column.items():
        shared = {"column": cell_of(column), "type": _type_of(bins)}
        figures = {"count": bins.counts}
        figures |= {"event_rate": bins.rates, "woe": bins.evidence} if bins.kind == "binary" else {}
        figures |= {"mean": bins.rates} if bins.kind == "continuous" else {}
        by_bin = [dict(zip(figures, each, strict=True)) for each in np.column_stack([*figures.values()]).tolist()]
        ordinary = len(bins.partition.slots.ordinary)
        for place, (slot, row) in enumerate(_rows_of(bins, names[column])):
            if slot is not None:
                own = int(bins.bin_of_slot[slot])
                row |= {"bin": own if own < ordinary else None} | by_bin[own]
            rows.append(shared | row | {"key": _key(place, row.get("value"))})
    aids = [name for name in ("count", "event_rate", "woe", "mean") if rows and name in rows[0]]
    schema = dict.fromkeys(_HEADINGS[:-2], pl.String) | {"bin": pl.Int32} | dict.fromkeys(aids, pl.Float64)
    return pl.DataFrame(rows, schema | {"key": pl.String}).fill_nan(None)


def _rows_of(bins: Bins, named: Mapping[str, Sequence[Code]]) -> Iterator[tuple[int | None, Row]]:
    """Each row of one column, after its slot."""
    partition, slots = bins.partition, bins.partition.slots
    if isinstance(partition, Intervals):
        includes = "lower" if partition.closed == "left" else "upper"
        for slot, (lower, upper) in enumerate(pairwise([None, *map(cell_of, partition.shown_cuts), None])):
            yield slot, {"holds": "interval", "lower": lower, "upper": upper, "includes": includes}
    else:
        for slot, group in enumerate(partition.cuts):
            for level in group:
                if level is ...:
                    yield slot, {"holds": "other"}
                elif level not in partition.special:  # A special code has its own bin, even if a group lists it too.
                    yield slot, {"holds": "level", "value": cell_of(level)}
    name_of = {code: name for name, codes in named.items() for code in codes if name != special_label(codes[0])}
    for slot, code in zip(slots.special, partition.special, strict=True):
        name = cell_of(name_of[code]) if code in name_of else None
        yield slot, {"holds": "special", "value": cell_of(code), "name": name}
    yield slots.missing, {"holds": "missing"}
    if bins.unseen != "neutral":
        yield None, {"holds": "unseen", "value": bins.unseen}


def _type_of(bins: Bins) -> str:
    partition = bins.partition
    dtype = (partition.time or pl.Float64()) if isinstance(partition, Intervals) else partition.dtype
    kind = "decimal" if dtype.is_decimal() else kind_of(dtype)
    return {"boolean": "flag", "zoned datetime": "datetime", "null": "number"}.get(kind, kind)


def _key(place: int, cell: str | None) -> str:
    return f"k{place}_{crc32(unquoted(cell or '').encode()):08x}"


def read_sheet(sheet: object) -> dict[str, list[Any]]:
    """Each column's cuts, with its settings at the end. Headings that it does not know are for the reader's eyes."""
    if not isinstance(sheet, pl.DataFrame):
        raise FeatureError(
            "the sheet in `cuts` must be a polars DataFrame; convert it: pl.from_pandas(sheet.astype('string'))"
        )
    given = {name.strip("\ufeff \xa0").lower(): name for name in reversed(sheet.columns)}
    if absent := [name for name in _REQUIRED if name not in given]:
        problem = f"the sheet in `cuts` has no heading {quote(absent)}, only {quote(sheet.columns)}"
        raise FeatureError(f"{problem}; start from `step.bin_sheet()`, and read it with its headings and its separator")
    headings = [name for name in _HEADINGS if name in given]
    by_column: dict[str, list[Row]] = {}
    decimal_comma = False
    for number, cells in enumerate(zip(*(sheet[given[name]].to_list() for name in headings), strict=True), FIRST_ROW):
        row: Row = {}
        for name, cell in zip(headings, cells, strict=True):
            if cell is not None and cell == cell and (text := str(cell).strip()):
                row[name] = text
        if not row:
            continue
        if "column" not in row:
            raise _error({"row": number}, "names no `column`; fill that in, or delete the row")
        if row.get("type", "text") != "text":
            decimal_comma |= any(has_decimal_comma(row.get(name, "")) for name in ("lower", "upper", "value"))
        row |= {"row": number, "column": unquoted(row["column"])}
        by_column.setdefault(row["column"], []).append(row)
    if not by_column:
        raise FeatureError("the sheet in `cuts` has no rows; start from `step.bin_sheet()`")
    return {column: _read_column(rows, decimal_comma) for column, rows in by_column.items()}


def _read_column(rows: list[Row], decimal_comma: bool) -> list[Any]:
    kind = _one_word(rows, "type", list(TYPES))
    for row in rows:
        _read_cells(row, kind, decimal_comma)
    rows.sort(key=lambda row: row["place"])
    held: dict[str, list[Row]] = {holds: [] for holds in _CELLS}
    first_with: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        held[row["holds"]].append(row)
        what = ("value", row["value"]) if row["holds"] in ("level", "special") else (row["holds"],)
        if row["holds"] != "interval" and (first := first_with.setdefault(what, row)) is not row:
            raise _error(row, f"has {what[-1]!r}, and so has row {first['row']}; delete one of them")
    levels = [row for row in rows if row["holds"] in ("level", "other")]
    if bool(levels) == bool(held["interval"]):
        problem = "is of a column that has both intervals and levels, or neither"
        raise _error((levels or rows)[0], f"{problem}; give it one kind. A number on its own is a special code")
    cuts, places, settings = _read_levels(levels, kind) if levels else _read_intervals(held["interval"], kind)
    settings |= _read_special(held["special"], held["missing"], places)
    if held["unseen"]:
        settings["unseen"] = _one_word(held["unseen"], "value", ["neutral", "worst", "error"])
    if levels:
        typed = [row for row in held["level"] + held["special"] if not row["is_fitted"] and row.get("key") != "new"]
        settings["typed"] = {row["row"]: row["value"] for row in typed}
        # A level that is new in the data is no fault of the sheet's, unless rows of the sheet were lost.
        kept = {row["place"] for row in rows if row["is_fitted"]}
        settings["complete"] = not held["other"] and not (held["missing"] and len(kept) == max(kept, default=0) + 1)
    return [*cuts, {name: value for name, value in settings.items() if value}]


def _read_cells(row: Row, kind: str, decimal_comma: bool) -> None:
    """Put values in place of the row's text."""
    holds = row["holds"] = _one_word([row], "holds", list(_CELLS))
    for name in ("lower", "upper", "value", "name", "bin"):
        if name in row and name not in _CELLS[holds]:
            raise _error(row, f"holds {holds!r}, which has no `{name}`; empty that cell, or change `holds`")
    for name in {"level": ("value", "bin"), "special": ("value",), "other": ("bin",)}.get(holds, ()):
        if name not in row:
            raise _error(row, f"has no `{name}`; fill that in, or delete the row")
    for name in ("lower", "upper", "value", "bin"):
        if name in row and holds != "unseen":
            try:
                row[name] = value_of(row[name], "number" if name == "bin" else kind, decimal_comma=decimal_comma)
            except FeatureError as error:
                raise _error(row, f"under `{name}` {error.problem}") from None
    key = _KEY.fullmatch(row.get("key", ""))
    row["place"] = int(key[1]) if key else math.inf
    row["is_fitted"] = key and key[0] == _key(row["place"], cell_of(row["value"]) if "value" in row else None)


def _read_levels(rows: list[Row], kind: str) -> tuple[list[Any], dict[Any, int], dict[str, Any]]:
    """The groups, the place of each `bin` among them, and their settings."""
    groups: dict[Any, list[Any]] = {}
    for row in sorted(rows, key=lambda row: row["bin"]):
        groups.setdefault(row["bin"], []).append(row.get("value", ...))
    places = {number: place for place, number in enumerate(groups)}
    return list(groups.values()), places, {"categorical": kind in ("number", "decimal"), "verified": True}


def _read_intervals(rows: list[Row], kind: str) -> tuple[list[Any], dict[Any, int], dict[str, Any]]:
    """As `_read_levels`. Neighbours with one `bin` are merged."""
    if kind in ("text", "flag"):
        raise _error(rows[0], f"holds an interval, which the type {kind!r} cannot have; list its levels")
    bounds = [(row, row[name]) for row in rows for name in ("lower", "upper") if name in row]
    for row, bound in bounds if any(getattr(bound, "tzinfo", None) for _, bound in bounds) else ():
        if bound.tzinfo is None:
            raise _error(row, "has a time without an offset, unlike the others; add one, such as +01:00")
    for row in rows:
        if row.get("lower") == -math.inf:
            del row["lower"]
        if row.setdefault("upper", math.inf) != math.inf and "lower" in row and row["lower"] >= row["upper"]:
            raise _error(row, "has a `lower` that is not under its `upper`; correct one, or delete the row")
    sort_intervals(rows)
    if "lower" in rows[0]:
        raise _error(rows[0], f"leaves a gap below {rows[0]['lower']}; empty its `lower`, or add an interval")
    if rows[-1]["upper"] != math.inf:
        raise _error(rows[-1], f"leaves a gap above {rows[-1]['upper']}; empty its `upper`, or add an interval")
    cuts, places = list[Any](), {rows[0].get("bin"): 0}
    for below, row in pairwise(rows):
        if "bin" not in row or row["bin"] != below.get("bin"):
            if "bin" in row and row["bin"] in places:
                problem = f"has the `bin` {row['bin']}, as has an interval that is not next to it"
                raise _error(row, f"{problem}; give it another number, or give that one to the intervals between")
            cuts.append(row["lower"])
            places[row.get("bin")] = len(cuts)
    includes = _one_word(rows, "includes", ["lower", "upper"])
    return cuts, places, {"closed": "right" if includes == "upper" else "left"}


def sort_intervals(rows: list[Row]) -> None:
    """Sort them in place, and refuse a gap or an overlap. One whose `upper` is None ends where the next starts."""
    rows.sort(key=lambda row: (row.get("lower") is not None, row.get("lower") or 0))
    for below, above in pairwise(rows):
        end, start = below.get("upper"), above.get("lower")
        if start is None or end not in (None, start):
            problem = f"has a gap or an overlap between its bins: row {below['row']} ends at {end}, and row"
            problem += f" {above['row']} starts at {'-inf' if start is None else start}"
            raise FeatureError(f"{problem}; start each where the one before ends", column=above["column"])


def _read_special(special: list[Row], missing: list[Row], places: Mapping[Any, int]) -> dict[str, Any]:
    """The settings `special` and `merge`."""
    named: dict[str, list[Row]] = {}
    for row in special:
        same = named.setdefault(unquoted(row["name"]) if "name" in row else special_label(row["value"]), [])
        same.append(row)
        if row.get("bin") != same[0].get("bin"):
            raise _error(row, f"has the `name` of row {same[0]['row']}, but another `bin`; change one of the two")
    merge = {}
    for row in special + missing:
        if "bin" in row and row["bin"] not in places:
            problem = f"has the `bin` {row['bin']}, which no interval or level has"
            raise _error(row, f"{problem}; choose one of theirs, or empty the cell for a bin of its own")
        if "bin" in row:
            merge[row.get("value")] = places[row["bin"]]
    return {"special": {name: [row["value"] for row in same] for name, same in named.items()}, "merge": merge}


def _one_word(rows: list[Row], heading: str, words: Sequence[str]) -> str:
    """The word that these rows have under a heading. All but one of them may leave it out."""
    first, *others = [row for row in rows if heading in row] or rows[:1]
    word: str = first.get(heading, "").lower()
    if word not in words:
        raise _error(first, f"has {word!r} under `{heading}`; write one of {quote(words, len(words))}")
    for row in others:
        if row[heading].lower() != word:
            problem = f"has {row[heading]!r} under `{heading}`, but row {first['row']} has {word!r}"
            raise _error(row, f"{problem}; write them all one way")
    return word


def _error(row: Row, problem: str) -> FeatureError:
    return FeatureError(f"row {row['row']} of the sheet {problem}", column=row.get("column"))
