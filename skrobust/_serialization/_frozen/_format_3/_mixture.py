"""The contamination mixture. Its features, targets and predictions are standardized.

After `transformer`, an inlier is ``location + scale * (mode + noise)``. The noise is Student's t
with a scale for each side.
"""

from dataclasses import dataclass

import numpy as np

from skrobust._serialization._frozen._scaling import TargetTransformer
from skrobust._serialization._frozen._statistics import compute_student_log_density
from skrobust._utils._typing import Array

# The indices of `mixture_weights`. Each of `scale_error_factors` has one, from SCALE_ERROR on.
INLIER, GROSS_ERROR, SWAPPED_TARGET, OFFSET, SCALE_ERROR = range(5)
HIGH_LEVERAGE_Z_THRESHOLD = 8.0
INLIER_Z_THRESHOLD = 3.0
INLIER_LOG_ODDS_BONUS = 4.0  # One deviation inside INLIER_Z_THRESHOLD
CERTAIN_LOG_ODDS = 20.0
MIN_SCALE = 2e-3


@dataclass(frozen=True)
class PointMasses:
    """The repeated values among the targets."""

    values: Array
    inlier_values: Array
    lattice_step: float  # Between counts or ratings, and otherwise 0
    zero: float  # The standardized value of a raw target of 0


@dataclass(frozen=True)
class ScaleModel:
    """The noise scale, whose log is a weighted sum of box indicators and ramps."""

    ramps: Array  # For each: its column (-1 is the location), its start and its stop
    boxes: Array  # For each: its lower and its upper corner
    coef: Array  # An intercept, then one for each box, then one for each ramp

    def compute_box_mask(self, features: Array) -> Array:
        """Return whether each row lies in each box, with shape (row_count, box_count)."""
        mask = np.empty((len(features), len(self.boxes)), dtype=bool)
        for index, (low, high) in enumerate(self.boxes):
            mask[:, index] = ((low < features) & (features <= high)).all(axis=1)
        return mask

    def predict(self, features: Array, location: Array) -> Array:
        """Return the noise scale of each row."""
        columns, starts, stops = self.ramps.T
        values = np.where(columns < 0, location[:, None], features[:, columns.astype(int)])
        ramps = ((values - starts) / (stops - starts)).clip(0, 1)
        design = np.column_stack([np.ones(len(location)), self.compute_box_mask(features), ramps])
        return np.exp(design @ self.coef)


@dataclass(frozen=True)
class ContaminationMixture:
    """The density of a target, given the features and a prediction of its mean."""

    transformer: TargetTransformer
    point_masses: PointMasses
    location_coef: tuple[float, float]  # The intercept, and the slope in the prediction
    scale_model: ScaleModel
    mode: float
    side_scales: tuple[float, float]  # Below and above the mode
    degrees_of_freedom: float
    mixture_weights: Array
    gross_error_log_range: float
    min_gross_error: float
    offset: float
    scale_error_factors: Array
    marginal_density: tuple[Array, Array]  # A grid of transformed targets, and the density there
    sentinel_values: Array
    ambiguous_range: tuple[float, float]  # A swapped target within it counts as an inlier.

    def predict_location_scale(
        self, features: Array, prediction: Array, std_inflation: Array
    ) -> tuple[Array, Array]:
        """Return the location and the scale of each row's transformed target."""
        intercept, slope = self.location_coef
        location = intercept + slope * self.transformer.transform(prediction)
        derivative = self.transformer.compute_inverse_derivative(location)
        min_scale = np.maximum(self.point_masses.lattice_step / 2 / derivative, MIN_SCALE)
        scale = np.maximum(self.scale_model.predict(features, location), min_scale)
        return location, scale * std_inflation

    def compute_z_scores(self, z: Array, location: Array, scale: Array) -> Array:
        """Return the distance of transformed targets from the mode, in their side's scale."""
        centered = (z - location) / scale - self.mode
        return centered / np.where(centered < 0, *self.side_scales)

    def compute_log_odds(
        self, features: Array, y: Array, prediction: Array, std_inflation: Array
    ) -> Array:
        """Return the log odds that each row is an outlier."""
        location, scale = self.predict_location_scale(features, prediction, std_inflation)
        z, log_joint = self.transformer.transform(y), self._compute_log_joint(y, location, scale)
        inlier, swapped = log_joint[INLIER], log_joint[SWAPPED_TARGET]
        is_ambiguous = (self.ambiguous_range[0] <= y) & (y <= self.ambiguous_range[1])
        inlier[is_ambiguous] = np.logaddexp(inlier, swapped)[is_ambiguous]
        swapped[is_ambiguous] = -np.inf
        has_high_leverage = np.abs(features).max(axis=1) > HIGH_LEVERAGE_Z_THRESHOLD
        swapped[has_high_leverage] = self._compute_log_marginal(z[has_high_leverage])
        log_odds = np.logaddexp.reduce(log_joint[GROSS_ERROR:]) - inlier

        centered = (z - location) / scale - self.mode
        units = np.maximum(np.where(centered < 0, *self.side_scales), 0.5)
        distances = np.abs(centered) / (units / np.maximum(std_inflation / INLIER_Z_THRESHOLD, 1))
        log_odds -= INLIER_LOG_ODDS_BONUS * np.maximum(INLIER_Z_THRESHOLD - distances, 0) ** 2
        is_in_box = self.scale_model.compute_box_mask(features).any(axis=1)
        is_sentinel = np.isin(y, self.sentinel_values) & ~is_in_box
        log_odds = np.where(is_sentinel, np.maximum(log_odds, CERTAIN_LOG_ODDS), log_odds)
        is_inlier_value = np.isin(y, self.point_masses.inlier_values)
        return np.where(is_inlier_value, np.minimum(log_odds, 0) - CERTAIN_LOG_ODDS, log_odds)

    def _compute_log_joint(self, y: Array, location: Array, scale: Array) -> Array:
        """Return the log of each component's weight times its density, a row for each."""
        transformer, weights, zero = self.transformer, self.mixture_weights, self.point_masses.zero
        z = transformer.transform(y)
        log_densities = np.full((len(weights), len(y)), -np.inf)
        log_densities[INLIER] = self._compute_log_inlier_density(z, location, scale)
        min_errors = INLIER_Z_THRESHOLD * (scale * np.mean(self.side_scales))
        min_errors = np.maximum(min_errors, self.min_gross_error)
        errors = np.hypot(z - location - self.mode * scale, min_errors)
        log_densities[GROSS_ERROR] = -np.log(2 * self.gross_error_log_range * errors)
        if weights[SWAPPED_TARGET]:
            log_densities[SWAPPED_TARGET] = self._compute_log_marginal(z)
        if weights[OFFSET]:
            corrected = z - self.offset
            log_densities[OFFSET] = self._compute_log_inlier_density(corrected, location, scale)
        for index in np.flatnonzero(weights[SCALE_ERROR:]):
            factor = self.scale_error_factors[index]
            corrected = transformer.transform(zero + (y - zero) / factor)
            jacobian = transformer.compute_inverse_derivative(z)
            jacobian = jacobian / transformer.compute_inverse_derivative(corrected) / abs(factor)
            log_density = self._compute_log_inlier_density(corrected, location, scale)
            log_densities[SCALE_ERROR + index] = log_density + np.log(jacobian)
        return log_densities + np.log(weights + 1e-300)[:, None]

    def _compute_log_inlier_density(self, z: Array, location: Array, scale: Array) -> Array:
        lower_divisor = 1 if self.transformer.linear_width is None else 2
        side_degrees = self.degrees_of_freedom / np.array([lower_divisor, 1])
        peaks = np.exp(compute_student_log_density(np.zeros(2), side_degrees))
        log_peak = -np.log(np.mean(self.side_scales / peaks))
        z_scores = self.compute_z_scores(z, location, scale)
        degrees = np.where(z_scores < 0, side_degrees[0], side_degrees[1])
        return log_peak - np.log(scale) - (degrees + 1) / 2 * np.log1p(z_scores**2 / degrees)

    def _compute_log_marginal(self, z: Array) -> Array:
        return np.log(np.interp(z, *self.marginal_density, left=0, right=0) + 1e-300)
