"""Each method against an independent answer, and on the functions that it is meant for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import RidgeCV

from skrobust._gaussian_process._bspline import TensorSum
from skrobust._gaussian_process._design import Design
from skrobust._gaussian_process._kernel import Kernel
from skrobust._gaussian_process._kernel_tuning import _block_cost
from skrobust._gaussian_process._low_rank import LowRankFit
from skrobust._preprocessing._rows import Rows
from skrobust._utils._stacking import blend_shares, risk
from skrobust.smoothers import (
    AutoSmoother,
    GaussianProcessSmoother,
    NetSmoother,
    SplineSmoother,
    WaveletSmoother,
    _auto,
    _base,
    _net,
)
from skrobust.smoothers._linear import LinearSmoother
from skrobust.smoothers._local_polynomial import LocalFit
from skrobust.smoothers._numerics._series import SeriesFit, Term
from skrobust.smoothers._numerics._small_net import random_net

KERNEL = Kernel(np.log([1, 0.5, 3, 0.01]), np.zeros((2, 1)))
SAME_KERNEL = 1.0 * RBF(1) + 0.5 * Matern(1, nu=1.5)


def sample(function, n_rows, n_features, noise=0.05):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, n_features))
    return X, function(X.T) + rng.normal(scale=noise, size=n_rows)


def largest_error(smoother, function):
    X = np.random.default_rng(1).uniform(0.02, 0.98, (2000, smoother.n_features_in_))
    return np.abs(smoother.predict(X) - function(X.T)).max()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rows(rng):
    return Rows(*sample(lambda x: np.sin(4 * x[0]) * x[1], 40, 2), rng.uniform(0.5, 2, 40))


def exact_process(rows):
    return GaussianProcessRegressor(SAME_KERNEL, alpha=0.01 / rows.weights, optimizer=None).fit(
        rows.X, rows.y
    )


def without(rows, index):
    return rows.take(np.arange(len(rows.y)) != index)


def test_low_rank_posterior_is_the_exact_one(rows, rng):
    fit = LowRankFit(KERNEL, rows, 40, rng)
    points = rng.random((20, 2))
    mean, deviation = exact_process(rows).predict(points, return_std=True)
    assert_allclose(KERNEL.expansion(points, fit.centers, fit.dual_coef), mean, atol=1e-3)
    design = Design(KERNEL, rows.X, KERNEL.noise / rows.weights)
    assert_allclose(design.variance(points), deviation**2, atol=1e-3)
    refits = [exact_process(without(rows, i)).predict(rows.X[[i]])[0] for i in range(5)]
    assert_allclose(fit.held_out_residuals[:5], rows.y[:5] - refits, atol=1e-3)


def test_marginal_likelihood_and_its_gradient(rows):
    cost, by_shape, by_point = _block_cost(KERNEL, rows)
    exact = -exact_process(rows).log_marginal_likelihood_value_
    assert cost + 20 * np.log(2 * np.pi) == pytest.approx(exact)

    def cost_at(vector):
        kernel = Kernel(vector[:4], KERNEL.log_slopes)
        return _block_cost(kernel, rows._replace(X=vector[4:].reshape(-1, 2)))[0]

    numerical = approx_fprime(np.r_[KERNEL.log_shape, rows.X.ravel()], cost_at, 1e-6)
    assert_allclose(np.r_[by_shape, by_point.ravel()], numerical, atol=1e-2)


def test_series_posterior_is_the_closed_form(rows):
    term = Term([0, 1], np.array([40, 40]), 12)
    fit = SeriesFit([term], rows, 0.1)
    design = np.c_[np.ones(40), term.design(rows.X)]
    covariance = design * np.exp(np.r_[0, term.traits() @ term.prior]) @ design.T
    precision = np.linalg.inv(covariance + np.diag(fit.noise / rows.weights))
    assert_allclose(design @ fit.coef, covariance @ precision @ rows.y, atol=1e-3)
    assert_allclose(fit.held_out_residuals, precision @ rows.y / precision.diagonal(), atol=1e-3)
    series = TensorSum([[0, 1]], [term.spline_coefficients(fit.coef[1:])])
    assert_allclose(series.evaluate(rows.X) + fit.coef[0], design @ fit.coef)


def test_net_jacobian(rng):
    net = random_net([2, 4, 3, 3], ["sin", "tanh", "softplus"], rng)
    inputs, factors = rng.normal(size=(2, 7)), rng.normal(size=7)
    numerical = approx_fprime(net.coef, lambda coef: net.with_coef(coef).forward(inputs)[0])
    assert_allclose(net.jacobian(inputs, factors), numerical.T * factors, atol=1e-6)
    assert_allclose(net.pull_back(inputs, factors), factors @ numerical, atol=1e-6)


def test_local_polynomial_reproduces_a_quadratic(rows, rng):
    def quadratic(X):
        return 1 + X[:, 0] * X[:, 1] - 2 * X[:, 1] ** 2

    fit = LocalFit(rows._replace(y=quadratic(rows.X)), np.arange(2), 2, 25)
    points = rng.random((20, 2))
    assert_allclose(fit.evaluate(points)[0], quadratic(points), atol=2e-3)


def test_blend_matches_a_dense_grid(rng):
    residuals = rng.normal(size=(2, 2000)) * [[1], [1.5]]
    grid = np.linspace(0, 1, 201)
    best = grid[risk(np.c_[grid, 1 - grid] @ residuals, np.ones(2000)).argmin()]
    assert_allclose(blend_shares(residuals, np.ones(2000)), [best, 1 - best], atol=0.01)


def test_finite_differences_skips_features_with_no_step(rng):
    X = rng.random((5, 2))
    gradient = _base.finite_differences(lambda X: (X**2).sum(axis=1), X, [1e-3, 0])
    assert_allclose(gradient, 2 * X * [1, 0])


def test_spline_finds_a_pure_interaction_among_30_features():
    def function(x):
        return 4 * (x[3] - 0.5) * (x[17] - 0.5) + x[8]

    smoother = SplineSmoother(random_state=0).fit(*sample(function, 500, 30))
    assert [3, 17] in smoother.series_.columns
    assert largest_error(smoother, function) < 0.1


def test_process_shortens_its_length_scale_where_the_function_is_fast():
    def chirp(x):
        return np.sin(40 * x[0] ** 4)

    smoother = GaussianProcessSmoother(random_state=0).fit(*sample(chirp, 500, 1))
    assert largest_error(smoother, chirp) < 0.12
    smoother.fit(*sample(chirp, 500, 1, noise=0.005))  # Noise limits how far the scale may vary.
    slow, fast = smoother.kernel_.warp(np.array([[0.2], [0.9]]), derivative=1)
    assert fast > 3 * slow


def test_wavelets_are_additive_in_many_features():
    def function(x):
        return np.sin(6 * x[0]) + np.abs(x[2] - 0.5)

    smoother = WaveletSmoother(random_state=0).fit(*sample(function, 1000, 4))
    assert largest_error(smoother, function) < 0.15


def test_blend_is_the_weighted_sum_of_its_members_and_favours_the_right_one():
    X, y = sample(lambda x: np.sin(12 * x**2).sum(axis=0), 200, 5)
    blend = AutoSmoother(random_state=0).fit(10 * X, 5 + y)
    assert max(blend.weights_, key=blend.weights_.get) == "spline"
    members = [blend.weights_[name] * each.predict(X) for name, each in blend.smoothers_.items()]
    assert_allclose(blend.predict(X), np.sum(members, axis=0))


def test_trial_drops_a_hopeless_candidate(monkeypatch, rng):
    monkeypatch.setattr(_auto, "TRIAL_ROWS", 200)
    X, y = sample(lambda x: 4 * x[0] * x[1] + x[2], 1200, 3)
    assert _auto._contenders(["wavelet", "spline"], Rows(X, y, np.ones(1200)), rng) == ["spline"]


def test_rows_past_the_limit_get_no_held_out_prediction(monkeypatch):
    monkeypatch.setattr(_base, "MAX_ROWS", 100)
    X, y = sample(lambda x: 10 * x[0], 300, 1)
    errors = SplineSmoother(random_state=0).fit(X, y).oof_prediction_ - y
    assert np.isfinite(errors).sum() == 100
    assert np.nanmax(np.abs(errors)) < 0.25


def test_nets_found_on_a_sample_gain_from_the_other_rows(monkeypatch):
    def function(x):
        return np.tanh(5 * (x[0] - x[1]))

    monkeypatch.setattr(_net, "SEARCH_ROWS", 100)
    X, y = sample(function, 5000, 2, noise=0.1)
    assert largest_error(NetSmoother(random_state=0).fit(X, y), function) < 0.05


def test_the_linear_candidate_is_a_cross_validated_ridge():
    rng = np.random.default_rng(0)
    X = rng.random((60, 10))
    y = X @ rng.normal(size=10) + rng.normal(size=60)
    smoother = LinearSmoother().fit(X, y)
    cube = smoother.scaler_.transform(X)
    ridge = RidgeCV(np.logspace(-6, 4, 21)).fit(cube, y)
    assert_allclose(smoother.predict(X), ridge.predict(cube), atol=1e-4)
    assert np.mean((y - smoother.oof_prediction_) ** 2) == pytest.approx(-ridge.best_score_, 1e-4)
