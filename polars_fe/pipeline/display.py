"""Showing a pipeline, as text and in a notebook."""

import textwrap
from collections.abc import Sequence
from html import escape

import polars as pl

from polars_fe.pipeline.columns import ColumnLists
from polars_fe.step.call import Call, step_names
from polars_fe.step.protocol import Fitted

_MOST_NAMES = 12
_MOST_CHARACTERS = 300


class Display(ColumnLists):
    def __repr__(self) -> str:
        lines = [self._title]
        for place, each in enumerate(self._members):
            call = Call(each.step, each.columns or None) if isinstance(each, Fitted) else each
            lines += textwrap.wrap(f"  {place}: {call!r}", 100, subsequent_indent=" " * 7, max_lines=4)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        members = self._members
        rows = [_row("th", ["", "step", "options", "reads", "writes", "removes"])]
        for place, (name, each) in enumerate(zip(step_names([each.step for each in members]), members, strict=True)):
            options = each.step.describe().removeprefix(f"{each.step.verb}(").removesuffix(")")
            rows.append(_row("td", [str(place), name, options, *_columns(each)]))
        parts = [f"<p><strong>{escape(self._title)}</strong></p>", f"<table>{''.join(rows)}</table>"]
        if self._fitted is not None:
            for title, names in [("Inputs", self.inputs), ("Features", self.features)]:
                listed = escape(_listed(names, 200))
                parts.append(f"<details><summary>{title}: {len(names):,}</summary><code>{listed}</code></details>")
        # The classes keep a notebook from reading text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    @property
    def _title(self) -> str:
        notes = ["not fitted" if self._fitted is None else "fitted", self._declared.describe()]
        return f"Pipeline ({', '.join(filter(None, notes))})"


def _columns(member: Fitted[object] | Call) -> list[str]:
    """Those that a step reads, writes and removes. Before the fit only its choice is known."""
    if isinstance(member, Call):
        return [_listed(member.step.input_columns([])) if member.columns is None else repr(member.columns), "", ""]
    reads = [] if member.idle else member.step.input_columns(member.columns)
    stay = member.layout(dict.fromkeys(reads, pl.Null()))
    written = [output.name for output in member.outputs]
    return [_listed(reads), _listed(written), _listed([name for name in reads if name not in stay])]


def _listed(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    return ", ".join([*names[:most], f"and {len(names) - most:,} more"] if len(names) > most else names)


def _row(tag: str, cells: Sequence[str]) -> str:
    short = [text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..." for text in cells]
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in short) + "</tr>"
