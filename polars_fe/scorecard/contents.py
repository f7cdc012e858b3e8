"""The column `holds` of a card's table: as JSON, all that a bin takes and that its `lower` and `upper` do not tell."""

import json
from collections.abc import Collection
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from polars_fe.errors import FeatureError
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import Intervals

Contents = dict[str, Any]
"""With any of the keys `levels`, `other`, `special`, `missing`, `unlisted`, `lower`, `includes` and `withheld`."""

_READERS: dict[str, Any] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "microseconds": lambda count: timedelta(microseconds=count),
    "decimal": Decimal,
}


def contents_of(bins: Bins, withheld: Collection[Any] = ()) -> list[str | None]:
    """For each bin. Levels that are `withheld` are only counted."""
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


def read_contents(text: Any) -> Contents:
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
