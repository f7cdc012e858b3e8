"""The dtypes in which to read a text file, so that a reader need not guess them."""

import polars as pl

from polars_fe.engine.chain import Chain

_EXACT_IN_FLOAT = 10**15


def csv_schema(chain: Chain) -> dict[str, pl.DataType]:
    """See `Pipeline.schema`."""
    dtypes, schema = chain.dtypes_after(0), {}
    amounts = set(chain.checked) - set(chain.declared.names) - chain.labels[0]
    amounts.difference_update(name for fitted in chain.steps for name in fitted.step.key_columns)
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
