"""The losses of a residual: their values for a net, and their Newton steps for a smoother."""

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from skrobust._utils._robust import CAUCHY_SCALE, HUBER_KNEE
from skrobust._utils._typing import Array

LOSSES = ("squared", "absolute", "huber", "cauchy", "quantile")


def quantile_level(loss: str, quantile: float) -> float | None:
    """Return the quantile that `loss` estimates, if it estimates one."""
    return {"absolute": 0.5, "quantile": quantile}.get(loss)


def huber(residuals: Tensor, knee: Tensor | float) -> tuple[Tensor, Tensor]:
    """Return half the square up to `knee`, continued as a line, and its slope."""
    slopes = residuals.clamp(-knee, knee)  # type: ignore[arg-type]
    return slopes * residuals.sub(slopes, alpha=0.5), slopes


def named_loss(name: str, residuals: Tensor, scale: float, quantile: float) -> Tensor:
    """Return a loss of target minus prediction, for noise of the given `scale`."""
    if (level := quantile_level(name, quantile)) is not None:
        return torch.maximum(level * residuals, (level - 1) * residuals)
    if name == "huber":
        return huber(residuals, HUBER_KNEE * scale)[0]
    if name == "cauchy":
        return scale**2 * (residuals / (CAUCHY_SCALE * scale)).square().log1p()
    return residuals.square()


def newton_step(residuals: Array, weights: Array, loss: str, level: float | None) -> Array:
    """Return the loss's slope at each standardised residual, over its mean curvature."""
    if level is not None:
        # A slightly rounded pinball loss has a curvature: the density of the residuals at 0.
        bandwidth = min(0.5, 1.2 * len(residuals) ** -0.25)
        slope = level - ndtr(-residuals / bandwidth)
        curvature = np.exp(-0.5 * (residuals / bandwidth) ** 2) / (bandwidth * np.sqrt(2 * np.pi))
    elif loss == "huber":
        slope = residuals.clip(-HUBER_KNEE, HUBER_KNEE)
        curvature = np.abs(residuals) < HUBER_KNEE
    else:
        damping = 1 / (1 + (residuals / CAUCHY_SCALE) ** 2)
        slope, curvature = residuals * damping, damping * (2 * damping - 1)
    return slope / max(np.average(curvature, weights=weights), 0.02)
