"""The adversarial estimator as a surrogate: its finish, its scales, and which rows it uses."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.stats import qmc
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from skorch.callbacks import EpochScoring, Freezer

from skrobust import AdversarialPreprocessedRegressor
from skrobust._neural_network._stack import BatchedMLP
from skrobust.adversarial._twin import Twin
from skrobust.smoothers import AutoSmoother, GaussianProcessSmoother, SplineSmoother
from tests.data import GRID, base_data, error

pytestmark = pytest.mark.filterwarnings("error")


def fit(X, y, **params):
    return AdversarialPreprocessedRegressor(random_state=0, **params).fit(X, y)


def design(n_rows, n_features):
    """Return a Latin hypercube, and test points within its range."""
    X = qmc.LatinHypercube(n_features, rng=0).random(n_rows)
    return X, np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (3000, n_features))


def smoothed(model, X, points):
    return model.preprocessor_.predict((points - X.min(axis=0)) / np.ptp(X, axis=0))


def growth(X):
    return np.exp(4 * X[:, 0] * X[:, 1] + 2 * X[:, 2])


@pytest.fixture(scope="module")
def grown():
    X, points = design(60, 3)
    return fit(X, growth(X)), X, points


@pytest.mark.parametrize("activation", ["silu", "gelu", "tanh"])
def test_the_twin_has_the_values_and_the_derivatives_of_its_stack(activation):
    def build(width):
        stack = BatchedMLP(1, 3, 2, width, activation, [0, 2], 2)
        return stack.randomize(torch.Generator().manual_seed(width), 5)

    stack, wider, inputs = build(4), build(7), np.random.default_rng(0).normal(size=(3, 9))
    twin = Twin.of(stack)
    twin.write_to(wider)
    for each in stack, wider:
        values = each.average(torch.tensor(inputs.T).float()).detach()
        assert_allclose(twin.forward(inputs)[0], values, atol=1e-6)
    numerical = approx_fprime(twin.coef, lambda coef: twin.with_coef(coef).forward(inputs)[0])
    assert_allclose(twin.jacobian(inputs, np.ones(9)), numerical.T, atol=1e-6)
    assert_allclose(twin.pull_back(inputs, inputs[0]), inputs[0] @ numerical, atol=1e-6)


def test_the_net_is_as_accurate_as_its_smoother_and_reports_its_gap(grown):
    model, X, points = grown
    prediction, truth = model.predict(points), growth(points)
    smoother_error = np.abs(smoothed(model, X, points) - truth).max()
    assert np.abs(prediction - truth).max() < max(1.1 * smoother_error, 1e-3 * truth.std())
    gap = np.abs(prediction - smoothed(model, X, points)).max()
    assert 0.7 * gap < model.largest_gap_ < 0.005 * truth.std()


def test_bounds_and_export_hold_on_a_log_scale(grown):
    model, _, points = grown
    assert model.preprocessor_.y_transform_ == "log"
    low, high = model.predict_bounds(points[:5]).T
    lowest, highest = map(model.predict, model.attack(points[:5]))
    assert np.all((low <= lowest) & (lowest < highest) & (highest <= high))
    assert_allclose(model.to_torch()(torch.tensor(points)).detach(), model.predict(points))
    far = model.predict(100 * (points - 0.5))
    assert np.all((far >= 0) & (far <= 100 * growth(np.ones((1, 3)))))


@pytest.mark.slow
def test_the_net_widens_for_a_gap_unless_its_width_is_set():
    def ripples(X):
        return np.sin(25 * X[:, :1] * X[:, 1:]) * np.cos(12 * X[:, :1] - 15 * X[:, 1:] ** 2)

    X = np.r_[[[0, 0], [1, 1]], design(100, 2)[0]]
    exact = make_pipeline(FunctionTransformer(ripples), LinearRegression())
    free, fixed = (fit(X, ripples(X)[:, 0], preprocessor=exact, width=w) for w in (None, 2))
    widths = [model.net_.module_.stacks[0].layout[3] for model in (free, fixed)]
    assert widths[0] > 16
    assert widths[1] == 2
    assert free.largest_gap_ < 0.01


def test_the_finish_keeps_to_max_epochs_and_shows_itself_to_callbacks():
    X, y = base_data(60, noise=0)
    scoring = EpochScoring("r2", on_train=True)
    history = fit(X, y, max_epochs=10, callbacks=[scoring]).net_.history
    assert history[:, "train_batch_count"] == [20] * 5 + [1] * 5
    assert history[-1, "r2"] > 0.99999


def test_a_frozen_layer_gives_a_net_that_needs_no_finish():
    assert error(fit(*base_data(60, noise=0), callbacks=[Freezer("biases.0")])) < 0.03


def test_the_net_follows_its_smoother_across_a_gap_in_the_data():
    x = np.r_[np.linspace(0, 1, 30), np.linspace(2, 3, 30)][:, None]
    between = np.linspace(1, 2, 50)
    assert_allclose(
        fit(x, np.sin(3 * x[:, 0])).predict(between[:, None]), np.sin(3 * between), atol=0.01
    )


def test_a_feature_that_spans_decades_is_fitted_on_its_logarithm():
    def function(X):
        return np.sin(np.log(X[:, 0])) + 0.3 * np.log(X[:, 1])

    X, points = (10 ** (5 * each - 3) for each in design(100, 2))
    assert_allclose(fit(X, function(X)).predict(points), function(points), atol=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_smoother_predicts_the_mean_on_a_log_scale(sign):
    rng = np.random.default_rng(0)
    X = rng.random((900, 2))
    median = sign * np.exp(5 * X[:, 0] + X[:, 1])
    smoother = AutoSmoother(candidates=["spline"], random_state=0)
    smoother.fit(X, median * rng.lognormal(0, 0.7, 900))
    assert smoother.y_transform_ == "log"
    ratios = smoother.predict(X) / (median * np.exp(0.7**2 / 2))
    assert ratios.mean() == pytest.approx(1, abs=0.08)  # The median has 0.78.
    numerical = (smoother.predict(X + np.array([1e-6, 0])) - smoother.predict(X)) / 1e-6
    assert_allclose(smoother.gradient(X)[:, 0], numerical, rtol=1e-3)


@pytest.mark.parametrize("as_weights", [False, True])
def test_the_rates_of_an_ab_test(as_weights):
    X, y, counts = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1]), [900, 100, 300, 700]
    rows = (X, y, counts) if as_weights else (X.repeat(counts, axis=0), y.repeat(counts))
    model = AdversarialPreprocessedRegressor(random_state=0).fit(*rows)
    assert_allclose(model.predict([[0], [1]]), [0.1, 0.7], atol=0.01)


def test_held_out_errors_of_an_interpolant_are_those_of_real_refits():
    X, _ = design(40, 2)
    y = np.sin(5 * X[:, 0] * X[:, 1])
    formula = GaussianProcessSmoother().fit(X, y).oof_prediction_ - y
    refits = [
        GaussianProcessSmoother().fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]]) - y[i]
        for i in range(0, 40, 2)
    ]
    assert 0.2 < np.median(np.abs(formula[::2])) / np.median(np.abs(refits)) < 5


def test_intervals_hold_with_more_features_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1040, 60))
    y = 3 * X[:, 0] + 2 * X[:, 1] + rng.normal(0, 0.5, 1040)
    low, high = fit(X[:40], y[:40], max_epochs=20).predict_interval(X[40:]).T
    assert np.mean((low <= y[40:]) & (y[40:] <= high)) > 0.8


@pytest.mark.parametrize("preprocessor", [GaussianProcessSmoother(), KNeighborsRegressor(3)])
def test_a_group_is_held_out_together(preprocessor):
    rng = np.random.default_rng(0)
    subject = np.arange(200) % 40
    X = rng.random((40, 3))[subject] + 1e-3 * rng.random((200, 3))
    y = rng.normal(size=40)[subject] + rng.normal(0, 0.05, 200)
    model = AdversarialPreprocessedRegressor(
        preprocessor=preprocessor, max_epochs=2, random_state=0
    )
    low, high = model.fit(X, y, groups=subject).predict_interval(rng.random((50, 3))).T
    assert np.median(high - low) > 2
    with pytest.raises(ValueError, match="independent rows"):
        model.predict_band(X)


def test_a_smoother_holds_out_groups_and_refuses_a_single_one():
    rng = np.random.default_rng(0)
    subject = np.arange(120) % 30
    X, y = rng.random((30, 2))[subject], rng.normal(size=30)[subject] + rng.normal(0, 0.01, 120)
    assert np.std(GaussianProcessSmoother().fit(X, y).oof_prediction_ - y) < 0.1
    assert np.std(GaussianProcessSmoother().fit(X, y, groups=subject).oof_prediction_ - y) > 0.7
    with pytest.raises(ValueError, match="at least 2"):
        SplineSmoother().fit(X, y, groups=np.zeros(120))


def test_a_group_beyond_a_gap_is_fitted_and_wild_rows_are_reported():
    rng = np.random.default_rng(0)
    quantity = np.r_[1e12, 1e12, np.full(20, 50), rng.integers(1, 6, 178)]
    X = np.c_[quantity, rng.random(200)]
    mean = quantity.clip(max=50) * (2 + X[:, 1])
    with pytest.warns(UserWarning, match=r"2 row\(s\), starting with \[0, 1\].*1e\+12"):
        model = fit(X, mean + rng.normal(0, 0.5, 200))
    assert_array_equal(np.flatnonzero(model.ignored_), [0, 1])
    assert_allclose(model.predict(X[2:]), mean[2:], atol=1.5)


def test_a_search_takes_weights():
    X, _ = base_data()
    weights = np.tile([9.0, 1.0], 100)
    search = GridSearchCV(make_pipeline(PolynomialFeatures(1), Ridge()), {"ridge__alpha": [1, 9]})
    for preprocessor in search, GridSearchCV(Ridge(), {"alpha": [1, 9]}):
        model = AdversarialPreprocessedRegressor(
            preprocessor=preprocessor, max_epochs=2, random_state=0
        )
        assert model.fit(X, 1.0 * (weights > 1), weights).predict(GRID).mean() == pytest.approx(
            0.9, abs=0.03
        )


@pytest.mark.parametrize("form", ["raw", "frame", "unit cube"])
def test_a_frozen_regressor_is_copied(form):
    X, _ = base_data()
    X = 10 * X + 3
    y = X @ [2, -1]
    if form == "frame":
        X = pd.DataFrame(X, columns=["a", "b"])
    seen = (X - X.min(axis=0)) / np.ptp(X, axis=0) if form == "unit cube" else X
    model = fit(X, y, preprocessor=FrozenEstimator(LinearRegression().fit(seen, y)))
    assert_allclose(model.predict(X), y, atol=0.02)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_gives_a_quantile():
    X, y = base_data(noise=0.3)
    boosting = LGBMRegressor(objective="quantile", alpha=0.8, n_estimators=30, n_jobs=1, verbose=-1)
    model = fit(X, y, preprocessor=boosting, loss="quantile", quantile=0.8)
    assert 0.7 < np.mean(y <= model.predict(X)) < 0.9
    with pytest.raises(ValueError, match="same loss and quantile"):
        fit(X, y, preprocessor=boosting, loss="quantile", quantile=0.6)


def test_no_method_changes_the_model_and_no_target_is_saved():
    X, y = base_data()
    model = fit(X, y, preprocessor=Ridge(), max_epochs=1)
    before = pickle.dumps(model)
    model.predict(X, return_std=True), model.predict_interval(X), model.predict_band(X)
    model.suggest(2)
    assert pickle.dumps(model) == before
    assert not any(value.tobytes() in before for value in np.sort(y)[1:-1])


def test_methods_that_cannot_work_are_hidden():
    ordinary = AdversarialPreprocessedRegressor(preprocessor=None)
    assert not any(
        hasattr(ordinary, name) for name in ("predict_interval", "predict_band", "suggest")
    )
    median = AdversarialPreprocessedRegressor(loss="absolute")
    assert hasattr(median, "suggest")
    assert not hasattr(median, "predict_band")
