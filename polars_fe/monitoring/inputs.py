"""Following an input column through the fitted steps, to see it as they do: parsed, or as codes for no value."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import polars as pl

from polars_fe.columns.codes import once_for_each_text
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, kind_of
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import narrowed
from polars_fe.engine.scoring import numbers_as_text
from polars_fe.errors import FeatureError
from polars_fe.ops.core import Field
from polars_fe.ops.in_polars import expression
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted, Step
from polars_fe.runtime.frames import collect, column_of, frame_of
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.parse.base import Parser

Note = TypeVar("Note")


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
        apply = self._plan(values.dtype).compiled(["value", "unreadable", "refused"])
        return once_for_each_text(lambda x: collect(apply(x.to_frame("x").lazy()), streaming=True), values)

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
    """The route of each checked column of text that reaches a parser through only cleaners, renaming and fills."""
    if not any(fitted.step.traits.parses for fitted in chain.steps):
        return {}
    dtypes, routes = chain.dtypes_after(0), dict[str, Route]()
    texts = [name for name in chain.checked if name in dtypes and kind_of(dtypes[name]) == "text"]
    # For each column so far, the input that it comes from and the cleaners on its way.
    ways: dict[str, tuple[str, list[Fitted[Any]]]] = {name: (name, []) for name in texts}
    for fitted, output, source, (name, cleaners) in _outputs_from(ways, chain):
        if isinstance(fitted.step, Parser):
            routes.setdefault(name, Route(cleaners, narrowed(fitted, [output.name], [source])))
        elif kind_of(output.dtype) != "text":
            continue
        elif not fitted.step.traits.reads_values or _only_fills(fitted.step):  # A fill would hide the gaps.
            ways[output.name] = name, cleaners
        elif isinstance(fitted.step, StatelessStep):
            ways[output.name] = name, [*cleaners, narrowed(fitted, [output.name], [source])]
    return routes


def are_all_codes(chain: Chain, name: str, values: pl.Series) -> bool:
    """Whether a step such as `set_missing` wipes out all these values of an input, or a binner has them as special."""
    versions = {name: values}
    for fitted, output, source, version in _outputs_from(versions, chain):
        rows, traits, state = frame_of([version.alias(source)]), fitted.step.traits, fitted.state
        with suppress(FeatureError):  # `transform` refuses these values, and says why.
            if not traits.reads_values:
                versions[output.name] = version
            elif traits.matches_values and traits.moves_values:
                versions[output.name] = narrowed(fitted, [output.name], [source]).transform(rows)[output.name]
                if versions[output.name].null_count() == values.len():
                    return True
            elif isinstance(state, BinsByColumn) and source in state and _are_all_special(rows, state[source]):
                return True
    return False


def _outputs_from(followed: dict[str, Note], chain: Chain) -> Iterator[tuple[Fitted[Any], Output, str, Note]]:
    """Each output that is made from one `followed` column, with its step, that column and the caller's note on it.

    A column that is overwritten leaves `followed`. The caller adds the outputs that it wants to follow further.
    """
    for fitted in chain.steps:
        before = dict(followed)
        for output in fitted.outputs:
            followed.pop(output.name, None)
        for output in fitted.outputs:
            source = output.source if output.source is not None else output.replaces
            if source in before:
                yield fitted, output, source, before[source]


def _only_fills(step: Step[Any]) -> bool:
    """Whether a step leaves each value that is there as it is. A lag also moves values, but makes other columns."""
    traits = step.traits
    return traits.fills or (traits.moves_values and not traits.matches_values and not isinstance(step, Widening))


def _are_all_special(rows: pl.DataFrame, bins: Bins) -> bool:
    x, slots = Field.of(Column.of(rows.columns[0], rows.schema)), bins.partition.slots
    found = column_of(rows, expression(bins.partition.map(x, pl.Series(range(len(bins.bin_of_slot))))))
    return bool(slots.special) and set(found) <= {*slots.special, slots.missing}
