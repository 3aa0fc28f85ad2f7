"""A confidence band that holds the whole regression function at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import norm
from scipy.stats import t as student

from skrobust._gaussian_process._design import Design, fill_cube
from skrobust._gaussian_process._kernel import ROUNDING, Kernel
from skrobust._gaussian_process._low_rank import LowRankFit
from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array
from skrobust.smoothers._base import count_varied
from skrobust.smoothers._numerics._scaling import round_to_single
from skrobust.smoothers._posterior import Posterior, Scales, noise_variances

MAX_FEATURES = 10
MIN_ROWS = 30
MIN_ROWS_PER_FEATURE = 15
MAX_CENTERS = 1000
N_DRAWS = 2000
N_GRID_POINTS = 1024


@dataclass(frozen=True)
class Band:
    """An undersmoothed Gaussian process, which is linear in y.

    Its error is the noise that it passes on plus a bias, for which the prior allows. Simulating
    that error over the training range gives the multiple of its deviation that covers all of it.
    """

    scales: Scales
    design: Design
    centers: Array
    dual_coef: Array
    degrees_of_freedom: float  # Of the noise level, which is itself an estimate

    def limits(self, X: Array, confidence_level: float) -> Array:
        """Return limits, of shape (n, 2), that hold the mean of y at all points at once."""
        points, kernel = self.scales.scaler.transform(X), self.design.kernel
        if (outside := np.flatnonzero(np.isin(points, (0, 1)).any(axis=1))).size:
            raise ValueError(
                f"{outside.size} row(s) of X, starting with {outside[:5].tolist()}, lie outside "
                f"the training range by more than {self.scales.scaler.margin:.0%} of it. No band "
                "can hold there."
            )
        multiple = critical_value(self._largest_errors, confidence_level)
        multiple = student.isf(norm.sf(multiple), self.degrees_of_freedom)
        points = kernel.warp(points)
        mean = kernel.expansion(points, self.centers, self.dual_coef)
        reach = np.outer(np.sqrt(self.design.variance(points)), [-multiple, multiple])
        return self.scales.invert(mean[:, None] + reach)

    @cached_property
    def _largest_errors(self) -> Array:
        """Draws of the largest error over the cube, in deviations. They serve every level."""
        kernel, rng = self.design.kernel, np.random.default_rng(0)
        grid = fill_cube(N_GRID_POINTS, len(kernel.log_slopes), rng)
        return draw_maxima(self.design.covariance(kernel.warp(grid)), rng)


def why_no_band(X: Array, groups: Array | None = None) -> str | None:
    """Return the reason that rows with these features cannot support a band, if there is one."""
    n_features = count_varied(X)
    if not 1 <= n_features <= MAX_FEATURES:
        return (
            f"A uniform band needs 1 to {MAX_FEATURES} features that vary, got {n_features}. "
            "Each level of a category counts as one."
        )
    if len(X) < (fewest := max(MIN_ROWS, MIN_ROWS_PER_FEATURE * n_features)):
        return (
            f"A uniform band over {n_features} feature(s) needs at least "
            f"{fewest} distinct training rows, got {len(X)}."
        )
    if groups is not None and len(np.unique(groups)) < len(groups):
        return "A uniform band needs independent rows, and these came in groups or as near copies."
    return None


def fit_band(posterior: Posterior, rows: Rows, rng: np.random.Generator) -> Band:
    """Fit a band to rows in the smoother's units, on the scales and the kernel of `posterior`."""
    scales = posterior.scales
    weights = round_to_single(rows.weights / rows.weights.mean())
    points = scales.scaler.transform_rounded(rows.X)
    kernel = _undersmooth(posterior.design.kernel, posterior.columns, points.shape[1])
    warped = Rows(kernel.warp(points), scales.apply(rows.y), weights)
    residuals = LowRankFit(kernel, warped, MAX_CENTERS, rng).held_out_residuals
    # Without noise, the process's own misses take its place, which keeps the band from pinching.
    noises = noise_variances(Rows(points, residuals, weights), rng)
    design = Design.from_rows(kernel, warped.X, noises, rng)
    precisions = kernel.noise / np.maximum(noises, ROUNDING * kernel.variance)
    fit = LowRankFit(kernel, warped._replace(weights=precisions), MAX_CENTERS, rng)
    return Band(scales, design, fit.centers, fit.dual_coef, len(points) / (2 + 2 * points.shape[1]))


def _undersmooth(kernel: Kernel, columns: Array, n_features: int) -> Kernel:
    """Return a prior that expects more detail than the data show, which leaves little bias."""
    log_noise = np.log(kernel.noise)
    # The floors allow for effects that are too faint to be found, yet as large as the band.
    log_shape = np.maximum(kernel.log_shape, [log_noise - 3, log_noise - 4, 0, log_noise])
    flattest = -1 - 0.5 * max(np.log(kernel.variance), 0)  # A huge variance needs less slope.
    log_slopes = np.full((n_features, kernel.log_slopes.shape[1]), flattest)
    log_slopes[columns] = np.maximum(log_slopes[columns], kernel.log_slopes)
    return Kernel(log_shape + np.log([2, 2, 1, 1]), log_slopes + np.log(1.25))


def draw_maxima(covariance: Array, rng: np.random.Generator) -> Array:
    """Return draws of the largest standardised value of a Gaussian vector."""
    variances, axes = np.linalg.eigh(covariance)
    factors = axes * np.sqrt(variances.clip(min=0))
    directions = factors / np.linalg.norm(factors, axis=1, keepdims=True).clip(min=1e-300)
    draws = rng.standard_normal((N_DRAWS, len(covariance)))
    return np.abs(draws @ directions.T).max(axis=1)


def critical_value(maxima: Array, confidence_level: float) -> float:
    """Return a quantile of the law that `draw_maxima` drew from."""
    # Past what the draws resolve, the tail of a Gaussian maximum falls as exp(-c² / 2).
    resolved = min(confidence_level, 0.99)
    excess = 2 * np.log((1 - resolved) / (1 - confidence_level))
    return float(np.sqrt(np.quantile(maxima, resolved) ** 2 + excess))
