"""A Gaussian process beside a fitted smoother, which says how unsure that fit is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrobust._gaussian_process._design import Design
from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._robust import residual_scale
from skrobust._utils._typing import Array
from skrobust.smoothers._gaussian_process import GaussianProcessSmoother
from skrobust.smoothers._numerics._scaling import CubeScaler, round_to_single
from skrobust.smoothers._spline import SplineSmoother

MAX_TUNED_ROWS = 500  # For a smoother that has no kernel of its own to lend
WILD_RESIDUAL = 4.0  # In noise scales


@dataclass(frozen=True)
class Scales:
    """How a smoother has put the features in the unit cube, and y on a standard scale."""

    scaler: CubeScaler
    link: TargetTransformer
    centre: float
    scale: float

    def apply(self, y: Array) -> Array:
        """Return standardised targets."""
        return round_to_single(
            ((self.link.transform(y) - self.centre) / self.scale).clip(-1e9, 1e9)
        )

    def invert(self, values: Array) -> Array:
        """Undo `apply`."""
        return self.link.inverse_transform(self.centre + self.scale * values)


@dataclass(frozen=True)
class Posterior:
    """The process's doubt, times the `factor` that matches it to the smoother's held-out errors."""

    scales: Scales
    columns: Array  # Those of the cube that the kernel uses
    design: Design
    factor: float

    def warp(self, X: Array) -> Array:
        """Return the kernel's coordinates. Unlike a smoother's, they go on past the cube."""
        points = self.scales.scaler.transform(X, bounded=False)[:, self.columns]
        inside, kernel = points.clip(0, 1), self.design.kernel
        return kernel.warp(inside) + kernel.warp(inside, derivative=1) * (points - inside)

    def std(self, X: Array, prediction: Array) -> Array:
        """Return the deviation of the error of `prediction`, in the units of y."""
        deviations = np.sqrt(self.factor * self.design.variance(self.warp(X)))
        return (
            self.scales.scale * self.scales.link.compute_inverse_derivative(prediction) * deviations
        )


def fit_posterior(
    smoother: Any, rows: Rows, held_out: Array, is_mean: bool, rng: np.random.Generator
) -> Posterior | None:
    """Take rows in the smoother's units, and its `held_out` predictions. None means a constant."""
    rows = rows._replace(weights=round_to_single(rows.weights / rows.weights.mean()))
    if not is_mean:  # The targets may be wild.
        bound = WILD_RESIDUAL * residual_scale(rows.y - held_out, rows.weights)
        rows = rows._replace(y=rows.y.clip(held_out - bound, held_out + bound))
    if not getattr(smoother, "_prior", None):
        smoother = GaussianProcessSmoother()
        smoother._fit_rows(rows.take(sample_index(len(rows.y), MAX_TUNED_ROWS, rng)), rng, None)
    if smoother.y_scale_ == 0:
        return None
    kernel, columns = smoother._prior
    scales = Scales(smoother.scaler_, smoother.link_, smoother.intercept_, smoother.y_scale_)
    points = scales.scaler.transform_rounded(rows.X)
    residuals = scales.apply(rows.y) - scales.apply(held_out)
    shape = noise_variances(Rows(points, residuals, rows.weights), rng)
    noises = kernel.noise * shape / np.mean(shape * rows.weights)
    design = Design.from_rows(kernel, kernel.warp(points[:, columns]), noises, rng)
    expected = design.held_out_variance().mean() + noises.mean()
    return Posterior(scales, columns, design, float(np.mean(residuals**2) / expected))


def noise_variances(residuals: Rows, rng: np.random.Generator) -> Array:
    """Return a smooth estimate of each row's variance, from held-out residuals in the unit cube."""
    X, values, weights = residuals
    sizes = np.abs(values) * np.sqrt(weights) + 1e-4  # Noise-free data gets a floor.
    sample = Rows(X, sizes, np.ones(len(X))).take(sample_index(len(X), 5000, rng))
    smoother = SplineSmoother()
    smoother._fit_rows(sample, rng, None)
    local = smoother._predict(X).clip(min=sizes.mean() / 4)
    return local**2 * np.mean((sizes / local) ** 2) / weights
