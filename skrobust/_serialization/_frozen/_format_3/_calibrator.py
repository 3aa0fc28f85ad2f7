"""The outlier odds, standard errors and conformal intervals of formats 2 and 3."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skrobust._serialization._frozen._format_3._mixture import ContaminationMixture
from skrobust._serialization._frozen._format_3._predictive_variance import PredictiveVariance
from skrobust._serialization._frozen._scaling import FeatureScaler, TargetScaler
from skrobust._utils._typing import Array

MAX_EXTRAPOLATION_FACTOR = 3.0  # Of an interval's width, far from the training rows


@dataclass(frozen=True)
class Format3Calibrator:
    """Its methods take encoded rows, with targets and predictions in raw units."""

    scaler: FeatureScaler
    target_scaler: TargetScaler
    mixture: ContaminationMixture
    predictive_variance: PredictiveVariance
    typical_std_inflation: float
    residual_quantiles: Array  # Evenly spaced, of the transformed residuals over their scale
    effective_row_count: float
    ends: tuple[float, float]  # The lowest and the highest value of an inlier
    end_logit_coef: Array  # For each end: the log odds of lying at it, as a line in the location

    def log_odds(self, X: Array, y: Array, prediction: Array) -> Array:
        """Return the log odds that each target is an outlier."""
        return self.mixture.compute_log_odds(
            self.scaler.transform(X),
            self.target_scaler.transform(y),
            self.target_scaler.transform(prediction),
            np.hypot(1, self.predictive_variance.compute_relative_std(X)),
        )

    def deviations(self, X: Array, y: Array, prediction: Array) -> Array:
        """Return each target's distance from the mode, in the noise scale of its side."""
        location, scale, _ = self._predict_distribution(X, prediction)
        z = self.mixture.transformer.transform(self.target_scaler.transform(y))
        return self.mixture.compute_z_scores(z, location, scale)

    def std(self, X: Array, prediction: Array) -> Array:
        """Return the standard error of `prediction`, without the noise."""
        location, scale, relative_std = self._predict_distribution(X, prediction)
        derivative = self.mixture.transformer.compute_inverse_derivative(location)
        total_std = scale * self.residual_quantiles.std() * derivative
        return self.target_scaler.scale * total_std * relative_std / np.hypot(1, relative_std)

    def intervals(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        """Return equal-tailed intervals for an inlier, with shape (row_count, 2)."""
        tail_count = (1 - confidence_level) / 2 * (self.effective_row_count + 1) - 0.5
        if tail_count < -1e-9:
            return np.tile([-np.inf, np.inf], (len(X), 1))
        tail_proba = max(tail_count - 0.5, 0) / self.effective_row_count
        location, scale, relative_std = self._predict_distribution(X, prediction)
        excess = np.maximum(1 - (self.typical_std_inflation / np.hypot(1, relative_std)) ** 2, 0)
        scale = scale * np.sqrt(1 + (MAX_EXTRAPOLATION_FACTOR**2 - 1) * excess)

        coef = self.end_logit_coef
        low_end_proba, high_end_proba = expit(coef[:, :1] + coef[:, 1:] * location)
        interior_proba = np.maximum(1 - low_end_proba - high_end_proba, 1e-9)[:, None]
        levels = (np.array([tail_proba, 1 - tail_proba]) - low_end_proba[:, None]) / interior_proba
        grid = np.linspace(0, 1, len(self.residual_quantiles))
        z = location[:, None] + scale[:, None] * np.interp(levels, grid, self.residual_quantiles)
        limits = self.mixture.transformer.inverse_transform(z)
        limits = self.target_scaler.center + self.target_scaler.scale * limits
        limits[levels < -1e-9] = self.ends[0]
        limits[levels > 1 + 1e-9] = self.ends[1]
        return limits.clip(*self.ends)

    def _predict_distribution(self, X: Array, prediction: Array) -> tuple[Array, Array, Array]:
        """Return the location, the scale and the fit's relative standard error at each row."""
        relative_std = self.predictive_variance.compute_relative_std(X)
        location, scale = self.mixture.predict_location_scale(
            self.scaler.transform(X),
            self.target_scaler.transform(prediction),
            np.hypot(1, relative_std),
        )
        return location, scale, relative_std
