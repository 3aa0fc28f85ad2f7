"""The posterior variance of a Bayesian ridge regression on a saved basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrmm

from skrobust._serialization._frozen._scaling import FeatureScaler
from skrobust._serialization._frozen._statistics import compute_squared_norms, split_batches
from skrobust._utils._typing import Array

INTERCEPT_AMPLITUDE = 1e3
MAX_LINEAR_INPUT = 100.0


@dataclass(frozen=True)
class LinearBasis:
    """A constant, and the standardized features times `gain`."""

    gain: float

    def build_design(self, scaled: Array, scaler: FeatureScaler) -> Array:
        """Return the basis functions at rows that `scaler` has standardized."""
        inputs = scaled.clip(-MAX_LINEAR_INPUT, MAX_LINEAR_INPUT).astype(float)
        return np.column_stack([np.full(len(inputs), INTERCEPT_AMPLITUDE), self.gain * inputs])


@dataclass(frozen=True)
class FourierBasis:
    """A constant, the clipped features, and random Fourier features of those."""

    frequencies: Array
    amplitudes: Array
    linear_amplitudes: Array  # Of the constant, then of each feature

    def build_design(self, scaled: Array, scaler: FeatureScaler) -> Array:
        """Return the basis functions at rows that `scaler` has standardized."""
        inputs = scaler.clip_inputs(scaled, is_smooth=False)
        angles = (inputs @ self.frequencies).astype(np.float32)
        linear = np.column_stack([np.ones(len(inputs)), inputs]) * self.linear_amplitudes
        sines, cosines = np.sin(angles) * self.amplitudes, np.cos(angles) * self.amplitudes
        return np.hstack([linear, sines, cosines])


@dataclass(frozen=True)
class PredictiveVariance:
    """The covariance of a basis's coefficients, in units of the noise variance."""

    scaler: FeatureScaler
    basis: FourierBasis | LinearBasis
    packed_root: Array  # The lower triangle of a root of the covariance, row by row

    def compute_relative_std(self, X: Array) -> Array:
        """Return the fit's standard error at encoded rows, over the noise's deviation."""
        batches = split_batches(self.scaler.transform(X))
        return np.sqrt(np.concatenate([self._compute_variances(batch) for batch in batches]))

    def _compute_variances(self, scaled: Array) -> Array:
        design = self.basis.build_design(scaled, self.scaler)
        return compute_squared_norms(dtrmm(1, self._root, design.T, lower=True).T)

    @cached_property
    def _root(self) -> Array:
        size = int(np.sqrt(2 * len(self.packed_root)))
        root = np.zeros((size, size), order="F")
        root[np.tril_indices(size)] = self.packed_root
        return root
