"""The table of scoring methods, and how each one is given weights."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from polars_fe.columns.target import Labels, TargetKind
from polars_fe.columns.weights import by_effective_size, inflation, is_table_of_counts
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.numerics.pairwise import mid_ranks
from polars_fe.steps.select.scores import correlation, counts, information
from polars_fe.steps.select.scores.base import UNRELATED, Score, paired, vary
from polars_fe.summaries.values import Values

MethodName = Literal[
    "variance",
    "pearson",
    "spearman",
    "kendall",
    "chi2",
    "chi2_independence",
    "f",
    "mutual_info",
    "gain_ratio",
    "mic",
    "distance_correlation",
    "iv",
    "ks",
]

BINARY: frozenset[TargetKind] = frozenset({"binary"})
CLASSES: frozenset[TargetKind] = BINARY | {"classes"}
QUANTITY: frozenset[TargetKind] = BINARY | {"continuous"}
ANY: frozenset[TargetKind] = CLASSES | QUANTITY


_FEW_OUTCOMES = 20


class Method(NamedTuple):
    score: Callable[[Values, Labels], Score]
    """It runs on a worker thread."""
    targets: frozenset[TargetKind]
    target_as_number: bool = False
    """Whether a numeric target counts by its values, even if they are integers."""
    takes_text: bool = False
    takes_weight: bool = True
    has_p_value: bool = False
    has_dof: bool = False
    signed: bool = False
    """Whether the absolute value is what ranks."""
    by_ranks: bool = False
    max_rows: int | None = None

    def merit(self, score: Score) -> float:
        """The number by which a score ranks."""
        return abs(score.value) if self.signed else score.value

    def of(self, x: Values, labels: Labels) -> Score:
        """The score of one column. With weights, the p-value comes from a second run, on the rows really seen."""
        if labels.weights is None:
            return self.score(x.without_rounding_error(), labels)
        rows = np.flatnonzero(labels.used(len(x.array)))
        x, labels = x._replace(array=x.array[rows], is_spare=False).without_rounding_error(), labels.at(rows)
        assert labels.weights is not None
        if not self.has_p_value:
            return self.score(x, labels)
        # Weights that average under 1 are scaled up, since shares that sum to 1 would leave no degrees of freedom.
        score = self.score(x, labels._replace(weights=labels.weights / min(float(labels.weights.mean()), 1)))
        if score.p_value is None:
            return score
        return score._replace(p_value=self.score(x, _as_seen(labels, x.array, by_ranks=self.by_ranks)).p_value)


_of_quantities = partial(Method, targets=QUANTITY, target_as_number=True)
_chi_square = partial(Method, targets=CLASSES, has_p_value=True, has_dof=True)

METHODS: dict[MethodName, Method] = {
    "variance": Method(correlation.variance, ANY, target_as_number=True),
    "pearson": _of_quantities(correlation.pearson, has_p_value=True, signed=True),
    "spearman": _of_quantities(correlation.spearman, has_p_value=True, signed=True, by_ranks=True),
    "kendall": _of_quantities(correlation.kendall, has_p_value=True, signed=True, by_ranks=True),
    "chi2": _chi_square(correlation.chi2),
    "chi2_independence": _chi_square(counts.chi2_independence, takes_text=True),
    "f": Method(correlation.f, ANY, takes_text=True, has_p_value=True),
    "mutual_info": Method(information.mutual_info, ANY, takes_text=True),
    "gain_ratio": Method(counts.gain_ratio, CLASSES, takes_text=True),
    "mic": _of_quantities(information.mic, takes_weight=False, max_rows=information.MIC_ROWS),
    "distance_correlation": _of_quantities(correlation.distance_correlation),
    "iv": Method(counts.iv, BINARY, takes_text=True),
    "ks": Method(counts.ks, BINARY, takes_text=True, has_p_value=True),
}


def of_function(function: Callable[..., Any]) -> Method:
    """A scikit-learn score function, called on one column at a time so that each skips only its own gaps."""

    def score(x: Values, labels: Labels) -> Score:
        a, b, weights = paired(x, labels)
        if not vary(a, b):
            return UNRELATED
        try:
            result = function(a[:, None], b, **({} if weights is None else {"sample_weight": weights}))
        except ValueError as error:
            raise FeatureError(f"the score function refused it: {error}") from error
        figures = [float(np.asarray(each).item()) for each in (result if isinstance(result, tuple) else [result])]
        if np.isnan(figures).any():
            raise FeatureError("the score function gave NaN; leave the column out, or use a method by name")
        return Score(figures[0], figures[1] if figures[1:] else None)

    takes_weight = callable(function) and "sample_weight" in inspect.signature(function).parameters
    return Method(score, ANY, target_as_number=True, takes_weight=takes_weight, has_p_value=True)


def _as_seen(labels: Labels, cells: Floats, *, by_ranks: bool) -> Labels:
    """The labels, with weights that sum to the rows really seen. One weight for each class changes no test."""
    weights, codes = labels.weights, labels.codes
    assert weights is not None
    if codes is None:
        outcomes, places = np.unique(labels.numbers(), return_inverse=True)
        if len(outcomes) > _FEW_OUTCOMES:
            tested = labels._replace(values=mid_ranks(labels.numbers(), weights)) if by_ranks else labels
            return labels._replace(weights=weights / inflation(tested, cells))
        codes = places.astype(np.int8)
    if is_table_of_counts(Labels("classes", codes=codes, weights=weights), cells):
        return labels
    return labels._replace(weights=by_effective_size(codes, weights))
