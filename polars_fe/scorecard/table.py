"""Reading a card from a table of bins and points, and writing the column `holds` that lets a table be read back.

`holds` has, as JSON, all that a bin takes and that its `lower` and `upper` do not tell.
"""

import json
import math
from collections.abc import Collection
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.names import check_present
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import Intervals
from polars_fe.steps.binning.sheet import FIRST_ROW, Row, sort_intervals

Contents = dict[str, Any]
"""With any of the keys `levels`, `other`, `special`, `missing`, `unlisted`, `lower`, `includes` and `withheld`."""

BASE = "(base points)"
"""What the table has under `column` in the line of the base points."""

_READERS: dict[str, Any] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "microseconds": lambda count: timedelta(microseconds=count),
    "decimal": Decimal,
}


class GivenColumn(NamedTuple):
    cuts: list[Any]
    """The cuts as a binner takes them, with the column's settings at the end."""
    points: list[float | None]
    """The points of each slot. None where the card refuses the value."""

    def by_label(self, bins: Bins) -> dict[str, float]:
        """The points of the bins that were made from these cuts."""
        refuses, found = None in self.points, {}
        for slot, (place, points) in enumerate(zip(bins.bin_of_slot, self.points, strict=True)):
            label, is_empty = bins.labels[place], not bins.counts[place]
            if points is None and not is_empty:
                raise FeatureError(f"has no points for {label!r}, but the frame has such rows; give it points")
            if points is not None and refuses and is_empty and slot != bins.partition.slots.unlisted:
                problem = f"refuses its bins without rows, and the frame has none in {label!r}"
                raise FeatureError(f"{problem}; give a larger frame, or give every bin points")
            if points is not None:
                found[label] = points
        return found


class GivenCard(NamedTuple):
    columns: dict[str, GivenColumn]
    base_points: float | None


def read_card(table: pl.DataFrame) -> GivenCard:
    if not isinstance(table, pl.DataFrame):
        raise FeatureError(f"`table` must be a polars DataFrame; got {quote([type(table).__name__])}")
    check_present(["column", "points"], table.schema)
    may_lack = table["holds"].is_not_null() if "holds" in table else False
    if not (table["points"].dtype.is_numeric() and (table["points"] * 1.0).is_finite().fill_null(may_lack).all()):
        raise FeatureError("must hold a number in every row", column="points")
    columns, base_points = {}, None
    table = table.with_columns(row=pl.int_range(pl.len()) + FIRST_ROW)
    for (name,), part in table.group_by("column", maintain_order=True):
        if name == BASE:
            base_points = float(part["points"].sum())
            continue
        with error_context(column=name):
            columns[name] = _read_column([_read_row(row) for row in part.to_dicts()])
    return GivenCard(columns, base_points)


def _read_row(row: Row) -> Row:
    """The row with the keys of `holds` among its own. A row that names no value is for missing ones."""
    for bound in ("lower", "upper"):
        if isinstance(row.get(bound), str):  # A sheet has "-inf" as text.
            try:
                row[bound] = float(row[bound])
            except ValueError:
                raise FeatureError(f"has {row[bound]!r} under `{bound}`; give a number, or a date as a date") from None
    held = _read_contents(row.get("holds"))
    if "withheld" in held:
        raise FeatureError("has rare levels that this table leaves out; use the card's own `table()`")
    row = row | held
    row["is_interval"] = "lower" in held or row.get("lower") is not None or row.get("upper") is not None
    if not held and not row["is_interval"] and row.get("levels") is None:
        row["missing"] = True
    return row


def _read_column(rows: list[Row]) -> GivenColumn:
    intervals = [row for row in rows if row["is_interval"]]
    groups = [row for row in rows if row.get("levels") is not None]
    missing = [row for row in rows if row.get("missing")]
    if bool(intervals) == bool(groups) or len(missing) != 1:
        remedy = "give each bin a `lower` bound, or each its `levels`, and give one row neither, for missing values"
        raise FeatureError(f"has no clear bins in the table; {remedy}. A card's own table needs its column `holds`")
    cuts, settings = _read_intervals(intervals) if intervals else _read_groups(groups)
    ordinary = intervals or groups
    special = [(code, row) for row in rows for code in row.get("special") or ()]
    settings["special"] = [code for code, _ in special]
    places = {id(row): place for place, row in enumerate(ordinary)}
    settings["merge"] = {code: places[id(row)] for code, row in [*special, (None, missing[0])] if id(row) in places}
    unlisted = next((row for row in rows if row.get("unlisted")), missing[0])
    points = [row["points"] for row in (*ordinary, *(row for _, row in special), missing[0], unlisted)]
    if None in points:
        settings["unseen"] = "error"
    elif unlisted is not missing[0] and any(row.get("other") for row in groups):
        settings["unseen"] = "worst"  # This keeps new levels out of the pool. Their points are the table's.
    return GivenColumn([*cuts, settings], points)


def _read_intervals(rows: list[Row]) -> tuple[list[Any], dict[str, Any]]:
    """The cuts and their settings. It sorts the rows in place."""
    sort_intervals(rows)
    ends = {"right" if _includes_upper(row) else "left" for row in rows[:-1]}
    if len(ends) > 1:
        raise FeatureError("some bins include their lower bound and some their upper; write them all one way")
    return [row["lower"] for row in rows[1:]], {"closed": min(ends, default="left")}


def _read_groups(rows: list[Row]) -> tuple[list[Any], dict[str, Any]]:
    groups = []
    for row in rows:
        levels = row["levels"] if isinstance(row["levels"], list) else [row["levels"]]
        groups.append([*levels, ...] if row.get("other") else levels)
    return groups, {"categorical": True, "verified": all(row.get("holds") for row in rows)}


def _includes_upper(row: Row) -> bool:
    """Whether a bin includes its upper bound: by `includes` or, without `holds`, by a label such as `(1, 2]`."""
    if row.get("includes") is not None or "holds" in row:
        return row.get("includes") == "upper"
    last, upper = str(row.get("label")).partition(" or ")[0].rpartition(" ")[2], row.get("upper")
    ends_on_bound = isinstance(upper, int | float) and math.isfinite(upper) and last == f"{upper:.15g}"
    return last.endswith("]") or ends_on_bound


def contents_of(bins: Bins, withheld: Collection[Any] = ()) -> list[str | None]:
    """What each bin `holds`. Levels that are `withheld` are only counted."""
    partition = bins.partition
    found: list[Contents] = [{} for _ in bins.labels]
    if isinstance(partition, Intervals):
        for own, lower in zip(found, [None, *partition.shown_cuts], strict=False):
            own |= {} if partition.time is None else {"lower": lower}
            own |= {} if partition.closed == "left" else {"includes": "upper"}
    else:
        for own, group in zip(found, partition.cuts, strict=False):
            own["levels"] = [level for level in group if level is not ... and level not in withheld]
            own |= {"other": True} if ... in group else {}
            if left_out := sum(level in withheld for level in group):
                own["withheld"] = left_out
        if partition.pool is None or not partition.pools_new:
            found[-1]["unlisted"] = True
    for code, slot in zip(partition.special, partition.slots.special, strict=True):
        own = found[bins.bin_of_slot[slot]]
        if code in withheld:
            own["withheld"] = own.get("withheld", 0) + 1
        else:
            own.setdefault("special", []).append(code)
    found[bins.bin_of_slot[partition.slots.missing]]["missing"] = True
    return [json.dumps(own, ensure_ascii=False, default=_tagged) if own else None for own in found]


def _read_contents(text: Any) -> Contents:
    try:
        return dict(json.loads(text, object_hook=_untagged)) if text else {}
    except (ArithmeticError, TypeError, ValueError):
        problem = f"has {text!r} under `holds`; write it as JSON, as the table of a card does"
        raise FeatureError(problem) from None


def _tagged(value: date | timedelta | Decimal) -> dict[str, Any]:
    if isinstance(value, timedelta):
        return {"microseconds": value // timedelta(microseconds=1)}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}


def _untagged(parts: dict[str, Any]) -> Any:
    for tag, read in _READERS.items():
        if tag in parts:
            return read(parts[tag])
    return parts
