"""The performance of a card for an amount."""

from collections.abc import Iterator, Mapping

import altair as alt
import polars as pl

from polars_fe.plot import style
from polars_fe.plot.report.blocks import Block, Heading, Paragraph, Together, drawing, table
from polars_fe.plot.report.sample import Sample

FIGURES = ("predicted", "observed", "rmse", "mae", "r2")


def performance(samples: Mapping[str, Sample]) -> Iterator[Block]:
    for name, sample in samples.items():
        if sample.amounts is None or not sample.amounts.overall["observed"].count():
            continue
        lines, bands, segments = *sample.amounts, sample.segments
        lines = lines.with_columns(group=pl.lit("Whole sample"))
        if segments is not None:
            lines = pl.concat([lines, segments.table], how="diagonal_relaxed")
        yield Heading("Errors", name)
        yield table(lines, ("group", segments.title if segments else "", ""), "count", *FIGURES)
        yield Paragraph("R² is the share of the variance that the prediction explains in these rows.", "note")
        points = alt.Chart(bands.select("predicted", "observed").drop_nulls(), width=300, height=220)
        points = points.encode(x=alt.X("predicted:Q", title="Mean prediction", scale=alt.Scale(zero=False)))
        diagonal = points.mark_line(color=style.GREY, strokeDash=[4, 4]).encode(y="predicted:Q")
        observed = alt.Y("observed:Q", title="Mean outcome", scale=alt.Scale(zero=False))
        chart = alt.LayerChart(layer=[points.mark_line(point=True).encode(y=observed), diagonal])
        drawn = drawing(chart, "The mean outcome against the mean prediction of each band in the table below")
        by_band = table(bands, "band", "count", "share", "predicted", "observed")
        yield Together([Heading("Calibration", f"{name}, in the deciles of training"), drawn, by_band])
