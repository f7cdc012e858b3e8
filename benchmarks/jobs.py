"""What a group module declares: jobs, their contenders and their targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.data import Table

Call = Callable[[], Any]
# A module-level function that imports its library, loads its input and returns the call to be timed.
Contender = Callable[[Table], Call]


@dataclass(frozen=True)
class Within:
    """At most `factor` times the least time or memory among the peers whose name starts with `peer`."""

    factor: float
    peer: str = ""
    of: Literal["time", "memory"] = "time"


@dataclass(frozen=True)
class Faster:
    """At least `factor` times as fast as the fastest of the peers whose name starts with `peer`."""

    factor: float
    peer: str = ""


@dataclass(frozen=True)
class MemoryUnder:
    gigabytes: float


@dataclass(frozen=True)
class TimeUnder:
    seconds: float


@dataclass(frozen=True)
class Quality:
    """A figure of the answer that must be at least `least`. It is shown for every answer that has a value per row."""

    name: str
    measure: Callable[[Table, Any], float]
    least: float


@dataclass(frozen=True)
class Scaled:
    """A call that does a sample of the job. The whole would take `factor` times as long."""

    call: Call
    factor: float

    def __call__(self) -> Any:
        return self.call()


Target = Within | Faster | MemoryUnder | TimeUnder | Quality


@dataclass(frozen=True)
class Job:
    title: str
    table: Table
    ours: Contender
    peers: Mapping[str, Contender] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    # Every call returns the same numbers, as a frame, series or array.
    same_answer: bool = False
    # Off where the work is done outside the contender's own process.
    measure_memory: bool = True
    # For a long job whose point is its memory.
    run_once: bool = False

    def __post_init__(self) -> None:
        for target in self.targets:
            if isinstance(target, Within | Faster) and not any(name.startswith(target.peer) for name in self.peers):
                raise ValueError(f"{self.title}: {target} names none of the peers {list(self.peers)}")
