"""How unsure the adversarial fit is of the function: at each point, and at all points at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._scaling import FeatureScaler
from skrobust._utils._typing import Array
from skrobust.adversarial._preprocessor import predict
from skrobust.adversarial._surrogate import UnitCube
from skrobust.smoothers import AutoSmoother
from skrobust.smoothers._band import Band, fit_band, why_no_band
from skrobust.smoothers._posterior import Posterior, fit_posterior


@dataclass(frozen=True)
class Uncertainty:
    """Its methods take encoded rows, with the net's prediction for them."""

    standardize: FeatureScaler
    cube: UnitCube
    posterior: Posterior | None  # None if the fit is a constant
    band: Band | None
    refusal: str | None  # Why there can be no band
    constant_error: float  # The standard error of a constant fit

    def units(self, X: Array) -> Array:
        """Return encoded rows as the smoother takes them."""
        return self.cube.transform(self.standardize.rounded(X))

    def std(self, X: Array, prediction: Array, smoother: Any) -> Array:
        """Return the process's doubt, together with how far the smoothers lie from the net."""
        if self.posterior is None:
            return np.full(len(X), self.constant_error)
        units = self.units(X)
        std = self.posterior.std(units, prediction)
        members = [(1.0, smoother)]
        if isinstance(smoother, AutoSmoother):
            members = [(smoother.weights_[name], m) for name, m in smoother.smoothers_.items()]
        for share, member in members:
            std = np.hypot(std, np.sqrt(share) * (predict(member, units) - prediction))
        return std

    def covariance(self, X: Array, prediction: Array, smoother: Any) -> tuple[Array, Array]:
        """Return the covariance of the errors at `X`, and the variance of a new run's noise.

        The errors have the process's correlations and the sizes of `std`, as shares of the
        predictions' deviation.
        """
        if self.posterior is None:
            return np.eye(len(X)), np.ones(len(X))
        design = self.posterior.design
        covariance = design.covariance(self.posterior.warp(self.units(X)))
        std = self.std(X, prediction, smoother)
        unit = np.abs(prediction - prediction.mean()).mean() or std.max() or 1
        gains = std / unit / np.sqrt(covariance.diagonal())
        return gains[:, None] * covariance * gains, gains**2 * design.kernel.noise + 1e-100

    def limits(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        """Return the band around the process, widened to hold the net's prediction."""
        if self.refusal:
            raise ValueError(self.refusal)
        low = high = prediction
        if self.band:
            low, high = self.band.limits(self.units(X), confidence_level).T
        return np.column_stack([np.minimum(low, prediction), np.maximum(high, prediction)])


def fit_uncertainty(
    smoother: Any,
    standardize: FeatureScaler,
    cube: UnitCube,
    rows: Rows,
    held_out: Array,
    groups: Array | None,
    is_mean: bool,
    rng: np.random.Generator,
) -> Uncertainty:
    """Take encoded `rows`, and the `held_out` predictions of the smoother."""
    rows = rows._replace(X=cube.transform(standardize.rounded(rows.X)))
    posterior = fit_posterior(smoother, rows, held_out, is_mean, rng)
    refusal = why_no_band(rows.X, groups)
    band = fit_band(posterior, rows, rng) if posterior and is_mean and not refusal else None
    error = np.hypot.reduce(rows.y - held_out) / len(held_out)
    return Uncertainty(standardize, cube, posterior, band, refusal, float(error))
