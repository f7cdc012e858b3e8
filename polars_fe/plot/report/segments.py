"""The page of a segmented pipeline: all rows together, and then a section for each segment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import transform
from polars_fe.monitoring.disclosure import min_count_of
from polars_fe.plot.report.blocks import Block, Bullets, Figures, Heading, Paragraph, Part, Sections, table
from polars_fe.plot.report.model import Model, Score
from polars_fe.plot.style import counted
from polars_fe.runtime.frames import Frame
from polars_fe.segments.samples import Frames, by_segment, shown
from polars_fe.segments.state import Segments, in_segment, last_segments, with_inner


def sections(
    model: Model,
    frames: Frames,
    hidden: Sequence[str],
    history: Frame | None,
    notes: str | None,
    sections_on: Callable[[Model, Frames, Frame | None, str | None], Sections],
) -> Sections:
    """`hidden` are the columns by which `sections_on` groups the rows."""
    found = last_segments(model.chain)
    assert found is not None
    place, state = found
    model = model._replace(min_count=max(map(min_count_of, with_inner(model.chain))))
    models, parts, lines, findings = [], {}, [], []
    for name, (segment, own) in shown(by_segment(model.chain, frames, history, hidden), model.min_count).items():
        with in_segment(segment.key):
            models.append(Model.of(segment.chain, model.limits)._replace(renamed=model.renamed))
            section = sections_on(models[-1], own, None, None)
        parts[f"Segment {name}"] = _as_parts(section)
        sample = {"Sample": next(iter(own), "none")} if len(frames) > 1 else {}
        lines += [{"": name, **sample, **each.values} for each in section["Summary"] if isinstance(each, Figures)]
        findings += [f"In {name}. {item}" for item in _findings(section)]
    summary = _overview(state, lines, model.min_count)
    # The pipeline's own steps may have bins, or a card that reads what the segments make.
    around = sections_on(model, frames if model.binned else {}, history, notes)
    if model.card:
        return around | {"Segments": [*summary, *_to_review(findings)]} | parts
    summary += [Heading("Notes"), *map(Paragraph, notes.split("\n\n"))] if notes else []
    page = {"Summary": [*summary, *_to_review([*findings, *_findings(around)])]}
    if frames and len(models) == len(state.segments) and (score := _shared_score(models)) is not None:
        through = replace(model.chain, steps=model.chain.steps[: place + 1])
        scored = {name: transform(through, frame, history, hidden) for name, frame in frames.items()}
        no_steps = Chain(steps=(), columns=(), declared=model.chain.declared)
        together = sections_on(model._replace(chain=no_steps, card=None, binned=[], score=score), scored, None, None)
        page["All segments"] = _as_parts({name: blocks for name, blocks in together.items() if name != "Summary"})
    return page | parts | {name: blocks for name, blocks in around.items() if name != "Summary"}


def _overview(state: Segments, lines: Sequence[Mapping[str, str]], min_count: int) -> list[Block]:
    """The headline figures of every segment."""
    column, count, figures = state.router.column, len(state.segments), pl.DataFrame(lines, infer_schema_length=None)
    text = f"A pipeline with {counted(count, 'segment')} by {column}. Each has a section of its own"
    text += f", but for {count - len(lines)} of under {counted(min_count, 'row')}." if len(lines) < count else "."
    return [Paragraph(text), *[table(figures, *((name, name or column, "") for name in figures.columns))] * bool(lines)]


def _findings(sections: Sections) -> list[str]:
    return [item for block in sections["Summary"] if isinstance(block, Bullets) for item in block.items]


def _to_review(findings: list[str]) -> list[Block]:
    return [Heading("Points to review"), Bullets(findings)] if findings else []


def _shared_score(models: Sequence[Model]) -> Score | None:
    """What ranks all rows, if every segment has a card for the same event. On unlike scales it is the probability."""
    scores = [each.score for each in models if each.score is not None]
    if len(scores) < len(models) or len({(each.target, each.event) for each in scores}) > 1:
        return None
    weights = {each.weight for each in scores}
    score = scores[0]._replace(weight=weights.pop() if len(weights) == 1 else None)
    is_alike = len({each.card.options.scale for each in models if each.card}) == 1
    return score if is_alike else score._replace(name="probability", higher="riskier")


def _as_parts(sections: Sections) -> list[Block]:
    return [block for name, blocks in sections.items() for block in (Part(name), *blocks)]
