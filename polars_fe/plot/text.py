"""Names and numbers as people read them."""

import re
from collections.abc import Iterable

from polars_fe.steps.binning.labels import MISSING, distinct, level_text

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    """With control characters spelled out: SVG cannot hold some, and others would hide or reverse their neighbours."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def labels(texts: Iterable[str]) -> list[str]:
    """For an axis, on which equal labels would share a place."""
    return distinct([printable(text) for text in texts])


def level(value: object) -> str:
    """Bins quote "other" to tell it from their pool, which a chart of a frame does not have."""
    return MISSING if value is None else "other" if value == "other" else level_text(value)


def figure(value: float | None) -> str:
    """A number of unknown size, to about four digits."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
