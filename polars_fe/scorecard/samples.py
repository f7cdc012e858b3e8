"""A pipeline's card on samples of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import Scoring
from polars_fe.errors import FeatureError
from polars_fe.runtime.frames import Frame, check_frame
from polars_fe.scorecard.step import last_card


def check_samples(samples: object) -> None:
    if not (isinstance(samples, Mapping) and samples and all(isinstance(name, str) for name in samples)):
        raise FeatureError('`samples` must be a dict from names to frames, such as {"test": test}')
    for frame in samples.values():
        check_frame(frame)


def through_card(chain: Chain, frame: Frame, history: Frame | None, keys: Sequence[str] = ()) -> pl.LazyFrame:
    """The rows as they leave the last card."""
    scoring = Scoring(replace(chain, steps=chain.steps[: last_card(chain)[0] + 1]), frame.lazy(), history, keys)
    return scoring.add_all().apply(scoring.source, [*scoring.plan.schema, *keys])
