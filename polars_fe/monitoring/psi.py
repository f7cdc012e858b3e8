"""How far columns have moved from a reference."""

import polars as pl

from polars_fe.columns.names import Columns, absence_errors, resolve_some
from polars_fe.engine.chain import Chain
from polars_fe.engine.fitting import fit_alone
from polars_fe.errors import FeatureError, raise_all
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.monitoring.monitor import monitor
from polars_fe.protocol.call import Call
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.runtime.frames import Frame
from polars_fe.steps.binning.stability import Psi


def psi(frame: Frame, columns: Columns, *, reference: Frame, by: By = None) -> pl.DataFrame:
    """The population stability index of each of `columns`, on the deciles or levels of `reference`.

    `by` gives a row per period: a column, or an expression such as `pl.col("day").dt.truncate("1mo")`. Missing is a
    bin, and so are the levels under 1% of `reference` together. New levels are one more, unless `reference` has so many
    levels of one row that new ones are to be expected. The result is always finite. Under 0.1 is commonly read as
    stable.

    >>> before, now = pl.DataFrame({"job": list("aabb")}), pl.DataFrame({"job": list("aaab")})
    >>> now.fe.psi("job", reference=before).with_columns(pl.col("psi").round(3)).rows()
    [('job', 0.275)]
    """
    names = resolve_some(columns, frame.collect_schema(), skip=Grouping.of(frame, by).names)
    raise_all(absence_errors(names, reference.collect_schema(), "`reference`"))
    fitted = fit_alone(Call(Psi(), names), reference, empty=True)
    if not fitted.state[names[0]].counts.any():
        raise FeatureError("`reference` has no rows")
    table = monitor(Chain(steps=[fitted], columns=names, declared=DeclaredColumns()), frame, by=by)
    keys = table.columns[: table.get_column_index("step")]
    grouped = table.group_by(pl.nth(range(len(keys))), "column", maintain_order=True)
    return grouped.agg(pl.col("psi").sum())
