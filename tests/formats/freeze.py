"""Write a pipeline of every contract case, with an input and its output: `python -m tests.formats.freeze FOLDER`.

Run it for a new format version or for new verbs, into a new folder here. A released folder is never changed.
"""

import sys
from pathlib import Path

import polars as pl
import polars.selectors as cs

import polars_fe as fe
from tests.contract.cases import CASES


def chain(cases):
    """One pipeline, and one table in which each case has columns of its own."""
    pipe, tables = fe.Pipeline().keep(cs.all()), []
    for number, case in enumerate(cases):
        names = {name: f"s{number}_{name}" for name in case.table.columns}
        used = dict.fromkeys([*case.step.input_columns(case.columns), *case.step.fit_only_columns])
        tables.append(case.table[list(used)].rename({name: names[name] for name in used}))
        own = case.renamed(names)
        if own.has("name"):
            own = own.but(name=f"s{number}_out")
        if own.after:
            pipe = own.after.but(own.columns, target=own.options["target"]).call(pipe)
        pipe = own.call(pipe)
    return pipe, pl.concat(tables, how="horizontal")


def freeze(folder):
    pipe, table = chain([case for case in CASES if not case.drops_others])
    pipe.fit(table, progress=False)
    rows = table.head(40)
    folder.mkdir()
    pipe.save(folder / "pipeline.json")
    rows.write_parquet(folder / "input.parquet", statistics=False)
    pipe.transform(rows).write_parquet(folder / "output.parquet", statistics=False)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
