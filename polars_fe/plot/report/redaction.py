"""A step's options and table as the page shows them: without rare levels, or a value that is one row's own."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any

import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.monitoring.disclosure import USUAL_MIN_COUNT, is_common, min_count_of
from polars_fe.protocol.bases.statistic import Statistics
from polars_fe.protocol.step import Fitted
from polars_fe.records import contents, is_ours
from polars_fe.segments.step import Recipes
from polars_fe.steps.derive.groups import GroupSummaries
from polars_fe.steps.derive.splines import DeriveSplines
from polars_fe.steps.impute.statistics import ImputeMode
from polars_fe.steps.scale.linear import ScaleMaxabs, ScaleMinmax
from polars_fe.steps.scale.quantile import ScaleQuantile

_LISTS_OF_LEVELS = ("levels", "mapping", "order")
_MAY_HOLD_LEVELS = ("baseline", "cuts", "merge", "special", "values")
_LEVEL_COLUMNS = {"level", "tag", "word"}
_ONE_ROWS_OWN = ("min", "max", "range", "mode", "ngrams", "period")
_ONE_ROWS_OWN_BY_STEP = {
    DeriveSplines: ["knot"],
    ImputeMode: ["fill"],
    ScaleMaxabs: ["scale"],
    ScaleMinmax: ["center", "scale"],
    ScaleQuantile: ["share", "quantile"],
}


class _LeftOut:
    def __repr__(self) -> str:
        return "<not shown>"


def shown_call(fitted: Fitted[Any]) -> str:
    """The step as text, without the levels that its options list: nothing tells how many rows have those."""
    step = copy(fitted.step)
    for option, value in contents(step).items():
        if option in (*_LISTS_OF_LEVELS, *_MAY_HOLD_LEVELS) and isinstance(value, list | tuple | Mapping):
            shown = _LeftOut() if option in _LISTS_OF_LEVELS else _without_levels(value, fitted.columns)
            object.__setattr__(step, option, shown)
        elif isinstance(value, Recipes):
            object.__setattr__(step, option, _LeftOut())
    return repr(step)


def _without_levels(value: Any, columns: Collection[str]) -> Any:
    if isinstance(value, Mapping) and all(key in columns for key in value):
        return {column: _without_levels(each, ()) for column, each in value.items()}
    items = value if isinstance(value, list | tuple | Mapping) else [value]
    return _LeftOut() if any(each is ... or isinstance(each, str | list | tuple | Mapping) for each in items) else value


def shown_table(fitted: Fitted[Any], table: pl.DataFrame, chain: Chain) -> pl.DataFrame:
    """The part of the step's `table` that may be shown.

    The rules here know the tables of our own verbs. A user's own table may hold anything, such as one row's value
    under any name, so none of it is shown.
    """
    if not is_ours(type(fitted.step)):
        return table.clear()
    if isinstance(fitted.state, Statistics | GroupSummaries):
        is_whole = table["depth"] == 0 if fitted.step.roles.keys else True
        is_enough = table["count"] >= max(min_count_of(chain), USUAL_MIN_COUNT)
        table = table.filter(is_common(fitted, table, chain) | (is_enough & is_whole))
    elif table.columns[0] != "column":  # Its columns are named by the user's.
        return table
    elif _LEVEL_COLUMNS.intersection(table.columns):
        is_shown = is_common(fitted, table, chain)
        table = table.filter(is_shown & ~table["pooled"] if "pooled" in table else is_shown)
    own = [name for kind, names in _ONE_ROWS_OWN_BY_STEP.items() if isinstance(fitted.step, kind) for name in names]
    hidden = {*_ONE_ROWS_OWN, *own}.difference(fitted.step.roles.keys)
    return table[[name for name in table.columns if name not in hidden]]
