"""What each command of `polars-fe` does: it reads DATA, calls the library, and says what came of it."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import polars.selectors as cs

from polars_fe.automatic.held_out import as_times, judged_card
from polars_fe.columns.names import as_list, col
from polars_fe.errors import FeatureError, optional, quote
from polars_fe.pipeline import Pipeline
from polars_fe.runtime.frames import column_of
from polars_fe.runtime.progress import progress_bar
from polars_fe.storage.csv_values import as_value
from polars_fe.storage.data import PARQUET, CsvOptions, Data
from polars_fe.storage.file import write_atomically
from polars_fe.storage.scores import dtypes_to_score, write_scores

_SPANS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


def card(args: Namespace) -> None:
    for module in ("altair", "vl_convert"):  # Before the fit, which may be long.
        optional(module, extra="plot")
    folder, roles = Path(args.output).expanduser(), [args.target, *args.ids, *as_list(args.time), *as_list(args.weight)]
    if folder.is_file():
        raise FeatureError(f"--output must be a folder, but {args.output!r} is a file")
    for name in set(roles).intersection(args.ignore):
        raise FeatureError("is in --ignore and in another option; leave it out of one", column=name)
    with _data(args, folder / "card.json") as data, progress_bar("read"):
        rows = data.read([*roles, *args.ignore]).drop(cs.by_name(args.ignore))
    event = _event(args.event, rows[args.target])
    pipe, samples, figures, left_out = judged_card(
        rows, target=args.target, event=event, weight=args.weight, ids=args.ids, time=args.time
    )
    notes = [f"Left out {name!r}: {reason}." for name, reason in left_out.items()]
    # No old file is replaced until all the new ones are made.
    with TemporaryDirectory() as drafts, progress_bar("report"):
        pipe.save(Path(drafts, "card.json"))
        pipe.report(Path(drafts, "report.html"), samples, notes="\n\n".join(notes) or None)
        if has_excel := find_spec("xlsxwriter"):
            pipe.to_excel(Path(drafts, "card.xlsx"), samples)
        folder.mkdir(parents=True, exist_ok=True)
        written = sorted(Path(drafts).iterdir())
        for draft in written:
            write_atomically(folder / draft.name, draft.read_bytes())
    for line in [*notes, f"The card uses {quote(pipe.inputs, len(pipe.inputs))}."]:
        print(line)
    for name, row in figures.items():
        auc = f"AUC {row['auc']:.3f} (95%: {row['auc_lower']:.3f} to {row['auc_upper']:.3f})"
        print(f"{name.capitalize()}: {auc}, KS {row['ks']:.3f}, on {samples[name].height:,} rows.")
    print(f"Wrote {', '.join(str(folder / each.name) for each in written)}.")
    if not has_excel:
        stale = f", and {folder / 'card.xlsx'} is of an earlier card" * (folder / "card.xlsx").exists()
        print(f"The workbook needs the extra polars_fe[excel]{stale}.")


def score(args: Namespace) -> None:
    pipe, output = Pipeline.load(args.model), _output(args.output, args.model)
    ending = Path(args.output).suffix.lower()
    if ending not in (".csv", *PARQUET):
        raise FeatureError(f"--output must end in .csv or .parquet; got {args.output!r}")
    with _data(args, output) as data:
        write_scores(pipe._chain, data, output, as_csv=ending == ".csv")
    print(f"Wrote {data.rows_read:,} rows to {args.output}.")


def check(args: Namespace) -> int:
    pipe = Pipeline.load(args.model)
    with _data(args) as data:
        data.check_header(pipe.inputs, only_misread=True)
        with data.counting("check", data.scan(dtypes_to_score(pipe._chain), [])) as rows:
            table = pipe.check(rows)
    examples = pl.col("examples").list.join(", ")
    shown = table.with_columns(examples).drop("dtype_then", "dtype_now").with_columns(cs.float().round(3))
    lines = [shown.columns, *shown.cast(pl.String).fill_null("").rows()]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())
    found = table["column", "problem"].drop_nulls("problem").unique(maintain_order=True)
    problems = [f"{name!r} ({problem})" for name, problem in found.rows()]
    print(f"Problems: {', '.join(problems)}." if problems else "No problem.")
    return int(bool(problems))


def report(args: Namespace) -> None:
    pipe, output, period = Pipeline.load(args.model), _output(args.output, args.model), None
    with _data(args, output) as data, progress_bar("report"):
        unknown = [name for name in as_list(args.period) if name not in pipe.schema]
        dtypes = pipe.schema | (data.dtypes_of(unknown) if unknown else {})
        rows = data.scan(dtypes, [*pipe.inputs, *as_list(args.period)])
        if args.period is not None:
            given = column_of(rows, col(args.period).unique())
            times, period = as_times(given), col(args.period)
            if times.dtype in (pl.Date, pl.Datetime):
                period = period if given.dtype == times.dtype else period.replace_strict(given, times)
                period = period.dt.date().dt.truncate(_SPANS[args.every])
        pipe.report(output, rows, period=period)
    print(f"Wrote {args.output}.")


def export(args: Namespace) -> None:
    pipe = Pipeline.load(args.model)
    if args.to == "sql" and args.output is None:
        sys.stdout.buffer.write(f"{pipe.to_sql(args.table, args.dialect)}\n".encode())  # UTF-8 on any console.
        return
    given = args.output or str(Path(args.model).with_suffix(".xlsx" if args.to == "excel" else f".{args.to}"))
    output = _output(given, args.model)
    if args.to == "sql":
        write_atomically(output, f"{pipe.to_sql(args.table, args.dialect)}\n")
    else:
        getattr(pipe, f"to_{args.to}")(output)
    print(f"Wrote {given}.")


@contextmanager
def _data(args: Namespace, output: Path | None = None) -> Iterator[Data]:
    data = Data(args.data, CsvOptions(args.separator, args.encoding, args.decimal_comma, args.skip_rows))
    if output is not None and data.reaches(output.resolve()):
        raise FeatureError(f"--output {args.output!r} is DATA, or would become part of it; write somewhere else")
    with data.naming_the_file():
        yield data


def _output(given: str, model: str) -> Path:
    path = Path(given).expanduser().resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise FeatureError(f"--output must be a file, in a folder that exists; got {given!r}")
    if path.exists() and path.samefile(Path(model).expanduser()):
        raise FeatureError(f"--output {given!r} is MODEL; write somewhere else")
    return path


def _event(text: str | None, outcomes: pl.Series) -> str | float | bool | None:
    """--event, in the dtype of the target."""
    dtype = outcomes.dtype if outcomes.dtype.is_numeric() or outcomes.dtype == pl.Boolean else pl.String()
    if text is not None:
        event = pl.select(as_value(pl.lit(text), pl.Float64() if dtype.is_decimal() else dtype)).item()
        return text if event is None else event
    values = outcomes.drop_nulls().unique().sort().to_list()
    if len(values) == 2 and values != [0, 1]:
        raise FeatureError(f"holds {quote(values)}; say which is the bad outcome with --event", column=outcomes.name)
    return None
