"""Fills predicted from other columns: by one model each, or by chained equations."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT, float_dtype, widened_for
from polars_fe.columns.names import Columns, Schema
from polars_fe.columns.plan import Plan
from polars_fe.columns.weights import weighted_part, weights_at
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.ops.core import FLOAT, Field, Op, named
from polars_fe.ops.in_polars import expression, expressions, fields
from polars_fe.ops.simpler import NoForm, check_size
from polars_fe.ops.tables import pick
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.matrix import as_matrix
from polars_fe.protocol.options import Count, Names, Rounds, Seed, TreeCount, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Role, Roles, names_by_role
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, frame_of, read
from polars_fe.steps.impute.estimator_model import EstimatorModel, fit_estimator
from polars_fe.steps.impute.forest_model import ForestModel, Growth, fit_forest
from polars_fe.steps.impute.linear_model import LinearModel, fit_linear
from polars_fe.steps.impute.variables import (
    Dataset,
    ModelVariable,
    Observed,
    blocks,
    hash_order,
    read_variables,
    repeated_rows,
    row_keys,
)
from polars_fe.steps.numerics.draws import Fingerprints, Keys, branch
from polars_fe.steps.numerics.estimators import check_model, sklearn, splits_by_position

Model = LinearModel | ForestModel | EstimatorModel


class FillEquation(Record):
    """Predicts one variable from others. Both are given by position."""

    target: int
    inputs: list[int]
    model: Model

    def predict(self, variables: Sequence[ModelVariable], matrix: Floats, rows: Integers, keys: Keys | None) -> Floats:
        """The predictions for some rows of the matrix. With `keys`, one for each of its rows, they are draws."""
        inputs, result = [variables[index] for index in self.inputs], np.empty(len(rows))
        for block in blocks(len(rows)):
            own = None if keys is None else branch(keys[rows[block]], self.target)
            result[block] = self.model.predict(inputs, variables[self.target], matrix[rows[block]][:, self.inputs], own)
        return result

    def operation(self, variables: Sequence[ModelVariable], row: Sequence[Op]) -> Op:
        if not isinstance(self.model, LinearModel):
            raise NoForm("a `model` other than 'linear'")
        inputs = [variables[index] for index in self.inputs]
        return self.model.operation(inputs, variables[self.target], [row[index] for index in self.inputs])


class FillEquations(Record):
    variables: list[ModelVariable]
    equations: list[FillEquation]

    @property
    def terms(self) -> int:
        return sum(len(each.inputs) * max(self.variables[each.target].common, 1) for each in self.equations)


class PredictedFill(
    ColumnStep[FillEquations], costly=True, accepts=NUMBERS_AND_FLAGS | TEXT, moves_values=True, fills=True
):
    """A fill by equations. The verb supplies `fit`, `complete` and `complete_row`.

    Options:

    - `model`: `"linear"`, `"forest"`, `"proximity"`, or any scikit-learn regressor or classifier. `impute_model`
      describes them.
    - `trees`: The number of trees, for `"forest"` and `"proximity"`.
    - `max_leaves`: The greatest number of leaves in each of those trees.
    - `tree_rows`: Each tree chooses its splits on its own bootstrap sample of up to this many rows (None: no limit).
      All rows then fill the leaves.
    - `weight`: The column that says how many rows each row counts for. An estimator gets it as `sample_weight`. For one
      that takes none, for the forests and for draws, rows are repeated in proportion to it. The repeated rows are
      limited to four times the frame's rows, or 10,000 if that is more.
    """

    object_options: ClassVar[tuple[str, ...]] = ("model",)

    model: Any = "linear"
    trees: TreeCount = 50
    max_leaves: Annotated[int, Within(2, 10**9)] = 512
    tree_rows: Count | None = 50_000
    seed: Seed = 0
    weight: str | None = None

    def check_options(self) -> None:
        super().check_options()
        check_model(self, ("linear", "forest", "proximity"), ("trees", "max_leaves", "tree_rows"))

    def complete(self, state: FillEquations, matrix: Floats, ids: pl.DataFrame | None) -> Floats:
        """The matrix with the gaps of every equation's target filled. Training rows that are drawn come with `ids`."""
        raise NotImplementedError

    def complete_row(self, state: FillEquations, row: Sequence[Op]) -> dict[int, Op]:
        """`complete` as operations: what goes in the gap of each equation's target."""
        raise NotImplementedError

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return float_dtype(dtype) if dtype.is_numeric() else dtype

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[FillEquations]) -> Mapping[str, Op]:
        if self._draws:
            raise NoForm("draw=True")
        row = [each.encode(inputs[each.name]) for each in fitted.state.variables]
        return self._filled(inputs, fitted, self.complete_row(fitted.state, row))

    def build(self, plan: Plan, fitted: Fitted[FillEquations]) -> Mapping[str, pl.Expr]:
        """polars predicts in numpy, which takes any model and computes only the rows with gaps."""
        state, training, inputs = fitted.state, plan.training and self._draws, fields(plan, fitted.schema)
        targets = {str(each.target): FLOAT for each in state.equations}
        id_names = self.roles.named(Role.FOLD) if training else []
        ids = {f"id{i}": plan.column(name).expr for i, name in enumerate(id_names)}

        def predict(batch: pl.DataFrame) -> pl.DataFrame:
            matrix = as_matrix(batch, batch.columns[: len(state.variables)])
            matrix = self.complete(state, matrix, batch.select(list(ids)) if training else None)
            return frame_of(pl.Series(key, matrix[:, int(key)]) for key in targets)

        row = {str(i): expression(each.encode(inputs[each.name])) for i, each in enumerate(state.variables)}
        found = plan.call(self.verb, predict, row | ids, targets, rowwise=not training) if targets else {}
        fills = {int(key): Field(name=key, dtype=FLOAT, expr=each) for key, each in found.items()}
        return expressions(self._filled(inputs, fitted, fills), plan, self.verb)

    def _filled(
        self, inputs: Mapping[str, Field], fitted: Fitted[FillEquations], fills: Mapping[int, Op]
    ) -> dict[str, Op]:
        places = {fitted.state.variables[place].name: place for place in fills}

        def filled(x: Field) -> Op:
            if x.name not in places:
                return x.cast(self.output_dtype(x.dtype))
            levels, fill = fitted.state.variables[places[x.name]].levels, fills[places[x.name]]
            if levels is None:
                return x.cast(FLOAT).fill(fill).cast(self.output_dtype(fitted.schema[x.name]))
            dtype = widened_for(x.dtype, levels)
            return x.cast(dtype).fill(pick(levels.cast(dtype), fill.only_if(x.missing).cast(pl.UInt32())))

        return self.each(inputs, fitted, filled)

    def learned_table(self, fitted: Fitted[FillEquations]) -> pl.DataFrame:
        """For each column, how many values its model learned from, and the columns that the model reads."""
        variables, learned = fitted.state.variables, {}
        for equation in fitted.state.equations:
            target = variables[equation.target]
            learned[target.name] = target.observed, sorted(variables[index].name for index in equation.inputs)
        rows = [(name, *learned.get(name, (0, []))) for name in fitted.columns]
        schema = {"column": pl.String(), "observed": pl.Int64(), "using": pl.List(pl.String)}
        return pl.DataFrame(rows, schema, orient="row")

    @property
    def _draws(self) -> bool:
        """Whether the fills are drawn at random, rather than the best predictions."""
        return False

    def _read(self, frame: Frame, names: Sequence[str]) -> Dataset:
        rows = read(frame, [*names, *self.roles.labels])
        rows, weights = weighted_part(read(rows, names), self.read_labels(rows).weights)
        return read_variables(rows, weights, keep_rare=self._draws)

    def _arranged(self, data: Dataset, columns: list[int] | slice) -> Dataset:
        """The rows in an order that follows from those columns, and repeated if the model cannot be given weights."""
        if not splits_by_position(self.model):
            data = data.take(hash_order(data.matrix, columns))
        if data.weights is None or (not self._draws and _takes_weights(self.model)):
            return data
        rows = repeated_rows(data.weights)
        # A column whose values are all in very light rows must still have some to learn from.
        known = ~np.isnan(data.matrix[:, columns])
        lost = ~known[rows].any(axis=0)
        return data._replace(weights=None).take(np.append(rows, np.flatnonzero(known[:, lost].any(axis=1))))

    def _equation(
        self, data: Dataset, target: int, inputs: list[int], known: Flags, rng: np.random.Generator
    ) -> FillEquation:
        """Fit the model of one variable, on the rows in which it is `known`."""
        observed = Observed(
            inputs=[data.variables[index] for index in inputs],
            target=data.variables[target],
            rows=data.matrix.compress(known, axis=0)[:, inputs],
            values=data.matrix[:, target][known],
            weights=weights_at(data.weights, known),
        )
        model: Model
        if self.model == "linear" or not inputs:
            model = fit_linear(observed, rng if self._draws else None)
        elif isinstance(self.model, str):
            growth = Growth(self.trees, self.max_leaves, self.tree_rows, self.model == "proximity")
            model = fit_forest(observed, growth, rng, draw=self._draws)
        else:
            model = fit_estimator(observed, self.model, rng, draw=self._draws)
        return FillEquation(target=target, inputs=inputs, model=model)


class ImputeModel(PredictedFill):
    """Fill missing numbers, text or Booleans with a prediction from other columns.

    Text levels beyond the commonest 100 are read as one, and never predicted. The forests need the `models` extra to
    fit.

    A scikit-learn estimator is copied for each column. It gets numbers as they are, with the median in their gaps, and
    a 0/1 column for each level and for each input that has gaps. A classifier fills text, Booleans and whole numbers. A
    regressor fills numbers, and fills text by one fit for each level. Such a pipeline can be pickled, but `save`
    refuses it.

    A linear model has a term for each level, and one for "missing" in each column. A level or a gap that the fit never
    saw gets that column's average term. The fit holds its input columns in memory.

    Options:

    - `using`: The columns to predict from, which may have gaps.
    - `model`: `"linear"` is least squares, or linear discriminant analysis for text and Booleans; `"forest"` averages
      the leaves of a random forest; `"proximity"` weights each observed value by the number of leaves that it shares
      with the row. It may also be any scikit-learn regressor or classifier.

    >>> frame = pl.DataFrame({"years": [1, 2, 3, 4], "pay": [30, 40, None, 60]})
    >>> frame.fe.impute_model("pay", using="years")["pay"].round(6).to_list()
    [30.0, 40.0, 50.0, 60.0]
    """

    using: Columns

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for column in columns:
            if not set(self.roles.named(Role.INPUT)) - {column}:
                raise FeatureError("has nothing to be predicted from; name other columns in `using`", column=column)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> FillEquations:
        using, data = self.roles.named(Role.INPUT), self._read(frame, self.roles.inputs(columns))
        variables, equations = data.variables, []
        for target in (index for index, each in enumerate(variables) if each.name in columns):
            inputs = [index for index, each in enumerate(variables) if each.name in using and index != target]
            # A column's fill must not depend on which others are filled with it, so its rows get their own order.
            own = self._arranged(data, [*inputs, target])
            known, rng = ~np.isnan(own.matrix[:, target]), np.random.default_rng(self.seed)
            equations.append(self._equation(own, target, inputs, known, rng))
            context.report(len(equations) / len(columns))
        return FillEquations(variables=variables, equations=equations)

    def complete(self, state: FillEquations, matrix: Floats, ids: pl.DataFrame | None) -> Floats:
        completed = matrix.copy()
        for equation in state.equations:
            rows = np.flatnonzero(np.isnan(matrix[:, equation.target]))
            completed[rows, equation.target] = equation.predict(state.variables, matrix, rows, None)
        return completed

    def complete_row(self, state: FillEquations, row: Sequence[Op]) -> dict[int, Op]:
        check_size(state.terms)
        return {each.target: each.operation(state.variables, row) for each in state.equations}


class ImputeIterative(PredictedFill, differs_in_training=True):
    """Fill each of the columns from all the others, by chained equations.

    Gaps start at the median or mode. In each round, each column is modelled on the others and its gaps are predicted
    again. The last models are kept, and fill any row by the same rounds.

    To draw a value, a linear model adds normal noise, a forest takes an observed value, and your own regressor takes
    that of a row with a similar prediction. In `transform` a draw follows from `seed` and the row's values, so equal
    rows are filled alike; on frames and in `fit_transform` each row gets its own draw. Your own classifier draws from
    `predict_proba`.

    Options:

    - `draw`: If True, sample a plausible value instead of the best one, from a model that is itself sampled. This keeps
      spreads and correlations; see `multiple_imputations`.
    - `rounds`: How many times each column is modelled and filled again.
    - `ids`: The column or columns that tell equal training rows apart, so that each keeps its draw in any order of the
      rows. By default they are those that the pipeline declares. Only a fit with `draw=True` reads them.

    >>> frame = pl.DataFrame({"years": [1, 2, 3, None, 5], "pay": [30, None, 50, 60, 70]})
    >>> frame.fe.impute_iterative(cs.all()).select(pl.all().round(1)).rows()
    [(1.0, 30.0), (2.0, 40.0), (3.0, 50.0), (4.0, 60.0), (5.0, 70.0)]
    """

    draw: bool = False
    rounds: Rounds = 10
    ids: Annotated[Names, Role.FOLD] | None = None

    @cached_property
    def roles(self) -> Roles:
        """Only a draw reads the ids."""
        return Roles.of(names_by_role(self) | ({} if self.draw else {Role.FOLD: []}))

    @property
    def _draws(self) -> bool:
        return self.draw

    def outputs(self, schema: Schema, columns: Sequence[str], state: FillEquations | None) -> list[Output]:
        return [output._replace(source=None) for output in super().outputs(schema, columns, state)]

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> FillEquations:
        variables, matrix, weights = self._arranged(self._read(frame, columns), slice(None))
        gaps, rng = np.isnan(matrix), np.random.default_rng(self.seed)
        matrix = np.where(gaps, [each.typical for each in variables], matrix)
        data = Dataset(variables, matrix, weights)
        everything, gappy = range(len(variables)), np.flatnonzero(gaps.any(axis=0)).tolist()
        # A column without gaps is modelled once, last, for the gaps that later rows may have.
        turns = gappy * (self.rounds if len(gappy) > 1 else 1) + [each for each in everything if each not in gappy]
        equations = {}
        for turn, target in enumerate(turns):
            inputs, rows = [each for each in everything if each != target], np.flatnonzero(gaps[:, target])
            equation = self._equation(data, target, inputs, ~gaps[:, target], rng)
            keys = rng.integers(2**64, size=len(matrix), dtype=np.uint64) if self.draw else None
            matrix[rows, target] = equation.predict(variables, matrix, rows, keys)
            equations[target] = equation
            context.report((turn + 1) / len(turns))
        return FillEquations(variables=variables, equations=[equations[each] for each in everything])

    def complete(self, state: FillEquations, matrix: Floats, ids: pl.DataFrame | None) -> Floats:
        gaps = np.isnan(matrix)
        keys = row_keys(matrix, self.seed) if self.draw else None
        if keys is not None:
            keys = branch(keys, 0 if ids is None else _earlier_copies(keys, Fingerprints.of(ids, len(keys)).plain))
        matrix = np.where(gaps, [each.typical for each in state.variables], matrix)
        # A row with one gap is settled in one round.
        entangled = gaps & (gaps.sum(axis=1, keepdims=True) > 1)
        for turn in range(self.rounds):
            own = None if keys is None else branch(keys, turn)
            for equation in state.equations:
                rows = np.flatnonzero((entangled if turn else gaps)[:, equation.target])
                matrix[rows, equation.target] = equation.predict(state.variables, matrix, rows, own)
        if keys is not None:
            for index, variable in enumerate(state.variables):
                matrix[:, index] = variable.with_rare_levels(matrix[:, index], branch(keys, self.rounds + index))
        return matrix

    def complete_row(self, state: FillEquations, row: Sequence[Op]) -> dict[int, Op]:
        check_size(state.terms * self.rounds)
        filled = [named(each.name, x.fill(each.typical)) for x, each in zip(row, state.variables, strict=True)]
        for equation in state.equations * self.rounds:
            predicted = equation.operation(state.variables, filled)
            filled[equation.target] = named("filled", row[equation.target].fill(predicted))
        return dict(enumerate(filled))


def _takes_weights(model: Any) -> bool:
    if isinstance(model, str):
        return model == "linear"
    return bool(sklearn("utils.validation").has_fit_parameter(model, "sample_weight"))


def _earlier_copies(keys: Keys, ids: Keys) -> Integers:
    """How many equal rows come before each, by their ids and then by position."""
    order = np.lexsort([ids, keys])
    copies = np.empty(len(keys), np.int64)
    copies[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return copies
