"""The fitted contamination model for new rows: outlier odds, and conformal intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid

from skrobust._contamination._data import OutOfFoldData, make_even_sequence
from skrobust._contamination._location import LocationModel, fit_location
from skrobust._contamination._mixture import FIRST_COPY, GROSS, PRIMARY, PRIMARY_COPY, SWAPPED, TINY
from skrobust._contamination._point_masses import compute_mass_probas
from skrobust._contamination._posterior import (
    ContaminationModel,
    ContaminationPrior,
    OutlierPosterior,
    fit_outlier_posterior,
)
from skrobust._contamination._training_data import ExposureScaler, TrainingData, make_training_data
from skrobust._preprocessing._rows import Rows, effective_size
from skrobust._preprocessing._scaling import FeatureScaler, TargetScale
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

# Where there are no rows, the function may be this many times as rough as where there are.
ROUGHNESS_FACTOR = 3.0
TUNED_PARAMETER_COUNT = 10  # About so many are chosen on the out-of-fold rows.
MAX_DEVIATION = 30  # Of a target in the fit of a location, where no row is set aside
MAX_LEVEL_COUNT = 4000
BISECTION_STEP_COUNT = 36
CDF_GRID = np.linspace(-16, 16, 2001)  # Of asinh(residual), and the range of the bisection


@dataclass(frozen=True)
class ConformalCalibrator:
    """Its methods take encoded rows, and targets and predictions in the user's units."""

    target: TargetScale
    exposure_scaler: ExposureScaler
    location_model: LocationModel
    model: ContaminationModel
    usual_variance: float  # Of the location. Few training rows exceed it.
    roughness_factor: float
    levels: Array  # Quantiles of the inliers' out-of-fold probability integral transforms
    row_count: float  # The effective number of rows behind them
    scale_factor: float  # On the scale in an interval, for the optimism of tuning
    std_factor: float  # The error of the mean, in scales of the primary component
    ends: tuple[float, float]  # The lowest and the highest value that an inlier can take

    def log_odds(
        self, X: Array, y: Array, prediction: Array, exposure: Array | None = None
    ) -> Array:
        """Return the log odds that each target is an outlier."""
        data = self._locate(X, prediction, exposure)
        return self.model.compute_log_odds(replace(data, y=self.target.rounded(y)))

    def deviations(self, X: Array, y: Array, prediction: Array) -> Array:
        """Return how far each target lies from the mode, in scales of the noise on its side."""
        mixture = self.model.mixture
        noise = mixture.locate(self._locate(X, prediction))
        return mixture.shape.standardize(mixture.compute_residuals(self.target.rounded(y), noise))

    def std(self, X: Array, prediction: Array) -> Array:
        """Return the deviation of the prediction's own error, without the noise."""
        data, mixture = self._locate(X, prediction), self.model.mixture
        share = np.sqrt(1 - data.std_inflation**-2)
        noise_scale = self.target.scale * mixture.compute_target_scale(mixture.locate(data))
        return self.std_factor * noise_scale * share

    def intervals(
        self, X: Array, prediction: Array, confidence_level: float, exposure: Array | None = None
    ) -> Array:
        """Return intervals that an inlier falls below, and above, equally often."""
        # The new row counts as one more calibration row, whose error may be the largest.
        rank = (1 - confidence_level) / 2 * (self.row_count + 1) - 0.5
        if rank < -TINY:
            return np.tile([-np.inf, np.inf], (len(X), 1))
        tail = max(rank - 0.5, 0) / self.row_count
        levels = np.interp([[tail], [1 - tail]], np.linspace(0, 1, len(self.levels)), self.levels)
        # On few rows the empirical levels are noisy, so they only count where they are the wider.
        widest = np.array([np.minimum(levels[0], tail), np.maximum(levels[1], 1 - tail)])
        levels += (widest - levels) / (1 + rank**2 / 50)
        data = self._locate(X, prediction, exposure)
        inflation = _widen(data.std_inflation, self.usual_variance, self.roughness_factor)
        cdf = make_inlier_cdf(
            self.model, replace(data, std_inflation=self.scale_factor * inflation)
        )
        low, high = np.full((2, 2, len(X)), CDF_GRID[[0, -1], None, None])
        for _ in range(BISECTION_STEP_COUNT):
            middle = (low + high) / 2
            is_below = cdf(np.sinh(middle)) < levels
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        # The outer end of each bracket keeps a point mass inside, despite its rounding.
        limits = np.sinh(np.column_stack([low[0], high[1]]) + np.array([-1e-7, 1e-7]))
        return (self.target.centre + self.target.scale * limits).clip(*self.ends)

    def _locate(self, X: Array, prediction: Array, exposure: Array | None = None) -> OutOfFoldData:
        ones, scaled = np.ones(len(X)), self.location_model.scaler.rounded(X)
        exposure = self.exposure_scaler.default_weight * (ones if exposure is None else exposure)
        exposure_feature = self.exposure_scaler.transform(exposure)
        base, variance = self.location_model.predict(scaled, exposure_feature)
        prediction = self.target.rounded(prediction)
        return OutOfFoldData(
            features=np.hstack([scaled, exposure_feature]),
            y=prediction,
            weights=ones,
            location=self.location_model.blend(base, prediction),
            std_inflation=np.sqrt(1 + variance),
            resolution=self.exposure_scaler.compute_resolution(exposure),
            independence=ones,
        )


def make_inlier_cdf(model: ContaminationModel, data: OutOfFoldData) -> Callable[[Array], Array]:
    """Return the distribution function of an inlier, which takes arrays of shape (..., n)."""
    mixture = model.mixture
    noise, table = mixture.locate(data), mixture.shape.compute_cdf(np.sinh(CDF_GRID))
    *mass_probas, continuous_proba = compute_mass_probas(
        model.point_masses, data.covariates, model.threshold
    )
    is_inlier = (mixture.error_probas < 0.5) | np.isinf(model.threshold)
    is_inlier[GROSS] = False
    rates = mixture.compute_rates(data) * is_inlier[:, None]
    rates *= continuous_proba / rates.sum(axis=0)
    pairs = zip([PRIMARY_COPY, *mixture.copies], [rates[PRIMARY], *rates[FIRST_COPY:]], strict=True)
    components = [(copy, rate) for copy, rate in pairs if rate.any()]

    grid, density = mixture.marginal
    marginal = cumulative_trapezoid(density, grid, initial=0)

    def compute_cdf(y: Array) -> Array:
        total = np.zeros(y.shape)
        for mass, proba in zip(model.point_masses, mass_probas, strict=True):
            total += proba * (y >= mass.value)
        for copy, rate in components:
            residuals = np.sign(copy.factor) * mixture.compute_residuals(y, noise, copy)
            total += rate * np.interp(np.arcsinh(residuals), CDF_GRID, table)
        return total + rates[SWAPPED] * np.interp(mixture.transformer.transform(y), grid, marginal)

    return compute_cdf


def calibrate_intervals(
    posterior: OutlierPosterior,
    location_model: LocationModel,
    data: TrainingData,
    prediction: Array,
    raw_y: Array,
) -> ConformalCalibrator:
    """Summarize the inliers of `posterior`, given their out-of-fold standardized `prediction`."""
    model, is_inlier = posterior.model, posterior.inlier_mask
    rows = posterior.data.take(is_inlier)
    usual_variance = float(np.quantile(rows.std_inflation, 0.9) ** 2 - 1)
    inflation = _widen(rows.std_inflation, usual_variance, ROUGHNESS_FACTOR)
    cdf = make_inlier_cdf(model, replace(rows, std_inflation=inflation))
    # At a point mass, the transform is uniform over the jump of the distribution function.
    below, above = cdf(np.array([np.nextafter(rows.y, -np.inf), rows.y]))
    transforms = below + (above - below) * make_even_sequence(len(rows.y))
    weights = rows.weights * posterior.inlier_proba[is_inlier]
    count = min(len(rows.y), MAX_LEVEL_COUNT)
    noise_scale = model.mixture.compute_target_scale(posterior.noise)
    errors = ((posterior.winsorized_targets - prediction) / noise_scale)[is_inlier]

    raw_y, point_values = raw_y[is_inlier], [mass.value for mass in model.point_masses]
    ends = [compute_lowest_value(raw_y), np.inf]
    for side, index in enumerate([raw_y.argmin(), raw_y.argmax()]):
        ends[side] = float(raw_y[index]) if rows.y[index] in point_values else ends[side]
    return ConformalCalibrator(
        target=data.target,
        exposure_scaler=data.exposure_scaler,
        location_model=location_model,
        model=model,
        usual_variance=usual_variance,
        roughness_factor=ROUGHNESS_FACTOR,
        levels=weighted_quantile(transforms, (np.arange(count) + 0.5) / count, weights),
        row_count=max(effective_size(weights) * rows.independence.mean(), 1),
        scale_factor=1 + TUNED_PARAMETER_COUNT / len(data.y),
        std_factor=float(np.sqrt(np.average(errors**2, weights=weights))),
        ends=(ends[0], ends[1]),
    )


def calibrate_inliers(
    rows: Rows,
    held_out: Array,
    groups: Array | None,
    scaler: FeatureScaler,
    rng: np.random.Generator,
) -> ConformalCalibrator:
    """Calibrate on encoded rows that are all inliers, given a `held_out` prediction of each."""
    data = make_training_data(rows, np.ones(len(rows.y)), groups, scaler, rng)
    prior = ContaminationPrior(data.zero, data.point_values, max_contamination=0)
    prediction, fits = data.target.rounded(held_out)[data.origins], []
    for view in {view.transformer: view for view in data.views[::-1]}.values():
        base = fit_location(data, view, view.transformer, data.weights, max_deviation=MAX_DEVIATION)
        weights = data.weights * np.maximum(~np.isin(data.y, data.point_values), TINY)
        model = base.model.fit_blend(base.data, prediction, weights)
        blended = replace(base.data, location=model.blend(base.data.location, prediction))
        fits.append((fit_outlier_posterior(blended, view.transformer, prior), model))
    posterior, model = max(fits, key=lambda fit: fit[0].score)
    return calibrate_intervals(posterior, model, data, prediction, rows.y[data.origins])


def compute_lowest_value(y: Array) -> float:
    """Return the lowest value that a quantity can take, of which `y` are inliers."""
    return 0.0 if y.min() >= 0 else -np.inf


def _widen(std_inflation: Array, usual_variance: float, roughness_factor: float) -> Array:
    """Return `std_inflation`, with any variance beyond the usual one multiplied."""
    excess = np.maximum(std_inflation**2 - 1 - usual_variance, 0)
    return np.sqrt(std_inflation**2 + (roughness_factor**2 - 1) * excess)
