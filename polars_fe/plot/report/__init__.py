"""`pipe.report` and `df.fe.report`: one HTML page with no script and no outside resource."""

import os
from collections.abc import Callable, Mapping
from datetime import date
from importlib.resources import files

import jinja2

from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError
from polars_fe.evaluation.grouping import By
from polars_fe.plot.report import amounts, any_score, findings, model_sections, over_time, sample_sections, segments
from polars_fe.plot.report.blocks import Sections
from polars_fe.plot.report.limits import Limits
from polars_fe.plot.report.model import Model, Score
from polars_fe.plot.report.sample import Sample, measure, splits_of
from polars_fe.plot.style import printable
from polars_fe.protocol.options import checked
from polars_fe.runtime.frames import Frame
from polars_fe.scorecard.samples import check_samples
from polars_fe.segments.samples import Frames, with_keys
from polars_fe.segments.state import last_segments
from polars_fe.storage.file import saved_checksum, write_atomically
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
    limits: Mapping[str, float] | None,
    history: Frame | None,
) -> None:
    """See `Pipeline.report`."""
    by, period = checked(write, "by", by), checked(write, "period", period)
    title, notes = checked(write, "title", title), checked(write, "notes", notes)
    frames: Frames = {} if frame is None else frame if isinstance(frame, Mapping) else {"sample": frame}
    if frame is not None:
        check_samples(frames)
    elif by is not None or period is not None:
        raise FeatureError("`by` groups the rows of `frame`; give a frame too")
    model = Model.of(chain, Limits.of(checked(write, "limits", limits)))

    hidden: list[str] = []
    if has_segments := last_segments(chain) is not None:
        frames, keys, by = with_keys(frames, by)
        frames, hidden, period = with_keys(frames, period)
        hidden = [*keys, *hidden]

    def sections_on(model: Model, frames: Frames, history: Frame | None, notes: str | None) -> Sections:
        samples = {name: measure(model, each, *splits_of(each, by, period), history) for name, each in frames.items()}
        return sections_of(model, samples, notes)

    if has_segments:
        sections = segments.sections(model, frames, hidden, history, notes, sections_on)
    else:
        sections = sections_on(model, frames, history, notes)
    title = title or ("Scorecard report" if chain.has_card else "Pipeline report")
    write_page(path, title, sections, model.renamed, saved_checksum(chain))


def write_for_score(
    frame: Frame,
    path: str | os.PathLike[str],
    score: Score,
    *,
    may_be_probability: bool,
    by: By,
    period: By,
    title: str | None,
    notes: str | None,
    limits: Mapping[str, float] | None,
) -> None:
    """See `FrameNamespace.report`."""
    checked_limits, (segments, periods) = Limits.of(limits), splits_of(frame, by, period)
    model = any_score.model_of(frame, score, periods, checked_limits, may_be_probability=may_be_probability)
    sections = sections_of(model, {"all rows": measure(model, frame, segments, periods, None)}, notes)
    write_page(path, title or f"Report on {score.name}", sections, model.renamed, None)


def sections_of(model: Model, samples: Mapping[str, Sample], notes: str | None) -> Sections:
    """The sections that one model has on these samples, by heading."""
    sample = next(iter(samples.values()), None)
    sections = {
        "Summary": findings.summary(model, samples, notes),
        "Scorecard": model_sections.scorecard(model),
        "Samples": sample_sections.comparison(model, samples),
        "Performance": [*sample_sections.performance(model, sample), *amounts.performance(samples)],
        "Monitoring": over_time.monitoring(model, samples),
        "Stability": sample_sections.stability(model, sample),
        "Bins": model_sections.bins(model),
        "Steps": () if model.is_score_alone else model_sections.steps(model),
    }
    return {name: blocks for name, parts in sections.items() if (blocks := list(parts))}


def write_page(
    path: str | os.PathLike[str], title: str, sections: Sections, renamed: Callable[[str], str], checksum: str | None
) -> None:
    origin = f"Written on {date.today().isoformat()} by polars_fe {VERSION}"
    origin += f". The saved file has SHA-256 {checksum}" if checksum else ""
    write_atomically(path, _template(renamed).render(title=title, origin=origin, sections=sections))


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
