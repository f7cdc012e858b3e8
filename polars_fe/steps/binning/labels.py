"""Short names for bins."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

MISSING, OTHER, UNLISTED = "missing", "other", "unlisted"

_SHORT_NUMBER = 11
_SHORT_LIST = 60


def interval_labels(cuts: Sequence[float], closed: str, is_faithful: Callable[[int, float], bool]) -> list[str]:
    """Such as `[1.5, 3)`. Long cuts are rounded, to as few digits as still tell them apart.

    `is_faithful` says whether the cut at some place may be shown as some number.
    """

    def text(place: int, fewest: int) -> str:
        candidates = (number_text(cuts[place], digits) for digits in range(fewest, 18))
        return next((each for each in candidates if is_faithful(place, float(each))), number_text(cuts[place]))

    for digits in range(6, 18):
        texts = [text(place, digits) for place in range(len(cuts))]
        if all(float(low) < float(high) for low, high in pairwise(texts)):
            break
    opening = ["(", *("[" if closed == "left" else "(" for _ in cuts)]
    closing = [*(")" if closed == "left" else "]" for _ in cuts), ")"]
    parts = zip(opening, ["-inf", *texts], [*texts, "inf"], closing, strict=True)
    return ["{}{}, {}{}".format(*part) for part in parts]


def number_text(number: float, digits: int = 17) -> str:
    """In full if that is short, and otherwise to `digits` significant digits, but with at least one decimal."""
    text = repr(number + 0.0).removesuffix(".0")
    if len(text) <= _SHORT_NUMBER:
        return text
    if "e" in text:
        return np.format_float_scientific(number, digits - 1, trim="-")
    digits = max(digits, len(str(int(abs(number)))) + 1)
    return np.format_float_positional(number, digits, fractional=False, trim="-")


def level_text(level: Any) -> str:
    """Text is quoted where it could be taken for something else."""
    if isinstance(level, str):
        return repr(level) if level in ("", MISSING, OTHER, UNLISTED) or level != level.strip() else level
    return number_text(level) if isinstance(level, float) else str(level)


def group_label(levels: Sequence[Any]) -> str:
    """Such as `a, b, other`, or `a, b and 12 more`."""
    names = [level_text(level) for level in levels if level is not ...]
    shown = max(1, int(np.searchsorted(np.cumsum([len(name) + 2 for name in names]), _SHORT_LIST)))
    text = ", ".join(names[:shown] + [OTHER] * (... in levels))
    return f"{text} and {len(names) - shown} more" if len(names) > shown else text


def distinct(labels: Sequence[str]) -> list[str]:
    """With a number after each repeat."""
    taken, times, result = set(labels), Counter[str](), []
    for label in labels:
        times[label] += 1
        name = label
        if times[label] > 1:
            while (name := f"{label} ({times[label]})") in taken:
                times[label] += 1
            taken.add(name)
        result.append(name)
    return result
