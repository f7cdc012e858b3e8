"""Reading a card that is in use from a table of bins and points."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.names import check_present
from polars_fe.errors import FeatureError, error_context, quote

Row = dict[str, Any]


class GivenCard(NamedTuple):
    binning: dict[str, Any]
    """The options of a binner that makes these bins."""
    points: dict[str, list[float]]
    """Of each column's ordinary bins, then of a missing value, and then of any other level."""


def read_card(table: pl.DataFrame) -> GivenCard:
    if not isinstance(table, pl.DataFrame):
        raise FeatureError(f"`table` must be a polars DataFrame; got {quote([type(table).__name__])}")
    check_present(["column", "points"], table.schema)
    if not (table["points"].dtype.is_numeric() and (table["points"] * 1.0).is_finite().fill_null(False).all()):
        raise FeatureError("must hold a number in every row", column="points")
    cuts, points, categorical, ends = {}, {}, [], set()
    for (name,), part in table.group_by("column", maintain_order=True):
        with error_context(column=name):
            rows, missing = _ordinary_and_missing(part.to_dicts())
        points[name] = [row["points"] for row in (*rows, missing, missing)]
        if rows[0].get("levels") is None:
            cuts[name] = [row["lower"] for row in rows[1:]]
            ends |= {"right" if _includes_upper(row) else "left" for row in rows[:-1]}
        else:
            cuts[name] = [row["levels"] if isinstance(row["levels"], list) else [row["levels"]] for row in rows]
            categorical += [name] * all(type(level) is int for group in cuts[name] for level in group)
    if len(ends) > 1:
        raise FeatureError("some bins include their lower bound and some their upper; write them all one way")
    return GivenCard({"cuts": cuts, "categorical": categorical, "closed": min(ends, default="left")}, points)


def _ordinary_and_missing(rows: list[Row]) -> tuple[list[Row], Row]:
    intervals = [row for row in rows if row.get("lower") is not None or row.get("upper") is not None]
    groups = [row for row in rows if row.get("levels") is not None]
    missing = [row for row in rows if all(row.get(key) is None for key in ("lower", "upper", "levels"))]
    if bool(intervals) == bool(groups) or len(missing) != 1:
        remedy = "give each bin a `lower` bound, or each its `levels`, and give one row neither, for missing values"
        raise FeatureError(f"has no clear bins in the table; {remedy}")
    intervals.sort(key=lambda row: (row.get("lower") is not None, row.get("lower") or 0))
    for below, above in pairwise(intervals):
        if above.get("lower") is None or below.get("upper") not in (None, above["lower"]):
            raise FeatureError("has a gap or an overlap between its bins; start each where the one before ends")
    return intervals or groups, missing[0]


def _includes_upper(row: Row) -> bool:
    """By `includes`, or by a label such as `(1, 2]` or `1 to 2`."""
    last, upper = str(row.get("label")).rpartition(" ")[2], row.get("upper")
    ends_on_bound = isinstance(upper, int | float) and math.isfinite(upper) and last == f"{upper:.15g}"
    return row.get("includes") == "upper" or last.endswith("]") or ends_on_bound
