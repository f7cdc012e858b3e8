"""Changing a pipeline's scorecard by hand."""

from collections.abc import Mapping
from typing import Any, Self

import polars as pl

from polars_fe.engine import cards
from polars_fe.engine.card_table import read_card
from polars_fe.engine.tables import Tables
from polars_fe.errors import FeatureError, error_context
from polars_fe.pipeline.fitting import Fitting
from polars_fe.runtime.frames import Frame, check_frame
from polars_fe.step.options import Finite, checked


class CardChanges(Fitting):
    def with_points(
        self, points: Mapping[str, Mapping[str, Finite]], frame: Frame | None = None, *, tables: Tables = None
    ) -> Self:
        """A frozen copy in which bins of the card have other `points`: `{column: {label: points}}`.

        The card's table marks them as `overridden`. `frame`, with its target, renews the score's bands for `monitor`.
        `tables` are as in `fit`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df)
        >>> pipe.with_points({"job": {"missing": 400}}).transform_one({"job": None})["score"]
        400.0
        """
        with error_context("with_points"):
            points = checked(CardChanges.with_points, "points", points)
            if frame is not None:
                check_frame(frame)
            return self._frozen_as(cards.with_points(self._with_tables(tables), points, frame))

    def recalibrated(self, frame: Frame, *, tables: Tables = None) -> Self:
        """A frozen copy whose probabilities match the outcomes in `frame`. All points move by one straight line.

        `tables` are as in `fit`.

        >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline(target="bad").encode_woe("job", min_count=1).scorecard().fit(df)
        >>> later = pl.DataFrame({"job": list("aaaaabb"), "bad": [0, 0, 0, 0, 1, 0, 1]})
        >>> round(pipe.recalibrated(later).transform_one({"job": "a"})["probability"], 6)
        0.2
        """
        with error_context("recalibrated"):
            check_frame(frame)
            return self._frozen_as(cards.recalibrated(self._with_tables(tables), frame))

    def with_card(self, table: pl.DataFrame, frame: Frame, *, tables: Tables = None, **options: Any) -> Self:
        """These steps and then the card in `table`, frozen. `frame` gives the counts that `monitor` compares with.

        A row has a `column`, its `points`, and either the `lower` bound of a bin, which is included, or its `levels`.
        One row with neither is for missing values and other levels. `options` are those of `scorecard`, for the target,
        the scale and the reasons. If the table has `includes="upper"`, or labels that say so, bins include that bound.
        The `table()` of a fitted card, and the sheet "Card" of its workbook, are such tables. `tables` are as in `fit`.

        >>> table = pl.DataFrame({"column": "age", "lower": [18, 30, None], "points": [500, 560, 480]})
        >>> df = pl.DataFrame({"age": [20, 25, 40, 50], "bad": [1, 0, 0, 0]})
        >>> fe.Pipeline(target="bad").with_card(table, df).transform_one({"age": 30})["score"]
        560.0
        """
        with error_context("with_card"):
            given, base_points = read_card(table)
            for name in options.keys() & {"columns", "select", "folds", "prior", "l2"}:
                raise FeatureError(f"`{name}` is for a card that is fitted; leave it out")
        labels = {name: options[name] for name in ("target", "event", "weight") if name in options}
        options |= {} if base_points is None else {"base_apart": True}
        cuts = {name: each.cuts for name, each in given.items()}
        pipe = self.bin_optimal(list(given), output="woe", cuts=cuts, **labels)
        pipe = pipe.scorecard(list(given), folds=None, **options)
        bins = pipe.fit(frame, tables=tables)._chain.steps[-2].bins
        with error_context("with_card"):
            points = {}
            for name, each in given.items():
                with error_context(column=name):
                    points[name] = each.by_label(bins[name])
            return self._frozen_as(cards.given_by_hand(pipe._with_tables(tables), points, base_points or 0.0, frame))
