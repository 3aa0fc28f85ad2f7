"""The outlier odds of an `LTypeRegressor` of format 1."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from scipy.special import logit

from skrobust._serialization._frozen._format_1._intervals import Format1Intervals
from skrobust._serialization._frozen._statistics import compute_student_log_density
from skrobust._utils._persistence import State
from skrobust._utils._typing import Array

INLIER_Z_THRESHOLD = 3.0


@dataclass(frozen=True)
class Format1Calibrator(Format1Intervals):
    """The intervals, with a contamination mixture of the standardized targets."""

    contamination: State

    ends = (-np.inf, np.inf)

    def deviations(self, X: Array, y: Array, prediction: Array) -> Array:
        """Return each target's distance from the mode, in the noise scale of its side."""
        residuals = self._compute_residuals(y, prediction)
        return self._compute_z_scores(residuals, self._predict_scale(X, prediction))

    def log_odds(self, X: Array, y: Array, prediction: Array) -> Array:
        """Return the log odds that each target is an outlier."""
        model, mixture = self.contamination, self.contamination["mixture"]
        residuals = self._compute_residuals(y, prediction)
        y, scale = self.target_scaler.transform(y), self._predict_scale(X, prediction)
        # One row for an inlier, and one for a target with an offset
        z_scores = self._compute_z_scores(residuals - np.array([[0], [mixture["shift"]]]), scale)
        student = np.exp(compute_student_log_density(z_scores, mixture["degrees"]))
        student /= (mixture["left"] + mixture["right"]) / 2 * scale
        swapped_target = np.interp(y, model["grid"], model["density"])
        gross_error = mixture["tail"] / (np.pi * (mixture["tail"] ** 2 + residuals**2))
        densities = np.vstack([student, swapped_target, gross_error])
        joint = mixture["shares"][:, None] * densities + 1e-300

        is_exact = np.abs(residuals) <= INLIER_Z_THRESHOLD * model["floor"]
        min_proba = np.clip(INLIER_Z_THRESHOLD - np.abs(z_scores[0]), 0, 1)
        min_proba[is_exact | np.isin(y, model["real"])] = 1
        inlier_proba = np.maximum(joint[0] / joint.sum(axis=0), min_proba)
        return -logit(inlier_proba * ~np.isin(y, model["codes"]))

    def std(self, X: Array, prediction: Array) -> NoReturn:
        """Raise, as the record holds neither a posterior nor the training rows."""
        raise ValueError("A model saved by skrobust 0.1 has no return_std: fit it again.")

    def _compute_residuals(self, y: Array, prediction: Array) -> Array:
        slope, intercept = self.contamination["slope"], self.contamination["intercept"]
        location = intercept + slope * self.target_scaler.transform(prediction)
        return self.target_scaler.transform(y) - location

    def _compute_z_scores(self, residuals: Array, scale: Array) -> Array:
        mixture = self.contamination["mixture"]
        centered = residuals / scale - mixture["mode"]
        return centered / np.where(centered < 0, mixture["left"], mixture["right"])
