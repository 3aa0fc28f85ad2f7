"""The uniform band and the standard errors of an adversarial model of format 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import norm, qmc
from scipy.stats import t as student

from skrobust._serialization._frozen._format_1._cube_scaler import MARGIN, CubeScaler
from skrobust._serialization._frozen._format_1._gaussian_process import Kernel, LowRankPosterior
from skrobust._serialization._frozen._format_1._kernel_tuning import SAMPLE_SIZE, tune_kernel
from skrobust._serialization._frozen._format_1._numerics import sample_indices, standardize_targets
from skrobust._serialization._frozen._format_1._spline_selection import smooth_targets
from skrobust._serialization._frozen._format_1._training_rows import TrainingRows
from skrobust._serialization._frozen._statistics import compute_squared_norms
from skrobust._utils._threads import one_thread
from skrobust._utils._typing import Array

# The limits of release 0.3.0, which gave these models a band in more cases than format 1 did
MAX_FEATURES = 10
MIN_ROWS = 30
MIN_ROWS_PER_FEATURE = 15
DRAW_COUNT = 2000
GRID_SIZE = 2048
MAX_RESIDUAL = 6.0  # In median absolute residuals: 4 standard deviations of Gaussian noise


@dataclass(frozen=True)
class Format1Uncertainty:
    """Gaussian processes on `rows`, fitted on first use. Its methods take encoded rows."""

    rows: TrainingRows
    is_mean: bool  # Whether the loss was the squared one. Otherwise targets may be outliers.

    @one_thread()
    def std(self, X: Array, prediction: Array, smoother: object) -> Array:
        """Return the posterior deviation, combined with the network's distance to a reference.

        That is the posterior mean, or the smoother if the network does not estimate a mean.
        """
        features = self.rows.scaler.transform(X)
        posterior, y_mean, y_std = self._std_posterior
        if posterior is None:
            return np.full(len(X), y_std / np.sqrt(len(self.rows.y)))
        mean, std = y_std * posterior.predict_mean_std(self._map_to_cube(features))
        reference = y_mean + mean if self.is_mean else self.rows.predict_smoother(features)
        return np.hypot(std, reference - prediction)

    @one_thread()
    def limits(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        """Return the band around an undersmoothed process, widened to hold `prediction`."""
        points = self._map_to_cube(self.rows.scaler.transform(X))
        row_count = len(self.rows.y)
        _check_band_support(points, row_count)
        _, mean, std = standardize_targets(self.rows.y, self._weights)
        low = high = np.full(len(X), mean)
        if std > 0:
            posterior, maxima = self._band_posterior
            resolved_level = min(confidence_level, 0.99)
            excess = 2 * np.log((1 - resolved_level) / (1 - confidence_level))
            z_score = np.sqrt(np.quantile(maxima, resolved_level) ** 2 + excess)
            t_score = student.isf(norm.sf(z_score), row_count / (2 + 2 * points.shape[1]))
            center, deviation = posterior.predict_mean_std(points)
            low, high = mean + std * (center + np.outer([-t_score, t_score], deviation))
        return np.column_stack([np.minimum(low, prediction), np.maximum(high, prediction)])

    @property
    def _weights(self) -> Array:
        return self.rows.weights / self.rows.weights.mean()

    @cached_property
    def _cube_scaler(self) -> CubeScaler:
        return CubeScaler(self.rows.normalize_features(self.rows.features))

    def _map_to_cube(self, features: Array, rounded: bool = False) -> Array:
        return self._cube_scaler.transform(self.rows.normalize_features(features), rounded)

    @cached_property
    def _std_posterior(self) -> tuple[LowRankPosterior | None, float, float]:
        """The process of the standardized targets (None if constant), their mean and deviation."""
        y, weights, rng = self.rows.y, self._weights, np.random.default_rng(self.rows.seed)
        if not self.is_mean:
            fitted = self.rows.predict_smoother(self.rows.features)
            bound = MAX_RESIDUAL * np.median(np.abs(y - fitted))
            y = y.clip(fitted - bound, fitted + bound)
        y, mean, std = standardize_targets(y, weights)
        points = self._map_to_cube(self.rows.features, rounded=True)
        if std == 0 or points.size == 0:
            return None, mean, std
        sample = sample_indices(len(y), SAMPLE_SIZE, rng)
        kernel = tune_kernel(points[sample], y[sample], weights[sample], rng)
        return LowRankPosterior(kernel, points, y, weights, rng), mean, std

    @cached_property
    def _band_posterior(self) -> tuple[LowRankPosterior, Array]:
        """The heteroscedastic process, and draws of its largest standardized error in the cube."""
        weights, rng = self._weights, np.random.default_rng(self.rows.seed)
        points = self._map_to_cube(self.rows.features, rounded=True)
        y = standardize_targets(self.rows.y, weights)[0]
        kernel = _undersmooth_kernel(tune_kernel(points, y, weights, rng))
        residuals = LowRankPosterior(kernel, points, y, weights, rng).loo_residuals
        magnitudes = np.abs(residuals) * np.sqrt(weights) + 1e-4
        scales = smooth_targets(points, magnitudes, self.rows.seed).clip(min=magnitudes.mean() / 4)
        variances = scales**2 * np.mean((magnitudes / scales) ** 2) / weights
        posterior = LowRankPosterior(kernel, points, y, kernel.noise_variance / variances, rng)

        grid = (1.1 * qmc.Sobol(points.shape[1], rng=rng).random(GRID_SIZE) - 0.05).clip(0, 1)
        features = posterior.compute_features(grid)
        directions = features / np.sqrt(compute_squared_norms(features) + 1e-300)[:, None]
        draws = rng.standard_normal((DRAW_COUNT, features.shape[1]))
        return posterior, np.abs(draws @ directions.T).max(axis=1)


def _undersmooth_kernel(kernel: Kernel) -> Kernel:
    log_noise = kernel.log_shape[3]
    log_shape = np.maximum(kernel.log_shape, [log_noise - 3, log_noise - 4, 0, log_noise])
    return Kernel(log_shape + np.log([2, 2, 1, 1]), kernel.log_slopes.clip(min=-1) + np.log(1.25))


def _check_band_support(points: Array, training_row_count: int) -> None:
    feature_count = points.shape[1]
    if not 1 <= feature_count <= MAX_FEATURES:
        raise ValueError(
            f"A uniform band needs 1 to {MAX_FEATURES} features that vary, got {feature_count}. "
            "Each level of a category counts as one."
        )
    if training_row_count < (min_rows := max(MIN_ROWS, MIN_ROWS_PER_FEATURE * feature_count)):
        raise ValueError(
            f"A uniform band over {feature_count} feature(s) needs at least {min_rows} distinct "
            f"training rows, got {training_row_count}."
        )
    if (outside := np.flatnonzero(np.isin(points, (0, 1)).any(axis=1))).size:
        raise ValueError(
            f"{outside.size} row(s) of X, starting with {outside[:5].tolist()}, lie outside the "
            f"training range by more than {MARGIN:.0%} of it. No band can hold there."
        )
