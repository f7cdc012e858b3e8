"""`df.fe.plot`: charts of a frame. Each counts every row in polars and hands Altair a small table."""

import math
from typing import Annotated, Any

import altair as alt
import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import ANYTHING, DATES, NUMBERS, NUMBERS_AND_FLAGS, TEXT, Kind
from polars_fe.columns.names import Columns, check_kinds, resolve_some
from polars_fe.errors import FeatureError
from polars_fe.evaluation import associations as matrices
from polars_fe.evaluation.grouping import By
from polars_fe.plot import counting, style
from polars_fe.plot.counting import Cells, ChartGroups
from polars_fe.plot.style import BLUE, GREY, MAX_BARS, MAX_PANELS, RUST, WIDTH, Chart, counted, finished, labels
from polars_fe.protocol.options import Within
from polars_fe.protocol.verb import report
from polars_fe.runtime.frames import Frame, collect
from polars_fe.steps.numerics.pairwise import Correlation

_COLOURS = [
    BLUE,
    "#e08a1e",
    "#3a9d7c",
    RUST,
    "#8a63b8",
    "#62b5e5",
    "#d977a8",
    "#7a5a3a",
    "#a5b82e",
    style.INK,
    GREY,
    "#e6c700",
]
_MAX_GROUPS = len(_COLOURS)
_MAX_POINTS = 5000
_MAX_CORRELATED = 60
_GRID_SIDE = 64
_ROOM_FOR_FIGURES = 16


def missing(frame: Frame, columns: Columns | None = None) -> Chart:
    """The share of each column that is null or NaN, worst first. Of over 50 columns it shows the worst 50.

    `columns` are names or a selector; by default, all columns.

    >>> pl.DataFrame({"a": [1, None], "b": [1, 2]}).fe.plot.missing().data["share"].to_list()
    [0.5, 0.0]
    """
    chosen = _columns(frame, cs.all() if columns is None else columns, ANYTHING)
    gaps = (x.missing.sum().alias(str(place)) for place, x in enumerate(chosen))
    rows, *counts = collect(frame.lazy().select(pl.len(), *gaps), streaming=True).row(0)
    if not rows:
        raise FeatureError("the frame has no rows to count")
    shares = [count / rows for count in counts]
    data = pl.DataFrame({"label": labels(x.name for x in chosen), "missing": counts, "share": shares})
    data = data.sort("missing", descending=True, maintain_order=True).head(MAX_BARS)
    bars = style.row_chart(data, width=400).mark_bar(size=12)
    bars = bars.encode(x=style.across("share", "Share of rows", "%", scale=alt.Scale(domain=[0, 1])))
    note = f"{sum(map(bool, counts)):,} of {counted(len(counts), 'column')} with gaps, in {counted(rows, 'row')}"
    title = style.heading("Missing values", note, style.shown(MAX_BARS, len(counts), "columns: the worst"))
    return finished(style.with_figures(bars, "share:Q", ".3~p").properties(title=title))


def distribution(
    frame: Frame, column: Columns, *, by: By = None, bins: Annotated[int, Within(1, 400)] = 40, density: bool = False
) -> Chart:
    """A histogram of numbers or dates, or bars for the levels of text and Booleans, as shares of the rows.

    `column` is a name. A list or a selector compares several columns on the same axes, as before and after a fill.
    `by` takes columns or expressions. Each column and group gets a panel, and there may be 12 in all.
    `bins` is about the most bars of a histogram, whose edges are round. Levels past the `bins` commonest share a bar.
    `density=True` draws smooth curves in one panel, in place of bars: the Gaussian kernel density of the finite values
    of each column and group, with Scott's bandwidth, as in `scipy.stats.gaussian_kde`.

    >>> pl.DataFrame({"x": [1, 1, 2, 7]}).fe.plot.distribution("x", bins=2).data.select("lower", "count").rows()
    [(0.0, 3), (5.0, 1)]
    """
    kinds = NUMBERS | DATES if density else NUMBERS_AND_FLAGS | TEXT | DATES
    chosen = _columns(frame, column, kinds, most=_MAX_GROUPS)
    groups, x, noun = ChartGroups.of(frame, by, most=_MAX_GROUPS), chosen[0], "row"
    if len(chosen) > 1:
        (groups, x), noun = counting.stacked(groups, chosen), "value"
        if groups.table.height > _MAX_GROUPS:
            problem = f"{len(chosen)} columns in each group of `by` make {groups.table.height} distributions"
            raise FeatureError(f"{problem}, over the limit of {_MAX_GROUPS}. Choose fewer")
    title, compared = _titled(x.name, groups), bool(groups.title) or len(chosen) > 1
    if density:
        return _curves(groups, x, title, noun, compared=compared)
    if counting.has_levels(x):
        data, levels = counting.level_counts(groups, x, bins)
        rows, height = style.wrapped_rows(levels)
        bars = alt.Chart(width=WIDTH, height=height).mark_bar(size=12)
        bars = bars.encode(x=style.across("share", "Share of rows", "~%"), y=rows)
    else:
        cells = Cells.of(groups.plan, x, bins)
        data = counting.histogram(groups, cells)
        bars = alt.Chart(width=WIDTH, height=110 if compared else 240).mark_rect(stroke="white", strokeWidth=0.5)
        bars = bars.encode(
            x=alt.X("lower", **_axis(x, cells)).title(None),
            x2="upper",
            y=alt.Y("share:Q", title="Share of rows", axis=alt.Axis(format="~%")),
            y2=alt.datum(0),
        )
    data = data.with_columns(share=pl.col("count") / pl.col("rows"))
    bars = bars.encode(tooltip=["count:Q", alt.Tooltip("share:Q", format=".2%")])
    heading = style.heading(title, _drawn(int(data["count"].sum()), groups, noun))
    if not compared:
        return finished(bars.properties(data=data, title=heading))
    chart = style.Stack(vconcat=_panels(bars, data, groups), title=heading)
    return finished(chart.resolve_scale(x="shared", y="shared"))


def box(frame: Frame, columns: Columns, *, by: By = None) -> Chart:
    """Box plots of up to 24 columns, each on its own axis, with a box for each of up to 50 groups of `by`.

    Quartiles are exact and linear, of the finite values. Whiskers end at the last value within 1.5 IQR of the box.
    Values beyond them are counted at the right, and only the least and the greatest are drawn.

    `columns` are names or a selector. `by` takes columns or expressions.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 50]}).fe.plot.box("x").data.select("median", "high", "outliers").row(0)
    (3.0, 4.0, 1)
    """
    chosen = _columns(frame, columns, NUMBERS, most=MAX_PANELS)
    groups = ChartGroups.of(frame, by, most=MAX_BARS)
    panels = [_boxes(counting.boxes(groups, x), x.name, named=bool(groups.title)) for x in chosen]
    note = "Dots are the least and the greatest value; the count of outliers is at the right"
    title = style.heading(f"Quartiles by {groups.title}" if groups.title else "Quartiles", note)
    return finished(style.Stack(vconcat=panels, title=title))


def scatter(frame: Frame, x: str, y: str, *, by: By = None) -> Chart:
    """Two columns of numbers or dates against each other: `x` across, and `y` up.

    Up to 5,000 rows are a point each. More are all counted in a grid, whose cells are darker the more they hold.
    `by` takes columns or expressions, for up to 12 groups. Each group gets a colour of points, or a grid of its own.

    >>> pl.DataFrame({"a": [1, 2, None], "b": [3, 4, 5]}).fe.plot.scatter("a", "b").data.rows()
    [(1.0, 3.0), (2.0, 4.0)]
    """
    (first,), (second,) = (_columns(frame, name, NUMBERS | DATES) for name in (x, y))
    groups = ChartGroups.of(frame, by, most=_MAX_GROUPS)
    few = int(groups.table["rows"].sum()) <= _MAX_POINTS
    # The grids of all groups together have about as many cells as a single grid.
    side = _GRID_SIDE if few else round(_GRID_SIDE / math.sqrt(groups.table.height))
    across, up = Cells.of(frame, first, side), Cells.of(frame, second, side)
    axes = {"x": alt.X("x", **_axis(first, across, padded=few)), "y": alt.Y("y", **_axis(second, up, padded=few))}
    data = counting.points(groups, across, up) if few else counting.grid(groups, across, up)
    drawn = data.height if few else int(data["count"].sum())
    title = style.heading(_titled(f"{y} against {x}", groups), _drawn(drawn, groups))
    whole = {"width": WIDTH, "height": 360, "title": title}
    if few and not groups.title:
        dots = alt.Chart(data.drop("group")).mark_circle(size=18, opacity=0.45)
        return finished(dots.encode(**axes).properties(**whole))
    if few:
        dots = alt.Chart(data).mark_circle(size=24, opacity=0.7)
        dots = dots.encode(**axes, color=_colours(groups), tooltip=["group:N"])
        return finished(style.own_colours(alt.LayerChart(layer=[dots])).properties(**whole))
    shade = alt.Color("count:Q", title="Rows", scale=alt.Scale(type="log", range=["#cfdcea", "#12304f"]))
    cells = alt.Chart(data.drop("group")).mark_rect().encode(**axes, x2="x2", y2="y2", color=shade, tooltip=["count:Q"])
    if not groups.title:
        return finished(style.own_colours(alt.LayerChart(layer=[cells])).properties(**whole))
    panels = _panels(cells.properties(width=WIDTH // 2, height=180), data, groups)
    grids = style.Grid(concat=panels, columns=2, title=title).resolve_scale(color="shared")
    # The outer chart keeps these shades apart from the colours of a chart beside it.
    return finished(style.Stack(vconcat=[grids]).resolve_scale(color="independent"))


def correlations(frame: Frame, columns: Columns | None = None, *, method: Correlation = "pearson") -> Chart:
    """A heat map of `df.fe.correlations`, for up to 60 `columns`: by default, all numbers.

    `method` is "pearson" for straight lines, or "spearman" or "kendall" for any steady rise or fall.

    >>> pl.DataFrame({"a": [1, 2, 3], "b": [1, 3, 2]}).fe.plot.correlations().data["r"].round(9).to_list()
    [1.0, 0.5, 0.5, 1.0]
    """
    chosen = _columns(frame, cs.numeric() if columns is None else columns, NUMBERS_AND_FLAGS, most=_MAX_CORRELATED)
    matrix = matrices.correlations(frame, [x.name for x in chosen], method=method)
    names = labels(x.name for x in chosen)
    cells = []
    for name, row in zip(names, matrix.rows(), strict=True):
        cells += [(name, other, r) for other, r in zip(names, row[1:], strict=True)]
    data = pl.DataFrame(cells, {"label": pl.String, "other": pl.String, "r": pl.Float64}, orient="row")
    side = len(names) * (36 if len(names) <= _ROOM_FOR_FIGURES else 14)
    other = alt.X("other:N", title=None, scale=alt.Scale(domain=names), axis=alt.Axis(labelAngle=-45))
    base = alt.Chart(data, width=side, height=side).encode(x=other, y=style.rows(names), tooltip=data.columns)
    scale = alt.Scale(domain=[-1, 0, 1], range=[RUST, "#f7f7f7", BLUE], interpolate="lab")
    layers = [base.mark_rect(stroke="white").encode(color=alt.Color("r:Q", title=None, scale=scale))]
    if len(names) <= _ROOM_FOR_FIGURES:
        ink = style.either("abs(datum.r) > 0.6", "white", style.INK)
        unless_null = alt.when("isValid(datum.r)").then(alt.value(1)).otherwise(alt.value(0))
        layers.append(base.mark_text().encode(text=alt.Text("r:Q", format=".2f"), color=ink, opacity=unless_null))
    title = style.heading(f"{method.capitalize()} correlations")
    return finished(style.own_colours(alt.LayerChart(layer=layers, title=title)))


class Plots:
    """Altair charts of a DataFrame or LazyFrame. They read the data when called, and never sample it."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    missing = report(missing)
    distribution = report(distribution)
    box = report(box)
    scatter = report(scatter)
    correlations = report(correlations)


def _columns(frame: Frame, columns: Columns, kinds: frozenset[Kind], most: int | None = None) -> list[Column]:
    schema = frame.collect_schema()
    names = resolve_some(columns, schema)
    if most is not None and len(names) > most:
        raise FeatureError(f"draws at most {most} columns; got {len(names):,}. Choose fewer")
    check_kinds(names, schema, kinds)
    return [Column.of(name, schema) for name in names]


def _axis(x: Column, cells: Cells, *, padded: bool = False) -> dict[str, Any]:
    """Dates come as milliseconds of local time, which a UTC scale shows unshifted."""
    dated = x.dtype.is_temporal()
    scale = alt.Scale(type="utc" if dated else "linear", domain=cells.edges[[0, -1]].tolist(), nice=False)
    if padded:  # So that no point sits on the border.
        scale["padding"] = 8
    kind = "temporal" if dated else "quantitative"
    return {"type": kind, "scale": scale, "title": style.title_text(x.name), "axis": alt.Axis(tickCount=7)}


def _drawn(drawn: int, groups: ChartGroups, noun: str = "row") -> str:
    rows = int(groups.table["rows"].sum())
    return counted(rows, noun) + (f", of which {rows - drawn:,} missing or infinite" if drawn < rows else "")


def _titled(subject: str, groups: ChartGroups) -> str:
    return f"{subject} by {groups.title}" if groups.title else subject


def _colours(groups: ChartGroups) -> alt.Color:
    names = groups.table["group"].to_list()
    scale = alt.Scale(domain=names, range=_COLOURS[: len(names)])
    title = style.title_text(groups.title) if groups.title else None
    return alt.Color("group:N", title=title, scale=scale, legend=alt.Legend(symbolOpacity=1))


def _panels(marks: alt.Chart, data: pl.DataFrame, groups: ChartGroups) -> list[alt.Chart]:
    panels = []
    for group, rows in groups.table.select("group", "rows").iter_rows():
        title = alt.Title(f"{group} ({counted(rows, 'row')})", fontSize=11)
        panels.append(marks.properties(data=data.filter(group=group), title=title))
    return panels


def _curves(groups: ChartGroups, x: Column, title: str, noun: str, *, compared: bool) -> Chart:
    cells = Cells.of(groups.plan, x, _GRID_SIDE)
    data, dated = counting.densities(groups, cells), x.dtype.is_temporal()
    if dated:
        data = data.with_columns(pl.col("density") * counting.MILLISECONDS_A_DAY)
    counts = data.unique("group")["count"]
    if len(counts) == groups.table.height:
        note = _drawn(int(counts.sum()), groups, noun)
    else:
        note = style.shown(len(counts), groups.table.height, "curves: the others lack two different values")
    lines = alt.Chart(data.select("group", "x", "density")).mark_line(strokeWidth=2)
    lines = lines.encode(
        x=alt.X("x", **_axis(x, cells)).title(None),
        y=alt.Y("density:Q", title="Density, per day" if dated else "Density"),
    )
    lines = lines.encode(color=_colours(groups), tooltip=["group:N"]) if compared else lines
    chart = alt.LayerChart(layer=[lines], width=WIDTH, height=240, title=style.heading(title, note))
    return finished(style.own_colours(chart))


def _boxes(figures: pl.DataFrame, name: str, *, named: bool) -> alt.LayerChart:
    base = style.row_chart(figures.rename({"group": "label"}), named=named)

    def at(field: str) -> alt.X:
        return style.across(field, None, scale=alt.Scale(zero=False))

    whiskers = base.mark_rule(color=style.MUTED).encode(x=at("low"), x2="high:Q")
    marks = [
        base.mark_bar(size=12, color=GREY).encode(x=at("q1"), x2="q3:Q"),
        base.mark_tick(size=14, thickness=2, opacity=1).encode(x=at("median")),
        *(base.mark_circle(size=20, color=RUST, opacity=1).encode(x=at(end)) for end in ("min", "max")),
    ]
    layers = [style.with_figures(whiskers, "outliers:Q", ","), *marks]
    return alt.LayerChart(layer=layers, title=alt.Title(style.title_text(name), fontSize=11))
