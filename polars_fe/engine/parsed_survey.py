"""Baselines of text that a parser reads. They come after the fit, which settles how the text is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from polars_fe.engine.baselines import Baseline
from polars_fe.engine.parsing import Route
from polars_fe.engine.survey import Questions, Survey, rows_at_once
from polars_fe.runtime.frames import Frame, frame_of, interruptible, row_batches


def parsed_baselines(routes: Mapping[str, Route], frame: Frame, names: Sequence[str]) -> dict[str, Baseline]:
    """Of these columns, from a frame that is cheap to read again."""
    baselines = {}
    for name in names:
        route, survey, unreadable = routes[name], Survey(Questions({"value": "coarse amounts"})), 0
        for batch in interruptible(row_batches(frame, [name], rows_at_once(frame))):
            parsed = route.read(batch.to_series())
            unreadable += int(parsed["unreadable"].sum())
            survey.add(frame_of([parsed["value"]]))
        for baseline in survey.baselines().values():
            baselines[name] = replace(baseline, parsed=route.dtype, unreadable=unreadable)
    return baselines
