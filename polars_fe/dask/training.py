"""The rows that a step learns from, in a form that can travel: files, and the steps to put them through."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.dask.files import Files
from polars_fe.dask.routes import trains_row_by_row
from polars_fe.step.protocol import Fitted


class Training:
    def __init__(self, files: Files, earlier: Sequence[Fitted[Any]]) -> None:
        self.files, self.earlier = files, earlier

    @property
    def splits(self) -> bool:
        """Whether a file alone gives the rows that it gives among the others. After cross-fitting it does not."""
        return all(map(trains_row_by_row, self.earlier))

    def plan(self, files: Files | None = None) -> pl.LazyFrame:
        """Of some of the files, or else all."""
        plan = (files or self.files).scan()
        for fitted in self.earlier:
            plan = fitted.transform_training(plan)
        return plan
