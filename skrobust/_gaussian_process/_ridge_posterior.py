"""The posterior of a Bayesian ridge regression, for new rows. It holds no training row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skrobust._gaussian_process._fourier_features import RandomFourierFeatures
from skrobust._gaussian_process._line import Line
from skrobust._gaussian_process._low_rank import times_lower
from skrobust._gaussian_process._ridge import RidgeFit
from skrobust._preprocessing._folds import in_batches
from skrobust._utils._linalg import squared_norms
from skrobust._utils._typing import Array

BATCH_SIZE = 256  # The features of so many rows fit in the processor's cache.


@dataclass(frozen=True)
class RidgePosterior:
    """The mean of the coefficients of `basis`, and a root of their covariance."""

    basis: RandomFourierFeatures | Line
    coef: Array
    packed_root: Array  # The lower triangle, in single precision

    @classmethod
    def from_fit(cls, basis: RandomFourierFeatures | Line, fit: RidgeFit) -> "RidgePosterior":
        """Keep what `predict` needs of `fit`."""
        return cls(basis, fit.coef, fit.root[np.tril_indices_from(fit.root)].astype(np.float32))

    def predict(self, inputs: Array) -> Array:
        """Return the mean, and the variance over that of the noise, of shape (2, n)."""
        return in_batches(self._predict_batch, inputs, BATCH_SIZE).T

    def _predict_batch(self, inputs: Array) -> Array:
        design = self.basis(inputs)
        return np.column_stack([design @ self.coef, squared_norms(times_lower(self._root, design))])

    @cached_property
    def _root(self) -> Array:
        size = len(self.coef)
        root = np.zeros((size, size), order="F")  # BLAS would copy the other order on each call.
        root[np.tril_indices(size)] = self.packed_root
        return root
