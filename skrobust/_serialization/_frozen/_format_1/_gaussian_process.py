"""The kernel and the low-rank posterior of format 1's Gaussian process."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpstrf, dtrtri
from sklearn.utils import gen_batches

from skrobust._serialization._frozen._format_1._numerics import (
    build_spline,
    compute_inverse_root,
    compute_loo_residuals,
    sample_indices,
)
from skrobust._serialization._frozen._statistics import compute_squared_norms, split_batches
from skrobust._utils._typing import Array

MAX_CENTERS = 1000
RESIDUAL_VARIANCE_WEIGHT = 0.25  # Of the variance that the centers miss, as added noise


def compute_squared_distances(points: Array, centers: Array) -> Array:
    """Return the squared distance of each point to each center."""
    left = np.column_stack([points, compute_squared_norms(points), np.ones(len(points))])
    right = np.vstack([-2 * centers.T, np.ones(len(centers)), compute_squared_norms(centers)])
    return np.abs(left @ right)


@dataclass(frozen=True)
class Kernel:
    """A Gaussian plus a Matérn 3/2 covariance, on features that are warped one by one."""

    log_shape: Array  # The two variances, the Matérn part's squared rate, and the noise variance
    log_slopes: Array  # For each feature, its inverse length scale at evenly spaced points

    @property
    def noise_variance(self) -> float:
        """The variance of the noise on a row of weight 1."""
        return float(np.exp(self.log_shape[3]))

    @property
    def variance(self) -> float:
        """The prior variance of the function."""
        return float(np.exp(self.log_shape[:2]).sum())

    def compute_warp_coefficients(self) -> Array:
        """Return each feature's warp as increasing B-spline coefficients."""
        steps = np.exp(self.log_slopes) / max(self.log_slopes.shape[1] - 2, 1)
        coefficients = np.pad(steps, ((0, 0), (1, 0))).cumsum(axis=1)
        return coefficients - coefficients.mean(axis=1, keepdims=True)

    def warp_points(self, points: Array) -> Array:
        """Return the coordinates in which the covariance is isotropic."""
        pairs = zip(self.compute_warp_coefficients(), points.T, strict=True)
        return np.column_stack([build_spline(coef)(column) for coef, column in pairs])

    def compute_terms(self, distances: Array) -> tuple[Array, Array, Array]:
        """Return both covariances at squared `distances`, and the Matérn one's derivative."""
        log_gaussian, log_matern, log_rate, _ = self.log_shape
        gaussian = np.exp(np.maximum(log_gaussian - 0.5 * distances, -60))
        radii = np.sqrt(np.minimum(np.exp(log_rate) * distances, 2500))
        decay = np.exp(log_matern - radii)
        return gaussian, (radii + 1) * decay, decay * (-0.5 * np.exp(log_rate))

    def compute_covariance(self, points: Array, centers: Array) -> Array:
        """Return the covariance between two sets of warped points."""
        batches = split_batches(points, max(16, 15_000 // len(centers)))
        terms = (self.compute_terms(compute_squared_distances(rows, centers)) for rows in batches)
        return np.concatenate([gaussian + matern for gaussian, matern, _ in terms])


class LowRankPosterior:
    """Bayesian linear regression on the kernel at some rows. All points are in the unit cube."""

    def __init__(
        self, kernel: Kernel, points: Array, y: Array, weights: Array, rng: np.random.Generator
    ) -> None:
        self.kernel = kernel
        candidates = kernel.warp_points(points[sample_indices(len(y), MAX_CENTERS, rng)])
        tolerance = np.clip(0.01 * kernel.noise_variance, *kernel.variance * np.r_[1e-12, 1e-3])
        covariance = kernel.compute_covariance(candidates, candidates)
        lower, pivots, rank, _ = dpstrf(covariance.T, tol=tolerance, lower=True, overwrite_a=True)
        self.centers = candidates[pivots[:rank] - 1]
        self.whitener = dtrtri(np.tril(lower[:rank, :rank]), lower=True)[0]

        batches, precision = list(gen_batches(len(y), 2048)), np.empty(len(y))
        gram, moment = np.zeros((rank, rank)), np.zeros(rank)
        for batch in batches:
            design = self._project(points[batch], self.whitener)
            excess = RESIDUAL_VARIANCE_WEIGHT * self._compute_residual_variance(design)
            precision[batch] = 1 / (kernel.noise_variance / weights[batch] + excess)
            moment += (precision[batch] * y[batch]) @ design
            design *= np.sqrt(precision[batch, None])
            gram += design.T @ design
        root = compute_inverse_root(gram, 1)
        self.coef, self.root = root @ moment, dtrmm(1, root, self.whitener, lower=True)

        self.loo_residuals = np.empty(len(y))
        for batch in batches:
            features = self.compute_features(points[batch])
            leverage = compute_squared_norms(features) * precision[batch]
            residuals = y[batch] - features @ self.coef
            self.loo_residuals[batch] = compute_loo_residuals(residuals, leverage)

    def compute_features(self, points: Array) -> Array:
        """Return functions whose posterior coefficients are `coef` plus white noise."""
        return self._project(points, self.root)

    def predict_mean_std(self, points: Array) -> Array:
        """Return the posterior mean and standard deviation, with shape (2, point_count)."""
        moments = []
        for batch in split_batches(points, 4096):
            features = self.compute_features(batch)
            variance = self._compute_residual_variance(self._project(batch, self.whitener))
            std = np.sqrt(compute_squared_norms(features) + variance)
            moments.append(np.stack([features @ self.coef, std]))
        return np.hstack(moments)

    def _project(self, points: Array, lower: Array) -> Array:
        covariance = self.kernel.compute_covariance(self.kernel.warp_points(points), self.centers)
        return dtrmm(1, lower, covariance.T, lower=True).T

    def _compute_residual_variance(self, whitened: Array) -> Array:
        return (self.kernel.variance - compute_squared_norms(whitened)).clip(min=0)
