"""Charts of what a step learned."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_fe.columns.names import as_list
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.monitoring.disclosure import plain_labels
from polars_fe.plot import style
from polars_fe.plot.style import BLUE, GREY, MAX_BARS, MAX_PANELS, RUST, Chart, figure, finished, labels
from polars_fe.protocol.options import Names
from polars_fe.protocol.step import Fitted
from polars_fe.scorecard.card import Card
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.labels import distinct
from polars_fe.steps.binning.pairs import PairBins, span_label
from polars_fe.steps.reduce.linear import Projection
from polars_fe.steps.select.base import Selection

_PANEL_WIDTH = 150


def plot(fitted: Fitted[Any], columns: Names | None = None) -> Chart:
    """See `FittedStep.plot`."""
    return finished(unstyled(fitted, columns))


def unstyled(fitted: Fitted[Any], columns: Names | None = None) -> Chart:
    with error_context(fitted.step.verb):
        match fitted.state:
            case PairBins() as state if columns is None:
                chart = _heat_map(state)
            case BinsByColumn() as state:
                chart = _all_bins(state, columns)
            case Card() as state:
                chart = _points(state, columns)
            case Selection() as state:
                chart = _scores(state.ranking, columns, fitted.step.verb)
                if state.by_penalty is not None:
                    chart = style.Stack(vconcat=[chart, _penalty_path(state.by_penalty)])
                if "cv_score" in state.ranking:
                    chart = style.Stack(vconcat=[chart, _score_by_size(state.ranking)])
            case Projection() as state if columns is None:
                chart = _scree(fitted.table()["component"], state)
            case Projection():
                raise FeatureError("its chart is of components, not of columns; call `plot()` without any")
            case _ if fitted.idle:
                raise FeatureError("matched no column, so it has no chart")
            case _:
                charted = "binners, encode_woe, scorecard, selectors, PCA, SVD and LDA"
                raise FeatureError(f"has no chart, as only {charted} do; `table()` shows what it learned")
    return chart


def information_value(bins: Bins) -> float | None:
    return float(bins.table()["iv"].sum()) if bins.kind == "binary" else None


def bins_chart(bins: Bins, table: pl.DataFrame) -> alt.HConcatChart:
    """A row per bin that has a count in `table`, and a panel each for its share and what it says of the target."""
    table = table.drop("bin", "lower", "upper")
    data = _fullest(table.filter(pl.col("count") > 0) if table["count"].sum() else table)

    def panel(field: str, title: str, form: str, colour: Any, *, named: bool = False) -> alt.LayerChart:
        bars = style.row_chart(data, width=_PANEL_WIDTH, named=named).mark_bar(size=12)
        x = style.across(field, title).axis(format="~%" if "%" in form else "~g", tickCount=3)
        return style.with_figures(bars.encode(x=x, color=colour), f"{field}:Q", form)

    panels = [panel("share", "Share of rows", ".1%", alt.value(GREY), named=True)]
    if bins.kind == "binary":
        panels.append(panel("event_rate", "Event rate", ".1%", alt.value(BLUE)))
        panels.append(panel("woe", "WOE (higher is riskier)", ".2f", style.either("datum.woe > 0", RUST, BLUE)))
    if bins.kind == "continuous":
        panels.append(panel("mean", "Mean of the target", ".4~g", alt.value(BLUE)))
    return alt.HConcatChart(hconcat=panels)


def bins_left_out(bins: Bins) -> str:
    filled = int((bins.counts > 0).sum())
    return style.shown(MAX_BARS, filled, "bins: the fullest")


def _fullest(table: pl.DataFrame) -> pl.DataFrame:
    kept = table.filter(pl.col("count").rank("ordinal", descending=True) <= MAX_BARS)
    return kept.with_columns(label=pl.Series(labels(kept["label"])))


def _chosen(strength: Mapping[str, float], columns: Names | None, most: int) -> tuple[list[str], str]:
    """The columns asked for or else the strongest, and a note if that leaves any out."""
    if columns is None:
        names = sorted(strength, key=lambda name: -strength[name])[:most]
        return names, style.shown(len(names), len(strength), "columns; name others in plot([...])")
    names = list(dict.fromkeys(as_list(columns))) if isinstance(columns, str | list | tuple) else []
    if not 0 < len(names) <= most:
        raise FeatureError(f"`columns` must be a name or a list of 1 to {most} names; got {quote([columns])}")
    for name in names:
        if name not in strength:
            raise FeatureError(f"is not among this step's columns; choose from {quote(strength)}", column=name)
    return names, ""


def _all_bins(state: BinsByColumn, columns: Names | None) -> Chart:
    values = {name: information_value(bins) for name, bins in state.items()}
    names, note = _chosen({name: value or 0 for name, value in values.items()}, columns, MAX_PANELS)
    charts = []
    for name in names:
        value = "" if values[name] is None else f"IV {values[name]:.3f}"
        chart = bins_chart(state[name], plain_labels(state[name]).table())
        charts.append(chart.properties(title=style.heading(name, value, bins_left_out(state[name]))))
    return style.Stack(vconcat=charts, title=style.heading("Bins", note) if note else alt.Undefined)


def _heat_map(state: PairBins) -> Chart:
    """A tile for each cell of the grid, in the colour of its rectangle."""
    ((name, bins),), (first, second) = state.items(), state.axes
    axes = []
    for axis, size in zip(state.axes.values(), state.shape, strict=True):
        axes.append(labels(distinct([span_label(axis, cell, cell + 1) for cell in range(size)])))
    (rows, columns), tiles = axes, []
    for place, (top, bottom, left, right) in enumerate(state.rectangles):
        if bins.counts[place]:
            figures = bins.labels[place], bins.counts[place], bins.rates[place], bins.evidence[place]
            tiles += [(row, column, *figures) for row, column in product(rows[top:bottom], columns[left:right])]
    data = pl.DataFrame(tiles, ["first", "second", "bin", "count", "event_rate", "woe"], orient="row")
    grid = alt.Chart(data, width=alt.Step(64), height=alt.Step(32)).encode(
        x=alt.X("second:N", title=second, sort=columns, axis=alt.Axis(labelAngle=-40)),
        y=alt.Y("first:N", title=first, sort=rows),
        tooltip=["bin", "count", "event_rate", "woe"],
    )
    scale = alt.Scale(range=[BLUE, "white", RUST], domainMid=0, interpolate="rgb")
    colours = grid.mark_rect(opacity=0.7).encode(color=alt.Color("woe:Q", title="WOE", scale=scale))
    rates = grid.mark_text().encode(text=alt.Text("event_rate:Q", format=".1%"))
    title = style.heading(name, f"IV {information_value(bins):.3f}", "The event rate of each cell's bin")
    return alt.LayerChart(layer=[colours, rates], title=title)


def _points(card: Card, columns: Names | None) -> Chart:
    tables = {}
    for name, part in card.characteristics.items():
        tables[name] = replace(part, bins=plain_labels(part.bins)).table().filter(pl.col("count") > 0)
    spans = {name: float(np.ptp(table["points"].to_numpy())) for name, table in tables.items()}
    names, note = _chosen(spans, columns, MAX_PANELS)
    panels = []
    for name in names:
        part = card.characteristics[name]
        neutral = part.base + part.slope * part.bins.neutral
        data = _fullest(tables[name]).select("label", "count", "points", neutral=pl.lit(neutral))
        bars = style.row_chart(data, width=220).mark_bar(size=12)
        bars = bars.encode(
            x=style.across("points", None, scale=alt.Scale(zero=False)),
            x2="neutral:Q",
            color=style.either("datum.points < datum.neutral", RUST, BLUE),
        )
        title = style.heading(name, bins_left_out(part.bins))
        panels.append(
            style.with_figures(bars, "points:Q", ".1f" if part.bins.means is None else ",.4~r").properties(title=title)
        )
    title = style.heading("Points", "Bars start at the points of a bin of average risk", note)
    return style.Grid(concat=panels, columns=2, title=title, resolve=alt.Resolve(scale={"x": "shared"}))


def _scores(ranking: pl.DataFrame, columns: Names | None, verb: str) -> Chart:
    names, note = _chosen(dict(zip(ranking["column"], -ranking["rank"], strict=True)), columns, MAX_BARS)
    kept = ranking.filter(pl.col("column").is_in(names))
    data = kept.select(
        label=pl.Series(labels(kept["column"])),
        score=pl.when(pl.col("score").is_finite()).then("score"),
        text=pl.Series([figure(score) for score in kept["score"]]),
        outcome=pl.when("selected").then(pl.lit("kept")).otherwise(pl.lit("dropped")),
    )
    colour = alt.Color("outcome:N", title=None, scale=alt.Scale(domain=["kept", "dropped"], range=[BLUE, GREY]))
    bars = style.row_chart(data, width=400).mark_bar(size=12)
    bars = bars.encode(x=style.across("score", "Score"), color=colour.legend(orient="bottom"))
    title = style.heading(verb, f"Keeps {ranking['selected'].sum():,} of {ranking.height:,} columns", note)
    return style.own_colours(style.with_figures(bars, "text:N")).properties(title=title)


def _penalty_path(path: pl.DataFrame) -> Chart:
    option = path.columns[0]
    data = path.select("kept", penalty=option)
    line = alt.Chart(data, width=400, height=200).mark_line(color=BLUE, point=alt.OverlayMarkDef(color=BLUE))
    line = line.encode(
        x=alt.X("penalty:Q", title=option, scale=alt.Scale(type="log"), axis=alt.Axis(format="~g")),
        y=alt.Y("kept:Q", title="Columns kept", axis=alt.Axis(format="d", tickMinStep=1)),
        tooltip=["penalty:Q", "kept:Q"],
    )
    note = f"A {'smaller' if option == 'C' else 'larger'} {option} is a stronger penalty"
    return alt.LayerChart(layer=[line], title=style.heading("Columns kept by penalty", note))


def _score_by_size(ranking: pl.DataFrame) -> Chart:
    score, spread = pl.col("cv_score"), pl.col("cv_std")
    data = ranking.select("size", score=score, low=score - spread, high=score + spread).unique("size").sort("size")
    base = alt.Chart(data, width=400, height=200)
    x = alt.X(
        "size:Q", title="Number of columns", axis=alt.Axis(format="d", tickMinStep=1), scale=alt.Scale(zero=False)
    )
    y = alt.Y("score:Q", title="Held-out score", scale=alt.Scale(zero=False))
    band = base.mark_area(color=GREY, opacity=0.3).encode(x=x, y="low:Q", y2="high:Q")
    line = base.mark_line(color=BLUE, point=alt.OverlayMarkDef(color=BLUE)).encode(x=x, y=y, tooltip=data.columns[:2])
    kept = alt.Chart(ranking.select(size=pl.sum("selected"))).mark_rule(color=RUST, strokeDash=[4, 4]).encode(x=x)
    note = "The band is one standard deviation over the folds, and the dashed line the number kept"
    return alt.LayerChart(layer=[line, band, kept], title=style.heading("Score by number of columns", note))


def _scree(names: pl.Series, state: Projection) -> Chart:
    shares = state.variance_ratio
    data = pl.DataFrame({"number": range(1, len(names) + 1), "share": shares, "cumulative": shares.cumsum()})
    base = alt.Chart(data.head(MAX_BARS), width=style.WIDTH, height=240).encode(
        x=alt.X("number:O", title="Component", axis=alt.Axis(labelAngle=0, labelOverlap=True)), tooltip=data.columns
    )
    scale = alt.Scale(domain=[0, 1])
    bars = base.mark_bar().encode(y=alt.Y("share:Q", title="Share of variance", axis=alt.Axis(format="%"), scale=scale))
    line = base.mark_line(color=RUST, point=alt.OverlayMarkDef(color=RUST, aria=False)).encode(y="cumulative:Q")
    note = f"The line is the running total, which reaches {shares.sum():.1%}"
    title = style.heading("Variance by component", note, style.shown(MAX_BARS, len(names), "components"))
    return alt.LayerChart(layer=[bars, line], title=title)
