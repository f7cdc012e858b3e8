"""One record through a pipeline, in plain Python."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import as_list
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import transform
from polars_fe.engine.tables import Tables, chain_with, checked_tables
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.export.graph import result_names, translate
from polars_fe.export.record.program import Program, Write
from polars_fe.export.record.values import Unusual
from polars_fe.runtime.frames import collect, frame_of

Record = Mapping[str, Any]

_MOST_LAYOUTS = 256
_WITH_NAN = (float, np.floating, Decimal)


class _Layout(NamedTuple):
    """How to score the records that have some keys, in some order."""

    blank: dict[str, Any]
    """The result's keys, in order."""
    passed: list[str]
    write: Write
    blank_tests: list[list[str]]
    """A record in which all the columns of one of these are missing is unusual."""


class RecordScorer:
    """It compiles a function for the usual values. Any other record goes through a frame, which has every rule."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._layout = lru_cache(_MOST_LAYOUTS)(self._lay_out)
        self._compiled = lru_cache(_MOST_LAYOUTS)(self._compile)

    def __call__(self, record: Record, tables: Tables = None) -> dict[str, Any]:
        tables = {} if tables is None else checked_tables(tables)
        layout = self._layout(tuple(record)) if type(record) is dict or isinstance(record, Mapping) else None
        if layout is not None:
            result = layout.blank.copy()
            try:
                for names in layout.blank_tests:
                    if _is_missing(record[names[0]]) and all(_is_missing(record[name]) for name in names):
                        raise Unusual
                layout.write(record, tables, result)
            except (Unusual, OverflowError):
                pass
            else:
                for name in layout.passed:
                    result[name] = record[name]
                return result
        with error_context("transform_one"):
            return self._by_frame(record, tables)

    def _lay_out(self, keys: tuple[str, ...]) -> _Layout | None:
        """How to score a record with these keys. None if it must go through a frame, perhaps only to get its error."""
        chain, present = self._chain, frozenset(keys)
        if not (all(isinstance(key, str) for key in keys) and present.issuperset(chain.inputs)):
            return None
        if compiled := self._compiled(present & chain.whole.inputs):
            with suppress(FeatureError):
                names, (made, write) = result_names(chain, chain.lineage_for(present), keys), compiled
                tests = [tested for each in chain.final_results.values() if (tested := each.blank_test(keys))]
                return _Layout(dict.fromkeys(names), [name for name in names if name not in made], write, tests)
        return None

    def _compile(self, present: frozenset[str]) -> tuple[set[str], Write] | None:
        lineage = self._chain.lineage_for(present)
        program = Program({name for stage in lineage.stages for name in stage.fitted.empty})
        try:
            # Python calls the same mathematical library as polars.
            graph = translate(self._chain, lineage, program, "Python", inexact=())
        except FeatureError:
            return None
        return set(graph.made), program.compiled(graph)

    def _by_frame(self, record: Record, tables: Tables) -> dict[str, Any]:
        if not isinstance(record, Mapping) or not all(isinstance(key, str) for key in record):
            raise FeatureError(f"needs a dict from column names to values; got {quote([record])}")
        chain = chain_with(self._chain, tables, labels=False)
        lineage = chain.lineage_for(record)
        # A step that reads other rows may draw by all the values of a single one.
        reads_all = any(stage.fitted.step.traits.reads_other_rows for stage in lineage.stages)
        read = lineage.inputs | {name for name, value in record.items() if reads_all and _is_plain(value)}
        # Any other value passes through as it is, whatever polars would make of it.
        values = {name: value if name in read else None for name, value in record.items()}
        for name in set(as_list(chain.declared.ids)).intersection(record) - read:
            values[name] = None if _is_missing(record[name]) else True
        row = frame_of(_column(name, value) for name, value in values.items())
        result = collect(transform(chain, row if record else pl.DataFrame(height=1)))
        made = lineage.made
        return {each.name: each.to_list()[0] if each.name in made else record[each.name] for each in result}


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, _WITH_NAN) and value != value)


def _is_plain(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 2**63
    return isinstance(value, float | str | Decimal | date | time | timedelta)


def _column(name: str, value: object) -> pl.Series:
    try:
        if isinstance(value, Decimal) and not value.is_finite():
            value = float(value)  # No Decimal of polars holds it.
        return pl.DataFrame([{"value": value}]).to_series().alias(name)
    except (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
        raise FeatureError(f"has {quote([value])}, which no polars column can hold", column=name) from None
