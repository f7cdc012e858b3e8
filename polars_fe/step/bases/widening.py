"""The limit on how many columns one step may add."""

from typing import Annotated

from polars_fe.errors import FeatureError
from polars_fe.step.options import Within
from polars_fe.step.protocol import State, Step


class Widening(Step[State]):
    """A verb that can add a great many columns."""

    max_columns: Annotated[int, Within(1, 10**6)] = 5000

    def check_width(self, count: int, remedy: str, *, column: str | None = None) -> None:
        """Refuse `count` new columns if they are too many. Call it before building even their names."""
        if count > self.max_columns:
            problem = f"the step would add {count:,} columns, over max_columns={self.max_columns}"
            raise FeatureError(f"{problem}; {remedy}, or raise `max_columns`", column=column)
