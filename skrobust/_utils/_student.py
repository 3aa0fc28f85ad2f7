"""Student's t distribution with a different scale on each side of its mode."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, stdtr

from skrobust._utils._typing import Array


@dataclass(frozen=True)
class TwoPieceStudent:
    """The mode is 0, and the scale is ``1 - skew`` below it and ``1 + skew`` above it."""

    degrees_of_freedom: float
    skew: float = 0.0

    def compute_side_scales(self, residuals: Array) -> Array:
        """Return the scale of the side that each residual is on."""
        return 1 + np.copysign(1, residuals) * self.skew

    def standardize(self, residuals: Array) -> Array:
        """Divide each residual by the scale of its side."""
        return residuals / self.compute_side_scales(residuals)

    def compute_log_density(self, residuals: Array) -> Array:
        """Return the log density."""
        degrees = self.degrees_of_freedom
        log_peak = -betaln(0.5, degrees / 2) - np.log(degrees) / 2
        return log_peak - (degrees + 1) / 2 * np.log1p(self.standardize(residuals) ** 2 / degrees)

    def compute_precisions(self, residuals: Array) -> Array:
        """Return the expected precision of each row, as in the E-step for Student's t."""
        degrees = self.degrees_of_freedom
        return (degrees + 1) / (degrees + self.standardize(residuals) ** 2)

    def compute_cdf(self, residuals: Array) -> Array:
        """Return the probability below each residual."""
        side = self.compute_side_scales(residuals)
        tail = side * stdtr(self.degrees_of_freedom, -np.abs(residuals) / side)
        return np.where(np.signbit(residuals), tail, 1 - tail)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Draw residuals."""
        signs = np.where(rng.random(shape) < (1 + self.skew) / 2, 1, -1)
        return (signs + self.skew) * np.abs(rng.standard_t(self.degrees_of_freedom, shape))
