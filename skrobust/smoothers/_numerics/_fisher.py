"""Turn a fit under any loss into least squares on working targets."""

from collections.abc import Callable

import numpy as np

from skrobust._preprocessing._rows import Rows
from skrobust._utils._losses import newton_step, quantile_level
from skrobust._utils._robust import residual_scale, weighted_quantile
from skrobust._utils._typing import Array

# Fits rows by least squares, and returns a held-out prediction for each.
Smooth = Callable[[Rows], Array]

MAX_PILOT_STEPS = 8


def _pilot(rows: Rows, smooth: Smooth) -> Array:
    """Return a fit that follows sharp signal but not outliers, by smoothing clipped residuals.

    A row's clip widens while its held-out prediction moves towards it, which only its neighbours
    can bring about. So the fit climbs a real peak in a few steps, and leaves a lone value be.
    """
    X, y, weights = rows
    fitted = np.full(len(y), weighted_quantile(y, 0.5, weights))
    size = residual_scale(y - fitted, weights) or np.abs(y - fitted).mean()
    bound = np.full(len(y), 2.5 * size)
    for _ in range(MAX_PILOT_STEPS):
        moved = smooth(Rows(X, fitted + (y - fitted).clip(-bound, bound), weights)) - fitted
        # Outliers on one side lift the whole fit, which the median residual undoes.
        moved += weighted_quantile(y - fitted - moved, 0.5, weights)
        fitted += moved
        residuals = y - fitted
        previous, size = size, residual_scale(residuals, weights)
        approach = moved * np.sign(residuals)
        climbing = (approach > 0.5 * bound) & (np.abs(residuals) > 3 * size)
        if size >= 0.85 * previous and not climbing.any():
            break
        bound = np.maximum(1.5 * size, 3 * approach)
    return fitted


def _local_scale(rows: Rows, residuals: Array, smooth: Smooth) -> Array:
    """Return the typical size of the residuals around each row."""
    size = max(residual_scale(residuals, rows.weights), 1e-30)
    # On a log scale, a region can be far noisier than the rest while one outlier counts little.
    logs = np.log((np.abs(residuals) / size).clip(max=30) + 0.3)
    scale = size * np.exp(smooth(rows._replace(y=logs)).clip(-1.2, 3.4)) - 0.25 * size
    return scale * max(residual_scale(residuals / scale, rows.weights), 0.1)


def fit_under_loss(rows: Rows, loss: str, quantile: float, rough: Smooth, smooth: Smooth) -> Array:
    """Fit `rows` under `loss` by calls to `smooth`, and return what the last call returned.

    This is Fisher scoring: a working target is the current fit plus a bounded function of the
    residual. It has light tails and the right variance, so a smoother tunes itself on it as on
    Gaussian data. Every fit is held out, so that no row can vouch for itself. `rough` does the
    steps that need less accuracy.
    """
    X, y, weights = rows
    level = quantile_level(loss, quantile)
    center = _pilot(rows, rough)
    for _ in range(2):
        scale = _local_scale(rows, y - center, rough)
        residuals = ((y - center) / scale).clip(-1e9, 1e9)
        offset = 0.0 if level is None else weighted_quantile(residuals, level, weights)
        step = offset + newton_step(residuals - offset, weights, loss, level)
        precision = weights / scale**2
        fitted = smooth(Rows(X, center + scale * step, precision / precision.mean()))
        center = fitted - scale * offset
    return fitted
