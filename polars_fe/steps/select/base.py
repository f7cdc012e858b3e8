"""What selectors share: the ranking that each one learns, and thresholds that are relative to its scores."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.names import check_present
from polars_fe.errors import FeatureError
from polars_fe.protocol.bases.removing import Removing
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record

_RELATIVE = re.compile(r"(?:(\d*\.?\d+) *\* *)?(mean|median)")


class Selection(Record):
    ranking: pl.DataFrame
    """`column, score, rank, selected`, best first, then whatever else the method learned of each column."""
    by_penalty: pl.DataFrame | None = None
    """See `Fitted.penalty_path`."""

    @classmethod
    def of(
        cls,
        columns: Sequence[str],
        scores: Iterable[float | None],
        selected: Iterable[bool],
        *,
        ranks: Iterable[int] | None = None,
        **figures: pl.Series,
    ) -> Self:
        """A ranking from one entry per column. Without `ranks`, higher scores rank first, and ties go by name."""
        table = pl.DataFrame(
            {
                "column": columns,
                "score": pl.Series(list(scores), dtype=pl.Float64).fill_nan(None),
                "rank": pl.Series(range(len(columns)) if ranks is None else list(ranks), dtype=pl.Int32),
                "selected": pl.Series([bool(each) for each in selected], dtype=pl.Boolean),
                **figures,
            }
        )
        if ranks is not None:
            return cls(ranking=table.sort("rank", "column"))
        table = table.sort("score", "column", descending=[True, False], nulls_last=True)
        return cls(ranking=table.with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int32)))

    @property
    def selected(self) -> list[str]:
        """The names of the columns that stay, best first."""
        return self.ranking["column"].filter(self.ranking["selected"]).to_list()

    def penalty_path(self) -> pl.DataFrame:
        if self.by_penalty is None:
            raise FeatureError("no penalties were tried; give `select_model` a list, as in penalties=[0.01, 0.1, 1]")
        return self.by_penalty.clone()


class Selector(Removing[Selection], accepts=NUMBERS_AND_FLAGS, sorts_columns=True, selects=True):
    """The verb supplies `fit`. Its `columns` are the candidates, in the order of their names; others pass through.

    Options:

    - `columns`: The columns to choose among: a name, a list of names or a selector.
    """

    def dropped(self, present: Collection[str], columns: Sequence[str], state: Selection | None) -> Collection[str]:
        return () if state is None else set(columns) - set(state.selected)

    def needed(self, columns: Sequence[str], state: Selection) -> list[str]:
        return state.selected

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Selection]) -> pl.LazyFrame:
        """The dropped columns come back as zeros, as in scikit-learn."""
        schema = frame.collect_schema()
        check_present(fitted.state.selected, schema)
        return frame.with_columns(pl.lit(0.0, pl.Float64).alias(name) for name in fitted.columns if name not in schema)

    def learned_table(self, fitted: Fitted[Selection]) -> pl.DataFrame:
        return fitted.state.ranking.clone()


def check_threshold(threshold: float | str | None) -> None:
    if isinstance(threshold, str) and not _RELATIVE.fullmatch(threshold):
        wanted = "a number, 'mean', 'median' or a multiple such as '1.5*mean'"
        raise FeatureError(f"`threshold` must be {wanted}; got {threshold!r}")


def threshold_value(threshold: float | str, scores: ArrayLike) -> float:
    """The threshold as a number. One such as "1.5*mean" is computed from the candidates' scores."""
    if not isinstance(threshold, str):
        return float(threshold)
    factor, statistic = _RELATIVE.findall(threshold)[0]
    return float(factor or 1) * float(getattr(np, statistic)(scores))
