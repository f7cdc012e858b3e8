"""`pipe.report`: one HTML page with no script and no outside resource."""

import os
from datetime import date
from importlib.resources import files

import jinja2

from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError, optional
from polars_fe.plot.report import findings, model_sections, sample_sections
from polars_fe.plot.report.model import Model
from polars_fe.plot.report.sample import measure
from polars_fe.plot.text import printable
from polars_fe.reports.grouping import By
from polars_fe.runtime.frames import Frame, check_frame
from polars_fe.step.options import checked
from polars_fe.storage.file import write_atomically
from polars_fe.version import VERSION


def write(
    chain: Chain, path: str | os.PathLike[str], frame: Frame | None, *, by: By, title: str | None, history: Frame | None
) -> None:
    """See `Pipeline.report`."""
    optional("vl_convert", extra="plot")
    by, title = checked(write, "by", by), checked(write, "title", title)
    if frame is not None:
        check_frame(frame)
    elif by is not None:
        raise FeatureError("`by` groups the rows of `frame`; give a frame too")
    model = Model.of(chain)
    sample = None if frame is None else measure(model, frame, by, history)
    sections = {
        "Summary": findings.summary(model, sample),
        "Scorecard": model_sections.scorecard(model),
        "Performance": sample_sections.performance(model, sample),
        "Stability": sample_sections.stability(model, sample),
        "Bins": model_sections.bins(model),
        "Steps": model_sections.steps(model),
    }
    page = _template().render(
        title=title or ("Scorecard report" if model.card else "Pipeline report"),
        origin=f"Written on {date.today().isoformat()} by polars_fe {VERSION}",
        sections={name: blocks for name, parts in sections.items() if (blocks := list(parts))},
    )
    write_atomically(path, page)


def _template() -> jinja2.Template:
    """Whatever it prints is escaped, except the SVG of charts, whose text Vega has escaped."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))
