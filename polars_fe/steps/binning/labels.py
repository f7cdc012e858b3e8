"""Short names for bins."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

MISSING, OTHER, UNLISTED = "missing", "other", "unlisted"

_SHORT_NUMBER = 11
_SHORT_LIST = 60


def interval_labels(cuts: Sequence[float], closed: str, is_faithful: Callable[[int, float], bool]) -> list[str]:
    """Labels such as `[1.5, 3)`. Long cuts are rounded, to as few digits as still tell them apart.

    `is_faithful` says whether the cut at some place may be shown as some number.
    """

    def text(place: int, fewest: int) -> str:
        candidates = (number_text(cuts[place], digits) for digits in range(fewest, 18))
        return next((each for each in candidates if is_faithful(place, float(each))), number_text(cuts[place]))

    for digits in range(6, 18):
        texts = [text(place, digits) for place in range(len(cuts))]
        if all(float(low) < float(high) for low, high in pairwise(texts)):
            break
    return bracketed(texts, closed)


def bracketed(cuts: Sequence[str], closed: str) -> list[str]:
    """The interval between each two cuts. An infinite end is always open."""
    opening, closing = "[)" if closed == "left" else "(]"
    lower = ["(-inf", *(opening + cut for cut in cuts)]
    upper = [*(cut + closing for cut in cuts), "inf)"]
    return [f"{low}, {high}" for low, high in zip(lower, upper, strict=True)]


def whole_labels(cuts: Sequence[float], closed: str, least: float) -> list[str] | None:
    """Labels such as `0`, `2 to 4` and `5+`, for whole numbers from `least` up. None if a bin would hold none."""
    starts = [math.ceil(cut) if closed == "left" else math.floor(cut) + 1 for cut in cuts]
    if not starts or len(set(starts)) < len(starts) or max(map(abs, starts)) > 10**15:
        return None
    first = "0" if starts[0] == 1 and least >= 0 else f"up to {starts[0] - 1}"
    inner = [str(start) if end - start == 1 else f"{start} to {end - 1}" for start, end in pairwise(starts)]
    return [first, *inner, f"{starts[-1]}+"]


def number_text(number: float, digits: int = 17) -> str:
    """A number in full if that is short, and otherwise to `digits` significant digits, with at least one decimal."""
    text = repr(number + 0.0).removesuffix(".0")
    if len(text) <= _SHORT_NUMBER:
        return text
    if "e" in text:
        return np.format_float_scientific(number, digits - 1, trim="-")
    digits = max(digits, len(str(int(abs(number)))) + 1)
    return np.format_float_positional(number, digits, fractional=False, trim="-")


def time_text(time: Any) -> str:
    text = str(time)
    return text.removesuffix(", 0:00:00") if isinstance(time, timedelta) else text.removesuffix(" 00:00:00")


def level_text(level: Any) -> str:
    """A level as a label shows it. Text is quoted where it could be taken for something else."""
    if isinstance(level, str):
        return repr(level) if level in ("", MISSING, OTHER, UNLISTED) or level != level.strip() else level
    return number_text(level) if isinstance(level, float) else str(level)


def special_label(code: Any) -> str:
    return f"special {level_text(code)}"


def group_label(levels: Sequence[Any], pooled: Sequence[Any] = (), pool_size: int = 0) -> str:
    """A label such as `a, b and 12 more`, or `a, other` with the pool. Only format 2 has `pooled` levels."""
    named = [level for level in levels if level is not ...]
    pool = [f"{OTHER} ({_some(pooled, pool_size)})" if pool_size else OTHER] * (... in levels)
    return ", ".join([_some(named, len(named))] * bool(named) + pool)


def _some(levels: Sequence[Any], count: int) -> str:
    names = [level_text(level) for level in levels[:_SHORT_LIST]]
    shown = max(1, int(np.searchsorted(np.cumsum([len(name) + 2 for name in names]), _SHORT_LIST)))
    return ", ".join(names[:shown]) + (f" and {count - shown} more" if count > shown else "")


def distinct(labels: Sequence[str]) -> list[str]:
    """The labels, with a number after each repeat: `a`, `a (2)`."""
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
