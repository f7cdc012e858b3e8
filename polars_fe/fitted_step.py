"""What `pipe.steps` holds: a fitted step, with the ways to look at what each family of verbs has learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.protocol.step import Fitted
from polars_fe.records import contents
from polars_fe.segments.state import Segments
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.sheet import write_sheet


def shown(fitted: Fitted[Any]) -> "FittedStep":
    """It is the same object each time, also in a slice of its pipeline."""
    step: FittedStep = vars(fitted).setdefault("_shown", FittedStep(**contents(fitted)))
    return step


class FittedStep(Fitted[Any]):
    """One of `pipe.steps`: a step with what it learned."""

    def plot(self, columns: str | Sequence[str] | None = None) -> Any:
        """An Altair chart of the bins, points, scores or components: of `columns`, or else of the strongest."""
        from polars_fe.plot.steps import plot

        return plot(self, columns)

    @property
    def bins(self) -> Mapping[str, Any]:
        """Of a binner: each column's `Bins`."""
        bins: Mapping[str, Any] = self._learned("bins")
        return bins

    @property
    def cuts(self) -> dict[str, list[Any]]:
        """Of a binner: each column's cuts or lists of levels, as `cuts=` takes them."""
        cuts: dict[str, list[Any]] = self._learned("cuts")
        return cuts

    def bin_sheet(self) -> pl.DataFrame:
        """Of a binner: a row for each interval, level and special code, and for missing values, with its `bin`.

        Edit it in a spreadsheet, and give it to any binner as `cuts`.

        >>> df = pl.DataFrame({"age": [20, 40, None]})
        >>> sheet = fe.Pipeline().bin_custom("age", cuts=[30]).fit(df).steps[0].bin_sheet()
        >>> sheet.select("holds", "lower", "upper", "bin").rows()
        [('interval', None, '30', 0), ('interval', '30', None, 1), ('missing', None, None, None)]
        >>> df.fe.bin_custom("age", cuts=sheet.with_columns(pl.col("bin").fill_null(0)))["age"].to_list()
        [0, 1, 0]
        """
        step, bins = self.step, self.bins
        if not isinstance(step, BinningStep):
            raise FeatureError("has no sheet, since no `cuts` can set its bins; see its `table()`", verb=step.verb)
        return write_sheet(bins, {name: step.settings(name).named_codes() for name in bins})

    @property
    def selected(self) -> list[str]:
        """Of a selector: the columns that stay, best first."""
        selected: list[str] = self._learned("selected")
        return selected

    def coefficients(self) -> pl.DataFrame:
        """Of a scorecard: the intercept and each column's `coefficient`, `std_error`, `p_value` and `vif`."""
        table: pl.DataFrame = self._learned("coefficients")()
        return table

    def selection(self) -> pl.DataFrame:
        """Of a scorecard with `select`: each `step`, its `column` and `action`, and the `reason` that one is out."""
        table: pl.DataFrame = self._learned("selection")()
        return table

    def penalty_path(self) -> pl.DataFrame:
        """Of `select_model` with `penalties`: each `alpha` or `C`, the number `kept` at it, and those `columns`."""
        table: pl.DataFrame = self._learned("penalty_path")()
        return table

    def _learned(self, name: str) -> Any:
        if not hasattr(self.state, name):
            remedy = "the steps of `pipe.segments`" if isinstance(self.state, Segments) else "its `table()` and `state`"
            raise AttributeError(f"a fitted {self.step.verb} has no `{name}`; see {remedy}")
        return getattr(self.state, name)
