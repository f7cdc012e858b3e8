"""The other tables of a pipeline, beside what its joins saw at fit."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import Lineage
from polars_fe.runtime.frames import Frame, frame_of, read
from polars_fe.steps.join.base import JoinStep, shares_of
from polars_fe.steps.join.past import is_beyond_chance


def tables_read(chain: Chain) -> dict[str, tuple[Frame, dict[str, pl.DataType]]]:
    """Each table that has been lent and that a feature needs, with the dtypes at fit of the columns that are read."""
    tables: dict[str, tuple[Frame, dict[str, pl.DataType]]] = {}
    for fitted, live, *_ in chain.least.stages:
        if live and isinstance(step := fitted.step, JoinStep) and step.rows is not None:
            _, dtypes = tables.setdefault(str(step.table), (step.rows, {}))
            dtypes.update({name: fitted.state.schema[name] for name in step.table_columns()})
    return tables


def coverage_rows(chain: Chain, frame: Frame, place: int) -> Iterator[dict[str, Any]]:
    """For each output of the join at this place, the share of rows that get no value from its table, then and now."""
    fitted, live, *_ = chain.least.stages[place]
    step, state, plan = fitted.step, fitted.state, Plan(frame.collect_schema())
    assert isinstance(step, JoinStep)
    for stage in Lineage.of(chain.scored[:place], only=step.roles.keys).stages:
        stage.extend(plan)
    keys = read(fitted.reading(plan).apply(frame, step.roles.keys), step.roles.keys)
    covered = step.covered(keys, state)
    for name, share in shares_of(covered).items():
        if name in live:
            then, problem = state.coverage[name], None
            if step.stop_in(keys, frame_of([covered[name]]), state):
                problem = "stopped"
            elif not share and is_beyond_chance(step.entities_in(keys), then, state.entities):
                problem = "empty"
            now = 1 - share if keys.height else None
            yield {"column": name, "problem": problem, "missing_then": 1 - then, "missing_now": now}
