"""A step for which the steps before it only prepare."""

from collections.abc import Collection
from typing import Any

from polars_fe.step.protocol import Fitted, State, Step


class Concluding(Step[State]):
    """A step that ends the work of those before it, as a scorecard does.

    Its result holds the columns as the pipeline was given them, and then its own outputs. See `engine/conclusion.py`.
    """

    def carried(self, state: State) -> Collection[str] | None:
        """`Context.carried` of its fit. None in a file of format 1 or 2, whose result holds the working columns."""
        raise NotImplementedError


def carried_by(fitted: Fitted[Any]) -> Collection[str] | None:
    """The labels, ids and time that go on past a concluding step. None for any other step."""
    return fitted.step.carried(fitted.state) if isinstance(fitted.step, Concluding) and not fitted.idle else None
