"""Weighted estimates of location and scale that wild values cannot move."""

import numpy as np
from numpy.typing import ArrayLike

from skrobust._utils._typing import Array

# In noise scales. Each loss then has 95% of the efficiency of least squares under Gaussian noise.
HUBER_KNEE = 1.345
CAUCHY_SCALE = 2.385


def weighted_quantile(values: Array, level: ArrayLike, weights: Array | None = None) -> Array:
    """Return quantiles along the first axis, counting a row of weight k as k rows."""
    return np.quantile(values, np.asarray(level), axis=0, weights=weights, method="inverted_cdf")


def shortest_half(values: Array, weights: Array) -> tuple[float, float]:
    """Return the ends of the narrowest interval that holds half of the weight."""
    order = np.argsort(values)
    values, cumulative = values[order], np.cumsum(weights[order])
    # The margins keep rounding, and so the unit of the values, from breaking ties.
    ends = np.searchsorted(cumulative, cumulative - weights[order] + 0.500001 * cumulative[-1])
    ends = ends[ends < len(values)]
    widths = values[ends] - values[: len(ends)]
    start = np.argmax(widths <= widths.min() * (1 + 1e-9))
    return float(values[start]), float(values[ends[start]])


def find_mode(values: Array, share: float) -> float:
    """Return the median of the narrowest interval that holds more than a `share` of the values."""
    values, count = np.sort(values), min(int(share * len(values)) + 1, len(values) - 1)
    start = np.argmin(values[count:] - values[: len(values) - count])
    return float(np.median(values[start : start + count + 1]))


def residual_scale(residuals: Array, weights: Array | None = None) -> float:
    """Estimate the deviation of centred Gaussian residuals, of which many may be wrong.

    Starts from the lower quartile of the absolute residuals, then repeats the median of those
    within 2.5 scales. The result is 0 when a quarter of the residuals are 0.
    """
    order = np.argsort(np.abs(residuals))
    sizes = np.abs(residuals)[order]
    cumulative = np.cumsum(np.ones(len(sizes)) if weights is None else weights[order])

    def quantile(level: float, n_smallest: int) -> float:
        # The margin keeps the rounding of the weights from breaking ties.
        return sizes[np.searchsorted(cumulative, (level - 1e-12) * cumulative[n_smallest - 1])]

    scale = quantile(0.25, len(sizes)) / 0.3186
    for _ in range(8):
        scale = quantile(0.5, int(np.searchsorted(sizes, 2.5 * scale, side="right"))) / 0.6648
    return float(scale)
