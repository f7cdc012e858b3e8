"""t-SNE, and placing new rows on its map."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import refuse_weight
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.bases.matrix import MatrixStep, Results, as_matrix
from polars_fe.protocol.options import Count, NeighbourCount, Positive, Seed, Within
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.blas import serial_blas
from polars_fe.runtime.frames import Frame, height
from polars_fe.steps.numerics.estimators import sklearn
from polars_fe.steps.numerics.neighbours import NeighbourIndex
from polars_fe.steps.numerics.points import ScaledSpace
from polars_fe.steps.reduce.base import Reducing, map_complete_rows, training_points


class TsneMap(Record):
    space: ScaledSpace
    points: Floats
    """The distinct training rows, placed in `space`."""
    places: Floats
    divergence: float

    @cached_property
    def index(self) -> NeighbourIndex:
        return NeighbourIndex(self.points)

    def locate(self, points: Floats, k: int) -> Floats:
        """Each point's place: the mean of its neighbours', by inverse distance. A training row gets exactly its own."""
        distances, rows = self.index.query(min(k, len(self.points)), self.space.place(points))
        nearest = distances[:, :1]
        weights = np.divide(nearest, distances, out=np.ones_like(distances), where=distances > nearest)
        return np.asarray((self.places[rows] * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True))


class ReduceTsne(Reducing[TsneMap], MatrixStep[TsneMap], sorts_columns=True):
    """Replace the columns with a t-SNE map, on which similar rows lie close together.

    Equal rows share one place. New rows are placed by their nearest training rows, so those are saved with the
    pipeline. Missing values are treated as in `reduce_pca`. The fit needs the `models` extra.

    Options:

    - `components`: The number of dimensions of the map, from 1 to 3.
    - `perplexity`: About how many neighbours count as close. It is limited to a third of the distinct rows.
    - `iterations`: The greatest number of optimization steps.
    - `k`: A new row is put at the mean place of this many nearest training rows, weighted by inverse distance.
    - `max_rows`: A fit on more rows than this is refused, because it would be slow.
    - `weight`: t-SNE has no weighted form, so a weight is refused. Where a pipeline declares one, give None.

    >>> frame = pl.DataFrame({"a": range(12), "b": [0, 9] * 6, "c": [1, 2, 3] * 4})
    >>> frame.fe.reduce_tsne(cs.all()).columns
    ['tsne_1', 'tsne_2']
    """

    components: Annotated[int, Within(1, 3)] = 2
    perplexity: Positive = 30
    iterations: Annotated[int, Within(300, 100_000)] = 1000
    k: NeighbourCount = 5
    standardize: bool = False
    max_rows: Count = 20_000
    name: str = "tsne"
    seed: Seed = 0

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        refuse_weight(self.weight, "t-SNE")

    def width(self, columns: Sequence[str], state: TsneMap | None) -> int:
        return self.components

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> TsneMap:
        if height(frame.head(self.max_rows + 1)) > self.max_rows:
            remedy = "fit a pipeline on a sample and transform the rest, or raise `max_rows`"
            raise FeatureError(f"the frame has over max_rows={self.max_rows:,} rows, on which t-SNE is slow; {remedy}")
        return super().fit(frame, columns, context)

    def learn(self, frame: pl.DataFrame, columns: Sequence[str], labels: Labels) -> TsneMap:
        from threadpoolctl import threadpool_limits

        points, _ = training_points(frame, columns)
        space = ScaledSpace.learn(points, standardize=self.standardize)
        points = np.unique(space.place(points), axis=0)
        if len(points) == 1:
            return TsneMap(space=space, points=points, places=np.zeros((1, self.components)), divergence=0.0)
        # scikit-learn works in Float32, which a large offset or unit would swamp.
        centred = points - points.mean(axis=0)
        centred /= np.abs(centred).max()
        model = sklearn("manifold").TSNE(
            self.components,
            perplexity=min(self.perplexity, max(1, (len(points) - 1) / 3)),
            max_iter=self.iterations,
            init="pca" if np.linalg.matrix_rank(centred) >= self.components else "random",
            random_state=self.seed,
        )
        # The descent magnifies rounding, so with threads the map would depend on their number.
        with serial_blas(), threadpool_limits(1, user_api="openmp"):
            places = model.fit_transform(centred).astype(np.float64)
        return TsneMap(space=space, points=points, places=places, divergence=float(model.kl_divergence_))

    def apply(self, batch: pl.DataFrame, fitted: Fitted[TsneMap]) -> Results:
        return map_complete_rows(as_matrix(batch, fitted.columns), lambda points: fitted.state.locate(points, self.k))

    def learned_table(self, fitted: Fitted[TsneMap]) -> pl.DataFrame:
        return pl.DataFrame({"distinct_rows": [len(fitted.state.points)], "kl_divergence": [fitted.state.divergence]})
