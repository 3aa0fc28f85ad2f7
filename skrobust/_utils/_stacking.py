"""Shares for an average of fits, from their held-out residuals."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from skrobust._utils._typing import Array

POWER = 3
PRIOR_STRENGTH = 0.4
SMALLEST_SHARE = 0.04
# The squared mean of a power of abs(r) over its mean square, for Gaussian r.
GAUSSIAN_EVENNESS = {2: 1 / 3, 3: 0.17}


def risk(residuals: Array, weights: Array, power: int = POWER) -> Array:
    """Return a norm of the residuals, along their last axis, that stresses the largest."""
    return np.mean((weights * residuals**2) ** (power / 2), axis=-1) ** (1 / power) + 1e-12


def are_contenders(residuals: Array) -> Array:
    """Mark the fits whose typical error is at most twice the middle fit's."""
    typical = np.median(np.abs(residuals), axis=1)
    return typical <= 2 * np.quantile(typical, 0.5, method="lower")


def blend_shares(
    residuals: Array, weights: Array, power: int = POWER, scatter: Array | float = 0.0
) -> Array:
    """Return shares that sum to 1 and minimise the risk of the blended rows of `residuals`.

    A weak Dirichlet prior prefers an even blend where the data cannot tell the fits apart. Only
    contenders get a share, however heavy the tails. `scatter` is the share of each fit's squared
    error that is its own noise, and will be averaged away.
    """
    kept = are_contenders(residuals)
    shares = np.zeros(len(residuals))
    shares[kept] = _best_shares(residuals[kept], weights, power, (scatter * kept)[kept])
    return shares


def _best_shares(residuals: Array, weights: Array, top: int, scatter: Array) -> Array:
    n_fits = len(residuals)
    risks = risk(residuals, weights, top)
    scaled = residuals * np.sqrt(weights) / risks.min()
    # Where a few rows make up most of the risk, it rewards whichever fit happens to suit them.
    # So heavy tails lower the power towards that of least squares, and leave more to the prior.
    costs = np.abs(scaled[risks.argmin()]) ** top + 1e-12
    evenness = min(1, costs.mean() ** 2 / np.mean(costs**2) / GAUSSIAN_EVENNESS[top])
    power, n_rows = 2 + (top - 2) * evenness, len(costs) * evenness**1.5
    spare = scatter * np.sum(np.abs(scaled) ** power, axis=1)

    def objective(logits: Array) -> tuple[float, Array]:
        shares = softmax(logits)
        blended = shares @ scaled
        slopes = blended * np.abs(blended) ** (power - 2)
        total = slopes @ blended
        total = max(total - spare @ shares**power, total / 2) + 1e-12
        cost = n_rows * np.log(total) / power - PRIOR_STRENGTH * np.log(shares).sum()
        by_log_share = (
            n_rows * shares * (scaled @ slopes - spare * shares ** (power - 1)) / total
            - PRIOR_STRENGTH
        )
        return cost, by_log_share - shares * by_log_share.sum()

    best = minimize(objective, np.zeros(n_fits), jac=True, bounds=[(-10, 10)] * n_fits)
    shares = softmax(best.x)
    # A fit with a tiny share would cost as much prediction time as any other.
    shares[shares < SMALLEST_SHARE] = 0
    return shares / shares.sum()
