"""A simulation of the 95% uniform band's coverage and width. The tests use it too.

The width is compared, on the first few data sets of each case, with the simultaneous credible band
of scikit-learn's Gaussian process with a tuned Gaussian kernel.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array
from skrobust.smoothers import GaussianProcessSmoother
from skrobust.smoothers._band import fit_band
from skrobust.smoothers._posterior import fit_posterior

LEVEL = 0.95
RIVAL_REPEATS = 5


class Case(NamedTuple):
    n_features: int
    n_rows: int
    function: Callable[[Array], Array]  # Takes X.T, and so does `noise`.
    noise: Callable[[Array], Array | float] = lambda x: 0.1


CASES = {
    "line": Case(1, 60, lambda x: 2 * x[0]),
    "wave": Case(1, 300, lambda x: 0.3 * np.sin(4 * np.pi * x[0]) - x[0]),
    "peak": Case(1, 300, lambda x: 1 / (1 + 100 * (x[0] - 0.4) ** 2)),
    "wave, uneven noise": Case(1, 300, lambda x: np.sin(7 * x[0]), lambda x: 0.03 + 0.3 * x[0]),
    "two waves": Case(2, 400, lambda x: np.sin(4 * np.pi * x[0]) + np.cos(2 * np.pi * x[1])),
    "hill": Case(2, 400, lambda x: x[0] * x[1] + np.exp(-20 * ((x - 0.4) ** 2).sum(axis=0))),
    "fan, uneven noise": Case(
        2, 400, lambda x: np.sin(5 * x[0] * x[1]), lambda x: 0.05 + 0.2 * x[1]
    ),
    "ridge": Case(4, 400, lambda x: np.sin(2 * x[0] + 2 * x[1] * x[2]) + x[3] ** 2),
    "six features": Case(6, 90, lambda x: np.exp(x[0] * x[1]) + np.sin(2 * x[2] + x[3]) - x[4]),
    "ten features": Case(10, 150, lambda x: np.sin(3 * x[0] * x[1]) + (x[2:] ** 2).mean(axis=0)),
}


def uniform_band(rows: Rows, X: Array, confidence_level: float, seed: int) -> Array:
    """Return the band of `predict_band`, before it is widened to hold the net."""
    rng = np.random.default_rng(seed)
    smoother = GaussianProcessSmoother(random_state=seed).fit(*rows)
    posterior = fit_posterior(smoother, rows, smoother.oof_prediction_, True, rng)
    assert posterior is not None
    return fit_band(posterior, rows, rng).limits(X, confidence_level)


def process_width(rows: Rows, grid: Array, rng: np.random.Generator) -> float:
    """Return the mean width of a Gaussian process's simultaneous band."""
    kernel = ConstantKernel() * RBF([0.2] * grid.shape[1]) + WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(rows.X, rows.y)
    covariance = process.predict(grid, return_cov=True)[1]
    covariance -= process.kernel_.k2.noise_level * rows.y.var() * np.eye(len(grid))
    deviations = np.sqrt(covariance.diagonal())
    draws = rng.multivariate_normal(np.zeros(len(grid)), covariance, 2000, method="eigh")
    return 2 * np.quantile(np.abs(draws / deviations).max(axis=1), LEVEL) * deviations.mean()


def simulate(case: Case, repeats: int) -> dict[str, float]:
    """Return the band's coverage, its mean width, and its width over the Gaussian process's."""
    # Stretched, so that some points lie on the faces and the corners of the range
    unit_grid = (1.2 * qmc.Sobol(case.n_features, rng=0).random(1024) - 0.1).clip(0, 1)
    covered, widths, ratios = [], [], []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X = rng.random((case.n_rows, case.n_features))
        y = case.function(X.T) + case.noise(X.T) * rng.normal(size=len(X))
        rows = Rows(X, y, np.ones(len(y)))
        grid = X.min(axis=0) + np.ptp(X, axis=0) * unit_grid
        low, high = uniform_band(rows, grid, LEVEL, seed).T
        truth = case.function(grid.T)
        covered.append(np.all((low <= truth) & (truth <= high)))
        widths.append(np.mean(high - low))
        if seed < RIVAL_REPEATS:
            ratios.append(widths[-1] / process_width(rows, grid, rng))
    results = {"coverage": covered, "width": widths, "width_ratio": ratios}
    return {name: round(float(np.mean(values)), 3) for name, values in results.items()}
