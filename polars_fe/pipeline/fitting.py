"""Fitting a pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import polars as pl

from polars_fe.engine import scoring
from polars_fe.engine.chain import Chain
from polars_fe.engine.explain import explain
from polars_fe.engine.fitting import fit_chain
from polars_fe.engine.pieces import declared_after, joined
from polars_fe.engine.rehearsal import Rehearsal, rehearse
from polars_fe.engine.tables import Tables, calls_with, chain_with
from polars_fe.engine.training import Training
from polars_fe.errors import error_context
from polars_fe.pipeline.base import Base
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.runtime.progress import Progress, progress_bar
from polars_fe.step.options import checked


class Fitting(Base):
    def fit(self, frame: Frame, *, tables: Tables = None, progress: Progress = "auto") -> Self:
        """Learn every step, each from the output of those before it. A fit that fails changes nothing.

        `frame` holds the training rows. A LazyFrame is run once, within the memory budget of `fe.Config`. `tables` are
        the frames that the `join_` verbs name; the pipeline keeps none of their rows. `progress="auto"` shows a bar
        once the fit has taken two seconds.
        """
        with self._fitting(frame, tables, progress) as (_, chain):
            self._fitted = chain
        return self

    def fit_transform(self, frame: FrameT, *, tables: Tables = None, progress: Progress = "auto") -> FrameT:
        """Fit, and give the features to train a model on.

        They differ from `transform(frame)` where a row must not see itself, and where a step drops rows.

        `frame`, `tables` and `progress` are as in `fit`.
        """
        with self._fitting(frame, tables, progress) as (training, chain):
            # A card gives back the columns from before any frozen steps, which the training rows do not hold.
            if isinstance(frame, pl.LazyFrame) or (self._frozen is not None and chain.conclusions):
                frozen = self._frozen and chain_with(self._frozen, tables, labels=True)
                result: Frame = like(frame, scoring.transform_training(chain, frozen, training.steps, frame))
            else:
                result = training.result()
        self._fitted = chain
        return result  # type: ignore[return-value]

    def explain(self, frame: Frame, *, tables: Tables = None) -> str:
        """The passes over the data that `fit(frame)` would make, and the columns that each reads. No row is read.

        `frame` and `tables` are as in `fit`.

        >>> pipe = fe.Pipeline(target="bad").impute_mean("x", by="job").bin_optimal("x")
        >>> print(pipe.explain(pl.DataFrame({"x": [1.0], "job": ["a"], "note": [""], "bad": [1]})))
        source: in memory
        pass 1: impute_mean, bin_optimal
          reads 'x', 'job', 'bad'
        """
        with error_context("explain"):
            check_frame(frame)
            frame = self._past_frozen(frame, tables)
            return explain(self._rehearsal(frame, tables).stops, frame)

    @contextmanager
    def _fitting(self, frame: Frame, tables: Tables, progress: Progress) -> Iterator[tuple[Training, Chain]]:
        with error_context("fit"):
            check_frame(frame)
            checked(Fitting.fit, "progress", progress)
        with progress_bar("fit", progress):
            frame = self._past_frozen(frame, tables)
            rehearsal = self._rehearsal(frame, tables)
            training = Training(frame, rehearsal.stops)
            chain = fit_chain(training, rehearsal)
            yield training, chain if self._frozen is None else joined(self._frozen, chain, self._declared, chain.around)

    def _rehearsal(self, frame: Frame, tables: Tables) -> Rehearsal:
        declared = declared_after(self._frozen, self._declared)
        frozen = self._frozen.links if self._frozen else ()
        return rehearse(calls_with(self._calls, tables), declared, frame.collect_schema(), self._around, frozen)

    def _past_frozen(self, frame: Frame, tables: Tables) -> Frame:
        if self._frozen is None:
            return frame
        plan = scoring.transform(chain_with(self._frozen, tables, labels=True), frame)
        return like(frame, plan)  # type: ignore[type-var]
