"""Multiple imputation: several plausible frames, and Rubin's rules to combine what is estimated from them."""

from typing import Annotated, Any

import numpy as np
import polars as pl

from polars_fe.columns.names import Columns, check_choice
from polars_fe.engine.eager import fit_and_apply
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import Positive, Rounds, Seed, Within, checked
from polars_fe.runtime.frames import Frame, collect
from polars_fe.steps.impute.models import ImputeIterative


def multiple_imputations(
    frame: Frame,
    columns: Columns,
    *,
    m: Annotated[int, Within(2, 1000)] = 5,
    model: Any = "linear",
    rounds: Rounds = 10,
    seed: Seed = 0,
) -> list[pl.DataFrame]:
    """`m` copies of the frame, each filled by its own `impute_iterative(columns, draw=True)`.

    Run the same analysis on each, and combine the results with `fe.pool`. `columns` should hold every column of that
    analysis, its outcome included. So these frames are for inference, not for training a predictor.

    `model` and `rounds` are as in `impute_iterative`, and `seed` is the random seed of the draws.

    >>> frame = pl.DataFrame({"years": [1, 2, 3, 4, 5, 6], "pay": [31, 38, None, 62, 69, 81]})
    >>> [each["pay"].null_count() for each in frame.fe.multiple_imputations(["years", "pay"], m=3)]
    [0, 0, 0]
    """
    seeds = np.random.SeedSequence(seed).generate_state(m).tolist()
    steps = [ImputeIterative(model=model, rounds=rounds, draw=True, seed=each) for each in seeds]
    _, names = Call(steps[0], check_choice(columns)).bind(frame.collect_schema())
    table = collect(frame, streaming=True)
    return [fit_and_apply(Call(step, names), table) for step in steps]


def pool(
    estimates: Any,
    variances: Any,
    *,
    confidence: Annotated[float, Within(0, 1, strict=True)] = 0.95,
    dof: Positive | None = None,
) -> pl.DataFrame:
    """Combine the results of multiple imputations by Rubin's rules.

    `estimates` and `variances` (squared standard errors) have an entry per imputation: a number, a list of numbers,
    or a dict or pandas Series of them by name. `dof` is the degrees of freedom that complete data would have; give
    it for a small sample, to get Barnard and Rubin's correction.

    The result has a row per `term`: `estimate`, `std_error`, the interval from `lower` to `upper` at the level
    `confidence`, the `p_value` against zero, `dof`, the variance `within` and `between` imputations, and the
    `missing_share` of the total. For m imputations, the total variance is `within + (1 + 1/m) × between`, and
    `missing_share` is its second part's share. The interval uses Student's t with `(m - 1) / missing_share²` degrees of
    freedom.

    >>> fe.pool([9.0, 10.0, 11.0], [2.0, 3.0, 3.0]).select("estimate", "std_error").row(0)
    (10.0, 2.0)
    """
    from scipy.special import stdtr, stdtrit

    with error_context("pool"):
        confidence, dof = checked(pool, "confidence", confidence), checked(pool, "dof", dof)
        names, values = _read("estimates", estimates, None)
        _, squares = _read("variances", variances, names)
        if values.shape != squares.shape:
            raise FeatureError(f"needs a variance for each estimate; got shapes {values.shape} and {squares.shape}")
        if (squares < 0).any():
            raise FeatureError(f"`variances` cannot be negative; got {quote(squares[squares < 0].tolist())}")
    m, estimate = len(values), values.mean(axis=0)
    within, between = squares.mean(axis=0), (values - values[0]).var(axis=0, ddof=1)
    total = within + (1 + 1 / m) * between
    error = np.sqrt(total)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(total > 0, (1 + 1 / m) * between / total, 0.0)
        freedom = (m - 1) / share**2
        if dof is not None:
            freedom = 1 / (1 / freedom + (dof + 3) / ((dof + 1) * dof * (1 - share)))
        margin = stdtrit(freedom, (1 + confidence) / 2) * error
        p_value = 2 * stdtr(freedom, -np.abs(estimate) / error)
    table = {
        "term": [str(name) for name in names or range(values.shape[1])],
        "estimate": estimate,
        "std_error": error,
        "lower": estimate - margin,
        "upper": estimate + margin,
        "p_value": p_value,
        "dof": freedom,
        "within": within,
        "between": between,
        "missing_share": share,
    }
    return pl.DataFrame(table, nan_to_null=True)


def _read(option: str, results: Any, names: list[Any] | None) -> tuple[list[Any] | None, Floats]:
    """The names of the results, if they have any, and an array with a row for each imputation."""
    try:
        entries: list[Any] = results.rows(named=True) if isinstance(results, pl.DataFrame) else list(results)
        if entries and all(hasattr(entry, "keys") for entry in entries):
            names = names or list(entries[0].keys())
            if any(set(entry.keys()) != set(names) for entry in entries):
                raise ValueError("their names differ")
            entries = [[entry[name] for name in names] for entry in entries]
        array = np.array(entries, np.float64)
    except (TypeError, ValueError) as error:
        raise FeatureError(f"`{option}` must have the same numbers for each imputation ({error})") from error
    if len(array) < 2 or array.ndim > 2:
        raise FeatureError(
            f"`{option}` must have a number or a list for each of at least 2 imputations; got shape {array.shape}"
        )
    if not np.isfinite(array).all():
        raise FeatureError(f"`{option}` must be finite; got {quote(array[~np.isfinite(array)].tolist())}")
    return names, array.reshape(len(array), -1)
