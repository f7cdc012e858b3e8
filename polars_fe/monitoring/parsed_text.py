"""Reading an input as its parser will, by itself and without raising, for baselines and for `check`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import DATES, kind_of
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import narrowed
from polars_fe.engine.scoring import numbers_as_text
from polars_fe.errors import FeatureError
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import Frame, collect, frame_of
from polars_fe.steps.clean.names import CleanNames
from polars_fe.steps.parse.base import Parser
from polars_fe.summaries.baselines import Baseline
from polars_fe.summaries.survey import Questions, Survey, batches_of


class Route(NamedTuple):
    """The steps that take a column of text to its parsed values, each narrowed to that column."""

    cleaners: Sequence[Fitted[Any]]
    parser: Fitted[Any]

    @property
    def dtype(self) -> pl.DataType:
        return self.parser.outputs[0].dtype

    def takes(self, dtype: pl.DataType) -> bool:
        """Whether `transform` takes the column in this dtype."""
        step, (name,) = self.parser.step, self.parser.columns
        if kind_of(dtype) not in step.traits.accepts or (self.cleaners and kind_of(dtype) == "time"):
            return False
        try:
            step.check_schema({name: dtype}, [name])
        except FeatureError:
            return False
        return True

    def read(self, values: pl.Series) -> pl.DataFrame:
        """For each row, in order: its `value`, whether it is `unreadable`, and whether `transform` has it `refused`."""
        rows = frame_of([values.alias("x")]).lazy()
        plan, names = self._plan(values.dtype), ["value", "unreadable", "refused"]
        distinct = collect(rows.select(pl.col("x").unique()), streaming=True) if values.dtype == pl.String else None
        if distinct is None or distinct.height > values.len() / 2:
            return collect(plan.apply(rows, names), streaming=True)
        # Looking a text up costs less than parsing it again.
        known = collect(plan.apply(distinct, names), streaming=True).with_columns(distinct["x"])
        found = rows.join(known.lazy(), on="x", how="left", nulls_equal=True, maintain_order="left")
        return collect(found.select(names), streaming=True)

    def _plan(self, dtype: pl.DataType) -> Plan:
        plan, parser = Plan({"x": dtype}), self.parser.step
        assert isinstance(parser, Parser)
        (name,), x, kind = self.parser.columns, plan.column("x"), kind_of(dtype)
        lost = pl.lit(False)
        # As in scoring, the cleaners get text whatever the reader made of it.
        if self.cleaners and kind == "number":
            value, _, lost = parser.attempt(x._replace(name=name), plan, self.parser.state)
            x = plan.kept(name, numbers_as_text(plan.kept(name, value), self.parser, self.cleaners))
        elif kind in ("text", "null") or (self.cleaners and kind in DATES):
            x = x.cast(pl.String())
        for cleaner in self.cleaners:
            plan.arrange([])
            plan.write({cleaner.columns[0]: x.expr})
            cleaner.extend(plan)
            x = plan.column(cleaner.outputs[0].name)
        value, unreadable, refused = parser.attempt(x._replace(name=name), plan, self.parser.state)
        plan.write({"value": value.cast(self.dtype), "unreadable": unreadable | lost, "refused": refused | lost})
        return plan


def routes_of(chain: Chain) -> dict[str, Route]:
    """For each checked column of text that reaches a parser, if only cleaning, renaming and fills come between."""
    if not any(fitted.step.traits.parses for fitted in chain.steps):
        return {}
    dtypes, routes = chain.dtypes_after(0), dict[str, Route]()
    texts = [name for name in chain.checked if name in dtypes and kind_of(dtypes[name]) == "text"]
    # For each column so far, the input that it comes from and the cleaners on its way.
    ways: dict[str, tuple[str, list[Fitted[Any]]]] = {name: (name, []) for name in texts}
    for fitted in chain.steps:
        step, before = fitted.step, dict(ways)
        for output in fitted.outputs:
            ways.pop(output.name, None)
        for output in fitted.outputs:
            source = output.source if output.source is not None else output.replaces
            if source not in before:
                continue
            name, cleaners = before[source]
            if isinstance(step, Parser):
                routes.setdefault(name, Route(cleaners, narrowed(fitted, [output.name], [source])))
            elif kind_of(output.dtype) != "text":
                continue
            elif step.verb.startswith("impute_") or isinstance(step, CleanNames):
                ways[output.name] = name, cleaners  # A fill is passed over, as it would hide the gaps.
            elif isinstance(step, StatelessStep):
                ways[output.name] = name, [*cleaners, narrowed(fitted, [output.name], [source])]
    return routes


def parsed_baselines(routes: Mapping[str, Route], frame: Frame, names: Sequence[str]) -> dict[str, Baseline]:
    """Of these columns, from a frame that is cheap to read again."""
    baselines = {}
    for name in names:
        route, survey, unreadable = routes[name], Survey(Questions({"value": "coarse amounts"})), 0
        for batch in batches_of(frame, [name]):
            parsed = route.read(batch.to_series())
            unreadable += int(parsed["unreadable"].sum())
            survey.add(frame_of([parsed["value"]]))
        for baseline in survey.baselines().values():
            baselines[name] = replace(baseline, parsed=route.dtype, unreadable=unreadable)
    return baselines
