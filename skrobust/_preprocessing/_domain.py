"""The range of each feature, and which features may be perturbed."""

import numpy as np

from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

_CORE_LEVEL = 0.9
_LARGEST_GAP = 10
_LARGEST_GROUP_GAP = 300
_GROUP_SHARE = 0.03


def feature_domain(X: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return the ends of each column's range, which far-out values do not stretch.

    The range starts as the central 80% of the weight, and grows outwards until it meets a gap ten
    times its own length, or a wider one if many values lie beyond it. Missing values and rows of
    weight 0 are ignored, and a column with no other value gets the range (0, 0).
    """
    if weights is not None and np.ptp(weights) == 0:
        weights = None  # Unweighted quantiles need no sort.
    ends = np.zeros((2, X.shape[1]))
    for index, column in enumerate(X.T):
        column = np.ascontiguousarray(column, dtype=np.float64)
        used = np.isfinite(column) if weights is None else np.isfinite(column) & (weights > 0)
        if used.any():
            ends[:, index] = _column_range(column[used], None if weights is None else weights[used])
    return ends[0], ends[1]


def is_continuous(X: Array) -> Array:
    """Mark the columns that hold more than two distinct values, not counting NaN."""
    lowest, highest = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    return ((lowest < X) & (highest > X)).any(axis=0)


def _column_range(values: Array, weights: Array | None) -> tuple[float, float]:
    # Mirroring treats both tails alike, which the quantile at 1 - level would not.
    low = -float(weighted_quantile(-values, _CORE_LEVEL, weights))
    high = float(weighted_quantile(values, _CORE_LEVEL, weights))
    with np.errstate(over="ignore"):
        if low == high and (others := np.unique(values[values != low])).size:
            # One value dominates, so the others have to say what a usual distance is.
            distances = np.abs(others - low)
            usual = others[distances <= weighted_quantile(distances, 0.5)]
            low, high = min(low, usual[0]), max(high, usual[-1])
        return -_upper_end(-values, -high, -low), _upper_end(values, low, high)


def _upper_end(values: Array, low: float, high: float) -> float:
    """Walk up from `high`, and return the last value before a gap that is too long."""
    tail = np.r_[high, np.sort(values[values > high])]
    # Many rows beyond a gap are a group, where a few are mistakes.
    n_beyond = np.arange(len(tail) - 1, 0, -1)
    is_group = n_beyond >= max(8, _GROUP_SHARE * len(values))
    stops = np.diff(tail) / np.where(is_group, _LARGEST_GROUP_GAP, _LARGEST_GAP) > tail[:-1] - low
    return float(tail[np.argmax(np.r_[stops, True])])
