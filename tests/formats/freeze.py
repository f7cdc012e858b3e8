"""Write a pipeline of every contract case, with an input and its output: `python -m tests.formats.freeze FOLDER`.

Run it at a release, into a new folder here: for a new format version, or with the names of the new verbs after it.
A released folder is never changed.
"""

import sys
from datetime import date
from pathlib import Path

import polars as pl
import polars.selectors as cs

import polars_fe as fe
from tests.contract.cases import CASES
from tests.contract.harness import JOINS, TABLE, VERBS
from tests.steps.join.tables import KEYS, loans_and_payments


def chain(cases):
    """One pipeline, and one table in which each case has columns of its own."""
    pipe, tables = fe.Pipeline().keep(cs.all()), []
    for number, case in enumerate(cases):
        names = {name: f"s{number}_{name}" for name in case.table.columns}
        used = dict.fromkeys([*case.step.roles.inputs(case.columns), *case.step.roles.fit_only])
        tables.append(case.table[list(used)].rename({name: names[name] for name in used}))
        own = case.renamed(names)
        if own.has("name"):
            own = own.but(name=f"s{number}_out")
        if own.after:
            pipe = own.after.but(own.columns, target=own.options["target"]).call(pipe)
        pipe = own.call(pipe)
    return pipe, pl.concat(tables, how="horizontal") if tables else pl.DataFrame()


def freeze(folder, verbs):
    cases = [case for case in CASES if case.saves and not case.drops_others and case.name in verbs]
    later_cards = [case for case in cases if case.name == "scorecard"][1:]  # Only one can write `score`.
    pipe, table = chain([case for case in cases if case not in later_cards])
    tables = {}
    if JOINS & set(verbs):
        loans, tables["pay"] = loans_and_payments(loans=TABLE.height)
        table, pay = table.hstack(loans) if table.width else loans, {"table": "pay", **KEYS}
        pipe = pipe.join_outcome(**pay, where="days_late > 0", horizon="1mo", as_of=date(2024, 6, 1))
        pipe = pipe.join_stats(["amount", "channel"], **pay, windows=["1mo", "all"], where={"late": "days_late > 0"})
        pipe = pipe.join_latest("channel", **pay, known_at="booked", max_age="9d")
    pipe.fit(table, tables=tables, progress=False)
    rows = table.head(40)
    folder.mkdir()
    pipe.save(folder / "pipeline.json")
    shown = [
        (f"{place} table", step.table().write_ipc(None, compression="zstd").getvalue())
        for place, step in enumerate(pipe.steps)
    ]
    tables["tables"] = pl.DataFrame(shown, ["name", "ipc"], orient="row")
    for name, frame in {"input": rows, "output": pipe.transform(rows, tables=tables), **tables}.items():
        frame.write_parquet(folder / f"{name}.parquet", statistics=False)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]), sys.argv[2:] or VERBS)
