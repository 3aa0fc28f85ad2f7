"""How unsure the adversarial estimator is, and where it asks for the next runs."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import qmc, spearmanr
from sklearn.linear_model import Ridge

from skrobust import AdversarialPreprocessedRegressor
from skrobust.adversarial._suggest import choose_batch
from tests.data import GRID, base_data, truth

pytestmark = pytest.mark.filterwarnings("error")
X = qmc.LatinHypercube(2, rng=0).random(30)
POINTS = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (2000, 2))


def simulator(X):
    return np.sin(7 * X[:, 0] * X[:, 1]) + 1 / (1 + 8 * (X[:, 0] - X[:, 1]) ** 2)


def fit(X, y, **params):
    return AdversarialPreprocessedRegressor(random_state=0, **params).fit(X, y)


def quick(X, y):
    return fit(X, y, preprocessor=Ridge(), max_epochs=1)


@pytest.fixture(scope="module")
def model():
    return fit(X, simulator(X))


def test_std_ranks_the_errors():
    correlations = []
    for seed in range(3):
        runs = qmc.LatinHypercube(2, rng=seed).random(30)
        prediction, std = fit(runs, simulator(runs)).predict(POINTS, return_std=True)
        correlations.append(spearmanr(std, np.abs(prediction - simulator(POINTS))).statistic)
    assert np.mean(correlations) > 0.5


def test_std_covers_the_errors_and_is_small_at_the_runs(model):
    prediction, std = model.predict(POINTS, return_std=True)
    errors = np.abs(prediction - simulator(POINTS))
    assert np.mean(errors < 3 * std) > 0.7
    assert model.predict(X, return_std=True)[1].mean() < 0.3 * std.mean()
    assert np.all(
        np.diff(model.predict([[0.5, 0.5], [1.2, 0.5], [2, 0.5]], return_std=True)[1]) > 0
    )


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_std_leaves_out_the_noise(loss):
    prediction, std = fit(*base_data(), loss=loss).predict(GRID, return_std=True)
    assert 0.4 < np.sqrt(np.mean(std**2) / np.mean((prediction - truth(GRID)) ** 2)) < 2.5
    assert std.mean() < 0.025


def test_a_constant_fit_has_no_doubt_and_still_suggests():
    model = fit(X, np.full(30, 3.0))
    assert_array_equal(model.predict(POINTS, return_std=True)[1], 0)
    assert_array_equal(model.predict_band(POINTS), 3)
    assert model.suggest(3).shape == (3, 2)


def test_the_band_holds_a_noise_free_function_of_eight_features():
    def function(X):
        return np.sin(2 * X[:, 0] * X[:, 1]) + np.exp(X[:, 2:].mean(axis=1))

    runs = qmc.LatinHypercube(8, rng=0).random(120)
    points = np.random.default_rng(0).uniform(runs.min(axis=0), runs.max(axis=0), (5000, 8))
    low, high = fit(runs, function(runs)).predict_band(points).T
    assert np.all((low <= function(points)) & (function(points) <= high))
    assert np.mean(high - low) < function(points).std()


def test_each_pick_has_the_largest_variance_given_the_earlier_ones():
    x = np.random.default_rng(0).random(50)
    covariance = np.exp(-20 * (x[:, None] - x) ** 2) * np.outer(1 + x, 1 + x)
    picks = choose_batch([(covariance, np.full(50, 1e-3))], 6)
    for size in range(6):
        seen = picks[:size]
        known = covariance[np.ix_(seen, seen)] + 1e-3 * np.eye(size)
        left = covariance - covariance[:, seen] @ np.linalg.solve(known, covariance[seen])
        assert left.diagonal().argmax() == picks[size]


def test_suggested_runs_are_inside_and_apart_and_beat_random_ones(model):
    batch = model.suggest(20)
    assert np.all((X.min(axis=0) <= batch) & (batch <= X.max(axis=0)))
    assert pdist(batch).min() > 0.03
    assert_array_equal(pickle.loads(pickle.dumps(model)).suggest(5), batch[:5])
    errors = [
        np.abs(fit(runs, simulator(runs)).predict(POINTS) - simulator(POINTS)).max()
        for runs in (np.r_[X, batch], np.r_[X, POINTS[:20]])
    ]
    assert errors[0] < errors[1] / 1.5


@pytest.mark.parametrize("library", [pd, pl])
def test_suggestions_have_the_form_that_fit_got(library):
    rng = np.random.default_rng(0)
    columns = {
        "alloy": rng.choice(["steel", "brass"], 40).tolist(),
        "load": rng.uniform(1e3, 1e4, 40).astype(np.float32),
        "bolts": rng.integers(2, 9, 40),
        "welded": rng.random(40) < 0.5,
    }
    frame = library.DataFrame(columns)
    model = quick(frame, columns["load"] / columns["bolts"])
    batch = model.suggest(12)
    assert isinstance(batch, library.DataFrame)
    assert (list(batch.columns), list(batch.dtypes)) == (list(columns), list(frame.dtypes))
    assert set(batch["alloy"]) == {"steel", "brass"}
    assert set(batch["bolts"]) <= set(range(2, 9))
    assert np.isfinite(model.predict(batch)).all()


def test_a_category_of_numbers_stays_one():
    frame = pd.DataFrame({"x": X[:, 0], "gear": pd.Categorical(np.arange(30) % 3)})
    batch = quick(frame, X[:, 0] + np.arange(30) % 3).suggest(9)
    assert batch["gear"].dtype == frame["gear"].dtype


def test_one_batch_serves_several_targets():
    model = quick(X, np.c_[simulator(X), 1e6 * X[:, 0] ** 3])
    assert model.suggest(4).shape == (4, 2)
    assert_allclose(model.suggest(4), quick(X, np.c_[simulator(X), X[:, 0] ** 3]).suggest(4))


def test_what_cannot_be_suggested_is_named(model):
    with pytest.raises(ValueError, match="n must be an integer"):
        model.suggest(0)
    with pytest.raises(ValueError, match="only 4 distinct inputs"):
        quick(X.round().astype(int), simulator(X)).suggest(5)
    dated = pd.DataFrame({"x": X[:, 0], "day": pd.date_range("2020", periods=30)})
    with pytest.raises(ValueError, match="day"):
        quick(dated, simulator(X)).suggest(1)
