"""Cuts that bring the rest of their bins along, so that a second fit makes the same bins."""

from bisect import bisect_right
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from polars_fe.errors import FeatureError, quote

SETTINGS = ("special", "merge", "closed", "categorical", "unseen", "verified")
"""What a dict at the end of a column's cuts may set for that column. `verified` levels cannot be misspelt."""


class Cuts(list[Any]):
    """A fitted column's cuts or lists of levels. As an option it is written out, with its `settings` at the end."""

    def __init__(self, cuts: Sequence[Any] = (), settings: dict[str, Any] | None = None) -> None:
        super().__init__(cuts)
        self._fitted, self._settings = deepcopy(list(cuts)), settings or {}

    def written_out(self) -> list[Any]:
        settings = dict(self._settings)
        if "merge" in settings:
            settings["merge"] = {code: self._place_now(place) for code, place in settings["merge"].items()}
        if (texts := _texts(self)) and texts <= _texts(self._fitted):
            settings["verified"] = True
        return [*self, settings] if settings else list(self)

    def _place_now(self, place: int) -> int:
        """The bin that has taken over the first value of a fitted one, if the list was edited."""
        if self._fitted and isinstance(self._fitted[0], list):
            first = self._fitted[place][0]
            groups = [group if isinstance(group, list | tuple) else [group] for group in self]
            holding = [at for level in (first, ...) for at, group in enumerate(groups) if level in group]
            return holding[0] if holding else place
        if place == 0 or len(self) == len(self._fitted):
            return place
        return bisect_right(self, self._fitted[place - 1])


def _texts(cuts: Sequence[Any]) -> set[str]:
    groups = (group if isinstance(group, list | tuple) else [group] for group in cuts)
    return {level for group in groups for level in group if isinstance(level, str)}


def split_settings(cuts: Sequence[Any] | None) -> tuple[Sequence[Any] | None, dict[str, Any]]:
    """A column's cuts, and the dict at their end."""
    if not cuts or not isinstance(cuts[-1], dict):
        return cuts, {}
    if unknown := [name for name in cuts[-1] if name not in SETTINGS]:
        raise FeatureError(f"the dict that ends its `cuts` has {quote(unknown)}; it may have {quote(SETTINGS)}")
    return cuts[:-1], cuts[-1]
