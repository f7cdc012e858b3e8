"""Jobs whose results stay where they were made. On one machine they are plain calls; Dask has a subclass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Held = Any
"""The result of a job, which may be on another machine. A job that is given it, or a list of such, gets the value."""

Part = TypeVar("Part")
Result = TypeVar("Result")


class Tasks:
    """A job may travel, so it must not hold its `Tasks`, nor anything `Held`."""

    @property
    def count(self) -> int:
        """Into how many shares work should be divided."""
        return 1

    def start(self, job: Callable[..., Any], *arguments: Held) -> Held:
        return job(*arguments)

    def spread(self, job: Callable[..., Any], *arguments: Iterable[Held]) -> list[Held]:
        """As `map`. Calls at the same place in two such lists run on the same worker."""
        return list(map(job, *arguments))

    def results(self, held: Sequence[Held]) -> list[Any]:
        return list(held)


@dataclass(frozen=True)
class Parts(Generic[Part]):
    """Something long, of which each worker holds a part."""

    tasks: Tasks
    held: Sequence[Held]

    def map(self, job: Callable[[Part], Result]) -> "Parts[Result]":
        return Parts(self.tasks, self.tasks.spread(job, self.held))

    def results(self) -> list[Part]:
        return self.tasks.results(self.held)


def shares_of(columns: Sequence[str], most: int) -> list[Sequence[str]]:
    """The columns in order, in at most so many lists of nearly one length."""
    count = min(most, len(columns))
    return [columns[len(columns) * at // count : len(columns) * (at + 1) // count] for at in range(count)]
