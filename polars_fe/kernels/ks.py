"""Best-KS binning: bins are cut where their events and non-events are furthest apart."""

from polars_fe.kernels.arrays import Floats, Integers, Marked
from polars_fe.kernels.best_first import Bin, split_best_first
from polars_fe.kernels.constraints import TOLERANCE, Pair, exceeds, fits_trend
from polars_fe.kernels.gains import KS
from polars_fe.kernels.jit import kernel


def best_ks(weights: Floats | Marked, max_bins: int, min_size: float, trend: int) -> Integers:
    """The rows of a two-class count table at which a new bin starts.

    The most populous bin that can be cut is cut at its own largest KS, the leftmost on ties, until there are
    `max_bins`. A cut must have a KS above 0, leave `min_size` on both sides, and keep `trend` (1, -1, or 0 for none).
    """

    def best_cut(part: Bin) -> tuple[int, float]:
        return _best_cut(*part, float(min_size), trend), sum(part.whole)

    return split_best_first(weights, best_cut, KS, max_bins=max_bins, min_size=min_size, trend=trend, ceiling=sum)


@kernel
def _best_cut(weights: Floats, whole: Floats, before: Pair, after: Pair, min_size: float, trend: int) -> int:
    """The allowed cut of largest KS in one bin, which lies between the bins `before` and `after`; 0 if it has none."""
    non_events, events = whole[0], whole[1]
    # KS is scaled by both totals, which keeps it exact for whole counts.
    rounding = TOLERANCE * non_events * events
    best, to_beat = 0, rounding
    left = (0.0, 0.0)
    for row in range(len(weights) - 1):
        left = (left[0] + weights[row, 0], left[1] + weights[row, 1])
        scaled_ks = abs(left[1] * non_events - left[0] * events)
        if scaled_ks <= to_beat:
            continue
        right = (non_events - left[0], events - left[1])
        smaller = min(left[0] + left[1], right[0] + right[1])
        if not exceeds(min_size, smaller) and fits_trend(trend, before, left, right, after):
            best, to_beat = row + 1, scaled_ks + rounding
    return best
