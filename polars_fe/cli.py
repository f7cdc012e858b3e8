"""`polars-fe`: its arguments, its messages and its exit status. `commands.py` does the work."""

import argparse
import codecs
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.runtime.config import Config
from polars_fe.version import VERSION

_ERROR, _INTERRUPTED = 2, 130
_EXAMPLES = {
    "card": "polars-fe card loans.csv --target status --event bad --ids loan_id --output model",
    "check": "polars-fe check model/card.json may.csv",
    "score": "polars-fe score model/card.json may.csv --output scores.csv",
    "report": "polars-fe report model/card.json months/ --period applied --output report.html",
    "export": "polars-fe export model/card.json --to sql --dialect postgres --table applications",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else with the process's own, and give its exit status."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from polars_fe import commands  # Only now, so that --help need not wait for the verbs.

        with warnings.catch_warnings(), Config(progress=sys.stderr.isatty()):
            warnings.showwarning = lambda message, *_: print(f"polars-fe: warning: {message}", file=sys.stderr)
            return int(getattr(commands, arguments.command)(arguments) or 0)
    except KeyboardInterrupt:
        print("polars-fe: interrupted", file=sys.stderr)
        return _INTERRUPTED
    # Any error at all: Python's own status for one is 1, which here means that `check` found a problem.
    except (Exception, pl.exceptions.PanicException) as error:
        print(f"polars-fe: error: {_message(error)}", file=sys.stderr)
        return _ERROR


def _message(error: BaseException) -> str:
    if isinstance(error, FeatureError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename!r}: {error.strerror}"
    first_paragraph = str(error).partition("\n\n")[0]  # polars goes on with its plan, and with advice for Python.
    return f"{type(error).__name__}: {first_paragraph}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="polars-fe",
        description="Build a scorecard from a file, and use a saved pipeline on new files.",
        epilog="\n  ".join(["examples:", *_EXAMPLES.values()])
        + "\n\nThe exit status is 0, or 1 if `check` finds a problem, or 2 after an error.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str) -> argparse.ArgumentParser:
        example, formatter = f"example:\n  {_EXAMPLES[name]}", parser.formatter_class
        added = commands.add_parser(name, help=does, description=does, epilog=example, formatter_class=formatter)
        if name != "card":
            added.add_argument("model", metavar="MODEL", help="a saved pipeline, such as card.json")
        if name != "export":
            _add_data(added)
        return added

    card = command("card", "fit a scorecard, and judge it on a fifth of the rows that it has not seen")
    card.add_argument("--target", required=True, metavar="COLUMN", help="the outcome, with two values")
    card.add_argument("--event", metavar="VALUE", help="the bad outcome (default: 1 or true)")
    card.add_argument("--output", required=True, metavar="DIR", help="for card.json, report.html and card.xlsx")
    card.add_argument("--time", metavar="COLUMN", help="hold out the latest rows by this column")
    card.add_argument("--weight", metavar="COLUMN", help="how many rows each row stands for")
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    card.add_argument("--ids", help="the columns that name a row, or whose it is", **columns)
    card.add_argument("--ignore", help="columns that the card may not use", **columns)

    score = command("score", "write each row with its score")
    score.add_argument("--output", required=True, metavar="FILE", help="a .csv or .parquet file")

    command("check", "compare the rows with those of the fit; exit with 1 on a problem")

    report = command("report", "write the HTML report of the model on these rows")
    report.add_argument("--output", required=True, metavar="FILE", help="an .html file")
    report.add_argument("--period", metavar="COLUMN", help="also measure each period of this column")
    spans = ["day", "week", "month", "quarter", "year"]
    report.add_argument("--every", choices=spans, default="month", help="the period of a date (default: month)")

    export = command("export", "write the model for another system")
    export.add_argument("--to", required=True, choices=["sql", "onnx", "pmml", "excel"])
    export.add_argument("--output", metavar="FILE", help="by default SQL is printed, and the others go beside MODEL")
    export.add_argument("--dialect", default="duckdb", help="of the SQL, such as postgres or spark (default: duckdb)")
    export.add_argument("--table", default="data", metavar="NAME", help="that the SQL reads (default: data)")
    return parser


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="CSV or Parquet: a file, a folder or a glob")
    csv = parser.add_argument_group("reading CSV")
    csv.add_argument("--separator", type=_separator, default=",", metavar="CHAR", help=r'such as ";" or "\t"')
    csv.add_argument("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="such as cp1252 or utf-16")
    csv.add_argument("--decimal-comma", action="store_true", help="numbers are written as 1234,5")
    csv.add_argument("--skip-rows", type=_count, default=0, metavar="N", help="the lines above the header")


def _separator(text: str) -> str:
    separator = "\t" if text == r"\t" else text
    if len(separator.encode()) != 1:
        raise argparse.ArgumentTypeError(rf'must be one ASCII character, or "\t" for a tab; got {text!r}')
    return separator


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of an encoding, such as cp1252") from None


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be 0 or more; got {text!r}")
    return int(text)
