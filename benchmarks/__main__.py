"""Time polars_fe beside each installed peer, and print a Markdown table.

The exit status is 1 if a contender fails or an answer differs. A missed target is only reported.
"""

import argparse
import importlib
import pkgutil
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

from benchmarks import groups, report
from benchmarks.jobs import Contender, Job
from benchmarks.measure import SLOW_SECONDS, Measurement, measure
from benchmarks.processes import new_process
from benchmarks.report import OURS

FAILED = "**failed**"
METHOD = (
    f"Warm, best of three; a peer that takes over {SLOW_SECONDS} s is timed once. "
    "Memory is the peak RssAnon of the contender's own process, its input included."
)
QUICK_METHOD = "A smoke run on small tables, in one process: its figures mean nothing, and no target is judged."


def parse_arguments() -> argparse.Namespace:
    known = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", default=known, help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="a smoke run on small tables, which judges no timing")
    parser.add_argument("--ours", action="store_true", help="run polars_fe alone, for tuning")
    parser.add_argument("-k", dest="keyword", default="", help="run only the jobs whose title has this text")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in known]:
        parser.error(f"no group is called {unknown[0]!r}; choose from {', '.join(known)}")
    modules = [importlib.import_module(f"{groups.__name__}.{name}") for name in arguments.groups]
    arguments.jobs = [job for module in modules for job in module.JOBS if arguments.keyword in job.title]
    if not arguments.jobs:
        parser.error(f"no job has {arguments.keyword!r} in its title")
    return arguments


def attempt(job: Job, contender: Contender, smoke_process: ProcessPoolExecutor | None) -> Measurement | str:
    """One contender's failure must not cost the rest of a long run."""
    try:
        if smoke_process:
            return measure(job, contender, smoke_process, repeats=1)
        with new_process() as process:
            return measure(job, contender, process, repeats=3)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and contender is not job.ours:
            return f"skipped: {error}"
        traceback.print_exc()
        return FAILED


def run(job: Job, smoke_process: ProcessPoolExecutor | None, *, ours_only: bool) -> bool:
    """Print a job's lines, and say whether everything ran and agreed."""
    if smoke_process:
        job = replace(job, table=job.table.with_rows(max(job.table.rows // 250, 2_000)))
    contenders = {OURS: job.ours, **({} if ours_only else job.peers)}
    outcomes = {name: attempt(job, contender, smoke_process) for name, contender in contenders.items()}
    ours = outcomes[OURS]
    answers = {
        name: outcome.agrees_with(ours)
        for name, outcome in outcomes.items()
        if job.same_answer and name != OURS and isinstance(outcome, Measurement) and isinstance(ours, Measurement)
    }
    print(*report.lines(job, outcomes, answers, judged=not smoke_process), sep="\n", flush=True)
    return all(answers.values()) and all(outcome is not FAILED for outcome in outcomes.values())


def main() -> int:
    arguments = parse_arguments()
    method = QUICK_METHOD if arguments.quick else METHOD
    print(report.machine(), method, report.header(), sep="\n\n", flush=True)
    # Imports would be most of a smoke run's time, so its contenders share a process.
    with new_process() if arguments.quick else nullcontext() as smoke_process:
        sound = [run(job, smoke_process, ours_only=arguments.ours) for job in arguments.jobs]
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main())
