"""Following each feature back through the steps: the inputs that it is made from, and whether it is a category."""

from typing import Any

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.engine.chain import Chain
from polars_fe.engine.conclusion import followed
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Fitted
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.derive.leaves import DeriveLeaves
from polars_fe.steps.encode.frequency import EncodeRare
from polars_fe.steps.encode.ordinal import EncodeOrdinal


def sources_by_feature(chain: Chain) -> dict[str, list[str]]:
    """See `Pipeline.sources`."""
    roots = followed({}, chain.steps, chain.conclusions, _roots_after)
    places = {name: place for place, name in enumerate(dict.fromkeys([*chain.columns, *chain.read_again]))}
    return {name: sorted(roots.get(name, [name]), key=places.__getitem__) for name in chain.features}


def categorical_features(chain: Chain) -> list[str]:
    """See `Pipeline.categorical_features`."""
    codes = followed({}, chain.steps, chain.conclusions, _codes_after)
    dtypes = chain.dtypes_after(len(chain.steps))
    return [name for name in chain.features if codes.get(name) or kind_of(dtypes.get(name, pl.Null())) == "text"]


def _roots_after(fitted: Fitted[Any], roots: dict[str, set[str]]) -> dict[str, set[str]]:
    made, shared = {}, dict[object, set[str]]()
    for output in fitted.outputs:
        key = (output.source, output.reads)
        if key not in shared:
            shared[key] = set().union(*(roots.get(name, {name}) for name in fitted.sources([output])))
        made[output.name] = shared[key]
    return roots | made


def _codes_after(fitted: Fitted[Any], codes: dict[str, bool]) -> dict[str, bool]:
    return codes | {output.name: _is_code(fitted, output, codes) for output in fitted.outputs}


def _is_code(fitted: Fitted[Any], output: Output, codes: dict[str, bool]) -> bool:
    """Whether it numbers things that have no order. `codes` says that of the step's inputs."""
    step, source = fitted.step, output.source if output.replaces is None else output.replaces
    if not output.dtype.is_integer():
        return False
    if isinstance(step, BinPair | DeriveLeaves):
        return step.output == "index"
    if source is None or source not in fitted.schema:
        return False
    if isinstance(step, EncodeOrdinal):
        return step.order is None or (isinstance(step.order, dict) and source not in step.order)
    if isinstance(step, BinningStep):
        return step.reads_levels(source, fitted.schema[source])
    return codes.get(source, False) and (isinstance(step, EncodeRare) or getattr(step, "moves_values", False))
