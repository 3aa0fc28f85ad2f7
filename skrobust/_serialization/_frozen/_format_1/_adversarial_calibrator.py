"""The conformal intervals of an adversarial model of format 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from skrobust._serialization._frozen._format_1._intervals import (
    Format1Intervals,
    build_scale_inputs,
)
from skrobust._serialization._frozen._format_1._numerics import compute_quantile
from skrobust._serialization._frozen._format_1._scale_network import (
    FOLD_COUNT,
    fit_scale_network,
)
from skrobust._serialization._frozen._format_1._training_rows import TrainingRows
from skrobust._serialization._frozen._scaling import TargetScaler
from skrobust._utils._threads import one_thread
from skrobust._utils._typing import Array


@dataclass(frozen=True)
class Format1AdversarialCalibrator:
    """Calibrates on `rows` at its first use, unless the model was saved with a `calibration`."""

    rows: TrainingRows
    is_smooth: bool
    prediction: Array  # Of the network, at `rows`
    oof_prediction: Array | None  # Of the smoother, if it provides one
    calibration: Format1Intervals | None

    # The estimator widens an interval by its standard error, clipped to these, and ignores NaN.
    # Format 1 did not widen it.
    ends = (np.nan, np.nan)

    def intervals(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        """Return intervals around `prediction`, with shape (row_count, 2)."""
        return self._intervals.intervals(X, prediction, confidence_level)

    @cached_property
    def _intervals(self) -> Format1Intervals:
        return self.calibration or self._calibrate_intervals()

    @one_thread()
    def _calibrate_intervals(self) -> Format1Intervals:
        rows, rng = self.rows, np.random.default_rng(self.rows.seed)
        row_count = len(rows.y)
        runs = np.tile(np.arange(FOLD_COUNT), (-(-row_count // FOLD_COUNT), 1))
        folds = rng.permuted(runs, axis=1).ravel()[:row_count]
        if (smoother_oof := self.oof_prediction) is None:
            smoother_oof = _cross_predict_smoother(rows, folds)
        network_oof = smoother_oof + self.prediction - rows.predict_smoother(rows.features)
        target_scaler = _fit_target_scaler(rows.y, rows.weights)
        candidates = target_scaler.transform(np.stack([smoother_oof, network_oof]))
        residuals = np.abs(target_scaler.transform(rows.y) - candidates).max(axis=0)

        prediction = target_scaler.transform(self.prediction).astype(np.float32)
        network, scales = fit_scale_network(
            build_scale_inputs(rows.scaler, self.is_smooth, rows.features, prediction),
            residuals / max(compute_quantile(residuals, 0.64, rows.weights), 1e-9),
            rows.weights,
            folds,
            np.flatnonzero(rows.scaler.span).tolist(),
            rng,
        )
        weights = rows.weights
        for _ in range(5):
            weights = np.minimum(weights, max(0.02, 3 / row_count) * weights.sum())
        return Format1Intervals(
            rows.scaler, self.is_smooth, target_scaler, network, residuals / scales, weights
        )


@config_context(transform_output="default", enable_metadata_routing=False)
def _cross_predict_smoother(rows: TrainingRows, folds: Array) -> Array:
    """Return out-of-fold predictions of the user's own regressor."""
    last_step, prefix = rows.smoother, ""
    while isinstance(last_step, Pipeline):
        name, last_step = last_step.steps[-1]
        prefix += f"{name}__"
    X, prediction = rows.normalize_features(rows.features), np.empty(len(folds))
    # Equal rows were merged, so their weights may differ though the regressor took none.
    is_weighted = np.ptp(rows.weights) > 0 and has_fit_parameter(last_step, "sample_weight")
    for fold in np.unique(folds):
        train = folds != fold
        params = {f"{prefix}sample_weight": rows.weights[train]} if is_weighted else {}
        model = clone(rows.smoother).fit(X[train], rows.y[train], **params)
        prediction[~train] = np.ravel(model.predict(X[~train]))
    return prediction


def _fit_target_scaler(y: Array, weights: Array) -> TargetScaler:
    """Center and scale by the shortest interval that holds half of the capped weights."""
    values, inverse = np.unique(y, return_inverse=True)
    weights = np.bincount(inverse, weights)
    weights = np.minimum(weights, min(0.1 * weights.sum(), weights.sum() - weights.max()) or 1)
    cumulative = np.cumsum(weights)
    stops = np.searchsorted(cumulative, cumulative - weights + 0.500001 * cumulative[-1])
    stops = stops[stops < len(values)]
    widths = values[stops] - values[: len(stops)]
    start = np.argmax(widths <= widths.min() * (1 + 1e-9))
    low, high = values[start], values[stops[start]]
    return TargetScaler(low / 2 + high / 2, high / 1.35 - low / 1.35)
