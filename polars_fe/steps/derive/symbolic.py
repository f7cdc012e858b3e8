"""Formulas found by genetic programming."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.target import Event
from polars_fe.columns.weights import weighted_quantiles
from polars_fe.errors import FeatureError, optional
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op, as_op, case, extreme
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Count, NonNegative, Rounds, Seed, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.numerics.estimators import Examples
from polars_fe.steps.numerics.pairwise import mid_ranks

Function = Literal[
    "add", "sub", "mul", "div", "sqrt", "log", "abs", "neg", "inv", "max", "min", "sin", "cos", "tan", "exp"
]
Tree = str | float | list[Any]
"""A column, a constant, or a function's name followed by its arguments."""

_NEAR_ZERO = 0.001
_GREATEST_EXPONENT = 80.0  # Its power still fits Float32.
# Rounds of `_least_absolute`: a few are enough to rank the formulas.
_SEARCH_ROUNDS, _FINAL_ROUNDS = 3, 300
_ROUNDING = 1e-10
_FUNCTIONS: dict[str, Callable[..., Op]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: operator.methodcaller(name) for name in ("sin", "cos", "tan")},
    "div": lambda a, b: case([(abs(b) <= _NEAR_ZERO, 1.0)], a / b),
    "log": lambda a: case([(abs(a) <= _NEAR_ZERO, 0.0)], abs(a).ln()),
    "inv": lambda a: case([(abs(a) <= _NEAR_ZERO, 0.0)], 1 / a),
    "sqrt": lambda a: abs(a).sqrt(),
    "exp": lambda a: a.clip(high=_GREATEST_EXPONENT).exp(),
    "max": lambda *both: extreme("greatest", both),
    "min": lambda *both: extreme("least", both),
}


class SymbolicFormulas(Record):
    trees: list[Tree]
    scores: list[float]
    dtype: pl.DataType


class DeriveSymbolic(
    Widening[SymbolicFormulas],
    accepts=NUMBERS_AND_FLAGS,
    targets=frozenset({"binary", "continuous"}),
    sorts_columns=True,
):
    """Add formulas of the columns, evolved by gplearn to correlate with the target and little with each other.

    They are `{name}_0` onward, best first; the table has each `formula` and its `score`, the `metric` on the training
    rows. A correlation leaves a formula's scale open. With an error as the metric, each formula predicts the target: it
    is multiplied and shifted by the two constants that make that error least.

    The functions are safe for any number: `sqrt` and `log` take the absolute value, `exp` reads anything over 80 as 80,
    and within 0.001 of zero `div` gives 1, and `log` and `inv` give 0. So scale a column of tiny values first.

    The fit refuses missing and infinite values. In `transform`, a formula is null where a column that it uses is
    missing. The search sees the labels, so judge the formulas on other rows.

    Options:

    - `target`: The column to predict, binary or continuous.
    - `n`: The number of formulas to add.
    - `metric`: How a formula is judged: by its absolute correlation, `"pearson"` or `"spearman"`, or by its mean
      squared or absolute error, `"mse"` or `"mae"`.
    - `functions`: What formulas are built from: a list of add, sub, mul, div, sqrt, log, abs, neg, inv, max, min, sin,
      cos, tan and exp.
    - `generations`: The number of rounds for which the formulas evolve.
    - `population`: The number of formulas in each generation.
    - `parsimony`: What each node of a formula costs, on a scale from 0 for a useless formula to 1 for a perfect one. A
      higher cost gives shorter formulas.
    - `name`: The text that the new columns' names begin with.

    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4, 5], "b": [9, 2, 7, 1, 4]}).with_columns(y=pl.col("a") * pl.col("b") / 2)
    >>> pipe = fe.Pipeline().derive_symbolic(["a", "b"], target="y", n=1, population=200).fit(frame)
    >>> round(pipe.steps[0].table()["score"][0], 6)
    1.0
    """

    target: str
    n: Count = 5
    metric: Literal["pearson", "spearman", "mse", "mae"] = "pearson"
    functions: Sequence[Function] = ("add", "sub", "mul", "div")
    generations: Rounds = 10
    population: Annotated[int, Within(2, 100_000)] = 1000
    parsimony: NonNegative = 0.001
    name: str = "symbolic"
    event: Event | None = None
    weight: str | None = None
    seed: Seed = 0

    def check_options(self) -> None:
        self.check_width(self.n, "lower `n`")
        if not self.functions:
            raise FeatureError("`functions` is empty; name at least one, such as 'mul'")
        if self.n > self.population:
            raise FeatureError(f"n={self.n} is more than population={self.population}; raise `population`")

    def outputs(self, schema: Schema, columns: Sequence[str], state: SymbolicFormulas | None) -> list[Output]:
        dtype = state.dtype if state else float_dtype(*(schema[name] for name in columns))
        return [Output(f"{self.name}_{index}", dtype) for index in range(self.n)]

    def needed(self, columns: Sequence[str], state: SymbolicFormulas) -> list[str]:
        return sorted({name for tree in state.trees for name in _columns(tree)})

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> SymbolicFormulas:
        finalists = max(self.n, self.population // 10, 2)
        search = optional("gplearn.genetic", extra="models").SymbolicTransformer(
            n_components=finalists,
            hall_of_fame=finalists,
            population_size=self.population,
            generations=self.generations,
            function_set=tuple(_exp() if name == "exp" else name for name in self.functions),
            metric=self._fitness(),
            parsimony_coefficient=self.parsimony,
            low_memory=True,
            random_state=self.seed,
        )
        frame = read(frame, [*columns, *self.roles.labels])
        labels = self.read_labels(frame)
        # The search draws columns by position. In the order of their medians, renaming one seldom changes the draws.
        examples = Examples.of(frame, columns, labels, self.seed)
        medians = [_median(each, examples.weights) for each in examples.x.T]
        examples = examples.only(np.argsort(medians, kind="stable").tolist())
        # A formula that overflows scores 0, and dies out.
        with examples.explaining(), np.errstate(all="ignore"):
            programs = list(search.fit(examples.x, examples.y, examples.weights))
            found = [self._scored_tree(each, examples) for each in self._least_alike(programs, examples)]
        found.sort(key=lambda pair: pair[1], reverse=self.metric in ("pearson", "spearman"))
        return SymbolicFormulas(
            trees=[tree for tree, _ in found],
            scores=[score for _, score in found],
            dtype=float_dtype(*(frame.schema[name] for name in columns)),
        )

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[SymbolicFormulas]) -> Mapping[str, Op]:
        def computed(tree: Tree) -> Op:
            if isinstance(tree, list):
                return _FUNCTIONS[tree[0]](*map(computed, tree[1:]))
            return inputs[tree].number if isinstance(tree, str) else as_op(tree)

        results = {}
        for tree, output in zip(fitted.state.trees, fitted.outputs, strict=True):
            gaps = [(inputs[name].missing, None) for name in sorted(_columns(tree))]
            results[output.name] = case(gaps, computed(tree).value).cast(output.dtype)
        return results

    def learned_table(self, fitted: Fitted[SymbolicFormulas]) -> pl.DataFrame:
        names, formulas = [output.name for output in fitted.outputs], [_text(tree) for tree in fitted.state.trees]
        return pl.DataFrame({"column": names, "formula": formulas, "score": fitted.state.scores})

    def _fitness(self) -> Any:
        def rank_correlation(y: Floats, values: Floats, weights: Floats) -> float:
            """gplearn's own ranks count each row once."""
            ranks = np.array([mid_ranks(y, weights), mid_ranks(values, weights)])
            return 0.0 if np.isnan(values).any() else float(np.nan_to_num(_correlations(ranks, weights)[0, 1]))

        def absolute_error_saved(y: Floats, values: Floats, weights: Floats) -> float:
            """The share of the median's error that a formula removes."""
            given = None if self.weight is None else weights
            with np.errstate(all="ignore"):
                baseline = _least_absolute(values, y, 0, given).error
                return 1 - _least_absolute(values, y, _SEARCH_ROUNDS, given).error / baseline if baseline else 0.0

        # The least squared error of a line falls as the correlation rises.
        if self.metric in ("pearson", "mse"):
            return "pearson"
        function = absolute_error_saved if self.metric == "mae" else rank_correlation
        make_fitness = optional("gplearn.fitness", extra="models").make_fitness
        return make_fitness(function=function, greater_is_better=True, wrap=False)

    def _least_alike(self, best_first: list[Any], examples: Examples) -> list[Any]:
        """Drop the worse of the two most correlated formulas until `n` are left. gplearn would ignore the weights."""
        values = [program.execute(examples.x) for program in best_first]
        if self.metric == "spearman":
            values = [mid_ranks(each, examples.weights) for each in values]
        likeness = _correlations(np.array(values), examples.weights)
        likeness[np.isnan(likeness.diagonal())] = 2  # A constant goes first.
        likeness = np.tril(np.nan_to_num(likeness).round(12), -1)
        kept = list(range(len(best_first)))
        while len(kept) > self.n:
            del kept[-1 - likeness[np.ix_(kept, kept)].max(axis=1)[::-1].argmax()]
        return [best_first[place] for place in kept]

    def _scored_tree(self, program: Any, examples: Examples) -> tuple[Tree, float]:
        """One of gplearn's programs as a tree, with its score. Under an error metric it is scaled to the target."""
        tree = _tree(iter(program.program), examples.columns)
        if self.metric in ("pearson", "spearman"):
            return tree, float(program.raw_fitness_)
        x, y, weights = program.execute(examples.x), examples.y.astype(np.float64), examples.weights
        line = _least_squares(x, y, weights) if self.metric == "mse" else _least_absolute(x, y, _FINAL_ROUNDS, weights)
        return ["add", ["mul", line.slope, tree], line.intercept] if line.slope else line.intercept, line.error


def _correlations(lines: Floats, weights: Floats | None) -> Floats:
    """The absolute correlations between the rows of `lines`, with NaN for a constant one."""
    with np.errstate(all="ignore"):
        products = np.cov(lines, ddof=0, aweights=weights)
        deviations = np.sqrt(products.diagonal())
        return np.asarray(np.abs(products / deviations / deviations[:, None]))


def _exp() -> Any:
    make_function = optional("gplearn.functions", extra="models").make_function
    return make_function(function=lambda a: np.exp(np.minimum(a, _GREATEST_EXPONENT)), name="exp", arity=1, wrap=False)


def _tree(nodes: Iterator[Any], columns: Sequence[str]) -> Tree:
    """A tree from gplearn's nodes, which come in prefix order. A whole number among them is a column."""
    node = next(nodes)
    if isinstance(node, int | float):
        return columns[node] if isinstance(node, int) else float(node)
    return [node.name, *(_tree(nodes, columns) for _ in range(node.arity))]


def _columns(tree: Tree) -> set[str]:
    if isinstance(tree, list):
        return {name for each in tree[1:] for name in _columns(each)}
    return {tree} if isinstance(tree, str) else set()


def _text(tree: Tree) -> str:
    if isinstance(tree, list):
        return f"{tree[0]}({', '.join(map(_text, tree[1:]))})"
    return tree if isinstance(tree, str) else f"{tree:.6g}"


class _Line(NamedTuple):
    """The slope and intercept that bring a formula's values closest to the target, and the mean error that is left.

    Evolution finds shapes well and constants badly, so the constants come from a regression: Keijzer's linear scaling.
    """

    slope: float
    intercept: float
    error: float


def _least_squares(x: Floats, y: Floats, weights: Floats | None = None) -> _Line:
    """The line of least squared error."""
    slope = _slope(x, y, np.ones(len(x)) if weights is None else weights)
    rest = y - slope * x if slope else y
    intercept = np.average(rest, weights=weights)
    return _Line(slope, float(intercept), float(np.average((rest - intercept) ** 2, weights=weights)))


def _least_absolute(x: Floats, y: Floats, rounds: int, weights: Floats | None = None) -> _Line:
    """The line of least absolute error. Each round is least squares, with less weight on rows that were far off."""
    best, nearness = _through_median(0.0, y, weights)[0], np.ones(len(x))
    for _ in range(rounds):
        slope = _slope(x, y, nearness if weights is None else nearness * weights)
        if not slope or not best.error:
            break
        line, distances = _through_median(slope, y - slope * x, weights)
        best = min(best, line, key=lambda each: each.error)
        # The row at the median is at no distance, and would take all the weight.
        nearness = 1 / np.maximum(distances, max(line.error / rounds**2, _ROUNDING * best.error, np.finfo(float).tiny))
    return best


def _median(values: Floats, weights: Floats | None) -> float:
    if weights is None:
        return float(np.median(values))
    order = np.argsort(values)
    return float(weighted_quantiles(values[order], weights[order], [0.5])[0])


def _through_median(slope: float, rest: Floats, weights: Floats | None) -> tuple[_Line, Floats]:
    intercept = _median(rest, weights)
    distances = np.abs(rest - intercept)
    return _Line(slope, intercept, float(np.average(distances, weights=weights))), distances


def _slope(x: Floats, y: Floats, weights: Floats) -> float:
    """The least-squares slope. It is 0 where `x` overflows, or is constant but for rounding."""
    weights = weights / weights.sum()
    centre = weights @ x
    weighted = weights * (x - centre)
    variance = weighted @ (x - centre)
    slope = weighted @ (y - weights @ y) / variance
    return float(slope) if np.isfinite(slope) and variance > (_ROUNDING * centre) ** 2 else 0.0
