"""A layer of sines beside a line, whose prior is a Gaussian process tuned by its evidence.

The frequencies are drawn from the spectrum of a Gaussian plus a Matérn 3/2 covariance. So the
output weights have a closed form, which gives held-out predictions and their uncertainty in
time linear in the rows.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.stats import chi2

from skrobust._preprocessing._scaling import FeatureScaler
from skrobust._utils._linalg import inverse_root, squared_norms
from skrobust._utils._typing import Array

N_PAIRS = 128
_TUNING_ROWS = 200
_CONSTANT_VARIANCE = 4.0
# The prior's centre and deviation, and the bounds. Targets and inputs are of unit scale.
_PRIOR = np.array(
    [
        [-4, 4, -14, 7],  # The log variance of the Matérn part,
        [-2, 2.5, -12, 7],  # of the Gaussian part,
        [-1, 2.5, -9, 7],  # of the line,
        [-4, 4, -12.5, 1],  # and of the noise.
        [-0.7, 1.2, -7, 5],  # The mean of the log inverse length scales, for one input
    ]
)
_N_VARIANCES = 4
_RELEVANCE_DEVIATION = 1.2  # Of each log inverse length scale from their mean


@dataclass(frozen=True)
class RandomFourierFeatures:
    """Features whose coefficients are white noise a priori, in units of the noise's deviation."""

    frequencies: Array  # A column for each pair of a sine and a cosine
    amplitudes: Array
    line: Array  # The amplitudes of the constant and of the inputs

    @staticmethod
    def inputs(standardize: FeatureScaler, scaled: Array) -> Array:
        """Return what the features are functions of."""
        return standardize.squash(torch.from_numpy(scaled), smooth=False).numpy()

    def __call__(self, inputs: Array) -> Array:
        angles = (inputs @ self.frequencies).astype(np.float32)
        n_terms, n_pairs = len(self.line), len(self.amplitudes)
        design = np.empty((len(inputs), n_terms + 2 * n_pairs))
        design[:, 0], design[:, 1:n_terms] = self.line[0], inputs * self.line[1:]
        np.multiply(np.sin(angles), self.amplitudes, out=design[:, n_terms : n_terms + n_pairs])
        np.multiply(np.cos(angles), self.amplitudes, out=design[:, n_terms + n_pairs :])
        return design


def draw_waves(prior: Array, n_pairs: int, seed: int) -> RandomFourierFeatures:
    """Draw features for a `prior` from `tune_prior`. One seed gives nearby priors like features."""
    rough, smooth, line, noise = np.exp(prior[:_N_VARIANCES] / 2)
    rates, n_smooth = np.exp(prior[_N_VARIANCES:]), n_pairs // 3
    # Fast waves are rare in Matérn's spectrum but carry the detail, so more are drawn, each weaker.
    places = np.linspace(0, 1, 2 * (n_pairs - n_smooth) + 1)[1::2]
    speeds = np.r_[np.ones(n_smooth), np.sqrt(3 / chi2.ppf(places**3, 3))]
    amplitudes = np.r_[
        np.full(n_smooth, smooth / n_smooth**0.5), rough * places * (3 / len(places)) ** 0.5
    ]
    directions = np.random.default_rng(seed).standard_normal((len(rates), n_pairs))
    terms = np.r_[_CONSTANT_VARIANCE**0.5, np.full(len(rates), line / np.sqrt(len(rates)))]
    return RandomFourierFeatures(
        rates[:, None] * directions * speeds, amplitudes / noise, terms / noise
    )


def tune_on_sample(
    inputs: Array,
    z: Array,
    weights: Array,
    order: Array,
    start: Array | None = None,
    size: int = _TUNING_ROWS,
) -> Array:
    """Tune the waves' prior on the first `size` rows in `order` that have a weight to speak of."""
    rows = order[weights[order] > 0.02 * np.quantile(weights[order], 0.75)][:size]
    spread = max(np.sqrt(np.average(z[rows] ** 2, weights=weights[rows])), 0.1)
    units = np.r_[np.full(_N_VARIANCES, 2 * np.log(spread)), np.zeros(inputs.shape[1])]
    start = None if start is None else start - units
    prior = tune_prior(
        inputs[rows].astype(float),
        z[rows] / spread,
        weights[rows],
        start,
        25 if start is None else 15,
    )
    return prior + units


def tune_prior(inputs: Array, y: Array, weights: Array, start: Array | None, n_steps: int) -> Array:
    """Return the log variances in the order of `_PRIOR`, then the log inverse length scales."""
    n_inputs = inputs.shape[1]
    centres, deviations, lowest, highest = _PRIOR.T
    centres = centres - [0, 0, 0, 0, np.log(n_inputs) / 2]
    products = inputs @ inputs.T / n_inputs

    def objective(prior: Array) -> tuple[float, Array]:
        cost, gradient = _evidence_cost(prior, inputs, products, y, weights)
        level = prior[_N_VARIANCES:].mean()
        pulls = (np.r_[prior[:_N_VARIANCES], level] - centres) / deviations
        spreads = (prior[_N_VARIANCES:] - level) / _RELEVANCE_DEVIATION
        gradient[:_N_VARIANCES] += pulls[:_N_VARIANCES] / deviations[:_N_VARIANCES]
        gradient[_N_VARIANCES:] += (
            pulls[-1] / deviations[-1] / n_inputs + spreads / _RELEVANCE_DEVIATION
        )
        return (cost + (pulls @ pulls + spreads @ spreads) / 2) / scale, gradient / scale

    scale = 1 + len(y) / 8  # L-BFGS-B's first step is the gradient itself, which this keeps short.
    starts = [
        np.r_[rough, smooth, -1, -2.5, np.full(n_inputs, centres[-1] + step)]
        for rough, smooth, step in [(-2, -1, 0), (-5, -0.5, 1.3), (-1, -2, 2.6)]
    ]
    if start is not None:
        # The evidence is nearly flat in a part that has faded, so both of its states are tried.
        faded = np.r_[min(start[:2].max() - 6, start[0]), np.logaddexp(*start[:2]), start[2:]]
        starts = [start, faded, starts[1]]
    bounds = np.repeat(np.column_stack([lowest, highest]), [1, 1, 1, 1, n_inputs], axis=0)
    options = {"maxfun": n_steps, "ftol": 0.03 / scale, "maxcor": 20}
    start = min(starts, key=lambda prior: objective(prior)[0])
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def _evidence_cost(
    prior: Array, inputs: Array, products: Array, y: Array, weights: Array
) -> tuple[float, Array]:
    """Return minus the log marginal likelihood under the exact covariance, and its gradient."""
    rough, smooth, line, noise = np.exp(prior[:_N_VARIANCES])
    points = inputs * (np.sqrt(3) * np.exp(prior[_N_VARIANCES:]))
    norms = squared_norms(points)
    radii = np.sqrt((norms[:, None] + norms - 2 * (points @ points.T)).clip(0, 2500))
    decay, gaussian = rough * np.exp(-radii), smooth * np.exp(np.maximum(radii**2 / -6, -50))
    matern = decay * (1 + radii)
    root = inverse_root(matern + gaussian + line * products + _CONSTANT_VARIANCE, noise / weights)
    whitened = root @ y
    dual = whitened @ root
    excess = root.T @ root - np.outer(dual, dual)
    by_variance = (
        np.vdot(excess, matern),
        np.vdot(excess, gaussian),
        line * np.vdot(excess, products),
        noise * excess.diagonal() @ (1 / weights),
    )
    pull = excess * (decay + gaussian / 3)
    by_rate = np.sum(points * (pull @ points), axis=0) - pull.sum(axis=1) @ points**2
    cost = whitened @ whitened / 2 - np.log(root.diagonal()).sum()
    return cost, np.r_[np.array(by_variance) / 2, by_rate]
