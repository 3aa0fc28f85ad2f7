"""The Gaussian process's covariance function."""

from collections.abc import Callable

import numpy as np

from skrobust._gaussian_process._bspline import unit_spline
from skrobust._preprocessing._folds import in_batches
from skrobust._utils._linalg import squared_norms
from skrobust._utils._typing import Array

CACHED_CELLS = 15_000
# Noise below this share of the variance would drown in the rounding of double precision.
ROUNDING = 1e-13


def squared_distances_to(centers: Array) -> Callable[[Array], Array]:
    """Return a function that gives the squared distance of each point to each centre."""
    right = np.vstack([-2 * centers.T, np.ones(len(centers)), squared_norms(centers)])

    def squared_distances(points: Array) -> Array:
        distances = np.column_stack([points, squared_norms(points), np.ones(len(points))]) @ right
        return np.abs(distances, out=distances)

    return squared_distances


class Kernel:
    """A Gaussian plus a Matérn 3/2 covariance, over features that are stretched one by one.

    `log_shape` holds the two variances, the Matérn part's squared rate and the noise variance.
    `log_slopes[j]` holds the inverse length scale of feature j at evenly spaced places.
    """

    def __init__(self, log_shape: Array, log_slopes: Array) -> None:
        self.log_shape = log_shape
        self.log_slopes = log_slopes
        self.noise_floor = ROUNDING  # Relative to `variance`. A saved model keeps its own.

    @property
    def noise(self) -> float:
        """The variance of the noise on a row of weight 1."""
        return float(np.exp(self.log_shape[3])) + self.noise_floor * self.variance

    @property
    def variance(self) -> float:
        """The prior variance of the function at any point."""
        return float(np.exp(self.log_shape[:2]).sum())

    def warp_coefficients(self) -> Array:
        """Return each feature's stretch as increasing B-spline coefficients."""
        slopes = np.exp(self.log_slopes)
        steps = slopes / max(slopes.shape[1] - 2, 1)
        coefficients = np.pad(steps, ((0, 0), (1, 0))).cumsum(axis=1)
        return coefficients - coefficients.mean(axis=1, keepdims=True)

    def warp(self, X: Array, derivative: int = 0) -> Array:
        """Return the coordinates in which the covariance depends on distance alone."""
        pairs = zip(self.warp_coefficients(), X.T, strict=True)
        return np.column_stack([unit_spline(coef)(x, nu=derivative) for coef, x in pairs])

    def parts(self, distances: Array) -> tuple[Array, Array, Array]:
        """Return both covariances at squared `distances`, and the Matérn one's slope in them."""
        log_smooth, log_rough, log_rate, _ = self.log_shape
        # Exponentials that underflow are slow, and so is arithmetic on what they give.
        smooth = np.exp(np.maximum(log_smooth - 0.5 * distances, -60))
        radii = np.sqrt(np.minimum(np.exp(log_rate) * distances, 2500))
        decay = np.exp(log_rough - radii)
        radii += 1
        radii *= decay
        decay *= -0.5 * np.exp(log_rate)
        return smooth, radii, decay

    def covariance(self, points: Array, centers: Array) -> Array:
        """Return the covariance between two sets of warped points."""
        return self._over_distances(points, centers, lambda _, smooth, rough, __: smooth + rough)

    def expansion(self, points: Array, centers: Array, coef: Array) -> Array:
        """Return `covariance(points, centers) @ coef`, without forming the matrix."""
        return self._over_distances(
            points, centers, lambda _, smooth, rough, __: smooth @ coef + rough @ coef
        )

    def expansion_gradient(self, points: Array, centers: Array, coef: Array) -> Array:
        """Return the gradient of `expansion` in the warped coordinates."""

        def gradient(batch: Array, smooth: Array, _: Array, rough_slope: Array) -> Array:
            pull = (2 * rough_slope - smooth) * coef
            return pull.sum(axis=1)[:, None] * batch - pull @ centers

        return self._over_distances(points, centers, gradient)

    def _over_distances(self, points: Array, centers: Array, reduce: Callable[..., Array]) -> Array:
        """Apply `reduce` to a batch of points and its `parts`, in batches that fit the cache."""
        distances_to_centers = squared_distances_to(centers)
        return in_batches(
            lambda batch: reduce(batch, *self.parts(distances_to_centers(batch))),
            points,
            max(16, CACHED_CELLS // len(centers)),
        )
