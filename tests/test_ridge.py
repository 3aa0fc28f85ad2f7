"""The closed-form fits, against independent answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from skrobust._gaussian_process._fourier_features import _evidence_cost, draw_waves
from skrobust._gaussian_process._line import Line, trimmed_rows
from skrobust._gaussian_process._ridge import fit_ridge

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("grouped", [False, True])
def test_held_out_predictions_are_those_of_a_refit(grouped):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(20, 3)), rng.normal(size=20), rng.uniform(0.5, 2, 20)
    folds, line = np.arange(20) % 5, Line(0.7)
    fit = fit_ridge(line, X, y, weights, folds if grouped else None)
    rest = folds != 0 if grouped else np.arange(20) != 0
    design = line(X[rest])
    covariance = np.linalg.inv(design.T * weights[rest] @ design + np.eye(4))
    row = line(X)[0]
    assert_allclose(fit.held_out[0], row @ covariance @ (weights * y)[rest].dot(design))
    assert_allclose(fit.doubt[0] ** 2, 1 + row @ covariance @ row)


def test_the_gradient_of_the_evidence_matches_differences():
    rng = np.random.default_rng(0)
    X, prior = rng.normal(size=(30, 3)), rng.normal(-1, 0.3, 7)
    rest = X, X @ X.T / 3, rng.normal(size=30), rng.uniform(0.5, 2, 30)
    differences = approx_fprime(prior, lambda point: _evidence_cost(point, *rest)[0], 1e-6)
    assert_allclose(_evidence_cost(prior, *rest)[1], differences, rtol=1e-3, atol=1e-3)


def test_the_waves_have_the_covariance_that_was_tuned():
    X = np.random.default_rng(0).normal(size=(6, 2))
    design = draw_waves(np.log([0.5, 2, 0.3, 1, 0.8, 0.8]), 30_000, seed=0)(X)
    radii = 0.8 * np.linalg.norm(X[:, None] - X, axis=2)
    matern = (1 + 3**0.5 * radii) * np.exp(-(3**0.5) * radii)
    exact = 0.5 * matern + 2 * np.exp(-(radii**2) / 2) + 0.3 * X @ X.T / 2 + 4
    assert_allclose(design @ design.T, exact, atol=0.05)


def test_the_trimmed_rows_leave_out_a_cluster_of_high_leverage():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = X @ [1, 2] + rng.normal(0, 0.1, 100)
    X[:35] += 8
    assert not trimmed_rows(X, y, np.ones(100), rng)[:35].any()
