"""The parts of a card's fit that work on bytes and on slices of rows, against plain matrices."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.special import expit

import polars_fe as fe
from polars_fe.scorecard.logistic import Design, entry_statistics, matching_intercept, regress
from polars_fe.steps.numerics.draws import Fingerprints

ROWS = 70_001


def binned_rows(bins):
    """A design in which every other weight is 1, and its matrix."""
    rng = np.random.default_rng(0)
    codes, values = list(rng.integers(0, bins, (7, ROWS))), list(rng.normal(size=(7, bins)))
    x = np.column_stack([np.ones(ROWS), *(each[code] for each, code in zip(values, codes, strict=True))])
    events = x @ [-2, 1, -0.3, 0.5, 0, 0.2, 0.1, 0.7] + rng.logistic(size=ROWS) > 0
    return Design(codes, values, events, np.where(np.arange(ROWS) % 2, 1, rng.exponential(size=ROWS))), x


def derivatives(design, x, beta):
    """With a penalty of 1."""
    chances, ridge = expit(x @ beta), np.append(0, np.ones(len(beta) - 1))
    gradient = x.T @ (design.weights * (chances - design.events)) + ridge * beta
    return gradient, x.T * (design.weights * chances * (1 - chances)) @ x + np.diag(ridge)


@pytest.mark.parametrize(("bins", "sample_has_events"), [(12, True), (300, True), (12, False)])
def test_the_optimum_and_its_errors(bins, sample_has_events):
    design, x = binned_rows(bins)
    design.events[::2] &= sample_has_events
    beta, errors, *_ = regress(design, 1.0)
    (gradient, hessian), free = derivatives(design, x, beta), np.append(True, beta[1:] > 0)
    assert gradient[free] == approx(0, abs=1e-8)
    assert gradient[~free].min() > 0
    assert errors[free] == approx(np.sqrt(np.linalg.inv(hessian[np.ix_(free, free)]).diagonal()), rel=1e-10)


def test_the_score_test_of_each_column_that_is_outside():
    design, x = binned_rows(12)
    beta = np.array([-2, 0, 0, 0.5, 0, 0, 0, 0.7])
    (gradient, hessian), z = derivatives(design, x, beta), entry_statistics(design, beta, 1.0)
    for place in np.flatnonzero(beta == 0):
        variance = np.linalg.inv(hessian[np.ix_(*[[0, 3, 7, place]] * 2)])[-1, -1]
        assert z[place - 1] == approx(-gradient[place] * np.sqrt(variance), rel=1e-10)


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_the_intercept_gives_the_event_rate_however_large_the_log_odds(size):
    design, x = binned_rows(12)
    beta = np.full(8, float(size))
    beta[0] = matching_intercept(design, beta)
    assert design.weights @ expit(x @ beta) == approx(design.weights @ design.events, rel=1e-11)


def test_a_row_has_the_same_fingerprint_in_a_long_frame_and_as_an_integer():
    rng = np.random.default_rng(0)
    short = pl.DataFrame({"a": rng.normal(size=999), "b": rng.integers(-9, 9, 999)})
    short = short.with_columns(pl.when(pl.col("a") < 1).then(pl.all()))
    long = pl.concat([short.cast(pl.Float64)] * 300, rechunk=True)
    long = pl.concat([long, long.fill_null(np.nan)], rechunk=False)
    assert np.array_equal(Fingerprints.of(long, long.height), np.tile(Fingerprints.of(short, short.height), 600))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int16])
def test_a_card_is_fitted_on_the_bins_that_it_scores_with(dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(-30, 30, (2, 600)) / (10 if dtype.is_float() else 1)
    frame = pl.DataFrame({"a": x[0], "b": x[1], "bad": x.sum(axis=0) / x.std() + rng.logistic(size=600) > 1})
    frame = frame.with_columns(pl.when(pl.int_range(600) % 9 > 0).then(pl.col("a", "b").cast(dtype)))
    cuts = {"a": [-1, 0.1, 2], "b": [0.3]}
    bins = fe.Pipeline(target="bad").bin_optimal(["a", "b"], cuts=cuts, special=[1], closed="right", output="woe")
    assert bins.scorecard().fit_transform(frame)["probability"].mean() == approx(frame["bad"].mean(), rel=1e-12)
