"""Time every verb on every surface beside plain polars, or else beside its own frame form. The worst ratios come first.

The exit status is 1 if a call fails or an answer differs. A missed target is only reported.
"""

import argparse
import sys
import time
import traceback
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from itertools import product

from tqdm import tqdm

import polars_fe as fe
from benchmarks import report
from benchmarks.surfaces.calls import SURFACES, VARIANTS, VERBS, Skip, call_of
from benchmarks.surfaces.tables import DTYPES, SIZES
from benchmarks.surfaces.timing import Bench, Result

# A verb of each kind of call: with plain polars beside it or not, on text, on whole rows, and on a frame alone.
QUICK_VERBS = ["impute_mean", "scale_standard", "scale_quantile", "encode_rare", "outlier_mahalanobis", "scale_rows"]


@dataclass
class Findings:
    results: list[Result] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """For each reason, the verb of each case."""
    failed: list[str] = field(default_factory=list)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.surfaces", description=__doc__)
    parser.add_argument("verbs", nargs="*", help="names, or patterns such as 'scale_*' (default: all)")
    for name, known in [("surface", SURFACES), ("table", SIZES), ("variant", VARIANTS)]:
        parser.add_argument(f"--{name}", nargs="+", choices=known, help="(default: all)")
    parser.add_argument("--dtype", choices=DTYPES, help="that of the verbs' columns (default: Float64 or String)")
    for name in ("rows", "columns", "groups"):
        parser.add_argument(f"--{name}", type=int, help="in place of each table's own number")
    parser.add_argument("--full", action="store_true", help="give costly verbs the whole table too")
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, for tuning on a busy machine")
    parser.add_argument("--top", type=int, help="print only this many lines of each table")
    parser.add_argument("--quick", action="store_true", help="a smoke run of a few verbs, whose figures mean nothing")
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.verbs if not any(fnmatch(name, each) for name in VERBS)]:
        parser.error(f"no verb matches {unknown[0]!r}")
    return arguments


def survey(arguments: argparse.Namespace) -> Findings:
    clock = time.process_time if arguments.cpu else time.perf_counter
    bench = Bench(clock, arguments.dtype, shrinks=not arguments.full)
    patterns, tables = arguments.verbs or ["*"], arguments.table or list(SIZES)
    if arguments.quick:
        bench = replace(bench, most_runs=1)
        patterns, tables = arguments.verbs or QUICK_VERBS, arguments.table or ["tiny"]
    verbs = [name for name in VERBS if any(fnmatch(name, pattern) for pattern in patterns)]
    resized = {name: number for name in ("rows", "columns", "groups") if (number := getattr(arguments, name))}

    found = Findings()
    for table, verb, variant in tqdm(list(product(tables, verbs, arguments.variant or VARIANTS)), disable=None):
        size = replace(SIZES[table], **resized)
        try:
            call = call_of(verb).variant(variant)
            for outcome in bench.surfaces(call, variant, table, size, arguments.surface or SURFACES):
                if isinstance(outcome, Result):
                    found.results.append(outcome)
                else:
                    found.skipped[outcome[1]].append(verb)
        except (Skip, fe.FeatureError) as reason:
            found.skipped[str(reason)].append(verb)
        except Exception:  # One failure must not cost the rest of a long run.
            traceback.print_exc()
            found.failed.append(f"`{verb}`, {variant}, {table}")
    return found


def case_cells(result: Result) -> list[str]:
    return [f"`{result.verb}`", result.surface, result.variant, str(result.size), f"{1000 * result.seconds:.3g}"]


def ratio_lines(results: list[Result], *, judged: bool) -> Iterator[list[str]]:
    """An answer that differs comes before any ratio."""
    for result in sorted(results, key=lambda each: (each.agrees is not False, -each.ratio)):
        verdict = ""
        if judged and result.target:
            verdict = f"≤ {result.target:g}: {'met' if result.ratio <= result.target else '**missed**'}"
        answer = {True: "agrees", False: "**differs**", None: ""}[result.agrees]
        yield [*case_cells(result), f"{result.ratio:.2f}", result.yardstick, answer, verdict]


def cost_lines(results: list[Result]) -> Iterator[list[str]]:
    def nanoseconds(result: Result) -> float:
        return 1e9 * result.seconds / (result.size.rows * result.size.columns)

    for result in sorted(results, key=nanoseconds, reverse=True):
        yield [*case_cells(result), f"{nanoseconds(result):,.0f}"]


def print_table(heading: str, titles: list[str], lines: Iterator[list[str]], top: int | None) -> None:
    if shown := list(lines)[:top]:
        print(f"\n## {heading}\n", report.header(["verb", "surface", "variant", "size", "ms", *titles]), sep="\n")
        print(*map(report.line, shown), sep="\n")


def print_findings(found: Findings, arguments: argparse.Namespace) -> None:
    print(report.machine())
    for table in SIZES:
        results = [each for each in found.results if each.table == table]
        ratios = ratio_lines([each for each in results if each.yardstick], judged=not arguments.quick)
        print_table(f"The {table} table", ["ratio", "beside", "answer", "target"], ratios, arguments.top)
        costs = cost_lines([each for each in results if not each.yardstick])
        print_table(f"The {table} table: frame forms with no peer", ["ns a value"], costs, arguments.top)
    print("\n## Skipped\n")
    for reason, verbs in found.skipped.items():
        names = list(dict.fromkeys(verbs))
        print(f"- {reason}: {', '.join(names) if len(names) <= 12 else f'{len(names)} verbs'}")
    for case in found.failed:
        print(f"- **failed**: {case}")


def main() -> int:
    arguments = parse_arguments()
    fe.Config(progress=False)
    warnings.simplefilter("ignore", UserWarning)
    found = survey(arguments)
    print_findings(found, arguments)
    return int(bool(found.failed) or any(result.agrees is False for result in found.results))


if __name__ == "__main__":
    sys.exit(main())
