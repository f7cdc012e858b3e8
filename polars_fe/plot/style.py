"""The one look of every chart.

It is written into each mark, axis, legend and title, because Altair refuses to combine charts that have a `config`.
"""

from typing import Any

import altair as alt

from polars_fe.plot.look import BLUE, INK, MUTED, RULE, WIDTH, Chart

_FONT = "Helvetica, Arial, sans-serif"
_SPACING = 30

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
    "titleColor": MUTED,
    "titleFont": _FONT,
    "titleFontWeight": "normal",
}
_AXIS = _LEGEND | {
    "domain": False,
    "gridColor": RULE,
    "labelLimit": 190,
    "labelPadding": 6,
    "ticks": False,
    "titleLimit": WIDTH,
}
_BAND_AXIS = _AXIS | {"labelColor": INK}
_NUMBER_AXIS = _AXIS | {"tickCount": 5, "labelFlush": False, "labelSeparation": 8}
_AXES = {"quantitative": _NUMBER_AXIS, "temporal": _AXIS, "nominal": _BAND_AXIS, "ordinal": _BAND_AXIS}


def finished(chart: Chart) -> Chart:
    """Give a chart and all its parts the look, in place. What a part sets for itself stays."""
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
