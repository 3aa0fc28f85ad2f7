"""The training rows from which an adversarial model of format 1 computes its uncertainty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from skrobust._serialization._frozen._scaling import FeatureScaler
from skrobust._utils._typing import Array


@dataclass(frozen=True)
class TrainingRows:
    """A sample of the rows that `smoother` was fitted on."""

    scaler: FeatureScaler
    features: Array  # Standardized by `scaler`
    y: Array
    weights: Array
    smoother: Any
    domain_start: Array  # With `domain_span`, maps standardized features to the smoother's inputs
    domain_span: Array
    seed: int

    def normalize_features(self, features: Array) -> Array:
        """Return standardized features in the smoother's units."""
        return (features - self.domain_start) / self.domain_span

    @config_context(transform_output="default")
    def predict_smoother(self, features: Array) -> Array:
        """Return the smoother's prediction at standardized features."""
        return np.ravel(self.smoother.predict(self.normalize_features(features)))
