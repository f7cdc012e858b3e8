"""The text of the reference, from the signatures and docstrings. build_site.py makes it a page of the site."""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import polars as pl

import polars_fe as fe
from polars_fe.protocol.verb import COMMON, Docstring
from polars_fe.verbs import PipelineVerbs, Reports

INTRODUCTION = """# Reference

In the examples `pl` is polars, `cs` is `polars.selectors` and `fe` is polars_fe.
On an expression a verb takes no `columns`. The rules that all verbs share are
in [Frames, expressions and pipelines](pipelines.md).

An option that several verbs share is described once on this page, and linked from the others. `help(df.fe.bin_ks)`
shows all the options of a verb in full."""
FITTED_STEP = f"{fe.FittedStep.__doc__} Its methods are under [Fitted steps](#fitted-steps)."
FAMILIES = {
    "Missing values": ("impute_", "flag_missing", "drop_missing"),
    "Cleaning": ("parse_", "clean_", "set_missing", "map_values", "round_values", "keep", "drop"),
    "Outliers": ("outlier_",),
    "Binning": ("bin",),
    "Encoding": ("encode_",),
    "Scaling": ("scale_",),
    "Construction": ("derive", "group_"),
    "Windows": ("window_",),
    "Other tables": ("join_",),
    "Selection": ("select_",),
    "Reduction": ("reduce_",),
    "Scorecards": ("scorecard",),
    "Other verbs": ("",),
}


def public(cls: type) -> list[str]:
    return [name for name in vars(cls) if not name.startswith("_")]


def call(name: str, function: Any) -> str:
    if isinstance(function, property):
        return name
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return f"{name}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}"


def option_list(verb: str, options: dict[str, str], links: dict[tuple[str, str], str]) -> str:
    """`links` leads to each description that the page already has, and gains the new ones."""
    lines: list[str] = []
    shared: dict[str, list[str]] = {}
    for name, text in options.items():
        if (name, text) in links:
            shared.setdefault(links[name, text], []).append(f"`{name}`")
        else:
            links[name, text] = f"[`{verb}`](#{verb})"
            lines.append(f"- `{name}`: {text}")
    for link, names in shared.items():
        lines.append(f"- {', '.join(names)}: see {link}.")
    return "\n".join(lines)


def entry(name: str, function: Any, note: str = "", links: dict[tuple[str, str], str] | None = None) -> str:
    prose, options, example = Docstring.read(inspect.getdoc(function))
    parts = [f"### {name}", f"`{call(name, function)}`", note, prose, option_list(name, options, links or {})]
    return "\n\n".join(filter(None, [*parts, example and f"```pycon\n{example}\n```"]))


def surfaces(verb: str) -> str:
    if hasattr(pl.Expr.fe, verb):
        return "On frames, expressions and pipelines."
    return "On frames and pipelines." if hasattr(pl.DataFrame.fe, verb) else "On pipelines only."


def traits() -> str:
    """Each trait with its default, and with the text that stands under it in the source."""
    prose, _, example = Docstring.read(fe.Traits.__doc__)
    rows = ["| trait | default | meaning |", "|---|---|---|"]
    for field, text in pairwise(ast.parse(inspect.getsource(fe.Traits)).body[0].body):
        if isinstance(field, ast.AnnAssign):
            meaning = " ".join(text.value.value.split())
            rows.append(f"| `{field.target.id}` | `{ast.unparse(field.value)}` | {meaning} |")
    return "\n\n".join(["### fe.Traits", prose, f"```pycon\n{example}\n```", "\n".join(rows)])


def sections() -> Iterator[tuple[str, dict[str, str]]]:
    pipe, frame = fe.Pipeline(), pl.DataFrame().fe
    verbs = sorted(name for cls in PipelineVerbs.__mro__ for name in public(cls))
    methods = [name for cls in fe.Pipeline.__mro__ if cls not in PipelineVerbs.__mro__ for name in public(cls)]
    links = dict.fromkeys(COMMON.items(), "[common options](#common-options)")
    for family, prefixes in FAMILIES.items():
        own = [verb for verb in verbs if verb.startswith(prefixes)]
        verbs = [verb for verb in verbs if verb not in own]
        if own:
            yield family, {verb: entry(verb, getattr(pipe, verb), surfaces(verb), links) for verb in own}
    yield "Reports", {name: entry(name, getattr(frame, name)) for name in [*public(Reports), "report"]}
    for title, prefix, owner, names in [
        ("Pipelines", "Pipeline", fe.Pipeline, methods),
        ("Fitted steps", "step", fe.FittedStep, ["table", "transform", "inverse_transform", *public(fe.FittedStep)]),
        ("Charts", "plot", frame.plot, public(type(frame.plot))),
        ("Functions", "fe", fe, ["auto", "on", "pool", "replacing", "segmented"]),
        ("Dask", "fe.dask", fe.dask, ["fit", "transform"]),
    ]:
        yield title, {f"{prefix}.{name}": entry(f"{prefix}.{name}", getattr(owner, name)) for name in names}
    yield "Classes", {"fe.FittedStep": f"### fe.FittedStep\n\n{FITTED_STEP}", "fe.Traits": traits()}


def reference() -> str:
    index, bodies = ["| family | names |", "|---|---|"], ["## Common options", option_list("", COMMON, {})]
    for title, entries in sections():
        links = (f"[`{name}`](#{re.sub(r'[^a-z_]', '', name.lower())})" for name in entries)
        index.append(f"| {title} | {', '.join(links)} |")
        bodies += [f"## {title}", *entries.values()]
    return "\n\n".join([INTRODUCTION, "\n".join(index), *bodies]) + "\n"
