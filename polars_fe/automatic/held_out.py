"""`fe.auto`'s scorecard, fitted on some rows of a table and judged on the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs

from polars_fe.automatic import auto
from polars_fe.automatic.findings import repeating_ids
from polars_fe.automatic.target import keys_by_contents, least_keys
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.target import Event, read_labels
from polars_fe.errors import FeatureError
from polars_fe.evaluation.kinds import parsing_of
from polars_fe.evaluation.ranking import evaluate
from polars_fe.pipeline import Pipeline
from polars_fe.runtime.frames import read
from polars_fe.runtime.progress import progress_bar
from polars_fe.steps.numerics.draws import branch
from polars_fe.steps.numerics.folds import entity_keys

_PARTS = 5
_SEED = 1
"""Not that of the card's own folds, or one of those would be empty."""
_OWN_COLUMNS = ("score", "probability")


class JudgedCard(NamedTuple):
    pipe: Pipeline
    samples: dict[str, pl.DataFrame]
    """The rows that were "held out", and those for "training"."""
    figures: dict[str, dict[str, float]]
    """The row of `evaluate` for each sample."""
    left_out: dict[str, str]
    """The columns that `fe.auto` would not use, each with its reason."""


def judged_card(
    rows: pl.DataFrame, *, target: str, event: Event | None, weight: str | None, ids: Sequence[str], time: str | None
) -> JudgedCard:
    """A fifth of the rows are held out: the latest by `time`, or else random ones, with copies or ids together."""
    labels = read_labels(rows, target=target, event=event, weight=weight, kinds=["binary"])
    features = [name for name in rows.columns if name not in (target, weight, time, *ids)]
    ids = [*ids, *repeating_ids(rows, features, {})]
    if time is None:
        keys = entity_keys(read(rows, ids), 0) if ids else keys_by_contents(rows, features, labels)
        held = least_keys(branch(keys, _SEED), max(rows.height // _PARTS, 1))
        is_held = pl.repeat(False, rows.height, eager=True).scatter(held, True)
    else:
        is_held = _latest(rows[time], pl.Series(labels.used(rows.height)))
    samples = {"held out": rows.filter(is_held), "training": rows.filter(~is_held)}
    for name, chosen in zip(samples, (is_held, ~is_held), strict=True):
        if not {0, 1} <= set(pl.Series(labels.codes).filter(chosen).unique()):
            problem = f"has only one outcome, or none, in the {samples[name].height:,} {name} rows"
            raise FeatureError(f"{problem}; give more rows whose outcome is known", column=target)

    roles: dict[str, Any] = {"target": target, "event": event, "weight": weight}
    with progress_bar("auto"):
        pipe = auto(samples["training"], model="scorecard", ids=ids or None, time=time, **roles)
    left_out = dict(pipe.decisions.filter(action="drop").select("column", "reason").iter_rows())
    # The card never sees those, so that its SQL does not ask a table for a column that leaks.
    unseen = cs.by_name([name for name in left_out if name not in _OWN_COLUMNS])
    samples = {name: sample.drop(unseen) for name, sample in samples.items()}
    pipe = _without_drops(pipe).fit(samples["training"])
    figures = {}
    for name, sample in samples.items():
        figures[name] = evaluate(pipe.transform(sample), "score", higher="safer", **roles).row(0, named=True)
    return JudgedCard(pipe, samples, figures, left_out)


def _without_drops(pipe: Pipeline) -> Pipeline:
    """The same card, whose selectors skip the columns that it dropped. So a name or a date stays beside its score."""
    calls, skipped = [], list[str]()
    for call in pipe._recipe.calls:
        if call.step.verb == "drop" and isinstance(call.columns, list):
            skipped += call.columns
            if clashing := [name for name in call.columns if name in _OWN_COLUMNS]:
                calls.append(call._replace(columns=clashing))
        elif isinstance(call.columns, cs.Selector):
            calls.append(call._replace(columns=call.columns - cs.by_name(skipped, require_all=False)))
        else:
            calls.append(call)
    return pipe._with(pipe._recipe.with_calls(calls))


def as_times(values: pl.Series) -> pl.Series:
    """Text as the dates that `fe.auto` would make of it, if any."""
    parsing = parsing_of(values, numbers=False) if kind_of(values.dtype) == "text" else None
    return values if parsing is None else parsing.values.alias(values.name)


def _latest(values: pl.Series, has_outcome: pl.Series) -> pl.Series:
    """Whether each row is in the last fifth of those with an outcome, or later. Rows of one time stay together."""
    times = as_times(values)
    if kind_of(times.dtype) == "text":
        times = times.cast(pl.String)
        # Periods such as 2024-01 or 2024Q1 sort as their times do.
        if not times.str.contains(r"^\d{4}").all() or times.str.len_chars().drop_nulls().n_unique() > 1:
            raise FeatureError("cannot be read as times; write them as 2024-01-31, or as numbers", column=values.name)
    known = times.filter(has_outcome).drop_nulls().drop_nans().sort()
    if known.n_unique() < 2:
        raise FeatureError("has under two different times, so no rows are the latest", column=values.name)
    start = known[known.len() * (_PARTS - 1) // _PARTS]
    is_late: pl.Series = times > start if start == known[0] else times >= start
    return is_late.fill_null(False)
