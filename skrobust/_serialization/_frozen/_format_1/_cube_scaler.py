"""The map of format 1 from finite features into the unit cube."""

import numpy as np

from skrobust._serialization._frozen._format_1._numerics import compute_quantile, round_to_single
from skrobust._utils._typing import Array

MARGIN = 0.05  # Between the training range and each face of the cube


class CubeScaler:
    """Maps the columns that vary into the unit cube, compressing heavy tails by an arcsinh."""

    def __init__(self, X: Array) -> None:
        low, high = np.array([_find_range(column) for column in X.T]).T
        self.columns = np.flatnonzero(high > low)
        self.low, self.high = low[self.columns], high[self.columns]
        linear = round_to_single(self._scale_linearly(X)).clip(0, 1)
        self.center, self.gain = np.reshape([*map(_fit_compression, linear.T)], (-1, 2)).T
        self.start = np.arcsinh(-self.gain * self.center)
        self.span = (np.arcsinh(self.gain * (1 - self.center)) - self.start) / (1 - 2 * MARGIN)

    def transform(self, X: Array, rounded: bool = False) -> Array:
        """Return points of the cube. `rounded` first drops the bits that depend on the units."""
        linear = self._scale_linearly(X)
        linear = round_to_single(linear) if rounded else linear
        compressed = np.arcsinh(self.gain * (linear - self.center))
        return ((compressed - self.start) / self.span + MARGIN).clip(0, 1)

    def _scale_linearly(self, X: Array) -> Array:
        return ((X[:, self.columns] - self.low) / (self.high - self.low)).clip(-10, 10)


def _find_range(values: Array) -> tuple[float, float]:
    """Return the range of the central 80% of `values`, extended up to the first large gaps."""
    low, high = -compute_quantile(-values, 0.9), compute_quantile(values, 0.9)
    if low == high and (others := np.unique(values[values != low])).size:
        distances = np.abs(others - low)
        nearest = others[distances <= compute_quantile(distances, 0.5)]
        low, high = min(low, nearest[0]), max(high, nearest[-1])
    return -_extend_upper_end(-values, -high, -low), _extend_upper_end(values, low, high)


def _extend_upper_end(values: Array, low: float, high: float) -> float:
    tail = np.r_[high, np.sort(values[values > high])]
    gaps = np.diff(tail)
    precedes_cluster = np.cumsum(gaps[::-1] > 0)[::-1] >= max(8, 0.03 * len(values))
    is_large = gaps / np.where(precedes_cluster, 300, 10) > tail[:-1] - low
    return float(tail[np.argmax(np.r_[is_large, True])])


def _fit_compression(column: Array) -> tuple[float, float]:
    """Return the center and the gain of the arcsinh that makes `column` most nearly uniform."""
    levels = np.linspace(0, 1, 41)
    quantiles = np.quantile(column, levels)
    interquartile_range = quantiles[30] - quantiles[10]
    if not 0 < interquartile_range < 0.15:
        return 0.0, 1e-4
    centers, gains = np.meshgrid(quantiles[::10], np.geomspace(0.1, 10, 7) / interquartile_range)
    compressed = np.arcsinh(gains.reshape(-1, 1) * (quantiles - centers.reshape(-1, 1)))
    compressed = (compressed - compressed[:, :1]) / np.ptp(compressed, axis=1, keepdims=True)
    best = np.argmin(np.abs(compressed - levels).sum(axis=1))
    return centers.flat[best], gains.flat[best]
