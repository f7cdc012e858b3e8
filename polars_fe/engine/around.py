"""What a slice remembers of the steps that were cut off, so that its labels stay labels."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from polars_fe.columns.names import as_list
from polars_fe.engine.labels import LabelGraph, Link
from polars_fe.step.declared import DeclaredColumns

Cut = TypeVar("Cut")


class Around(NamedTuple, Generic[Cut]):
    """The steps that a slice has cut off. They never run, but they still tell which columns are labels."""

    before: Sequence[Cut] = ()
    after: Sequence[Cut] = ()

    def with_cut(self, before: Sequence[Cut], after: Sequence[Cut]) -> "Around[Cut]":
        return Around((*self.before, *before), (*after, *self.after))

    def merged(self, later: "Around[Cut]", present: Iterable[Any]) -> "Around[Cut]":
        """For the sum of two pipelines, in which the steps that are `present` are no longer cut off."""
        candidates = [*self.before, *later.before], [*later.after, *self.after]
        known = {_identity(each) for each in present} if any(candidates) else set()
        sides = []
        for steps in candidates:
            new = {_identity(each): each for each in steps if _identity(each) not in known}
            known.update(new)
            sides.append(tuple(new.values()))
        return Around(*sides)


def _identity(member: Any) -> tuple[str, str]:
    """Of a call, a link or a fitted step. It survives saving."""
    return repr(member.step), "[]" if member.columns is None else repr(member.columns)


def graph_of(around: Around[Link], links: Sequence[Link], declared: DeclaredColumns) -> LabelGraph:
    return LabelGraph([*around.before, *links, *around.after], as_list(declared.target), as_list(declared.weight))


def labels_within(around: Around[Link], links: Sequence[Link], declared: DeclaredColumns) -> list[set[str]]:
    """The names of the labels as each of `links` begins, and then after the last."""
    start = len(around.before)
    return graph_of(around, links, declared).labels_before()[start : start + len(links) + 1]


def tells_of_labels(around: Around[Link], links: Sequence[Link], declared: DeclaredColumns) -> bool:
    """Whether the steps that were cut off know something about labels that `links` do not."""
    if any(link.step.cross_fits or link.step.delay for link in around.before):
        return True
    return labels_within(around, links, declared) != labels_within(Around(), links, declared)
