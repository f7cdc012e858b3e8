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
shows all the options of a verb in full. [Writing a step](architecture.md#writing-a-step) explains the last family."""
FOR_STEPS = [
    *["StatelessStep", "StatisticStep", "KernelStep", "MatrixStep", "OrderedStep", "Dropping", "ColumnStep", "Step"],
    *["Binner", "SupervisedBinner"],
    *["Aggregate", "quantile", "Op", "case", "look_up", "bucketize", "interpolate", "Column"],
    *["Output", "DroppedColumns", "Record", "Fitted", "Role", "Traits"],
]
WITH_MEMBERS = ["Step", "Column", "Output", "DroppedColumns", "Role", "Traits"]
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
    is_called = not inspect.isclass(function) or function in (fe.Pipeline, fe.Config)
    signature = f"`{call(name, function)}`" if is_called else ""
    parts = [f"### {name}", signature, note, prose, option_list(name, options, links or {})]
    return "\n\n".join(filter(None, [*parts, example and f"```pycon\n{example}\n```"]))


def surfaces(verb: str) -> str:
    if hasattr(pl.Expr.fe, verb):
        return "On frames, expressions and pipelines."
    return "On frames and pipelines." if hasattr(pl.DataFrame.fe, verb) else "On pipelines only."


def members(cls: type) -> str:
    """A table of the fields and methods that have a text in the source. That of a field stands under it."""
    rows = ["| member | meaning |", "|---|---|"]
    for node, following in pairwise([*ast.parse(inspect.getsource(cls)).body[0].body, None]):
        match node, following:
            case ast.FunctionDef(name=name), _ if text := ast.get_docstring(node):
                member = name if node.decorator_list else call(name, getattr(cls, name))
            case ast.AnnAssign(target=field, value=default), ast.Expr(value=ast.Constant(value=text)):
                member = " = ".join(ast.unparse(part) for part in (field, default) if part)
            case ast.Assign(targets=[field]), ast.Expr(value=ast.Constant(value=text)):
                member = ast.unparse(field)
            case _:
                continue
        rows.append(f"| `{member}` | {' '.join(text.split())} |")
    return "\n".join(rows)


def exported(name: str) -> str:
    """The entry of a class or a function of `fe`."""
    subject = getattr(fe, name)
    return entry(f"fe.{name}", subject) + (f"\n\n{members(subject)}" if name in WITH_MEMBERS else "")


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
    yield "Classes", {f"fe.{name}": exported(name) for name in ["Pipeline", "FittedStep", "Config", "FeatureError"]}
    check = {"fe.testing.check_step": entry("fe.testing.check_step", fe.testing.check_step)}
    yield "Steps of your own", {f"fe.{name}": exported(name) for name in FOR_STEPS} | check


def reference() -> str:
    index, bodies = ["| family | names |", "|---|---|"], ["## Common options", option_list("", COMMON, {})]
    for title, entries in sections():
        links = (f"[`{name}`](#{re.sub(r'[^a-z_]', '', name.lower())})" for name in entries)
        index.append(f"| {title} | {', '.join(links)} |")
        bodies += [f"## {title}", *entries.values()]
    return "\n\n".join([INTRODUCTION, "\n".join(index), *bodies]) + "\n"
