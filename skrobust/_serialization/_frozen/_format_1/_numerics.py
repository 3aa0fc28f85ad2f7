"""Sampling, scaling, linear algebra and B-splines, as format 1 computed them."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg.lapack import dpotrf, dtrtri

from skrobust._utils._typing import Array


def sample_indices(row_count: int, max_size: int, rng: np.random.Generator) -> Array:
    """Return the sorted indices of at most `max_size` random rows."""
    return np.sort(rng.permutation(row_count)[:max_size])


def compute_quantile(values: Array, level: float, weights: Array | None = None) -> float:
    """Return the smallest of `values` at which the cumulative weight reaches `level`."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def round_to_single(values: Array) -> Array:
    """Return `values` with the precision of float32, and the type float64."""
    return values.astype(np.float32).astype(np.float64)


def standardize_targets(y: Array, weights: Array) -> tuple[Array, float, float]:
    """Return `y` with mean 0 and variance 1, its mean, and its standard deviation."""
    median = float(np.quantile(y, 0.5, method="lower"))
    max_deviation = float(np.abs(y - median).max())
    if max_deviation == 0:
        return np.zeros(len(y)), median, 0.0
    variance = np.cov((y - median) / max_deviation, aweights=weights, ddof=0)
    std = max_deviation * float(np.sqrt(variance))
    scaled = round_to_single((y - median) / std)
    offset = np.average(scaled, weights=weights)
    return scaled - offset, median + std * offset, std


def compute_inverse_root(matrix: Array, diagonal: Array | float) -> Array:
    """Return the lower triangular R for which `R.T @ R` inverts `matrix` plus `diagonal`."""
    for jitter in (0, 1e-12, 1e-9, 1e-6, 1e-5, 1e-4, 1e-2):
        total = matrix.copy()
        total.flat[:: len(total) + 1] += diagonal + jitter * matrix.diagonal()
        lower, error_code = dpotrf(total.T, lower=True, overwrite_a=True)
        if not error_code:
            return dtrtri(lower, lower=True, overwrite_c=True)[0]
    raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")


def compute_loo_residuals(residuals: Array, leverage: Array) -> Array:
    """Return the leave-one-out residuals of a penalized least-squares fit."""
    return residuals / (1 - leverage).clip(min=1e-4)


def build_spline(coefficients: Array) -> BSpline:
    """Return the spline on [0, 1] with evenly spaced knots, cubic if it has enough coefficients."""
    size = len(coefficients)
    degree = min(3, size - 1)
    knots = np.arange(-degree, size + 1) / (size - degree)
    return BSpline.construct_fast(knots, np.ascontiguousarray(coefficients), degree)
