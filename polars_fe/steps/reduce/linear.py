"""Principal components, truncated SVD and linear discriminants, all from streamed moments."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, float_dtype
from polars_fe.columns.levels import position
from polars_fe.columns.names import Schema, check_kinds, check_present, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op
from polars_fe.ops.in_polars import expressions, fields
from polars_fe.ops.models import weighted_sum
from polars_fe.protocol.options import Count, Seed, Within
from polars_fe.protocol.outputs import Output, layout, schema_of
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.blas import serial_blas, steady_product
from polars_fe.runtime.frames import Frame, frame_of, read
from polars_fe.runtime.memory import pooled_array
from polars_fe.steps.reduce.base import Reducing, component_table, with_fixed_signs
from polars_fe.summaries.base import Found, Summary, summarize
from polars_fe.summaries.moments import CoMoments, Moments, as_arrays, blocks

_NATIVE_TERMS = 64
"""polars plans and runs each product apart, so past this many one matrix product per batch is quicker."""

VarianceShare = Annotated[float, Within(0, 1, strict=True)]

# A direction with less than this share of a standardized column's variance is rounding noise.
_FLAT = 1e-12

_ROUNDING = 1e-10
_NOISE_DRAWS = 100
_NOISE_QUANTILE = 0.95


class Affine(NamedTuple):
    """`weights @ (row - before) + after`; null where the row has a missing or infinite value."""

    before: Floats
    weights: Floats
    after: Floats

    def apply(self, plan: Plan, verb: str, inputs: Sequence[str], outputs: Schema) -> dict[str, pl.Expr]:
        if self.weights.size <= _NATIVE_TERMS:
            return expressions(self.operations(fields(plan, inputs), inputs, outputs), plan, verb)

        def multiply(batch: pl.DataFrame) -> pl.DataFrame:
            result, gaps = self._product(as_arrays(batch))
            columns = zip(outputs.items(), result, strict=True)
            return frame_of(_column(name, each, dtype, gaps=gaps) for (name, dtype), each in columns)

        # polars turns nulls into NaN several times faster here than on their way to numpy.
        numbers = {name: plan.column(name).expr.cast(pl.Float64).fill_null(np.nan) for name in inputs}
        return plan.call(verb, multiply, numbers, outputs, rowwise=True)

    @serial_blas()
    def _product(self, columns: Sequence[Floats]) -> tuple[Floats, bool]:
        """The result with a row per output and NaN for null, and whether it has any NaN."""
        result, gaps = pooled_array(len(self.weights), len(columns[0])), False
        # A gap in any other input shows in some output.
        unweighted = np.flatnonzero(~self.weights.any(axis=0))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, block in blocks(columns, self.before):
                part = steady_product(self.weights, block, out=result[:, rows])
                part += self.after[:, None]
                if not (np.isfinite(part).all() and np.isfinite(block[unweighted]).all()):
                    part[~(np.isfinite(part) & np.isfinite(block).all(axis=0))] = np.nan
                    gaps = True
        return result, gaps

    def operations(self, columns: Mapping[str, Field], inputs: Sequence[str], outputs: Schema) -> dict[str, Op]:
        centred = [columns[name] - before for name, before in zip(inputs, self.before.tolist(), strict=True)]
        results = {}
        for name, weights, after in zip(outputs, self.weights.tolist(), self.after.tolist(), strict=True):
            total = (weighted_sum(centred, weights) + after).cast(outputs[name])
            results[name] = total.only_if(total.finite)
        return results


def _column(name: str, values: Floats, dtype: pl.DataType, *, gaps: bool) -> pl.Series:
    column = pl.Series(name, values, nan_to_null=gaps)
    return column if dtype == pl.Float64 else column.cast(dtype)


class Projection(Record):
    """The components of a row are `loadings @ ((row - centre) / scale)`."""

    centre: Floats
    scale: Floats
    loadings: Floats
    variance: Floats
    variance_ratio: Floats
    rows: int
    """How many complete rows it was learned from: with weights, their effective number."""

    @property
    def forward(self) -> Affine:
        return Affine(self.centre, self.loadings / self.scale, np.zeros(len(self.loadings)))


class Projecting(Reducing[Projection]):
    """A verb that multiplies each row by a matrix. It supplies `project`."""

    components: Count | VarianceShare | Literal["kaiser", "parallel"] | None = None

    def project(self, by_class: Sequence[Moments]) -> Projection:
        """Find every component, best first."""
        raise NotImplementedError

    def count(self, whole: Projection) -> int:
        """How many components to keep. For a share, it is the fewest that reach it."""
        if isinstance(self.components, float):
            ratios = whole.variance_ratio
            return int((ratios.cumsum() >= (self.components - _ROUNDING) * ratios.sum()).argmax()) + 1
        return self.components if isinstance(self.components, int) else len(whole.loadings)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if isinstance(self.components, int) and self.components > len(columns):
            raise FeatureError(f"`components` can be at most the {len(columns)} columns given; got {self.components}")

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return isinstance(self.components, float | str)

    def width(self, columns: Sequence[str], state: Projection | None) -> int:
        if state is not None:
            return len(state.loadings)
        return self.components if isinstance(self.components, int) else len(columns)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return CoMoments(sorted(columns), weight=self.weight)  # So that the frame's order breaks no tie.

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Projection:
        names, whole = sorted(columns), self.project(found["by_class"])
        count, places = self.count(whole), [names.index(name) for name in columns]
        return Projection(
            centre=whole.centre[places],
            scale=whole.scale[places],
            loadings=np.ascontiguousarray(with_fixed_signs(whole.loadings[:count])[:, places]),
            variance=whole.variance[:count],
            variance_ratio=whole.variance_ratio[:count],
            rows=whole.rows,
        )

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Projection]) -> Mapping[str, Op]:
        return fitted.state.forward.operations(inputs, fitted.columns, schema_of(fitted.outputs))

    def build(self, plan: Plan, fitted: Fitted[Projection]) -> Mapping[str, pl.Expr]:
        return fitted.state.forward.apply(plan, self.verb, fitted.columns, schema_of(fitted.outputs))

    def learned_table(self, fitted: Fitted[Projection]) -> pl.DataFrame:
        state = fitted.state
        return component_table(
            self.name, fitted.columns, state.loadings, variance=state.variance, variance_ratio=state.variance_ratio
        )


class Rotating(Projecting):
    """A projection on orthonormal directions, which its transpose undoes."""

    standardize: bool = False

    centres: ClassVar[bool]

    def project(self, by_class: Sequence[Moments]) -> Projection:
        (moments,) = by_class
        scale = moments.scale if self.standardize else np.ones_like(moments.mean)
        # A square root of the scatter keeps the small components, beside a huge column or a huge mean.
        strengths, directions = np.linalg.eigh(moments.correlation)
        root = (directions * np.sqrt(np.where(strengths > _FLAT, strengths, 0))).T * (moments.deviation / scale)
        centre = moments.mean if self.centres else np.zeros_like(moments.mean)
        loadings = np.linalg.svd(np.vstack([(moments.mean - centre) / scale, root]), full_matrices=False).Vh
        variance = np.square(root @ loadings.T).sum(axis=0) * (moments.rows / (moments.rows - moments.unit))
        ratio = variance / (variance.sum() or 1)
        return Projection(
            centre=centre,
            scale=scale,
            loadings=loadings,
            variance=variance,
            variance_ratio=ratio,
            rows=max(round(moments.effective_rows), 2),
        )

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Projection]) -> pl.LazyFrame:
        state, schema, names = fitted.state, frame.collect_schema(), [output.name for output in fitted.outputs]
        check_present(names, schema)
        check_kinds(names, schema, NUMBERS)
        restored = {name: float_dtype(fitted.schema[name]) for name in fitted.columns}
        result = layout(schema, [Output(name, dtype, names[0]) for name, dtype in restored.items()], names)
        backward = Affine(np.zeros(len(names)), (state.loadings * state.scale).T, state.centre)
        plan = Plan(schema)
        plan.write(backward.apply(plan, self.verb, names, restored))
        return plan.apply(frame, result)


class ReducePca(Rotating):
    """Replace the columns with their principal components.

    Each component's largest loading is positive. `inverse_transform` rebuilds the columns. On a LazyFrame it
    fits when called if `components` is a share or a rule.

    A row with a missing or infinite value is ignored during fit, and gets nulls. If over half the rows have one, the
    fit is refused.

    Options:

    - `components`: A count (by default, all), a share of the variance to reach, or a rule. `"kaiser"` keeps the
      eigenvalues over their mean, which is 1 for standardized columns, and `"parallel"` those that beat 95% of 100
      draws of noise (Horn's analysis). That noise has as many rows as were really seen, whatever the weights add up to.
    - `seed`: The random seed for the noise of `components="parallel"`.

    >>> frame = pl.DataFrame({"a": [0, 3, 6], "b": [0, 4, 8]})
    >>> frame.fe.reduce_pca(["a", "b"], components=1)["pca_1"].round(9).to_list()
    [-5.0, 0.0, 5.0]
    """

    name: str = "pca"
    seed: Seed = 0

    centres = True

    def count(self, whole: Projection) -> int:
        if not isinstance(self.components, str):
            return super().count(whole)
        shares = whole.variance_ratio @ np.square(whole.loadings)  # Each column's part of the variance.
        deviations = np.sqrt(np.where(shares > _FLAT**2, shares, 0))
        if self.components == "kaiser":  # The eigenvalues over their mean.
            return max(1, int((whole.variance_ratio * np.count_nonzero(deviations) > 1 + _ROUNDING).sum()))
        return _parallel_count(whole.variance_ratio, deviations, whole.rows, self.seed)


class ReduceSvd(Rotating):
    """Replace the columns with their truncated singular value decomposition: `reduce_pca` without centring.

    Components come in the order of their singular values, so the first need not vary most. Signs, missing values and
    the inverse are as in `reduce_pca`.

    Options:

    - `components`: A count (by default, all), or a share of the variance to reach. With a share it fits when called.

    >>> frame = pl.DataFrame({"a": [0, 3, 6], "b": [0, 4, 8]})
    >>> frame.fe.reduce_svd(["a", "b"], components=1)["svd_1"].round(9).to_list()
    [0.0, 5.0, 10.0]
    """

    components: Count | VarianceShare | None = None
    name: str = "svd"

    centres = False


class ReduceLda(Projecting, targets=frozenset({"classes"})):
    """Replace the columns with Fisher's linear discriminants: the directions that best separate the target's classes.

    Each discriminant has variance 1 within the classes, so the columns' units do not matter. Signs and missing values
    are as in `reduce_pca`.

    Options:

    - `target`: The column of classes to separate.
    - `components`: A count under the number of classes, or a share of the separation to reach; by default, all. Unless
      it is a count, the verb fits when called.

    >>> frame = pl.DataFrame({"x": [0, 1, 2, 6, 7, 8], "y": list("aaabbb")})
    >>> frame.fe.reduce_lda("x", target="y")["lda_1"].round(9).to_list()
    [-4.0, -3.0, -2.0, 2.0, 3.0, 4.0]
    """

    target: str
    components: Count | VarianceShare | None = None
    name: str = "lda"

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return not isinstance(self.components, int)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Projection:
        schema, classes = frame.collect_schema(), self.read_labels(read(frame, self.roles.labels)).classes
        assert classes is not None
        code = scratch_name("class", schema)
        coded = frame.with_columns(position(Column.of(self.target, schema), classes).alias(code))
        found = summarize(coded.filter(pl.col(code).is_not_null()), CoMoments(sorted(columns), code, self.weight))
        return self.finish(found, schema, columns, context)

    def project(self, by_class: Sequence[Moments]) -> Projection:
        wanted = self.components if isinstance(self.components, int) else 1
        if len(by_class) <= wanted:
            problem = f"{wanted} components need {wanted + 1} classes, but the complete rows hold {len(by_class)}"
            raise FeatureError(f"{problem}; ask for fewer `components`, or fill the gaps", column=self.target)
        return _discriminants(by_class)


def _discriminants(parts: Sequence[Moments]) -> Projection:
    """Fisher's discriminants. Whitening by the total scatter keeps a column that separates the classes perfectly."""
    total = reduce(Moments.merge, parts)
    strengths, directions = np.linalg.eigh(total.correlation)
    whitening = directions / np.sqrt(np.where(strengths > _FLAT, strengths, np.inf)) / total.scale[:, None]
    means = np.array([part.mean_less(total) * np.sqrt(part.rows / total.rows) for part in parts])
    _, separation, axes = np.linalg.svd(means @ whitening, full_matrices=False)
    between, loadings = separation[: len(parts) - 1] ** 2, axes[: len(parts) - 1] @ whitening.T
    within = (1 - between) * total.rows / max(total.rows - len(parts) * total.unit, total.unit)
    loadings /= np.sqrt(np.where(1 - between > _FLAT, within, 1))[:, None]
    power = between / np.maximum(1 - between, _FLAT)
    return Projection(
        centre=total.mean,
        scale=np.ones(len(whitening)),
        loadings=loadings,
        variance=(loadings @ total.scatter * loadings).sum(axis=1) / (total.rows - total.unit),
        variance_ratio=power / (power.sum() or 1),
        rows=round(total.effective_rows),
    )


@serial_blas()
def _parallel_count(ratios: Floats, deviations: Floats, rows: int, seed: int) -> int:
    """How many leading components beat those of independent normal columns with these deviations. At least 1."""
    spread = deviations[deviations > 0]
    if len(spread) < 2:
        return 1
    rng, spread = np.random.default_rng(seed), spread / np.linalg.norm(spread)
    by_chance = np.quantile([_noise_spectrum(spread, rows, rng) for _ in range(_NOISE_DRAWS)], _NOISE_QUANTILE, axis=0)
    return max(1, int(np.cumprod(ratios[: len(by_chance)] > by_chance).sum()))


def _noise_spectrum(spread: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """The eigenvalues of one draw of noise. Bartlett's decomposition gives them without drawing the rows."""
    rank = min(len(spread), rows - 1)
    root = np.triu(rng.normal(size=(rank, len(spread))), 1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(rows - 1 - np.arange(rank))))
    root *= spread / np.linalg.norm(root, axis=0)
    return np.asarray(np.linalg.eigvalsh(root @ root.T)[::-1], np.float64)
