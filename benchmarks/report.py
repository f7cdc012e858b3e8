"""The Markdown report: a line per contender, with each target on the line that it is judged against."""

import os
import platform
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.jobs import Faster, Job, MemoryUnder, Quality, Target, TimeUnder
from benchmarks.measure import Measurement
from benchmarks.processes import proc_field, proc_gigabytes

OURS = "polars_fe"
COLUMNS = ["job", "contender", "time", "peak memory", "answer", "polars_fe is", "target", "result"]


class Verdict(NamedTuple):
    contender: str
    ratio: str
    target: str
    met: bool


def machine() -> str:
    processor = proc_field("cpuinfo", "model name") or platform.machine()
    memory = proc_gigabytes("meminfo", "MemTotal")
    hardware = f"{processor}, {os.cpu_count()} cores ({pl.thread_pool_size()} polars threads)"
    hardware += f", {memory:.0f} GB" if memory else ""
    return f"{hardware}; {platform.system()}, Python {platform.python_version()}; {', '.join(_versions())}."


def _versions() -> Iterator[str]:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [OURS, *project["dependencies"], *project["optional-dependencies"]["bench"]]
    for package in dict.fromkeys(re.split(r"[^\w.-]", requirement)[0] for requirement in requirements):
        with suppress(metadata.PackageNotFoundError):
            yield f"{package} {metadata.version(package)}"


def header(titles: list[str] = COLUMNS) -> str:
    return "\n".join([line(titles), line(["---"] * len(titles))])


def judge(target: Target, measured: Mapping[str, Measurement]) -> Verdict | None:
    """None where a figure that the target needs was not measured."""
    ours = measured.get(OURS)
    if ours is None:
        return None
    if isinstance(target, TimeUnder):
        return Verdict(OURS, "", f"≤ {target.seconds:g} s", ours.time <= target.seconds)
    if isinstance(target, Quality):
        return Verdict(OURS, "", f"{target.name} ≥ {target.least:g}", (ours.quality or 0) >= target.least)
    if isinstance(target, MemoryUnder):
        met = ours.memory <= target.gigabytes
        return Verdict(OURS, "", f"≤ {target.gigabytes:g} GB", met) if ours.memory else None
    of = "time" if isinstance(target, Faster) else target.of
    peers = {name: getattr(peer, of) for name, peer in measured.items() if name != OURS}
    rivals = [name for name, figure in peers.items() if figure and name.startswith(target.peer)]
    if not rivals:
        return None
    best = min(rivals, key=peers.__getitem__)
    ratio = getattr(ours, of) / peers[best]
    if isinstance(target, Faster):
        return Verdict(best, _speedup(1 / ratio), f"≥ {target.factor:g} × as fast", 1 / ratio >= target.factor)
    return Verdict(best, f"{ratio:.2f} × its {of}", f"≤ {target.factor:g} × its {of}", ratio <= target.factor)


def lines(
    job: Job, outcomes: Mapping[str, Measurement | str], answers: Mapping[str, bool], *, judged: bool
) -> Iterator[str]:
    """An outcome is a measurement, or the reason that there is none."""
    measured = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Measurement)}
    verdicts = [verdict for target in job.targets if (verdict := judge(target, measured))]
    for name, outcome in outcomes.items():
        title = job.title.format(rows=f"{job.table.rows:,}") if name == OURS else ""
        if isinstance(outcome, str):
            yield line([title, name, "", "", "", "", "", outcome])
            continue
        own = [verdict for verdict in verdicts if verdict.contender == name]
        speedup = _speedup(outcome.time / measured[OURS].time) if name != OURS and OURS in measured else ""
        answer = {True: "agrees", False: "**differs**", None: ""}[answers.get(name)]
        yield line(
            [
                title,
                name,
                (f"{outcome.time:.3g} s" if outcome.time < 1000 else f"{outcome.time / 60:.0f} min")
                + (" (timed once)" if outcome.timed_once else ""),
                f"{outcome.memory:.2f} GB" if outcome.memory else "",
                answer if outcome.quality is None else f"{outcome.quality:.4f}",
                "; ".join(verdict.ratio for verdict in own if verdict.ratio) or speedup,
                "; ".join(verdict.target for verdict in own),
                "; ".join("met" if verdict.met else "**missed**" for verdict in own if judged),
            ]
        )


def _speedup(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f} × as fast"


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
