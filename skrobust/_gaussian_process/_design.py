"""What a Gaussian process is unsure of, which depends on where its rows lie and not on y."""

from functools import cached_property

import numpy as np
from scipy.stats import qmc

from skrobust._gaussian_process._kernel import Kernel
from skrobust._gaussian_process._low_rank import times_lower
from skrobust._preprocessing._folds import in_batches, sample_index
from skrobust._utils._linalg import inverse_root, squared_norms
from skrobust._utils._typing import Array

MAX_SITES = 1000
# Errors are largest on the faces of the cube, so this much of each end of a range lands on them.
OVERHANG = 0.05


def fill_cube(n_points: int, n_features: int, rng: np.random.Generator) -> Array:
    """Return points that fill the unit cube evenly, with some of them on its faces."""
    points = qmc.Sobol(n_features, rng=rng).random(n_points)
    return ((1 + 2 * OVERHANG) * points - OVERHANG).clip(0, 1)


class Design:
    """A kernel, and the warped `sites` at which the function was seen through `noises`."""

    def __init__(self, kernel: Kernel, sites: Array, noises: Array) -> None:
        self.kernel, self.sites = kernel, sites
        self.noises = np.maximum(noises, kernel.noise_floor * kernel.variance)

    @classmethod
    def from_rows(
        cls, kernel: Kernel, points: Array, noises: Array, rng: np.random.Generator
    ) -> "Design":
        """Keep at most `MAX_SITES` warped points, each as precise as all the rows it stands for."""
        index = sample_index(len(points), MAX_SITES, rng)
        return cls(kernel, points[index], noises[index] * len(index) / len(points))

    def variance(self, points: Array) -> Array:
        """Return the posterior variance of the function at warped points."""
        explained = in_batches(lambda batch: squared_norms(self._whiten(batch)), points, 256)
        return np.maximum(self.kernel.variance - explained, self.rounding)

    def covariance(self, points: Array) -> Array:
        """Return the posterior covariance of the function between warped points."""
        whitened = self._whiten(points)
        covariance = self.kernel.covariance(points, points) - whitened @ whitened.T
        np.fill_diagonal(covariance, covariance.diagonal().clip(min=self.rounding))
        return covariance

    def held_out_variance(self) -> Array:
        """Return the posterior variance of the function at each site, given only the others."""
        return np.maximum(1 / squared_norms(self._root.T) - self.noises, self.rounding)

    @property
    def rounding(self) -> float:
        """The smallest variance that double precision can tell."""
        return 0.1 * self.kernel.noise_floor * self.kernel.variance

    def _whiten(self, points: Array) -> Array:
        """Return rows whose products are the covariance that the sites explain."""
        return times_lower(self._root, self.kernel.covariance(points, self.sites))

    @cached_property
    def _root(self) -> Array:
        return inverse_root(self.kernel.covariance(self.sites, self.sites), self.noises)
