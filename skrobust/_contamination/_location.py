"""The location of the primary component: a Gaussian process, blended with the fitted mean."""

from dataclasses import dataclass, replace

import numpy as np

from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._posterior import OutlierPosterior, compute_robustness_weights
from skrobust._contamination._search import INLIER_Z_THRESHOLD
from skrobust._contamination._training_data import TrainingData, TransformedData
from skrobust._gaussian_process._fourier_features import (
    N_PAIRS,
    RandomFourierFeatures,
    draw_waves,
    tune_on_sample,
)
from skrobust._gaussian_process._line import Line
from skrobust._gaussian_process._ridge import fit_ridge
from skrobust._gaussian_process._ridge_posterior import RidgePosterior
from skrobust._preprocessing._scaling import FeatureScaler, TargetScale
from skrobust._preprocessing._target_transformer import Transformer
from skrobust._utils._typing import Array

FEW_ROW_COUNT = 40
MAX_PRECISION_RATIO = 3.0  # Misfit passes for noise, so noisy rows must keep enough weight.


@dataclass(frozen=True)
class LocationModel:
    """Computes ``base + mean_weight * (transform(prediction) - base - mean_offset)``."""

    scaler: FeatureScaler
    transformer: Transformer
    unit: TargetScale  # Of the transformed targets
    posterior: RidgePosterior  # Of the base
    limits: tuple[float, float]  # Of the transformed prediction
    mean_weight: float = 0.0
    mean_offset: float = 0.0

    def predict(self, scaled: Array, exposure_feature: Array) -> tuple[Array, Array]:
        """Return the base, and its variance over that of the noise."""
        inputs = self.posterior.basis.inputs(self.scaler, scaled)
        mean, variance = self.posterior.predict(np.hstack([inputs, exposure_feature]))
        return self.unit.centre + self.unit.scale * mean, variance

    def blend(self, base: Array, prediction: Array) -> Array:
        """Return the location, given the `base` and a `prediction` of the standardized mean."""
        difference = self.transformer.transform(prediction).clip(*self.limits) - base
        return base + self.mean_weight * (difference - self.mean_offset)

    def fit_blend(self, data: OutOfFoldData, prediction: Array, weights: Array) -> "LocationModel":
        """Return the blend of least squared error. `data` holds the out-of-fold base."""
        difference = self.transformer.transform(prediction).clip(*self.limits) - data.location
        offset = float(np.average(difference, weights=weights))
        weighted = weights * (difference - offset)
        residuals = self.transformer.transform(data.y) - data.location
        slope = weighted @ residuals / (weighted @ (difference - offset) + 1e-12)
        # On few rows, a stack is chosen to fit their noise, so its errors are too small.
        limit = 1 / (1 + (FEW_ROW_COUNT / len(weights)) ** 2)
        return replace(self, mean_weight=float(np.clip(slope, 0, limit)), mean_offset=offset)


@dataclass(frozen=True)
class LocationFit:
    """A location model, the hyperparameters of its process, and its out-of-fold values."""

    view: TransformedData
    model: LocationModel
    hyperparameters: Array | None
    data: OutOfFoldData
    # What the leave-one-out likelihood exceeds the marginal likelihood by, in nats
    complexity_penalty: float


def fit_location(
    data: TrainingData,
    view: TransformedData,
    transformer: Transformer,
    weights: Array,
    hyperparameters: Array | None = None,
    *,
    line: Line | None = None,
    is_tuned: bool = False,
    max_deviation: float = 1e3,
) -> LocationFit:
    """Regress the transformed targets, clipped to `max_deviation` robust deviations.

    The basis is `line`, or else that of a Gaussian process. Unless they are `is_tuned`, its
    `hyperparameters` are a start for the marginal likelihood.
    """
    z, is_continuous = transformer.transform(data.y), ~np.isin(data.y, data.point_values)
    unit = TargetScale.from_rows(z[is_continuous], data.weights[is_continuous])
    targets = unit.rounded(z).clip(-max_deviation, max_deviation)
    weights = weights * np.maximum(is_continuous, 1e-9)
    inputs = (line or RandomFourierFeatures).inputs(view.scaler, view.scaled)
    inputs = np.hstack([inputs, data.exposure_scaler.transform(data.exposure)])
    basis: Line | RandomFourierFeatures | None = line
    if basis is None:
        if hyperparameters is None or not is_tuned:
            order = data.tuning_order[np.argsort(~is_continuous[data.tuning_order], stable=True)]
            hyperparameters = tune_on_sample(
                inputs, targets, weights, order[: is_continuous.sum()], hyperparameters
            )
        basis = draw_waves(hyperparameters, N_PAIRS, seed=0)
    fit = fit_ridge(basis, inputs, targets, weights, data.group_folds)
    limits = np.quantile(z[weights >= weights.mean() / 100], [0, 1]) + np.array([-1, 1])
    posterior = RidgePosterior.from_fit(basis, fit)
    model = LocationModel(view.scaler, transformer, unit, posterior, tuple(limits.tolist()))
    location = unit.centre + unit.scale * fit.held_out
    penalty = -np.log(fit.root.diagonal()).sum() - np.log1p(weights * (fit.doubt**2 - 1)).sum() / 2
    return LocationFit(
        view, model, hyperparameters, data.with_location(view, location, fit.doubt), penalty
    )


def compute_location_weights(posterior: OutlierPosterior) -> Array:
    """Return weights for the location: Huber's, on the rows of the primary component."""
    data, noise = posterior.data, posterior.noise
    residuals = posterior.mixture.compute_residuals(data.y, noise)
    scale = noise.compute_scale() / data.std_inflation
    precision = (np.median(scale) / scale).clip(1 / MAX_PRECISION_RATIO, MAX_PRECISION_RATIO)
    huber_weights = 1 / np.maximum(np.abs(residuals) / INLIER_Z_THRESHOLD, 1)
    robustness_weights = compute_robustness_weights(posterior.primary_proba)
    return data.weights * robustness_weights * huber_weights * precision
