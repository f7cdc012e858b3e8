"""A step for which the steps before it only prepare, as binners do for a scorecard."""

from collections.abc import Collection, Sequence
from typing import Any, Self

from polars_fe.columns.names import Schema
from polars_fe.protocol.step import Context, Fitted, State, Step


class FinalStep(Step[State]):
    """A step that builds on the earlier steps of its pipeline, and ends their work.

    Its result holds the columns as the pipeline was given them, and then its own outputs. See `engine/final_result.py`.
    """

    def default_columns(self, schema: Schema, context: Context) -> list[str]:
        """The columns to take when the call gives none."""
        raise NotImplementedError

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        """This step with the options that it takes from earlier ones."""
        raise NotImplementedError

    def copies_wanted(self, earlier: Sequence[Fitted[Any]]) -> Collection[tuple[int, str]]:
        """The columns that its fit wants as they reached an earlier step, each with the place of that step."""
        raise NotImplementedError

    def carried(self, state: State) -> Collection[str] | None:
        """`Context.carried` of its fit. None in a file of format 1 or 2, whose result holds the working columns."""
        raise NotImplementedError

    def check_earlier(self, earlier: Sequence[Fitted[Any]], state: State) -> None:
        """Refuse to follow steps that differ from those of its fit, as it may in the sum of two pipelines."""
        raise NotImplementedError


def carried_by(fitted: Fitted[Any]) -> Collection[str] | None:
    """The labels, ids and time that go on past a final step. None for any other step."""
    return fitted.step.carried(fitted.state) if isinstance(fitted.step, FinalStep) and not fitted.idle else None


def spare_columns(fitted: Fitted[Any]) -> set[str]:
    """The columns of a final step that turned out not to matter. They are made only if the frame has their inputs."""
    if fitted.idle or not isinstance(fitted.step, FinalStep):
        return set()
    return set(fitted.columns).difference(fitted.removed(fitted.columns), fitted.schema)
