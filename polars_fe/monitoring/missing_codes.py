"""Which values of an input are only codes for "no value", as a pipeline's steps read them."""

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import narrowed
from polars_fe.errors import FeatureError
from polars_fe.ops.core import Field
from polars_fe.ops.in_polars import expression
from polars_fe.runtime.frames import column_of, frame_of
from polars_fe.steps.binning.bins import BinsByColumn
from polars_fe.steps.clean.columns import CleanNames
from polars_fe.steps.clean.values import Matching


def are_all_codes(chain: Chain, name: str, values: pl.Series) -> bool:
    """Whether a step such as `set_missing` wipes out all these values of an input, or a binner has them as special."""
    versions = {name: values}
    for fitted in chain.steps:
        before = dict(versions)
        for output in fitted.outputs:
            versions.pop(output.name, None)
        for output in fitted.outputs:
            source = output.source if output.source is not None else output.replaces
            if source not in before:
                continue
            rows = frame_of([before[source].alias(source)])
            try:
                if isinstance(fitted.step, CleanNames):
                    versions[output.name] = before[source]
                elif isinstance(fitted.step, Matching):
                    versions[output.name] = narrowed(fitted, [output.name], [source]).transform(rows)[output.name]
                    if versions[output.name].null_count() == values.len():
                        return True
                elif isinstance(fitted.state, BinsByColumn) and source in fitted.state:
                    bins = fitted.state[source]
                    slots, codes = pl.Series(range(len(bins.bin_of_slot))), bins.partition.slots
                    found = column_of(
                        rows, expression(bins.partition.map(Field.of(Column.of(source, rows.schema)), slots))
                    )
                    if codes.special and set(found) <= {*codes.special, codes.missing}:
                        return True
            except FeatureError:  # `transform` refuses them, and says why.
                continue
    return False
