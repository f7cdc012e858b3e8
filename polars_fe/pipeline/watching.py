"""Comparing new rows with those of the fit."""

from collections.abc import Mapping

import polars as pl

from polars_fe.engine.tables import Tables, chain_with
from polars_fe.errors import error_context
from polars_fe.pipeline.base import Base
from polars_fe.reports import drift, monitoring
from polars_fe.reports.grouping import By
from polars_fe.runtime.frames import Frame, check_frame
from polars_fe.step.options import checked


class Watching(Base):
    def check(self, frame: Frame, *, tables: Tables = None) -> pl.DataFrame:
        """Compare `frame` with the rows of the fit, in one scan: a row for each input and each untouched feature.

        `problem` is "absent", "empty", "other type", "unreadable", "new levels", "only codes", "one value" or null.
        Then come the dtype and the missing share, then and now; the share of rows with `unseen` levels, with
        `examples`; the share `out_of_range`; and the `psi`. Text that a parser reads is judged by its parsed values. A
        figure is null where it does not apply, or the pipeline does not know it. If some rows have no value at all,
        one more row has the problem "empty rows".

        `tables` are as in `fit`. They add a row for each column that is read of them, and for each that a join makes,
        whose problem may be "stopped".

        >>> pipe = fe.Pipeline().encode_ordinal("job").fit(pl.DataFrame({"job": list("aabb"), "age": [20, 30, 40, 50]}))
        >>> new = pl.DataFrame({"job": ["a", "c"], "age": [35, 99]})
        >>> pipe.check(new).select("column", "unseen", "examples", "out_of_range").rows()
        [('job', 0.5, ['c'], None), ('age', None, None, 0.5)]
        """
        with error_context("check"):
            check_frame(frame)
            return drift.check(chain_with(self._chain, tables, labels=False), frame)

    def monitor(
        self,
        frame: Frame,
        *,
        by: By = None,
        target: str | None = None,
        weight: str | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> pl.DataFrame:
        """Count `frame` in the saved bins and score bands, beside what training saw, in one streaming scan.

        There is a row per bin and group of `by`. The `psi` of a column is the sum over its bins. `target` adds event
        rates, among the rows whose outcome is known; the event is the one that the pipeline was fitted with. By default
        `target` is the declared one, and `weight` that of the fit, if the frame has them. `history` is as in
        `transform`. `tables` are as in `fit`.

        >>> pipe = fe.Pipeline().bin_custom("x", cuts=[2]).fit(pl.DataFrame({"x": [0, 1, 2, 3]}))
        >>> pipe.monitor(pl.DataFrame({"x": [0, 5, 6, 7]})).select("label", "share", "expected_share").rows()
        [('(-inf, 2)', 0.25, 0.5), ('[2, inf)', 0.75, 0.5), ('missing', 0.0, 0.0)]
        """
        with error_context("monitor"):
            check_frame(frame)
            options = {"by": by, "target": target, "weight": weight}
            options = {name: checked(Watching.monitor, name, value) for name, value in options.items()}
            return monitoring.monitor(self._with_tables(tables), frame, history=history, **options)  # type: ignore[arg-type]

    def validate(
        self,
        samples: Mapping[str, Frame],
        *,
        by: By = None,
        target: str | None = None,
        weight: str | None = None,
        history: Frame | None = None,
        tables: Tables = None,
    ) -> pl.DataFrame:
        """`monitor` of each named `sample`, with its `woe` beside training's, its `iv` and whether it is `reversed`.

        `iv` weighs the sample's shares by the training WOE, so its sum is negative for a column that has turned round.
        `reversed` is true in every row of a column whose event rates now fall as the training WOE rises. The target is
        that of the fit. A sample without it, or with one class, has nulls in those figures.

        `samples` is a dict of frames by name. `by`, `target`, `weight`, `history` and `tables` are as in `monitor`.

        >>> train = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
        >>> pipe = fe.Pipeline().encode_woe("job", target="bad", min_count=1).fit(train)
        >>> table = pipe.validate({"same": train, "turned": train.with_columns(bad=1 - pl.col("bad"))})
        >>> table.filter(label="a").select("sample", "reversed").rows()
        [('same', False), ('turned', True)]
        """
        with error_context("validate"):
            options = {"by": by, "target": target, "weight": weight}
            by, target, weight = (checked(Watching.monitor, name, value) for name, value in options.items())
            return monitoring.validate(self._with_tables(tables), samples, by, target, weight, history)
