"""Showing a pipeline, as text and in a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import polars as pl

from polars_fe.engine.recipe import Recipe
from polars_fe.protocol.call import Call, step_names
from polars_fe.protocol.step import Fitted

_MOST_NAMES = 12
_MOST_CHARACTERS = 300


def as_text(recipe: Recipe) -> str:
    lines = [_title(recipe)]
    for place, each in enumerate(recipe.members):
        call = Call(each.step, each.columns or None) if isinstance(each, Fitted) else each
        lines += textwrap.wrap(f"  {place}: {call!r}", 100, subsequent_indent=" " * 7, max_lines=4)
    return "\n".join(lines)


def as_html(recipe: Recipe, lists: Mapping[str, Sequence[str]]) -> str:
    """A table of the steps, and under it each of the `lists` of columns, by its title."""
    members = recipe.members
    rows = [_row("th", ["", "step", "options", "reads", "writes", "removes"])]
    for place, (name, each) in enumerate(zip(step_names([each.step for each in members]), members, strict=True)):
        options = repr(each.step).removeprefix(f"{each.step.verb}(").removesuffix(")")
        rows.append(_row("td", [str(place), name, options, *_columns(each)]))
    parts = [f"<p><strong>{escape(_title(recipe))}</strong></p>", f"<table>{''.join(rows)}</table>"]
    for title, names in lists.items():
        listed = escape(_listed(names, 200))
        parts.append(f"<details><summary>{title}: {len(names):,}</summary><code>{listed}</code></details>")
    # The classes keep a notebook from reading text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _title(recipe: Recipe) -> str:
    notes = ["not fitted" if recipe.fitted is None else "fitted", recipe.declared.describe()]
    return f"Pipeline ({', '.join(filter(None, notes))})"


def _columns(member: Fitted[object] | Call) -> list[str]:
    """The columns that a step reads, writes and removes. Before the fit only its choice is known."""
    if isinstance(member, Call):
        return [_listed(member.step.roles.inputs([])) if member.columns is None else repr(member.columns), "", ""]
    reads = [] if member.idle else member.step.roles.inputs(member.columns)
    stay = member.layout(dict.fromkeys(reads, pl.Null()))
    written = [output.name for output in member.outputs]
    return [_listed(reads), _listed(written), _listed([name for name in reads if name not in stay])]


def _listed(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    return ", ".join([*names[:most], f"and {len(names) - most:,} more"] if len(names) > most else names)


def _row(tag: str, cells: Sequence[str]) -> str:
    short = [text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..." for text in cells]
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in short) + "</tr>"
