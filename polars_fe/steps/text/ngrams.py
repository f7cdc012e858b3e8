"""A few numbers for each text, which are close for texts that are spelled alike."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.options import Within
from polars_fe.records import Record
from polars_fe.runtime.blas import serial_blas
from polars_fe.steps.numerics.draws import splitmix64, uniform
from polars_fe.steps.text.encoders import Encoded, VocabularyEncoder
from polars_fe.steps.text.terms import commonest, ngrams_in, tf_idf, with_rarity

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_NGRAMS = 2**14
_SAMPLED_CHARACTERS = 10**6
_LEAST_SAMPLE = 2000
_SPARE_DIRECTIONS = 10
_ROUNDS = 5
_ROUNDING_ERROR = 1e-10
_SHOWN = 5


class NgramSpace(Record):
    vocabulary: pl.DataFrame
    """Each n-gram, as `term`, and its `idf`."""
    loadings: NDArray[np.float32]
    """A row for each n-gram, and a column for each component."""


class EncodeNgrams(VocabularyEncoder[NgramSpace]):
    """Put Float64 columns `{column}_0`, `{column}_1`, ... in a text's place, which are close for similar spellings.

    It suits dirty categories and short text, such as job titles. A text's runs of 3 and 4 characters are weighted by
    TF-IDF, and reduced by SVD. The new columns' variances sum to 1. Case does not count. Missing text, and text that
    shares nothing with the fitted rows, gives zeros. On a LazyFrame it fits when called.

    The fit keeps the 16,384 commonest n-grams, which take up to 3 MB when saved with 30 components. Beyond a million
    characters of distinct values it reads a sample of at least 2,000, with all the common ones.

    Options:

    - `components`: The number of new columns for each text, or fewer if the data has no more.

    >>> train = pl.DataFrame({"job": ["nurse", "head nurse", "bus driver", "driver", "driver"]})
    >>> pipe = fe.Pipeline().encode_ngrams("job", components=2).fit(train)
    >>> pipe.transform(pl.DataFrame({"job": ["Nurses", "truck drivr", None]})).select(pl.all().round(1).abs()).rows()
    [(0.0, 1.3), (1.0, 0.0), (0.0, 0.0)]
    """

    components: Annotated[int, Within(1, 500)] = 30

    output_dtype = pl.Float64()
    width_remedy = "lower `components`"

    def learn(self, texts: pl.Series, counts: Floats) -> NgramSpace:
        texts, weights = _sample(texts, counts)
        ngrams = ngrams_in(texts)
        vocabulary = with_rarity(commonest(ngrams, weights)[:_MOST_NGRAMS], weights.sum()).drop("count")
        if vocabulary.is_empty():
            return NgramSpace(vocabulary=vocabulary, loadings=np.empty((0, 0), np.float32))
        matrix = tf_idf(ngrams, vocabulary)
        with serial_blas():
            loadings = _main_directions(matrix, weights, self.components)
        scores = matrix @ loadings
        deviations = scores - np.average(scores, axis=0, weights=weights)
        variance = np.average(deviations**2, axis=0, weights=weights).sum()
        scale = np.sqrt(variance) if variance > _ROUNDING_ERROR else 1
        return NgramSpace(vocabulary=vocabulary, loadings=(loadings / scale).astype(np.float32))

    def encode(self, texts: pl.Series, column: str, state: Mapping[str, NgramSpace]) -> Encoded:
        space = state[column]
        return np.ascontiguousarray((tf_idf(ngrams_in(texts), space.vocabulary) @ space.loadings).T)

    def endings(self, learned: NgramSpace) -> Iterable[object]:
        return range(learned.loadings.shape[1])

    def summary(self, learned: NgramSpace) -> pl.DataFrame:
        strongest = np.argsort(-learned.loadings.T, axis=1, kind="stable")[:, :_SHOWN]
        ngrams = [learned.vocabulary["term"].gather(places).to_list() for places in strongest]
        return pl.Series("ngrams", ngrams, pl.List(pl.String)).to_frame()


def _sample(texts: pl.Series, counts: Floats) -> tuple[pl.Series, Floats]:
    """A sample that bounds the time of a fit. Common texts are all in it, and a rare one stands for those left out."""
    priorities = counts / uniform(splitmix64(len(counts), 0))
    order = np.argsort(-priorities, kind="stable")
    characters = np.cumsum(texts.str.len_chars().to_numpy()[order])
    size = max(int(np.searchsorted(characters, _SAMPLED_CHARACTERS)), _LEAST_SAMPLE)
    if size >= len(order):
        return texts, counts
    return texts.gather(order[:size]), np.maximum(counts[order[:size]], priorities[order[size]])


def _main_directions(matrix: "csr_array", weights: Floats, count: int) -> Floats:
    """The first right singular vectors of a matrix whose rows are repeated `weights` times, by subspace iteration."""
    # Equal weights can give equal singular values, whose vectors would then depend on the machine's rounding.
    weights = (weights * (1 + 1e-4 * uniform(splitmix64(len(weights), 1))))[:, None]
    width = min(count + _SPARE_DIRECTIONS, *matrix.shape)
    basis = uniform(splitmix64(matrix.shape[1] * width, 2)).reshape(-1, width) - 0.5
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(matrix.T @ (weights * (matrix @ basis))).Q
    scores = matrix @ basis
    squares, rotation = np.linalg.eigh(scores.T @ (weights * scores))
    rank = int((squares > _ROUNDING_ERROR * squares[-1]).sum())
    directions = basis @ rotation[:, ::-1][:, : min(count, rank)]
    # The sign of a direction is free. Its largest entry is made positive, or the first of those that tie.
    sizes = np.abs(directions)
    largest = np.argmax(sizes > 0.999999 * sizes.max(axis=0), axis=0)
    return np.asarray(directions * np.sign(directions[largest, np.arange(len(largest))]))
