"""The colours, sizes and pieces that charts share.

Data always has fixed field names, and users' names go only in values and titles, because Vega-Lite reads dots,
brackets and quotes in a field name as a path.
"""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_fe.plot.text import printable

Chart = alt.Chart | alt.LayerChart | alt.HConcatChart | alt.VConcatChart | alt.ConcatChart | alt.FacetChart

INK, MUTED, RULE = "#1f2933", "#616e7c", "#e4e7eb"
BLUE, RUST, GREY = "#2f5d8a", "#b9532f", "#b4bec9"

MAX_BARS = 50
MAX_PANELS = 24
WIDTH = 480
ROW_HEIGHT = 20


class Stack(alt.VConcatChart):
    """Panels one under another. Altair's own `&` would put the next chart among them, under their title and axes."""

    def __and__(self, other: Any) -> Any:
        return alt.vconcat(self, other)


class Grid(alt.ConcatChart):
    """Panels in rows, which likewise stay together under `|`."""

    def __or__(self, other: Any) -> Any:
        return alt.hconcat(self, other)


def own_colours(chart: alt.LayerChart) -> alt.LayerChart:
    """Charts that are combined would otherwise merge their colour scales."""
    resolved: alt.LayerChart = chart.resolve_scale(color="independent")
    return resolved


def title_text(text: str) -> str:
    """With a space, which is not drawn: Vega reads a title that is just "if" or "constructor" as code, and fails."""
    return f"{printable(text)} "


def heading(text: str, *notes: str) -> alt.Title:
    return alt.Title(title_text(text), subtitle=[printable(note) for note in notes if note] or alt.Undefined, limit=640)


def rows(labels: Sequence[str], *, named: bool = True) -> alt.Y:
    """A row for each value of the field `label`, in this order."""
    return alt.Y(
        "label:N", scale=alt.Scale(domain=list(labels)), axis=alt.Axis(title=None, minExtent=120) if named else None
    )


def row_chart(data: pl.DataFrame, *, width: int = WIDTH, named: bool = True) -> alt.Chart:
    """The base of a chart with a row per `label`, whose tooltip has every field."""
    tooltip = [f"{name}:{'Q' if dtype.is_numeric() else 'N'}" for name, dtype in data.schema.items() if name != "text"]
    base = alt.Chart(data, width=width, height=ROW_HEIGHT * data.height)
    return base.encode(y=rows(data["label"].to_list(), named=named), tooltip=tooltip)


def with_figures(marks: alt.Chart, field: str, form: str = "") -> alt.LayerChart:
    """A row chart, with the values of a field in a column at its right."""
    text = alt.Text(field, format=form) if form else alt.Text(field)
    figures = alt.Chart(marks.data).mark_text(align="right", dx=42)
    return alt.LayerChart(layer=[marks, figures.encode(x=alt.value("width"), y=marks.encoding.y, text=text)])


def across(field: str, title: str | None, form: str = "", **options: Any) -> alt.X:
    """A quantity along the x axis."""
    return alt.X(f"{field}:Q", title=title, axis=alt.Axis(format=form or alt.Undefined), stack=None, **options)


def either(test: str, yes: str, no: str) -> Any:
    """One of two colours, by a Vega expression of our own."""
    return alt.when(test).then(alt.value(yes)).otherwise(alt.value(no))


def shown(kept: int, whole: int, what: str) -> str:
    """A note that says what a chart leaves out, if anything."""
    return f"Showing {kept:,} of {whole:,} {what}" if kept < whole else ""
