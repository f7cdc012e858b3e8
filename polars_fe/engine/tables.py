"""Lending other tables to the steps of a pipeline for one call, so that the pipeline never keeps their rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import Lineage
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.protocol.bases.table import NamedTable, TableStep
from polars_fe.protocol.call import Call
from polars_fe.protocol.step import Step, changed
from polars_fe.runtime.frames import Frame, check_frame

Tables = Mapping[str, Frame] | None


def calls_with(calls: Sequence[Call], tables: Tables) -> list[Call]:
    """For a fit, which needs every table."""
    given = checked_tables(tables)
    lent = [call._replace(step=_lend(call.step, given)) for call in calls]
    for call in lent:
        if isinstance(call.step, TableStep):
            with error_context(call.step.verb):
                call.step.other_rows()
    return lent


def chain_with(chain: Chain, tables: Tables, *, labels: bool) -> Chain:
    """A step that makes a label gets its table only with `labels`. Without its table, it is passed over."""
    given = checked_tables(tables)
    return (
        _changed(chain, lambda step: _lend(step, given) if labels or not step.traits.made_labels else step)
        if given
        else chain
    )


def without_tables(chain: Chain) -> Chain:
    return _changed(chain, _take_back)


def without_labels(chain: Chain, present: Collection[str]) -> Chain:
    """A label that the frame already has is not made again."""
    return _changed(
        chain, lambda step: _take_back(step) if any(name in present for name in step.traits.made_labels) else step
    )


def columns_by_table(chain: Chain) -> dict[str, list[str]]:
    """See `Pipeline.tables`. A table that is given serves every step that names it, also one that could do without."""
    needed = {str(step.table) for step in _joins(chain.least)}
    found: dict[str, list[str]] = {}
    for step in _joins(chain.whole):
        if (name := str(step.table)) in needed:
            found[name] = list(dict.fromkeys([*found.get(name, []), *step.table_columns()]))
    return found


def _joins(lineage: Lineage) -> list[TableStep[Any]]:
    return [step for stage in lineage.stages if stage.live and isinstance(step := stage.fitted.step, TableStep)]


def checked_tables(tables: object) -> Mapping[str, Frame]:
    if tables is None:
        return {}
    if not (isinstance(tables, Mapping) and all(isinstance(name, str) for name in tables)):
        raise FeatureError(
            f'`tables` must be a dict from names to frames, as in {{"pay": payments}}; got {quote([tables])}'
        )
    for frame in tables.values():
        check_frame(frame)
    return tables


def _lend(step: Step[Any], tables: Mapping[str, Frame]) -> Step[Any]:
    if not (isinstance(step, TableStep) and isinstance(step.table, str) and step.table in tables):
        return step
    table = NamedTable(step.table)
    table.rows = tables[step.table]
    return changed(step, table=table)


def _take_back(step: Step[Any]) -> Step[Any]:
    if isinstance(step, TableStep) and isinstance(step.table, NamedTable):
        return changed(step, table=str(step.table))
    return step


def _changed(chain: Chain, change: Callable[[Step[Any]], Step[Any]]) -> Chain:
    """The same object if no step changes, as it remembers its expressions."""
    pairs = [(fitted, change(fitted.step)) for fitted in chain.steps]
    if all(step is fitted.step for fitted, step in pairs):
        return chain
    return replace(chain, steps=tuple(replace(fitted, step=step) for fitted, step in pairs))
