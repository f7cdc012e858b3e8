"""Taking a baseline of each input while a pipeline is fitted, for `check` and `monitor` to compare with."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema, as_list
from polars_fe.engine.chain import Chain
from polars_fe.engine.dry_run import DryRun
from polars_fe.engine.fitting import fit_chain
from polars_fe.engine.passes import Stops, columns_in_use
from polars_fe.engine.tables import without_tables
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError
from polars_fe.monitoring.bin_counts import needs_baselines, with_baselines
from polars_fe.monitoring.parsed_text import parsed_baselines, routes_of
from polars_fe.protocol.roles import DeclaredColumns, Role
from polars_fe.summaries.baselines import Baseline
from polars_fe.summaries.survey import Questions, Reading


def fit_with_baselines(training: Training, dry_run: DryRun) -> Chain:
    """`fit_chain`, with the baselines that the same reads of the rows give."""
    training.questions = _questions(dry_run.stops, dry_run.declared, training.source.collect_schema())
    chain = fit_chain(training, dry_run)
    chain = replace(chain, baselines=_baselines(training, without_tables(chain)))
    return without_tables(training.of_source(partial(with_baselines, chain)) if needs_baselines(chain) else chain)


def _baselines(training: Training, chain: Chain) -> dict[str, Baseline]:
    checked, routes = chain.checked, routes_of(chain)
    found = training.baselines([name for name in checked if name not in routes])
    if routes:
        for part in training.of_source_columns(partial(parsed_baselines, routes), list(routes)):
            found |= part
    return {name: found[name] for name in checked if name in found}


def _questions(stops: Stops, declared: DeclaredColumns, schema: Schema) -> Questions:
    """How to read each column that may turn out to be an input or a feature."""
    matched, codes, parsed, read = set[str](), set[str](), set[str](), set[str]()
    for call, context in stops:
        with suppress(FeatureError):  # Its fit will raise this, unless an earlier step makes the column.
            step, columns = call.resolve(schema, context.labels)
            read.update(step.roles.inputs(columns) if step.traits.reads_values else ())
            parsed.update(columns if step.traits.parses else ())
            matched.update(columns if step.traits.matches_values else ())
            codes.update(step.roles.named(Role.KEY), as_list(getattr(step, "categorical", None)))
            codes.update(columns if step.traits.encodes else ())
    wanted = set() if any(call.step.traits.drops_others for call, _ in stops) else set(schema) - set(declared.names)
    if len(wanted) < len(schema):
        wanted.update(columns_in_use(stops, schema))
    readings: dict[str, Reading] = {}
    for name, dtype in schema.items():
        if name not in wanted or isinstance(dtype, pl.Object):
            continue
        kind = kind_of(dtype)
        if kind in ("null", "other") or (kind == "text" and name in parsed):
            readings[name] = "gaps"
        elif kind == "text":
            readings[name] = "matched levels" if name in matched or name in codes else "levels"
        elif dtype.is_integer() and name in codes:
            readings[name] = "levels"
        else:
            readings[name] = "amounts" if name in read else "coarse amounts"
    return Questions(readings)
