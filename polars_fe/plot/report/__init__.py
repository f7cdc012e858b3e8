"""`pipe.report`: one HTML page with no script and no outside resource."""

import os
from collections.abc import Callable, Mapping
from datetime import date
from hashlib import sha256
from importlib.resources import files

import jinja2

from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError, optional
from polars_fe.evaluation.grouping import By
from polars_fe.plot.report import findings, model_sections, sample_sections
from polars_fe.plot.report.model import Model
from polars_fe.plot.report.sample import measure
from polars_fe.plot.style import printable
from polars_fe.protocol.options import checked
from polars_fe.runtime.frames import Frame
from polars_fe.scorecard.samples import check_samples
from polars_fe.storage.file import file_bytes, write_atomically
from polars_fe.version import VERSION


def write(
    chain: Chain,
    path: str | os.PathLike[str],
    frame: Frame | Mapping[str, Frame] | None,
    *,
    by: By,
    period: By,
    title: str | None,
    notes: str | None,
    history: Frame | None,
) -> None:
    """See `Pipeline.report`."""
    optional("vl_convert", extra="plot")
    by, period = checked(write, "by", by), checked(write, "period", period)
    title, notes = checked(write, "title", title), checked(write, "notes", notes)
    frames = {} if frame is None else frame if isinstance(frame, Mapping) else {"sample": frame}
    if frame is not None:
        check_samples(frames)
    elif by is not None or period is not None:
        raise FeatureError("`by` groups the rows of `frame`; give a frame too")
    if by is not None and period is not None:
        raise FeatureError("give `by` or `period`, not both; to see the periods of a segment, make it a named sample")
    model = Model.of(chain)
    samples = {name: measure(model, each, by, period, history) for name, each in frames.items()}
    sample = next(iter(samples.values()), None)
    sections = {
        "Summary": findings.summary(model, samples, notes),
        "Scorecard": model_sections.scorecard(model),
        "Samples": sample_sections.comparison(model, samples),
        "Performance": sample_sections.performance(model, sample),
        "Stability": sample_sections.stability(model, sample),
        "Bins": model_sections.bins(model),
        "Steps": model_sections.steps(model),
    }
    page = _template(model.renamed).render(
        title=title or ("Scorecard report" if model.card else "Pipeline report"),
        origin=f"Written on {date.today().isoformat()} by polars_fe {VERSION}{_checksum(chain)}",
        sections={name: blocks for name, parts in sections.items() if (blocks := list(parts))},
    )
    write_atomically(path, page)


def _checksum(chain: Chain) -> str:
    try:
        return f". The saved file has SHA-256 {sha256(file_bytes(chain)).hexdigest()}"
    except FeatureError:  # Not every pipeline can be saved.
        return ""


def _template(renamed: Callable[[str], str]) -> jinja2.Template:
    """The page's template. Whatever it prints is escaped, except the SVG of charts, whose text Vega has escaped."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(renamed(value)) if type(value) is str else value,
    )
    return environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))
