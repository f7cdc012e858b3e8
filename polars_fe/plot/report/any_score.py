"""A column of scores as the model of a report."""

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, NUMBERS_AND_FLAGS, SCALARS
from polars_fe.columns.names import as_list, check_kinds, check_present
from polars_fe.engine.chain import Chain
from polars_fe.engine.fitting import fit_alone
from polars_fe.errors import FeatureError
from polars_fe.monitoring.disclosure import USUAL_MIN_COUNT, without_rare_labels
from polars_fe.plot.counting import ChartGroups
from polars_fe.plot.report.limits import Limits
from polars_fe.plot.report.model import Model, Score
from polars_fe.protocol.call import Call
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.runtime.frames import Frame, collect, read
from polars_fe.steps.binning.stability import Psi


def model_of(
    frame: Frame, score: Score, periods: ChartGroups | None, limits: Limits, *, may_be_probability: bool
) -> Model:
    """The score, with its deciles in the first period that has enough scores."""
    schema, numbers = frame.collect_schema(), [score.name, *as_list(score.probability)]
    for names, kinds in [(numbers, NUMBERS_AND_FLAGS), ([score.target], SCALARS), (as_list(score.weight), NUMBERS)]:
        check_present(names, schema)
        check_kinds(names, schema, kinds)
    if score.probability and not _holds_probabilities(frame, score.probability, score.name):
        raise FeatureError("must hold a probability, from 0 to 1, in each row with a score", column=score.probability)
    could_be = may_be_probability and score.higher == "riskier" and not schema[score.name].is_integer()
    if could_be and schema[score.name] != pl.Boolean and _holds_probabilities(frame, score.name, score.name):
        score = score._replace(probability=score.name)
    steps, first_period = [], None
    if periods is not None:
        scores = Column.of(score.name, schema).value.count()
        counts = collect(periods.plan.group_by(periods.keys).agg(scores=scores), streaming=True)
        large = periods.table.join(counts, periods.keys, nulls_equal=True, maintain_order="left")
        if (first := large.filter(pl.col("scores") >= USUAL_MIN_COUNT)[:1]).height:
            plan = periods.plan.join(first[periods.keys].lazy(), periods.keys, "semi", nulls_equal=True)
            rows, first_period = read(plan, [score.name, *as_list(score.weight)]), first["group"].item()
            steps = [fit_alone(Call(Psi(weight=score.weight), [score.name]), rows, empty=True)]
    chain = without_rare_labels(Chain(steps=steps, columns=[score.name], declared=DeclaredColumns()))
    return Model(chain, None, [], USUAL_MIN_COUNT, str, score, limits, first_period)


def _holds_probabilities(frame: Frame, name: str, score: str) -> bool:
    chances, scores = (Column.of(each, frame.collect_schema()) for each in (name, score))
    fits = chances.value.cast(pl.Float64).is_between(0, 1).fill_null(False) | scores.missing
    return bool(collect(frame.lazy().select(fits.all()), streaming=True).item())
