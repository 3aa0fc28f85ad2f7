"""Unit-free forms of the features and the target, so that a smoother needs no preparation."""

import numpy as np

from skrobust._preprocessing._domain import feature_domain
from skrobust._utils._typing import Array

# The training range fills the unit interval but for this much at each end, where a smoother
# extrapolates. Beyond it, a smoother is constant.
MARGIN = 0.05
# A column whose middle half spans less than this share of its range has a long tail.
LONG_TAILED = 0.15
STRAIGHT = 1e-4


def round_to_single(values: Array) -> Array:
    """Round away the last bits, which are all that a change of unit alters."""
    return values.astype(np.float32).astype(np.float64)


def standardize(y: Array, weights: Array) -> tuple[Array, float, float]:
    """Return `y` with variance 1 around its median, that median, and the deviation."""
    center = float(np.quantile(y, 0.5, method="lower"))
    largest = float(np.abs(y - center).max())
    if largest == 0:
        return np.zeros(len(y)), center, 0.0
    # Dividing first keeps the squares finite.
    scale = largest * float(np.sqrt(np.cov((y - center) / largest, aweights=weights, ddof=0)))
    return round_to_single((y - center) / scale), center, scale


def clip_wild_values(y: Array) -> Array:
    """Clip `y` at ten thousand times the spread of its middle half."""
    low, high = np.quantile(y, [0.25, 0.75], method="nearest")
    reach = 1e4 * (high - low)
    return y.clip(low - reach, high + reach) if reach > 0 else y


def _tail_compression(column: Array, widest: float) -> tuple[float, float]:
    """Return the centre and strength of the arcsinh that spreads `column` most evenly.

    The column lies in [0, 1]. If its middle half spans `widest` or more, it gets a strength near
    0: a straight line.
    """
    levels = np.linspace(0, 1, 41)
    quantiles = np.quantile(column, levels)
    spread = quantiles[30] - quantiles[10]
    if not 0 < spread < widest:
        return 0.0, STRAIGHT
    centers, strengths = np.meshgrid(quantiles[::10], np.geomspace(0.1, 1e4, 16) / spread)
    warped = np.arcsinh(strengths.reshape(-1, 1) * (quantiles - centers.reshape(-1, 1)))
    warped = (warped - warped[:, :1]) / np.ptp(warped, axis=1, keepdims=True)
    best = np.argmin(np.abs(warped - levels).sum(axis=1))
    return centers.flat[best], strengths.flat[best]


class CubeScaler:
    """Map the columns that vary into the unit cube, drawing in heavy tails."""

    def __init__(self, X: Array, widest: float = LONG_TAILED) -> None:
        low, high = feature_domain(X)
        self.columns = np.flatnonzero(high > low)
        self.low, self.high = low[self.columns], high[self.columns]
        linear = round_to_single(self._linear(X)).clip(0, 1)
        compressions = [_tail_compression(column, widest) for column in linear.T]
        self.center, self.strength = np.reshape(compressions, (-1, 2)).T
        self.margin = MARGIN
        self.start = np.arcsinh(-self.strength * self.center)
        self.span = (np.arcsinh(self.strength * (1 - self.center)) - self.start) / (1 - 2 * MARGIN)

    def transform(self, X: Array, bounded: bool = True) -> Array:
        """Return the points that stand for the rows of `X`: within the cube, if `bounded`."""
        points = self._warp(self._linear(X))
        return points.clip(0, 1) if bounded else points

    def transform_rounded(self, X: Array) -> Array:
        """Return the same points, to a precision at which the units of `X` leave no trace."""
        return self._warp(round_to_single(self._linear(X))).clip(0, 1)

    def slopes(self, X: Array) -> Array:
        """Return the derivative of each transformed value with respect to its feature."""
        linear = self._linear(X)
        slopes = self.strength / np.hypot(1, self.strength * (linear - self.center))
        inside = np.abs(self._warp(linear) - 0.5) < 0.5
        return inside * slopes / (self.span * (self.high - self.low))

    def knees(self) -> Array:
        """Return the value of each column at which its warp turns from a line into a logarithm."""
        return self.low + (self.high - self.low) * np.hypot(self.center, 1 / self.strength)

    def _linear(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((X[:, self.columns] - self.low) / (self.high - self.low)).clip(-10, 10)

    def _warp(self, linear: Array) -> Array:
        warped = np.arcsinh(self.strength * (linear - self.center))
        return (warped - self.start) / self.span + self.margin
