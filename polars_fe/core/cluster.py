"""Where a fit may hand its reading to other machines."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import polars as pl

if TYPE_CHECKING:
    from polars_fe.core.aggregates import Aggregation
    from polars_fe.core.bases.kernel import Values
    from polars_fe.core.frames import Frame
    from polars_fe.core.groups import Groups
    from polars_fe.core.step import Context, Step
    from polars_fe.core.target import Labels
    from polars_fe.numerics.moments import Moments

Learned = TypeVar("Learned")


class Cluster(Protocol):
    """Holds one step's training rows. Each method gives what its namesake would on those rows.

    `fit` leaves the cluster in the context only for a step that is known to pass its frame on unchanged.
    """

    def fit(self, step: "Step[Any]", frame: "Frame", columns: Sequence[str], context: "Context") -> Any: ...

    def aggregate(
        self, aggregation: "Aggregation", columns: Sequence[str], keys: Sequence[str]
    ) -> tuple["Groups", dict[str, pl.DataFrame]]: ...

    def moments_of(self, columns: Sequence[str]) -> "Moments": ...

    def learn_columns(
        self,
        step: "Step[Any]",
        columns: Sequence[str],
        learn: Callable[["Values", "Labels"], Learned],
        as_levels: Callable[[pl.DataType], bool],
    ) -> dict[str, Learned]: ...
