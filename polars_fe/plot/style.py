"""The one look of every chart: colours, sizes, shared pieces, and names and numbers as people read them.

Data always has fixed field names, and users' names go only in values and titles, because Vega-Lite reads dots,
brackets and quotes in a field name as a path.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_fe.steps.binning.labels import MISSING, distinct, level_text

Chart = alt.Chart | alt.LayerChart | alt.HConcatChart | alt.VConcatChart | alt.ConcatChart | alt.FacetChart

INK, MUTED, RULE = "#1f2933", "#616e7c", "#e4e7eb"
BLUE, RUST, GREY = "#2f5d8a", "#b9532f", "#b4bec9"

MAX_BARS = 50
MAX_PANELS = 24
WIDTH = 480
ROW_HEIGHT = 20

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_FONT = "Helvetica, Arial, sans-serif"
_SPACING = 30
_LINE_LENGTH, _LINE_HEIGHT, _USUAL_LINES = 36, 13, 4

# With `aria`, Vega-Lite would paste titles into the expressions that describe each mark.
_MARK = {"aria": False, "color": BLUE}
_TEXT = _MARK | {"color": INK, "font": _FONT, "fontSize": 10}
_TITLE = {
    "anchor": "start",
    "color": INK,
    "font": _FONT,
    "fontSize": 13,
    "subtitleColor": MUTED,
    "subtitleFont": _FONT,
    "subtitleFontSize": 11,
}
_LEGEND = {
    "aria": False,
    "labelColor": MUTED,
    "labelFont": _FONT,
    "labelFontSize": 11,
    "labelLimit": 0,
    "titleColor": MUTED,
    "titleFont": _FONT,
    "titleFontWeight": "normal",
    "titleLimit": 0,
}
_AXIS = _LEGEND | {
    "domain": False,
    "gridColor": RULE,
    "labelPadding": 6,
    "ticks": False,
}
_BAND_AXIS = _AXIS | {"labelColor": INK}
_NUMBER_AXIS = _AXIS | {"tickCount": 5, "labelFlush": False, "labelSeparation": 8}
_AXES = {"quantitative": _NUMBER_AXIS, "temporal": _AXIS, "nominal": _BAND_AXIS, "ordinal": _BAND_AXIS}


class Stack(alt.VConcatChart):
    """Panels one under another. Altair's own `&` would put the next chart among them, under their title and axes."""

    def __and__(self, other: Any) -> Any:
        return alt.vconcat(self, other)


class Grid(alt.ConcatChart):
    """Panels in rows, which likewise stay together under `|`."""

    def __or__(self, other: Any) -> Any:
        return alt.hconcat(self, other)


def own_colours(chart: alt.LayerChart) -> alt.LayerChart:
    """The chart with a colour scale of its own. Charts that are combined would otherwise merge theirs."""
    resolved: alt.LayerChart = chart.resolve_scale(color="independent")
    return resolved


def title_text(text: str) -> str:
    """With a space, which is not drawn: Vega reads a title that is just "if" or "constructor" as code, and fails."""
    return f"{printable(text)} "


def heading(text: str, *notes: str) -> alt.Title:
    return alt.Title(title_text(text), subtitle=[printable(note) for note in notes if note] or alt.Undefined)


def rows(labels: Sequence[str], *, named: bool = True) -> alt.Y:
    """A row for each value of the field `label`, in this order."""
    axis = alt.Axis(title=None, minExtent=_room(min(max(map(len, labels), default=0), _LINE_LENGTH))) if named else None
    return alt.Y("label:N", scale=alt.Scale(domain=list(labels)), axis=axis)


def _room(letters: int) -> int:
    """The width for labels of this length, also in a reader's font that is wider than the one they were measured in."""
    return max(120, 7 * letters)


def wrapped_rows(labels: Sequence[str], *, named: bool = True) -> tuple[alt.Y, int]:
    """`rows` whose long labels run over several lines, and the height that they need."""
    length = max(_LINE_LENGTH, max(map(len, labels), default=0) // _USUAL_LINES)
    line, y = f"(.{{1,{length}}})( |$)|(.{{{length}}})", rows(labels, named=named)
    lines = max((len(re.findall(line, label)) for label in labels), default=1)
    if named and lines > 1:
        broken = f"split(trim(replace(datum.value, regexp('{line}', 'gu'), '$1$3\\n')), '\\n')"
        centred = alt.ExprRef(expr=f"(1 - length({broken})) * {_LINE_HEIGHT / 2}")
        y = y.axis(
            title=None, minExtent=_room(length), labelExpr=broken, labelLineHeight=_LINE_HEIGHT, labelOffset=centred
        )
    return y, (ROW_HEIGHT + _LINE_HEIGHT * max(lines - 1, 0)) * len(labels)


def row_chart(data: pl.DataFrame, *, width: int = WIDTH, named: bool = True) -> alt.Chart:
    """The base of a chart with a row per `label`, whose tooltip has every field."""
    tooltip = [f"{name}:{'Q' if dtype.is_numeric() else 'N'}" for name, dtype in data.schema.items() if name != "text"]
    y, height = wrapped_rows(data["label"].to_list(), named=named)
    return alt.Chart(data, width=width, height=height).encode(y=y, tooltip=tooltip)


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


def printable(text: str) -> str:
    """With control characters spelled out: SVG cannot hold some, and others would hide or reverse their neighbours."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def labels(texts: Iterable[str]) -> list[str]:
    """Printable and distinct labels for an axis, on which equal ones would share a place."""
    return distinct([printable(text) for text in texts])


def level(value: object) -> str:
    """A level's label. Bins quote "other" to tell it from their pool, which a chart of a frame does not have."""
    return MISSING if value is None else "other" if value == "other" else level_text(value)


def figure(value: float | None) -> str:
    """A number of unknown size, to about four digits."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def finished(chart: Chart) -> Chart:
    """Give a chart and all its parts the look, in place. What a part sets for itself stays.

    The look goes into each mark, axis, legend and title, because Altair refuses to combine charts that have a `config`.
    """
    if chart["title"] is not alt.Undefined:
        chart["title"] = alt.Title(**(_TITLE | chart["title"].to_dict(validate=False)))
    if isinstance(chart, alt.Chart | alt.LayerChart):
        _fill(chart, "view", {"stroke": None})
        _style_layers(chart)
    else:
        chart["spacing"] = _SPACING
        for panel in _panels(chart):
            finished(panel)
    return chart


def _panels(chart: Chart) -> Any:
    if isinstance(chart, alt.ConcatChart):
        return chart.concat
    return chart["hconcat" if isinstance(chart, alt.HConcatChart) else "vconcat"]


def _style_layers(chart: Any) -> None:
    if isinstance(chart, alt.LayerChart):
        for layer in chart.layer:
            _style_layers(layer)
        return
    mark: Any = chart.mark
    chart.mark = mark = {"type": mark} if isinstance(mark, str) else mark
    _fill(chart, "mark", _TEXT if mark["type"] == "text" else _MARK)
    for channel in (chart.encoding.x, chart.encoding.y):
        if isinstance(channel, alt.X | alt.Y):
            field: Any = channel.to_dict(validate=False)
            _fill(channel, "axis", _AXES[field["type"]])
    if isinstance(chart.encoding.color, alt.Color):
        _fill(chart.encoding.color, "legend", _LEGEND)


def _fill(owner: Any, part: str, defaults: dict[str, Any]) -> None:
    given = owner[part]
    if given is None:  # A hidden axis.
        return
    own = {} if given is alt.Undefined else given if isinstance(given, dict) else given.to_dict(validate=False)
    owner[part] = defaults | own
