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
from tests.pipeline.test_segments import book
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
    write(folder, pipe.fit(table, tables=tables, progress=False), table.head(40), tables)


def freeze_cards(folder):
    """The kinds of card that cannot share a pipeline, each in a folder of its own."""
    rows = book(rows=900).with_columns(loss=100 * pl.col("x") + 50 * pl.col("w"))
    start, columns = fe.Pipeline(target="bad", ids="id"), ["x", "used", "job"]
    graded = start.bin_joint(columns, output="woe").scorecard(grades={"A": 0.1, "B": 1}, reasons=1, round_points=True)
    sheet = start.bin_optimal(columns).fit(rows).steps[0].bin_sheet()
    edited = start.bin_custom(columns, cuts=sheet, output="woe").scorecard(base_apart=True)
    amount = fe.Pipeline(target="loss").bin_optimal(columns, output="mean").scorecard(points=True)
    cards = {
        "segments": fe.segmented("product", {("card", None): graded, ...: edited}).fit(rows),
        "shifted": graded.fit(rows).recalibrated(rows, event_rate=0.05),
        "amount": amount.fit(rows),
        "features by segment": fe.segmented("product", start.impute_mean("used").encode_target("job")).fit(rows),
    }
    for name, pipe in cards.items():
        write(folder / name.replace(" ", "_"), pipe, rows.head(40), {})


def write(folder, pipe, rows, tables):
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
    if not sys.argv[2:]:
        freeze_cards(Path(sys.argv[1]))
