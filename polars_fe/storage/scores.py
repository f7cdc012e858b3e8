"""A fitted pipeline on the DATA of a command: the dtypes in which it is read, and the file of its scores."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import col, scratch_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.features import csv_schema
from polars_fe.engine.scoring import Scoring, in_order
from polars_fe.storage.data import Data
from polars_fe.storage.file import replacing


def dtypes_to_score(chain: Chain) -> dict[str, pl.DataType]:
    """The part of `Pipeline.schema` that scoring needs. An outcome written as "pending" must not stop it."""
    used = chain.whole.inputs.union(chain.untouched_inputs, chain.declared.identifiers)
    return {name: dtype for name, dtype in csv_schema(chain).items() if name in used}


def write_scores(chain: Chain, data: Data, path: Path, *, as_csv: bool) -> None:
    """Stream the result of `transform` to a file.

    A column of a CSV file that the result holds as it was given is written as its text, so that 007 stays 007. In
    Parquet, the features among those have their dtypes.
    """
    dtypes, columns = dtypes_to_score(chain), data.columns
    changed = chain.made.union(() if as_csv else chain.features)
    as_text = [name for name in columns if data.is_csv and name in dtypes and name not in changed]
    copies = {name: scratch_name(f"written{place}", columns) for place, name in enumerate(as_text)}
    rows = data.scan(dtypes, [*chain.inputs, *chain.untouched_inputs], copies)
    with data.counting("score", rows) as rows, replacing(path) as file:
        scoring = Scoring(chain, rows, None, list(copies.values()))
        plan = scoring.add_all()
        names = in_order(plan.schema, chain.result_columns)
        scores = plan.apply(rows, [*names, *copies.values()])
        scores = scores.with_columns(col(copy).alias(name) for name, copy in copies.items()).select(cs.by_name(names))
        if as_csv:
            scores.sink_csv(file)
        else:
            scores.sink_parquet(file)
