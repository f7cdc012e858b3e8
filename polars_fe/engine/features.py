"""Following each feature back through the steps: the inputs that it is made from, and whether it is a category."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.engine.chain import Chain
from polars_fe.engine.final_result import followed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted


def sources_by_column(chain: Chain, names: Sequence[str]) -> dict[str, list[str]]:
    """The inputs from which each of these columns of the result is made."""
    roots = followed({}, chain.steps, chain.final_results, _roots_after)
    places = {name: place for place, name in enumerate(dict.fromkeys([*chain.columns, *chain.read_again]))}
    return {name: sorted(roots.get(name, [name]), key=places.__getitem__) for name in names}


def categorical_features(chain: Chain) -> list[str]:
    """See `Pipeline.categorical_features`."""
    codes = followed({}, chain.steps, chain.final_results, _codes_after)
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
    source = output.source if output.replaces is None else output.replaces
    was_code = source is not None and source in fitted.schema and codes.get(source, False)
    return output.is_code or (was_code and output.dtype.is_integer() and fitted.step.traits.keeps_codes)


_EXACT_IN_FLOAT = 10**15


def csv_schema(chain: Chain) -> dict[str, pl.DataType]:
    """See `Pipeline.schema`."""
    dtypes, schema = chain.dtypes_after(0), {}
    amounts = set(chain.checked) - set(chain.declared.names) - chain.labels[0]
    amounts.difference_update(name for fitted in chain.steps for name in fitted.step.roles.keys)
    empty = {name for fitted in chain.steps for name in fitted.empty} - chain.written
    for name, baseline in chain.baselines.items():
        if baseline.missing == baseline.rows and baseline.parsed is None:  # Text such as "N/A" is still text.
            empty.add(name)
    used = chain.whole.inputs.union(chain.features, chain.declared.names, chain.labels[-1] & set(chain.result_columns))
    for name in chain.columns:
        dtype = dtypes.get(name, pl.Null())
        if name in empty or dtype in (pl.Null, pl.Duration):  # The first two say nothing; no reader takes the last.
            continue
        if dtype.is_integer() and name not in used:
            continue  # Nothing reads it, so it must not stop a reader.
        if isinstance(dtype, pl.Enum):
            dtype = pl.String()
        elif (dtype.is_integer() or dtype.is_decimal()) and name in amounts and _fits_float(chain, name, dtype):
            dtype = pl.Float64()
        elif dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
            dtype = pl.Int64()
        schema[name] = dtype
    return schema


def _fits_float(chain: Chain, name: str, dtype: pl.DataType) -> bool:
    """Whether Float64 holds every digit that the column had. Without its range, only a narrow dtype can tell."""
    baseline = chain.baselines.get(name)
    if baseline is None or baseline.low is None or baseline.high is None:
        return dtype in (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32)
    return bool(max(-baseline.low, baseline.high) * 10 ** getattr(dtype, "scale", 0) < _EXACT_IN_FLOAT)
