"""The symmetric conformal intervals of format 1."""

from dataclasses import dataclass

import numpy as np

from skrobust._serialization._frozen._format_1._numerics import compute_quantile
from skrobust._serialization._frozen._format_1._scale_network import predict_scale
from skrobust._serialization._frozen._scaling import FeatureScaler, TargetScaler, soft_clip
from skrobust._utils._persistence import State
from skrobust._utils._typing import Array


def build_scale_inputs(
    scaler: FeatureScaler, is_smooth: bool, scaled: Array, prediction: Array
) -> Array:
    """Return the inputs of the scale network, from standardized features and predictions."""
    soft_limit = scaler.limits[0]
    return np.column_stack(
        [scaler.clip_inputs(scaled, is_smooth), soft_clip(prediction, soft_limit)]
    )


@dataclass(frozen=True)
class Format1Intervals:
    """Its methods take encoded rows, with predictions in raw units."""

    scaler: FeatureScaler
    is_smooth: bool
    target_scaler: TargetScaler
    scale_network: State | None  # The record of a branch
    residuals: Array  # Absolute, out of fold, and divided by their scale
    weights: Array

    def intervals(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        """Return intervals around `prediction`, with shape (row_count, 2)."""
        effective_row_count = self.weights.sum() ** 2 / np.square(self.weights).sum()
        level = confidence_level * (1 + 1 / effective_row_count)
        if level > 1:
            return np.tile([-np.inf, np.inf], (len(X), 1))
        quantile = compute_quantile(self.residuals, level, self.weights)
        half_widths = self.target_scaler.scale * quantile * self._predict_scale(X, prediction)
        return np.column_stack([prediction - half_widths, prediction + half_widths])

    def _predict_scale(self, X: Array, prediction: Array) -> Array:
        if self.scale_network is None:
            return np.ones(len(X))
        scaled, prediction = self.scaler.transform(X), self.target_scaler.transform(prediction)
        inputs = build_scale_inputs(self.scaler, self.is_smooth, scaled, prediction)
        return predict_scale(self.scale_network, inputs)
